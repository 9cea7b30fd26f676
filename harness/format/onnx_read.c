#include <stdlib.h>

#include "harness/base/limits.h"
#include "harness/format/formats.h"
#include "harness/format/onnx_spell.h"
#include "harness/format/prepass.h"
#include "onnx.pb-c.h"

enum { TENSOR_VARINTS = 1 << 5 | 1 << 7 | 1 << 11 };
enum { ATTRIBUTE_FLOAT = 1, ATTRIBUTE_INT = 2, ATTRIBUTE_STRING = 3 };

enum { MOST_METADATA = 256 }; /* entries that are looked at */

/* One call of a local function, whose nodes take the caller's place. */
typedef struct call {
    const Onnx__NodeProto *node;
    const Onnx__FunctionProto *function;
    const struct call *caller; /* NULL in the main graph */
    const char *name;          /* the node's */
    int number, opset;
} call;

/* A subgraph's weights and inputs are its own, though a sibling or the outer graph has others of
 * their names. A function sees no names but its own. */
typedef struct scope {
    oh_map renamed; /* to the blob plus one, as an absent input is OH_NO_BLOB */
    const struct scope *outer;
    const call *call;
} scope;

typedef struct {
    oh_import im;
    const char *folder;
    scope *scope; /* NULL in the main graph */
    Onnx__FunctionProto *const *functions;
    oh_map function_positions; /* by function_key */
    oh_arena *arena;           /* until the file is read */
    int calls, depth;
    int64_t inlined_bytes;
} reader;

static const char *entry_value(Onnx__Entry *const *entries, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (entries[i]->key && entries[i]->value && oh_equal(entries[i]->key, key))
            return entries[i]->value;
    return NULL;
}

static bool stays_in_folder(const char *path) {
    return *path != '/' && !oh_equal(path, "..") && !oh_starts_with(path, "../") &&
           !strstr(path, "/../") && !oh_ends_with(path, "/..");
}

static oh_status read_tensor(reader *r, const Onnx__TensorProto *proto, oh_constant *tensor) {
    *tensor = (oh_constant){oh_dtype_from_onnx(proto->data_type)};
    if (tensor->dtype == OH_UNSET)
        return oh_fail(r->im.err, OH_UNSUPPORTED, "tensors of ONNX type %d are not supported",
                       proto->data_type);
    OH_TRY(oh_import_shape(&r->im, proto->dims, proto->n_dims, &tensor->shape));
    const char *location = entry_value(proto->external_data, proto->n_external_data, "location");
    const char *offset = entry_value(proto->external_data, proto->n_external_data, "offset");
    /* As in ONNX's own loader, a model may not reach out of its folder. */
    if (location && r->folder && stays_in_folder(location)) {
        tensor->format = OH_STORED_EXTERNAL;
        tensor->path = oh_arena_printf(&r->im.graph->arena, "%s%s", r->folder, location);
        tensor->offset = offset ? strtoll(offset, NULL, 10) : 0;
        oh_file_protect(tensor->path);
    }
    return oh_import_values(&r->im, proto->stored, proto->n_stored, TENSOR_VARINTS, tensor);
}

static const call *current_call(const reader *r) {
    return r->scope ? r->scope->call : NULL;
}

static oh_status enter(reader *r, scope *inner) {
    if (r->depth == OH_MAX_NESTING)
        return oh_fail(r->im.err, OH_INVALID,
                       "subgraphs and functions nest more than %d deep; one may call itself",
                       OH_MAX_NESTING);
    r->depth++;
    r->scope = inner;
    return OH_OK;
}

static oh_status leave(reader *r, scope *outer, oh_status status) {
    oh_map_free(&r->scope->renamed);
    r->scope = outer;
    r->depth--;
    return status;
}

static bool find_renamed(const reader *r, const char *name, int *blob) {
    for (const scope *s = r->scope; s; s = s->outer)
        if ((*blob = oh_map_get(&s->renamed, name) - 1) >= OH_NO_BLOB) return true;
    return false;
}

/* A new blob, for which `name` stands in the present scope. */
static int own_blob(reader *r, const char *name) {
    const call *in = current_call(r);
    const int blob =
        oh_graph_fresh_blob(r->im.graph, in ? oh_arena_printf(r->arena, "%.100s#%d/%.200s",
                                                              in->node->op_type, in->number, name)
                                            : name);
    oh_map_put(&r->scope->renamed, name, blob + 1);
    return blob;
}

static int blob_named(reader *r, const char *name) {
    int blob;
    if (!*name) return OH_NO_BLOB;
    if (find_renamed(r, name, &blob)) return blob;
    return current_call(r) ? own_blob(r, name) : oh_graph_blob(r->im.graph, name);
}

/* The names that the blobs have in the graph. */
static char **graph_names(reader *r, char **names, size_t count) {
    if (!r->scope) return names;
    char **resolved = oh_arena_alloc(r->arena, count, sizeof *resolved);
    for (size_t i = 0; i < count; i++)
        resolved[i] = (char *)oh_graph_name(r->im.graph, blob_named(r, names[i]));
    return resolved;
}

static oh_status read_graph(reader *r, const Onnx__GraphProto *proto, oh_subnet *net);

static oh_status read_subgraph(reader *r, const Onnx__GraphProto *proto, oh_subnet *net) {
    scope *outer = r->scope;
    scope inner = {.outer = outer, .call = current_call(r)};
    OH_TRY(enter(r, &inner));
    return leave(r, outer, read_graph(r, proto, net));
}

static const Onnx__AttributeProto *attribute_named(Onnx__AttributeProto *const *list, size_t count,
                                                   const char *name) {
    for (size_t i = 0; i < count; i++)
        if (list[i]->name && oh_equal(list[i]->name, name)) return list[i];
    return NULL;
}

/* In a function, an attribute may stand for one of the call's. NULL if nothing gives it. */
static const Onnx__AttributeProto *attribute_value(const call *in,
                                                   const Onnx__AttributeProto *attribute) {
    const char *name = attribute->ref_attr_name;
    if (!name || !*name) return attribute;
    if (!in) return NULL;
    const Onnx__AttributeProto *given =
        attribute_named(in->node->attribute, in->node->n_attribute, name);
    if (given) given = attribute_value(in->caller, given);
    return given ? given
                 : attribute_named(in->function->attribute_proto, in->function->n_attribute_proto,
                                   name);
}

/* A few functions that call each other twice can stand for a net of any size. */
static oh_status count_inlined(reader *r, const void *message) {
    if (current_call(r)) r->inlined_bytes += (int64_t)protobuf_c_message_get_packed_size(message);
    if (r->inlined_bytes <= OH_MAX_STRUCTURE_BYTES / 8 && r->calls <= OH_MAX_OPERATORS)
        return OH_OK;
    return oh_fail(r->im.err, OH_INVALID,
                   "with its functions spelled out it is far larger than any real net");
}

static oh_status read_attribute(reader *r, const char *name, const Onnx__AttributeProto *proto,
                                oh_arg *arg) {
    oh_arena *arena = &r->im.graph->arena;
    oh_plain_value value = OH_PLAIN_VALUE(proto);
    /* A proto3 writer leaves zeros out. */
    value.has_f |= proto->type == ATTRIBUTE_FLOAT;
    value.has_i |= proto->type == ATTRIBUTE_INT;
    value.has_s |= proto->type == ATTRIBUTE_STRING;
    *arg = oh_import_plain_arg(&r->im, name, value);
    if (proto->g) {
        oh_subnet *net = oh_arena_alloc(arena, 1, sizeof *net);
        *arg = (oh_arg){.name = arg->name, .type = OH_ARG_NET, .net = net};
        return read_subgraph(r, proto->g, net);
    }
    if (!proto->t) return OH_OK;
    oh_constant *tensor = oh_arena_alloc(arena, 1, sizeof *tensor);
    *arg = (oh_arg){.name = arg->name, .type = OH_ARG_TENSOR, .tensor = tensor};
    return read_tensor(r, proto->t, tensor);
}

static bool is_standard(const char *domain) {
    return !domain || !*domain || oh_equal(domain, "ai.onnx");
}

/* The newer exporter lists the modules round a node: "['', 'layer1', 'layer1.0', 'relu_1']". That
 * becomes a path like the older one's: "/layer1/layer1.0/Relu". */
static const char *node_name(reader *r, const Onnx__NodeProto *proto) {
    const char *scopes =
        entry_value(proto->metadata_props, proto->n_metadata_props, "pkg.torch.onnx.name_scopes");
    const char *end = scopes ? strrchr(scopes, ',') : NULL;
    if (!end && current_call(r) && !(proto->name && *proto->name == '/'))
        return current_call(r)->name;
    if (!end) return oh_import_string(&r->im, proto->name);
    oh_text path = {0};
    for (const char *at = scopes; at <= end; at++)
        if (!strchr("[' ", *at)) oh_text_putc(&path, (char)(*at == ',' ? '/' : *at));
    const char *name = oh_arena_printf(&r->im.graph->arena, "%s%s", path.bytes, proto->op_type);
    oh_text_free(&path);
    return name;
}

static oh_status read_operator(reader *r, const Onnx__NodeProto *proto, oh_nodes *list) {
    oh_node *node;
    OH_TRY(oh_import_node(&r->im, proto->op_type, graph_names(r, proto->input, proto->n_input),
                          proto->n_input, graph_names(r, proto->output, proto->n_output),
                          proto->n_output, proto->n_attribute, &node));
    node->name = node_name(r, proto);
    if (current_call(r)) node->opset = current_call(r)->opset;
    if (!is_standard(proto->domain))
        node->type = oh_arena_printf(&r->im.graph->arena, "%s.%s", proto->domain, node->type);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const Onnx__AttributeProto *value = attribute_value(current_call(r), proto->attribute[i]);
        if (!value) continue;
        if (value != proto->attribute[i]) OH_TRY(count_inlined(r, value));
        OH_TRY(read_attribute(r, proto->attribute[i]->name, value, &node->args[node->arg_count++]));
    }
    const char *rules = entry_value(proto->metadata_props, proto->n_metadata_props,
                                    "pkg.onnxscript.rewriter.rule_name");
    if (rules && strstr(rules, "FuseBatchNorm"))
        oh_node_set_int(r->im.graph, node, OH_FOLDED_NORM, 1);
    return oh_onnx_spell_out(&r->im, node, list);
}

/* 0 if there is none. */
static int standard_opset(Onnx__OperatorSetIdProto *const *imports, size_t count) {
    int opset = 0;
    for (size_t i = 0; i < count; i++)
        if (is_standard(imports[i]->domain))
            opset = (int)oh_max(0, oh_min(imports[i]->version, INT16_MAX));
    return opset;
}

static const char *function_key(reader *r, const char *domain, const char *name,
                                const char *overload) {
    return oh_arena_printf(r->arena, "%s\n%s\n%s", is_standard(domain) ? "" : domain,
                           name ? name : "", overload ? overload : "");
}

static oh_status read_nodes(reader *r, Onnx__NodeProto *const *protos, size_t count,
                            oh_nodes *list);

/* `results` are the caller's blobs. The function writes them itself, unless it hands back an input,
 * or one value twice. */
static oh_status read_function(reader *r, char *const *arguments, char *const *results,
                               oh_nodes *list) {
    const call *in = current_call(r);
    const Onnx__FunctionProto *function = in->function;
    oh_graph *graph = r->im.graph;
    oh_map *renamed = &r->scope->renamed;
    for (size_t i = 0; i < function->n_input; i++)
        oh_map_put(renamed, function->input[i],
                   oh_graph_blob(graph, i < in->node->n_input ? arguments[i] : "") + 1);
    for (size_t i = 0; i < in->node->n_output; i++)
        if (*results[i] && oh_map_get(renamed, function->output[i]) < 0)
            oh_map_put(renamed, function->output[i], oh_graph_blob(graph, results[i]) + 1);
    OH_TRY(read_nodes(r, function->node, function->n_node, list));
    for (size_t i = 0; i < in->node->n_output; i++) {
        char *value = *graph_names(r, &function->output[i], 1);
        if (!*results[i] || oh_equal(value, results[i])) continue;
        OH_TRY(oh_import_node(&r->im, "Identity", &value, 1, &results[i], 1, 0, OH_PUSH(*list)));
    }
    return OH_OK;
}

static oh_status read_call(reader *r, const Onnx__NodeProto *proto,
                           const Onnx__FunctionProto *function, oh_nodes *list) {
    if (proto->n_input > function->n_input || proto->n_output > function->n_output)
        return oh_fail(r->im.err, OH_INVALID,
                       "it has more inputs or outputs than the function %.100s, which it calls",
                       proto->op_type);
    r->inlined_bytes += (int64_t)(function->n_input + function->n_opset_import);
    const int opset = standard_opset(function->opset_import, function->n_opset_import);
    const call in = {.node = proto,
                     .function = function,
                     .caller = current_call(r),
                     .name = node_name(r, proto),
                     .number = ++r->calls,
                     .opset = opset ? opset : r->im.graph->opset};
    char **arguments = graph_names(r, proto->input, proto->n_input),
         **results = graph_names(r, proto->output, proto->n_output);
    scope *outer = r->scope;
    scope inner = {.call = &in};
    OH_TRY(enter(r, &inner));
    return leave(r, outer, read_function(r, arguments, results, list));
}

static oh_status read_node(reader *r, const Onnx__NodeProto *proto, oh_nodes *list) {
    OH_TRY(count_inlined(r, proto));
    const int position =
        r->functions && proto->op_type
            ? oh_map_get(&r->function_positions,
                         function_key(r, proto->domain, proto->op_type, proto->overload))
            : -1;
    return position < 0 ? read_operator(r, proto, list)
                        : read_call(r, proto, r->functions[position], list);
}

/* A fault in a function is put down to the outermost call. */
static oh_status read_nodes(reader *r, Onnx__NodeProto *const *protos, size_t count,
                            oh_nodes *list) {
    for (size_t i = 0; i < count; i++) {
        const oh_status status = read_node(r, protos[i], list);
        if (status != OH_OK)
            return current_call(r) ? status : oh_wrap(r->im.err, status, "node %zu", i);
    }
    return OH_OK;
}

static oh_status add_feed(reader *r, const char *name, oh_feed **feed) {
    oh_graph *graph = r->im.graph;
    if (!name || !*name) return oh_fail(r->im.err, OH_INVALID, "an input or weight has no name");
    if (graph->feeds.count >= OH_MAX_OPERATORS)
        return oh_fail(r->im.err, OH_INVALID, "it has over %d weights", OH_MAX_OPERATORS);
    *feed = oh_graph_add_feed(graph, oh_graph_blob(graph, name));
    return OH_OK;
}

static const char *own_name(reader *r, const char *name) {
    return r->scope && name && *name ? oh_graph_name(r->im.graph, own_blob(r, name)) : name;
}

static oh_status read_input(reader *r, const Onnx__ValueInfoProto *proto) {
    oh_feed *feed;
    OH_TRY(add_feed(r, proto->name, &feed));
    const Onnx__TensorType *type = proto->type ? proto->type->tensor_type : NULL;
    if (!type || !type->shape) return OH_OK;
    feed->value.dtype = oh_dtype_from_onnx(type->elem_type);
    if (feed->value.dtype == OH_UNSET || type->shape->n_dim > OH_MAX_RANK)
        return oh_fail(r->im.err, OH_UNSUPPORTED,
                       "input %s has ONNX type %d and rank %zu, which is "
                       "not supported",
                       proto->name, type->elem_type, type->shape->n_dim);
    feed->value.shape.rank = (int)type->shape->n_dim;
    for (size_t axis = 0; axis < type->shape->n_dim; axis++) {
        const Onnx__Dimension *dim = type->shape->dim[axis];
        feed->value.shape.dim[axis] = dim->has_dim_value ? oh_max(dim->dim_value, -1) : -1;
        if (dim->dim_param && *dim->dim_param)
            feed->dim_names[axis] = oh_import_string(&r->im, dim->dim_param);
    }
    return OH_OK;
}

/* Old files list the weights among the inputs too. */
static oh_status read_inputs(reader *r, const Onnx__GraphProto *proto, oh_nodes *list) {
    size_t count = 0;
    char **names = oh_arena_alloc(r->arena, proto->n_input, sizeof *names);
    for (size_t i = 0; i < proto->n_input; i++) {
        const char *name = proto->input[i]->name;
        if (r->scope && !(name && oh_map_get(&r->scope->renamed, name) >= 0))
            names[count++] = (char *)(name ? own_name(r, name) : "");
        else if (!r->scope && (!name || oh_graph_find(r->im.graph, name) == OH_NO_BLOB))
            OH_TRY(read_input(r, proto->input[i]));
    }
    if (!count) return OH_OK;
    return oh_import_node(&r->im, OH_BODY_INPUTS, NULL, 0, names, count, 0, OH_PUSH(*list));
}

static oh_status read_graph(reader *r, const Onnx__GraphProto *proto, oh_subnet *net) {
    oh_graph *graph = r->im.graph;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        oh_feed *feed;
        OH_TRY(add_feed(r, own_name(r, proto->initializer[i]->name), &feed));
        feed->is_weight = true;
        const oh_status status = read_tensor(r, proto->initializer[i], &feed->value);
        if (status != OH_OK)
            return oh_wrap(r->im.err, status, "weight %s", proto->initializer[i]->name);
    }
    oh_nodes list = {0};
    oh_status status = read_inputs(r, proto, &list);
    if (status == OH_OK) status = read_nodes(r, proto->node, proto->n_node, &list);
    net->count = status == OH_OK ? list.count : 0;
    net->nodes = oh_arena_copy(&graph->arena, list.items, net->count * sizeof *net->nodes);
    free(list.items);
    OH_TRY(status);
    net->outputs = oh_arena_alloc(&graph->arena, proto->n_output, sizeof(int));
    for (size_t i = 0; i < proto->n_output; i++) {
        const char *name = proto->output[i]->name ? proto->output[i]->name : "";
        int *blob = &net->outputs[net->output_count++];
        if (!find_renamed(r, name, blob))
            *blob = current_call(r) ? OH_NO_BLOB : oh_graph_find(graph, name);
        if (*blob == OH_NO_BLOB)
            return oh_fail(r->im.err, OH_INVALID, "no node writes its output '%s'; export it again",
                           name);
    }
    return OH_OK;
}

/* scripts/export_torch.py records the sizes of its example, as "ophunt.dim.height": "224". */
static void apply_default_dim(oh_graph *graph, const Onnx__Entry *entry) {
    static const char prefix[] = "ophunt.dim.";
    if (!entry->key || !entry->value || !oh_starts_with(entry->key, prefix)) return;
    const int64_t size = strtoll(entry->value, NULL, 10);
    for (int i = 0; i < graph->feeds.count && size > 0; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        for (int axis = 1; axis < feed->value.shape.rank; axis++)
            if (feed->dim_names[axis] &&
                oh_equal(feed->dim_names[axis], entry->key + strlen(prefix)))
                feed->value.shape.dim[axis] = size;
    }
}

/* It also lists, a line for each, the weights that do not train. */
static void apply_frozen(oh_graph *graph, const char *names) {
    while (*names) {
        const size_t length = strcspn(names, "\n");
        const int blob = oh_graph_find(graph, oh_arena_copy(&graph->arena, names, length));
        if (blob != OH_NO_BLOB) graph->blobs.items[blob].frozen = true;
        names += length + (names[length] != 0);
    }
}

static oh_status read_model(reader *r, const Onnx__ModelProto *model, oh_words *defaults) {
    oh_graph *graph = r->im.graph;
    graph->opset = standard_opset(model->opset_import, model->n_opset_import);
    if (model->graph && model->n_opset_import && !is_standard(model->opset_import[0]->domain) &&
        !graph->opset)
        return oh_fail(r->im.err, OH_UNSUPPORTED,
                       "this ONNX model has no standard operator set, only that of %.100s",
                       model->opset_import[0]->domain);
    if (!model->graph || !graph->opset)
        return oh_fail(r->im.err, OH_INVALID,
                       "this ONNX model has no %s; it may be cut short, so copy it again",
                       model->graph ? "standard operator set" : "graph");
    r->functions = model->functions;
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__FunctionProto *function = model->functions[i];
        oh_map_put(&r->function_positions,
                   function_key(r, function->domain, function->name, function->overload), (int)i);
    }
    oh_subnet net = {0};
    graph->name = oh_import_string(&r->im, model->graph->name);
    OH_TRY(read_graph(r, model->graph, &net));
    for (int i = 0; i < net.count; i++) *OH_PUSH(graph->nodes) = net.nodes[i];
    for (int i = 0; i < net.output_count; i++) *OH_PUSH(graph->outputs) = net.outputs[i];
    for (size_t i = 0; i < model->n_metadata_props && i < MOST_METADATA; i++)
        apply_default_dim(graph, model->metadata_props[i]);
    const char *frozen =
        entry_value(model->metadata_props, model->n_metadata_props, "ophunt.frozen");
    if (frozen) apply_frozen(graph, frozen);
    const char *attention =
        entry_value(model->metadata_props, model->n_metadata_props, "ophunt.attention");
    if (defaults && attention && oh_equal(attention, "fused"))
        oh_words_add(defaults, OH_WORDS("--attention", "fused"));
    return OH_OK;
}

oh_status oh_onnx_read(oh_graph *graph, const oh_file *file, const char *folder, oh_words *defaults,
                       oh_error *err) {
    oh_arena arena = {0};
    reader r = {{.graph = graph, .file = file, .err = err}, folder, .arena = &arena};
    Onnx__ModelProto *model;
    oh_status status = oh_proto_unpack(&onnx__model_proto__descriptor, file, &arena, &model, err);
    if (status == OH_OK) status = read_model(&r, model, defaults);
    oh_map_free(&r.function_positions);
    oh_arena_free(&arena);
    return status;
}

oh_status oh_onnx_tensor_read(oh_graph *graph, const oh_file *file, oh_named_tensors *tensors,
                              oh_error *err) {
    oh_arena arena = {0};
    reader r = {{.graph = graph, .file = file, .err = err}};
    Onnx__TensorProto *proto;
    oh_status status = oh_proto_unpack(&onnx__tensor_proto__descriptor, file, &arena, &proto, err);
    if (status == OH_OK) {
        oh_named_tensor *tensor = OH_PUSH(*tensors);
        tensor->name = oh_import_string(&r.im, proto->name);
        status = read_tensor(&r, proto, &tensor->value);
    }
    oh_arena_free(&arena);
    return status;
}
