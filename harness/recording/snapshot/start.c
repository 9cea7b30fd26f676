/* A snapshot gives the state at its end. Its history can begin at any time, as recording is turned
 * on late or keeps only the last events; so the state at its start is found by undoing it. */
#include "harness/memory/pool.h"
#include "harness/recording/snapshot/contents.h"

static bool is_paging(const oh_traced_event *event) {
    return event->action == OH_TRACED_SEGMENT_MAP || event->action == OH_TRACED_SEGMENT_UNMAP;
}

oh_span oh_traced_span(const oh_traced_event *event, int device) {
    const bool small =
        is_paging(event) ? event->bytes % OH_LARGE_SEGMENT != 0 : event->bytes == OH_SMALL_SEGMENT;
    return (oh_span){.address = event->address,
                     .bytes = event->bytes,
                     .stream = event->stream,
                     .device = (uint8_t)device,
                     .small = small,
                     .expandable = is_paging(event)};
}

/* Says whether this is the first time. */
static bool first_sight(oh_addresses *seen, uint64_t address) {
    if (oh_addresses_get(seen, address) >= 0) return false;
    oh_addresses_put(seen, address, 0);
    return true;
}

/* What the history frees before it allocates it, and what it never touches. */
static void find_blocks(const oh_snapshot_device *device, oh_device_state *start) {
    bool allocates = false, requests_frees = false;
    for (int i = 0; i < device->history.count; i++) {
        allocates |= device->history.items[i].action == OH_TRACED_ALLOC;
        requests_frees |= device->history.items[i].action == OH_TRACED_FREE_REQUESTED;
    }
    const bool skips_requests = allocates && !requests_frees; /* recorded with skip_actions */
    oh_addresses seen = {0};
    for (int i = 0; i < device->history.count; i++) {
        const oh_traced_event *event = &device->history.items[i];
        const bool completes = event->action == OH_TRACED_FREE_COMPLETED;
        const bool frees = completes || event->action == OH_TRACED_FREE_REQUESTED;
        if (!frees && event->action != OH_TRACED_ALLOC) continue;
        if (first_sight(&seen, event->address) && frees)
            *OH_PUSH(start->blocks) =
                (oh_held_block){.address = event->address,
                                .bytes = event->bytes,
                                .stream = event->stream,
                                .awaits_stream = completes && !skips_requests};
    }
    for (int i = 0; i < device->end.blocks.count; i++)
        if (first_sight(&seen, device->end.blocks.items[i].address))
            *OH_PUSH(start->blocks) = device->end.blocks.items[i];
    oh_addresses_free(&seen);
}

static void find_whole_segments(const oh_snapshot_device *device, int index,
                                oh_device_state *start) {
    oh_addresses seen = {0};
    for (int i = 0; i < device->history.count; i++) {
        const oh_traced_event *event = &device->history.items[i];
        const bool frees = event->action == OH_TRACED_SEGMENT_FREE;
        if (!frees && event->action != OH_TRACED_SEGMENT_ALLOC) continue;
        if (first_sight(&seen, event->address) && frees)
            *OH_PUSH(start->segments) = oh_traced_span(event, index);
    }
    for (int i = 0; i < device->end.segments.count; i++) {
        const oh_span *segment = &device->end.segments.items[i];
        if (!segment->expandable && first_sight(&seen, segment->address))
            *OH_PUSH(start->segments) = *segment;
    }
    oh_addresses_free(&seen);
}

/* The pages at the end, with all that was unmapped, and without all that was mapped. */
static void find_pages(const oh_snapshot_device *device, int index, oh_device_state *start) {
    oh_page_sum sum = {0};
    for (int i = 0; i < device->end.segments.count; i++)
        if (device->end.segments.items[i].expandable)
            oh_page_sum_add(&sum, &device->end.segments.items[i], 1);
    for (int i = 0; i < device->history.count; i++) {
        const oh_traced_event *event = &device->history.items[i];
        if (!is_paging(event)) continue;
        const oh_span pages = oh_traced_span(event, index);
        oh_page_sum_add(&sum, &pages, event->action == OH_TRACED_SEGMENT_UNMAP ? 1 : -1);
    }
    oh_page_sum_finish(&sum, index, &start->segments);
}

oh_device_state oh_snapshot_start(const oh_snapshot_device *device, int index) {
    oh_device_state start = {0};
    find_whole_segments(device, index, &start);
    find_pages(device, index, &start);
    find_blocks(device, &start);
    return start;
}
