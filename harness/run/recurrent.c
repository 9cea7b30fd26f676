/* Caffe2's RecurrentNetwork and its gradient, after operators/rnn/recurrent_network_op.h. */
#include <stdlib.h>

#include "harness/base/limits.h"
#include "harness/graph/recurrence.h"
#include "harness/op/launch.h"
#include "harness/run/step_memory.h"

/* Without a backward step, the steps take turns in so many workspaces. */
enum { EXECUTOR_WORKSPACES = 4, PLAIN_WORKSPACES = 2 };

/* A tensor that the steps cannot take away, whatever they write. */
typedef struct {
    oh_tensor tensor;
    oh_storage *storage;
    int64_t offset;
    int place;
} held;

typedef struct {
    int internal;
    held external;
    int64_t offset, window; /* in steps */
} step_link;

/* What is added to `total` before or after each backward step. */
typedef struct {
    held total;
    held sequence; /* before: one step of it */
    int blob;      /* after: all of it */
} accumulation;

typedef struct {
    oh_runner *r;
    const oh_node *node;
    bool backward;
    int first_input; /* of the forward operator's, among the node's */
    const oh_subnet *net;
    oh_step_memory *memory;
    held sequence;
    int64_t steps, batch;
    int timestep;
    OH_VECTOR(step_link) links;
    OH_VECTOR(accumulation) of_outputs, of_parameters;
    oh_storages references;
    oh_arena arena;
} recurrence;

static const char *name_of(const recurrence *n, int blob) {
    return oh_graph_name(n->r->graph, blob);
}

static oh_status find(const recurrence *n, const char *name, int *blob) {
    *blob = oh_graph_find(n->r->graph, name);
    if (*blob != OH_NO_BLOB) return OH_OK;
    return oh_fail(n->r->err, OH_INVALID, "it names '%s', which is no blob of the net", name);
}

static held view_of(const oh_slot *slot) {
    const oh_tensor *tensor = oh_slot_tensor(slot);
    return (held){.tensor = {.dtype = tensor->dtype, .shape = tensor->shape},
                  .storage = slot->storage,
                  .offset = slot->offset,
                  .place = slot->place};
}

static oh_status look_at(const recurrence *n, int blob, held *view) {
    *view = blob == OH_NO_BLOB ? (held){0} : view_of(&n->r->slots[blob]);
    if (oh_dtype_is_float(view->tensor.dtype) && (view->storage || !oh_tensor_count(&view->tensor)))
        return OH_OK;
    return oh_fail(n->r->err, OH_INVALID, "it needs floats in '%s', which holds %s at that point",
                   name_of(n, blob), view->storage ? oh_dtype_name(view->tensor.dtype) : "nothing");
}

static oh_status hold(recurrence *n, int blob, held *view) {
    OH_TRY(look_at(n, blob, view));
    *OH_PUSH(n->references) = oh_storage_share(view->storage);
    return OH_OK;
}

/* `count` steps from step `first` on. */
static held steps_of(held whole, int64_t first, int64_t count) {
    whole.tensor.shape.dim[0] = 1;
    whole.offset += first * oh_tensor_bytes(&whole.tensor);
    whole.tensor.shape.dim[0] = count;
    return whole;
}

static char *address_of(const held *view) {
    char *address = view->storage ? view->storage->block->address : NULL;
    return address ? address + view->offset : NULL;
}

static void show(oh_runner *r, int blob, const held *view) {
    oh_slot_describe(&r->slots[blob], &view->tensor, NULL);
    oh_slot_store(&r->slots[blob], blob, oh_storage_share(view->storage), view->offset,
                  view->place);
}

typedef enum { OVERWRITE, ADD } combination;

/* A smaller `from` is repeated, and a larger one summed. With none, `to` gets zeros. */
static oh_status combine(const recurrence *n, const held *to, combination how, const held *from) {
    oh_device *device = oh_device_of(n->r, to->place);
    const oh_device *source = from ? oh_device_of(n->r, from->place) : device;
    if (!device->computes) return OH_OK;
    if (source != device && !(source->host_memory && device->host_memory))
        return oh_fail(n->r->err, OH_INVALID, "its states and gradients must be on its own device");
    oh_call c = {.device = device, .err = n->r->err};
    if (how == OVERWRITE) oh_run_zero(&c, address_of(to), oh_tensor_bytes(&to->tensor));
    if (from) {
        oh_tensor total = to->tensor, part = from->tensor;
        total.data = address_of(to);
        part.data = address_of(from);
        oh_run_accumulate(&c, &total, &part);
    }
    return c.status;
}

static oh_status allocate(recurrence *n, int blob, oh_tensor tensor, int place, held *made) {
    oh_runner *r = n->r;
    oh_binding binding = {.place = place};
    OH_TRY(oh_check_size(r, &tensor, blob));
    const oh_status status = oh_bind_blob(r, n->node, blob, oh_tensor_bytes(&tensor), &binding);
    oh_slot_describe(&r->slots[blob], &tensor, NULL);
    OH_TRY(status);
    oh_slot_store(&r->slots[blob], blob, binding.storage, binding.offset, place);
    *made = view_of(&r->slots[blob]);
    *OH_PUSH(n->references) = oh_storage_share(made->storage);
    return OH_OK;
}

static oh_status allocate_zeros(recurrence *n, int blob, oh_tensor like, held *made) {
    OH_TRY(allocate(n, blob, like, n->node->gpu, made));
    return combine(n, made, OVERWRITE, NULL);
}

static int forward_input(const recurrence *n, const char *list, int index) {
    return n->node->inputs[n->first_input + oh_node_numbers(n->node, list).items[index]];
}

static oh_status start_state(recurrence *n, const char *name, int input) {
    held initial, state;
    int blob;
    OH_TRY(find(n, name, &blob));
    OH_TRY(hold(n, input, &initial));
    const oh_shape *given = &initial.tensor.shape;
    const int rank = given->rank;
    if (rank < 1 || rank > 3 || (rank > 1 && given->dim[rank - 2] != n->batch))
        return oh_fail(n->r->err, OH_INVALID,
                       "the initial state %s is %s, but must be WIDTH or 1x%" PRId64 "xWIDTH",
                       name_of(n, input), oh_shape_text(given).text, n->batch);
    const int64_t lead = rank == 3 ? given->dim[0] : 1;
    const oh_tensor whole = {n->sequence.tensor.dtype,
                             OH_SHAPE(oh_size_add(n->steps, lead), n->batch, given->dim[rank - 1])};
    OH_TRY(allocate(n, blob, whole, n->node->gpu, &state));
    state = steps_of(state, 0, lead);
    return combine(n, &state, OVERWRITE, &initial);
}

static oh_status add_link(recurrence *n, const char *internal, int external, step_link link) {
    OH_TRY(find(n, oh_renamed(n->node, internal), &link.internal));
    OH_TRY(hold(n, external, &link.external));
    const oh_shape *shape = &link.external.tensor.shape;
    if (!shape->rank || link.offset < 0 || link.window < 1 || link.offset > shape->dim[0] ||
        link.window - 1 > shape->dim[0] - link.offset - n->steps)
        return oh_fail(n->r->err, OH_INVALID, "the link of %s reaches outside %s, which is %s",
                       internal, name_of(n, external), oh_shape_text(shape).text);
    oh_step_memory_share(n->memory, link.internal);
    *OH_PUSH(n->links) = link;
    return OH_OK;
}

static oh_status add_forward_links(recurrence *n) {
    const oh_names internal = oh_node_names(n->node, "link_internal");
    const oh_names external = oh_node_names(n->node, "link_external");
    const oh_numbers offsets = oh_node_numbers(n->node, "link_offset");
    const oh_numbers windows = oh_node_numbers(n->node, "link_window");
    for (int i = 0; i < internal.count; i++) {
        const step_link link = {.offset = offsets.items[i],
                                .window = windows.count ? windows.items[i] : 1};
        int blob;
        OH_TRY(find(n, oh_renamed(n->node, external.items[i]), &blob));
        OH_TRY(add_link(n, internal.items[i], blob, link));
    }
    return OH_OK;
}

static oh_status set_timestep(recurrence *n, int32_t step) {
    oh_runner *r = n->r;
    oh_binding binding = {.place = OH_HOST};
    OH_TRY(oh_bind_blob(r, n->node, n->timestep, sizeof step, &binding));
    oh_slot *slot = &r->slots[n->timestep];
    oh_slot_describe(slot, &(oh_tensor){.dtype = OH_I32, .shape = OH_SHAPE(1), .known = &step},
                     NULL);
    oh_slot_store(slot, n->timestep, binding.storage, binding.offset, OH_HOST);
    if (r->real) memcpy(oh_slot_address(slot), &step, sizeof step);
    return OH_OK;
}

/* An operator that gave a linked blob other memory, as Alias does, has not written the state. */
static oh_status finish_link(const recurrence *n, const step_link *link, int64_t step) {
    const held wanted = steps_of(link->external, step + link->offset, link->window);
    held found;
    OH_TRY(look_at(n, link->internal, &found));
    if (oh_tensor_bytes(&found.tensor) != oh_tensor_bytes(&wanted.tensor))
        return oh_fail(n->r->err, OH_INVALID, "its step makes %s %s, but must make it %s",
                       name_of(n, link->internal), oh_shape_text(&found.tensor.shape).text,
                       oh_shape_text(&wanted.tensor.shape).text);
    return found.storage == wanted.storage ? OH_OK : combine(n, &wanted, OVERWRITE, &found);
}

static oh_status run_step(recurrence *n, int64_t step) {
    oh_runner *r = n->r;
    OH_TRY(set_timestep(n, (int32_t)step));
    for (int index = 0; index < n->of_outputs.count; index++) {
        const accumulation *a = &n->of_outputs.items[index];
        const held total = steps_of(a->total, step + 1, 1), part = steps_of(a->sequence, step, 1);
        OH_TRY(combine(n, &total, ADD, &part));
    }
    for (int i = 0; i < n->links.count; i++) {
        const step_link *link = &n->links.items[i];
        const held window = steps_of(link->external, step + link->offset, link->window);
        show(r, link->internal, &window);
        r->slots[link->internal].owner = link->internal; /* so that it is written where it is */
    }
    for (int at = 0; at < n->net->count; at++) {
        const oh_node *node = n->net->nodes[at];
        const oh_status status = oh_step(r, node);
        if (status != OH_OK)
            return oh_wrap(r->err, status, "%s -> %s in step %" PRId64, node->type,
                           oh_node_output_name(r->graph, node), step);
        oh_storages_release(&r->until_call_ends);
        oh_arena_reset(&r->call_arena);
    }
    for (int i = 0; i < n->links.count; i++) OH_TRY(finish_link(n, &n->links.items[i], step));
    for (int i = 0; i < n->of_parameters.count; i++) {
        const accumulation *a = &n->of_parameters.items[i];
        held part;
        OH_TRY(look_at(n, a->blob, &part));
        if (oh_tensor_count(&part.tensor) != oh_tensor_count(&a->total.tensor))
            return oh_fail(r->err, OH_INVALID, "%s is %s, but its parameter is %s",
                           name_of(n, a->blob), oh_shape_text(&part.tensor.shape).text,
                           oh_shape_text(&a->total.tensor.shape).text);
        OH_TRY(combine(n, &a->total, ADD, &part));
    }
    return OH_OK;
}

static oh_status run_steps(recurrence *n) {
    const bool takes_turns = !oh_step_net(n->node, OH_BACKWARD_STEP);
    const int turns =
        oh_node_int(n->node, "enable_rnn_executor", 0) ? EXECUTOR_WORKSPACES : PLAIN_WORKSPACES;
    oh_step_memory_place_outputs(n->r, n->memory, n->net, !n->backward);
    oh_step_memory_swap_shared(n->r, n->memory);
    oh_status status = OH_OK;
    for (int done = 0; done < n->steps && status == OH_OK; done++) {
        const int step = n->backward ? (int)n->steps - 1 - done : done;
        const int workspace = takes_turns ? step % turns : step;
        oh_step_memory_swap_step(n->r, n->memory, workspace, n->net, n->backward);
        status = run_step(n, step);
        oh_step_memory_swap_step(n->r, n->memory, workspace, n->net, n->backward);
    }
    for (int i = 0; i < n->links.count; i++)
        oh_slot_clear(&n->r->slots[n->links.items[i].internal]);
    oh_step_memory_swap_shared(n->r, n->memory);
    return status;
}

static oh_status show_aliases(recurrence *n) {
    const oh_names sources = oh_node_names(n->node, "alias_src");
    for (int i = 0; i < sources.count; i++) {
        int source, alias;
        held state;
        OH_TRY(find(n, sources.items[i], &source));
        OH_TRY(find(n, oh_node_names(n->node, "alias_dst").items[i], &alias));
        OH_TRY(hold(n, source, &state));
        const int64_t offset = oh_node_numbers(n->node, "alias_offset").items[i];
        const int64_t length = state.tensor.shape.rank ? state.tensor.shape.dim[0] : 0;
        if (offset < -length || offset >= length)
            return oh_fail(n->r->err, OH_INVALID, "the alias %s starts outside its state",
                           name_of(n, alias));
        const int64_t first = offset < 0 ? length + offset : offset;
        state = steps_of(state, first, length - first);
        show(n->r, alias, &state);
    }
    return OH_OK;
}

static oh_status run_forward(recurrence *n) {
    const oh_names states = oh_node_names(n->node, "recurrent_states");
    for (int i = 0; i < states.count; i++)
        OH_TRY(start_state(n, states.items[i], forward_input(n, "initial_recurrent_state_ids", i)));
    OH_TRY(add_forward_links(n));
    const oh_names recomputed = oh_node_names(n->node, "recompute_blobs_on_backward");
    for (int i = 0; i < recomputed.count; i++)
        oh_step_memory_share(n->memory, oh_graph_find(n->r->graph, recomputed.items[i]));
    OH_TRY(run_steps(n));
    return show_aliases(n);
}

/* Each step's gradient of a parameter is a blob of its own, beside the total. */
static oh_status start_parameter_gradients(recurrence *n) {
    const oh_names in_step = oh_node_names(n->node, "param_grads");
    for (int i = 0; i < oh_node_numbers(n->node, "param").count; i++) {
        accumulation a = {.blob = n->node->outputs[1 + i]};
        if (a.blob == OH_NO_BLOB) continue;
        held parameter;
        OH_TRY(look_at(n, forward_input(n, "param", i), &parameter));
        OH_TRY(allocate_zeros(n, a.blob, parameter.tensor, &a.total));
        if (in_step.count) OH_TRY(find(n, oh_renamed(n->node, in_step.items[i]), &a.blob));
        oh_step_memory_share(n->memory, a.blob);
        *OH_PUSH(n->of_parameters) = a;
    }
    return OH_OK;
}

/* What arrives through the state's aliases: for every step, or for the last. */
static oh_status take_output_gradients(recurrence *n, const char *state, const held *total) {
    const oh_numbers outputs = oh_node_numbers(n->node, "outputs_with_grads");
    const int64_t *dim = total->tensor.shape.dim;
    for (int i = 0; i < outputs.count; i++) {
        if (!oh_equal(oh_node_names(n->node, "alias_src").items[outputs.items[i]], state)) continue;
        const int64_t offset = oh_node_numbers(n->node, "alias_offset").items[outputs.items[i]];
        const oh_shape expected = OH_SHAPE(offset < 0 ? 1 : dim[0] - 1, dim[1], dim[2]);
        accumulation a = {.total = *total};
        OH_TRY(hold(n, n->node->inputs[i], &a.sequence));
        if ((offset != 1 && offset != -1) || !oh_shape_equal(&a.sequence.tensor.shape, &expected))
            return oh_fail(n->r->err, OH_INVALID, "%s must be %s, and its alias_offset 1 or -1",
                           name_of(n, n->node->inputs[i]), oh_shape_text(&expected).text);
        const held last = steps_of(*total, dim[0] - 1, 1);
        if (offset < 0)
            OH_TRY(combine(n, &last, ADD, &a.sequence));
        else
            *OH_PUSH(n->of_outputs) = a;
    }
    return OH_OK;
}

static oh_status start_state_gradient(recurrence *n, const char *name, held *total) {
    int state, gradient;
    held values;
    OH_TRY(find(n, name, &state));
    OH_TRY(find(n, oh_state_gradient_name(n->node, name, &n->arena), &gradient));
    OH_TRY(look_at(n, state, &values));
    if (values.tensor.shape.rank != 3 || values.tensor.shape.dim[0] <= n->steps)
        return oh_fail(n->r->err, OH_INVALID, "the state %s is not that of its sequence", name);
    OH_TRY(allocate_zeros(n, gradient, values.tensor, total));
    return take_output_gradients(n, name, total);
}

/* A link that is not to a state's gradient is to the sequence's. */
static oh_status add_backward_links(recurrence *n) {
    const oh_names internal = oh_node_names(n->node, "backward_link_internal");
    const oh_names states = oh_node_names(n->node, "recurrent_states");
    for (int i = 0; i < internal.count; i++) {
        const char *name =
            oh_renamed(n->node, oh_node_names(n->node, "backward_link_external").items[i]);
        int external = n->node->outputs[0];
        for (int k = 0; k < states.count; k++)
            if (oh_equal(name, oh_state_gradient_name(n->node, states.items[k], &n->arena)))
                OH_TRY(find(n, name, &external));
        const int64_t offset = oh_node_numbers(n->node, "backward_link_offset").items[i];
        OH_TRY(
            add_link(n, internal.items[i], external, (step_link){.offset = offset, .window = 1}));
    }
    return OH_OK;
}

/* An initial state for each sequence shares its gradient's memory. One for all gets their sum. */
static oh_status finish_state_gradient(recurrence *n, int index, const held *total) {
    const int output = n->node->outputs[1 + oh_node_numbers(n->node, "param").count + index];
    if (output == OH_NO_BLOB) return OH_OK;
    held initial, first = steps_of(*total, 0, 1), sum;
    OH_TRY(look_at(n, forward_input(n, "initial_recurrent_state_ids", index), &initial));
    if (oh_tensor_count(&initial.tensor) > oh_tensor_count(&total->tensor))
        return oh_fail(n->r->err, OH_INVALID, "an initial state is larger than its whole state");
    if (initial.tensor.shape.rank < 2) {
        OH_TRY(allocate(n, output, initial.tensor, n->node->gpu, &sum));
        return combine(n, &sum, OVERWRITE, &first);
    }
    first.tensor.shape = initial.tensor.shape;
    show(n->r, output, &first);
    return OH_OK;
}

static oh_status run_backward(recurrence *n) {
    const oh_names states = oh_node_names(n->node, "recurrent_states");
    held *totals = oh_arena_alloc(&n->arena, (size_t)states.count + 1, sizeof *totals), of_sequence;
    OH_TRY(start_parameter_gradients(n));
    for (int i = 0; i < states.count; i++)
        OH_TRY(start_state_gradient(n, states.items[i], &totals[i]));
    if (n->node->outputs[0] == OH_NO_BLOB)
        return oh_fail(n->r->err, OH_INVALID, "its first output has no name");
    OH_TRY(allocate_zeros(n, n->node->outputs[0], n->sequence.tensor, &of_sequence));
    OH_TRY(add_forward_links(n));
    OH_TRY(add_backward_links(n));
    OH_TRY(run_steps(n));
    for (int i = 0; i < states.count; i++) OH_TRY(finish_state_gradient(n, i, &totals[i]));
    return OH_OK;
}

static oh_status open_memory(recurrence *n) {
    oh_runner *r = n->r;
    const oh_node *node = n->node;
    const int handle =
        n->backward ? node->inputs[node->input_count - 1] : node->outputs[node->output_count - 1];
    if (handle == OH_NO_BLOB || !(n->memory = oh_step_memory_of(r, handle, !n->backward)))
        return oh_fail(r->err, OH_INVALID, "its last %s must be a RecurrentNetwork's workspaces",
                       n->backward ? "input" : "output");
    oh_slot_clear(&r->slots[handle]);
    oh_slot_describe(&r->slots[handle], &(oh_tensor){.dtype = OH_OPAQUE}, NULL);
    oh_slot_store(&r->slots[handle], handle, NULL, 0, OH_HOST);
    OH_TRY(find(n, oh_node_string(node, "timestep", "timestep"), &n->timestep));
    oh_step_memory_share(n->memory, n->timestep);
    return OH_OK;
}

static oh_status run_recurrence(recurrence *n) {
    oh_runner *r = n->r;
    OH_TRY(oh_check_recurrence(n->node, r->err));
    n->net = oh_step_net(n->node, n->backward ? OH_BACKWARD_STEP : OH_FORWARD_STEP);
    n->first_input = n->backward ? oh_node_numbers(n->node, "outputs_with_grads").count : 0;
    OH_TRY(hold(n, n->node->inputs[n->first_input], &n->sequence));
    const oh_shape *shape = &n->sequence.tensor.shape;
    if (shape->rank < 2 || !oh_shape_count(shape))
        return oh_fail(r->err, OH_INVALID, "its sequence is %s, but must be STEPSxBATCHx...",
                       oh_shape_text(shape).text);
    n->steps = shape->dim[0];
    n->batch = shape->dim[1];
    if (oh_size_mul(n->steps, oh_max(n->net->count, 1)) > OH_MAX_STEP_OPERATORS)
        return oh_fail(r->err, OH_INVALID,
                       "its steps run over %d operators; use a shorter sequence",
                       OH_MAX_STEP_OPERATORS);
    OH_TRY(open_memory(n));
    return n->backward ? run_backward(n) : run_forward(n);
}

oh_status oh_step_recurrent(oh_runner *r, const oh_node *node) {
    if (r->in_recurrence)
        return oh_fail(r->err, OH_UNSUPPORTED, "one RecurrentNetwork in another is not supported");
    recurrence n = {.r = r, .node = node, .backward = oh_is_recurrent_gradient(node)};
    r->in_recurrence = true;
    const oh_status status = run_recurrence(&n);
    r->in_recurrence = false;
    oh_storages_release(&n.references);
    void *const owned[] = {n.references.items, n.links.items, n.of_outputs.items,
                           n.of_parameters.items};
    for (int i = 0; i < OH_COUNT(owned); i++) free(owned[i]);
    oh_arena_free(&n.arena);
    return status;
}
