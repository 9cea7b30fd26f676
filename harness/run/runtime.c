#include "harness/run/runtime.h"

#define TORCH_CUDNN_SWITCH "torch.backends.cudnn.enabled = True"

const oh_runtime_rules oh_runtimes[OH_RUNTIME_COUNT] = {
    [OH_CAFFE2] =
        {
            .name = "caffe2",
            .pool = OH_POOL_NONE,
            .scratch = {[OH_SCRATCH_PRIVATE] = OH_WITH_OPERATOR,
                        [OH_SCRATCH_SAVED] = OH_WITH_OPERATOR,
                        [OH_SCRATCH_COLUMNS] = OH_WITH_OPERATOR,
                        [OH_SCRATCH_SHARED_COLUMNS] = OH_WITH_GPU},
            .shares_cudnn_workspace = true,
            .typical_capability = 61, /* a GTX 1080 Ti */
            .cudnn_switch = "use the CUDNN engine",
        },
    [OH_PYTORCH] =
        {
            .name = "pytorch",
            .pool = OH_POOL_C10,
            .is_eager = true,
            .scratch = {[OH_SCRATCH_PRIVATE] = OH_FOR_CALL,
                        [OH_SCRATCH_SAVED] = OH_UNTIL_BACKWARD,
                        [OH_SCRATCH_COLUMNS] = OH_FOR_CALL,
                        [OH_SCRATCH_SHARED_COLUMNS] = OH_FOR_CALL},
            .takes_blas_workspace = true,
            .zero_grad_frees = true,
            .copies_gradients_for_decay = true,
            .drops_results = true,
            .allows_tf32 = true,
            .loads_kernels_lazily = true,
            .typical_capability = 86, /* an RTX 3090 */
            .cudnn_switch = TORCH_CUDNN_SWITCH,
        },
    [OH_PYTORCH_0_4] =
        {
            .name = "pytorch-0.4",
            .pool = OH_POOL_THC,
            .is_eager = true,
            .scratch = {[OH_SCRATCH_PRIVATE] = OH_FOR_CALL,
                        [OH_SCRATCH_SAVED] = OH_UNTIL_BACKWARD,
                        [OH_SCRATCH_COLUMNS] = OH_UNTIL_BACKWARD,
                        [OH_SCRATCH_SHARED_COLUMNS] = OH_UNTIL_BACKWARD},
            .leaks_stored_tensors = true,
            .allows_tf32 = true,
            .typical_capability = 61,
            .cudnn_switch = TORCH_CUDNN_SWITCH,
            .upgrade = "pytorch",
        },
    [OH_PYTORCH_0_3] =
        {
            .name = "pytorch-0.3",
            .pool = OH_POOL_THC,
            .is_eager = true,
            .scratch = {[OH_SCRATCH_PRIVATE] = OH_FOR_CALL,
                        [OH_SCRATCH_SAVED] = OH_UNTIL_GRAPH_DIES,
                        [OH_SCRATCH_COLUMNS] = OH_UNTIL_GRAPH_DIES,
                        [OH_SCRATCH_SHARED_COLUMNS] = OH_UNTIL_GRAPH_DIES},
            .allows_tf32 = true,
            .typical_capability = 52, /* a GTX TITAN X */
            .cudnn_switch = TORCH_CUDNN_SWITCH,
            .upgrade = "pytorch",
        },
};
