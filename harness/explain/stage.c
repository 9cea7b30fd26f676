/* What the program was doing when it failed: by its frames, or else by the words around. */
#include <ctype.h>

#include "harness/explain/log.h"

enum { LONGEST_NAME = 80, LINE_BEFORE = 160, LINES_AFTER = 1000 }; /* of packed text */

/* A frame fits by its function's whole name, by a word of that name, or by its file. */
typedef struct {
    oh_stage stage;
    const char *functions, *words, *files;
} cue;

static const cue cues[] = {
    {.stage = OH_STAGE_BOX_MATCHING,
     .functions = "bbox_overlaps pairwise_iou pairwise_intersection box_iou _box_inter_union "
                  "bboxes_iou get_assignments assign_targets_to_anchors label_and_sample_anchors "
                  "label_anchors linear_sum_assignment",
     .files = "assigner matcher.py /tal.py \\tal.py"},
    {.stage = OH_STAGE_BACKWARD, .words = "backward"},
    {.stage = OH_STAGE_OPTIMIZER,
     .functions = "_init_group optimizer_step init_state initialize_optimizer_states",
     .words = "adam adamw sgd",
     .files = "/optim/ \\optim\\"},
    {.stage = OH_STAGE_KV_CACHE,
     .functions =
         "initialize_kv_cache _allocate_kv_cache _allocate_kv_cache_tensors _init_cache_engine"},
    {.stage = OH_STAGE_WARM_UP,
     .functions =
         "profile_run _dummy_run _dummy_sampler_run capture_model compile_or_warm_up_model"},
    {.stage = OH_STAGE_LOADING,
     .functions = "_apply from_pretrained from_single_file load_state_dict load_model load_weights "
                  "load_models_gpu model_load load_checkpoint load_file create_weights "
                  "_load_state_dict_into_meta_model _move_model_to_device dispatch_model",
     .files = "torch/serialization.py torch\\serialization.py safetensors"},
    {.stage = OH_STAGE_VAE,
     .functions = "decode_first_stage encode_first_stage decode_latents",
     .words = "vae",
     .files = "autoencoder /vae.py \\vae.py"},
    {.stage = OH_STAGE_GENERATION, .functions = "generate"},
    {.stage = OH_STAGE_EVALUATION,
     .words = "eval evaluate evaluation val valid validate validation test predict prediction "
              "infer inference"},
    {.stage = OH_STAGE_FORWARD, .functions = "_call_impl compute_loss", .words = "forward"},
};

static bool has_word_of(const char *name, const char *words) {
    for (const char *at = name; *at; at += *at == '_') {
        char word[LONGEST_NAME] = "";
        for (size_t length = 0; *at && *at != '_'; at++)
            if (length < sizeof word - 1) word[length++] = (char)tolower((uint8_t)*at);
        if (*word && oh_has_word(words, word)) return true;
    }
    return false;
}

/* Whether `text` holds one of the space-separated `pieces`. */
static bool holds_any(const char *text, const char *pieces) {
    for (const char *at = pieces; at && *at; at += strspn(at, " ")) {
        const size_t length = strcspn(at, " ");
        if (memmem(text, strlen(text), at, length)) return true;
        at += length;
    }
    return false;
}

static oh_stage stage_by_name(const char *function, const char *file) {
    for (const cue *c = cues; c < cues + OH_COUNT(cues); c++) {
        if (c->stage == OH_STAGE_EVALUATION && has_word_of(function, "train training")) continue;
        if ((*function && oh_has_word(c->functions, function)) || has_word_of(function, c->words) ||
            holds_any(file, c->files))
            return c->stage;
    }
    return OH_STAGE_UNKNOWN;
}

/* The name before the source's first parenthesis. */
static void read_called_name(const char *source, char name[LONGEST_NAME]) {
    const char *end = strchr(source, '('), *start = end;
    *name = 0;
    if (!end) return;
    while (start > source && end - start < LONGEST_NAME - 1 &&
           (isalnum((uint8_t)start[-1]) || start[-1] == '_'))
        start--;
    memcpy(name, start, (size_t)(end - start));
    name[end - start] = 0;
}

/* People cut the frames inside PyTorch, so the call counts as well. */
static oh_stage stage_by_call(const char *source) {
    if (holds_any(source, "optimizer.step( optim.step( opt.step( scaler.step("))
        return OH_STAGE_OPTIMIZER;
    if (holds_any(source, "model.to( model.cuda( net.to( net.cuda( pipe.to( pipeline.to( "
                          "torch.load( returnt.to(device,dtype"))
        return OH_STAGE_LOADING;
    if (holds_any(source, "vae.decode( vae.encode(")) return OH_STAGE_VAE;
    char name[LONGEST_NAME];
    read_called_name(source, name);
    const oh_stage stage = stage_by_name(name, "");
    return stage == OH_STAGE_UNKNOWN && oh_has_word("model net", name) ? OH_STAGE_FORWARD : stage;
}

/* A forward pass may be part of these. It may also run in an optimizer's closure, or wait for
 * offloaded weights, and is then still the forward pass. */
static bool may_hold_forward(oh_stage stage) {
    return stage != OH_STAGE_OPTIMIZER && stage != OH_STAGE_LOADING;
}

static oh_stage stage_by_frames(const oh_log *log) {
    bool in_forward = false;
    for (int i = log->frame_count - 1; i >= 0; i--) {
        const oh_frame *frame = &log->frames[i];
        const bool builds_layer = oh_equal(frame->function, "__init__") &&
                                  holds_any(frame->file, "torch/nn/modules torch\\nn\\modules");
        const oh_stage stages[] = {stage_by_call(frame->source),
                                   builds_layer ? OH_STAGE_LOADING
                                                : stage_by_name(frame->function, frame->file)};
        for (int k = 0; k < OH_COUNT(stages); k++) {
            in_forward |= stages[k] == OH_STAGE_FORWARD;
            if (stages[k] != OH_STAGE_UNKNOWN && stages[k] != OH_STAGE_FORWARD &&
                (!in_forward || may_hold_forward(stages[k])))
                return stages[k];
        }
        if (in_forward && has_word_of(frame->function, "train training")) break;
    }
    return in_forward ? OH_STAGE_FORWARD : OH_STAGE_UNKNOWN;
}

static oh_stage stage_by_words(const oh_paste *paste, const oh_log *log) {
    static const struct {
        oh_stage stage;
        const char *before, *from_there;
    } rows[] = {
        {.stage = OH_STAGE_KV_CACHE,
         .from_there = "buffer for kv cache|llama_kv_cache_init() failed|buffer for rs cache"},
        {.stage = OH_STAGE_WARM_UP,
         .from_there = "failed to allocate compute|ggml_gallocr_reserve|when warming up"},
        {.stage = OH_STAGE_BUILD,
         .from_there = "implementation for node|buildSerializedNetwork|Skipping tactic|"
                       "Engine could not be created"},
        {.stage = OH_STAGE_VAE,
         .before = "^VAEDecode|^VAEEncode",
         .from_there = "during regular VAE|when regular VAE"},
        {.stage = OH_STAGE_LOADING,
         .before = "Loading model$|Loading weights$|Loading the model|while loading",
         .from_there = "error loading model|model failed to load|Failed to load model|"
                       "modules are dispatched on the CPU|offload the whole model"},
        {.stage = OH_STAGE_EVALUATION,
         .before = "^validation^|^validating|^evaluation^|^evaluating"},
    };
    const oh_span before = oh_paste_before(log->message.start, LINE_BEFORE),
                  from_there = {before.start,
                                oh_paste_after(paste, log->message.start, LINES_AFTER).end};
    for (int i = 0; i < OH_COUNT(rows); i++)
        if ((rows[i].before && oh_find_any(paste, before, rows[i].before, NULL)) ||
            (rows[i].from_there && oh_find_any(paste, from_there, rows[i].from_there, NULL)))
            return rows[i].stage;
    return OH_STAGE_UNKNOWN;
}

/* The library function that the innermost frame calls, or is. */
static const char *operator_of(const oh_frame *frame, oh_arena *arena) {
    static const char *const modules[] = {"torch._C._nn.", "nn.functional.", "F.", "torch."};
    if (strstr(frame->function, "backward") || strstr(frame->source, "backward")) return NULL;
    for (int i = 0; i < OH_COUNT(modules); i++) {
        for (const char *at = frame->source; (at = strstr(at, modules[i]));) {
            const char *name = at += strlen(modules[i]);
            while (isalnum((uint8_t)*at) || *at == '_') at++;
            if (*at == '(' && at > name) return oh_arena_copy(arena, name, (size_t)(at - name));
        }
    }
    return oh_ends_with(frame->file, "functional.py") && *frame->function ? frame->function : NULL;
}

static unsigned signs_of_frames(const oh_log *log) {
    const oh_frame *innermost = &log->frames[log->frame_count - 1];
    unsigned signs = 0;
    for (const oh_frame *frame = log->frames; frame <= innermost; frame++) {
        if (oh_has_word("decorate_context prediction_step", frame->function))
            signs |= OH_SIGN_NO_GRAD;
        if (strstr(frame->file, "distributed_c10d.py")) signs |= OH_SIGN_COLLECTIVE;
    }
    if (holds_any(innermost->source, "logits lm_head") ||
        oh_has_word("cross_entropy _convert_to_fp32", innermost->function))
        signs |= OH_SIGN_LOGITS;
    if (holds_any(innermost->source, ".float() torch.float32")) signs |= OH_SIGN_FLOAT_COPY;
    if (holds_any(innermost->source, "attn_weights attention_scores attn_scores attention_probs") ||
        oh_equal(innermost->function, "eager_attention_forward"))
        signs = (signs | OH_SIGN_ATTENTION) & ~(unsigned)OH_SIGN_LOGITS;
    return signs;
}

static oh_application application_of(const oh_paste *paste) {
    static const char *const marks[] = {
        [OH_UNDER_VLLM] = "/vllm/|\\vllm\\|EngineCore|gpu_memory_utilization|"
                          "gpu-memory-utilization|cumem_allocator",
        [OH_UNDER_OLLAMA] = "ollama|llama runner|model requires more system memory",
        [OH_UNDER_COMFYUI] = "ComfyUI|regular VAE|/comfy/|\\comfy\\|Error occurred when executing|"
                             "Got an OOM, unloading|Prompt executed in",
        [OH_UNDER_WEBUI] = "stable-diffusion-webui|Stable diffusion model failed to load",
        [OH_UNDER_ULTRALYTICS] = "/ultralytics/|\\ultralytics\\",
        [OH_UNDER_TRAINER] = "transformers/trainer|transformers\\trainer|/trl/|\\trl\\",
        [OH_UNDER_LIGHTNING] = "lightning/|lightning\\",
        [OH_UNDER_DIFFUSERS] = "diffusers/pipelines|diffusers\\pipelines",
        [OH_UNDER_TRANSFORMERS] = "/transformers/|\\transformers\\|dispatched on the CPU|"
                                  "offload the whole model",
        [OH_UNDER_DEEPSPEED] = "deepspeed",
    };
    for (int i = OH_UNDER_NOTHING + 1; i < OH_COUNT(marks); i++)
        if (oh_find_any(paste, oh_paste_whole(paste), marks[i], NULL)) return (oh_application)i;
    return OH_UNDER_NOTHING;
}

void oh_log_read_stage(const oh_paste *paste, oh_log *log) {
    log->application = application_of(paste);
    /* Around llama.cpp and TensorRT, Python only reports the failure. */
    const bool is_native =
        log->framework == OH_FROM_LLAMA_CPP || log->framework == OH_FROM_TENSORRT;
    if (!is_native) log->stage = stage_by_frames(log);
    if (log->stage == OH_STAGE_UNKNOWN) log->stage = stage_by_words(paste, log);
    if (!log->frame_count) return;
    log->signs |= signs_of_frames(log);
    if (log->framework == OH_FROM_PYTORCH)
        log->text[OH_SAYS_OP] = operator_of(&log->frames[log->frame_count - 1], &log->arena);
}
