#include "harness/graph/liveness.h"

#include <stdlib.h>

#include "harness/base/text.h"
#include "harness/graph/values.h"

static bool lasts(const oh_graph *graph, const oh_values *values, int blob) {
    return graph->blobs.items[blob].persistent || oh_blob_comes_from_outside(values, blob);
}

/* A branch may or may not run, so all that it touches lives until its owner ends. */
static bool keeps_alive(const oh_use *use) {
    if (use->kind == OH_USE_CONTROL) return false;
    return use->kind != OH_USE_INPUT || use->in_subnet || oh_reads_values(use->node, use->index);
}

/* OH_NO_POSITION if it hands its memory to the value that replaces it. */
static int death_of_value(const oh_values *values, const oh_value *value) {
    int last = value->position;
    for (int i = 0; i < value->use_count; i++)
        if (keeps_alive(&value->uses[i])) last = value->uses[i].position;
    const bool replaced = value->next != OH_NO_VALUE && values->items[value->next].position == last;
    return replaced ? OH_NO_POSITION : last;
}

static bool is_alias(const oh_node *node) {
    return node && oh_equal(node->type, "Alias");
}

/* An input that the net takes from a queue or a database is a blob like any other to Caffe2. */
static bool is_read_in(const oh_graph *graph, const oh_values *values, int blob) {
    const oh_value *first = oh_blob_first_write(values, blob);
    return graph->blobs.items[blob].kind == OH_KIND_INPUT && first && first->writer->input_count &&
           !oh_blob_comes_from_outside(values, blob);
}

static int death_of_name(const oh_values *values, int blob) {
    int last = OH_NO_POSITION;
    for (int v = blob; v != OH_NO_VALUE; v = values->items[v].next) {
        const oh_value *value = &values->items[v];
        if (is_alias(value->writer)) return OH_NO_POSITION;
        for (const oh_use *use = value->uses; use < value->uses + value->use_count; use++) {
            if (is_alias(use->node)) return OH_NO_POSITION;
            if (use->kind != OH_USE_CONTROL && use->kind != OH_USE_FALLBACK) last = use->position;
        }
    }
    return last;
}

oh_liveness oh_liveness_of(const oh_graph *graph, oh_release_rule rule) {
    oh_values values = oh_values_of(graph, &graph->nodes);
    oh_liveness result = {.first = oh_alloc((size_t)graph->nodes.count + 2, sizeof(int))};
    int *deaths = oh_alloc((size_t)values.count, sizeof *deaths);
    for (int v = 0; v < values.count; v++) {
        const oh_value *value = &values.items[v];
        deaths[v] = OH_NO_POSITION;
        const bool spared = lasts(graph, &values, value->blob);
        if (spared && !(rule == OH_EACH_NAME && is_read_in(graph, &values, value->blob))) continue;
        if (rule == OH_EACH_VALUE)
            deaths[v] = death_of_value(&values, value);
        else if (value->next == OH_NO_VALUE)
            deaths[v] = death_of_name(&values, value->blob);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const int blob = graph->outputs.items[i];
        deaths[values.last[blob]] = OH_NO_POSITION;
        if (!lasts(graph, &values, blob)) *OH_PUSH(result.results) = blob;
    }
    /* A counting sort, after which each entry of `next` is where the following operator's start. */
    int *next = result.first + 1;
    for (int v = 0; v < values.count; v++) {
        if (deaths[v] == OH_NO_POSITION) continue;
        next[deaths[v] + 1]++;
        (void)OH_PUSH(result.dying);
    }
    for (int op = 0; op < graph->nodes.count; op++) next[op + 1] += next[op];
    for (int v = 0; v < values.count; v++)
        if (deaths[v] != OH_NO_POSITION)
            result.dying.items[next[deaths[v]]++] = values.items[v].blob;
    free(deaths);
    oh_values_free(&values);
    return result;
}

void oh_liveness_free(oh_liveness *liveness) {
    free(liveness->dying.items);
    free(liveness->results.items);
    free(liveness->first);
}

int oh_liveness_at(const oh_liveness *liveness, int op, const int **blobs) {
    if (!liveness->dying.count) return 0;
    *blobs = liveness->dying.items + liveness->first[op];
    return liveness->first[op + 1] - liveness->first[op];
}
