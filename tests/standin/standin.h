/* A strict stand-in for the CUDA runtime, cuBLAS and the cuDNN calls that need a GPU. The
 * unchanged module is linked to it. Descriptors are left to the real libcudnn.
 *
 * The environment sets it up; each name starts with OPHUNT_STANDIN_, and docs/development.md lists
 * them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Device memory is closed to the host. A library call opens what it was given, and closes all
 * when it is done. Returns false, with a message on standard error, unless `bytes` at `address`
 * lie in one live allocation of the current device. Zero bytes always pass. */
bool standin_open(const void *address, int64_t bytes, const char *what);
void standin_close_all(void);

/* False with OPHUNT_STANDIN_SKIP_MATH=1, for full-size nets: calls then only validate. */
bool standin_computes(void);

/* Whether `handle` came from cudnnCreate on the current device. */
bool standin_is_cudnn_handle(const void *handle);

/* The value of OPHUNT_STANDIN_<name>. */
int64_t standin_setting(const char *name, int64_t fallback);
int standin_current_device(void);
