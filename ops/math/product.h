/* Matrix products with broadcast batch axes, and their gradients. */
#pragma once

#include "ops/math/broadcast.h"

/* Y = alpha * op(A) * op(B), where op(A) is m x k and op(B) is k x n. */
typedef struct {
    int64_t m, n, k;
    bool transpose_a, transpose_b;
    float alpha;
    oh_shape batch, a_batch, b_batch;
} oh_product;

/* Sets m, n and k from the matrices as they are stored. */
oh_status oh_product_sizes(oh_call *c, oh_product *p, int64_t a_rows, int64_t a_columns,
                           int64_t b_rows, int64_t b_columns);
/* With `bias`, which broadcasts to m x n, Y also gets beta * bias. */
void oh_run_product(oh_call *c, const oh_product *p, const float *a, const float *b,
                    const oh_tensor *bias, float beta, const oh_tensor *y);
/* Writes those of `da` and `db` that have memory. */
void oh_run_product_gradient(oh_call *c, const oh_product *p, const float *a, const float *b,
                             const float *dy, const oh_tensor *da, const oh_tensor *db);
/* The gradient of a bias whose shape, against m x n, is `aligned`. */
void oh_run_bias_gradient(oh_call *c, const oh_product *p, const oh_tensor *dy,
                          const oh_shape *aligned, float beta, const oh_tensor *dbias);
