/* Everything that `ophunt NET` says about a source. */
#pragma once

#include "harness/search/boundary.h"

typedef struct {
    oh_words options;   /* to add to the command */
    const char *advice; /* the same in the user's own terms */
    const char *lines;  /* to paste into a program, each with its newline; or NULL */
    oh_verdict verdict;
    int64_t device_bytes; /* that the whole net then needs */
} oh_remedy;

/* Of the card, for a sharded program, that leave a tenth of each to spare. */
typedef struct {
    bool sought;
    int count; /* 0: no number up to OH_MAX_GPUS is enough */
    int64_t device_bytes;
} oh_fewest_gpus;

typedef struct oh_answer {
    oh_source *source;
    const oh_target *target;
    oh_settings settings;
    oh_trace run;         /* within the limit */
    oh_trace predicted;   /* without it, if `run` failed or its cache outgrew its need */
    const oh_trace *need; /* the one of the two that went through the whole net */
    oh_verdict verdict;
    const oh_card *smallest;
    bool fragments; /* it fails, but would fit if the allocator could use all that it holds */

    /* For a program or a recording. */
    int64_t low_device_bytes; /* the need with the smallest of the made-up sizes; 0: none were */
    bool rest_unknown;        /* `need` ends at a failure, or just past it: it is a lower bound */
    oh_fewest_gpus fewest_gpus;

    /* For a range of scales, within a limit. */
    bool has_range;
    double failing_share, largest_scale;

    bool sought_remedies;
    OH_VECTOR(oh_remedy) remedies; /* the least harmful first */
    const char *advice;            /* on what else could help, where they are not enough; or NULL */
    oh_notes assumptions;
    oh_notes warnings; /* what could turn the verdict */
    oh_arena arena;
} oh_answer;

/* The answer must not move. Free it whatever the status. */
oh_status oh_answer_find(oh_answer *answer, oh_source *source, const oh_target *target,
                         oh_error *err);
static inline int64_t oh_remedy_spare_bytes(const oh_answer *answer, const oh_remedy *remedy) {
    return answer->target->capacity - answer->target->others - remedy->device_bytes;
}

void oh_answer_free(oh_answer *answer);
/* remedies.c. Each is a prediction of the command with its options added. */
oh_status oh_answer_add_remedies(oh_answer *answer, oh_error *err);
/* The GPU that a measurement on too few cards should cover. */
oh_status oh_attach_devices(oh_source *source, const oh_target *target, oh_settings *settings,
                            oh_error *err);
