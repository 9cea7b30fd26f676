/* cuBLAS and cuBLASLt. PyTorch allocates their workspaces itself, so they take no memory here. */
#include <stdlib.h>
#include <string.h>

#include "vgpu/contents.h"

enum { HEURISTIC_RESULT_BYTES = 96 };

typedef struct {
    void *stream;
    int math_mode, pointer_mode;
} handle_state;

int cublasCreate_v2(handle_state **handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

int cublasDestroy_v2(handle_state *handle) {
    free(handle);
    return SUCCESS;
}

#define SETTING(set, get, type, field)                                                             \
    int set(handle_state *handle, type value) {                                                    \
        handle->field = value;                                                                     \
        return SUCCESS;                                                                            \
    }                                                                                              \
    int get(const handle_state *handle, type *value) {                                             \
        *value = handle->field;                                                                    \
        return SUCCESS;                                                                            \
    }

SETTING(cublasSetStream_v2, cublasGetStream_v2, void *, stream)
SETTING(cublasSetMathMode, cublasGetMathMode, int, math_mode)
SETTING(cublasSetPointerMode_v2, cublasGetPointerMode_v2, int, pointer_mode)
NO_EFFECT(cublasSetAtomicsMode)
NO_EFFECT(cublasSetSmCountTarget)
NO_EFFECT(cublasSetWorkspace_v2)

/* That of the cuBLAS which came with the runtime. */
size_t cublasLtGetVersion(void) {
    const int runtime = oh_api_runtime_version();
    return runtime / 1000 * 10000 + runtime % 1000 / 10 * 100;
}

size_t cublasLtGetCudartVersion(void) {
    return oh_api_runtime_version();
}

int cublasGetVersion_v2(const handle_state *handle, int *version) {
    *version = (int)cublasLtGetVersion();
    return SUCCESS;
}

const char *cublasGetStatusString(int status) {
    return status ? "not provided by the virtual GPU" : "success";
}

ALIAS(cublasGetCudartVersion, cublasLtGetCudartVersion)
ALIAS(cublasGetStatusName, cublasGetStatusString)
ALIAS(cublasLtGetStatusName, cublasGetStatusString)
ALIAS(cublasLtGetStatusString, cublasGetStatusString)

/* Routines whose results stay on the device. */
#define BOTH_WIDTHS(name) NO_EFFECT(name) NO_EFFECT(name##_64)
#define ROUTINE(routine) ALL_TYPES(BOTH_WIDTHS, cublas, routine)

ROUTINE(axpy_v2)
ROUTINE(copy_v2)
ROUTINE(dgmm)
ROUTINE(geam)
ROUTINE(gemmBatched)
ROUTINE(gemmStridedBatched)
ROUTINE(gemm_v2)
ROUTINE(gemv_v2)
ROUTINE(rot_v2)
ROUTINE(scal_v2)
ROUTINE(swap_v2)
ROUTINE(symm_v2)
ROUTINE(symv_v2)
ROUTINE(syr2k_v2)
ROUTINE(syrk_v2)
ROUTINE(trmm_v2)
ROUTINE(trmv_v2)
ROUTINE(trsmBatched)
ROUTINE(trsm_v2)
ROUTINE(trsv_v2)
REAL_TYPES(BOTH_WIDTHS, cublas, ger_v2)
COMPLEX_TYPES(BOTH_WIDTHS, cublas, gerc_v2)
COMPLEX_TYPES(BOTH_WIDTHS, cublas, geru_v2)
COMPLEX_TYPES(BOTH_WIDTHS, cublas, hemm_v2)
COMPLEX_TYPES(BOTH_WIDTHS, cublas, her2k_v2)
COMPLEX_TYPES(BOTH_WIDTHS, cublas, herk_v2)
BOTH_WIDTHS(cublasGemmBatchedEx)
BOTH_WIDTHS(cublasGemmEx)
BOTH_WIDTHS(cublasGemmGroupedBatchedEx)
BOTH_WIDTHS(cublasGemmStridedBatchedEx)
BOTH_WIDTHS(cublasHgemm)
BOTH_WIDTHS(cublasHgemmStridedBatched)
BOTH_WIDTHS(cublasSgemmEx)

/* Routines with a result that may be on the host. */

static int give_zeros(void *result, size_t bytes) {
    if (result) oh_contents_fill(result, 0, 1, bytes);
    return SUCCESS;
}

#define DOT(name, bytes)                                                                           \
    int name(void *handle, int n, void *x, int x_step, void *y, int y_step, void *result) {        \
        return give_zeros(result, bytes);                                                          \
    }

DOT(cublasSdot_v2, 4)
DOT(cublasDdot_v2, 8)
DOT(cublasCdotc_v2, 8)
DOT(cublasCdotu_v2, 8)
DOT(cublasZdotc_v2, 16)
DOT(cublasZdotu_v2, 16)

int cublasDotEx(void *handle, int n, void *x, int x_type, int x_step, void *y, int y_type,
                int y_step, void *result, int result_type) {
    return give_zeros(result, oh_api_type_bytes(result_type));
}

/* A status of 0 says that the matrix was regular. */
#define GETRF(name)                                                                                \
    int name(void *handle, int n, void *a, int lda, int *pivots, int *statuses, int batch) {       \
        return give_zeros(statuses, batch * sizeof *statuses);                                     \
    }
#define GETRS(name)                                                                                \
    int name(void *handle, int transpose, int n, int columns, void *a, int lda, int *pivots,       \
             void *b, int ldb, int *status) {                                                      \
        return give_zeros(status, sizeof *status);                                                 \
    }
#define GEQRF(name)                                                                                \
    int name(void *handle, int m, int n, void *a, int lda, void *tau, int *status) {               \
        return give_zeros(status, sizeof *status);                                                 \
    }
#define GELS(name)                                                                                 \
    int name(void *handle, int transpose, int m, int n, int columns, void *a, int lda, void *c,    \
             int ldc, int *status, int *statuses, int batch) {                                     \
        give_zeros(statuses, batch * sizeof *statuses);                                            \
        return give_zeros(status, sizeof *status);                                                 \
    }

ALL_TYPES(GETRF, cublas, getrfBatched)
ALL_TYPES(GETRS, cublas, getrsBatched)
ALL_TYPES(GEQRF, cublas, geqrfBatched)
ALL_TYPES(GELS, cublas, gelsBatched)

int cublasSetMatrix(int rows, int columns, int element_bytes, const char *from, int from_rows,
                    char *to, int to_rows) {
    for (size_t column = 0; column < (size_t)columns; column++)
        oh_contents_copy(to + column * to_rows * element_bytes,
                         from + column * from_rows * element_bytes, (size_t)rows * element_bytes);
    return SUCCESS;
}

int cublasSetVector(int n, int element_bytes, const char *from, int from_step, char *to,
                    int to_step) {
    return cublasSetMatrix(1, n, element_bytes, from, from_step, to, to_step);
}

ALIAS(cublasGetMatrix, cublasSetMatrix)
ALIAS(cublasGetMatrixAsync, cublasSetMatrix)
ALIAS(cublasGetVector, cublasSetVector)
ALIAS(cublasGetVectorAsync, cublasSetVector)
ALIAS(cublasSetMatrixAsync, cublasSetMatrix)
ALIAS(cublasSetVectorAsync, cublasSetVector)

/* cuBLASLt. cuDNN asks it too: if it failed, 1x1 convolutions would get larger workspaces. */

int cublasLtCreate(void **created) {
    *created = oh_api_token();
    return SUCCESS;
}

int cublasLtMatmulDescInit_internal(void *descriptor, size_t bytes) {
    memset(descriptor, 0, bytes);
    return SUCCESS;
}

/* One algorithm, which needs no workspace. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preference, int room, void *results, int *count) {
    *count = room > 0;
    memset(results, 0, (size_t)*count * HEURISTIC_RESULT_BYTES);
    return SUCCESS;
}

ALIAS(cublasLtMatmulDescCreate, cublasLtCreate)
ALIAS(cublasLtMatmulPreferenceCreate, cublasLtCreate)
ALIAS(cublasLtMatmulPreferenceInit_internal, cublasLtMatmulDescInit_internal)
ALIAS(cublasLtMatrixLayoutCreate, cublasLtCreate)
ALIAS(cublasLtMatrixLayoutInit_internal, cublasLtMatmulDescInit_internal)
ALIAS(cublasLtMatrixTransformDescCreate, cublasLtCreate)
ALIAS(cublasLtMatrixTransformDescInit_internal, cublasLtMatmulDescInit_internal)
NO_EFFECT(cublasLtDestroy)
NO_EFFECT(cublasLtMatmul)
NO_EFFECT(cublasLtMatmulDescDestroy)
NO_EFFECT(cublasLtMatmulDescSetAttribute)
NO_EFFECT(cublasLtMatmulPreferenceDestroy)
NO_EFFECT(cublasLtMatmulPreferenceSetAttribute)
NO_EFFECT(cublasLtMatrixLayoutDestroy)
NO_EFFECT(cublasLtMatrixLayoutSetAttribute)
NO_EFFECT(cublasLtMatrixTransform)
NO_EFFECT(cublasLtMatrixTransformDescDestroy)
NO_EFFECT(cublasLtMatrixTransformDescSetAttribute)
