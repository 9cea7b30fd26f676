#include "harness/run/growth.h"

#include <stdlib.h>

/* An operator leaks if what it made in each of the last three iterations is all still there. One
 * generation is normal, and two can be the previous graph. */
enum { GENERATIONS = 3, ALL_GENERATIONS = (1 << GENERATIONS) - 1 };

static const oh_node *find_leak(const oh_runner *r, const oh_ledger *ledger, oh_growth *growth) {
    struct {
        unsigned generations;
        int64_t bytes, allocated; /* of the middle generation */
        const oh_node *node;
    } *made = oh_alloc((size_t)r->graph->node_count + 1, sizeof *made);
    for (const oh_storage *storage = ledger->newest; storage; storage = storage->older) {
        const oh_owner *owner = &storage->owner;
        const int age = r->iteration - owner->iteration;
        if (!owner->node || age >= GENERATIONS) continue;
        made[owner->node->id].node = owner->node;
        made[owner->node->id].generations |= 1u << age;
        if (age != 1) continue;
        made[owner->node->id].bytes += storage->bytes;
        made[owner->node->id].allocated += storage->block->bytes;
    }
    int64_t most = 0;
    const oh_node *leaker = NULL;
    for (int id = 0; id < r->graph->node_count; id++) {
        if (made[id].generations != ALL_GENERATIONS) continue;
        growth->bytes += made[id].bytes;
        growth->allocated_bytes += made[id].allocated;
        if (made[id].bytes > most) leaker = made[id].node;
        most = oh_max(most, made[id].bytes);
    }
    free(made);
    return leaker;
}

oh_growth oh_growth_of(const oh_runner *r, const oh_split *first, const oh_node **leaker) {
    const oh_trace *trace = r->trace;
    const oh_iteration *iterations = trace->iterations.items;
    const oh_gpu_peak *fullest = &trace->gpus[trace->fullest];
    oh_growth growth = {.full_iteration = -1};
    *leaker = NULL;
    if (trace->iterations.count < 2) return growth;
    for (int gpu = 0; gpu < r->gpu_count && !*leaker; gpu++)
        *leaker = find_leak(r, &oh_place_of(r, gpu)->ledger, &growth);
    if (*leaker) {
        growth.holder = oh_site_of(r, &(oh_owner){.blob = OH_NO_BLOB, .node = *leaker});
        growth.trend = OH_LEAK;
        return growth;
    }
    while (growth.level_from + 1 < trace->iterations.count &&
           iterations[growth.level_from].peak.tensor < fullest->peak.tensor)
        growth.level_from++;
    if (oh_settings_vary_scale(r->settings))
        growth.trend = OH_FOLLOWS_INPUT;
    else if (growth.level_from > 0)
        growth.trend = OH_WARM_UP;
    for (int kind = 0; kind < OH_KIND_COUNT; kind++)
        growth.late.bytes[kind] = fullest->at_peak.bytes[kind] - first->bytes[kind];
    return growth;
}
