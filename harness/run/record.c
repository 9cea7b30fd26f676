#include <stdlib.h>

#include "harness/run/state.h"

enum { HOLDERS_AT_FAILURE = 10 };

void oh_record_row(oh_runner *r, const oh_node *node, int output) {
    if (!r->settings->details) return;
    const oh_failure *failure = &r->trace->failure;
    const int gpu = failure->happened ? failure->gpu : node && node->gpu > 0 ? node->gpu : 0;
    oh_place *place = oh_place_of(r, gpu);
    *OH_PUSH(r->rows.origins) = (oh_row_origin){node, output};
    oh_row *row = OH_PUSH(r->rows.figures);
    row->gpu = gpu;
    row->usage = failure->happened ? failure->usage : oh_ledger_usage(&place->ledger);
    row->split = failure->happened ? failure->split : place->ledger.held;
    row->delta = row->usage.tensor - place->last_row_bytes;
    place->last_row_bytes = row->usage.tensor;
    if (output == OH_NO_BLOB) return;
    row->dtype = r->slots[output].planned.dtype;
    row->shape = r->slots[output].planned.shape;
}

static oh_holders holders_of(const oh_runner *r, const oh_holding *holdings, int count) {
    oh_holders holders = {oh_arena_alloc(&r->trace->arena, (size_t)count + 1, sizeof(oh_holder)),
                          count};
    for (int i = 0; i < count; i++)
        holders.items[i] = oh_holder_of(r, &holdings[i].owner, holdings[i].bytes);
    return holders;
}

/* Single blocks, the older first among equals. */
static oh_holders largest_holders(const oh_runner *r, const oh_ledger *ledger) {
    oh_holding largest[HOLDERS_AT_FAILURE + 1];
    int count = 0;
    for (const oh_storage *storage = ledger->newest; storage; storage = storage->older) {
        int at = count;
        for (; at > 0 && largest[at - 1].bytes <= storage->bytes; at--)
            largest[at] = largest[at - 1];
        largest[at] = (oh_holding){storage->owner, storage->bytes};
        count += count < HOLDERS_AT_FAILURE;
    }
    return holders_of(r, largest, count);
}

const oh_failed_call *oh_record_call(const oh_runner *r, const oh_node *node) {
    oh_arena *arena = &r->trace->arena;
    oh_tensor *inputs = oh_arena_alloc(arena, (size_t)node->input_count + 1, sizeof *inputs);
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        inputs[i] = r->slots[node->inputs[i]].planned;
        if (inputs[i].known)
            inputs[i].known =
                oh_arena_copy(arena, inputs[i].known, (size_t)oh_tensor_bytes(&inputs[i]));
    }
    return oh_arena_copy(arena, &(oh_failed_call){node, inputs}, sizeof(oh_failed_call));
}

void oh_record_failure(oh_runner *r, int place, int64_t bytes, oh_owner asker) {
    oh_failure *failure = &r->trace->failure;
    const int gpu = place == OH_HOST ? 0 : place;
    const oh_ledger *ledger = &oh_place_of(r, gpu)->ledger;
    *failure = (oh_failure){.happened = true,
                            .in_init = r->iteration < 0,
                            .at_input = !asker.node,
                            .op = r->op,
                            .iteration = (int)oh_max(r->iteration, 0),
                            .gpu = gpu,
                            .asker = oh_holder_of(r, &asker, bytes),
                            .usage = oh_ledger_usage(ledger),
                            .split = ledger->held};
    if (!r->settings->details) return;
    failure->holders = largest_holders(r, ledger);
    if (asker.node) failure->cause = oh_record_call(r, asker.node);
}

static oh_blob_list blob_list(oh_arena *arena, const int *blobs, int count) {
    return (oh_blob_list){oh_arena_copy(arena, blobs, count * sizeof *blobs), count};
}

static void record_rows(const oh_runner *r, oh_draft_rows *drafts) {
    oh_trace *trace = r->trace;
    const bool in_init = trace->failure.in_init;
    trace->op_count = in_init ? r->graph->init.count : r->graph->nodes.count;
    trace->has_modules = r->graph->opset != OH_CAFFE2_OPSET;
    trace->rows = drafts->figures;
    drafts->figures = (oh_rows){0};
    for (int i = 0; i < trace->rows.count; i++) {
        const oh_node *node = drafts->origins.items[i].node;
        oh_row *row = &trace->rows.items[i];
        row->site = oh_site_of(r, &(oh_owner){.blob = drafts->origins.items[i].output,
                                              .node = node,
                                              .iteration = in_init ? -1 : 0});
        row->stage = oh_stage_of(r, &row->site);
        if (!node) continue;
        if (trace->is_timed) {
            row->seconds = r->fastest[node->id].seconds;
            row->kernel = r->fastest[node->id].kernel;
        }
        row->on_host = node->gpu == OH_HOST;
        if (*node->name) row->name = oh_arena_string(&trace->arena, node->name);
        row->inputs = blob_list(&trace->arena, node->inputs, node->input_count);
        row->outputs = blob_list(&trace->arena, node->outputs, node->output_count);
    }
}

static void record_blobs(const oh_runner *r) {
    oh_trace *trace = r->trace;
    const char *main_input = r->workload->main_input;
    trace->blob_count = r->graph->blobs.count;
    trace->blobs =
        oh_arena_alloc(&trace->arena, (size_t)trace->blob_count + 1, sizeof *trace->blobs);
    for (int id = 0; id < trace->blob_count; id++) {
        const oh_blob *blob = &r->graph->blobs.items[id];
        const oh_slot *slot = &r->slots[id];
        const oh_tensor *tensor = oh_slot_tensor(slot);
        trace->blobs[id] = (oh_blob_state){.name = oh_arena_string(&trace->arena, blob->name),
                                           .kind = blob->kind,
                                           .dtype = tensor->dtype,
                                           .shape = tensor->shape,
                                           .bytes = slot->held_bytes,
                                           .place = slot->place,
                                           .owner = slot->owner};
        if (blob->kind != OH_KIND_INPUT || !tensor->dtype) continue;
        if (!trace->main_input || (main_input && oh_equal(blob->name, main_input)))
            trace->main_input = &trace->blobs[id];
    }
}

void oh_record_details(const oh_runner *r, oh_draft_rows *rows) {
    record_rows(r, rows);
    record_blobs(r);
    const oh_holdings top = oh_ledger_holdings_at_top(&oh_place_of(r, r->trace->fullest)->ledger);
    r->trace->holders = oh_merged_holders_of(r, &top);
    free(top.items);
}
