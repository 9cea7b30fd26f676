#include "harness/recording/what_if.h"

#include <stdlib.h>

#include "harness/device/devices.h"
#include "harness/recording/granted.h"
#include "harness/recording/layout.h"

/* What became of one recorded allocation. */
typedef struct {
    oh_block *block; /* NULL unless it takes up memory now */
    int allocation;  /* in the result */
    bool is_adopted;
} outcome;

typedef struct {
    oh_pool pool;
    oh_recording *result;
    int index;
    OH_VECTOR(int) awaited; /* recorded allocations that may still wait for another stream */
} device;

typedef struct {
    const oh_recording *recorded;
    oh_recording *result;
    outcome *outcomes;
    device devices[OH_MAX_GPUS];
} replay;

static void note_segment(void *context, const oh_block *memory, bool added) {
    const device *d = context;
    const oh_span span = {.address = (uint64_t)memory->position,
                          .bytes = memory->bytes,
                          .stream = (uint16_t)memory->stream,
                          .device = (uint8_t)d->index,
                          .small = memory->small,
                          .expandable = d->pool.options.expandable};
    oh_recording_span(d->result, added ? OH_EVENT_RESERVE : OH_EVENT_RELEASE, &span);
}

/* Drivers differ in this, and the allocator breaks its ties by address. */
static bool addresses_fall(const oh_recording *recorded) {
    uint64_t last[OH_MAX_GPUS] = {0};
    int falls = 0;
    for (int i = recorded->prelude; i < recorded->events.count; i++) {
        if (recorded->events.items[i].type != OH_EVENT_RESERVE) continue;
        const oh_span *span = &recorded->spans.items[recorded->events.items[i].subject];
        if (span->expandable) continue;
        if (last[span->device]) falls += span->address < last[span->device] ? 1 : -1;
        last[span->device] = span->address;
    }
    return falls > 0;
}

static void place(replay *r, int recorded, oh_block *block) {
    oh_allocation allocation = r->recorded->allocations.items[recorded];
    allocation.address = block ? (uint64_t)block->position : 0;
    allocation.granted = block ? block->bytes : 0;
    r->outcomes[recorded].block = block;
    r->outcomes[recorded].allocation = oh_recording_allocate(r->result, &allocation);
}

static device *device_of(replay *r, int recorded) {
    return &r->devices[r->recorded->allocations.items[recorded].device];
}

static void release(replay *r, int recorded, oh_event_type how) {
    outcome *gone = &r->outcomes[recorded];
    if (how == OH_EVENT_REUSABLE && !gone->block) return;
    oh_recording_event(r->result, how, gone->allocation);
    if (gone->block) oh_pool_release(&device_of(r, recorded)->pool, gone->block);
    gone->block = NULL;
}

/* Says whether any block was waiting. */
static bool wait_for_streams(replay *r, device *d) {
    bool any = false;
    for (int i = 0; i < d->awaited.count; i++) {
        any |= r->outcomes[d->awaited.items[i]].block != NULL;
        release(r, d->awaited.items[i], OH_EVENT_REUSABLE);
    }
    d->awaited.count = 0;
    return any;
}

/* Says whether it was granted. */
static bool request(replay *r, int recorded) {
    oh_allocation wanted = r->recorded->allocations.items[recorded];
    device *d = device_of(r, recorded);
    oh_block *block = NULL;
    oh_error err;
    d->pool.was_refused = false;
    oh_status status = wanted.bytes
                           ? oh_pool_alloc_on(&d->pool, wanted.stream, wanted.bytes, &block, &err)
                           : OH_OK;
    if (status != OH_OK && wait_for_streams(r, d))
        status = oh_pool_alloc_on(&d->pool, wanted.stream, wanted.bytes, &block, &err);
    r->result->counted[d->index].retries += d->pool.was_refused;
    if (status == OH_OK) {
        place(r, recorded, block);
        return true;
    }
    wanted.address = 0;
    wanted.granted = 0;
    oh_recording_refuse(r->result, &wanted)->device_free =
        d->pool.driver.limit - oh_driver_bytes(&d->pool.driver);
    r->result->ended = OH_ENDED_OOM;
    return false;
}

/* Takes the first `bytes` of `*rest`, which becomes NULL once nothing is left. */
static oh_block *cut_front(oh_block **rest, int64_t bytes) {
    oh_block *front = *rest;
    *rest = bytes < front->bytes ? oh_block_cut(front, bytes) : NULL;
    return front;
}

static void adopt_segment(replay *r, device *d, const oh_layout *layout, int index,
                          int64_t hole_before) {
    const oh_placed_segment *segment = &layout->segments.items[index];
    const oh_held_segment held = {.bytes = segment->span.bytes,
                                  .stream = segment->span.stream,
                                  .small = segment->span.small,
                                  .hole_before = hole_before};
    oh_block *rest = NULL;
    oh_error err;
    if (!held.bytes || oh_pool_adopt(&d->pool, &held, &rest, &err) != OH_OK) return;
    int64_t used = 0;
    for (int i = 0; i < segment->block_count && rest; i++) {
        const oh_placed_block *block = &layout->blocks.items[segment->first_block + i];
        const int64_t offset = (int64_t)(block->address - segment->span.address);
        const int64_t bytes = r->recorded->allocations.items[block->allocation].granted;
        if (offset > used) oh_pool_release(&d->pool, cut_front(&rest, offset - used));
        if (!rest) break;
        r->outcomes[block->allocation] =
            (outcome){.block = cut_front(&rest, bytes), .is_adopted = true};
        used = offset + bytes;
    }
    if (rest) oh_pool_release(&d->pool, rest);
}

static int64_t hole_before(const oh_layout *layout, int index) {
    if (index == 0) return 0;
    const oh_span *span = &layout->segments.items[index].span;
    const oh_span *below = &layout->segments.items[index - 1].span;
    const uint64_t hole = span->address - below->address - (uint64_t)below->bytes;
    const bool same_range = below->stream == span->stream && below->small == span->small;
    return same_range && hole <= OH_SIZE_LIMIT ? (int64_t)hole : 0;
}

/* Starts from the recorded segments, if this allocator could have made them and the card has room
 * for those in use. Says whether it did. */
static bool adopt_layout(replay *r, device *d, const oh_layout *layout) {
    int64_t all = 0, in_use = 0;
    for (int i = 0; i < layout->segments.count; i++) {
        const oh_placed_segment *segment = &layout->segments.items[i];
        if (segment->span.expandable != d->pool.options.expandable) return false;
        all = oh_size_add(all, segment->span.bytes);
        if (segment->block_count) in_use = oh_size_add(in_use, segment->span.bytes);
    }
    const bool keeps_idle = all <= d->pool.driver.limit;
    r->result->counted[d->index].retries += !keeps_idle;
    if (!layout->is_sound || in_use > d->pool.driver.limit) return false;
    const bool downwards = d->pool.falling_addresses && !d->pool.options.expandable;
    for (int n = 0; n < layout->segments.count; n++) {
        const int i = downwards ? layout->segments.count - 1 - n : n;
        if (keeps_idle || layout->segments.items[i].block_count)
            adopt_segment(r, d, layout, i, hole_before(layout, i));
    }
    return true;
}

static void adopt_start(replay *r, device *d) {
    oh_layout layout = oh_layout_after(r->recorded, r->recorded->prelude, d->index);
    if (!adopt_layout(r, d, &layout) && layout.blocks.count)
        oh_notes_add(&r->result->warnings,
                     "The blocks that were in use when the history began are packed anew, with no "
                     "gaps between them; a real run may need more.");
    oh_layout_free(&layout);
}

static bool ask_again(replay *r, const oh_refusal *refusal) {
    if (refusal->survived) {
        oh_notes_add(&r->result->assumptions,
                     "Requests that failed without ending the recorded run are left out.");
        return true;
    }
    if (!request(r, refusal->allocation)) return false;
    release(r, refusal->allocation, OH_EVENT_FREE);
    return true;
}

static void empty_caches(replay *r) {
    oh_recording_event(r->result, OH_EVENT_EMPTY_CACHE, 0);
    for (int i = 0; i < r->recorded->device_count; i++) {
        wait_for_streams(r, &r->devices[i]);
        oh_pool_empty_cache(&r->devices[i].pool);
    }
}

/* Says whether the run goes on. */
static bool follow(replay *r, oh_event event) {
    switch (event.type) {
    case OH_EVENT_ALLOCATE:
        if (!r->outcomes[event.subject].is_adopted) return request(r, event.subject);
        place(r, event.subject, r->outcomes[event.subject].block);
        break;
    case OH_EVENT_FREE_LATER:
        oh_recording_event(r->result, event.type, r->outcomes[event.subject].allocation);
        *OH_PUSH(device_of(r, event.subject)->awaited) = event.subject;
        break;
    case OH_EVENT_FREE:
    case OH_EVENT_REUSABLE: release(r, event.subject, event.type); break;
    case OH_EVENT_EMPTY_CACHE: empty_caches(r); break;
    case OH_EVENT_REFUSE: return ask_again(r, &r->recorded->refusals.items[event.subject]);
    case OH_EVENT_MARK:
        oh_recording_mark(r->result, &r->recorded->marks.items[event.subject]);
        break;
    case OH_EVENT_RESERVE:
    case OH_EVENT_RELEASE: break;
    }
    return true;
}

static void follow_all(replay *r) {
    const oh_recording *recorded = r->recorded;
    for (int i = 0; recorded->prelude && i < recorded->device_count; i++)
        adopt_start(r, &r->devices[i]);
    for (int i = 0; i < recorded->events.count && follow(r, recorded->events.items[i]); i++)
        if (i < recorded->prelude) r->result->prelude = r->result->events.count;
}

static void close_pools(replay *r) {
    for (int i = 0; i < r->recorded->device_count; i++) r->devices[i].pool.observer.changed = NULL;
    for (int i = 0; i < r->recorded->allocations.count; i++)
        if (r->outcomes[i].block) oh_pool_release(&device_of(r, i)->pool, r->outcomes[i].block);
    for (int i = 0; i < r->recorded->device_count; i++) {
        oh_pool_close(&r->devices[i].pool);
        free(r->devices[i].awaited.items);
    }
}

void oh_what_if_replay(const oh_recording *recorded, const oh_what_if *what_if,
                       oh_recording *result) {
    oh_recording_start_like(result, recorded);
    result->measured = false;
    result->allocator_settings = oh_pool_options_text(&result->arena, &what_if->options);
    if (recorded->ended == OH_ENDED_OOM) result->ended = OH_ENDED_UNKNOWN;
    replay r = {.recorded = recorded,
                .result = result,
                .outcomes = oh_alloc(recorded->allocations.count, sizeof(outcome))};
    const bool falling = addresses_fall(recorded);
    for (int i = 0; i < recorded->device_count; i++)
        r.devices[i] = (device){
            .result = result,
            .index = i,
            .pool = {.kind = OH_POOL_C10,
                     .driver = {.device = oh_sim_device(), .limit = what_if->room[i]},
                     .options = what_if->options,
                     .card_bytes = what_if->card_bytes,
                     .falling_addresses = falling,
                     .observer = {note_segment, &r.devices[i]}},
        };
    follow_all(&r);
    close_pools(&r);
    free(r.outcomes);
}

int64_t oh_recorded_room(const oh_recording *recorded) {
    const oh_refusal *fatal = oh_recording_fatal(recorded);
    if (!fatal) return OH_NO_LIMIT;
    const oh_allocation *refused = &recorded->allocations.items[fatal->allocation];
    int64_t reserved = 0;
    for (int i = 0; i < recorded->events.count; i++) {
        const oh_event event = recorded->events.items[i];
        if (event.type == OH_EVENT_REFUSE && &recorded->refusals.items[event.subject] == fatal)
            break;
        if (event.type != OH_EVENT_RESERVE && event.type != OH_EVENT_RELEASE) continue;
        const oh_span *span = &recorded->spans.items[event.subject];
        if (span->device == refused->device)
            reserved += event.type == OH_EVENT_RESERVE ? span->bytes : -span->bytes;
    }
    /* With that much free, the limit was the program's own, and all we know is that it got here. */
    const bool had_room = fatal->device_free >= refused->bytes + OH_LARGE_SEGMENT;
    return reserved + (had_room ? 0 : oh_max(fatal->device_free, 0));
}

bool oh_recording_never_exceeds(const oh_recording *recorded, int64_t room) {
    int64_t reserved[OH_MAX_GPUS] = {0};
    for (int i = 0; i < recorded->device_count; i++)
        if (recorded->counted[i].retries || recorded->counted[i].reserved > room) return false;
    for (int i = 0; i < recorded->events.count; i++) {
        const oh_event event = recorded->events.items[i];
        if (event.type != OH_EVENT_RESERVE && event.type != OH_EVENT_RELEASE) continue;
        const oh_span *span = &recorded->spans.items[event.subject];
        reserved[span->device] += event.type == OH_EVENT_RESERVE ? span->bytes : -span->bytes;
        if (reserved[span->device] > room) return false;
    }
    return true;
}
