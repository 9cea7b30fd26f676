/* A NetDef is built for one batch, which its Reshape operators may spell out. */
#include <stdlib.h>

#include "harness/graph/recurrence.h"
#include "harness/net/job.h"

typedef struct {
    int64_t batch;
    bool *follows_batch; /* for each blob, as the net runs */
    int64_t *rows;       /* for each node: see OH_ROWS_PER_ITEM; or 0 */
} survey;

/* Whether the first axis of `shape` only splits or merges that of the input. A leading 1 says
 * nothing at a batch of 1, unless the next axis shows that the rows stay apart. */
static bool leads_with_batch(const oh_shape *input, oh_numbers shape, int64_t batch) {
    const int64_t rows = shape.count ? shape.items[0] : 0, old = input->rank ? input->dim[0] : 0;
    if (rows < 1 || old < 1 || rows % batch || old % batch || (rows % old && old % rows))
        return false;
    bool open = false;
    for (int i = 1; i < shape.count; i++) open |= shape.items[i] == -1;
    if (rows > 1 || !open) return true;
    return old == 1 && (shape.count == 2 || (input->rank > 1 && shape.items[1] == input->dim[1]));
}

static void watch(const oh_call *c, void *context) {
    survey *s = context;
    const oh_node *node = c->node;
    bool follows = node->op && (node->op->flags & OH_OP_READS_DATA);
    for (int i = 0; i < node->input_count; i++)
        follows |= node->inputs[i] != OH_NO_BLOB && s->follows_batch[node->inputs[i]];
    const oh_numbers shape = oh_node_numbers(node, "shape");
    if (follows && oh_equal(node->type, "Reshape") && node->input_count == 1 &&
        leads_with_batch(&c->in[0].shape, shape, s->batch))
        s->rows[node->id] = shape.items[0] / s->batch;
    const bool updates = node->flags & OH_NODE_UPDATE;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != OH_NO_BLOB)
            s->follows_batch[node->outputs[i]] = follows && !updates;
}

static bool may_spell_batch(const oh_node *node) {
    const oh_numbers shape = oh_node_numbers(node, "shape");
    return oh_equal(node->type, "Reshape") && shape.count && shape.items[0] > 0;
}

void oh_job_free_spelled_batch(oh_job *job) {
    oh_graph *graph = job->graph;
    bool any = false;
    for (int at = 0; at < graph->nodes.count; at++) any |= may_spell_batch(graph->nodes.items[at]);
    if (!any) return;
    survey s = {.batch = job->workload.batch,
                .follows_batch = oh_alloc((size_t)graph->blobs.count, sizeof(bool)),
                .rows = oh_alloc((size_t)graph->node_count, sizeof(int64_t))};
    for (int i = 0; i < graph->feeds.count; i++) {
        const oh_feed *feed = &graph->feeds.items[i];
        s.follows_batch[feed->blob] = feed->batched && !feed->batch_axis;
    }
    if (oh_job_watch(job, watch, &s)) {
        for (int at = 0; at < graph->nodes.count; at++) {
            oh_node *node = graph->nodes.items[at];
            if (!s.rows[node->id]) continue;
            oh_node_set_int(graph, node, OH_ROWS_PER_ITEM, s.rows[node->id]);
            oh_notes_add(&job->source.assumptions,
                         "A Reshape spells out the batch of %" PRId64
                         ", and here follows it; build the net again for another.",
                         s.batch);
        }
    }
    free(s.follows_batch);
    free(s.rows);
}
