#include "harness/device/cpu_gemm.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "harness/device/threads.h"

enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };  /* CBLAS */
enum { SMALL_PRODUCT = 1 << 12, THREADED_PRODUCT = 1 << 18 }; /* multiplications */

static void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                     const float *a, int lda, const float *b, int ldb, float beta, float *c,
                     int ldc);

/* Loaded at first use, so that predictions do not pay for it. Our pool does the threading. */
static void load_openblas(void) {
    static bool tried;
    if (tried) return;
    tried = true;
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
#ifdef __x86_64__
    /* An OpenBLAS older than the processor would fall back to its SSE3 kernels. */
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        setenv("OPENBLAS_CORETYPE", "Haswell", 0);
#endif
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    if (library) *(void **)&sgemm = dlsym(library, "cblas_sgemm");
}

static void plain_gemm(const oh_gemm *g) {
    const int64_t b_row = g->transpose_b ? 1 : g->ldb, b_column = g->transpose_b ? g->ldb : 1;
    for (int64_t i = 0; i < g->m; i++) {
        float *row = g->c + i * g->ldc;
        for (int64_t j = 0; j < g->n; j++) row[j] = g->beta == 0 ? 0 : g->beta * row[j];
        for (int64_t p = 0; p < g->k; p++) {
            const float a = g->alpha * g->a[g->transpose_a ? p * g->lda + i : i * g->lda + p];
            for (int64_t j = 0; j < g->n; j++) row[j] += a * g->b[p * b_row + j * b_column];
        }
    }
}

static void one_gemm(const oh_gemm *g) {
    if (!sgemm || (g->m | g->n | g->k | g->lda | g->ldb | g->ldc) > INT_MAX) {
        plain_gemm(g);
        return;
    }
    sgemm(ROW_MAJOR, g->transpose_a ? TRANSPOSED : AS_STORED,
          g->transpose_b ? TRANSPOSED : AS_STORED, (int)g->m, (int)g->n, (int)g->k, g->alpha, g->a,
          (int)g->lda, g->b, (int)g->ldb, g->beta, g->c, (int)g->ldc);
}

/* A band of C: rows or columns, whichever there are more of. */
static void band(int64_t begin, int64_t end, const void *args) {
    oh_gemm g = *(const oh_gemm *)args;
    if (g.m >= g.n) {
        g.a += begin * (g.transpose_a ? 1 : g.lda);
        g.c += begin * g.ldc;
        g.m = end - begin;
    } else {
        g.b += begin * (g.transpose_b ? g.ldb : 1);
        g.c += begin;
        g.n = end - begin;
    }
    one_gemm(&g);
}

static oh_gemm batch_item(const oh_gemm *gemm, int64_t i) {
    oh_gemm g = *gemm;
    g.a += i * g.stride_a;
    g.b += i * g.stride_b;
    g.c += i * g.stride_c;
    return g;
}

static void items(int64_t begin, int64_t end, const void *args) {
    for (int64_t i = begin; i < end; i++) {
        const oh_gemm g = batch_item(args, i);
        one_gemm(&g);
    }
}

const char *oh_cpu_gemm(const oh_gemm *gemm) {
    const int64_t product = oh_size_mul(oh_size_mul(gemm->m, gemm->n), gemm->k);
    const int64_t total = oh_size_mul(product, gemm->batch);
    if (total > SMALL_PRODUCT) load_openblas();
    const char *library = sgemm ? "OpenBLAS" : NULL;
    const int threads = total < THREADED_PRODUCT ? 1 : oh_thread_count();
    if (gemm->stride_c && (gemm->batch % threads == 0 || gemm->batch > 4 * threads)) {
        oh_threads_run(items, gemm->batch, threads, gemm);
        return library;
    }
    for (int64_t i = 0; i < gemm->batch; i++) {
        const oh_gemm g = batch_item(gemm, i);
        oh_threads_run(band, oh_max(g.m, g.n), product < THREADED_PRODUCT ? 1 : threads, &g);
    }
    return library;
}
