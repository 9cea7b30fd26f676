/* The virtual GPU, as its launcher and the Python inside the program see it.
 *
 * It answers for CUDA and its libraries, hands out addresses with next to nothing behind them, and
 * runs no kernel. To use it, put FOLDER/OH_VGPU_PRELOAD first in LD_PRELOAD, and FOLDER in
 * LD_LIBRARY_PATH and TRITON_LIBCUDA_PATH (Triton links its launchers against the driver). FOLDER
 * is OH_VGPU_FOLDER beside the built program, or in its own folder when installed. */
#pragma once

#include <stdint.h>

#define OH_VGPU_FOLDER "vgpu"
#define OH_VGPU_PRELOAD "libophunt-vgpu.so"

/* The card. Numbers are decimal, and sizes are bytes for each device. All are optional. */
#define OH_VGPU_NAME "OPHUNT_VGPU_NAME"             /* as in `ophunt cards` */
#define OH_VGPU_CAPACITY "OPHUNT_VGPU_CAPACITY"     /* CUDA's total; unset: OH_VGPU_ROOMY */
#define OH_VGPU_CONTEXT "OPHUNT_VGPU_CONTEXT"       /* taken from the capacity; unset: 0 */
#define OH_VGPU_OTHERS "OPHUNT_VGPU_OTHERS"         /* other processes, likewise */
#define OH_VGPU_CAPABILITY "OPHUNT_VGPU_CAPABILITY" /* 89 for 8.9; unset: 80 */
#define OH_VGPU_SMS "OPHUNT_VGPU_SMS"               /* unset or 0: usual for the capability */
#define OH_VGPU_DEVICES "OPHUNT_VGPU_DEVICES"       /* 1 to OH_VGPU_MAX_DEVICES; unset: 1 */
#define OH_VGPU_RANKS "OPHUNT_VGPU_RANKS"           /* read by ophunt/distributed.py */
#define OH_VGPU_CUDNN "OPHUNT_VGPU_CUDNN"           /* "formula": do not ask cuDNN's heuristics */

#define OH_VGPU_ROOMY (INT64_C(1) << 40)
enum { OH_VGPU_MAX_DEVICES = 64 };

/* For ctypes.CDLL("libcuda.so.1"). Any thread may call these. */

/* The variables are read at the first call. This reads them again: for a process that was forked
 * after its imports, and has not started CUDA. */
void oh_vgpu_configure(void);
/* Moves the point at which allocations fail, at any time. The card still reports its capacity. */
void oh_vgpu_set_limit(int64_t capacity);

/* What the driver charges this process on a device: context, libraries and allocations. */
int64_t oh_vgpu_used_bytes(int device);
int64_t oh_vgpu_peak_bytes(int device);
/* The part of that which is neither the context nor PyTorch's: NCCL's buffers, at their most. */
int64_t oh_vgpu_library_bytes(int device);

typedef enum {
    OH_VGPU_ASSUMPTION, /* a sentence, for the list of assumptions */
    OH_VGPU_WARNING,    /* a sentence: an assumption that could turn the verdict */
    OH_VGPU_MISSING,    /* the name of a call that was made, and is not provided */
    OH_VGPU_PROBLEM,    /* a sentence: why this run can give no verdict */
} oh_vgpu_note_kind;

/* The notes of one kind so far, each once, in order. NULL after the last. */
const char *oh_vgpu_note(oh_vgpu_note_kind kind, int index);
void oh_vgpu_add_note(oh_vgpu_note_kind kind, const char *text);

/* Device addresses are host memory that can be read and written, and is resident only once it has
 * been. Copies and fills up to this size, 4 MiB at first, are real; larger ones give zeros. */
void oh_vgpu_set_copy_limit(int64_t bytes);
/* Zeroes device memory without making it resident. */
void oh_vgpu_zero(void *address, int64_t bytes);
/* This thread's next copy of 4 or 8 bytes to the host gives `count`; -1 withdraws it. Operators
 * such as nonzero size their outputs by such a read. */
void oh_vgpu_answer(int64_t count);
/* 1, once, if a collective has lately filled the buffer that starts here with real values. */
int oh_vgpu_take_received(const void *address);
