#include "harness/graph/values.h"
#include "harness/op/random.h"
#include "harness/run/state.h"

static uint64_t hash_bytes(const uint8_t *bytes, int64_t count) {
    uint64_t hash = 0;
    for (int64_t at = 0; at < count; at += (int64_t)sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, (size_t)oh_min(sizeof word, count - at));
        hash = oh_random_bits(hash, word);
    }
    return hash;
}

static oh_status hash_blob(oh_runner *r, int blob, uint64_t *hash, oh_error *err) {
    if (!oh_device_of(r, r->slots[blob].place)->computes) return OH_OK;
    oh_tensor values;
    OH_TRY(oh_runner_read(r, blob, &r->call_arena, &values, err));
    *hash = hash_bytes(values.data, oh_tensor_bytes(&values)) | 1;
    oh_arena_reset(&r->call_arena);
    return OH_OK;
}

oh_status oh_hash_parameters(oh_runner *r, uint64_t *hashes, oh_error *err) {
    for (int op = 0; op < r->graph->nodes.count; op++) {
        const oh_node *node = r->graph->nodes.items[op];
        for (int i = 0; i < node->output_count && (node->flags & OH_NODE_UPDATE); i++) {
            const int blob = node->outputs[i];
            if (blob != OH_NO_BLOB && r->graph->blobs.items[blob].kind == OH_KIND_PARAMETER)
                OH_TRY(hash_blob(r, blob, &hashes[blob], err));
        }
    }
    return OH_OK;
}

oh_status oh_digest_state(oh_runner *r, uint64_t *digest, oh_error *err) {
    oh_values values = oh_values_of(r->graph, &r->graph->nodes);
    oh_status status = OH_OK;
    for (int blob = 0; blob < values.blob_count && status == OH_OK; blob++) {
        if (!oh_blob_comes_from_outside(&values, blob) || !oh_blob_first_write(&values, blob))
            continue;
        uint64_t hash = 0;
        status = hash_blob(r, blob, &hash, err);
        *digest += oh_random_bits(oh_hash(oh_graph_name(r->graph, blob)), hash);
    }
    oh_values_free(&values);
    return status;
}
