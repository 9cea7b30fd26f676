/* NVIDIA's public interfaces, as far as they are needed here, so that building takes no toolkit.
 * Statuses and enums are int, and handles are pointers. tests/cli/test_vgpu_api.py holds every
 * constant, signature and layout to NVIDIA's headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "harness/base/size.h"

enum {
#define CONSTANT(name, value) name = (value),
#include "vgpu/constants.inc"
#undef CONSTANT
};

/* Every library's status for success. */
enum { SUCCESS = 0 };

/* A call that only computes on the device, waits for it, or sets something that is never read. It
 * must have no output on the host. */
#define NO_EFFECT(name)                                                                            \
    int name(void) {                                                                               \
        return SUCCESS;                                                                            \
    }

/* A second name, such as a later version's, for a call that was defined above. */
#define ALIAS(name, of) extern __typeof__(of) name __attribute__((alias(#of)));

/* BLAS and LAPACK name each routine four times, by its type. */
#define REAL_TYPES(DEFINE, library, routine) DEFINE(library##S##routine) DEFINE(library##D##routine)
#define COMPLEX_TYPES(DEFINE, library, routine)                                                    \
    DEFINE(library##C##routine) DEFINE(library##Z##routine)
#define ALL_TYPES(DEFINE, library, routine)                                                        \
    REAL_TYPES(DEFINE, library, routine) COMPLEX_TYPES(DEFINE, library, routine)

/* A handle that differs from all others, and stands for no state. */
void *oh_api_token(void);
/* Bytes of one element of a cudaDataType. */
int64_t oh_api_type_bytes(int type);
/* Our own definition of a driver's call, by the name without its version; or NULL. */
void *oh_api_entry_point(const char *name);
/* Of the CUDA runtime that the program has loaded, such as 12040. */
int oh_api_runtime_version(void);
/* No older than any runtime of CUDA 13. */
enum { OH_API_DRIVER_VERSION = 13090 };

typedef void (*oh_api_function)(void);
/* NVIDIA's own function, in a library that the program has loaded; or NULL. */
oh_api_function oh_api_real(const char *library, const char *name);
