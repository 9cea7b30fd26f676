#include "ops/window/columns.h"

#include "harness/op/launch.h"
#include "ops/window/columns_kernels.h"

enum {
    TILE_FLOATS = 1 << 20,
    LEAST_TILE_WIDTH = 256, /* narrower products spend their time on reading the filter */
    GPU_PIECE = 8,          /* a GPU wants many short items, and a CPU whole rows */
};

/* One matrix for each group. */
typedef struct {
    float *data;
    bool by_columns; /* stored transposed */
    int64_t pitch;   /* between the rows that are stored */
    int64_t group_stride;
} matrices;

static matrices transposed(matrices m) {
    m.by_columns = !m.by_columns;
    return m;
}

/* to (m x n) = a (m x k) * b (k x n) + beta * to */
static void multiply(oh_call *c, int64_t groups, matrices to, matrices a, matrices b, int64_t m,
                     int64_t n, int64_t k, float beta) {
    const bool flip = to.by_columns;
    const matrices left = flip ? transposed(b) : a, right = flip ? transposed(a) : b;
    oh_run_gemm(c, (oh_gemm){.a = left.data,
                             .b = right.data,
                             .c = to.data,
                             .transpose_a = left.by_columns,
                             .transpose_b = right.by_columns,
                             .m = flip ? n : m,
                             .n = flip ? m : n,
                             .k = k,
                             .alpha = 1,
                             .beta = beta,
                             .lda = left.pitch,
                             .ldb = right.pitch,
                             .ldc = to.pitch,
                             .batch = groups,
                             .stride_a = left.group_stride,
                             .stride_b = right.group_stride,
                             .stride_c = to.group_stride});
}

/* The tile's part of Y, or of a pointwise X, as channels x positions. */
static matrices image_matrices(const oh_window *window, const oh_tile *tile, float *data,
                               int64_t channels) {
    const int64_t area = oh_window_y_area(window), depth = channels / window->groups;
    float *image = data + tile->image * channels * area;
    if (window->nhwc) return (matrices){image + tile->first * channels, true, channels, depth};
    return (matrices){image + tile->first, false, area, depth * area};
}

static void multiply_columns(oh_call *c, const oh_window *window, oh_conv_pass pass,
                             const oh_tile *tile, matrices columns, oh_conv_tensors tensors) {
    const int64_t groups = window->groups, positions = tile->count;
    const int64_t filters = window->filters / groups, rows = tile->rows / groups;
    const matrices filter = {tensors.filter, false, rows, filters * rows};
    const matrices y = image_matrices(window, tile, tensors.y, window->filters);
    if (pass == OH_CONV_Y)
        multiply(c, groups, y, filter, columns, filters, positions, rows, 0);
    else if (pass == OH_CONV_X)
        multiply(c, groups, columns, transposed(filter), y, rows, positions, filters, 0);
    else
        multiply(c, groups, filter, y, transposed(columns), filters, rows, positions,
                 tile->image || tile->first ? 1 : 0);
}

void oh_multiply_tile(oh_call *c, const oh_window *window, oh_conv_pass pass, const oh_tile *tile,
                      oh_conv_tensors tensors) {
    const matrices columns = {tile->columns, false, tile->count,
                              tile->rows / window->groups * tile->count};
    multiply_columns(c, window, pass, tile, columns, tensors);
}

bool oh_next_tile(oh_call *c, const oh_window *window, oh_tile *tile) {
    const int64_t area = oh_window_y_area(window);
    if (!tile->columns) {
        tile->rows = window->channels * oh_window_taps(window);
        const int64_t widest = oh_max(TILE_FLOATS / tile->rows, LEAST_TILE_WIDTH);
        tile->most = oh_ceil_div(area, oh_ceil_div(area, widest));
        tile->columns = oh_run_temp(c, tile->rows * tile->most * (int64_t)sizeof(float));
    }
    tile->first += tile->count;
    if (tile->first == area) {
        tile->first = 0;
        tile->image++;
    }
    tile->count = oh_min(tile->most, area - tile->first);
    return c->status == OH_OK && tile->image < window->batch;
}

static void convolve_pointwise(oh_call *c, const oh_window *window, oh_conv_pass pass,
                               oh_conv_tensors tensors) {
    oh_tile whole = {.count = oh_window_y_area(window), .rows = window->channels};
    for (; whole.image < window->batch; whole.image++)
        multiply_columns(c, window, pass, &whole,
                         image_matrices(window, &whole, tensors.x, window->channels), tensors);
}

void oh_convolve_by_columns(oh_call *c, const oh_window *window, oh_conv_pass pass,
                            oh_conv_tensors tensors) {
    if (oh_window_is_pointwise(window)) {
        convolve_pointwise(c, window, pass, tensors);
        return;
    }
    const int64_t image_floats = window->channels * oh_window_x_area(window);
    if (pass == OH_CONV_X)
        oh_run_zero(c, tensors.x, window->batch * image_floats * (int64_t)sizeof(float));
    for (oh_tile tile = {0}; oh_next_tile(c, window, &tile);) {
        float *image = tensors.x + tile.image * image_floats;
        const int64_t piece = c->device->host_memory ? tile.count : GPU_PIECE;
        const int64_t items = tile.rows * oh_ceil_div(tile.count, piece);
        if (pass != OH_CONV_X)
            OH_LAUNCH_COSTLY(c, columns_unfold, items, piece, image, tile.columns, *window,
                             tile.first, tile.count, piece);
        oh_multiply_tile(c, window, pass, &tile, tensors);
        if (pass == OH_CONV_X)
            OH_LAUNCH_COSTLY(c, columns_fold, items, piece, tile.columns, image, *window,
                             tile.first, tile.count, piece);
    }
}
