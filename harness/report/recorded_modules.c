/* Thousands of operators become a screenful. They are added up by phase and by module, down to the
 * first numbered one; neighbours in a numbered series that add the same then share a row. */
#include <stdlib.h>

#include "harness/report/recorded.h"

enum {
    MOST_SHOWN = 20,
    ALIKE_WITHIN = 10,  /* layers are equal if they differ by under a tenth... */
    SLIGHT_BELOW = 100, /* ...and a row is slight if another adds so many times as much */
};

typedef struct {
    oh_phase phase;
    const char *name; /* a module; of a numbered one, what precedes the number; or NULL */
    bool is_numbered;
    long first, last; /* numbers, in the order in which they ran */
    int members;
    const oh_site *largest; /* the operator that adds most */
    int64_t largest_delta, added, peak;
    bool has_focus, is_hidden;
} group;

typedef OH_VECTOR(group) groups;

static void name_group(const oh_site *site, group *g, oh_arena *arena) {
    *g = (group){.phase = site->phase, .members = 1, .largest = site, .largest_delta = INT64_MIN};
    if (!site->module || site->phase == OH_PHASE_SETUP || site->phase == OH_PHASE_UPDATE) return;
    g->name = site->module;
    for (const char *part = site->module; *part; part += *part == '.') {
        const size_t length = strcspn(part, ".");
        if (length && strspn(part, "0123456789") == length) {
            g->name = oh_arena_copy(arena, site->module, (size_t)(part - site->module));
            g->is_numbered = true;
            g->first = g->last = strtol(part, NULL, 10);
            return;
        }
        part += length;
    }
}

/* What belongs to no module goes by its line. */
static const char *key_of(const group *g, oh_arena *arena) {
    if (g->name) return oh_arena_printf(arena, "%d %ld m %s", g->phase, g->first, g->name);
    const oh_site *site = g->largest;
    return oh_arena_printf(arena, "%d %d f %s", g->phase, site->line, site->file ? site->file : "");
}

/* A step may accumulate several passes, of which one is enough. */
static void find_pass(const oh_rows *rows, int focus, int *first, int *end) {
    *first = 0;
    *end = rows->count;
    int last_other =
        -1; /* the last row of a backward pass or an update since a forward module ran */
    for (int i = 0; i < rows->count; i++) {
        const oh_site *site = &rows->items[i].site;
        if (site->phase == OH_PHASE_BACKWARD || site->phase == OH_PHASE_UPDATE) last_other = i;
        if (site->phase != OH_PHASE_FORWARD || !site->module || last_other < 0) continue;
        if (last_other >= focus) {
            *end = last_other + 1;
            return;
        }
        *first = last_other + 1;
        last_other = -1;
    }
}

static groups gather(const oh_trace *trace, int first, int end, oh_arena *arena) {
    const int focus = trace->findings->focus_row;
    groups all = {0};
    oh_map index = {0};
    for (int i = first; i < end; i++) {
        const oh_row *row = &trace->rows.items[i];
        if (row->gpu != trace->rows.items[focus].gpu) continue;
        group named;
        name_group(&row->site, &named, arena);
        const char *key = key_of(&named, arena);
        int at = oh_map_get(&index, key);
        if (at < 0 || !all.items) {
            at = all.count;
            oh_map_put(&index, key, at);
            *OH_PUSH(all) = named;
        }
        group *g = &all.items[at];
        g->added += row->delta;
        g->peak = oh_max(g->peak, row->peak);
        g->has_focus |= i == focus;
        if (llabs(row->delta) <= g->largest_delta && i != focus) continue;
        g->largest = &row->site;
        g->largest_delta = i == focus ? INT64_MAX : llabs(row->delta);
    }
    oh_map_free(&index);
    return all;
}

static bool continues(const group *run, const group *next, bool only_alike) {
    if (!run->is_numbered || !next->is_numbered || run->phase != next->phase ||
        !oh_equal(run->name, next->name))
        return false;
    const int64_t each = run->added / run->members;
    return !only_alike || llabs(each - next->added / next->members) <= llabs(each) / ALIKE_WITHIN;
}

/* The layer that fails stays apart: it has run only in part. */
static void fold(groups *all, bool only_alike, bool fails) {
    int count = 0, series = -1; /* the last numbered group that is kept */
    for (int i = 0; i < all->count; i++) {
        const group next = all->items[i];
        group *run = series >= 0 ? &all->items[series] : NULL;
        if (!run || !continues(run, &next, only_alike) || (fails && next.has_focus)) {
            if (next.is_numbered) series = count;
            all->items[count++] = next;
            continue;
        }
        run->last = next.last;
        run->members += next.members;
        run->added += next.added;
        run->peak = oh_max(run->peak, next.peak);
        run->has_focus |= next.has_focus;
        if (next.largest_delta <= run->largest_delta) continue;
        run->largest = next.largest;
        run->largest_delta = next.largest_delta;
    }
    all->count = count;
}

static int hide_below(groups *all, int64_t least) {
    int shown = 0;
    for (int index = 0; index < all->count; index++) {
        group *g = &all->items[index];
        g->is_hidden = !g->has_focus && llabs(g->added) < least;
        shown += !g->is_hidden;
    }
    return shown;
}

static const char *title_of(oh_document *doc, const group *g) {
    if (!g->name) return g->largest->type;
    if (!g->is_numbered) return g->name;
    if (g->members == 1) return oh_arena_printf(&doc->arena, "%s%ld", g->name, g->first);
    return oh_arena_printf(&doc->arena, "%s%ld-%ld (x%d)", g->name, g->first, g->last, g->members);
}

static void add_group(oh_document *doc, const group *g, bool fails) {
    const char *phase = oh_phase_name(g->phase);
    oh_document_cell(doc, "%s", phase ? phase : "");
    oh_document_cell(doc, "%s", title_of(doc, g));
    oh_document_cell(doc, "%s", oh_report_line(doc, g->largest->file, g->largest->line));
    oh_document_cell(doc, "%s", g->members > 1 ? oh_size_text(g->added / g->members).text : "");
    oh_document_size(doc, g->added);
    oh_document_size(doc, g->peak);
    oh_document_cell(doc, "%s", !g->has_focus ? "" : fails ? "FAILS" : "peak");
}

static void add_remark(oh_document *doc, const char *remark, int64_t bytes) {
    const char *const cells[] = {
        "", remark, "", "", oh_arena_string(&doc->arena, oh_size_text(bytes).text), "", ""};
    for (int i = 0; i < OH_COUNT(cells); i++) oh_document_cell(doc, "%s", cells[i]);
}

void oh_report_modules(oh_document *doc, const oh_trace *trace) {
    const int focus = trace->findings->focus_row;
    const bool fails = trace->failure.happened && !trace->failure.extrapolated;
    int first, end;
    find_pass(&trace->rows, focus, &first, &end);
    groups all = gather(trace, first, end, &doc->arena);
    fold(&all, true, fails);
    int64_t least = 1;
    for (int i = 0; i < all.count; i++)
        least = oh_max(least, llabs(all.items[i].added) / SLIGHT_BELOW);
    if (hide_below(&all, least) > MOST_SHOWN) fold(&all, false, fails);
    while (hide_below(&all, least) > MOST_SHOWN) least += least / 4 + 1;

    const int gpu = trace->rows.items[focus].gpu;
    oh_document_add(doc, OH_HEADING, "The step %s%s, by %s (--all lists its operators)",
                    fails ? "that fails" : "with the peak",
                    trace->gpu_count > 1 ? oh_arena_printf(&doc->arena, " on GPU %d", gpu) : "",
                    trace->has_modules ? "module" : "line");
    oh_document_grid(doc, "Phase|Module or operator|Line|>Each|>Added|>Highest total|Note");
    const oh_row *opening = &trace->rows.items[first];
    while (opening->gpu != gpu) opening++;
    if (opening->usage.tensor > opening->delta)
        add_remark(doc, "held before", opening->usage.tensor - opening->delta);
    int hidden = 0;
    int64_t hidden_bytes = 0;
    for (int index = 0; index < all.count; index++) {
        const group *g = &all.items[index];
        if (!g->is_hidden) add_group(doc, g, fails);
        hidden += g->is_hidden;
        hidden_bytes += g->is_hidden ? g->added : 0;
    }
    if (hidden)
        add_remark(doc, oh_arena_printf(&doc->arena, "%d that add little", hidden), hidden_bytes);
    free(all.items);
}
