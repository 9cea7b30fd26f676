#include "ops/loss/totals.h"

oh_loss_parts oh_loss_new_parts(oh_call *c, int64_t terms) {
    const int64_t count = oh_max(oh_ceil_div(terms, LOSS_PART_LENGTH), 1);
    return (oh_loss_parts){oh_run_temp(c, oh_size_mul(count, sizeof(loss_totals))), count};
}

const loss_totals *oh_loss_add_parts(oh_call *c, oh_loss_parts parts) {
    while (parts.count > 1) {
        const oh_loss_parts fewer = oh_loss_new_parts(c, parts.count);
        OH_LAUNCH_COSTLY(c, loss_add_parts, fewer.count, LOSS_PART_LENGTH, .terms = parts.items,
                         .parts = fewer.items, .count = parts.count);
        parts = fewer;
    }
    return parts.items;
}

void oh_loss_write(oh_call *c, int index, const loss_totals *totals, float scale, bool divides) {
    OH_LAUNCH(c, loss_finish, 1, .totals = totals, .loss = c->out[index].data, .scale = scale,
              .divides = divides);
}

oh_status oh_loss_expect_floats(oh_call *c, int input, const char *role, int64_t count) {
    OH_TRY(oh_expect_dtype(c, input, role, c->in[0].dtype));
    return oh_expect_count(c, input, role, count);
}

oh_status oh_loss_expect_alike(oh_call *c, int input, const char *role) {
    OH_TRY(oh_expect_dtype(c, input, role, c->in[0].dtype));
    return oh_expect_shape(c, input, role, c->in[0].shape);
}

oh_status oh_loss_check_scale(oh_call *c) {
    const float scale = oh_loss_scale(c);
    return scale >= 0 ? OH_OK : oh_plan_fail(c, "scale must not be negative, but is %g", scale);
}

oh_status oh_loss_plan_gradient(oh_call *c, int64_t loss_count) {
    OH_TRY(oh_loss_expect_floats(c, c->in_count - 1, "the loss's gradient", loss_count));
    return oh_plan_like_input(c);
}

void oh_loss_plan_buffer(oh_call *c, int64_t count) {
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_size_mul(count, oh_dtype_bytes(c->in[0].dtype)));
}
