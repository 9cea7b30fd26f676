#include "harness/recording/meter.h"

#include <stdlib.h>

#include "harness/recording/addresses.h"

void oh_meter_start(oh_meter *meter, const oh_recording *recording, const int64_t *contexts) {
    *meter = (oh_meter){.recording = recording};
    for (int device = 0; device < recording->device_count; device++)
        meter->usage[device].device = contexts[device];
}

static int count_block(oh_meter *meter, const oh_allocation *block, int64_t sign) {
    oh_usage *usage = &meter->usage[block->device];
    meter->split[block->device].bytes[block->kind] += sign * block->bytes;
    usage->tensor += sign * block->bytes;
    usage->allocated += sign * block->granted;
    if (block->kind != OH_KIND_SCRATCH && block->kind != OH_KIND_WORKSPACE)
        usage->live += sign * block->bytes;
    return block->device;
}

static int count_span(oh_meter *meter, const oh_span *span, int64_t sign) {
    oh_usage *usage = &meter->usage[span->device];
    usage->reserved += sign * span->bytes;
    usage->driver += sign * span->bytes;
    usage->device += sign * span->bytes;
    return span->device;
}

int oh_meter_apply(oh_meter *meter, oh_event event) {
    const oh_recording *recording = meter->recording;
    if (event.type == OH_EVENT_ALLOCATE || oh_event_frees(event))
        return count_block(meter, &recording->allocations.items[event.subject],
                           event.type == OH_EVENT_ALLOCATE ? 1 : -1);
    if (event.type == OH_EVENT_RESERVE || event.type == OH_EVENT_RELEASE)
        return count_span(meter, &recording->spans.items[event.subject],
                          event.type == OH_EVENT_RESERVE ? 1 : -1);
    return OH_NO_INDEX;
}

oh_site oh_origin_site(const oh_origin *origin, oh_arena *arena) {
    const oh_site site = {.type = origin->type ? origin->type : "",
                          .output = "",
                          .module = origin->module,
                          .file = origin->file,
                          .line = origin->line,
                          .phase = origin->phase};
    return oh_site_copy(&site, arena);
}

oh_holders oh_holders_after(const oh_recording *recording, int event_count, int device, int spare,
                            oh_arena *arena) {
    bool *alive = oh_alloc((size_t)recording->allocations.count + 1, sizeof *alive);
    for (int i = 0; i < event_count; i++) {
        const oh_event event = recording->events.items[i];
        if (event.type == OH_EVENT_ALLOCATE || oh_event_frees(event))
            alive[event.subject] = event.type == OH_EVENT_ALLOCATE;
    }
    OH_VECTOR(oh_holder) found = {0};
    oh_addresses index = {0};
    for (int i = 0; i < recording->allocations.count; i++) {
        const oh_allocation *block = &recording->allocations.items[i];
        if (!alive[i] || block->device != device) continue;
        const uint64_t key = (uint64_t)block->origin * OH_KIND_COUNT + block->kind;
        int at = oh_addresses_get(&index, key);
        if (at < 0 || !found.items) {
            at = found.count;
            oh_addresses_put(&index, key, at);
            *OH_PUSH(found) =
                (oh_holder){.site = oh_origin_site(&recording->origins.items[block->origin], arena),
                            .kind = block->kind};
        }
        found.items[at].bytes += block->bytes;
        found.items[at].count++;
    }
    oh_holders holders = {
        oh_arena_alloc(arena, (size_t)found.count + (size_t)spare + 1, sizeof(oh_holder)),
        found.count};
    for (int i = 0; i < found.count; i++) holders.items[i] = found.items[i];
    free(found.items);
    free(alive);
    oh_addresses_free(&index);
    return holders;
}
