/* Half precision for kernels that take float32. The frameworks' own kernels also sum in float32
 * and round once, so the values agree; the copies are ours, and are in no figure. */
#include "harness/op/launch.h"
#include "harness/run/state.h"

static bool is_half(const oh_tensor *tensor) {
    return tensor->dtype == OH_F16 || tensor->dtype == OH_BF16;
}

static bool needs_widening(const oh_call *c) {
    if (!(c->node->op->flags & OH_OP_FLOAT32)) return false;
    for (int i = 0; i < c->in_count + c->out_count; i++)
        if (is_half(i < c->in_count ? &c->in[i] : &c->out[i - c->in_count])) return true;
    return false;
}

/* What is one tensor in `inputs` stays one, so that work in place stays in place. */
static void widen(oh_call *c, oh_tensor *tensor, const oh_tensor *inputs, int earlier,
                  bool has_values) {
    if (!is_half(tensor)) return;
    const oh_tensor half = *tensor;
    *tensor = (oh_tensor){.dtype = OH_F32, .shape = half.shape};
    if (!half.data) return;
    for (int i = 0; i < earlier && !tensor->data; i++)
        if (inputs[i].data == half.data && inputs[i].dtype == half.dtype &&
            oh_tensor_count(&inputs[i]) == oh_tensor_count(&half))
            tensor->data = c->in[i].data;
    if (tensor->data) return;
    tensor->data = oh_run_temp(c, oh_tensor_bytes(tensor));
    if (has_values) oh_run_convert(c, tensor, &half);
}

static void narrow(oh_call *c, oh_tensor *tensor, oh_tensor half) {
    if (!is_half(&half)) return;
    half.shape = tensor->shape;
    if (half.data) oh_run_convert(c, &half, tensor);
    *tensor = half;
}

void oh_run_operator(oh_call *c) {
    if (!needs_widening(c)) {
        c->node->op->run(c);
        return;
    }
    oh_notes_add(c->env->assumptions, "Kernels compute on float32 copies of 16-bit tensors; the "
                                      "copies are in no figure, but need room.");
    const oh_tensor *in = oh_arena_copy(c->arena, c->in, c->in_count * sizeof *in),
                    *out = oh_arena_copy(c->arena, c->out, c->out_count * sizeof *out);
    for (int i = 0; i < c->in_count; i++) widen(c, &c->in[i], in, i, true);
    for (int i = 0; i < c->out_count; i++) widen(c, &c->out[i], in, c->in_count, false);
    if (c->status == OH_OK) c->node->op->run(c);
    for (int i = 0; i < c->out_count; i++) {
        const int viewed = c->out_plan[i].input;
        /* Such as running statistics, which the kernel updates through the input. */
        if (c->out_plan[i].origin == OH_VIEW_OF) narrow(c, &c->in[viewed], in[viewed]);
        narrow(c, &c->out[i], out[i]);
    }
    memcpy(c->in, in, c->in_count * sizeof *in);
}
