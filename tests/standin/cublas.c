#include <cublas_v2.h>
#include <stdlib.h>

#include "tests/standin/standin.h"

struct cublasContext {
    int device;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    *handle = malloc(sizeof **handle);
    if (!*handle) return CUBLAS_STATUS_ALLOC_FAILED;
    (*handle)->device = standin_current_device();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_ALLOC_FAILED ? "the resource allocation failed"
                                                : "an unsupported value or parameter was passed";
}

static cublasStatus_t finish(bool valid) {
    standin_close_all();
    return valid ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    return finish(handle->device == standin_current_device() &&
                  standin_open(workspace, (int64_t)bytes, "cuBLAS's workspace"));
}

static bool open_matrices(const float *first, int rows, int columns, int leading, long long stride,
                          int count) {
    const int64_t elements = (count - 1) * stride + (int64_t)(columns - 1) * leading + rows;
    return rows > 0 && columns > 0 && leading >= rows &&
           standin_open(first, elements * (int64_t)sizeof(float), "a matrix");
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const float *alpha, const float *a, int lda,
                                         long long stride_a, const float *b, int ldb,
                                         long long stride_b, const float *beta, float *c, int ldc,
                                         long long stride_c, int count) {
    const bool ta = transa == CUBLAS_OP_T, tb = transb == CUBLAS_OP_T;
    const bool valid = handle->device == standin_current_device() && count > 0 &&
                       (count == 1 || stride_c) &&
                       open_matrices(a, ta ? k : m, ta ? m : k, lda, stride_a, count) &&
                       open_matrices(b, tb ? n : k, tb ? k : n, ldb, stride_b, count) &&
                       open_matrices(c, m, n, ldc, stride_c, count);
    for (int64_t at = 0, end = valid && standin_computes() ? (int64_t)count * m * n : 0; at < end;
         at++) {
        const int64_t row = at % m, column = at / m % n, matrix = at / m / n;
        double sum = 0;
        for (int64_t i = 0; i < k; i++)
            sum += (double)a[matrix * stride_a + (ta ? i + row * lda : row + i * lda)] *
                   b[matrix * stride_b + (tb ? column + i * ldb : i + column * ldb)];
        float *result = &c[matrix * stride_c + row + column * ldc];
        *result = (float)(*alpha * sum + (*beta == 0 ? 0 : *beta * *result));
    }
    return finish(valid);
}
