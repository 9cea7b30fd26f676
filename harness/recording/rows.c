#include "harness/recording/rows.h"

#include <stdlib.h>

typedef struct {
    oh_trace *trace;
    oh_meter *meter;
    oh_site **site_of_origin; /* copied when first needed */
    int64_t last_total[OH_MAX_GPUS];
    bool has_row[OH_MAX_GPUS];
    const oh_allocation *first; /* of the open row */
    int64_t shown_bytes;        /* of the block whose shape it has */
} builder;

static oh_dtype dtype_named(const char *name) {
    for (oh_dtype dtype = OH_F32; name && dtype < OH_OPAQUE; dtype++)
        if (oh_equal(name, oh_dtype_name(dtype))) return dtype;
    return OH_OPAQUE;
}

static void close_row(builder *b) {
    if (!b->first) return;
    oh_row *row = &b->trace->rows.items[b->trace->rows.count - 1];
    row->usage = b->meter->usage[row->gpu];
    row->split = b->meter->split[row->gpu];
    row->delta = row->usage.tensor - b->last_total[row->gpu];
    b->last_total[row->gpu] = row->usage.tensor;
}

static void open_row(builder *b, const oh_allocation *block) {
    oh_site **site = &b->site_of_origin[block->origin];
    if (!*site) {
        *site = oh_arena_alloc(&b->trace->arena, 1, sizeof **site);
        **site =
            oh_origin_site(&b->meter->recording->origins.items[block->origin], &b->trace->arena);
    }
    /* What is freed before a device's first row is not that operator's doing. */
    if (!b->has_row[block->device])
        b->last_total[block->device] = b->meter->usage[block->device].tensor;
    b->has_row[block->device] = true;
    const char *phase = oh_phase_name((*site)->phase);
    *OH_PUSH(b->trace->rows) = (oh_row){.site = **site,
                                        .stage = phase ? phase : "",
                                        .gpu = block->device,
                                        .peak = b->meter->usage[block->device].tensor};
    b->trace->has_modules |= (*site)->module != NULL;
    b->first = block;
    b->shown_bytes = 0;
}

static bool is_same_call(const oh_allocation *first, const oh_allocation *next) {
    return first && first->call && first->call == next->call && first->device == next->device;
}

/* A row has the shape of its largest result. */
static void add_block(builder *b, const oh_allocation *block) {
    if (!is_same_call(b->first, block)) {
        close_row(b);
        open_row(b, block);
    }
    oh_row *row = &b->trace->rows.items[b->trace->rows.count - 1];
    row->peak = oh_max(row->peak, b->meter->usage[block->device].tensor + block->bytes);
    const bool is_result = block->form != OH_NO_INDEX && block->kind != OH_KIND_WORKSPACE;
    if (!is_result || block->bytes <= b->shown_bytes) return;
    const oh_form *form = &b->meter->recording->forms.items[block->form];
    row->dtype = dtype_named(form->dtype);
    row->shape = form->shape;
    b->shown_bytes = block->bytes;
}

/* Goes from `focus` to the step's edge, or as far as `*left` requests allow. */
static int find_edge(const oh_recording *recording, int focus, int direction, int *left) {
    int at = focus;
    while (at + direction >= recording->prelude && at + direction < recording->events.count) {
        const oh_event_type next = recording->events.items[at + direction].type;
        if (next == OH_EVENT_MARK || (next == OH_EVENT_ALLOCATE && --*left < 0)) break;
        at += direction;
    }
    return at;
}

int oh_add_recorded_rows(oh_trace *trace, oh_meter *meter, int focus) {
    const oh_recording *recording = meter->recording;
    if (recording->prelude >= recording->events.count) return OH_NO_INDEX;
    const int start = (int)oh_max(focus, recording->prelude);
    const oh_event *events = recording->events.items;
    const bool fails = events[start].type == OH_EVENT_REFUSE;
    int before = OH_MOST_RECORDED_ROWS / 2, after = OH_MOST_RECORDED_ROWS / 2 - 1;
    const int first = find_edge(recording, start, -1, &before);
    const int last = fails ? start : find_edge(recording, start, 1, &after);
    if (before < 0 || after < 0)
        oh_notes_add(&trace->assumptions,
                     "The step is long: the operators shown are those round the %s.",
                     fails ? "failure" : "peak");

    builder b = {.trace = trace,
                 .meter = meter,
                 .site_of_origin =
                     oh_alloc((size_t)recording->origins.count + 1, sizeof(oh_site *))};
    for (int i = 0; i < first; i++) oh_meter_apply(meter, events[i]);

    int focus_row = OH_NO_INDEX;
    for (int i = first; i <= last; i++) {
        if (events[i].type == OH_EVENT_ALLOCATE)
            add_block(&b, &recording->allocations.items[events[i].subject]);
        if (i == start && fails) {
            close_row(&b);
            open_row(&b, &recording->allocations
                              .items[recording->refusals.items[events[i].subject].allocation]);
        }
        if (i == focus) focus_row = trace->rows.count - 1;
        oh_meter_apply(meter, events[i]);
    }
    close_row(&b);
    trace->op_count = trace->rows.count;
    free(b.site_of_origin);
    return focus_row;
}
