/* Memory besides outputs: kernels' buffers, library workspaces and input queues. */
#include <stdlib.h>

#include "harness/run/state.h"

/* PyTorch's CublasHandlePool.cpp. */
#define BLAS_WORKSPACE INT64_C(8519680)
#define BLAS_WORKSPACE_FROM_HOPPER (32 * OH_MIB)

static oh_node_memory *memory_of(oh_runner *r, const oh_node *node) {
    oh_node_memory **memory = &r->node_memory[node->id];
    if (!*memory) *memory = oh_alloc(1, sizeof **memory);
    return *memory;
}

void oh_release_node_memory(oh_runner *r, const oh_node *node) {
    oh_node_memory *memory = r->node_memory[node->id];
    if (!memory) return;
    for (int i = 0; i < OH_MAX_SCRATCH; i++) oh_storage_release(&memory->scratch[i]);
    oh_storages_release(&memory->queued);
    free(memory->queued.items);
    free(memory);
    r->node_memory[node->id] = NULL;
}

static oh_status grow(oh_runner *r, const oh_node *node, oh_kind kind, int64_t bytes,
                      oh_storage **storage) {
    if (*storage && (*storage)->bytes >= bytes) return OH_OK;
    oh_storage_release(storage);
    return oh_take(r, node->gpu, bytes, (oh_owner){kind, OH_NO_BLOB, node}, storage);
}

static oh_storage **scratch_home(oh_runner *r, const oh_call *c, int index) {
    const bool backward_follows = r->trains && !c->node->forward;
    switch (r->runtime->scratch[c->scratch[index].role]) {
    case OH_WITH_GPU: return &oh_place_of(r, c->node->gpu)->shared_columns;
    case OH_WITH_OPERATOR: return &memory_of(r, c->node)->scratch[index];
    case OH_UNTIL_BACKWARD:
        if (backward_follows) return &memory_of(r, c->node)->scratch[index];
        break;
    case OH_UNTIL_GRAPH_DIES:
        if (backward_follows) return OH_PUSH(r->until_graph_dies);
        break;
    case OH_FOR_CALL: break;
    }
    return OH_PUSH(r->until_call_ends);
}

static oh_status bind_queue(oh_runner *r, const oh_call *c) {
    oh_storages *queued = &memory_of(r, c->node)->queued;
    while (queued->count < (int64_t)c->queued_copies * c->out_count) (void)OH_PUSH(*queued);
    for (int i = 0; i < queued->count; i++) {
        const int output = i % c->out_count;
        if (!c->out_plan[output].on_host)
            OH_TRY(grow(r, c->node, OH_KIND_INPUT, oh_tensor_bytes(&c->out[output]),
                        &queued->items[i]));
    }
    return OH_OK;
}

/* PyTorch falls back to a leaner algorithm, so running out here is no failure. */
static oh_status take_optional_workspace(oh_runner *r, const oh_node *node, int64_t bytes,
                                         oh_storage **storage) {
    if (bytes > OH_SIZE_LIMIT) return OH_OK;
    const oh_owner owner = {OH_KIND_WORKSPACE, OH_NO_BLOB, node, r->iteration};
    const oh_status status =
        oh_ledger_take(&oh_place_of(r, node->gpu)->ledger, bytes, owner, storage, r->err);
    return status == OH_DEVICE_OOM ? OH_OK : status;
}

static oh_status bind_workspace(oh_runner *r, const oh_call *planned, oh_call *actual) {
    const oh_node *node = planned->node;
    const int64_t bytes = oh_max(planned->workspace_bytes, actual->workspace_bytes);
    oh_storage **storage;
    if (r->runtime->shares_cudnn_workspace) {
        storage = &oh_place_of(r, node->gpu)->workspace[planned->workspace_index];
        OH_TRY(grow(r, node, OH_KIND_WORKSPACE, bytes, storage));
    } else {
        storage = OH_PUSH(r->until_call_ends);
        OH_TRY(take_optional_workspace(r, node, bytes, storage));
    }
    actual->workspace = *storage ? (*storage)->block->address : NULL;
    actual->workspace_bytes = *storage ? bytes : 0;
    return OH_OK;
}

oh_status oh_bind_scratch(oh_runner *r, const oh_call *planned, oh_call *actual) {
    const oh_node *node = planned->node;
    const oh_settings *settings = r->settings;
    if (node->gpu == OH_HOST) {
        actual->workspace_bytes = 0;
        return OH_OK;
    }
    oh_place *place = oh_place_of(r, node->gpu);
    if (planned->queued_copies) OH_TRY(bind_queue(r, planned));
    for (int i = 0; i < planned->scratch_count; i++)
        OH_TRY(
            grow(r, node, OH_KIND_SCRATCH, planned->scratch[i].bytes, scratch_home(r, planned, i)));
    if (r->runtime->takes_blas_workspace && node->op && (node->op->flags & OH_OP_USES_BLAS))
        OH_TRY(
            grow(r, node, OH_KIND_WORKSPACE,
                 settings->compute_capability >= 90 ? BLAS_WORKSPACE_FROM_HOPPER : BLAS_WORKSPACE,
                 &place->blas_workspace[(node->flags & OH_NODE_BACKWARD) != 0]));
    if (planned->times_algorithms && r->scale_is_new && r->runtime->is_eager)
        oh_pool_empty_cache(&place->ledger.pool);
    if (planned->workspace_bytes > 0 || actual->workspace_bytes > 0)
        OH_TRY(bind_workspace(r, planned, actual));
    return OH_OK;
}
