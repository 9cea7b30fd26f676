/* Streams, events and graphs. Nothing is ever pending. What matters is which streams are being
 * captured, since PyTorch then allocates from the graph's own pool. */
#include <stdatomic.h>
#include <stdlib.h>

#include "vgpu/api.h"
#include "vgpu/cuda/errors.h"
#include "vgpu/notes.h"

enum { LAST_DEFAULT_STREAM = 2 /* cudaStreamPerThread */ };
/* Long enough for those who repeat a kernel for a fixed time to stop soon. */
#define INVENTED_MILLISECONDS 25.0F

typedef struct {
    uint64_t capture; /* the last that it took part in */
    unsigned flags;
    int priority;
} stream_state;

typedef struct {
    uint64_t capture;
} event_state;

/* PyTorch captures one graph at a time. */
static _Atomic uint64_t captures_begun, open_capture;
static _Thread_local int capture_mode;

static stream_state *state_of(stream_state *stream) {
    static stream_state default_stream;
    return (uintptr_t)stream > LAST_DEFAULT_STREAM ? stream : &default_stream;
}

static uint64_t capture_of(stream_state *stream) {
    return state_of(stream)->capture == open_capture ? state_of(stream)->capture : 0;
}

int cudaStreamCreateWithPriority(stream_state **stream, unsigned flags, int priority) {
    if (!(*stream = malloc(sizeof **stream))) return oh_errors_raise(cudaErrorMemoryAllocation);
    **stream = (stream_state){.flags = flags, .priority = priority};
    return SUCCESS;
}

int cudaStreamCreateWithFlags(stream_state **stream, unsigned flags) {
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

int cudaStreamCreate(stream_state **stream) {
    return cudaStreamCreateWithPriority(stream, 0, 0);
}

int cudaStreamDestroy(stream_state *stream) {
    if (state_of(stream) == stream) free(stream);
    return SUCCESS;
}

int cudaStreamGetPriority(stream_state *stream, int *priority) {
    *priority = state_of(stream)->priority;
    return SUCCESS;
}

int cudaStreamGetFlags(stream_state *stream, unsigned *flags) {
    *flags = state_of(stream)->flags;
    return SUCCESS;
}

int cudaLaunchHostFunc(stream_state *stream, void (*function)(void *), void *data) {
    if (!capture_of(stream)) function(data);
    return SUCCESS;
}

int cudaStreamAddCallback(stream_state *stream, void (*function)(void *, int, void *), void *data) {
    function(stream, cudaSuccess, data);
    return SUCCESS;
}

int cudaEventCreate(event_state **event) {
    *event = calloc(1, sizeof **event);
    return *event ? SUCCESS : oh_errors_raise(cudaErrorMemoryAllocation);
}

int cudaEventDestroy(event_state *event) {
    free(event);
    return SUCCESS;
}

int cudaEventRecord(event_state *event, stream_state *stream) {
    event->capture = capture_of(stream);
    return SUCCESS;
}

/* Waiting for a captured event is how a second stream joins the capture. */
int cudaStreamWaitEvent(stream_state *stream, const event_state *event) {
    if (event->capture && event->capture == open_capture)
        state_of(stream)->capture = event->capture;
    return SUCCESS;
}

int cudaEventElapsedTime(float *milliseconds) {
    oh_notes_add(OH_VGPU_ASSUMPTION, "All GPU timings are equal, so cudnn.benchmark and autotuning "
                                     "keep their first choice; a real card may pick another.");
    *milliseconds = INVENTED_MILLISECONDS;
    return SUCCESS;
}

ALIAS(cuEventCreate, cudaEventCreate)
ALIAS(cuEventDestroy_v2, cudaEventDestroy)
ALIAS(cuEventRecord, cudaEventRecord)
ALIAS(cuStreamCreate, cudaStreamCreateWithFlags)
ALIAS(cuStreamDestroy_v2, cudaStreamDestroy)
ALIAS(cuStreamWaitEvent, cudaStreamWaitEvent)
ALIAS(cudaEventCreateWithFlags, cudaEventCreate)
ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime)
ALIAS(cudaEventRecordWithFlags, cudaEventRecord)
NO_EFFECT(cuEventQuery)
NO_EFFECT(cuEventSynchronize)
NO_EFFECT(cuStreamQuery)
NO_EFFECT(cuStreamSynchronize)
NO_EFFECT(cudaEventQuery)
NO_EFFECT(cudaEventSynchronize)
NO_EFFECT(cudaStreamQuery)
NO_EFFECT(cudaStreamSynchronize)

int cudaStreamBeginCapture(stream_state *stream, int mode) {
    if (open_capture) return oh_errors_raise(cudaErrorIllegalState);
    open_capture = atomic_fetch_add(&captures_begun, 1) + 1;
    state_of(stream)->capture = open_capture;
    return SUCCESS;
}

/* A graph's handle is the number of its capture. */
int cudaStreamEndCapture(stream_state *stream, void **graph) {
    *graph = (void *)capture_of(stream);
    if (!*graph) return oh_errors_raise(cudaErrorIllegalState);
    open_capture = 0;
    return SUCCESS;
}

int cudaStreamIsCapturing(stream_state *stream, int *status) {
    *status = capture_of(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return SUCCESS;
}

int cudaStreamGetCaptureInfo_v3(stream_state *stream, int *status, uint64_t *id, void **graph,
                                void **dependencies, void **edges, size_t *dependency_count) {
    if (id) *id = capture_of(stream);
    if (graph) *graph = (void *)capture_of(stream);
    if (dependencies) *dependencies = NULL;
    if (edges) *edges = NULL;
    if (dependency_count) *dependency_count = 0;
    return cudaStreamIsCapturing(stream, status);
}

int cudaStreamGetCaptureInfo_v2(stream_state *stream, int *status, uint64_t *id, void **graph,
                                void **dependencies, size_t *dependency_count) {
    return cudaStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, NULL,
                                       dependency_count);
}

int cudaThreadExchangeStreamCaptureMode(int *mode) {
    const int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return SUCCESS;
}

/* One node stands for all that was captured. */
int cudaGraphGetNodes(void *graph, void **nodes, size_t *count) {
    const size_t room = nodes ? *count : 1;
    for (size_t i = 0; nodes && i < room; i++) nodes[i] = i ? NULL : graph;
    *count = room ? 1 : 0;
    return SUCCESS;
}

int cudaGraphInstantiate(void **executable, void *graph) {
    oh_notes_add(OH_VGPU_ASSUMPTION, "A CUDA graph's tensors are counted, but not what the driver "
                                     "keeps for its kernels; a replay changes no value.");
    *executable = graph;
    return SUCCESS;
}

ALIAS(cuStreamIsCapturing, cudaStreamIsCapturing)
ALIAS(cudaGraphInstantiateWithFlags, cudaGraphInstantiate)
ALIAS(cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v3)
NO_EFFECT(cudaGraphDestroy)
NO_EFFECT(cudaGraphExecDestroy)
NO_EFFECT(cudaGraphLaunch)
NO_EFFECT(cudaGraphUpload)
