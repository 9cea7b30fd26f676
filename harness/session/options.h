/* The command line's options. Bundled nets, remedies and bundles speak in the same words. */
#pragma once

#include "harness/format/formats.h"

enum { OH_NOT_GIVEN = -1 };

typedef enum { OH_TABLE, OH_JSON, OH_CSV, OH_MARKDOWN, OH_HTML } oh_output_format;

/* Numbers are OH_NOT_GIVEN, and choices their position in --help, unless a comment says otherwise.
 * Strings are borrowed from the words. */
typedef struct {
    oh_words operands;
    oh_words words; /* every option with its value, in order, as "--name" "value" */

    oh_words inputs, sets, dims, freezes, ignored_args;
    const char *config, *data, *card, *gpu, *net, *only_op;
    int64_t memory, context, others, workspace;
    int64_t batch, iterations, seed, accumulate, gpus;
    double scale_low, scale_high; /* 0: not given */
    int64_t optimizer, runtime, pool, attention, loss_at, format;
    bool cpu, infer, train, memonger, free_dead, no_cudnn, cudnn_benchmark;
    bool keep_grads, rebuild_optimizer;
    bool all, no_remedies, help, version;
    const char *report, *output;
} oh_options;

/* A later word overrides an earlier one. Free the options whatever the status. */
oh_status oh_options_parse(const char *const *words, int count, oh_options *options, oh_error *err);
void oh_options_free(oh_options *options);
void oh_words_add(oh_words *words, const char *const *more, int count);

typedef enum {
    OH_ABOUT_NET = 1,    /* what is run, and how */
    OH_ABOUT_LIMIT = 2,  /* the card */
    OH_ABOUT_DEVICE = 4, /* where it is executed */
    OH_ABOUT_FILES = 8,
    OH_ABOUT_OUTPUT = 16,
} oh_option_topic;

/* Appends the options of those topics. */
void oh_options_select(const oh_options *options, unsigned topics, oh_words *words);
/* One line for each option. */
void oh_options_describe(oh_text *text);
/* Each word after a space, quoted where a shell needs that. */
void oh_words_quote(const oh_words *words, oh_text *text);
