/* The sizes of named and open dimensions. */
#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/net/job.h"

#define OPEN_BATCH "The file leaves the batch open, so it is 1; set it with --batch."

/* For the dimension of --over, unless --dim gives another: one that most nets take. */
enum { SIZE_BEFORE_SEARCH = 64 };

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

void oh_note_open_batch(oh_job *job) {
    if (job->options.batch > 0) return;
    if (job->purpose != OH_TO_RESIZE)
        oh_source_warn(&job->source, OPEN_BATCH);
    else
        oh_notes_add(&job->source.assumptions, OPEN_BATCH);
}

oh_status oh_job_resolve_dims(oh_job *job, oh_error *err) {
    oh_graph *graph = job->graph;
    const char *over = job->options.over;
    oh_suggestion near = {.word = over};
    if (over && !oh_equal(over, "batch") && !set_dim(graph, over, SIZE_BEFORE_SEARCH, false, &near))
        return oh_fail(err, OH_INVALID, "--over: no input has a dimension named %s%s", over,
                       oh_suggest_phrase(&near));
    for (int i = 0; i < job->options.dims.count; i++)
        OH_TRY(apply_dim(graph, job->options.dims.items[i], err));
    bool first = true, assumes_batch = false;
    for (int i = 0; i < graph->feeds.count; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        int64_t *dim = feed->value.shape.dim;
        if (feed->is_weight) continue;
        if (feed->value.shape.rank && dim[0] < 0 && (first || !feed->dim_names[0])) {
            dim[0] = job->options.batch > 0 ? job->options.batch : 1;
            if (!feed->dim_names[0]) feed->dim_names[0] = "batch";
            assumes_batch = job->options.batch < 0;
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
    if (assumes_batch) oh_note_open_batch(job);
    return OH_OK;
}
