#include "harness/recording/granted.h"

#include <stdlib.h>

#include "harness/recording/addresses.h"

/* The text after "name:", or "". */
static const char *setting(const char *settings, const char *name) {
    const char *at = settings ? strstr(settings, name) : NULL;
    return at ? at + strlen(name) + strspn(at + strlen(name), ": ") : "";
}

oh_pool_options oh_recording_pool_options(const oh_recording *recording) {
    const char *settings = recording->allocator_settings;
    const int64_t max_split_mib = strtoll(setting(settings, "max_split_size_mb"), NULL, 10);
    const bool splits_all = max_split_mib <= 0 || max_split_mib > OH_SIZE_LIMIT / OH_MIB;
    return (oh_pool_options){
        .expandable = oh_starts_with(setting(settings, "expandable_segments"), "True"),
        .max_split_bytes = splits_all ? 0 : max_split_mib * OH_MIB,
    };
}

const char *oh_pool_options_text(oh_arena *arena, const oh_pool_options *options) {
    if (!options->max_split_bytes) return options->expandable ? "expandable_segments:True" : NULL;
    return oh_arena_printf(arena, "%smax_split_size_mb:%" PRId64,
                           options->expandable ? "expandable_segments:True," : "",
                           options->max_split_bytes / OH_MIB);
}

/* Only large blocks keep tails, and each is longer than 1 MiB. So in each MiB of addresses at most
 * one of them starts and one of their segments ends, and a table by MiB finds what ends a tail. */
typedef struct {
    oh_recording *recording;
    int64_t max_split_bytes;
    oh_addresses block_starts, segment_starts, segment_ends;
    bool expandable[OH_MAX_GPUS];
} layout;

static uint64_t mib_of(uint64_t address, int device) {
    return address / OH_MIB * OH_MAX_GPUS + (uint64_t)device;
}

static void note_span(layout *l, int index, bool present) {
    const oh_span *span = &l->recording->spans.items[index];
    if (present) l->expandable[span->device] = span->expandable;
    if (span->small || span->expandable) return;
    const int entry = present ? index : OH_NO_INDEX;
    oh_addresses_put(&l->segment_starts, mib_of(span->address, span->device), entry);
    oh_addresses_put(&l->segment_ends, mib_of(span->address + span->bytes, span->device), entry);
}

static void note_block(layout *l, int index, bool present) {
    const oh_allocation *block = &l->recording->allocations.items[index];
    if (block->bytes <= OH_LARGEST_SMALL || l->expandable[block->device]) return;
    oh_addresses_put(&l->block_starts, mib_of(block->address, block->device),
                     present ? index : OH_NO_INDEX);
}

/* Addresses below `from` give a distance that wraps round, and so is never the least. */
static uint64_t distance_to_boundary(const layout *l, uint64_t from, int device) {
    uint64_t least = UINT64_MAX;
    for (int ahead = 0; ahead < 2; ahead++) {
        const uint64_t mib = mib_of(from + ahead * OH_MIB, device);
        const int block = oh_addresses_get(&l->block_starts, mib);
        const int segment = oh_addresses_get(&l->segment_ends, mib);
        if (block >= 0) {
            const uint64_t distance = l->recording->allocations.items[block].address - from;
            if (distance < least) least = distance;
        }
        if (segment >= 0) {
            const oh_span *span = &l->recording->spans.items[segment];
            const uint64_t distance = span->address + span->bytes - from;
            if (distance < least) least = distance;
        }
    }
    return least;
}

static int64_t granted_bytes(const layout *l, const oh_allocation *block) {
    const int64_t rounded = oh_round_up(block->bytes, OH_LEAST_BLOCK);
    if (rounded <= OH_LARGEST_SMALL || l->expandable[block->device]) return rounded;
    if (l->max_split_bytes && rounded >= l->max_split_bytes) {
        const int whole =
            oh_addresses_get(&l->segment_starts, mib_of(block->address, block->device));
        if (whole >= 0) return oh_max(rounded, l->recording->spans.items[whole].bytes);
    }
    const uint64_t tail = distance_to_boundary(l, block->address + rounded, block->device);
    return rounded + (tail <= OH_LARGEST_SMALL ? (int64_t)tail : 0);
}

static void note_event(layout *l, oh_event event) {
    if (event.type == OH_EVENT_RESERVE || event.type == OH_EVENT_RELEASE)
        note_span(l, event.subject, event.type == OH_EVENT_RESERVE);
    if (event.type == OH_EVENT_ALLOCATE) note_block(l, event.subject, true);
    if (event.type == OH_EVENT_FREE || event.type == OH_EVENT_REUSABLE)
        note_block(l, event.subject, false);
}

void oh_recording_grant(oh_recording *recording) {
    layout l = {.recording = recording,
                .max_split_bytes = oh_recording_pool_options(recording).max_split_bytes};
    const oh_event *events = recording->events.items;
    /* The prelude is in no true order, so its blocks are sized when all of them are in place. */
    for (int i = 0; i < recording->prelude; i++) note_event(&l, events[i]);
    for (int i = 0; i < recording->events.count; i++) {
        if (i >= recording->prelude) note_event(&l, events[i]);
        if (events[i].type != OH_EVENT_ALLOCATE) continue;
        oh_allocation *block = &recording->allocations.items[events[i].subject];
        if (!block->granted) block->granted = granted_bytes(&l, block);
    }
    oh_addresses_free(&l.block_starts);
    oh_addresses_free(&l.segment_starts);
    oh_addresses_free(&l.segment_ends);
}
