/* CUDA's events. The stand-in's clock advances one millisecond from each event to the next. */
#include <cuda_runtime_api.h>
#include <stdlib.h>

struct CUevent_st {
    int recorded_at; /* milliseconds; 0: never */
};

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    *event = calloc(1, sizeof **event);
    return *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    static int now;
    event->recorded_at = ++now;
    return stream ? cudaErrorInvalidResourceHandle : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    (void)event;
    return cudaDeviceSynchronize();
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    *ms = (float)(end->recorded_at - start->recorded_at);
    return start->recorded_at && end->recorded_at ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}
