#include "harness/run/step_memory.h"

#include <stdlib.h>

typedef OH_VECTOR(oh_slot) slots;
typedef OH_VECTOR(oh_node_memory *) buffers;

typedef struct {
    slots slots;
    buffers forward, backward;
} workspace;

struct oh_step_memory {
    oh_step_memory *next;
    int handle;
    bool *placed; /* for each blob */
    oh_blob_ids shared_blobs, step_blobs;
    slots shared;
    OH_VECTOR(workspace) steps;
};

oh_step_memory *oh_step_memory_of(oh_runner *r, int handle, bool create) {
    for (oh_step_memory *m = r->step_memories; m; m = m->next)
        if (m->handle == handle) return m;
    if (!create) return NULL;
    oh_step_memory *m = oh_alloc(1, sizeof *m);
    *m = (oh_step_memory){.next = r->step_memories,
                          .handle = handle,
                          .placed = oh_alloc((size_t)r->graph->blobs.count, sizeof(bool))};
    return r->step_memories = m;
}

static void place(oh_step_memory *m, int blob, oh_blob_ids *among) {
    if (blob == OH_NO_BLOB || m->placed[blob]) return;
    m->placed[blob] = true;
    *OH_PUSH(*among) = blob;
}

void oh_step_memory_share(oh_step_memory *m, int blob) {
    place(m, blob, &m->shared_blobs);
}

void oh_step_memory_place_outputs(oh_runner *r, oh_step_memory *m, const oh_subnet *net,
                                  bool each_step) {
    for (int at = 0; at < net->count; at++) {
        for (int i = 0; i < net->nodes[at]->output_count; i++) {
            const int blob = net->nodes[at]->outputs[i];
            if (blob != OH_NO_BLOB && !oh_is_set(&r->slots[blob].planned))
                place(m, blob, each_step ? &m->step_blobs : &m->shared_blobs);
        }
    }
}

static void swap_slots(oh_runner *r, const oh_blob_ids *blobs, slots *kept) {
    while (kept->count < blobs->count) (void)OH_PUSH(*kept);
    for (int i = 0; i < blobs->count; i++) {
        const oh_slot outside = r->slots[blobs->items[i]];
        r->slots[blobs->items[i]] = kept->items[i];
        kept->items[i] = outside;
    }
}

void oh_step_memory_swap_shared(oh_runner *r, oh_step_memory *m) {
    swap_slots(r, &m->shared_blobs, &m->shared);
}

void oh_step_memory_swap_step(oh_runner *r, oh_step_memory *m, int step, const oh_subnet *net,
                              bool backward) {
    while (m->steps.count <= step) (void)OH_PUSH(m->steps);
    workspace *own = &m->steps.items[step];
    swap_slots(r, &m->step_blobs, &own->slots);
    buffers *kept = backward ? &own->backward : &own->forward;
    while (kept->count < net->count) (void)OH_PUSH(*kept);
    for (int at = 0; at < net->count; at++) {
        oh_node_memory *outside = r->node_memory[net->nodes[at]->id];
        r->node_memory[net->nodes[at]->id] = kept->items[at];
        kept->items[at] = outside;
    }
}

static void free_slots(slots *kept) {
    for (int i = 0; i < kept->count; i++) oh_slot_clear(&kept->items[i]);
    free(kept->items);
}

/* Their storages go with the ledger. */
static void free_buffers(buffers *kept) {
    for (int i = 0; i < kept->count; i++) {
        if (kept->items[i]) free(kept->items[i]->queued.items);
        free(kept->items[i]);
    }
    free(kept->items);
}

void oh_free_step_memories(oh_runner *r) {
    while (r->step_memories) {
        oh_step_memory *m = r->step_memories;
        r->step_memories = m->next;
        for (int step = 0; step < m->steps.count; step++) {
            free_slots(&m->steps.items[step].slots);
            free_buffers(&m->steps.items[step].forward);
            free_buffers(&m->steps.items[step].backward);
        }
        free_slots(&m->shared);
        void *const owned[] = {m->steps.items, m->placed, m->shared_blobs.items,
                               m->step_blobs.items, m};
        for (int i = 0; i < OH_COUNT(owned); i++) free(owned[i]);
    }
}
