/* Convolution as matrix products, for devices and cases without cuDNN. */
#pragma once

#include "ops/window/window.h"

/* Some columns of one image's column matrix. */
typedef struct {
    int64_t image;
    int64_t first, count; /* positions of Y */
    int64_t rows;         /* channels x taps */
    int64_t most;         /* the widest tile */
    float *columns;       /* rows x count */
} oh_tile;

/* for (oh_tile tile = {0}; oh_next_tile(c, window, &tile);) visits every column of every image,
 * in a temporary of a few MiB. No tensor may be empty. */
bool oh_next_tile(oh_call *c, const oh_window *window, oh_tile *tile);
/* One product, with the tile in the place of X. The filter's adds up over the tiles. */
void oh_multiply_tile(oh_call *c, const oh_window *window, oh_conv_pass pass, const oh_tile *tile,
                      oh_conv_tensors tensors);

/* Overwrites the tensor that `pass` names. No tensor may be empty. */
void oh_convolve_by_columns(oh_call *c, const oh_window *window, oh_conv_pass pass,
                            oh_conv_tensors tensors);
