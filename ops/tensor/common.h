/* What the tensor operators share: lists of integers, axes, and moving or filling elements. */
#pragma once

#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"

enum { OH_NO_INPUT = -1 };

/* Long enough for two values on each axis. */
typedef struct {
    bool given;
    int count;
    int64_t item[2 * OH_MAX_RANK];
} oh_int_list;

/* From `input` if the node has it, else from the argument `name`; at most `capacity` values. */
oh_status oh_read_int_list(oh_call *c, int input, const char *name, int capacity,
                           oh_int_list *list);
/* The same, where one of the two must be there. */
oh_status oh_need_int_list(oh_call *c, int input, const char *name, int capacity,
                           oh_int_list *list);
/* One integer, likewise. Leaves `*value` alone if there is none. */
oh_status oh_read_int(oh_call *c, int input, const char *name, int64_t *value);
oh_status oh_append_dims(oh_call *c, oh_shape *shape, const int64_t *dims, int count);
/* Makes each axis non-negative, and refuses repeats. */
oh_status oh_check_axes(oh_call *c, oh_int_list *axes, int rank);
/* An element type by its number in the node's dialect, or by Caffe2's name for it. */
oh_status oh_read_dtype(oh_call *c, const char *name, oh_dtype fallback, oh_dtype *dtype);

/* A box of elements, and where each lies in the source and in the target. All in elements. */
typedef struct {
    oh_shape shape;
    int64_t from_offset, from_stride[OH_MAX_RANK];
    int64_t to_offset, to_stride[OH_MAX_RANK];
} oh_box;

/* Contiguous on both sides. */
oh_box oh_box_dense(oh_shape shape);
oh_box oh_box_reversed(const oh_box *box);
void oh_run_move(oh_call *c, const oh_tensor *to, const oh_tensor *from, const oh_box *box);

/* The bytes of one element, in the low end of a word. */
uint64_t oh_bits_of_real(oh_dtype dtype, double value);
uint64_t oh_bits_of_int(oh_dtype dtype, int64_t value);
void oh_run_fill_bits(oh_call *c, const oh_tensor *to, uint64_t bits);

/* The rule of an operator that only renames its input. */
oh_status oh_derive_unchanged(oh_grad *g);
/* A blob for the second output that Caffe2's Concat and Reshape write beside a gradient. */
int oh_grad_dims_blob(oh_grad *g, int gradient);
