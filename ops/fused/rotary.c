/* RotaryEmbedding. Its gradient is the opposite rotation. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/fused/rotary_kernels.h"

enum { X, COSINES, SINES, POSITIONS };

static oh_status plan_tables(oh_call *c, int64_t images, rotary_layout *l) {
    const oh_shape *table = &c->in[COSINES].shape;
    oh_shape expected = OH_SHAPE(table->dim[0] == 1 ? 1 : images, l->rows, l->pairs);
    if (oh_is_set(&c->in[POSITIONS])) {
        OH_TRY(oh_expect_index(c, POSITIONS, "the positions"));
        OH_TRY(oh_expect_shape(c, POSITIONS, "the positions", OH_SHAPE(images, l->rows)));
        expected = OH_SHAPE(table->dim[0], l->pairs);
    }
    for (int i = COSINES; i <= SINES; i++) {
        OH_TRY(oh_expect_dtype(c, i, "each table", l->dtype));
        OH_TRY(oh_expect_shape(c, i, "each table", expected));
    }
    l->table_rows = oh_shape_span(&expected, 0, expected.rank - 1);
    return OH_OK;
}

static oh_status rotary_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, X, "the input"));
    OH_TRY(oh_expect_rank(c, X, "the input", 3, 4));
    const oh_shape *x = &c->in[X].shape;
    rotary_layout *l = oh_plan_state(c, sizeof *l);
    *l = (rotary_layout){.rows = x->dim[x->rank - 2],
                         .heads = x->rank == 4 ? x->dim[1] : oh_node_int(c->node, "num_heads", 0),
                         .size = x->dim[x->rank - 1],
                         .heads_first = x->rank == 4,
                         .interleaved = oh_node_int(c->node, "interleaved", 0),
                         .dtype = c->in[X].dtype,
                         .position_type = c->in[POSITIONS].dtype};
    if (!l->heads_first && (l->heads < 1 || l->size % l->heads))
        return oh_plan_fail(c, "with three axes, num_heads must divide the last, which is %" PRId64,
                            l->size);
    if (!l->heads_first) l->size /= l->heads;
    const int64_t given = oh_node_int(c->node, "rotary_embedding_dim", 0);
    const int64_t turned = given ? given : l->size;
    if (turned < 0 || turned > l->size || turned % 2)
        return oh_plan_fail(c, "it cannot turn %" PRId64 " of a head's %" PRId64 " values in pairs",
                            turned, l->size);
    l->pairs = turned / 2;
    OH_TRY(plan_tables(c, x->dim[0], l));
    /* PyTorch has no kernel for it, and sums x * cos and rotate_half(x) * sin. */
    for (int i = 0; i < 2; i++) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[X]));
    return oh_plan_like_input(c);
}

static void rotary_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, rotary, oh_tensor_count(&c->out[0]), 8, c->in[X].data, c->in[COSINES].data,
                     c->in[SINES].data, c->in[POSITIONS].data, c->out[0].data, oh_variant(c),
                     *(rotary_layout *)c->state);
}

/* A quarter turn takes (a, b) to (-b, a). */
static const oh_case rotary_cases[] = {
    {"halves", .in = {"1x1x1x4 = 1 2 3 4", "1x1x2 = 0 1", "1x1x2 = 1 0"},
     .out = {"1x1x1x4 = -3 2 1 4"}},
    {"neighbours, a part of the head, by position",
     "interleaved=1 rotary_embedding_dim=2 num_heads=1",
     .in = {"1x2x3 = 1 2 3 4 5 6", "2x1 = 1 0", "2x1 = 0 1", "1x2:int64 = 1 0"},
     .out = {"1x2x3 = -2 1 3 4 5 6"}},
    {"any shape", .vary = "b=1..2 h=1..3 l=1..3", .in = {"$bx$hx$lx4", "$bx$lx2", "$bx$lx2"},
     .out = {"$bx$hx$lx4"}},
    {"an odd size", .in = {"1x1x1x3", "1x1x1", "1x1x1"}, .fails = "in pairs"},
};

#define ROTARY_OP(id, type, sign, sentence, ...)                                                   \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(3, 4),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "interleaved num_heads rotary_embedding_dim",                \
                              .buffer_inputs = 1 << COSINES | 1 << SINES,                          \
                              .variant = sign,                                                     \
                              .plan = rotary_plan,                                                 \
                              .run = rotary_run,                                                   \
                              __VA_ARGS__}

ROTARY_OP(rotary_embedding, "RotaryEmbedding", 1,
          "Turns pairs of a head's values by an angle that follows the position.",
          .gradient = "RotaryEmbeddingGradient(G0 I1 I2 I3) -> D0", OH_CASES(rotary_cases));
ROTARY_OP(rotary_embedding_gradient, "RotaryEmbeddingGradient", -1, "Turns dY back.", OH_NO_CASES);
