#include "ops/detect/rows.h"

#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/detect/select_kernels.h"

static int64_t row_length(const oh_tensor *tensor) {
    return oh_shape_span(&tensor->shape, 1, tensor->shape.rank);
}

oh_status oh_rows_expect(oh_call *c, int input, const char *role) {
    OH_TRY(oh_expect_rank(c, input, role, 1, OH_MAX_RANK));
    return oh_expect_float(c, input, role);
}

void oh_rows_plan(oh_call *c, int input, int64_t rows) {
    oh_shape shape = c->in[input].shape;
    shape.dim[0] = rows;
    oh_plan_output(c, 0, c->in[input].dtype, shape);
}

oh_status oh_rows_given(oh_call *c, int outputs, int64_t *rows) {
    for (int i = 0; i < c->out_count; i++) {
        if (!c->given[i]) continue;
        if (i >= outputs)
            return oh_plan_fail(c, "--input can give only its first %d outputs", outputs);
        *rows = oh_plan_bounded(c, i, 0, *rows);
    }
    return OH_OK;
}

void oh_rows_take(oh_call *c, const int32_t *rows) {
    OH_LAUNCH(c, detect_take_rows, oh_tensor_count(&c->out[0]), .x = c->in[0].data, .rows = rows,
              .y = c->out[0].data, .x_rows = c->in[0].shape.dim[0],
              .columns = row_length(&c->in[0]));
}

void oh_rows_return(oh_call *c, const oh_tensor *dy, const int32_t *rows) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, detect_return_rows, oh_tensor_count(dy), .dy = dy->data, .rows = rows,
              .dx = c->out[0].data, .x_rows = c->out[0].shape.dim[0], .columns = row_length(dy));
}
