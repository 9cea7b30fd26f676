/* cuSPARSE's products of a sparse matrix and a dense one. A product or sum of two sparse matrices
 * is not provided: its size depends on where their entries are. */
#include <stdlib.h>

#include "vgpu/api.h"
#include "vgpu/notes.h"

/* The buffer is taken to hold a 64-bit index and a double for each entry. */
enum { BYTES_PER_ENTRY = 16, SMALLEST_BUFFER = 256 };

typedef struct {
    int64_t rows, columns, entries;
} sparse_matrix;

static int give_buffer(size_t *bytes, int64_t entries) {
    *bytes = oh_max(SMALLEST_BUFFER, oh_size_mul(entries, BYTES_PER_ENTRY));
    oh_notes_estimate("cuSPARSE's buffers", *bytes);
    return SUCCESS;
}

int cusparseCreate(void **created) {
    *created = oh_api_token();
    return SUCCESS;
}

int cusparseCreateCsr(sparse_matrix **matrix, int64_t rows, int64_t columns, int64_t entries) {
    if (!(*matrix = malloc(sizeof **matrix))) return CUSPARSE_STATUS_ALLOC_FAILED;
    **matrix = (sparse_matrix){.rows = rows, .columns = columns, .entries = entries};
    return SUCCESS;
}

int cusparseDestroySpMat(sparse_matrix *matrix) {
    free(matrix);
    return SUCCESS;
}

int cusparseSpMatGetSize(const sparse_matrix *matrix, int64_t *rows, int64_t *columns,
                         int64_t *entries) {
    *rows = matrix->rows;
    *columns = matrix->columns;
    *entries = matrix->entries;
    return SUCCESS;
}

int cusparseSpMV_bufferSize(void *handle, int transpose, void *alpha, const sparse_matrix *a,
                            void *x, void *beta, void *y, int type, int algorithm, size_t *bytes) {
    return give_buffer(bytes, a->entries);
}

int cusparseSpMM_bufferSize(void *handle, int transpose_a, int transpose_b, void *alpha,
                            const sparse_matrix *a, void *b, void *beta, void *c, int type,
                            int algorithm, size_t *bytes) {
    return give_buffer(bytes, a->entries);
}

int cusparseSDDMM_bufferSize(void *handle, int transpose_a, int transpose_b, void *alpha, void *a,
                             void *b, void *beta, const sparse_matrix *c, int type, int algorithm,
                             size_t *bytes) {
    return give_buffer(bytes, c->entries);
}

int cusparseSpSV_bufferSize(void *handle, int transpose, void *alpha, const sparse_matrix *a,
                            void *x, void *y, int type, int algorithm, void *plan, size_t *bytes) {
    return give_buffer(bytes, a->entries);
}

int cusparseSpSM_bufferSize(void *handle, int transpose_a, int transpose_b, void *alpha,
                            const sparse_matrix *a, void *b, void *c, int type, int algorithm,
                            void *plan, size_t *bytes) {
    return give_buffer(bytes, a->entries);
}

int cusparseXcoosort_bufferSizeExt(void *handle, int m, int n, int entries, const int *rows,
                                   const int *columns, size_t *bytes) {
    return give_buffer(bytes, entries);
}

ALIAS(cusparseCreateCoo, cusparseCreateCsr)
ALIAS(cusparseCreateCsc, cusparseCreateCsr)
ALIAS(cusparseCreateDnMat, cusparseCreate)
ALIAS(cusparseCreateDnVec, cusparseCreate)
ALIAS(cusparseSpSM_createDescr, cusparseCreate)
ALIAS(cusparseSpSV_createDescr, cusparseCreate)
ALIAS(cusparseXcsrsort_bufferSizeExt, cusparseXcoosort_bufferSizeExt)
NO_EFFECT(cusparseCooSetStridedBatch)
NO_EFFECT(cusparseCreateIdentityPermutation)
NO_EFFECT(cusparseCsrSetPointers)
NO_EFFECT(cusparseCsrSetStridedBatch)
NO_EFFECT(cusparseDestroy)
NO_EFFECT(cusparseDestroyDnMat)
NO_EFFECT(cusparseDestroyDnVec)
NO_EFFECT(cusparseDnMatSetStridedBatch)
NO_EFFECT(cusparseSDDMM)
NO_EFFECT(cusparseSDDMM_preprocess)
NO_EFFECT(cusparseSetPointerMode)
NO_EFFECT(cusparseSetStream)
NO_EFFECT(cusparseSpMM)
NO_EFFECT(cusparseSpMV)
NO_EFFECT(cusparseSpMatSetAttribute)
NO_EFFECT(cusparseSpSM_analysis)
NO_EFFECT(cusparseSpSM_destroyDescr)
NO_EFFECT(cusparseSpSM_solve)
NO_EFFECT(cusparseSpSV_analysis)
NO_EFFECT(cusparseSpSV_destroyDescr)
NO_EFFECT(cusparseSpSV_solve)
NO_EFFECT(cusparseXcoo2csr)
NO_EFFECT(cusparseXcoosortByRow)
NO_EFFECT(cusparseXcsrsort)
ALL_TYPES(NO_EFFECT, cusparse, bsrmm)
ALL_TYPES(NO_EFFECT, cusparse, bsrmv)
