/* The graph API without cuDNN, for a release that cannot be told about a card.
 *
 * A convolution has two engines. The first, from Volta on, makes channels-last copies of its three
 * tensors for the tensor cores; a filter that is 1x1 or depthwise, or data that is channels-last
 * already, needs none. The second never has a workspace. Any other graph, which is attention, has
 * one engine, with a float32 accumulator the size of its largest tensor. */
#include <stdlib.h>
#include <string.h>

#include "vgpu/card.h"
#include "vgpu/cudnn/real.h"
#include "vgpu/notes.h"

enum { FIRST_VOLTA = 70 };

typedef struct {
    int64_t sizes[OH_CUDNN_MOST_DIMENSIONS], strides[OH_CUDNN_MOST_DIMENSIONS];
    int rank, data_type;
    bool is_virtual;
} tensor;

/* What is known of the operations below a descriptor. It is handed up, from tensor to plan. */
typedef struct {
    int64_t convolution_bytes, largest_elements;
    bool has_convolution, needs_no_copy;
} summary;

typedef struct {
    int type;
    tensor tensor;
    summary below;
} descriptor_state;

static bool is_convolution(int type) {
    return type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
           type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ||
           type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
}

static bool is_filter(int attribute) {
    return attribute == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W ||
           attribute == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W ||
           attribute == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW;
}

static void add_tensor(descriptor_state *operation, int attribute, const tensor *operand) {
    summary *sum = &operation->below;
    int64_t elements = 1;
    for (int i = 0; i < operand->rank; i++) elements = oh_size_mul(elements, operand->sizes[i]);
    if (!operand->is_virtual) sum->largest_elements = oh_max(sum->largest_elements, elements);
    if (!is_convolution(operation->type)) return;
    const int64_t channels = operand->sizes[1];
    const int64_t bytes = oh_size_mul(elements, oh_cudnn_type_bytes(operand->data_type));
    sum->has_convolution = true;
    sum->convolution_bytes = oh_size_add(sum->convolution_bytes, bytes);
    if (is_filter(attribute))
        sum->needs_no_copy |= channels == 1 || elements == operand->sizes[0] * channels;
    else
        sum->needs_no_copy |= channels > 1 && operand->strides[1] == 1;
}

static void add_summary(summary *sum, const summary *part) {
    sum->convolution_bytes = oh_max(sum->convolution_bytes, part->convolution_bytes);
    sum->largest_elements = oh_max(sum->largest_elements, part->largest_elements);
    sum->has_convolution |= part->has_convolution;
    sum->needs_no_copy |= part->needs_no_copy;
}

static int64_t workspace_bytes(const summary *sum) {
    if (!sum->has_convolution) return oh_size_mul(sum->largest_elements, sizeof(float));
    const bool copies = !sum->needs_no_copy && oh_twin_card()->capability >= FIRST_VOLTA;
    return copies ? sum->convolution_bytes : 0;
}

static int create(int type, void **descriptor) {
    descriptor_state *created = calloc(1, sizeof *created);
    *descriptor = created;
    if (!created) return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    created->type = type;
    return SUCCESS;
}

static int destroy(void *descriptor) {
    free(descriptor);
    return SUCCESS;
}

static int set_tensor(tensor *of, int attribute, int64_t count, const void *values) {
    if (count > OH_CUDNN_MOST_DIMENSIONS) return CUDNN_STATUS_NOT_SUPPORTED;
    switch (attribute) {
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        of->rank = (int)count;
        memcpy(of->sizes, values, count * sizeof *of->sizes);
        break;
    case CUDNN_ATTR_TENSOR_STRIDES: memcpy(of->strides, values, count * sizeof *of->strides); break;
    case CUDNN_ATTR_TENSOR_DATA_TYPE: of->data_type = *(const int *)values; break;
    case CUDNN_ATTR_TENSOR_IS_VIRTUAL: of->is_virtual = *(const bool *)values; break;
    default: break;
    }
    return SUCCESS;
}

static int set(void *descriptor, int attribute, int type, int64_t count, const void *values) {
    descriptor_state *state = descriptor;
    if (state->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        return set_tensor(&state->tensor, attribute, count, values);
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const descriptor_state *part = ((descriptor_state *const *)values)[i];
        if (part && part->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            add_tensor(state, attribute, &part->tensor);
        else if (part)
            add_summary(&state->below, &part->below);
    }
    return SUCCESS;
}

static int64_t list_engines(const summary *graph, int64_t room, descriptor_state **results) {
    const int64_t engines = graph->has_convolution ? 2 : 1;
    if (!room || !results) return engines;
    results[0]->below = *graph;
    if (oh_min(room, engines) > 1) results[1]->below = (summary){.has_convolution = true};
    oh_notes_add(OH_VGPU_ASSUMPTION,
                 "cuDNN's workspaces come from a formula: version %zu.%zu cannot be asked about "
                 "this card.",
                 oh_cudnn_real()->version() / 10000, oh_cudnn_real()->version() / 100 % 100);
    return oh_min(room, engines);
}

static int get(void *descriptor, int attribute, int type, int64_t room, int64_t *count,
               void *values) {
    const descriptor_state *state = descriptor;
    int64_t found = 1, number = 0;
    switch (attribute) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: found = list_engines(&state->below, room, values); break;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        if (room && values) (*(descriptor_state **)values)->below = state->below;
        break;
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE:
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE: number = workspace_bytes(&state->below); break;
    case CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT: number = 1; break;
    case CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED:
        if (room && values) *(int32_t *)values = 0;
        break;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX: break;
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
    case CUDNN_ATTR_ENGINE_KNOB_INFO:
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES: found = 0; break;
    default: return oh_backend_refuse(attribute);
    }
    if (type == CUDNN_TYPE_INT64 && room && values) *(int64_t *)values = number;
    if (count) *count = found;
    return SUCCESS;
}

static int finalize(void *descriptor) {
    return SUCCESS;
}

const oh_backend oh_backend_formula = {
    .create = create, .destroy = destroy, .set = set, .get = get, .finalize = finalize};
