#include "harness/op/launch.h"

#include "harness/op/launch_kernels.h"

struct oh_temp {
    struct oh_temp *next;
    oh_device *device;
    void *address;
};

void oh_launch(oh_call *c, const oh_kernel *kernel, int64_t count, int64_t cost, const void *args) {
    if (c->status != OH_OK || count <= 0) return;
    c->launched = true;
    c->status = c->device->launch(c->device, kernel, count, cost, args, c->err);
}

void oh_run_gemm(oh_call *c, oh_gemm gemm) {
    if (c->status != OH_OK || gemm.m == 0 || gemm.n == 0) return;
    if (!gemm.lda) gemm.lda = gemm.transpose_a ? gemm.m : gemm.k;
    if (!gemm.ldb) gemm.ldb = gemm.transpose_b ? gemm.k : gemm.n;
    if (!gemm.ldc) gemm.ldc = gemm.n;
    if (!gemm.batch) gemm.batch = 1;
    if (gemm.k > 0) {
        c->status = c->device->gemm(c->device, &gemm, c->err);
        return;
    }
    for (int64_t i = 0; i < gemm.batch; i++)
        OH_LAUNCH(c, scale_rows, gemm.m * gemm.n, .matrix = gemm.c + i * gemm.stride_c,
                  .columns = gemm.n, .row_length = gemm.ldc, .factor = gemm.beta);
}

void oh_run_copy(oh_call *c, void *to, const void *from, int64_t bytes, oh_direction direction) {
    if (c->status == OH_OK && bytes > 0 && to != from)
        c->status = c->device->copy(c->device, to, from, bytes, direction, c->err);
}

void oh_run_zero(oh_call *c, void *address, int64_t bytes) {
    if (c->status == OH_OK && bytes > 0)
        c->status = c->device->zero(c->device, address, bytes, c->err);
}

void oh_run_accumulate(oh_call *c, const oh_tensor *total, const oh_tensor *part) {
    const int64_t count = oh_tensor_count(part) ? oh_tensor_count(total) : 0;
    OH_LAUNCH(c, accumulate_elements, count, .part = part->data, .total = total->data,
              .part_count = oh_tensor_count(part), .total_count = count, .part_type = part->dtype,
              .total_type = total->dtype);
}

void oh_run_pack(oh_call *c, void *to, const void *from, oh_dtype dtype, const oh_shape *shape,
                 const int64_t *stride) {
    pack_strided_args args = {
        .from = from, .to = to, .item_bytes = oh_dtype_bytes(dtype), .rank = shape->rank};
    for (int i = 0; i < shape->rank; i++) {
        args.dim[i] = shape->dim[i];
        args.stride[i] = stride[i];
    }
    oh_launch(c, &pack_strided_kernel, oh_shape_count(shape), shape->rank, &args);
}

void oh_run_convert(oh_call *c, const oh_tensor *to, const oh_tensor *from) {
    OH_LAUNCH_COSTLY(c, convert_floats, oh_tensor_count(from), 4, .from = from->data,
                     .to = to->data, .from_type = from->dtype, .to_type = to->dtype);
}

void *oh_run_temp(oh_call *c, int64_t bytes) {
    if (c->status != OH_OK || bytes <= 0) return NULL;
    struct oh_temp *temp = oh_arena_alloc(c->arena, 1, sizeof *temp);
    c->status = c->device->alloc(c->device, bytes, &temp->address, c->err);
    if (c->status != OH_OK) return NULL;
    temp->device = c->device;
    temp->next = c->temps;
    c->temps = temp;
    return temp->address;
}

void oh_run_release_temps(oh_call *c) {
    for (; c->temps; c->temps = c->temps->next)
        c->temps->device->release(c->temps->device, c->temps->address);
}
