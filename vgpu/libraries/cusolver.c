/* cuSOLVER's dense routines. Every matrix is regular and every iteration converges. NVIDIA gives no
 * rule for the workspaces, so they are counted in copies of the matrix. */
#include <limits.h>

#include "vgpu/contents.h"
#include "vgpu/notes.h"

/* A factorization works on one copy. LAPACK's divide and conquer takes two for eigenvectors, and
 * four for singular vectors. */
enum { FACTORING = 1, SPECTRAL = 4, SMALLEST_WORKSPACE = 256 };

static int64_t elements_for(int copies, int64_t rows, int64_t columns, int64_t batch) {
    return oh_max(SMALLEST_WORKSPACE,
                  oh_size_mul(oh_size_mul(rows, columns), oh_size_mul(copies, batch)));
}

static int give_elements(int *out, int copies, int64_t rows, int64_t columns, int64_t batch) {
    *out = (int)oh_min(INT_MAX, elements_for(copies, rows, columns, batch));
    oh_notes_estimate("cuSOLVER's workspaces", *out * (int64_t)sizeof(float));
    return SUCCESS;
}

static int give_bytes(size_t *on_device, size_t *on_host, int type, int64_t elements) {
    *on_device = oh_size_mul(elements, oh_api_type_bytes(type));
    *on_host = 0;
    oh_notes_estimate("cuSOLVER's workspaces", *on_device);
    return SUCCESS;
}

static int succeed(int *statuses, int64_t batch) {
    if (statuses) oh_contents_fill(statuses, 0, sizeof *statuses, batch);
    return SUCCESS;
}

int cusolverDnCreate(void **created) {
    *created = oh_api_token();
    return SUCCESS;
}

ALIAS(cusolverDnCreateGesvdjInfo, cusolverDnCreate)
ALIAS(cusolverDnCreateParams, cusolverDnCreate)
ALIAS(cusolverDnCreateSyevjInfo, cusolverDnCreate)
NO_EFFECT(cusolverDnDestroy)
NO_EFFECT(cusolverDnDestroyGesvdjInfo)
NO_EFFECT(cusolverDnDestroyParams)
NO_EFFECT(cusolverDnDestroySyevjInfo)
NO_EFFECT(cusolverDnSetStream)
NO_EFFECT(cusolverDnXgesvdjSetMaxSweeps)
NO_EFFECT(cusolverDnXgesvdjSetSortEig)
NO_EFFECT(cusolverDnXgesvdjSetTolerance)
NO_EFFECT(cusolverDnXsyevjSetSortEig)

/* The routines of one type. A matrix is its address and its leading dimension. */
#define MATRIX(name) void *name, int ld##name
#define WORK void *work, int work_elements

#define POTRF(name)                                                                                \
    int name##_bufferSize(void *handle, int triangle, int n, MATRIX(a), int *elements) {           \
        return give_elements(elements, FACTORING, n, n, 1);                                        \
    }                                                                                              \
    int name(void *handle, int triangle, int n, MATRIX(a), WORK, int *status) {                    \
        return succeed(status, 1);                                                                 \
    }                                                                                              \
    int name##Batched(void *handle, int triangle, int n, MATRIX(a), int *statuses, int batch) {    \
        return succeed(statuses, batch);                                                           \
    }
#define POTRS(name)                                                                                \
    int name(void *handle, int triangle, int n, int columns, MATRIX(a), MATRIX(b), int *status) {  \
        return succeed(status, 1);                                                                 \
    }                                                                                              \
    ALIAS(name##Batched, name)
#define GETRF(name)                                                                                \
    int name##_bufferSize(void *handle, int m, int n, MATRIX(a), int *elements) {                  \
        return give_elements(elements, FACTORING, m, n, 1);                                        \
    }                                                                                              \
    int name(void *handle, int m, int n, MATRIX(a), void *work, int *pivots, int *status) {        \
        return succeed(status, 1);                                                                 \
    }
#define GETRS(name)                                                                                \
    int name(void *handle, int transpose, int n, int columns, MATRIX(a), int *pivots, MATRIX(b),   \
             int *status) {                                                                        \
        return succeed(status, 1);                                                                 \
    }
#define GEQRF(name)                                                                                \
    int name##_bufferSize(void *handle, int m, int n, MATRIX(a), int *elements) {                  \
        return give_elements(elements, FACTORING, m, n, 1);                                        \
    }                                                                                              \
    int name(void *handle, int m, int n, MATRIX(a), void *tau, WORK, int *status) {                \
        return succeed(status, 1);                                                                 \
    }
#define ORGQR(name)                                                                                \
    int name##_bufferSize(void *handle, int m, int n, int k, MATRIX(a), void *tau,                 \
                          int *elements) {                                                         \
        return give_elements(elements, FACTORING, m, n, 1);                                        \
    }                                                                                              \
    int name(void *handle, int m, int n, int k, MATRIX(a), void *tau, WORK, int *status) {         \
        return succeed(status, 1);                                                                 \
    }
#define ORMQR(name)                                                                                \
    int name##_bufferSize(void *handle, int side, int transpose, int m, int n, int k, MATRIX(a),   \
                          void *tau, MATRIX(c), int *elements) {                                   \
        return give_elements(elements, FACTORING, m, n, 1);                                        \
    }                                                                                              \
    int name(void *handle, int side, int transpose, int m, int n, int k, MATRIX(a), void *tau,     \
             MATRIX(c), WORK, int *status) {                                                       \
        return succeed(status, 1);                                                                 \
    }
#define SYTRF(name)                                                                                \
    int name##_bufferSize(void *handle, int n, MATRIX(a), int *elements) {                         \
        return give_elements(elements, FACTORING, n, n, 1);                                        \
    }                                                                                              \
    int name(void *handle, int triangle, int n, MATRIX(a), int *pivots, WORK, int *status) {       \
        return succeed(status, 1);                                                                 \
    }
#define EIGEN_PROBLEM void *handle, int job, int triangle, int n, MATRIX(a), void *values
#define SYEV(name)                                                                                 \
    int name##d_bufferSize(EIGEN_PROBLEM, int *elements) {                                         \
        return give_elements(elements, SPECTRAL, n, n, 1);                                         \
    }                                                                                              \
    int name##d(EIGEN_PROBLEM, WORK, int *status) {                                                \
        return succeed(status, 1);                                                                 \
    }                                                                                              \
    int name##jBatched_bufferSize(EIGEN_PROBLEM, int *elements, void *options, int batch) {        \
        return give_elements(elements, SPECTRAL, n, n, batch);                                     \
    }                                                                                              \
    int name##jBatched(EIGEN_PROBLEM, WORK, int *statuses, void *options, int batch) {             \
        return succeed(statuses, batch);                                                           \
    }                                                                                              \
    ALIAS(name##j_bufferSize, name##d_bufferSize)                                                  \
    ALIAS(name##j, name##d)
#define SVD_PROBLEM int m, int n, MATRIX(a), void *values, MATRIX(u), MATRIX(v)
#define STRIDED_SVD_PROBLEM                                                                        \
    void *handle, int job, int rank, int m, int n, MATRIX(a), int64_t a_stride, void *values,      \
        int64_t values_stride, MATRIX(u), int64_t u_stride, MATRIX(v), int64_t v_stride
#define GESVD(name)                                                                                \
    int name##_bufferSize(void *handle, int m, int n, int *elements) {                             \
        return give_elements(elements, SPECTRAL, m, n, 1);                                         \
    }                                                                                              \
    int name(void *handle, char u_job, char v_job, SVD_PROBLEM, WORK, void *more, int *status) {   \
        return succeed(status, 1);                                                                 \
    }                                                                                              \
    int name##j_bufferSize(void *handle, int job, int thin, SVD_PROBLEM, int *elements) {          \
        return give_elements(elements, SPECTRAL, m, n, 1);                                         \
    }                                                                                              \
    int name##j(void *handle, int job, int thin, SVD_PROBLEM, WORK, int *status) {                 \
        return succeed(status, 1);                                                                 \
    }                                                                                              \
    int name##jBatched_bufferSize(void *handle, int job, SVD_PROBLEM, int *elements,               \
                                  void *options, int batch) {                                      \
        return give_elements(elements, SPECTRAL, m, n, batch);                                     \
    }                                                                                              \
    int name##jBatched(void *handle, int job, SVD_PROBLEM, WORK, int *statuses, void *options,     \
                       int batch) {                                                                \
        return succeed(statuses, batch);                                                           \
    }                                                                                              \
    int name##aStridedBatched_bufferSize(STRIDED_SVD_PROBLEM, int *elements, int batch) {          \
        return give_elements(elements, SPECTRAL, m, n, batch);                                     \
    }                                                                                              \
    int name##aStridedBatched(STRIDED_SVD_PROBLEM, WORK, int *statuses, double *residuals,         \
                              int batch) {                                                         \
        if (residuals) oh_contents_fill(residuals, 0, sizeof *residuals, batch);                   \
        return succeed(statuses, batch);                                                           \
    }

ALL_TYPES(POTRF, cusolverDn, potrf)
ALL_TYPES(POTRS, cusolverDn, potrs)
ALL_TYPES(GETRF, cusolverDn, getrf)
ALL_TYPES(GETRS, cusolverDn, getrs)
ALL_TYPES(GEQRF, cusolverDn, geqrf)
ALL_TYPES(SYTRF, cusolverDn, sytrf)
ALL_TYPES(GESVD, cusolverDn, gesvd)
REAL_TYPES(ORGQR, cusolverDn, orgqr)
REAL_TYPES(ORMQR, cusolverDn, ormqr)
REAL_TYPES(SYEV, cusolverDn, syev)
COMPLEX_TYPES(ORGQR, cusolverDn, ungqr)
COMPLEX_TYPES(ORMQR, cusolverDn, unmqr)
COMPLEX_TYPES(SYEV, cusolverDn, heev)

/* The 64-bit routines, which are told the type. */
#define TYPED_MATRIX(name) int name##_type, void *name, int64_t ld##name
#define TYPED_VECTOR(name) int name##_type, void *name
#define SIZES size_t *device_bytes, size_t *host_bytes
#define BUFFERS void *on_device, size_t device_bytes, void *on_host, size_t host_bytes

#define GENERIC(name, copies, rows, ...)                                                           \
    int name##_bufferSize(__VA_ARGS__, SIZES) {                                                    \
        return give_bytes(device_bytes, host_bytes, a_type, elements_for(copies, rows, n, 1));     \
    }                                                                                              \
    int name(__VA_ARGS__, BUFFERS, int *status) {                                                  \
        return succeed(status, 1);                                                                 \
    }
#define GENERIC_EIGEN_PROBLEM                                                                      \
    void *handle, void *options, int job, int triangle, int64_t n, TYPED_MATRIX(a),                \
        TYPED_VECTOR(values), int compute_type

GENERIC(cusolverDnXpotrf, FACTORING, n, void *handle, void *options, int triangle, int64_t n,
        TYPED_MATRIX(a), int compute_type)
GENERIC(cusolverDnXgeqrf, FACTORING, m, void *handle, void *options, int64_t m, int64_t n,
        TYPED_MATRIX(a), TYPED_VECTOR(tau), int compute_type)
GENERIC(cusolverDnXsytrs, FACTORING, columns, void *handle, int triangle, int64_t n,
        int64_t columns, TYPED_MATRIX(a), int64_t *pivots, TYPED_MATRIX(b))
GENERIC(cusolverDnXsyevd, SPECTRAL, n, GENERIC_EIGEN_PROBLEM)
GENERIC(cusolverDnXgeev, SPECTRAL, n, void *handle, void *options, int left_job, int right_job,
        int64_t n, TYPED_MATRIX(a), TYPED_VECTOR(values), TYPED_MATRIX(left), TYPED_MATRIX(right),
        int compute_type)

int cusolverDnXsyevBatched_bufferSize(GENERIC_EIGEN_PROBLEM, SIZES, int64_t batch) {
    return give_bytes(device_bytes, host_bytes, a_type, elements_for(SPECTRAL, n, n, batch));
}

int cusolverDnXsyevBatched(GENERIC_EIGEN_PROBLEM, BUFFERS, int *statuses, int64_t batch) {
    return succeed(statuses, batch);
}

int cusolverDnXpotrs(void *handle, void *options, int triangle, int64_t n, int64_t columns,
                     TYPED_MATRIX(a), TYPED_MATRIX(b), int *status) {
    return succeed(status, 1);
}
