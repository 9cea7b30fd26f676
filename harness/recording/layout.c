#include "harness/recording/layout.h"

#include <stdlib.h>

#include "harness/recording/addresses.h"
#include "harness/recording/pages.h"

static int compare_addresses(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int spans_by_address(const void *a, const void *b) {
    return compare_addresses(((const oh_span *)a)->address, ((const oh_span *)b)->address);
}

static int blocks_by_address(const void *a, const void *b) {
    return compare_addresses(((const oh_placed_block *)a)->address,
                             ((const oh_placed_block *)b)->address);
}

/* Going backwards, the first event at an address says whether a segment is there. */
static oh_spans find_spans(const oh_recording *recording, int event_count, int device) {
    oh_spans spans = {0};
    oh_page_sum pages = {0};
    oh_addresses seen = {0};
    for (int i = event_count - 1; i >= 0; i--) {
        const oh_event event = recording->events.items[i];
        if (event.type != OH_EVENT_RESERVE && event.type != OH_EVENT_RELEASE) continue;
        const oh_span *span = &recording->spans.items[event.subject];
        if (span->device != device) continue;
        if (span->expandable) {
            oh_page_sum_add(&pages, span, event.type == OH_EVENT_RESERVE ? 1 : -1);
        } else if (oh_addresses_get(&seen, span->address) < 0) {
            oh_addresses_put(&seen, span->address, i);
            if (event.type == OH_EVENT_RESERVE) *OH_PUSH(spans) = *span;
        }
    }
    oh_addresses_free(&seen);
    oh_page_sum_finish(&pages, device, &spans);
    if (spans.count) qsort(spans.items, spans.count, sizeof(oh_span), spans_by_address);
    return spans;
}

static void find_blocks(const oh_recording *recording, int event_count, int device,
                        oh_layout *layout) {
    bool *freed = oh_alloc(recording->allocations.count, sizeof *freed);
    for (int i = event_count - 1; i >= 0; i--) {
        const oh_event event = recording->events.items[i];
        if (event.type == OH_EVENT_FREE || event.type == OH_EVENT_REUSABLE)
            freed[event.subject] = true;
        if (event.type != OH_EVENT_ALLOCATE || freed[event.subject]) continue;
        const oh_allocation *block = &recording->allocations.items[event.subject];
        if (block->device == device && block->granted)
            *OH_PUSH(layout->blocks) = (oh_placed_block){block->address, event.subject};
    }
    free(freed);
    if (layout->blocks.count)
        qsort(layout->blocks.items, layout->blocks.count, sizeof(oh_placed_block),
              blocks_by_address);
}

/* Gives the segment the blocks from `*next` on that lie within it. */
static oh_placed_segment fill_segment(const oh_recording *recording, const oh_span *span,
                                      oh_layout *layout, int *next) {
    const oh_placed_block *blocks = layout->blocks.items;
    for (; *next < layout->blocks.count && blocks[*next].address < span->address; ++*next)
        layout->is_sound = false;
    oh_placed_segment segment = {.span = *span, .first_block = *next};
    for (uint64_t used = 0; *next < layout->blocks.count; ++*next) {
        const uint64_t offset = blocks[*next].address - span->address;
        if (offset >= (uint64_t)span->bytes) break;
        layout->is_sound &= offset >= used;
        used = offset + (uint64_t)recording->allocations.items[blocks[*next].allocation].granted;
        layout->is_sound &= used <= (uint64_t)span->bytes;
        segment.block_count++;
    }
    return segment;
}

oh_layout oh_layout_after(const oh_recording *recording, int event_count, int device) {
    oh_layout layout = {.is_sound = true};
    oh_spans spans = find_spans(recording, event_count, device);
    find_blocks(recording, event_count, device, &layout);
    int next = 0;
    for (int i = 0; i < spans.count; i++) {
        const oh_placed_segment segment = fill_segment(recording, &spans.items[i], &layout, &next);
        *OH_PUSH(layout.segments) = segment;
    }
    layout.is_sound &= next == layout.blocks.count;
    free(spans.items);
    return layout;
}

void oh_layout_free(oh_layout *layout) {
    free(layout->segments.items);
    free(layout->blocks.items);
}
