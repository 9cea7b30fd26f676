#include "harness/shrink/modules.h"

enum {
    TRIFLE = 10
}; /* a call that saves this many times less than the mean is not worth an edit */

/* Up to and with the slash after that many modules; 0 if the node is not so deep. */
static size_t path_length(const char *name, int depth) {
    const char *end = name;
    for (int i = 0; i < depth && end; i++) end = strchr(end + 1, '/');
    return end ? (size_t)(end - name) + 1 : 0;
}

bool oh_call_has(const oh_module_call *call, const oh_node *node) {
    return oh_starts_with(node->name, call->path);
}

static bool is_only_saved(const oh_value *value, const oh_module_call *call) {
    bool saved = false;
    for (const oh_use *use = value->uses; use < value->uses + value->use_count; use++) {
        if (use->kind != OH_USE_INPUT || !oh_reads_values(use->node, use->index)) continue;
        if (oh_is_forward(use->node) && use->position > call->last) return false;
        saved |= !oh_is_forward(use->node);
    }
    return saved;
}

static void add_up(const oh_values *values, const oh_measures *measures, oh_module_call *call) {
    for (int at = call->first; at <= call->last; at++) {
        const oh_node *node = values->nodes[at];
        const oh_measure *measure = &measures->by_id[node->id];
        if (!oh_call_has(call, node) || !measure->planned) continue;
        call->multiply_adds += measure->multiply_adds;
        for (int i = 0; i < node->output_count; i++) {
            const int value = oh_value_written(values, at, i);
            if (value != OH_NO_VALUE && is_only_saved(&values->items[value], call))
                call->saved_bytes = oh_size_add(call->saved_bytes, measure->output_bytes[i]);
        }
    }
}

static oh_module_calls split(const oh_graph *graph, int depth, oh_arena *arena) {
    oh_module_calls calls = {0};
    oh_module_call *open = NULL;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (!oh_is_forward(node) || node->name[0] != '/') continue;
        if (open && oh_call_has(open, node) && graph->nodes.items[open->last]->gpu == node->gpu) {
            open->last = at;
            continue;
        }
        /* What ophunt added is no module of the user's. */
        const bool added = oh_has_word("/loss/ /DataParallel/", node->name);
        const size_t length = added ? 0 : path_length(node->name, depth);
        open = length ? OH_PUSH(calls) : NULL;
        if (open)
            *open = (oh_module_call){
                .path = oh_arena_copy(arena, node->name, length), .first = at, .last = at};
    }
    return calls;
}

oh_module_calls oh_find_module_calls(const oh_graph *graph, const oh_values *values,
                                     const oh_measures *measures, int depth, oh_arena *arena) {
    oh_module_calls calls = split(graph, depth, arena);
    oh_map first_calls = {0};
    int64_t total = 0;
    for (int i = 0; i < calls.count; i++) {
        add_up(values, measures, &calls.items[i]);
        total = oh_size_add(total, calls.items[i].saved_bytes);
    }
    const int64_t trifle = calls.count ? total / calls.count / TRIFLE : 0;
    int kept = 0;
    for (int i = 0; i < calls.count; i++) {
        oh_module_call call = calls.items[i];
        if (call.saved_bytes <= trifle) continue;
        if (oh_map_get(&first_calls, call.path) < 0) oh_map_put(&first_calls, call.path, kept);
        call.module = oh_map_get(&first_calls, call.path);
        calls.items[kept++] = call;
    }
    calls.count = kept;
    oh_map_free(&first_calls);
    return calls;
}

bool oh_calls_are_alike(const oh_module_call *a, const oh_module_call *b) {
    static const char digits[] = "0123456789";
    const char *x = a->path, *y = b->path;
    for (;; x++, y++) {
        x += strspn(x, digits);
        y += strspn(y, digits);
        if (*x != *y || !*x) return *x == *y;
    }
}

/* An exporter may repeat a module's name in those of its children. */
void oh_module_name(const oh_module_call *call, oh_text *name) {
    const char *separator = "";
    for (const char *part = call->path + 1, *next; *part; part = next) {
        const size_t length = strcspn(part, "/");
        next = part + length + 1;
        if (!strncmp(next, part, length) && next[length] == '.') continue;
        oh_text_printf(name, "%s%.*s", separator, (int)length, part);
        separator = ".";
    }
}
