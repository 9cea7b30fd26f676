/* What to change, in the words of the user's framework. */
#include "harness/explain/diagnosis.h"

static const struct {
    oh_framework framework;
    oh_application application;
    oh_stage stage;
    const char *text;
} rows[] = {
#define ADVICE(from, under, during, what)                                                          \
    {.framework = OH_FROM_##from,                                                                  \
     .application = OH_UNDER_##under,                                                              \
     .stage = OH_STAGE_##during,                                                                   \
     .text = (what)},
#include "harness/explain/advice.inc"
#undef ADVICE
};

static const char *advice_for(const oh_log *log) {
    int i = 0; /* the last row fits all */
    while ((rows[i].framework != OH_FROM_UNKNOWN && rows[i].framework != log->framework) ||
           (rows[i].application != OH_UNDER_NOTHING && rows[i].application != log->application) ||
           (rows[i].stage != OH_STAGE_UNKNOWN && rows[i].stage != log->stage))
        i++;
    return rows[i].text;
}

static bool may_keep_graphs(const oh_log *log) {
    const bool turns_them_off = log->application != OH_UNDER_NOTHING &&
                                log->application != OH_UNDER_TRANSFORMERS &&
                                log->application != OH_UNDER_DEEPSPEED;
    return log->framework == OH_FROM_PYTORCH && log->stage == OH_STAGE_EVALUATION &&
           !turns_them_off && !(log->signs & OH_SIGN_NO_GRAD);
}

const char *oh_advise_less_memory(oh_log *log) {
    const char *advice = advice_for(log);
    if ((log->signs & OH_SIGN_APPLE) && log->application == OH_UNDER_NOTHING &&
        log->stage == OH_STAGE_UNKNOWN)
        return "use a smaller or quantised model, half precision, or a smaller input";
    if (may_keep_graphs(log))
        return oh_arena_printf(&log->arena,
                               "check that the loop runs under torch.no_grad(), since one message "
                               "cannot tell kept graphs from a net that is too big; then %s",
                               advice);
    const bool user_runs_attention = log->framework == OH_FROM_PYTORCH &&
                                     log->application != OH_UNDER_VLLM &&
                                     (log->signs & OH_SIGN_ATTENTION);
    return user_runs_attention
               ? oh_arena_printf(&log->arena,
                                 "use scaled_dot_product_attention (attn_implementation=\"sdpa\" "
                                 "in Transformers), which stores no scores; or %s",
                                 advice)
               : advice;
}

const char *oh_remark_on_request(const oh_log *log) {
    if (log->stage == OH_STAGE_LOADING)
        return "; while weights load, batch and input size do not matter";
    if ((log->signs & OH_SIGN_LOGITS) && (log->signs & OH_SIGN_FLOAT_COPY))
        return "; it was for the float32 copy of the logits, batch x tokens x vocabulary";
    if (log->signs & OH_SIGN_LOGITS)
        return "; it was for the logits or their loss, which grow with the number of classes";
    if (log->signs & OH_SIGN_ATTENTION)
        return "; it was for attention's scores, which grow with the square of the length";
    return "";
}

const char *oh_advise_higher_limit(const oh_log *log) {
    switch (log->framework) {
    case OH_FROM_ONNXRUNTIME: return "raise or remove the provider's gpu_mem_limit";
    case OH_FROM_TENSORFLOW:
        return "raise or remove memory_limit or per_process_gpu_memory_fraction";
    case OH_FROM_TENSORRT:
        return "raise the builder's workspace (--memPoolSize=workspace:MiB); if it is the whole "
               "card already, shrink the shapes (--maxShapes)";
    case OH_FROM_CUPY: return "raise or remove CUPY_GPU_MEMORY_LIMIT or the pool's set_limit()";
    default:
        return "raise or remove per_process_memory_fraction, in PYTORCH_CUDA_ALLOC_CONF or "
               "torch.cuda.set_per_process_memory_fraction()";
    }
}

const char *oh_advise_less_host_memory(const oh_log *log) {
    if (log->framework == OH_FROM_LLAMA_CPP)
        return "use a smaller quantisation or a shorter context, or add RAM or swap";
    if (log->stage == OH_STAGE_LOADING)
        return "load the weights in half precision or straight onto the GPU (device_map), since "
               "each rank reads its own copy, or add RAM or swap";
    if (log->application == OH_UNDER_DEEPSPEED)
        return "offload less to the CPU (offload_optimizer, offload_param), use fewer ranks or "
               "loader workers, or add RAM or swap";
    return "use fewer loader workers or smaller samples, cache or offload less on the CPU, or add "
           "RAM or swap";
}
