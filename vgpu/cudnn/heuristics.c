/* cuDNN picks the engines and sizes their workspaces. Only the execution plan is ours, since
 * finalizing a real one can compile kernels. */
#include <stdlib.h>

#include "vgpu/cudnn/real.h"

typedef struct {
    void *configuration;
    int64_t workspace_bytes;
} plan;

/* cuDNN's descriptors are aligned, so a plan is told from them by an odd address. */
static plan *as_plan(void *descriptor) {
    return (uintptr_t)descriptor % 2 ? (plan *)((char *)descriptor - 1) : NULL;
}

static int create(int type, void **descriptor) {
    if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        plan *created = calloc(1, sizeof *created);
        *descriptor = created ? (char *)created + 1 : NULL;
        return created ? SUCCESS : CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    }
    const oh_cudnn *cudnn = oh_cudnn_real();
    const int status = cudnn->graph.create(type, descriptor);
    const bool is_engine = type == CUDNN_BACKEND_ENGINE_DESCRIPTOR;
    if (status != SUCCESS || (!is_engine && type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR))
        return status;
    const int attribute =
        is_engine ? CUDNN_ATTR_ENGINE_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP;
    /* Early releases take a description only for the heuristics. */
    const int described =
        cudnn->graph.set(*descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &cudnn->device);
    return is_engine ? SUCCESS : described;
}

static int destroy(void *descriptor) {
    if (!as_plan(descriptor)) return oh_cudnn_real()->graph.destroy(descriptor);
    free(as_plan(descriptor));
    return SUCCESS;
}

static int set(void *descriptor, int attribute, int type, int64_t count, const void *values) {
    plan *ours = as_plan(descriptor);
    if (!ours) return oh_cudnn_real()->graph.set(descriptor, attribute, type, count, values);
    if (attribute == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
        ours->configuration = *(void *const *)values;
    return SUCCESS;
}

static int read_workspace(plan *ours) {
    int64_t count;
    return oh_cudnn_real()->graph.get(ours->configuration, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
                                      CUDNN_TYPE_INT64, 1, &count, &ours->workspace_bytes);
}

static int finalize(void *descriptor) {
    const oh_backend *graph = &oh_cudnn_real()->graph;
    plan *ours = as_plan(descriptor);
    if (!ours) return graph->finalize(descriptor);
    if (read_workspace(ours) == SUCCESS) return SUCCESS;
    /* The heuristics leave some of their results unfinished. */
    const int status = graph->finalize(ours->configuration);
    return status == SUCCESS ? read_workspace(ours) : status;
}

/* PyTorch reads the inside of a few plans, to avoid engines with known faults. */
static int ask_real_plan(const plan *ours, int attribute, int type, int64_t room, int64_t *count,
                         void *values) {
    const oh_cudnn *cudnn = oh_cudnn_real();
    void *real;
    if (cudnn->graph.create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &real) != SUCCESS)
        return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    const bool is_read =
        cudnn->graph.set(real, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                         1, &cudnn->device) == SUCCESS &&
        cudnn->graph.set(real, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                         CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &ours->configuration) == SUCCESS &&
        cudnn->graph.finalize(real) == SUCCESS &&
        cudnn->graph.get(real, attribute, type, room, count, values) == SUCCESS;
    cudnn->graph.destroy(real);
    return is_read ? SUCCESS : oh_backend_refuse(attribute);
}

static int get(void *descriptor, int attribute, int type, int64_t room, int64_t *count,
               void *values) {
    const plan *ours = as_plan(descriptor);
    if (!ours) return oh_cudnn_real()->graph.get(descriptor, attribute, type, room, count, values);
    if (attribute != CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
        return ask_real_plan(ours, attribute, type, room, count, values);
    if (count) *count = 1;
    if (values) *(int64_t *)values = ours->workspace_bytes;
    return SUCCESS;
}

const oh_backend oh_backend_heuristics = {
    .create = create, .destroy = destroy, .set = set, .get = get, .finalize = finalize};
