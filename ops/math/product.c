#include "ops/math/product.h"

#include "ops/math/binary.h"
#include "ops/math/product_kernels.h"

oh_status oh_product_sizes(oh_call *c, oh_product *p, int64_t a_rows, int64_t a_columns,
                           int64_t b_rows, int64_t b_columns) {
    p->m = p->transpose_a ? a_columns : a_rows;
    p->k = p->transpose_a ? a_rows : a_columns;
    p->n = p->transpose_b ? b_rows : b_columns;
    const int64_t b_k = p->transpose_b ? b_columns : b_rows;
    if (p->k == b_k) return OH_OK;
    return oh_plan_fail(c,
                        "the input has %" PRId64 " features, but the second matrix takes %" PRId64
                        "; the net may need an input of a fixed size",
                        p->k, b_k);
}

/* A batch that shares one B is a single taller product. */
static oh_product folded(const oh_product *p) {
    oh_product taller = *p;
    if (p->transpose_a || oh_shape_count(&p->b_batch) != 1) return taller;
    taller.m *= oh_shape_count(&p->batch);
    taller.batch = taller.a_batch = taller.b_batch = OH_SCALAR;
    return taller;
}

enum { A, B, Y };

/* `role` says which of the three tensors the product's first, second and result are. */
static void run_batch(oh_call *c, const oh_product *p, oh_gemm gemm, const int role[3]) {
    const math_walk walk =
        oh_walk_over(&p->batch, OH_ALL_AXES, &p->a_batch, &p->b_batch, &p->batch);
    const int64_t size[] = {p->m * p->k, p->k * p->n, p->m * p->n};
    if (walk.rank == 1 && walk.count && walk.stride[role[2]][0]) {
        gemm.batch = walk.count;
        gemm.stride_a = walk.stride[role[0]][0] * size[role[0]];
        gemm.stride_b = walk.stride[role[1]][0] * size[role[1]];
        gemm.stride_c = size[role[2]];
        oh_run_gemm(c, gemm);
        return;
    }
    for (int64_t i = 0; i < walk.count && gemm.a && gemm.b; i++) {
        const math_offsets o = math_walk_at(&walk, i);
        oh_gemm one = gemm;
        one.a += o.at[role[0]] * size[role[0]];
        one.b += o.at[role[1]] * size[role[1]];
        one.c += o.at[role[2]] * size[role[2]];
        oh_run_gemm(c, one);
    }
}

void oh_run_product(oh_call *c, const oh_product *product, const float *a, const float *b,
                    const oh_tensor *bias, float beta, const oh_tensor *y) {
    const oh_product p = folded(product);
    const bool biased = bias && bias->data;
    const oh_shape rows = OH_SHAPE(oh_shape_count(&p.batch) * p.m, p.n);
    if (biased)
        OH_LAUNCH(c, spread_bias, oh_tensor_count(y), .bias = bias->data, .y = y->data,
                  .factor = beta, .walk = oh_walk_over(&rows, OH_ALL_AXES, &bias->shape, 0, 0));
    else if (!p.k)
        oh_run_zero(c, y->data, oh_tensor_bytes(y));
    if (p.k && y->data)
        run_batch(
            c, &p,
            (oh_gemm){a, b, y->data, p.transpose_a, p.transpose_b, p.m, p.n, p.k, p.alpha, biased},
            (const int[]){A, B, Y});
}

void oh_run_product_gradient(oh_call *c, const oh_product *product, const float *a, const float *b,
                             const float *dy, const oh_tensor *da, const oh_tensor *db) {
    const oh_product p = folded(product);
    const bool ta = p.transpose_a, tb = p.transpose_b;
    oh_run_zero(c, da->data, oh_tensor_bytes(da));
    oh_run_zero(c, db->data, oh_tensor_bytes(db));
    if (!dy) return;
    if (da->data && ta)
        run_batch(c, &p, (oh_gemm){b, dy, da->data, tb, true, p.k, p.m, p.n, p.alpha, 1},
                  (const int[]){B, Y, A});
    else if (da->data)
        run_batch(c, &p, (oh_gemm){dy, b, da->data, false, !tb, p.m, p.k, p.n, p.alpha, 1},
                  (const int[]){Y, B, A});
    if (db->data && tb)
        run_batch(c, &p, (oh_gemm){dy, a, db->data, true, ta, p.n, p.k, p.m, p.alpha, 1},
                  (const int[]){Y, A, B});
    else if (db->data)
        run_batch(c, &p, (oh_gemm){a, dy, db->data, !ta, false, p.k, p.n, p.m, p.alpha, 1},
                  (const int[]){A, Y, B});
}

void oh_run_bias_gradient(oh_call *c, const oh_product *p, const oh_tensor *dy,
                          const oh_shape *aligned, float beta, const oh_tensor *dbias) {
    const oh_tensor bias = {.shape = *aligned};
    const oh_tensor rows = {dy->dtype, OH_SHAPE(oh_shape_count(&p->batch) * p->m, p->n), dy->data};
    oh_run_binary_gradient(c, BINARY_ADD, &bias, &bias, false, &rows, beta, dbias);
}
