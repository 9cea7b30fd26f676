/* Anything that asks for GPU memory: a net, a program, a recording. Search, report, explain and
 * bundle see only this, and the traces that it makes. */
#pragma once

#include "harness/session/target.h"

typedef struct oh_source oh_source;
struct oh_answer;
struct oh_context;
struct oh_fit;

/* The order in which remedies are offered. */
typedef enum {
    OH_HARM_NONE,
    OH_HARM_SLOWER_KERNELS,
    OH_HARM_SLOWER_INPUT,
    OH_HARM_EFFORT,   /* much slower, or work for the user */
    OH_HARM_ACCURACY, /* of inference */
    OH_HARM_BATCH,
    OH_HARM_SAMPLING,
    OH_HARM_SCALE,
} oh_harm;

/* A change that may be a remedy. */
typedef struct {
    oh_harm harm;
    const char *advice; /* in the user's own terms; NULL: the changed source's `change_made` */
    oh_words options;   /* the same, to add to the command; the items are in the arena */
} oh_change;

typedef struct {
    oh_arena *arena;
    OH_VECTOR(oh_change) list;
} oh_changes;

void oh_changes_add(oh_changes *changes, oh_harm harm, const char *advice, const char *const *words,
                    int count);

/* Something that was assumed not to be so, and would take more memory. */
typedef struct {
    const char *supposition; /* "the optimizer is Adam" */
    oh_words options;        /* that say so; the items are in the arena */
    bool is_likely;          /* it is worth a warning even if the verdict stays */
} oh_doubt;

typedef struct {
    oh_arena arena;
    OH_VECTOR(oh_doubt) list;
} oh_doubts;

oh_doubt *oh_doubts_add(oh_doubts *doubts, const char *supposition, const char *const *words,
                        int count);

/* Another size that the main input may have, and the option that gives it. */
typedef struct {
    oh_shape shape;
    const char *option;
} oh_input_size;

typedef OH_VECTOR(oh_input_size) oh_input_sizes;

/* A file in a bundle. */
typedef struct {
    const char *name;
    oh_text content;
} oh_member;

typedef OH_VECTOR(oh_member) oh_members;

/* All but `run` and `close` may be NULL, the describers only without a batch or a scale. */
typedef struct {
    const char *noun;      /* "a net" */
    oh_option_set options; /* besides those about the command and its output */

    /* Running out of memory is a result. Free the trace whatever the status. */
    oh_status (*run)(oh_source *source, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err);
    /* Frees what the source adds to oh_source. */
    void (*close)(oh_source *source);

    /* Each doubt is run, and becomes a warning if it would turn the verdict. */
    void (*doubt)(const oh_source *source, oh_doubts *doubts);
    /* Where its own process opens the GPUs of --gpu, so that ophunt's must not. */
    oh_describe_gpu *describe_gpu;

    /* For remedies, in the user's own terms. */
    void (*suggest)(const oh_source *source, oh_changes *changes);
    const char *(*describe_batch)(const oh_source *source, int64_t batch, oh_arena *arena);
    const char *(*describe_scale)(const oh_source *source, double scale, oh_arena *arena);
    void (*list_input_sizes)(const oh_source *source, oh_input_sizes *sizes, oh_arena *arena);

    /* Of a source that was opened OH_TO_SAVE: the content for a file of that name. */
    oh_status (*save)(oh_source *source, const char *path, oh_text *out, oh_error *err);
    /* Appends what a replay needs. `limit` holds the options for the answer's card. */
    oh_status (*pack)(const struct oh_answer *answer, const oh_words *limit, oh_members *members,
                      oh_error *err);

    /* The usual searches spend runs freely. A source whose runs are costly does their work itself,
     * and gets a result whose source, target and settings are set. */
    oh_status (*answer)(struct oh_answer *answer, oh_error *err);
    oh_status (*remedy)(struct oh_answer *answer, oh_error *err);
    oh_status (*fit)(struct oh_fit *fit, oh_error *err);
} oh_source_type;

/* The first member of each kind of source, which is one block from oh_alloc. */
struct oh_source {
    const oh_source_type *type;
    const struct oh_context *context;
    const oh_request *request; /* as the user gave it */
    const char *name;          /* its path or name */

    oh_settings settings; /* without devices or a limit */
    int64_t batch;        /* that a run has if the settings give none */
    int gpu_count;
    bool has_batch, has_images; /* --batch and --scale change something */
    bool scale_is_capped;       /* no input is ever larger than the settings' scale */
    const char
        *change_made; /* what a run chose for an option that leaves the choice to it; or NULL */
    oh_notes used;    /* files that were read without being named */
    oh_notes warnings, assumptions;
    const char *remark; /* a line to stand under every verdict; or NULL */
    oh_arena arena;     /* for what must outlive a trace */
};

static inline oh_status oh_source_run(oh_source *source, const oh_target *target,
                                      const oh_settings *settings, oh_trace *trace, oh_error *err) {
    return source->type->run(source, target, settings, trace, err);
}

static inline int64_t oh_source_batch(const oh_source *source) {
    return source->settings.batch ? source->settings.batch : source->batch;
}

/* An assumption that could turn the verdict. */
#define oh_source_warn(source, ...)                                                                \
    oh_notes_add_to_both(&(source)->assumptions, &(source)->warnings, __VA_ARGS__)

/* Accepts NULL. */
void oh_source_close(oh_source *source);
