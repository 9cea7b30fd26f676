/* ONNX's Loop. As in Python, the values of one trip live until it ends, and the results of all
 * trips until they are stacked. */
#include <stdlib.h>

#include "harness/op/element.h"
#include "harness/run/state.h"

/* The loop's inputs and its body's. The body's outputs lack the first, and the loop's both. */
enum { TRIPS, CONDITION, CARRIED };

/* Operators that the loops of one predicted iteration run: before they leave out trips that repeat,
 * and at all. */
enum { EXACT_STEPS = 100000, MOST_PREDICTED_STEPS = 2000000 };
enum { MOST_TRIPS = 1 << 24 };

typedef OH_VECTOR(oh_slot) slots;

typedef struct {
    oh_runner *r;
    const oh_node *node;
    const oh_subnet *body;
    int carried, stacked; /* how many outputs there are of each kind */
    oh_slot *state;       /* the body's next inputs */
    slots *pieces;        /* for each stacked output */
    int64_t trips, limit; /* the limit is INT64_MAX if nothing gives one */
    bool follows_data;    /* and there is none, so a prediction cannot tell when it ends */
    bool steady;          /* the last trip gave the shapes of the one before */
} loop;

static void share(oh_slot *to, int blob, const oh_slot *from) {
    oh_slot_describe(to, &from->planned, from->actual);
    oh_slot_store(to, blob, oh_storage_share(from->storage), from->offset, from->place);
}

static bool computes(const loop *l) {
    return oh_device_of(l->r, l->node->gpu)->computes;
}

static oh_status set_scalar(loop *l, oh_slot *slot, oh_dtype dtype, int64_t value) {
    int64_t bits = 0;
    oh_store_int(&bits, dtype, 0, value);
    const oh_tensor tensor = {.dtype = dtype, .known = &bits};
    const oh_owner owner = {OH_KIND_ACTIVATION, OH_NO_BLOB, l->node};
    oh_storage *storage = NULL;
    OH_TRY(oh_take(l->r, OH_HOST, sizeof bits, owner, &storage));
    oh_slot_describe(slot, &tensor, NULL);
    oh_slot_store(slot, OH_NO_BLOB, storage, 0, OH_HOST);
    if (oh_device_of(l->r, OH_HOST)->computes) memcpy(oh_slot_address(slot), &bits, sizeof bits);
    return OH_OK;
}

/* Leaves `*value` alone if the blob is absent, or if its value depends on data that is. */
static oh_status read_scalar(loop *l, int blob, const char *role, int64_t *value) {
    if (blob == OH_NO_BLOB) return OH_OK;
    oh_runner *r = l->r;
    oh_tensor tensor = *oh_slot_tensor(&r->slots[blob]);
    if (oh_tensor_count(&tensor) != 1 || tensor.dtype < OH_I8 || tensor.dtype > OH_BOOL)
        return oh_fail(r->err, OH_INVALID, "%s must be one integer or bool", role);
    const void *bits = tensor.known;
    if (!bits && oh_device_of(r, r->slots[blob].place)->computes) {
        OH_TRY(oh_runner_read(r, blob, &r->call_arena, &tensor, r->err));
        bits = tensor.data;
    }
    if (bits) *value = oh_load_int(bits, tensor.dtype, 0);
    l->follows_data |= !bits;
    return OH_OK;
}

static oh_status drop_outputs(oh_node *node, void *runner) {
    oh_runner *r = runner;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != OH_NO_BLOB) oh_storage_release(&r->slots[node->outputs[i]].storage);
    return OH_OK;
}

static bool same_shape(const oh_slot *a, const oh_slot *b) {
    const oh_tensor *first = oh_slot_tensor(a), *second = oh_slot_tensor(b);
    return first->dtype == second->dtype && oh_shape_equal(&first->shape, &second->shape);
}

static oh_status keep_results(loop *l) {
    l->steady = l->trips > 0;
    for (int i = 0; i < l->body->output_count; i++) {
        const int blob = l->body->outputs[i], stack = i - 1 - l->carried;
        const oh_slot *result = &l->r->slots[blob];
        if (!oh_is_set(&result->planned))
            return oh_fail(l->r->err, OH_INVALID, "its body does not write output %d", i);
        oh_slot *to = stack < 0 ? &l->state[CONDITION + i] : OH_PUSH(l->pieces[stack]);
        if (stack < 0) l->steady &= same_shape(to, result);
        share(to, blob, result);
        if (stack >= 0 && !same_shape(to, l->pieces[stack].items))
            return oh_fail(l->r->err, OH_INVALID, "%s changes its shape, so it cannot be stacked",
                           oh_graph_name(l->r->graph, blob));
    }
    return OH_OK;
}

static oh_status run_trip(loop *l, int64_t *goes_on) {
    oh_runner *r = l->r;
    const oh_subnet *body = l->body;
    OH_TRY(set_scalar(l, &l->state[TRIPS], OH_I64, l->trips));
    for (int i = 0; i < CARRIED + l->carried; i++) {
        const int blob = body->nodes[0]->outputs[i];
        if (blob != OH_NO_BLOB) share(&r->slots[blob], blob, &l->state[i]);
    }
    for (int i = 1; i < body->count; i++) {
        const oh_status status = oh_step(r, body->nodes[i]);
        if (status != OH_OK)
            return oh_wrap(r->err, status, "%s -> %s in trip %" PRId64, body->nodes[i]->type,
                           oh_node_output_name(r->graph, body->nodes[i]), l->trips);
        oh_storages_release(&r->until_call_ends);
    }
    OH_TRY(keep_results(l));
    /* A loop without a condition ignores its body's. */
    if (l->node->inputs[CONDITION] != OH_NO_BLOB)
        OH_TRY(read_scalar(l, body->outputs[0], "its body's condition", goes_on));
    oh_nodes_visit(body->nodes, body->count, drop_outputs, r);
    oh_arena_reset(&r->call_arena);
    r->loop_steps += body->count;
    l->trips++;
    return OH_OK;
}

/* --input ends the loop at the length of a stacked output, or the size of one that grows. */
static bool apply_given_shapes(loop *l) {
    bool any = false;
    for (int i = 0; i < l->node->output_count; i++) {
        const oh_constant *given = oh_given_shape(l->r, l->node->outputs[i]);
        if (!given || !given->shape.rank) continue;
        any = true;
        if (i >= l->carried)
            l->limit = oh_min(l->limit, given->shape.dim[0]);
        else if (l->trips && !l->steady &&
                 oh_tensor_count(&l->state[CARRIED + i].planned) >= oh_shape_count(&given->shape))
            l->limit = l->trips;
    }
    return any;
}

static oh_status refuse_endless(const loop *l) {
    const int output = l->node->outputs[l->stacked ? l->node->output_count - 1 : 0];
    return oh_fail(l->r->err, OH_INVALID,
                   "its memory grows with each trip, and after %" PRId64
                   " it has not ended; give the final size of an output that grows, as in "
                   "--input %.200s=SHAPE",
                   l->trips, oh_graph_name(l->r->graph, output));
}

static oh_status check_work(const loop *l) {
    if (computes(l) && l->trips >= MOST_TRIPS)
        return oh_fail(l->r->err, OH_INVALID, "it has not ended after %d trips", MOST_TRIPS);
    if (!computes(l) && l->r->loop_steps >= MOST_PREDICTED_STEPS)
        return oh_fail(l->r->err, OH_INVALID,
                       "loops may run at most %d operators in an iteration; make fewer trips",
                       MOST_PREDICTED_STEPS);
    return OH_OK;
}

/* A prediction leaves out trips that would repeat the last one. */
static oh_status skip_trips(loop *l) {
    if (l->limit > MOST_TRIPS && l->stacked) return refuse_endless(l);
    if (l->stacked) l->trips = l->limit;
    for (int i = 0; i < l->carried; i++) {
        oh_tensor unknown = l->state[CARRIED + i].planned;
        unknown.known = NULL;
        oh_slot_describe(&l->state[CARRIED + i], &unknown, NULL);
    }
    oh_notes_add(l->r->env.assumptions, "A Loop's later trips take what its earlier ones do.");
    return OH_OK;
}

static oh_status run_trips(loop *l) {
    oh_runner *r = l->r;
    int64_t goes_on = true;
    OH_TRY(read_scalar(l, l->node->inputs[TRIPS], "its trip count", &l->limit));
    OH_TRY(read_scalar(l, l->node->inputs[CONDITION], "its condition", &goes_on));
    for (bool sized = apply_given_shapes(l); goes_on && l->trips < l->limit;
         sized = apply_given_shapes(l)) {
        OH_TRY(check_work(l));
        const bool spent = !computes(l) && r->loop_steps >= EXACT_STEPS;
        if (l->steady && (spent || l->follows_data)) {
            OH_TRY(skip_trips(l));
            break;
        }
        if (l->follows_data && l->trips > 1 && l->limit > MOST_TRIPS && !sized)
            return refuse_endless(l);
        OH_TRY(run_trip(l, &goes_on));
    }
    if (l->follows_data)
        oh_notes_add(r->env.assumptions, "A Loop depends on data, so it makes all the trips that "
                                         "its trip count or --input allows.");
    return OH_OK;
}

static oh_status copy_pieces(loop *l, const slots *pieces, int blob, char *to) {
    oh_runner *r = l->r;
    oh_device *device = oh_device_of(r, l->node->gpu);
    for (int i = 0; i < pieces->count; i++) {
        oh_tensor piece;
        share(&r->slots[blob], blob, &pieces->items[i]);
        OH_TRY(oh_runner_read(r, blob, &r->call_arena, &piece, r->err));
        const int64_t bytes = oh_tensor_bytes(&piece);
        if (piece.data)
            OH_TRY(device->copy(device, to + i * bytes, piece.data, bytes, OH_TO_DEVICE, r->err));
        oh_arena_reset(&r->call_arena);
    }
    return OH_OK;
}

/* Without a trip, nothing tells a piece's shape. */
static oh_status stack(loop *l, const slots *pieces, int blob) {
    oh_runner *r = l->r;
    const oh_tensor piece = pieces->count ? *oh_slot_tensor(pieces->items) : (oh_tensor){OH_F32};
    if (piece.shape.rank == OH_MAX_RANK || oh_dtype_is_narrow(piece.dtype))
        return oh_fail(r->err, OH_UNSUPPORTED, "it cannot stack %s tensors of rank %d",
                       oh_dtype_name(piece.dtype), piece.shape.rank);
    oh_tensor whole = {piece.dtype, {piece.shape.rank + 1, {l->trips}}};
    memcpy(whole.shape.dim + 1, piece.shape.dim, piece.shape.rank * sizeof(int64_t));
    OH_TRY(oh_check_size(r, &whole, blob));
    /* The pieces of the trips that were left out. */
    OH_TRY(oh_take(r, l->node->gpu, oh_tensor_bytes(&piece) * (l->trips - pieces->count),
                   (oh_owner){OH_KIND_ACTIVATION, blob, l->node}, OH_PUSH(r->until_call_ends)));
    oh_binding to = {.place = l->node->gpu};
    OH_TRY(oh_bind_blob(r, l->node, blob, oh_tensor_bytes(&whole), &to));
    const oh_status status =
        to.storage && computes(l)
            ? copy_pieces(l, pieces, blob, (char *)to.storage->block->address + to.offset)
            : OH_OK;
    oh_slot_describe(&r->slots[blob], &whole, NULL);
    oh_slot_store(&r->slots[blob], blob, to.storage, to.offset, to.place);
    return status;
}

static oh_status run_loop(loop *l) {
    oh_runner *r = l->r;
    const oh_node *node = l->node;
    OH_TRY(set_scalar(l, &l->state[CONDITION], OH_BOOL, true));
    for (int i = CARRIED; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || !oh_is_set(&r->slots[node->inputs[i]].planned))
            return oh_fail(r->err, OH_INVALID, "input %d holds nothing", i);
        share(&l->state[i], node->inputs[i], &r->slots[node->inputs[i]]);
    }
    OH_TRY(run_trips(l));
    for (int i = 0; i < node->output_count; i++) {
        const int blob = node->outputs[i];
        if (blob == OH_NO_BLOB) continue;
        if (i < l->carried)
            share(&r->slots[blob], blob, &l->state[CARRIED + i]);
        else
            OH_TRY(stack(l, &l->pieces[i - l->carried], blob));
    }
    return OH_OK;
}

static bool matches(const oh_node *node, const oh_subnet *body) {
    if (!body || !body->count || node->input_count < CARRIED ||
        !oh_equal(body->nodes[0]->type, OH_BODY_INPUTS) ||
        body->nodes[0]->output_count != node->input_count)
        return false;
    for (int i = 0; i < body->output_count; i++)
        if (body->outputs[i] == OH_NO_BLOB) return false;
    return body->output_count > node->output_count && body->output_count >= node->input_count - 1;
}

oh_status oh_step_loop(oh_runner *r, const oh_node *node) {
    const oh_arg *arg = oh_node_arg(node, "body");
    const oh_subnet *body = arg && arg->type == OH_ARG_NET ? arg->net : NULL;
    if (!matches(node, body))
        return oh_fail(r->err, OH_INVALID,
                       "it needs a body with as many inputs as its own, and one more output");
    const int carried = node->input_count - CARRIED, stacked = body->output_count - 1 - carried;
    loop l = {.r = r,
              .node = node,
              .body = body,
              .carried = carried,
              .stacked = stacked,
              .state = oh_alloc((size_t)node->input_count, sizeof(oh_slot)),
              .pieces = oh_alloc((size_t)stacked + 1, sizeof(slots)),
              .limit = INT64_MAX};
    const oh_status status = run_loop(&l);
    for (int i = 0; i < node->input_count; i++) oh_slot_clear(&l.state[i]);
    for (int i = 0; i < stacked; i++) {
        for (int j = 0; j < l.pieces[i].count; j++) oh_slot_clear(&l.pieces[i].items[j]);
        free(l.pieces[i].items);
    }
    free(l.state);
    free(l.pieces);
    return status;
}
