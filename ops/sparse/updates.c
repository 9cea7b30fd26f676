/* Caffe2's updates of some rows of a table. */
#include "ops/sparse/updates_kernels.h"
#include "ops/tensor/common.h"

static oh_status check_role(oh_call *c, int i, char role, const update_layout *l) {
    switch (role) {
    case 'i': return OH_OK;
    case 'n':
        OH_TRY(oh_expect_dtype(c, i, "the iteration", OH_I64));
        return oh_expect_count(c, i, "the iteration", 1);
    case 'g':
        if (oh_tensor_count(&c->in[i]) == oh_size_mul(l->rows, l->columns)) break;
        return oh_plan_fail(c, "%" PRId64 " indices need as many rows of %" PRId64 ", not %s",
                            l->rows, l->columns, oh_shape_text(&c->in[i].shape).text);
    case 'm':
        OH_TRY(oh_expect_count(c, i, "each moment", oh_size_mul(l->table_rows, l->columns)));
        break;
    case 'o': OH_TRY(oh_expect_count(c, i, "the moment", l->table_rows)); break;
    case 'r': OH_TRY(oh_expect_count(c, i, "each factor", 1)); break;
    default: break;
    }
    return c->node->op->flags & OH_OP_FLOAT32 ? oh_expect_float(c, i, "each tensor") : OH_OK;
}

/* `roles` has a letter for each input, and its last two repeat: t the table, m a moment like it,
 * o a moment with one value for each row, i the indices, g their rows, r a factor, n the iteration.
 * Output k is like input k. */
static oh_status plan_update(oh_call *c, const char *roles) {
    const int table = (int)strcspn(roles, "t"), indices = (int)strcspn(roles, "i");
    const int listed = (int)strlen(roles);
    const oh_shape *shape = &c->in[table].shape;
    OH_TRY(oh_expect_rank(c, table, "the table", 1, OH_MAX_RANK));
    OH_TRY(oh_expect_index(c, indices, "the indices"));
    update_layout *l = oh_plan_state(c, sizeof *l);
    *l = (update_layout){.rows = oh_tensor_count(&c->in[indices]),
                         .columns = oh_shape_span(shape, 1, shape->rank),
                         .table_rows = shape->dim[0],
                         .index_type = c->in[indices].dtype};
    for (int i = 0; i < c->in_count; i++)
        OH_TRY(check_role(c, i, roles[i < listed ? i : listed - 2 + (i - listed) % 2], l));
    for (int i = 0; i < c->out_count; i++) {
        if (!oh_wants_output(c, i)) return oh_plan_fail(c, "output %d has no name", i);
        oh_plan_like(c, i, i);
    }
    return OH_OK;
}

/* Nothing is copied where the output is the input, as Caffe2 demands. */
static void *updated(oh_call *c, int output, int input) {
    oh_run_copy(c, c->out[output].data, c->in[input].data, oh_tensor_bytes(&c->out[output]),
                OH_WITHIN_DEVICE);
    return c->out[output].data;
}

#define LAUNCH_BY_COLUMN(c, kernel, l, ...)                                                        \
    OH_LAUNCH_COSTLY(c, kernel, (l)->rows ? (l)->columns : 0, (l)->rows, __VA_ARGS__)

#define UPDATE_OP(id, type, sentence, ...)                                                         \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_CAFFE2,                                            \
                              .plan = id##_plan,                                                   \
                              .run = id##_run,                                                     \
                              OH_CASES(id##_cases),                                                \
                              __VA_ARGS__}

static oh_status scatter_weighted_sum_plan(oh_call *c) {
    if (c->in_count % 2 == 0) return oh_plan_fail(c, "each tensor needs a weight");
    return plan_update(c, "trigr");
}

static void scatter_weighted_sum_run(oh_call *c) {
    const update_layout *l = c->state;
    float *table = updated(c, 0, 0);
    LAUNCH_BY_COLUMN(c, scale_picked_rows, l, c->in[2].data, c->in[1].data, table, *l);
    for (int i = 3; i < c->in_count; i += 2)
        LAUNCH_BY_COLUMN(c, add_to_picked_rows, l, c->in[2].data, c->in[i].data, c->in[i + 1].data,
                         table, *l);
}

static const oh_case scatter_weighted_sum_cases[] = {
    {"a row twice", .in = {"2x2 = 1 2 3 4", "1 = 1", "2:int32 = 1 1", "2x2 = 1 1 2 3", "1 = -2"},
     .out = {"2x2 = 1 2 -3 -4"}},
    {"too few rows", .in = {"2x2", "1", "2:int32", "1x2", "1"}, .fails = "2 indices need"},
};
UPDATE_OP(scatter_weighted_sum, "ScatterWeightedSum",
          "WeightedSum on the rows that the indices pick: sparse SGD.", OH_INPUTS(5, OH_MANY),
          OH_OUTPUTS(1, 1), .in_place = "0:0", .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32);

static oh_status scatter_assign_plan(oh_call *c) {
    OH_TRY(oh_expect_dtype(c, 2, "the rows", c->in[0].dtype));
    return plan_update(c, "tig");
}

static void scatter_assign_run(oh_call *c) {
    const update_layout *l = c->state;
    LAUNCH_BY_COLUMN(c, set_picked_rows, l, c->in[1].data, c->in[2].data, updated(c, 0, 0), *l,
                     oh_dtype_bytes(c->in[0].dtype));
}

static const oh_case scatter_assign_cases[] = {
    {"one row", .in = {"2x2:int32 = 1 2 3 4", "1:int64 = 0", "1x2:int32 = 7 8"},
     .out = {"2x2:int32 = 7 8 3 4"}},
};
UPDATE_OP(scatter_assign, "ScatterAssign", "Overwrites the rows that the indices pick.",
          OH_INPUTS(3, 3), OH_OUTPUTS(1, 1), .in_place = "0:0");

/* The last two are DLRM's, which Caffe2 ignores. */
#define ADAGRAD_FIELDS                                                                             \
    OH_INPUTS(5, 5), OH_OUTPUTS(2, 2),                                                             \
        .args = "epsilon decay weight_decay counter_halflife decay_ weight_decay_",                \
        .in_place = "0:0 1:1", .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,                           \
        .state_inputs = 1 << 1 | 1 << 4

static oh_status plan_adagrad(oh_call *c, const char *roles) {
    if (oh_node_float(c->node, "decay", 1) != 1)
        return oh_plan_fail(c, "decay must be 1, as Caffe2 has no other for sparse gradients");
    return plan_update(c, roles);
}

static oh_status sparse_adagrad_plan(oh_call *c) {
    return plan_adagrad(c, "tmigr");
}

static void sparse_adagrad_run(oh_call *c) {
    const update_layout *l = c->state;
    LAUNCH_BY_COLUMN(c, sparse_adagrad_step, l, c->in[2].data, c->in[3].data, c->in[4].data,
                     updated(c, 0, 0), updated(c, 1, 1), *l,
                     oh_node_float(c->node, "epsilon", 1e-5f),
                     oh_node_float(c->node, "weight_decay", 0));
}

static const oh_case sparse_adagrad_cases[] = {
    {"one row", "epsilon=0.0",
     .in = {"2x1 = 5 1", "2x1 = 0 16", "1:int32 = 1", "1x1 = 3", "1 = -0.5"},
     .out = {"2x1 = 5 0.7", "2x1 = 0 25"}},
};
UPDATE_OP(sparse_adagrad, "SparseAdagrad", "Adagrad on the rows that the indices pick.",
          ADAGRAD_FIELDS);

static oh_status row_wise_sparse_adagrad_plan(oh_call *c) {
    return plan_adagrad(c, "toigr");
}

static void row_wise_sparse_adagrad_run(oh_call *c) {
    const update_layout *l = c->state;
    const int64_t shares = oh_min(l->rows, l->columns); /* so that searching costs no more */
    OH_LAUNCH_COSTLY(c, row_wise_adagrad_step, shares, l->rows, c->in[2].data, c->in[3].data,
                     c->in[4].data, updated(c, 0, 0), updated(c, 1, 1), *l, shares,
                     oh_node_float(c->node, "epsilon", 1e-5f),
                     oh_node_float(c->node, "weight_decay", 0));
}

static const oh_case row_wise_sparse_adagrad_cases[] = {
    {"one row", "epsilon=0.0",
     .in = {"2x2 = 1 2 3 4", "2 = 0 11", "1:int32 = 1", "1x2 = 1 3", "1 = -4"},
     .out = {"2x2 = 1 2 2 1", "2 = 0 16"}},
};
UPDATE_OP(row_wise_sparse_adagrad, "RowWiseSparseAdagrad",
          "SparseAdagrad with one mean square for each row.", ADAGRAD_FIELDS);

static oh_status sparse_adam_plan(oh_call *c) {
    if (oh_node_int(c->node, "enableRAdam", 0))
        return oh_plan_fail(c, "enableRAdam is not supported; it changes no size, so set it to 0");
    return plan_update(c, "tmmigrn");
}

static void sparse_adam_run(oh_call *c) {
    const update_layout *l = c->state;
    LAUNCH_BY_COLUMN(c, sparse_adam_step, l, c->in[3].data, c->in[4].data, c->in[5].data,
                     c->in[6].data, updated(c, 0, 0), updated(c, 1, 1), updated(c, 2, 2), *l,
                     oh_node_float(c->node, "beta1", 0.9f), oh_node_float(c->node, "beta2", 0.999f),
                     oh_node_float(c->node, "epsilon", 1e-5f));
}

static const oh_case sparse_adam_cases[] = {
    {"the first step is the rate", "epsilon=0.0",
     .in = {"2 = 1 5", "2 = 0 0", "2 = 0 0", "1:int32 = 0", "1 = 3", "1 = -0.1", "1:int64 = 0"},
     .out = {"2 = 0.9 5", "2 = 0.3 0", "2 = 0.009 0"}},
};
UPDATE_OP(sparse_adam, "SparseAdam", "Adam on the rows that the indices pick.", OH_INPUTS(7, 7),
          OH_OUTPUTS(3, 3), .args = "beta1 beta2 epsilon enableRAdam", .in_place = "0:0 1:1 2:2",
          .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
          .state_inputs = 1 << 1 | 1 << 2 | 1 << 5 | 1 << 6);

static oh_status sparse_momentum_sgd_update_plan(oh_call *c) {
    OH_TRY(plan_update(c, "gmrti"));
    oh_plan_like(c, 2, 3);
    return OH_OK;
}

static void sparse_momentum_sgd_update_run(oh_call *c) {
    const update_layout *l = c->state;
    LAUNCH_BY_COLUMN(c, sparse_momentum_step, l, c->in[4].data, c->in[2].data, updated(c, 0, 0),
                     updated(c, 1, 1), updated(c, 2, 3), *l, oh_node_float(c->node, "momentum", 0),
                     oh_node_int(c->node, "nesterov", 0));
}

static const oh_case sparse_momentum_sgd_update_cases[] = {
    {"one row", "momentum=0.5",
     .in = {"1x1 = 2", "2x1 = 9 4", "1 = 0.5", "2x1 = 7 8", "1:int32 = 1"},
     .out = {"1x1 = 3", "2x1 = 9 3", "2x1 = 7 5"}},
};
UPDATE_OP(sparse_momentum_sgd_update, "SparseMomentumSGDUpdate",
          "MomentumSGDUpdate on the rows that the indices pick.", OH_INPUTS(5, 5), OH_OUTPUTS(3, 3),
          .args = "momentum nesterov", .in_place = "0:0 1:1 3:2",
          .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32, .state_inputs = 1 << 1 | 1 << 2);
