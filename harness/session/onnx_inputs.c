#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/session/job.h"

typedef enum { OTHER, LAYER_DATA, LAYER_WEIGHT } first_use;

static oh_status note_layer_inputs(oh_node *node, void *context) {
    first_use *uses = context;
    const bool layer = oh_has_word("Conv ConvTranspose Gemm BatchNormalization LayerNormalization "
                                   "InstanceNormalization GroupNormalization PRelu",
                                   node->type);
    for (int i = 0; layer && i < node->input_count; i++)
        if (node->inputs[i] != OH_NO_BLOB && !uses[node->inputs[i]])
            uses[node->inputs[i]] = i ? LAYER_WEIGHT : LAYER_DATA;
    return OH_OK;
}

static bool is_static_float(const oh_feed *feed) {
    for (int axis = 0; axis < feed->value.shape.rank; axis++)
        if (feed->value.shape.dim[axis] < 0) return false;
    return oh_dtype_is_float(feed->value.dtype);
}

static bool looks_learnt(const oh_graph *graph, const first_use *uses, int blob) {
    const char *name = oh_graph_name(graph, blob);
    return uses[blob] == LAYER_WEIGHT || oh_ends_with(name, "weight") || oh_ends_with(name, "bias");
}

/* The exporter stores equal weights once, and names the others by Identity. PyTorch holds each. */
static void split_merged_weights(oh_graph *graph, const int *feed_of) {
    int kept = 0;
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        const bool renames = oh_equal(node->type, "Identity") && node->input_count == 1 &&
                             node->output_count == 1 && node->inputs[0] != OH_NO_BLOB &&
                             node->outputs[0] != OH_NO_BLOB && feed_of[node->inputs[0]];
        if (!renames || at == graph->nodes.count - 1) {
            graph->nodes.items[kept++] = node;
            continue;
        }
        oh_feed copy = graph->feeds.items[feed_of[node->inputs[0]] - 1];
        copy.blob = node->outputs[0];
        *oh_graph_add_feed(graph, copy.blob) = copy;
    }
    graph->nodes.count = kept;
}

/* PyTorch 2.9 names a folded BatchNorm's bias after the convolution's input, so two convolutions
 * of one input end up with the same bias, whatever their sizes. */
static void separate_clashing_biases(oh_job *job, const int *feed_of) {
    oh_graph *graph = job->graph;
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (!oh_equal(node->type, "Conv") || node->input_count != 3) continue;
        const int x = node->inputs[0], filter = node->inputs[1], bias = node->inputs[2];
        if (filter == OH_NO_BLOB || bias == OH_NO_BLOB || !feed_of[filter] || !feed_of[bias])
            continue;
        const oh_constant weights = graph->feeds.items[feed_of[filter] - 1].value;
        const char *name = oh_graph_name(graph, bias), *input = oh_graph_name(graph, x);
        if (graph->feeds.items[feed_of[bias] - 1].value.shape.dim[0] == weights.shape.dim[0] ||
            !oh_starts_with(name, input) || !oh_equal(name + strlen(input), "_bias"))
            continue;
        node->inputs[2] = oh_graph_fresh_blob(graph, name);
        oh_feed *own = oh_graph_add_feed(graph, node->inputs[2]);
        own->value = (oh_constant){.dtype = weights.dtype, .shape = OH_SHAPE(weights.shape.dim[0])};
        own->is_weight = true;
        oh_notes_add(&job->warnings, "The exporter gave convolutions of different sizes one bias. "
                                     "Sizes are mended, but values are lost.");
    }
}

/* An export without values lists the real inputs first, and then the weights. */
void oh_job_find_weights(oh_job *job) {
    oh_graph *graph = job->graph;
    first_use *uses = oh_alloc((size_t)graph->blobs.count + 1, sizeof *uses);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, note_layer_inputs, uses);
    const oh_feed *first = NULL;
    bool weights_are_inputs = false;
    for (int i = 0; i < graph->feeds.count; i++) {
        const oh_feed *feed = &graph->feeds.items[i];
        if (feed->is_weight) continue;
        weights_are_inputs |=
            first && is_static_float(feed) && looks_learnt(graph, uses, feed->blob);
        if (!first) first = feed;
    }
    for (int i = 0; i < graph->feeds.count && weights_are_inputs; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        if (feed != first && is_static_float(feed) && uses[feed->blob] != LAYER_DATA)
            feed->is_weight = true;
    }
    job->fixed_batch = first && first->value.shape.rank && first->value.shape.dim[0] >= 0;
    for (int at = 0; at < graph->nodes.count && job->fixed_batch; at++)
        if (oh_equal(graph->nodes.items[at]->type, "Reshape"))
            oh_node_set_int(graph, graph->nodes.items[at], "exported_batch",
                            first->value.shape.dim[0]);
    free(uses);
    int *feed_of = oh_alloc((size_t)graph->blobs.count + 1, sizeof *feed_of); /* from 1 */
    for (int i = 0; i < graph->feeds.count; i++)
        if (graph->feeds.items[i].is_weight) feed_of[graph->feeds.items[i].blob] = i + 1;
    split_merged_weights(graph, feed_of);
    separate_clashing_biases(job, feed_of);
    free(feed_of);
}

/* Gives that size to the dimensions of that name: to all, or to those that have none yet. */
static bool set_dim(oh_graph *graph, const char *name, int64_t size, bool all,
                    oh_suggestion *near) {
    bool found = false;
    for (int i = 0; i < graph->feeds.count; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        for (int axis = 0; axis < feed->value.shape.rank; axis++) {
            if (!feed->dim_names[axis]) continue;
            if (near) oh_suggest_offer(near, feed->dim_names[axis]);
            if (!oh_equal(feed->dim_names[axis], name)) continue;
            if (all || feed->value.shape.dim[axis] < 0) feed->value.shape.dim[axis] = size;
            found = true;
        }
    }
    return found;
}

static oh_status apply_dim(oh_graph *graph, const char *word, oh_error *err) {
    const char *equals = strrchr(word, '=');
    char *end = NULL;
    const int64_t size = equals ? strtoll(equals + 1, &end, 10) : 0;
    if (size < 1 || size > OH_SIZE_LIMIT || *end)
        return oh_fail(err, OH_INVALID, "--dim %s: write it as NAME=N, with N at least 1", word);
    oh_suggestion near = {.word = oh_arena_copy(&graph->arena, word, (size_t)(equals - word))};
    if (set_dim(graph, near.word, size, true, &near)) return OH_OK;
    return oh_fail(err, OH_INVALID, "--dim: no input has a dimension named %s%s", near.word,
                   oh_suggest_phrase(&near));
}

static oh_status refuse_open_dims(const oh_graph *graph, const oh_feed *feed, oh_error *err) {
    oh_text shape = {0}, dims = {0};
    for (int axis = 0; axis < feed->value.shape.rank; axis++) {
        const char *name = feed->dim_names[axis] ? feed->dim_names[axis] : "N";
        const int64_t size = feed->value.shape.dim[axis];
        if (axis) oh_text_putc(&shape, 'x');
        if (size >= 0)
            oh_text_printf(&shape, "%" PRId64, size);
        else
            oh_text_printf(&shape, "<%s>", name);
        if (size < 0 && feed->dim_names[axis])
            oh_text_printf(&dims, "%s --dim %s=N", dims.length ? "" : ", or", name);
    }
    oh_error_set(err, "the size of an input is not in the file; add --input %s=%s%s",
                 oh_graph_name(graph, feed->blob), oh_text_string(&shape), oh_text_string(&dims));
    oh_text_free(&shape);
    oh_text_free(&dims);
    return OH_INVALID;
}

oh_status oh_job_resolve_dims(oh_job *job, oh_error *err) {
    oh_graph *graph = job->graph;
    for (int i = 0; i < job->options.dims.count; i++)
        OH_TRY(apply_dim(graph, job->options.dims.items[i], err));
    bool first = true;
    for (int i = 0; i < graph->feeds.count; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        int64_t *dim = feed->value.shape.dim;
        if (feed->is_weight) continue;
        if (feed->value.shape.rank && dim[0] < 0 && (first || !feed->dim_names[0])) {
            dim[0] = job->options.batch > 0 ? job->options.batch : 1;
            if (!feed->dim_names[0]) feed->dim_names[0] = "batch";
            if (job->options.batch < 0)
                oh_notes_add(&job->assumptions,
                             "The file leaves the batch open, so it is 1; set it with --batch.");
        }
        first = false;
        for (int axis = 0; axis < feed->value.shape.rank; axis++)
            if (feed->dim_names[axis] && dim[axis] >= 0)
                set_dim(graph, feed->dim_names[axis], dim[axis], false, NULL);
    }
    for (int i = 0; i < graph->feeds.count; i++)
        for (int axis = 0; axis < graph->feeds.items[i].value.shape.rank; axis++)
            if (graph->feeds.items[i].value.shape.dim[axis] < 0)
                return refuse_open_dims(graph, &graph->feeds.items[i], err);
    return OH_OK;
}
