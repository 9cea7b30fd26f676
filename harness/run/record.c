#include <stdlib.h>

#include "harness/run/state.h"

void oh_record_row(oh_runner *r, const oh_node *node, int output) {
    if (!r->settings->details) return;
    const oh_failure *failure = &r->trace->failure;
    const int gpu = failure->happened ? failure->gpu : node && node->gpu > 0 ? node->gpu : 0;
    oh_place *place = oh_place_of(r, gpu);
    oh_row *row = OH_PUSH(r->rows);
    *row = (oh_row){.node = node,
                    .output = output,
                    .gpu = gpu,
                    .usage = failure->happened ? failure->usage : oh_ledger_usage(&place->ledger),
                    .split = failure->happened ? failure->split : place->ledger.held};
    row->delta = row->usage.tensor - place->last_row_bytes;
    place->last_row_bytes = row->usage.tensor;
    if (output == OH_NO_BLOB) return;
    row->dtype = r->slots[output].planned.dtype;
    row->shape = r->slots[output].planned.shape;
}

static void find_holders(const oh_ledger *ledger, oh_holder holders[OH_HOLDERS]) {
    for (const oh_storage *storage = ledger->newest; storage; storage = storage->older) {
        int at = OH_HOLDERS;
        for (; at > 0 && holders[at - 1].bytes <= storage->bytes; at--)
            if (at < OH_HOLDERS) holders[at] = holders[at - 1];
        if (at < OH_HOLDERS) holders[at] = (oh_holder){storage->owner, storage->bytes};
    }
}

oh_tensor *oh_record_inputs(const oh_runner *r, const oh_node *node) {
    oh_arena *arena = &r->trace->arena;
    oh_tensor *inputs = oh_arena_alloc(arena, (size_t)node->input_count + 1, sizeof *inputs);
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        inputs[i] = r->slots[node->inputs[i]].planned;
        if (inputs[i].known)
            inputs[i].known =
                oh_arena_copy(arena, inputs[i].known, (size_t)oh_tensor_bytes(&inputs[i]));
    }
    return inputs;
}

void oh_record_failure(oh_runner *r, int place, int64_t bytes, oh_owner asker) {
    oh_failure *failure = &r->trace->failure;
    const int gpu = place == OH_HOST ? 0 : place;
    const oh_ledger *ledger = &oh_place_of(r, gpu)->ledger;
    *failure = (oh_failure){.happened = true,
                            .in_init = r->iteration < 0,
                            .op = r->op,
                            .iteration = (int)oh_max(r->iteration, 0),
                            .gpu = gpu,
                            .asker = asker,
                            .requested = bytes,
                            .usage = oh_ledger_usage(ledger),
                            .split = ledger->held};
    if (!r->settings->details) return;
    find_holders(ledger, failure->holders);
    if (asker.node) failure->inputs = oh_record_inputs(r, asker.node);
}

void oh_record_blobs(const oh_runner *r) {
    const int count = r->graph->blobs.count;
    r->trace->blobs = oh_arena_alloc(&r->trace->arena, (size_t)count + 1, sizeof(oh_blob_state));
    for (int blob = 0; blob < count; blob++) {
        const oh_slot *slot = &r->slots[blob];
        const oh_tensor *tensor = oh_slot_tensor(slot);
        r->trace->blobs[blob] = (oh_blob_state){tensor->dtype, tensor->shape, slot->held_bytes,
                                                slot->place, slot->owner};
    }
}

void oh_trace_free(oh_trace *trace) {
    oh_arena_free(&trace->arena);
    free(trace->rows.items);
    free(trace->iterations.items);
    oh_notes_free(&trace->assumptions);
    *trace = (oh_trace){0};
}
