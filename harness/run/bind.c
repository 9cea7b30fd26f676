/* Which memory an output gets. Caffe2 keeps a blob's block and only grows it. PyTorch makes a new
 * tensor each time, unless the operator works in place. */
#include "harness/op/registry.h"
#include "harness/run/state.h"

oh_status oh_check_size(oh_runner *r, const oh_tensor *tensor, int blob) {
    int64_t extent = oh_dtype_bytes(tensor->dtype); /* as if empty axes had one element */
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dim[axis] < 0)
            return oh_fail(r->err, OH_INVALID, "%s would be %s; check the input shapes",
                           oh_graph_name(r->graph, blob), oh_shape_text(&tensor->shape).text);
        extent = oh_size_mul(extent, oh_max(1, tensor->shape.dim[axis]));
    }
    r->trace->uses_bfloat16 |= tensor->dtype == OH_BF16;
    if (extent <= OH_SIZE_LIMIT) return OH_OK;
    r->trace->too_large = true;
    return oh_fail(r->err, OH_INVALID,
                   "the size of %s (%s) overflows the limit of %s; use a smaller input",
                   oh_graph_name(r->graph, blob), oh_shape_text(&tensor->shape).text,
                   oh_size_text(OH_SIZE_LIMIT).text);
}

oh_status oh_take(oh_runner *r, int place, int64_t bytes, oh_owner owner, oh_storage **storage) {
    if (bytes <= 0) return OH_OK;
    if (bytes > OH_SIZE_LIMIT) {
        r->trace->too_large = true;
        return oh_fail(r->err, OH_INVALID, "its scratch memory overflows; check the input shapes");
    }
    owner.iteration = r->iteration;
    const oh_status status =
        oh_ledger_take(&oh_place_of(r, place)->ledger, bytes, owner, storage, r->err);
    if (status == OH_DEVICE_OOM) oh_record_failure(r, place, bytes, owner);
    return status;
}

static bool reads(const oh_node *node, int blob) {
    for (int i = 0; node && i < node->input_count; i++)
        if (node->inputs[i] == blob) return true;
    return false;
}

static bool keeps_its_block(const oh_runner *r, const oh_node *node, int blob, int64_t bytes) {
    const oh_slot *slot = &r->slots[blob];
    const oh_kind kind = r->graph->blobs.items[blob].kind;
    const bool shared = slot->storage->references > 1;
    if (slot->storage->bytes - slot->offset < bytes) return false;
    if (!r->runtime->is_eager) return !shared || reads(node, blob) || slot->owner == blob;
    /* Two parameters may have been handed the same gradient. */
    if (reads(node, blob)) return !shared || kind != OH_KIND_GRADIENT;
    return kind == OH_KIND_INPUT && slot->storage->bytes == bytes;
}

oh_status oh_bind_blob(oh_runner *r, const oh_node *node, int blob, int64_t bytes, oh_binding *to) {
    oh_slot *slot = &r->slots[blob];
    if (slot->storage && slot->place == to->place && keeps_its_block(r, node, blob, bytes)) {
        to->storage = oh_storage_share(slot->storage);
        to->offset = slot->offset;
        return OH_OK;
    }
    /* Caffe2 frees the old block first. Our kernel may still have to read it. */
    if (!r->runtime->is_eager && !reads(node, blob)) oh_storage_release(&slot->storage);
    const oh_owner owner = {r->graph->blobs.items[blob].kind, blob, node};
    return oh_take(r, to->place, bytes, owner, &to->storage);
}

static bool dies_here(const oh_runner *r, int blob) {
    const int *dying = NULL;
    for (int i = oh_liveness_at(&r->liveness, r->op, &dying) - 1; i >= 0; i--)
        if (dying[i] == blob) return true;
    return false;
}

/* PyTorch's relu_() and +=. */
static bool takes_over_input(oh_runner *r, const oh_call *c, oh_binding *to) {
    if (!(c->node->flags & OH_NODE_IN_PLACE) || !r->runtime->is_eager) return false;
    for (int i = 0; i < c->in_count; i++) {
        if (c->node->inputs[i] == OH_NO_BLOB) continue;
        const oh_slot *slot = &r->slots[c->node->inputs[i]];
        if (!slot->storage || slot->storage->references > 1 || slot->place != to->place ||
            slot->storage->bytes != oh_tensor_bytes(&c->out[0]) ||
            oh_tensor_bytes(&c->in[i]) != slot->storage->bytes ||
            !dies_here(r, c->node->inputs[i]) || !oh_op_allows_in_place(c->node->op, i, 0))
            continue;
        to->storage = oh_storage_share(slot->storage);
        return true;
    }
    return false;
}

static oh_status bind_output(oh_runner *r, const oh_call *c, const oh_call *actual, int index,
                             oh_binding *to) {
    const oh_node *node = c->node;
    const int blob = node->outputs[index];
    const oh_output_plan *plan = &c->out_plan[index];
    const oh_tensor *out = &c->out[index];
    const oh_kind kind = r->graph->blobs.items[blob].kind;
    const bool in_place = reads(node, blob) && oh_is_set(&r->slots[blob].planned);
    /* To PyTorch these are Python numbers. */
    to->folded = out->known && actual->out[index].known && node->opset != OH_CAFFE2_OPSET &&
                 !r->settings->for_checks && !in_place && kind == OH_KIND_ACTIVATION;
    if (!to->folded && plan->origin == OH_VIEW_OF && actual->out_plan[index].origin == OH_VIEW_OF) {
        const oh_slot *viewed = &r->slots[node->inputs[plan->input]];
        to->storage = oh_storage_share(viewed->storage);
        to->offset = viewed->offset + actual->out_plan[index].offset * oh_dtype_bytes(out->dtype);
        to->place = viewed->place;
        return OH_OK;
    }
    to->place = to->folded || plan->on_host ? OH_HOST : in_place ? r->slots[blob].place : node->gpu;
    if (index == 0 && !to->folded && takes_over_input(r, c, to)) return OH_OK;
    const int64_t bytes = oh_max(oh_tensor_bytes(out), oh_tensor_bytes(&actual->out[index]));
    return oh_bind_blob(r, node, blob, bytes, to);
}

oh_status oh_bind_outputs(oh_runner *r, const oh_call *planned, const oh_call *actual,
                          oh_binding *bindings) {
    for (int i = 0; i < planned->out_count; i++)
        if (oh_is_set(&planned->out[i])) OH_TRY(bind_output(r, planned, actual, i, &bindings[i]));
    return OH_OK;
}
