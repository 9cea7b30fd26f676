#include <stdio.h>

#include "vgpu/cudnn/real.h"
#include "vgpu/notes.h"

int oh_backend_refuse(int attribute) {
    char call[64];
    snprintf(call, sizeof call, "cudnnBackendGetAttribute(%d)", attribute);
    return oh_notes_missing(call, CUDNN_STATUS_NOT_SUPPORTED);
}

static const oh_backend *backend(void) {
    return oh_cudnn_real()->device ? &oh_backend_heuristics : &oh_backend_formula;
}

int cudnnBackendCreateDescriptor(int type, void **descriptor) {
    return backend()->create(type, descriptor);
}

int cudnnBackendDestroyDescriptor(void *descriptor) {
    return backend()->destroy(descriptor);
}

/* Our handles mean nothing to cuDNN; the card's description takes their place. */
int cudnnBackendSetAttribute(void *descriptor, int attribute, int type, int64_t count,
                             const void *values) {
    if (type == CUDNN_TYPE_HANDLE) return SUCCESS;
    return backend()->set(descriptor, attribute, type, count, values);
}

int cudnnBackendGetAttribute(void *descriptor, int attribute, int type, int64_t room,
                             int64_t *count, void *values) {
    return backend()->get(descriptor, attribute, type, room, count, values);
}

int cudnnBackendFinalize(void *descriptor) {
    return backend()->finalize(descriptor);
}

NO_EFFECT(cudnnBackendExecute)
