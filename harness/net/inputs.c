#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/graph/values.h"
#include "harness/net/job.h"

enum { MOST_LISTED = 8 };

typedef struct {
    const oh_node *writer, *reader; /* the first of each in the main net */
    bool in_init, needed;           /* needed: read before the main net writes it */
    bool listed;                    /* in read_order */
    int feed;                       /* position + 1, or 0 */
    oh_feed *given;
} blob_use;

typedef struct {
    oh_job *job;
    blob_use *uses;
    oh_blob_ids read_order;
    oh_error *err;
} resolver;

static blob_use use_of(const oh_values *values, int blob) {
    const oh_value *written = oh_blob_first_write(values, blob), *given = &values->items[blob];
    const oh_use *read = oh_blob_first_read(values, blob);
    blob_use use = {.writer = written ? written->writer : NULL, .reader = read ? read->node : NULL};
    for (int i = 0; i < given->use_count; i++) {
        const oh_op *op = given->uses[i].node->op;
        use.needed |=
            given->uses[i].kind == OH_USE_INPUT && op && !(op->flags & OH_OP_UNSET_INPUTS);
    }
    return use;
}

static oh_status note_first_reads(oh_node *node, void *context) {
    resolver *r = context;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || r->uses[node->inputs[i]].listed) continue;
        r->uses[node->inputs[i]].listed = true;
        *OH_PUSH(r->read_order) = node->inputs[i];
    }
    return OH_OK;
}

static void find_uses(resolver *r) {
    const oh_graph *graph = r->job->graph;
    oh_values values = oh_values_of(graph, &graph->nodes);
    for (int blob = 0; blob < graph->blobs.count; blob++) r->uses[blob] = use_of(&values, blob);
    oh_values_free(&values);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, note_first_reads, r);
}

static bool is_open(const blob_use *use) {
    return use->needed && !use->in_init && !use->feed;
}

static int first_data_input(const resolver *r) {
    const oh_graph *graph = r->job->graph;
    if (r->job->rules->main_input) return oh_graph_find(graph, r->job->rules->main_input);
    for (int i = 0; i < graph->feeds.count; i++)
        if (!graph->feeds.items[i].is_weight) return graph->feeds.items[i].blob;
    const oh_node *first = graph->nodes.count ? graph->nodes.items[0] : NULL;
    if (first && first->output_count && first->op && (first->op->flags & OH_OP_READS_DATA))
        return first->outputs[0];
    for (int i = 0; i < r->read_order.count; i++) {
        const int blob = r->read_order.items[i];
        const blob_use *use = &r->uses[blob];
        if (use->needed && use->reader->inputs[0] == blob &&
            !(use->reader->op && (use->reader->op->flags & OH_OP_OPTIMIZER)))
            return blob;
    }
    return OH_NO_BLOB;
}

static oh_status give_shape(resolver *r, int blob, oh_constant value) {
    oh_job *job = r->job;
    oh_graph *graph = job->graph;
    blob_use *use = &r->uses[blob];
    const char *name = oh_graph_name(graph, blob);
    const char *main_input = job->rules->main_input;
    if (main_input && use->writer &&
        oh_equal(oh_name_without_gpu(name), oh_name_without_gpu(main_input))) {
        job->source.settings.input = value.shape;
        return job->rules->check_main_input(&value.shape, r->err);
    }
    const oh_node *writer = use->needed || use->feed ? NULL : use->writer;
    if (writer && writer->op && !(writer->op->flags & OH_OP_READS_DATA) &&
        !oh_equal(writer->type, "Python"))
        return oh_fail(r->err, OH_INVALID, "%s is no input: %s computes it", name, writer->type);
    if (writer && !use->given)
        use->given = *OH_PUSH(job->given_shapes) =
            oh_arena_alloc(&graph->arena, 1, sizeof(oh_feed));
    if (!writer && !use->feed) {
        oh_graph_add_feed(graph, blob)->gpu = use->reader ? use->reader->gpu : 0;
        use->feed = graph->feeds.count;
    }
    oh_feed *feed = writer ? use->given : &graph->feeds.items[use->feed - 1];
    const bool label =
        use->reader && use->reader->input_count > 1 && use->reader->inputs[1] == blob &&
        oh_has_word("SoftmaxWithLoss SpatialSoftmaxWithLoss LabelCrossEntropy Accuracy",
                    use->reader->type);
    if (value.dtype == OH_UNSET) value.dtype = feed->value.dtype;
    if (value.dtype == OH_UNSET && (label || !writer)) value.dtype = label ? OH_I32 : OH_F32;
    if (graph->opset != OH_CAFFE2_OPSET && feed->value.dtype &&
        feed->value.shape.rank != value.shape.rank)
        return oh_fail(r->err, OH_INVALID, "%s has rank %d", name, feed->value.shape.rank);
    feed->blob = blob;
    feed->value = value;
    return OH_OK;
}

/* Without its scope, a name stands for that blob on every GPU. */
static oh_status give_named(resolver *r, const char *name, oh_constant value) {
    const oh_graph *graph = r->job->graph;
    oh_suggestion near = {.word = name};
    bool found = false;
    for (int blob = 0; blob < graph->blobs.count; blob++) {
        const char *candidate = graph->blobs.items[blob].name;
        if (!oh_equal(candidate, name) && !oh_equal(oh_name_without_gpu(candidate), name)) continue;
        OH_TRY(give_shape(r, blob, value));
        found = true;
    }
    for (int blob = 0; !found && blob < graph->blobs.count; blob++) {
        oh_suggest_offer(&near, oh_name_without_gpu(graph->blobs.items[blob].name));
        oh_suggest_offer(&near, graph->blobs.items[blob].name);
    }
    return found ? OH_OK
                 : oh_fail(r->err, OH_INVALID, "the net has no blob %s%s", name,
                           oh_suggest_phrase(&near));
}

static oh_status apply_input(resolver *r, const char *word) {
    oh_graph *graph = r->job->graph;
    const char *equals = strrchr(word, '=');
    oh_constant value = {0};
    OH_TRY(oh_shape_parse(equals ? equals + 1 : word, &value.shape, &value.dtype, r->err));
    if (equals)
        return give_named(r, oh_arena_copy(&graph->arena, word, (size_t)(equals - word)), value);
    const int blob = first_data_input(r);
    if (blob == OH_NO_BLOB) return oh_fail(r->err, OH_INVALID, "name the blob: NAME=%s", word);
    return give_named(r, oh_name_without_gpu(oh_graph_name(graph, blob)), value);
}

static oh_status apply_data(resolver *r, const char *path) {
    const oh_file *file;
    OH_TRY(oh_files_get(r->job->source.context->files, path, &file, r->err));
    oh_named_tensors tensors = {0};
    oh_status status = oh_caffe2_tensors_read(r->job->graph, file, &tensors, r->err);
    if (status == OH_OK && !tensors.count)
        status = oh_fail(r->err, OH_INVALID, "it holds no tensors");
    for (int i = 0; i < tensors.count && status == OH_OK; i++)
        status = give_named(r, tensors.items[i].name, tensors.items[i].value);
    free(tensors.items);
    return status == OH_OK ? OH_OK : oh_wrap(r->err, status, "--data %s", path);
}

/* Zoo init nets fill the input too: with its real shape, or with a placeholder. */
static oh_status take_input_from_init(resolver *r) {
    const oh_graph *graph = r->job->graph;
    const int blob = first_data_input(r);
    if (blob == OH_NO_BLOB || r->uses[blob].feed || !r->uses[blob].needed) return OH_OK;
    for (int at = 0; at < graph->init.count; at++) {
        const oh_node *fill = graph->init.items[at];
        const int64_t *dims;
        const int rank = oh_node_ints(fill, "shape", &dims);
        if (!fill->output_count || fill->outputs[0] != blob || rank < 0 || rank > OH_MAX_RANK)
            continue;
        oh_constant value = {OH_UNSET, {.rank = rank}};
        for (int axis = 0; axis < rank; axis++) value.shape.dim[axis] = dims[axis];
        if (rank < 2 && oh_shape_count(&value.shape) <= 1) r->uses[blob].in_init = false;
        const bool layer = oh_has_word("Conv FC NHWC2NCHW", r->uses[blob].reader->type);
        if (rank >= 2 && layer && !oh_starts_with(fill->type, "GivenTensor"))
            return give_shape(r, blob, value);
    }
    return OH_OK;
}

typedef struct {
    resolver *r;
    oh_notes types, fixes;
} unknowns;

static oh_status list_unknown(oh_node *node, void *context) {
    unknowns *found = context;
    for (int i = 0; !node->op && i < node->output_count; i++) {
        const int blob = node->outputs[i];
        bool in_place = false;
        for (int j = 0; j < node->input_count; j++) in_place |= node->inputs[j] == blob;
        if (blob == OH_NO_BLOB || found->r->uses[blob].given) continue;
        /* The user vouches for an operator by giving its first output. */
        if (i > 0 && (in_place || found->r->uses[oh_max(node->outputs[0], 0)].given)) continue;
        if (found->types.lines.count < 100) oh_notes_add(&found->types, "%s", node->type);
        if (found->fixes.lines.count <= MOST_LISTED)
            oh_notes_add(&found->fixes, "--input %s=SHAPE",
                         oh_graph_name(found->r->job->graph, blob));
    }
    return OH_OK;
}

static void join(const oh_notes *notes, const char *separator, int most, oh_text *text) {
    for (int i = 0; i < notes->lines.count; i++)
        oh_text_printf(text, "%s%s", i ? separator : "", i < most ? notes->lines.items[i] : "...");
}

static oh_status refuse_unknown(resolver *r) {
    unknowns found = {r};
    const oh_graph *graph = r->job->graph;
    oh_nodes_visit(graph->init.items, graph->init.count, list_unknown, &found);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, list_unknown, &found);
    oh_text message = {0};
    join(&found.types, ", ", INT32_MAX, &message);
    oh_text_puts(&message, ". To go on, give their outputs: ");
    join(&found.fixes, " ", MOST_LISTED, &message);
    const oh_status status =
        found.types.lines.count
            ? oh_fail(r->err, OH_INVALID, "unknown operators: %s", message.bytes)
            : OH_OK;
    oh_text_free(&message);
    oh_notes_free(&found.types);
    oh_notes_free(&found.fixes);
    return status;
}

static oh_status refuse_missing(resolver *r) {
    const oh_graph *graph = r->job->graph;
    oh_notes fixes = {0};
    const char *weight = NULL;
    for (int i = 0; i < r->read_order.count; i++) {
        const int blob = r->read_order.items[i];
        const blob_use *use = &r->uses[blob];
        if (!is_open(use) && !(use->feed && !graph->feeds.items[use->feed - 1].value.dtype))
            continue;
        if (!weight && use->reader->inputs[0] != blob && oh_has_word("Conv FC", use->reader->type))
            weight = oh_graph_name(graph, blob);
        if (fixes.lines.count <= MOST_LISTED)
            oh_notes_add(&fixes, "--input %s=SHAPE", oh_graph_name(graph, blob));
    }
    oh_text list = {0};
    join(&fixes, " ", MOST_LISTED, &list);
    oh_status status = OH_OK;
    if (weight)
        status = oh_fail(r->err, OH_INVALID,
                         "nothing gives the shape of weights such as %s; name the init net "
                         "(param_init_net or init_net) after NET, or add %s",
                         weight, list.bytes);
    else if (list.length)
        status = oh_fail(r->err, OH_INVALID, "an input has no shape; add %s", list.bytes);
    oh_text_free(&list);
    oh_notes_free(&fixes);
    return status;
}

/* `image` is the first input that has height and width; labels of its size follow it. */
static void mark_resizable(resolver *r, oh_feed *feed, oh_feed *image) {
    oh_job *job = r->job;
    const oh_shape *shape = &feed->value.shape;
    const oh_node *reader = r->uses[feed->blob].reader;
    if (feed->is_weight || !shape->rank || shape->dim[0] < 1) return;
    if (!job->workload.batch) job->workload.batch = shape->dim[0];
    const bool onnx = job->graph->opset != OH_CAFFE2_OPSET;
    feed->batched =
        onnx ? shape->dim[0] == job->workload.batch && (feed->dim_names[0] || job->fixed_batch)
             : shape->dim[0] % job->workload.batch == 0;
    const bool nhwc =
        reader && (oh_equal(oh_node_string(reader, "order", ""), "NHWC") ||
                   oh_equal(reader->type, "NHWC2NCHW") ||
                   (onnx && oh_equal(reader->type, "Transpose") && shape->dim[3] <= 4));
    if (shape->rank >= 4) feed->image_axis = shape->rank - 2 - nhwc;
    if (shape->rank == 3 && image->image_axis &&
        !memcmp(&shape->dim[1], &image->value.shape.dim[image->image_axis], 2 * sizeof(int64_t)))
        feed->image_axis = 1;
    if (feed->image_axis && !image->image_axis) *image = *feed;
    job->source.has_batch |= feed->batched;
    job->source.has_images |= feed->image_axis != 0;
}

static oh_status resolve(resolver *r) {
    oh_job *job = r->job;
    oh_graph *graph = job->graph;
    find_uses(r);
    for (int at = 0; at < graph->init.count; at++)
        for (int i = 0; i < graph->init.items[at]->output_count; i++)
            if (graph->init.items[at]->outputs[i] != OH_NO_BLOB)
                r->uses[graph->init.items[at]->outputs[i]].in_init = true;
    for (int i = 0; i < graph->feeds.count; i++) r->uses[graph->feeds.items[i].blob].feed = i + 1;
    for (int i = 0; i < job->options.inputs.count; i++)
        if (apply_input(r, job->options.inputs.items[i]) != OH_OK)
            return oh_wrap(r->err, OH_INVALID, "--input %s", job->options.inputs.items[i]);
    if (job->options.data) OH_TRY(apply_data(r, job->options.data));
    if (!job->rules->main_input) OH_TRY(take_input_from_init(r));
    OH_TRY(refuse_unknown(r));
    OH_TRY(oh_job_resolve_dims(job, r->err));
    OH_TRY(refuse_missing(r));
    oh_feed image = {0};
    for (int i = 0; i < graph->feeds.count; i++) mark_resizable(r, &graph->feeds.items[i], &image);
    for (int i = 0; i < job->given_shapes.count; i++) {
        oh_feed *given = job->given_shapes.items[i];
        const oh_node *writer = r->uses[given->blob].writer;
        if (!job->rules->main_input) mark_resizable(r, given, &image);
        if (!writer->op)
            oh_notes_add(&job->source.assumptions,
                         "%s is unknown, so it takes only the outputs that --input gives it.",
                         writer->type);
    }
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (!node->op || !(node->op->flags & OH_OP_READS_DATA)) continue;
        if (!job->workload.batch)
            job->workload.batch = oh_max(0, oh_node_int(node, "batch_size", 0));
        job->source.has_batch |= oh_node_arg(node, "batch_size") != NULL;
        job->source.has_images |= oh_node_arg(node, "crop") != NULL;
    }
    return OH_OK;
}

oh_status oh_job_resolve_inputs(oh_job *job, oh_error *err) {
    resolver r = {job, oh_alloc((size_t)job->graph->blobs.count + 1, sizeof(blob_use)), .err = err};
    const oh_status status = resolve(&r);
    free(r.uses);
    free(r.read_order.items);
    return status;
}
