/* cuFFT. PyTorch allocates the work area, at the size that the plan gives. */
#include <stdatomic.h>

#include "vgpu/api.h"
#include "vgpu/notes.h"

/* cuFFT's manual, "Fourier Transform Setup" and "Accuracy and Performance": the work area holds
 * from 1 to 8 complex copies of the data, and a prime factor above 127 takes Bluestein's algorithm,
 * which needs the most. */
enum { LARGEST_DIRECT_PRIME = 127, BLUESTEIN_COPIES = 8 };

static bool has_large_prime(int64_t length) {
    for (int factor = 2; factor <= LARGEST_DIRECT_PRIME; factor++)
        while (length > 1 && length % factor == 0) length /= factor;
    return length > 1;
}

int cufftCreate(int *plan) {
    static atomic_int last;
    *plan = ++last;
    return SUCCESS;
}

int cufftXtMakePlanMany(int plan, int rank, const int64_t *lengths, const int64_t *in_embedding,
                        int64_t in_stride, int64_t in_distance, int in_type,
                        const int64_t *out_embedding, int64_t out_stride, int64_t out_distance,
                        int out_type, int64_t batch, size_t *work_bytes) {
    /* A real signal is transformed as a complex one of half the length. */
    int64_t bytes =
        oh_size_mul(batch, oh_min(oh_api_type_bytes(in_type), oh_api_type_bytes(out_type)));
    int64_t copies = 1;
    for (int i = 0; i < rank; i++) {
        bytes = oh_size_mul(bytes, lengths[i]);
        if (has_large_prime(lengths[i])) copies = BLUESTEIN_COPIES * (in_type == out_type ? 1 : 2);
    }
    *work_bytes = oh_size_mul(bytes, copies);
    oh_notes_estimate("cuFFT's work areas", *work_bytes);
    return SUCCESS;
}

NO_EFFECT(cufftDestroy)
NO_EFFECT(cufftSetAutoAllocation)
NO_EFFECT(cufftSetStream)
NO_EFFECT(cufftSetWorkArea)
NO_EFFECT(cufftXtExec)
