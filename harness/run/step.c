#include <stdlib.h>

#include "harness/graph/recurrence.h"
#include "harness/op/plan.h"
#include "harness/run/state.h"

enum { SPARE_TENSORS = 8 }; /* see oh_call */

static void make_room(oh_frame *frame, const oh_node *node) {
    const int needed = (int)oh_max(node->input_count, node->output_count) + SPARE_TENSORS;
    if (needed <= frame->capacity) {
        /* Only what the last call used is not blank. */
        memset(frame->in, 0, frame->call.in_count * sizeof *frame->in);
        memset(frame->out, 0, frame->call.out_count * sizeof *frame->out);
        memset(frame->out_plan, 0, frame->call.out_count * sizeof *frame->out_plan);
        memset(frame->given, 0, frame->call.out_count * sizeof *frame->given);
        return;
    }
    free(frame->in);
    frame->capacity = 2 * needed;
    const size_t each = 2 * sizeof(oh_tensor) + sizeof(oh_output_plan) + sizeof(void *);
    frame->in = oh_alloc((size_t)frame->capacity, each);
    frame->out = frame->in + frame->capacity;
    frame->out_plan = (oh_output_plan *)(frame->out + frame->capacity);
    frame->given = (const oh_constant **)(frame->out_plan + frame->capacity);
}

static oh_status gather_inputs(oh_runner *r, oh_call *c, bool actual) {
    const oh_node *node = c->node;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        const oh_slot *slot = &r->slots[node->inputs[i]];
        c->in[i] = actual ? *oh_slot_tensor(slot) : slot->planned;
        if (oh_is_set(&c->in[i]) || !node->op || (node->op->flags & OH_OP_UNSET_INPUTS)) continue;
        const char *name = oh_graph_name(r->graph, node->inputs[i]);
        return oh_fail(r->err, OH_INVALID,
                       "it reads %s, which holds nothing at that point; if it is an input, add "
                       "--input %s=SHAPE",
                       name, name);
    }
    return OH_OK;
}

/* An operator that we do not know, whose outputs the user gave. */
static void plan_as_given(oh_call *c) {
    for (int i = 0; i < c->out_count; i++) {
        if (c->given[i]) {
            oh_plan_output(c, i, c->given[i]->dtype ? c->given[i]->dtype : OH_F32,
                           c->given[i]->shape);
            continue;
        }
        for (int j = 0; j < c->in_count; j++)
            if (c->node->inputs[j] == c->node->outputs[i]) oh_plan_like(c, i, j);
    }
}

const oh_constant *oh_given_shape(oh_runner *r, int blob) {
    const oh_feed *given =
        blob == OH_NO_BLOB || !r->workload->given ? NULL : r->workload->given[blob];
    if (!given) return NULL;
    oh_constant *sized = oh_arena_copy(&r->call_arena, &given->value, sizeof given->value);
    sized->shape = oh_workload_feed_shape(r->workload, given, r->settings->batch, r->env.scale);
    return sized;
}

static bool only_passes_on(const oh_call *c, oh_dtype narrow) {
    for (int i = 0; i < c->out_count; i++) {
        const oh_output_plan *plan = &c->out_plan[i];
        if (!oh_is_set(&c->out[i]) || plan->values) continue;
        const bool splits_bytes = oh_dtype_bits(narrow) < 8 && (c->out[i].strided || plan->offset);
        if (plan->origin == OH_COMPUTED || splits_bytes) return false;
    }
    return true;
}

static oh_status check_narrow_types(const oh_call *c) {
    if (c->node->op->flags & OH_OP_NARROW_TYPES) return OH_OK;
    for (int i = 0; i < c->in_count + c->out_count; i++) {
        const oh_dtype dtype = (i < c->in_count ? &c->in[i] : &c->out[i - c->in_count])->dtype;
        if (oh_dtype_is_narrow(dtype) && !only_passes_on(c, dtype))
            return oh_fail(c->err, OH_UNSUPPORTED,
                           "it does not take %s; put a Cast or a DequantizeLinear before it",
                           oh_dtype_name(dtype));
    }
    return OH_OK;
}

static oh_status plan(oh_runner *r, const oh_node *node, oh_frame *frame, bool actual) {
    make_room(frame, node);
    oh_call *c = &frame->call;
    *c = (oh_call){
        .graph = r->graph,
        .node = node,
        .env = &r->env,
        .device = oh_device_of(r, node->gpu),
        .in = frame->in,
        .out = frame->out,
        .in_count = node->input_count,
        .out_count = node->output_count,
        .given = frame->given,
        .run_seed = r->settings->seed,
        .iteration = r->iteration,
        .err = r->err,
        .arena = &r->call_arena,
        .out_plan = frame->out_plan,
    };
    for (int i = 0; r->workload->given && i < node->output_count; i++)
        frame->given[i] = oh_given_shape(r, node->outputs[i]);
    OH_TRY(gather_inputs(r, c, actual));
    if (node->op)
        OH_TRY(node->op->plan(c));
    else
        plan_as_given(c);
    if (node->op) OH_TRY(check_narrow_types(c));
    for (int i = 0; i < c->out_count; i++)
        if (oh_is_set(&c->out[i])) OH_TRY(oh_check_size(r, &c->out[i], node->outputs[i]));
    return oh_fold(c);
}

static bool any_input_shrank(const oh_runner *r, const oh_node *node) {
    for (int i = 0; r->real && i < node->input_count; i++)
        if (node->inputs[i] != OH_NO_BLOB && r->slots[node->inputs[i]].actual) return true;
    return false;
}

static void commit(oh_runner *r, const oh_node *node, oh_tensor *planned, const oh_call *actual,
                   oh_binding *bindings) {
    for (int i = 0; i < node->output_count; i++) {
        const int blob = node->outputs[i];
        if (actual->out_plan[i].origin == OH_FREED) {
            r->freed_any = true;
            oh_slot_clear(&r->slots[blob]);
        } else if (oh_is_set(&planned[i])) {
            const bool view = actual->out_plan[i].origin == OH_VIEW_OF && !bindings[i].folded;
            planned[i].strided &= view;
            actual->out[i].strided &= view;
            oh_slot_describe(&r->slots[blob], &planned[i], r->real ? &actual->out[i] : NULL);
            oh_slot_store(&r->slots[blob], blob, bindings[i].storage, bindings[i].offset,
                          bindings[i].place);
            bindings[i].storage = NULL;
        }
    }
}

static oh_status bind_and_execute(oh_runner *r, oh_call *planned, oh_call *actual,
                                  oh_binding *bindings) {
    OH_TRY(oh_bind_outputs(r, planned, actual, bindings));
    OH_TRY(oh_bind_scratch(r, planned, actual));
    oh_tensor *outputs = planned->out;
    if (actual->device->computes) {
        /* The kernel may shrink its outputs. */
        outputs = oh_arena_copy(&r->call_arena, outputs, planned->out_count * sizeof *outputs);
        const oh_status status = oh_execute(r, actual, bindings);
        /* Our own temporaries, or a library's, did not fit. */
        if (status == OH_DEVICE_OOM)
            oh_record_failure(r, planned->node->gpu, 0,
                              (oh_owner){OH_KIND_SCRATCH, OH_NO_BLOB, planned->node, r->iteration});
        OH_TRY(status);
    }
    commit(r, planned->node, outputs, actual, bindings);
    return OH_OK;
}

oh_status oh_step(oh_runner *r, const oh_node *node) {
    if (node->op && !node->op->plan && (oh_is_recurrent(node) || oh_is_recurrent_gradient(node)))
        return oh_step_recurrent(r, node);
    if (node->op && !node->op->plan)
        return oh_equal(node->type, "If") ? oh_step_branch(r, node) : oh_step_loop(r, node);
    OH_TRY(plan(r, node, &r->planned, false));
    oh_call *planned = &r->planned.call, *actual = planned;
    if (r->settings->watch) r->settings->watch(planned, r->settings->watch_context);
    if (any_input_shrank(r, node)) {
        OH_TRY(plan(r, node, &r->actual, true));
        actual = &r->actual.call;
    }
    oh_binding *bindings =
        oh_arena_alloc(&r->call_arena, (size_t)node->output_count + 1, sizeof *bindings);
    const oh_status status = bind_and_execute(r, planned, actual, bindings);
    for (int i = 0; status != OH_OK && i < node->output_count; i++) {
        if (!oh_is_set(&planned->out[i])) continue;
        /* So that the failing row can show what was asked for. */
        if (status == OH_DEVICE_OOM)
            oh_slot_describe(&r->slots[node->outputs[i]], &planned->out[i], NULL);
        oh_storage_release(&bindings[i].storage);
    }
    return status;
}
