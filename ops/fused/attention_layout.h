/* What the two attention operators share. */
#pragma once

#include "ops/fused/attention_kernels.h"
#include "ops/math/broadcast.h"

/* Of a contiguous tensor of images x heads x rows x length. */
attention_strides oh_attention_dense(int64_t heads, int64_t rows, int64_t length);
/* Of one of images x rows x heads x length. */
attention_strides oh_attention_interleaved(int64_t heads, int64_t rows, int64_t length);
/* Lays out Y, whose shape is `y`, as a Transpose with the node's `perm` would leave it. */
oh_status oh_attention_plan_order(oh_call *c, attention_layout *l, oh_shape *y);
/* The mask, which may be absent, broadcasts to `scores`. */
oh_status oh_attention_plan_mask(oh_call *c, const oh_tensor *mask, oh_shape scores,
                                 attention_layout *l);
