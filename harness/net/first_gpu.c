#include "harness/net/first_gpu.h"

#include <stdlib.h>

enum { UNSEEN = -2, REPEATED = -3 }; /* in place of a blob of the reduced graph */

typedef struct {
    const oh_graph *whole;
    oh_graph *graph;
    int *blobs;       /* by the whole net's blob: what stands for it */
    bool *foreign;    /* likewise: it is on another GPU */
    bool *collected;  /* likewise: a parameter for which one replica's gradient has come in */
    oh_node **copies; /* by node id */
    bool failed;
} reducer;

static int own_blob(reducer *r, int blob) {
    if (blob == OH_NO_BLOB) return OH_NO_BLOB;
    if (r->blobs[blob] != UNSEEN) return r->blobs[blob];
    const int copy = oh_graph_blob(r->graph, oh_graph_name(r->whole, blob));
    r->graph->blobs.items[copy] = r->whole->blobs.items[blob];
    return r->blobs[blob] = copy;
}

/* Another GPU's blob has the shape of its twin on GPU 0. */
static int readable_blob(reducer *r, int blob) {
    if (blob == OH_NO_BLOB || !r->foreign[blob]) return own_blob(r, blob);
    const char *name = oh_graph_name(r->whole, blob);
    const bool is_part = *name == '_'; /* of a gradient: "_gpu_1/x_grad_autosplit_0" */
    name = oh_name_without_gpu(name + is_part);
    int twin = oh_graph_find(
        r->graph, oh_arena_printf(&r->graph->arena, "%sgpu_0/%s", is_part ? "_" : "", name));
    if (twin == OH_NO_BLOB) twin = oh_graph_find(r->graph, name);
    r->failed |= twin == OH_NO_BLOB;
    return twin;
}

/* The host works for each GPU too, under that GPU's names. */
static bool is_foreign(const reducer *r, const oh_node *node) {
    if (node->gpu != OH_HOST) return node->gpu > 0;
    const char *name = oh_node_output_name(r->whole, node);
    return oh_name_without_gpu(name) != name && !oh_starts_with(name, "gpu_0/");
}

static bool collects_gradient(const reducer *r, const oh_node *node) {
    return node->forward && node->forward->gpu > 0 && node->input_count == 1 &&
           r->foreign[node->inputs[0]];
}

/* DataParallel brings each replica's gradient to GPU 0, adds it, and frees it. That takes the same
 * blocks each time, so once is enough. */
static bool skip_repeat(reducer *r, const oh_node *node) {
    if (collects_gradient(r, node)) {
        const int parameter = node->forward->inputs[0];
        const bool repeats = r->collected[parameter];
        r->collected[parameter] = true;
        if (repeats) r->blobs[node->outputs[0]] = REPEATED;
        return repeats;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || r->blobs[node->inputs[i]] != REPEATED) continue;
        if (node->input_count == 2 && node->output_count == 1)
            r->blobs[node->outputs[0]] = own_blob(r, node->inputs[!i]);
        else
            r->failed = true;
        return true;
    }
    return false;
}

static oh_node *copy_node(reducer *r, const oh_node *node) {
    oh_node *copy = r->copies[node->id] = oh_node_clone(r->graph, node);
    const bool collects = collects_gradient(r, node);
    for (int i = 0; i < node->input_count; i++)
        copy->inputs[i] = readable_blob(r, collects ? node->forward->inputs[0] : node->inputs[i]);
    /* A collective also writes the other GPUs' blobs, in place. */
    for (int i = 0; i < node->output_count; i++)
        copy->outputs[i] = readable_blob(r, node->outputs[i]);
    copy->hold_count = 0;
    for (int i = 0; i < node->hold_count; i++)
        if (!r->foreign[node->holds[i]])
            copy->holds[copy->hold_count++] = own_blob(r, node->holds[i]);
    for (int i = 0; i < node->control_count; i++)
        copy->controls[i] = readable_blob(r, node->controls[i]);
    if (node->forward) {
        /* A forward node that is gone has no memory to give back; any id of its own will do. */
        oh_node **forward = &r->copies[node->forward->id];
        copy->forward = *forward ? *forward : (*forward = oh_node_clone(r->graph, node->forward));
    }
    for (int i = 0; i < node->arg_count; i++) r->failed |= node->args[i].type == OH_ARG_NET;
    /* A net that was shrunk frees and recomputes on each GPU as that one needs. */
    r->failed |= oh_equal(node->type, "Free");
    return copy;
}

static void reduce_list(reducer *r, const oh_nodes *from, oh_nodes *to, oh_blob_ids *positions) {
    for (int at = 0; at < from->count && !r->failed; at++) {
        const oh_node *node = from->items[at];
        if (is_foreign(r, node)) {
            for (int i = 0; i < node->output_count; i++)
                if (node->outputs[i] != OH_NO_BLOB && r->blobs[node->outputs[i]] == UNSEEN)
                    r->foreign[node->outputs[i]] = true;
        } else if (!skip_repeat(r, node)) {
            oh_node *copy = copy_node(r, node);
            *OH_PUSH(*to) = copy;
            *OH_PUSH(*positions) = at;
        }
    }
}

static void reduce_feeds(reducer *r) {
    for (int i = 0; i < r->whole->feeds.count; i++) {
        oh_feed feed = r->whole->feeds.items[i];
        r->foreign[feed.blob] = feed.gpu > 0;
        if (feed.gpu > 0) continue;
        feed.blob = own_blob(r, feed.blob);
        *oh_graph_add_feed(r->graph, feed.blob) = feed;
    }
}

static const oh_feed **reduce_given(const reducer *r, const oh_feed *const *given) {
    const oh_feed **reduced =
        oh_arena_alloc(&r->graph->arena, (size_t)r->graph->blobs.count + 1, sizeof *reduced);
    for (int blob = 0; blob < r->whole->blobs.count; blob++)
        if (given[blob] && r->blobs[blob] >= 0) reduced[r->blobs[blob]] = given[blob];
    return reduced;
}

oh_first_gpu oh_first_gpu_of(const oh_workload *whole) {
    const oh_graph *graph = whole->graph;
    const size_t blobs = (size_t)graph->blobs.count + 1;
    reducer r = {.whole = graph,
                 .graph = oh_graph_new(),
                 .blobs = oh_alloc(blobs, sizeof(int)),
                 .foreign = oh_alloc(blobs, sizeof(bool)),
                 .collected = oh_alloc(blobs, sizeof(bool)),
                 .copies = oh_alloc((size_t)graph->node_count + 1, sizeof(oh_node *))};
    for (size_t blob = 0; blob < blobs; blob++) r.blobs[blob] = UNSEEN;
    oh_first_gpu first = {*whole};
    first.workload.graph = r.graph;
    r.graph->opset = graph->opset;
    reduce_feeds(&r);
    reduce_list(&r, &graph->init, &r.graph->init, &first.init_positions);
    reduce_list(&r, &graph->nodes, &r.graph->nodes, &first.positions);
    for (int i = 0; i < graph->outputs.count; i++)
        if (r.blobs[graph->outputs.items[i]] >= 0)
            *OH_PUSH(r.graph->outputs) = r.blobs[graph->outputs.items[i]];
    if (whole->given) first.workload.given = reduce_given(&r, whole->given);
    if (r.failed) oh_first_gpu_free(&first);
    free(r.blobs);
    free(r.foreign);
    free(r.collected);
    free(r.copies);
    return first;
}

void oh_first_gpu_free(oh_first_gpu *first) {
    oh_graph_free(first->workload.graph);
    free(first->positions.items);
    free(first->init_positions.items);
    *first = (oh_first_gpu){0};
}
