/* If, in Caffe2 and in ONNX. Where the condition depends on data, a prediction takes both ways. */
#include "harness/op/element.h"
#include "harness/run/state.h"

static const oh_subnet *branch_of(const oh_node *node, bool taken) {
    const oh_arg *arg = oh_node_arg(node, taken ? "then_net" : "else_net");
    if (!arg) arg = oh_node_arg(node, taken ? "then_branch" : "else_branch");
    return arg && arg->type == OH_ARG_NET ? arg->net : NULL;
}

/* With `keep_larger`, an output that the other branch has just made larger stays. */
static oh_status run_branch(oh_runner *r, const oh_node *node, bool taken, bool keep_larger) {
    const oh_subnet *net = branch_of(node, taken);
    if (!net) return OH_OK;
    for (int i = 0; i < net->count; i++) {
        const oh_status status = oh_step(r, net->nodes[i]);
        if (status != OH_OK)
            return oh_wrap(r->err, status, "%s -> %s in its branch", net->nodes[i]->type,
                           oh_node_output_name(r->graph, net->nodes[i]));
        oh_storages_release(&r->until_call_ends);
    }
    for (int i = 0; i < net->output_count && i < node->output_count; i++) {
        if (node->outputs[i] == OH_NO_BLOB || net->outputs[i] == OH_NO_BLOB) continue;
        oh_slot *to = &r->slots[node->outputs[i]];
        const oh_slot *from = &r->slots[net->outputs[i]];
        if (to == from) continue;
        if (keep_larger && oh_tensor_bytes(&to->planned) > oh_tensor_bytes(&from->planned))
            continue;
        oh_tensor planned = from->planned;
        if (keep_larger) planned.known = NULL;
        oh_slot_describe(to, &planned, from->actual);
        oh_slot_store(to, node->outputs[i], oh_storage_share(from->storage), from->offset,
                      from->place);
    }
    return OH_OK;
}

oh_status oh_step_branch(oh_runner *r, const oh_node *node) {
    const oh_slot *slot = &r->slots[node->inputs[0]];
    oh_tensor condition = *oh_slot_tensor(slot);
    if (oh_tensor_count(&condition) != 1 || condition.dtype == OH_OPAQUE)
        return oh_fail(r->err, OH_INVALID, "its condition must be one value, but is %s",
                       oh_is_set(&condition) ? oh_shape_text(&condition.shape).text : "unset");
    const void *value = condition.known;
    if (!value && oh_device_of(r, slot->place)->computes) {
        OH_TRY(oh_runner_read(r, node->inputs[0], &r->call_arena, &condition, r->err));
        value = condition.data;
    }
    if (value) return run_branch(r, node, oh_load(value, condition.dtype, 0) != 0, false);
    oh_notes_add(&r->trace->assumptions, "an If depends on data, so both of its branches count");
    OH_TRY(run_branch(r, node, true, false));
    return run_branch(r, node, false, true);
}
