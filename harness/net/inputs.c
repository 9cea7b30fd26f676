#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/graph/edit.h"
#include "harness/graph/recurrence.h"
#include "harness/graph/values.h"
#include "harness/net/resolver.h"

bool oh_is_opaque(const oh_node *node) {
    return !node->op || (node->op->flags & (OH_OP_READS_DATA | OH_OP_SIZED_BY_DATA)) ||
           oh_equal(node->type, "Python");
}

static oh_blob_use use_of(const oh_values *values, int blob) {
    const oh_value *written = oh_blob_first_write(values, blob), *given = &values->items[blob];
    const oh_use *read = oh_blob_first_read(values, blob);
    oh_blob_use use = {.writer = written ? written->writer : NULL,
                       .reader = read ? read->node : NULL};
    for (; written && !oh_is_opaque(use.writer);
         written = written->next == OH_NO_VALUE ? NULL : &values->items[written->next])
        if (oh_is_opaque(written->writer)) use.writer = written->writer;
    for (int i = 0; i < given->use_count; i++) {
        const oh_op *op = given->uses[i].node->op;
        use.needed |=
            given->uses[i].kind == OH_USE_INPUT && op && !(op->flags & OH_OP_UNSET_INPUTS);
    }
    return use;
}

static oh_status note_first_reads(oh_node *node, void *context) {
    oh_resolver *r = context;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || r->uses[node->inputs[i]].listed) continue;
        r->uses[node->inputs[i]].listed = true;
        *OH_PUSH(r->read_order) = node->inputs[i];
    }
    return OH_OK;
}

static void find_uses(oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    oh_values values = oh_values_of(graph, &graph->nodes);
    for (int blob = 0; blob < graph->blobs.count; blob++) r->uses[blob] = use_of(&values, blob);
    oh_values_free(&values);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, note_first_reads, r);
    oh_find_lists(r);
}

static int first_data_input(const oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    if (r->job->rules->main_input) return oh_graph_find(graph, r->job->rules->main_input);
    for (int i = 0; i < graph->feeds.count; i++)
        if (!graph->feeds.items[i].is_weight) return graph->feeds.items[i].blob;
    const oh_node *first = graph->nodes.count ? graph->nodes.items[0] : NULL;
    if (first && first->output_count && first->op && (first->op->flags & OH_OP_READS_DATA))
        return first->outputs[0];
    for (int i = 0; i < r->read_order.count; i++) {
        const int blob = r->read_order.items[i];
        const oh_blob_use *use = &r->uses[blob];
        if (r->has_steps && use->in_init && use->reader->op &&
            oh_equal(use->reader->type, "Gather"))
            return use->reader->inputs[1];
        if (use->needed && use->reader->inputs[0] == blob &&
            !(use->reader->op && (use->reader->op->flags & OH_OP_OPTIMIZER)))
            return blob;
    }
    return OH_NO_BLOB;
}

static bool is_label(const oh_node *reader, int blob) {
    return reader && reader->input_count > 1 && reader->inputs[1] == blob &&
           oh_has_word("SoftmaxWithLoss SpatialSoftmaxWithLoss LabelCrossEntropy Accuracy",
                       reader->type);
}

/* A label, or anything else that a loss compares the net's output with. */
static bool is_target(const oh_node *reader, int blob) {
    return is_label(reader, blob) ||
           (reader->inputs[0] != blob && (oh_ends_with(oh_node_acts_as(reader), "Distance") ||
                                          strstr(oh_node_acts_as(reader), "CrossEntropy")));
}

oh_feed *oh_shape_given_to(const oh_resolver *r, int blob) {
    const oh_blob_use *use = &r->uses[blob];
    return use->feed ? &r->job->graph->feeds.items[use->feed - 1] : use->given;
}

static bool is_updated(const oh_blob_use *use) {
    return use->writer && use->writer->op && (use->writer->op->flags & OH_OP_OPTIMIZER);
}

static bool is_looked_up_in(const oh_blob_use *use, int blob) {
    return use->reader->op && use->reader->inputs[0] == blob &&
           oh_equal(oh_node_acts_as(use->reader), "Gather");
}

oh_status oh_give_shape(oh_resolver *r, int blob, oh_constant value) {
    oh_job *job = r->job;
    oh_graph *graph = job->graph;
    oh_blob_use *use = &r->uses[blob];
    const char *name = oh_graph_name(graph, blob);
    const char *main_input = job->rules->main_input;
    if (main_input && use->writer &&
        oh_equal(oh_name_without_gpu(name), oh_name_without_gpu(main_input))) {
        job->source.settings.input = value.shape;
        return job->rules->check_main_input(&value.shape, r->err);
    }
    const oh_node *writer = use->needed || use->feed ? NULL : use->writer;
    if (writer && !oh_is_opaque(writer))
        return oh_fail(r->err, OH_INVALID, "%s is no input: %s computes it", name, writer->type);
    if (writer && !use->given)
        use->given = *OH_PUSH(job->given_shapes) =
            oh_arena_alloc(&graph->arena, 1, sizeof(oh_feed));
    if (!writer && !use->feed) {
        oh_graph_add_feed(graph, blob)->gpu = use->reader ? use->reader->gpu : 0;
        use->feed = graph->feeds.count;
    }
    oh_feed *feed = writer ? use->given : &graph->feeds.items[use->feed - 1];
    const bool label = is_label(use->reader, blob) || use->holds_lengths;
    if (value.dtype == OH_UNSET) value.dtype = feed->value.dtype;
    if (value.dtype == OH_UNSET && use->holds_indices) value.dtype = OH_I32;
    if (value.dtype == OH_UNSET && (label || !writer)) value.dtype = label ? OH_I32 : OH_F32;
    if (graph->opset != OH_CAFFE2_OPSET && feed->value.dtype &&
        feed->value.shape.rank != value.shape.rank)
        return oh_fail(r->err, OH_INVALID, "%s has rank %d", name, feed->value.shape.rank);
    if (!writer && graph->opset == OH_CAFFE2_OPSET && use->reader)
        feed->is_weight |= oh_reads_as_weight(use->reader, blob) ||
                           (is_looked_up_in(use, blob) && is_updated(use));
    feed->blob = blob;
    feed->value = value;
    return OH_OK;
}

/* Without its scope, a name stands for that blob on every GPU. */
static oh_status give_named(oh_resolver *r, const char *name, oh_constant value) {
    const oh_graph *graph = r->job->graph;
    oh_suggestion near = {.word = name};
    bool found = false;
    for (int blob = 0; blob < graph->blobs.count; blob++) {
        const char *candidate = graph->blobs.items[blob].name;
        if (!oh_equal(candidate, name) && !oh_equal(oh_name_without_gpu(candidate), name)) continue;
        OH_TRY(oh_give_shape(r, blob, value));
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

static oh_status apply_input(oh_resolver *r, const char *word) {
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

static oh_status apply_data(oh_resolver *r, const char *path) {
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

/* The shape that the init net's node fills, if it is one that could be an input's. */
static bool filled_shape(const oh_node *fill, oh_shape *shape) {
    const int64_t *dims;
    const int rank = oh_node_ints(fill, "shape", &dims);
    if (fill->output_count != 1 || fill->outputs[0] == OH_NO_BLOB || rank < 0 || rank > OH_MAX_RANK)
        return false;
    *shape = (oh_shape){.rank = rank};
    for (int axis = 0; axis < rank; axis++) shape->dim[axis] = dims[axis];
    return true;
}

static bool is_unfed(const oh_blob_use *use) {
    return use->needed && !use->feed;
}

/* Zoo init nets fill the input too: with its real shape, or with a placeholder. */
static oh_status take_input_from_init(oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    const int blob = first_data_input(r);
    if (blob == OH_NO_BLOB || !is_unfed(&r->uses[blob])) return OH_OK;
    for (int at = 0; at < graph->init.count; at++) {
        const oh_node *fill = graph->init.items[at];
        oh_constant value = {OH_UNSET};
        if (!filled_shape(fill, &value.shape) || fill->outputs[0] != blob) continue;
        if (value.shape.rank < 2 && oh_shape_count(&value.shape) <= 1)
            r->uses[blob].in_init = false;
        const bool layer = oh_has_word("Conv FC NHWC2NCHW", oh_node_acts_as(r->uses[blob].reader));
        if (value.shape.rank >= 2 && layer && !oh_starts_with(fill->type, "GivenTensor"))
            return oh_give_shape(r, blob, value);
    }
    return OH_OK;
}

static bool has_twin_input(const oh_resolver *r, int blob) {
    const oh_graph *graph = r->job->graph;
    const int first = first_data_input(r);
    return first != OH_NO_BLOB && r->uses[first].feed &&
           oh_equal(oh_name_without_gpu(oh_graph_name(graph, blob)),
                    oh_name_without_gpu(oh_graph_name(graph, first)));
}

static bool is_state_of_batch(const oh_blob_use *use, const oh_shape *shape) {
    return oh_is_recurrent(use->reader) && shape->rank == 3 && !is_updated(use);
}

/* A benchmark's init net fills the labels, and each GPU's input, once and for all. To follow
 * --batch they must be inputs, and their fills must go, or Caffe2 would keep the first size. */
static oh_status take_batch_from_init(oh_resolver *r) {
    oh_graph *graph = r->job->graph;
    const int first = first_data_input(r);
    if (first == OH_NO_BLOB || !r->uses[first].feed) return OH_OK;
    const oh_shape fed = graph->feeds.items[r->uses[first].feed - 1].value.shape;
    oh_edit edit = {.list = &graph->init};
    oh_values init = oh_values_of(graph, &graph->init);
    oh_status status = OH_OK;
    for (int at = 0; at < graph->init.count && status == OH_OK; at++) {
        const oh_node *fill = graph->init.items[at];
        oh_constant value = {OH_UNSET};
        if (!filled_shape(fill, &value.shape) || !value.shape.rank || !fed.rank) continue;
        const int blob = fill->outputs[0];
        const oh_blob_use *use = &r->uses[blob];
        if (!use->needed) continue;
        const bool of_steps =
            r->has_steps && (use->holds_lengths || is_state_of_batch(use, &value.shape));
        if (!of_steps && !has_twin_input(r, blob) && !is_target(use->reader, blob)) continue;
        if (oh_node_arg(fill, "dtype"))
            value.dtype = oh_dtype_from_caffe2(oh_node_int(fill, "dtype", 1));
        if (!r->has_steps) value.shape.dim[0] = fed.dim[0];
        if (!use->feed) status = oh_give_shape(r, blob, value);
        if (!oh_blob_first_read(&init, blob)) oh_edit_remove(&edit, at);
    }
    oh_values_free(&init);
    oh_edit_apply(&edit);
    return status;
}

/* A detector's `im_info` is the height, width and scale of each image, so it follows from the
 * image. */
static oh_status derive_image_info(oh_resolver *r) {
    oh_graph *graph = r->job->graph;
    const int first = first_data_input(r);
    if (first == OH_NO_BLOB || !r->uses[first].feed) return OH_OK;
    const oh_shape image = graph->feeds.items[r->uses[first].feed - 1].value.shape;
    for (int at = 0; at < graph->nodes.count && image.rank == 4; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (!node->op || !oh_has_word("GenerateProposals BBoxTransform", oh_node_acts_as(node)))
            continue;
        const int info = node->inputs[2];
        if (!is_unfed(&r->uses[info]) || r->uses[info].in_init) continue;
        oh_constant value = {.dtype = OH_F32, .shape = OH_SHAPE(image.dim[0], 3)};
        if (image.dim[0] == 1) {
            const float sides[] = {(float)image.dim[2], (float)image.dim[3], 1};
            value.format = OH_STORED_RAW;
            value.bytes = oh_arena_copy(&graph->arena, sides, sizeof sides);
            value.length = sizeof sides;
        }
        OH_TRY(oh_give_shape(r, info, value));
    }
    return OH_OK;
}

static oh_status resolve(oh_resolver *r) {
    oh_job *job = r->job;
    oh_graph *graph = job->graph;
    find_uses(r);
    for (int at = 0; at < graph->nodes.count; at++)
        r->has_steps |= oh_is_recurrent(graph->nodes.items[at]);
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
    OH_TRY(oh_assume_sequences(r));
    const bool resizes =
        job->purpose == OH_TO_RESIZE || job->options.batch > 0 || job->options.inputs.count;
    if (!job->rules->main_input && resizes) OH_TRY(take_batch_from_init(r));
    OH_TRY(derive_image_info(r));
    OH_TRY(oh_refuse_unknown(r));
    OH_TRY(oh_job_resolve_dims(job, r->err));
    oh_settle_lists(r);
    OH_TRY(oh_deduce_from_sequences(r));
    OH_TRY(oh_refuse_missing(r));
    oh_mark_resizable(r, first_data_input(r));
    for (int i = 0; i < job->given_shapes.count; i++) {
        const oh_node *writer = r->uses[job->given_shapes.items[i]->blob].writer;
        if (!writer->op)
            oh_source_warn(&job->source,
                           "%s is unknown, so it takes only the outputs that --input gives it.",
                           writer->type);
    }
    return OH_OK;
}

oh_status oh_job_resolve_inputs(oh_job *job, oh_error *err) {
    oh_resolver r = {job, oh_alloc((size_t)job->graph->blobs.count + 1, sizeof(oh_blob_use)),
                     .err = err};
    const oh_status status = resolve(&r);
    free(r.uses);
    free(r.read_order.items);
    return status;
}
