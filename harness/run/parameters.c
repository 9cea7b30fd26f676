#include "harness/run/state.h"

static uint64_t hash_bytes(const uint8_t *bytes, int64_t count) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < count; i++) hash = hash * 31 + bytes[i];
    return hash;
}

oh_status oh_hash_parameters(oh_runner *r, uint64_t *hashes, oh_error *err) {
    for (int op = 0; op < r->graph->nodes.count; op++) {
        const oh_node *node = r->graph->nodes.items[op];
        for (int i = 0; i < node->output_count && (node->flags & OH_NODE_UPDATE); i++) {
            const int blob = node->outputs[i];
            if (blob == OH_NO_BLOB || r->graph->blobs.items[blob].kind != OH_KIND_PARAMETER ||
                !oh_device_of(r, r->slots[blob].place)->computes)
                continue;
            oh_tensor values;
            OH_TRY(oh_runner_read(r, blob, &r->call_arena, &values, err));
            hashes[blob] = hash_bytes(values.data, oh_tensor_bytes(&values)) * 2 + 1;
            oh_arena_reset(&r->call_arena);
        }
    }
    return OH_OK;
}
