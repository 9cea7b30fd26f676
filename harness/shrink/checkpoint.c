/* A checkpointed module keeps its inputs and nothing else, and runs again when the backward pass
 * reaches it. */
#include <stdlib.h>

#include "harness/base/bisect.h"
#include "harness/graph/edit.h"
#include "harness/shrink/modules.h"
#include "harness/shrink/shrink.h"

enum { DEEPEST = 5, MOST_LISTED = 8 };

typedef struct {
    int module;
    double worth; /* bytes for each multiply-add */
} ranked;

typedef struct {
    const oh_shrink_task *task;
    const oh_graph *graph;
    oh_measures measures;
    oh_values values;
    oh_module_calls calls;
    OH_VECTOR(ranked) ranking; /* the best first */
    bool *chosen;              /* for each call that is its module's first */
    oh_arena arena;
    oh_error *err;
} planner;

/* A call's saved values come back together, so the largest call does not count. */
static int64_t expected_saving(const oh_module_calls *calls) {
    int64_t total = 0, largest = 0;
    for (int i = 0; i < calls->count; i++) {
        total = oh_size_add(total, calls->items[i].saved_bytes);
        largest = oh_max(largest, calls->items[i].saved_bytes);
    }
    return total - largest;
}

static void choose_depth(planner *p) {
    for (int depth = 1; depth <= DEEPEST; depth++) {
        const oh_module_calls calls =
            oh_find_module_calls(p->graph, &p->values, &p->measures, depth, &p->arena);
        const bool better = expected_saving(&calls) > expected_saving(&p->calls);
        free(better ? p->calls.items : calls.items);
        if (better) p->calls = calls;
    }
}

/* Of equals the earlier goes first, as its values wait longest. */
static int by_worth(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    if (a->worth != b->worth) return a->worth > b->worth ? -1 : 1;
    return a->module - b->module;
}

static void rank(planner *p) {
    for (int i = 0; i < p->calls.count; i++) {
        const oh_module_call *call = &p->calls.items[i];
        if (call->module == i)
            *OH_PUSH(p->ranking) =
                (ranked){i, (double)call->saved_bytes / (call->multiply_adds + 1)};
    }
    if (p->ranking.count)
        qsort(p->ranking.items, (size_t)p->ranking.count, sizeof(ranked), by_worth);
    p->chosen = oh_arena_alloc(&p->arena, (size_t)p->calls.count, sizeof(bool));
}

/* By the id of a node of a chosen call, and by the blob that such a node writes. */
typedef struct {
    const oh_module_call *call;
    oh_node *node; /* the second run, once it has been made */
    int blob;
} twin;

typedef struct {
    oh_shrunk *made;
    oh_edit edit;
    twin *of_node, *of_blob;
} rewriter;

static void redirect(const rewriter *r, const oh_module_call *call, int *blobs, int count) {
    for (int i = 0; i < count; i++)
        if (blobs[i] != OH_NO_BLOB && r->of_blob[blobs[i]].call == call)
            blobs[i] = r->of_blob[blobs[i]].blob;
}

static void run_again(rewriter *r, const oh_module_call *call, int before) {
    oh_graph *graph = r->made->graph;
    for (int at = call->first; at <= call->last; at++) {
        const oh_node *first = graph->nodes.items[at];
        if (r->of_node[first->id].call != call) continue;
        oh_node *again = r->of_node[first->id].node = oh_node_clone(graph, first);
        redirect(r, call, again->inputs, again->input_count);
        again->hold_count = 0;
        for (int i = 0; i < again->output_count; i++) {
            const int blob = again->outputs[i];
            if (blob == OH_NO_BLOB || graph->blobs.items[blob].persistent) continue;
            again->outputs[i] = oh_graph_fresh_blob(graph, oh_graph_name(graph, blob));
            r->of_blob[blob] = (twin){.call = call, .blob = again->outputs[i]};
        }
        oh_edit_insert_before(&r->edit, before, again);
        r->made->recomputed++;
    }
}

static void rewrite(const planner *p, oh_shrunk *made) {
    oh_graph *graph = made->graph = oh_graph_clone(p->graph);
    rewriter r = {.made = made,
                  .edit = {.list = &graph->nodes},
                  .of_node = oh_alloc((size_t)graph->node_count, sizeof(twin)),
                  .of_blob = oh_alloc((size_t)graph->blobs.count, sizeof(twin))};
    for (int index = 0; index < p->calls.count; index++) {
        const oh_module_call *call = &p->calls.items[index];
        if (!p->chosen[call->module]) continue;
        made->extra_compute += call->multiply_adds / p->measures.forward_multiply_adds;
        for (int at = call->first; at <= call->last; at++)
            if (oh_call_has(call, graph->nodes.items[at]))
                r.of_node[graph->nodes.items[at]->id].call = call;
    }
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        const twin *forward = node->forward ? &r.of_node[node->forward->id] : NULL;
        if (!forward || !forward->call) continue;
        if (!forward->node) run_again(&r, forward->call, at);
        redirect(&r, forward->call, node->inputs, node->input_count);
        node->forward = forward->node;
    }
    oh_edit_apply(&r.edit);
    free(r.of_node);
    free(r.of_blob);
}

/* Names them all, but a long row of neighbours by its ends. */
static const char *describe(const planner *p, int count, oh_arena *arena) {
    oh_text text = {0};
    bool in_row = false;
    for (int i = 0, next; i < p->calls.count; i = next) {
        for (next = i + 1; next < p->calls.count && p->calls.items[next].module != next;) next++;
        if (!p->chosen[i]) continue;
        const bool goes_on = count > MOST_LISTED && next < p->calls.count && p->chosen[next] &&
                             oh_calls_are_alike(&p->calls.items[i], &p->calls.items[next]);
        if (!in_row || !goes_on) {
            oh_text_puts(&text, in_row ? " to " : text.length ? ", " : "");
            oh_module_name(&p->calls.items[i], &text);
        }
        in_row = goes_on;
    }
    const char *words = oh_arena_string(arena, oh_text_string(&text));
    oh_text_free(&text);
    return words;
}

static oh_status try_best(planner *p, int count, oh_shrunk *made) {
    for (int i = 0; i < p->ranking.count; i++) p->chosen[p->ranking.items[i].module] = i < count;
    *made = (oh_shrunk){0};
    rewrite(p, made);
    made->modules = describe(p, count, &made->graph->arena);
    oh_trace trace;
    const oh_status status =
        oh_run_changed(p->task->workload, made->graph, &p->task->settings, &trace, p->err);
    made->driver_bytes = oh_trace_driver_bytes(&trace);
    oh_trace_free(&trace);
    return status;
}

typedef struct {
    planner *planner;
    oh_shrunk *best;
} bisection;

static oh_status is_too_few(void *context, int64_t count, bool *too_few) {
    const bisection *b = context;
    oh_shrunk made;
    const oh_status status = try_best(b->planner, (int)count, &made);
    *too_few = status != OH_OK || made.driver_bytes > b->planner->task->goal_bytes;
    oh_graph_free(*too_few ? made.graph : b->best->graph);
    if (!*too_few) *b->best = made;
    return status;
}

static oh_status plan(planner *p, oh_shrunk *result) {
    OH_TRY(oh_measure_net(p->task->workload, &p->task->settings, &p->measures, p->err));
    choose_depth(p);
    rank(p);
    OH_TRY(try_best(p, p->ranking.count, result));
    if (result->driver_bytes > p->task->goal_bytes) return OH_OK;
    bisection b = {p, result};
    return oh_bisect(
        &(oh_bisection){.low = -1, .high = p->ranking.count, .test = is_too_few, .context = &b});
}

oh_status oh_checkpoint_modules(const oh_shrink_task *task, oh_shrunk *result, oh_error *err) {
    const oh_graph *graph = task->workload->graph;
    planner p = {
        .task = task, .graph = graph, .values = oh_values_of(graph, &graph->nodes), .err = err};
    *result = (oh_shrunk){0};
    const oh_status status = plan(&p, result);
    oh_measures_free(&p.measures);
    oh_values_free(&p.values);
    oh_arena_free(&p.arena);
    free(p.calls.items);
    free(p.ranking.items);
    return status;
}
