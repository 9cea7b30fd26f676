#include "ops/fused/attention_layout.h"

#include "ops/fused/attention.h"

attention_strides oh_attention_dense(int64_t heads, int64_t rows, int64_t length) {
    const int64_t head = oh_size_mul(rows, length);
    return (attention_strides){oh_size_mul(heads, head), head, length, 1};
}

attention_strides oh_attention_interleaved(int64_t heads, int64_t rows, int64_t length) {
    const int64_t row = oh_size_mul(heads, length);
    return (attention_strides){oh_size_mul(rows, row), length, row, 1};
}

oh_status oh_attention_plan_order(oh_call *c, attention_layout *l, oh_shape *y) {
    const int64_t *perm;
    const int count = oh_node_ints(c->node, "perm", &perm);
    if (count <= 0) return OH_OK;
    if (y->rank != 4 || !oh_attention_takes_perm(perm, count))
        return oh_plan_fail(c, "perm needs four axes, and must be 0,2,1,3 or 2,0,1,3");
    l->y = oh_attention_interleaved(l->heads, l->rows, l->width);
    if (perm[0]) {
        l->y.image = l->y.row;
        l->y.row = oh_size_mul(y->dim[0], l->y.image);
    }
    *y = OH_SHAPE(y->dim[perm[0]], y->dim[perm[1]], l->heads, l->width);
    return OH_OK;
}

oh_status oh_attention_plan_mask(oh_call *c, const oh_tensor *mask, oh_shape scores,
                                 attention_layout *l) {
    l->mask_keys = l->keys;
    if (!oh_is_set(mask)) return OH_OK;
    l->mask_is_bool = mask->dtype == OH_BOOL;
    if (!l->mask_is_bool && !oh_dtype_is_float(mask->dtype))
        return oh_plan_fail(c, "the mask must be bool or a float tensor, but is %s",
                            oh_dtype_name(mask->dtype));
    const int last = scores.rank - 1;
    const int64_t length = mask->shape.rank ? mask->shape.dim[mask->shape.rank - 1] : 1;
    l->mask_step = length != 1;
    /* Keys past the end of a short mask are hidden. */
    if (l->mask_step) scores.dim[last] = l->mask_keys = oh_min(length, l->keys);
    oh_shape masked = scores;
    OH_TRY(oh_broadcast_into(c, &masked, &mask->shape));
    if (!oh_shape_equal(&masked, &scores))
        return oh_plan_fail(c, "the mask is larger than the scores");
    if (oh_shape_count(&scores) <= OH_SIZE_LIMIT)
        l->mask_walk = oh_walk_over(&scores, (1u << last) - 1, &mask->shape, NULL, NULL);
    return OH_OK;
}
