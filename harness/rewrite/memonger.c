/* Gradient sharing, by the rules of caffe2/core/memonger.cc. Its result must be safe for a parallel
 * executor, so an operator may reuse a blob only if it depends on all earlier users of that blob.
 * Each loss starts a depth-first walk with no blobs to spare, and the blob that was reused most
 * often is taken first. */
#include <stdlib.h>

#include "harness/graph/values.h"
#include "harness/rewrite/ancestors.h"
#include "harness/rewrite/rewrite.h"

typedef struct {
    bool shareable, placed;
    oh_blob_ids users; /* visits */
    int reads_left, reuses;
    int home; /* the blob whose memory it takes, or itself */
} blob_facts;

typedef struct {
    int waits_for;
    bool visited;
    oh_ancestors ancestors; /* itself too; only until it has been visited */
} step;

typedef struct {
    oh_graph *graph;
    blob_facts *blobs;
    oh_nodes nodes; /* one GPU's backward pass */
    oh_values values;
    step *steps;
    int visits;
    oh_blob_ids spare, stack, children;
} sharer;

static bool follows_users(const step *at, const blob_facts *blob) {
    for (int i = 0; i < blob->users.count; i++)
        if (!oh_ancestors_has(&at->ancestors, blob->users.items[i])) return false;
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

/* Caffe2 has an operator wait for every earlier writer of a blob that it reads. Beyond a write in
 * place that follows by itself. Sets `children` to the positions that wait for this output. */
static void find_children(sharer *s, int position, int output) {
    const oh_value *all = s->values.items;
    s->children.count = 0;
    int v = oh_value_written(&s->values, position, output);
    if (v == OH_NO_VALUE || !s->blobs[all[v].blob].shareable) return;
    for (; v != OH_NO_VALUE; v = all[v].next) {
        for (int i = 0; i < all[v].use_count; i++)
            if (all[v].uses[i].kind == OH_USE_INPUT)
                *OH_PUSH(s->children) = all[v].uses[i].position;
        const oh_use *last = oh_value_last_read(&all[v]);
        if (last && all[v].next != OH_NO_VALUE && last->position == all[all[v].next].position)
            break;
    }
}

static void visit(sharer *s, int position) {
    step *at = &s->steps[position];
    const oh_node *node = s->nodes.items[position];
    const int number = s->visits++;
    at->visited = true;
    oh_ancestors_add(&at->ancestors, number);
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == OH_NO_BLOB || !s->blobs[node->outputs[i]].shareable) continue;
        if (!s->blobs[node->outputs[i]].placed) place_output(s, at, node->outputs[i]);
        *OH_PUSH(s->blobs[s->blobs[node->outputs[i]].home].users) = number;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || !s->blobs[node->inputs[i]].shareable) continue;
        blob_facts *input = &s->blobs[node->inputs[i]];
        input->placed = true;
        *OH_PUSH(s->blobs[input->home].users) = number;
        if (--input->reads_left == 0) *OH_PUSH(s->spare) = input->home;
    }
    for (int i = node->output_count - 1; i >= 0; i--) {
        find_children(s, position, i);
        for (int j = s->children.count - 1; j >= 0; j--) {
            step *next = &s->steps[s->children.items[j]];
            oh_ancestors_merge(&next->ancestors, &at->ancestors);
            if (--next->waits_for == 0) *OH_PUSH(s->stack) = s->children.items[j];
        }
    }
    oh_ancestors_free(&at->ancestors);
}

static void count_waits(sharer *s, int position) {
    const oh_node *node = s->nodes.items[position];
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != OH_NO_BLOB) s->blobs[node->inputs[i]].reads_left++;
    for (int i = 0; i < node->output_count; i++) {
        find_children(s, position, i);
        for (int j = 0; j < s->children.count; j++) s->steps[s->children.items[j]].waits_for++;
    }
}

static void share_on_gpu(sharer *s, int gpu) {
    s->nodes.count = 0;
    for (int at = 0; at < s->graph->nodes.count; at++) {
        oh_node *node = s->graph->nodes.items[at];
        if (node->gpu == gpu && (node->flags & OH_NODE_BACKWARD)) *OH_PUSH(s->nodes) = node;
    }
    s->values = oh_values_of(s->graph, &s->nodes);
    s->steps = oh_alloc((size_t)s->nodes.count, sizeof *s->steps);
    for (int at = 0; at < s->nodes.count; at++) count_waits(s, at);
    for (int root = 0; root < s->nodes.count; root++) {
        const step *start = &s->steps[root];
        if (start->visited || start->waits_for || !oh_ends_with(s->nodes.items[root]->type, "Fill"))
            continue;
        s->spare.count = 0;
        for (*OH_PUSH(s->stack) = root; s->stack.count;) visit(s, s->stack.items[--s->stack.count]);
    }
    for (int at = 0; at < s->nodes.count; at++) oh_ancestors_free(&s->steps[at].ancestors);
    free(s->steps);
    oh_values_free(&s->values);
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
        rename_all(s, names, node->controls, node->control_count);
    }
    free(names);
}

void oh_share_gradients(oh_graph *graph, bool share_activations) {
    const int blob_count = graph->blobs.count, gpus = oh_graph_gpu_count(graph);
    sharer s = {graph, oh_alloc((size_t)blob_count + 1, sizeof(blob_facts))};
    mark_shareable(&s, share_activations);
    for (int gpu = 0; gpu < gpus; gpu++) share_on_gpu(&s, gpu);
    apply(&s, blob_count);
    for (int blob = 0; blob < blob_count; blob++) free(s.blobs[blob].users.items);
    free(s.blobs);
    free(s.nodes.items);
    free(s.children.items);
    free(s.spare.items);
    free(s.stack.items);
}
