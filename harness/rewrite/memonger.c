/* Gradient sharing, by the rules of caffe2/core/memonger.cc. Its result must be safe for a parallel
 * executor, so an operator may reuse a blob only if it depends on all earlier users of that blob.
 * Each loss starts a depth-first walk with no blobs to spare, and the blob that was reused most
 * often is taken first. */
#include <stdlib.h>

#include "harness/rewrite/rewrite.h"

enum { MOST_OPERATORS = 20000 }; /* on one GPU; the sets of ancestors grow with its square */

typedef struct {
    bool shareable, placed;
    oh_blob_ids readers, users; /* positions among the operators that take part */
    int writes, reads_done, reuses;
    int home; /* the blob whose memory it takes, or itself */
} blob_facts;

typedef struct {
    oh_node *node;
    int waits_for;
    bool visited;
    uint64_t *ancestors; /* a bit for each operator, its own too */
} step;

typedef struct {
    oh_graph *graph;
    blob_facts *blobs;
    OH_VECTOR(step) steps;
    oh_blob_ids spare, stack;
    size_t words;
    oh_arena arena;
} sharer;

static bool follows_users(const step *at, const blob_facts *blob) {
    for (int i = 0; i < blob->users.count; i++)
        if (!(at->ancestors[blob->users.items[i] / 64] >> blob->users.items[i] % 64 & 1))
            return false;
    return true;
}

static bool goes_before(const sharer *s, int a, int b) {
    if (s->blobs[a].reuses != s->blobs[b].reuses) return s->blobs[a].reuses > s->blobs[b].reuses;
    return strcmp(oh_graph_name(s->graph, a), oh_graph_name(s->graph, b)) < 0;
}

static void place_output(sharer *s, const step *at, int blob) {
    int best = -1;
    for (int i = 0; i < s->spare.count; i++)
        if (follows_users(at, &s->blobs[s->spare.items[i]]) &&
            (best < 0 || goes_before(s, s->spare.items[i], s->spare.items[best])))
            best = i;
    s->blobs[blob].placed = true;
    if (best < 0) return;
    blob_facts *home = &s->blobs[s->blobs[blob].home = s->spare.items[best]];
    home->reuses++;
    home->users.count = 0; /* this operator follows them all, so it stands for them */
    s->spare.items[best] = s->spare.items[--s->spare.count];
}

static void visit(sharer *s, int position) {
    step *at = &s->steps.items[position];
    const oh_node *node = at->node;
    at->visited = true;
    at->ancestors[position / 64] |= UINT64_C(1) << position % 64;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == OH_NO_BLOB || !s->blobs[node->outputs[i]].shareable) continue;
        if (!s->blobs[node->outputs[i]].placed) place_output(s, at, node->outputs[i]);
        *OH_PUSH(s->blobs[s->blobs[node->outputs[i]].home].users) = position;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || !s->blobs[node->inputs[i]].shareable) continue;
        blob_facts *input = &s->blobs[node->inputs[i]];
        input->placed = true;
        *OH_PUSH(s->blobs[input->home].users) = position;
        if (++input->reads_done == input->readers.count) *OH_PUSH(s->spare) = input->home;
    }
    for (int i = node->output_count - 1; i >= 0; i--) {
        if (node->outputs[i] == OH_NO_BLOB) continue;
        const oh_blob_ids *readers = &s->blobs[node->outputs[i]].readers;
        for (int j = readers->count - 1; j >= 0 && readers->items[j] > position; j--) {
            step *next = &s->steps.items[readers->items[j]];
            for (size_t w = 0; w < s->words; w++) next->ancestors[w] |= at->ancestors[w];
            if (--next->waits_for == 0) *OH_PUSH(s->stack) = readers->items[j];
        }
    }
}

static void add_step(sharer *s, oh_node *node) {
    step *added = OH_PUSH(s->steps);
    added->node = node;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || !s->blobs[node->inputs[i]].shareable) continue;
        added->waits_for += s->blobs[node->inputs[i]].writes;
        *OH_PUSH(s->blobs[node->inputs[i]].readers) = s->steps.count - 1;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != OH_NO_BLOB) s->blobs[node->outputs[i]].writes++;
}

static void share_on_gpu(sharer *s, int gpu) {
    s->steps.count = 0;
    for (int at = 0; at < s->graph->nodes.count && s->steps.count < MOST_OPERATORS; at++) {
        oh_node *node = s->graph->nodes.items[at];
        if (node->gpu == gpu && (node->flags & OH_NODE_BACKWARD)) add_step(s, node);
    }
    if (s->steps.count == MOST_OPERATORS) return;
    s->words = (size_t)s->steps.count / 64 + 1;
    for (int i = 0; i < s->steps.count; i++)
        s->steps.items[i].ancestors = oh_arena_alloc(&s->arena, s->words, sizeof(uint64_t));
    for (int root = 0; root < s->steps.count; root++) {
        const step *start = &s->steps.items[root];
        if (start->visited || start->waits_for || !oh_ends_with(start->node->type, "Fill"))
            continue;
        s->spare.count = 0;
        for (*OH_PUSH(s->stack) = root; s->stack.count;) visit(s, s->stack.items[--s->stack.count]);
    }
    oh_arena_free(&s->arena);
}

static void mark_shareable(sharer *s, bool share_activations) {
    const oh_graph *graph = s->graph;
    for (int blob = 0; blob < graph->blobs.count; blob++) {
        s->blobs[blob].home = blob;
        s->blobs[blob].shareable = oh_ends_with(graph->blobs.items[blob].name, "_grad");
    }
    for (int at = 0; at < graph->nodes.count && share_activations; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (node->input_count > 1 && node->output_count && node->outputs[0] != OH_NO_BLOB &&
            !(node->flags & (OH_NODE_BACKWARD | OH_NODE_UPDATE)) &&
            oh_ends_with(oh_graph_name(graph, node->inputs[1]), "_w"))
            s->blobs[node->outputs[0]].shareable = true;
    }
    /* Parameters' gradients are read by the update, or by an allreduce on any GPU. */
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        const bool keeps = (node->flags & OH_NODE_UPDATE) || oh_starts_with(node->type, "NCCL");
        for (int i = 0; keeps && i < node->input_count; i++)
            if (node->inputs[i] != OH_NO_BLOB) s->blobs[node->inputs[i]].shareable = false;
    }
}

static void rename_all(const sharer *s, const int *names, int *blobs, int count) {
    for (int i = 0; i < count; i++)
        if (blobs[i] != OH_NO_BLOB && s->blobs[s->blobs[blobs[i]].home].reuses)
            blobs[i] = names[s->blobs[blobs[i]].home];
}

/* A shared gradient gets a new name; an activation that gradients take over keeps its own. */
static void apply(sharer *s, int blob_count) {
    oh_graph *graph = s->graph;
    int *names = oh_alloc((size_t)blob_count + 1, sizeof *names), made = 0;
    for (int blob = 0; blob < blob_count; blob++) {
        const char *name = oh_graph_name(graph, blob);
        names[blob] = blob;
        if (s->blobs[blob].reuses && oh_ends_with(name, "_grad"))
            names[blob] = oh_graph_fresh_blob(
                graph, oh_arena_printf(&graph->arena, "%.*s__m%d_shared",
                                       (int)(oh_name_without_gpu(name) - name), name, made++));
    }
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        rename_all(s, names, node->inputs, node->input_count);
        rename_all(s, names, node->outputs, node->output_count);
    }
    free(names);
}

void oh_share_gradients(oh_graph *graph, bool share_activations) {
    const int blob_count = graph->blobs.count, gpus = oh_graph_gpu_count(graph);
    sharer s = {graph, oh_alloc((size_t)blob_count + 1, sizeof(blob_facts))};
    mark_shareable(&s, share_activations);
    for (int gpu = 0; gpu < gpus; gpu++) share_on_gpu(&s, gpu);
    apply(&s, blob_count);
    for (int blob = 0; blob < blob_count; blob++) {
        free(s.blobs[blob].readers.items);
        free(s.blobs[blob].users.items);
    }
    free(s.blobs);
    free(s.steps.items);
    free(s.spare.items);
    free(s.stack.items);
}
