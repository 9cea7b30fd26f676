#include <stdlib.h>

#include "harness/base/limits.h"
#include "harness/format/formats.h"
#include "harness/format/import.h"
#include "harness/format/prepass.h"
#include "onnx.pb-c.h"

enum { TENSOR_VARINTS = 1 << 5 | 1 << 7 | 1 << 11 };
enum { ATTRIBUTE_FLOAT = 1, ATTRIBUTE_INT = 2, ATTRIBUTE_STRING = 3 };

enum { MOST_METADATA = 256 }; /* entries that are looked at */

/* A subgraph's weights are its own, though a sibling or the outer graph has others of their names.
 */
typedef struct scope {
    oh_map renamed; /* to the blob */
    const struct scope *outer;
} scope;

typedef struct {
    oh_import im;
    const char *folder;
    scope *scope; /* NULL in the main graph */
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

static oh_status read_graph(reader *r, const Onnx__GraphProto *proto, oh_subnet *net);

static oh_status read_subgraph(reader *r, const Onnx__GraphProto *proto, oh_subnet *net) {
    scope *outer = r->scope;
    scope inner = {.outer = outer};
    r->scope = &inner;
    const oh_status status = read_graph(r, proto, net);
    r->scope = outer;
    oh_map_free(&inner.renamed);
    return status;
}

/* What the name means here, if that is not the blob of that name. */
static int blob_in_scope(const reader *r, const char *name, int blob) {
    for (const scope *s = r->scope; s; s = s->outer)
        if (oh_map_get(&s->renamed, name) >= 0) return oh_map_get(&s->renamed, name);
    return blob;
}

static oh_status read_attribute(reader *r, const Onnx__AttributeProto *proto, oh_arg *arg) {
    oh_arena *arena = &r->im.graph->arena;
    oh_plain_value value = OH_PLAIN_VALUE(proto);
    /* A proto3 writer leaves zeros out. */
    value.has_f |= proto->type == ATTRIBUTE_FLOAT;
    value.has_i |= proto->type == ATTRIBUTE_INT;
    value.has_s |= proto->type == ATTRIBUTE_STRING;
    *arg = oh_import_plain_arg(&r->im, proto->name, value);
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
    if (!end) return oh_import_string(&r->im, proto->name);
    oh_text path = {0};
    for (const char *at = scopes; at <= end; at++)
        if (!strchr("[' ", *at)) oh_text_putc(&path, (char)(*at == ',' ? '/' : *at));
    const char *name = oh_arena_printf(&r->im.graph->arena, "%s%s", path.bytes, proto->op_type);
    oh_text_free(&path);
    return name;
}

static oh_status read_node(reader *r, const Onnx__NodeProto *proto, oh_node **made) {
    OH_TRY(oh_import_node(&r->im, proto->op_type, proto->input, proto->n_input, proto->output,
                          proto->n_output, proto->n_attribute, made));
    oh_node *node = *made;
    node->name = node_name(r, proto);
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = blob_in_scope(r, proto->input[i], node->inputs[i]);
    if (!is_standard(proto->domain))
        node->type = oh_arena_printf(&r->im.graph->arena, "%s.%s", proto->domain, node->type);
    for (; node->arg_count < (int)proto->n_attribute; node->arg_count++)
        OH_TRY(read_attribute(r, proto->attribute[node->arg_count], &node->args[node->arg_count]));
    const char *rules = entry_value(proto->metadata_props, proto->n_metadata_props,
                                    "pkg.onnxscript.rewriter.rule_name");
    if (rules && strstr(rules, "FuseBatchNorm"))
        oh_node_set_int(r->im.graph, node, OH_FOLDED_NORM, 1);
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
    oh_graph *graph = r->im.graph;
    if (!r->scope || !name || oh_graph_find(graph, name) == OH_NO_BLOB) return name;
    const int blob = oh_graph_fresh_blob(graph, name);
    oh_map_put(&r->scope->renamed, name, blob);
    return oh_graph_name(graph, blob);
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
    for (size_t i = 0; i < proto->n_input; i++)
        if (!proto->input[i]->name || oh_graph_find(graph, proto->input[i]->name) == OH_NO_BLOB)
            OH_TRY(read_input(r, proto->input[i]));
    net->nodes = oh_arena_alloc(&graph->arena, proto->n_node, sizeof *net->nodes);
    for (; net->count < (int)proto->n_node; net->count++) {
        const oh_status status = read_node(r, proto->node[net->count], &net->nodes[net->count]);
        if (status != OH_OK) return oh_wrap(r->im.err, status, "node %d", net->count);
    }
    net->outputs = oh_arena_alloc(&graph->arena, proto->n_output, sizeof(int));
    for (size_t i = 0; i < proto->n_output; i++) {
        const char *name = proto->output[i]->name ? proto->output[i]->name : "";
        if ((net->outputs[net->output_count++] =
                 blob_in_scope(r, name, oh_graph_find(graph, name))) == OH_NO_BLOB)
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
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (is_standard(model->opset_import[i]->domain))
            graph->opset = (int)oh_max(0, oh_min(model->opset_import[i]->version, INT16_MAX));
    if (model->graph && model->n_opset_import && !is_standard(model->opset_import[0]->domain) &&
        !graph->opset)
        return oh_fail(r->im.err, OH_UNSUPPORTED,
                       "this ONNX model has no standard operator set, only that of %.100s",
                       model->opset_import[0]->domain);
    if (!model->graph || !graph->opset)
        return oh_fail(r->im.err, OH_INVALID,
                       "this ONNX model has no %s; it may be cut short, so copy it again",
                       model->graph ? "standard operator set" : "graph");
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
    reader r = {{.graph = graph, .file = file, .err = err}, folder};
    Onnx__ModelProto *model;
    oh_status status = oh_proto_unpack(&onnx__model_proto__descriptor, file, &arena, &model, err);
    if (status == OH_OK) status = read_model(&r, model, defaults);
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
