#include "harness/explain/log.h"

#include <stdlib.h>

const char *oh_framework_name(oh_framework framework) {
    static const char *const names[] = {
        [OH_FROM_UNKNOWN] = NULL,
        [OH_FROM_PYTORCH] = "pytorch",
        [OH_FROM_CAFFE2] = "caffe2",
        [OH_FROM_CAFFE] = "caffe",
        [OH_FROM_TENSORFLOW] = "tensorflow",
        [OH_FROM_ONNXRUNTIME] = "onnxruntime",
        [OH_FROM_JAX] = "jax",
        [OH_FROM_VLLM] = "vllm",
        [OH_FROM_LLAMA_CPP] = "llama.cpp",
        [OH_FROM_TENSORRT] = "tensorrt",
        [OH_FROM_CTRANSLATE2] = "ctranslate2",
        [OH_FROM_CUPY] = "cupy",
        [OH_FROM_TRITON] = "triton",
        [OH_FROM_NCCL] = "nccl",
    };
    return names[framework];
}

void oh_log_take(oh_log *log, const oh_paste *paste, const oh_match *match) {
    for (int i = 0; i < OH_SAYS_FIELDS; i++) {
        const oh_span field = match->field[i];
        if (field.start == field.end) continue;
        if (i < OH_SAYS_NUMBERS && log->number[i] < 0) log->number[i] = match->number[i];
        if (i >= OH_SAYS_NUMBERS && !log->text[i])
            log->text[i] = oh_arena_copy(&log->arena, paste->packed.bytes + field.start,
                                         field.end - field.start);
    }
}

/* The longest name counts: "RTX 3080" is also in "RTX 3080 Ti". */
static const oh_card *card_named(const oh_paste *paste, oh_log *log) {
    const int64_t printed = log->number[OH_SAYS_TOTAL],
                  total = printed >= 0 ? printed : log->number[OH_SAYS_SMI_TOTAL];
    const oh_card *found = NULL;
    for (const oh_card *card = oh_cards; card < oh_cards + oh_card_count; card++)
        if (total > 0 && llabs(total - oh_card_capacity(card)) < total / 16 &&
            (!found || strlen(card->name) > strlen(found->name)) &&
            oh_find_first(paste, oh_paste_whole(paste),
                          oh_arena_printf(&log->arena, "^%s^", card->name), NULL))
            found = card;
    return found;
}

void oh_log_read(const oh_paste *paste, oh_log *log) {
    *log = (oh_log){.smi_gpu = -1};
    for (int i = 0; i < OH_SAYS_NUMBERS; i++) log->number[i] = -1;
    oh_log_read_figures(paste, oh_log_find_error(paste, log), log);
    if (log->error != OH_ERROR_NONE) {
        oh_log_read_frames(paste, log);
        oh_log_read_stage(paste, log);
    }
    oh_log_read_smi(paste, log);
    log->card = card_named(paste, log);
    log->series = oh_log_series(paste, log->error != OH_ERROR_NONE);
}
