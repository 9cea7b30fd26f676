/* What a pasted log says. */
#pragma once

#include "harness/explain/paste.h"
#include "harness/memory/cards.h"

typedef enum {
    OH_FROM_UNKNOWN,
    OH_FROM_PYTORCH,
    OH_FROM_CAFFE2,
    OH_FROM_CAFFE,
    OH_FROM_TENSORFLOW,
    OH_FROM_ONNXRUNTIME,
    OH_FROM_JAX,
    OH_FROM_VLLM,
    OH_FROM_LLAMA_CPP,
    OH_FROM_TENSORRT,
    OH_FROM_CTRANSLATE2,
    OH_FROM_CUPY,
    OH_FROM_TRITON,
    OH_FROM_NCCL,
} oh_framework;

/* What drives the framework, and so holds the settings that its user can change. */
typedef enum {
    OH_UNDER_NOTHING,
    OH_UNDER_VLLM,
    OH_UNDER_OLLAMA,
    OH_UNDER_COMFYUI,
    OH_UNDER_WEBUI,
    OH_UNDER_ULTRALYTICS,
    OH_UNDER_TRAINER,
    OH_UNDER_LIGHTNING,
    OH_UNDER_DIFFUSERS,
    OH_UNDER_TRANSFORMERS,
    OH_UNDER_DEEPSPEED,
} oh_application;

/* The kind of the error that ended the run. */
typedef enum {
    OH_ERROR_NONE,
    OH_ERROR_UNKNOWN,
    OH_ERROR_ABOUT_MEMORY, /* unknown, but it speaks of memory */
    /* Evidence that memory did not end the run. */
    OH_ERROR_UNRELATED,
    OH_ERROR_HARMLESS,
    OH_ERROR_ON_CHIP,
    /* The host's memory. */
    OH_ERROR_HOST,
    OH_ERROR_KILLED,
    OH_ERROR_DEV_SHM,
    /* The GPU's. */
    OH_ERROR_GPU,
    OH_ERROR_ARENA,   /* ONNX Runtime's, which may be the host's too */
    OH_ERROR_LIBRARY, /* cuDNN or cuBLAS could not start or allocate */
    OH_ERROR_MASKED,  /* PyTorch failed while it wrote its message */
    OH_ERROR_NCCL,
    OH_ERROR_LIMIT,
    OH_ERROR_KV_BUDGET,
    OH_ERROR_START_BUDGET,
    OH_ERROR_CORRUPT_SIZE,
} oh_error_kind;

static inline bool oh_error_is_on_gpu(oh_error_kind kind) {
    return kind >= OH_ERROR_GPU;
}

static inline bool oh_error_is_on_host(oh_error_kind kind) {
    return kind >= OH_ERROR_HOST && kind < OH_ERROR_GPU;
}

typedef enum {
    OH_STAGE_UNKNOWN,
    OH_STAGE_LOADING,
    OH_STAGE_FORWARD,
    OH_STAGE_BACKWARD,
    OH_STAGE_OPTIMIZER,
    OH_STAGE_EVALUATION,
    OH_STAGE_GENERATION,
    OH_STAGE_BOX_MATCHING,
    OH_STAGE_VAE,
    OH_STAGE_KV_CACHE,
    OH_STAGE_WARM_UP,
    OH_STAGE_BUILD,
} oh_stage;

typedef enum {
    OH_SIGN_ROCM = 1 << 0,
    OH_SIGN_APPLE = 1 << 1,
    OH_SIGN_CUT = 1 << 2,            /* PyTorch's message ends at "GPU" */
    OH_SIGN_NO_GRAD = 1 << 3,        /* a frame shows that gradients were off */
    OH_SIGN_LOGITS = 1 << 4,         /* the failed request was for the logits or their loss */
    OH_SIGN_FLOAT_COPY = 1 << 5,     /* for a copy in float32 */
    OH_SIGN_ATTENTION = 1 << 6,      /* for attention's scores */
    OH_SIGN_COLLECTIVE = 1 << 7,     /* inside torch.distributed */
    OH_SIGN_SURVIVED = 1 << 8,       /* an earlier lack of GPU memory did not end the run */
    OH_SIGN_FOLLOWED = 1 << 9,       /* by an error that is taken for its consequence */
    OH_SIGN_RENUMBERED = 1 << 10,    /* CUDA_VISIBLE_DEVICES sets the log's GPU apart from smi's */
    OH_SIGN_NOBODY_LISTED = 1 << 11, /* nvidia-smi shows no process */
    OH_SIGN_RETRIED = 1 << 12,       /* after the error, and no other follows */
} oh_log_sign;

typedef struct {
    const char *file, *function, *source; /* never NULL; the last two may be empty */
    int64_t line;                         /* or -1 */
    bool is_users;
} oh_frame;

typedef struct {
    int count;
    int64_t first, last;
    bool rises;       /* to the end */
    double step;      /* bytes from one reading to the next, after the warm-up */
    double per_count; /* bytes for each iteration, if the readings are numbered; else 0 */
} oh_series;

/* Numbers are -1 and texts NULL where the log does not say. */
typedef struct {
    oh_arena arena;
    oh_framework framework;
    oh_application application;
    oh_error_kind error;
    oh_span message; /* of that error */
    oh_stage stage;
    unsigned signs;
    int64_t number[OH_SAYS_NUMBERS];
    const char *text[OH_SAYS_FIELDS];
    const oh_frame *frames; /* of its traceback, from the outermost */
    int frame_count;
    const oh_frame *place; /* the innermost that is the user's own */
    const oh_card *card;   /* that the log names, if it has the log's capacity */
    int64_t smi_gpu;       /* nvidia-smi's index of the GPU */
    const char *near_sets; /* of GPUs, if the topology is mixed: "0,1 or 2,3" */
    oh_series series;
} oh_log;

/* log.c. Free the log's arena. */
void oh_log_read(const oh_paste *paste, oh_log *log);
/* Fills the fields that are still empty. */
void oh_log_take(oh_log *log, const oh_paste *paste, const oh_match *match);
/* NULL where unknown. */
const char *oh_framework_name(oh_framework framework);

/* The steps of oh_log_read, in order. */
/* errors.c: the error that ended the run. Gives the pattern that matched it, or NULL. */
const char *oh_log_find_error(const oh_paste *paste, oh_log *log);
/* figures.c: what that message, and the lines around it, say. */
void oh_log_read_figures(const oh_paste *paste, const char *pattern, oh_log *log);
/* frames.c */
bool oh_has_traceback(const oh_paste *paste, size_t message);
void oh_log_read_frames(const oh_paste *paste, oh_log *log);
/* stage.c: the stage, the operator and the application. */
void oh_log_read_stage(const oh_paste *paste, oh_log *log);
/* smi.c */
void oh_log_read_smi(const oh_paste *paste, oh_log *log);
/* series.c. Beside an error, a size is a reading only if its label says so. */
oh_series oh_log_series(const oh_paste *paste, bool beside_error);
