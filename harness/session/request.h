/* What the user asks for. Words are its stored form: bundled nets, remedies and bundles speak in
 * those of the command line. */
#pragma once

#include "harness/format/formats.h"
#include "harness/rewrite/rewrite.h"

enum { OH_NOT_GIVEN = -1 };

typedef enum { OH_TABLE, OH_JSON, OH_CSV, OH_MARKDOWN, OH_HTML } oh_output_format;
typedef enum { OH_ATTENTION_MATH, OH_ATTENTION_FUSED } oh_attention;
typedef enum { OH_LOSS_AT_OUTPUT, OH_LOSS_AT_INPUT } oh_loss_size;
typedef enum {
    OH_MODEL_OWN_TYPE,
    OH_MODEL_FLOAT32,
    OH_MODEL_FLOAT16,
    OH_MODEL_BFLOAT16
} oh_model_type;
typedef enum { OH_UNQUANTIZED, OH_NF4 } oh_quantization;

/* A number that is not given is OH_NOT_GIVEN, and a choice zero; see oh_request_gives. Strings are
 * borrowed from the words. */
typedef struct {
    oh_words operands;
    int after_dashes; /* how many of the operands, the last ones, follow "--" */
    oh_words words;   /* every option with its value, in order, as "--name" "value" */

    /* The limit and the device. */
    const char *card, *gpu;
    int64_t memory, context, others;
    bool cpu;

    /* What is run. */
    oh_words inputs, sets, dims, freezes, ignored_args, likes, plugins;
    const char *config, *data;
    int64_t batch, iterations, seed, accumulate, gpus, workspace;
    bool all_iterations;          /* --iters all */
    double scale_low, scale_high; /* 0: not given */
    oh_runtime runtime;
    oh_pool_kind pool;
    oh_optimizer optimizer;
    oh_attention attention;
    oh_loss_size loss_at;
    bool infer, train, memonger, free_dead, no_cudnn, cudnn_benchmark;
    bool shrink, keep_grads, rebuild_optimizer, weight_decay, no_in_place;

    /* For a program, and for a model that a bundled program runs. */
    oh_words changes; /* --with */
    bool network, allow_writes;
    int64_t timeout; /* seconds */
    oh_model_type dtype;
    oh_quantization quantize;
    int64_t lora;

    /* For one command. */
    const char *net, *only_op, *over, *sweep;
    int64_t step;
    oh_words keeps, arguments;
    bool time;
    const char *tolerance;

    /* The result. */
    oh_output_format format;
    bool all, no_remedies, help, version;
    const char *report, *output;
} oh_request;

/* A later word overrides an earlier one. Free the request whatever the status. */
oh_status oh_request_parse(const char *const *words, int count, oh_request *request, oh_error *err);
/* `base` with options before its own, which yield to them, and after them, which override them.
 * Either list may be NULL. Free the result whatever the status. */
oh_status oh_request_extend(const oh_request *base, const oh_words *before, const oh_words *after,
                            oh_request *result, oh_error *err);
void oh_request_free(oh_request *request);
bool oh_request_gives(const oh_request *request, const char *option);

typedef enum {
    OH_ABOUT_NET = 1 << 0,    /* what is run, and how */
    OH_ABOUT_LIMIT = 1 << 1,  /* the card */
    OH_ABOUT_DEVICE = 1 << 2, /* where it is executed */
    OH_ABOUT_FILES = 1 << 3,
    OH_ABOUT_PROGRAM = 1 << 4,
    OH_ABOUT_MODEL = 1 << 5,
    OH_ABOUT_COMMAND = 1 << 6, /* taken only by the commands that name it */
    OH_ABOUT_OUTPUT = 1 << 7,
} oh_option_topic;

/* Appends the options of those topics. */
void oh_request_select(const oh_request *request, unsigned topics, oh_words *words);

/* The options that a command or a source takes: whole topics, and others by name. */
typedef struct {
    unsigned topics;
    const char *names; /* space-separated; or NULL */
} oh_option_set;

/* Appends the name of each option that is given but not in the set. */
void oh_request_outside(const oh_request *request, oh_option_set set, oh_words *names);

/* One line for each option. */
void oh_request_describe(oh_text *text);
