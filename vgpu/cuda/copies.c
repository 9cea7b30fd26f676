/* Copies and fills. All work is done at once, so a stream changes nothing. */
#include "vgpu/contents.h"
#include "vgpu/vgpu.h"

int cuMemcpy(void *to, const void *from, size_t bytes) {
    oh_contents_copy(to, from, bytes);
    return SUCCESS;
}

/* Their further arguments are the direction, which the addresses tell, and the stream. */
ALIAS(cuMemcpyAsync, cuMemcpy)
ALIAS(cuMemcpyDtoDAsync_v2, cuMemcpy)
ALIAS(cuMemcpyDtoD_v2, cuMemcpy)
ALIAS(cuMemcpyDtoHAsync_v2, cuMemcpy)
ALIAS(cuMemcpyDtoH_v2, cuMemcpy)
ALIAS(cuMemcpyHtoDAsync_v2, cuMemcpy)
ALIAS(cuMemcpyHtoD_v2, cuMemcpy)
ALIAS(cudaMemcpy, cuMemcpy)
ALIAS(cudaMemcpyAsync, cuMemcpy)

int cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t bytes) {
    return cuMemcpy(to, from, bytes);
}

int cudaMemcpy2D(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t row_bytes,
                 size_t rows) {
    const bool kept = oh_contents_are_kept(row_bytes * rows);
    for (size_t row = 0; row < rows; row++)
        if (kept)
            oh_contents_copy(to + row * to_pitch, from + row * from_pitch, row_bytes);
        else
            oh_contents_fill(to + row * to_pitch, 0, 1, row_bytes);
    return SUCCESS;
}

int cudaMemset(void *to, int value, size_t bytes) {
    oh_contents_fill(to, (unsigned char)value, 1, bytes);
    return SUCCESS;
}

int cuMemsetD32_v2(void *to, unsigned value, size_t count) {
    oh_contents_fill(to, value, sizeof value, count);
    return SUCCESS;
}

ALIAS(cuMemsetD32Async, cuMemsetD32_v2)
ALIAS(cudaMemcpy2DAsync, cudaMemcpy2D)
ALIAS(cudaMemcpyPeerAsync, cudaMemcpyPeer)
ALIAS(cudaMemsetAsync, cudaMemset)

/* A device variable is named by a host variable of the same size, which here holds its value. */

int cudaGetSymbolAddress(const void **address, const void *symbol) {
    *address = symbol;
    return SUCCESS;
}

int cudaMemcpyFromSymbol(void *to, const char *symbol, size_t bytes, size_t offset) {
    return cuMemcpy(to, symbol + offset, bytes);
}

int cudaMemcpyToSymbol(char *symbol, const void *from, size_t bytes, size_t offset) {
    return cuMemcpy(symbol + offset, from, bytes);
}

ALIAS(cudaMemcpyFromSymbolAsync, cudaMemcpyFromSymbol)
ALIAS(cudaMemcpyToSymbolAsync, cudaMemcpyToSymbol)
