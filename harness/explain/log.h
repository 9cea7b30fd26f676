/* What a pasted log says. */
#pragma once

#include "harness/base/file.h"
#include "harness/base/text.h"

/* The paste without colours, quoting, prefixes and escapes. */
typedef struct {
    oh_text words;  /* on one line, with single spaces */
    oh_text packed; /* without any space, so that wrapping does not matter */
} oh_paste;

oh_status oh_paste_clean(const oh_file *file, oh_paste *paste, oh_error *err);
void oh_paste_free(oh_paste *paste);

typedef enum {
    OH_SAYS_GPU,
    OH_SAYS_OP_INDEX,
    OH_SAYS_REQUESTED,
    OH_SAYS_TOTAL,
    OH_SAYS_FREE,
    OH_SAYS_ALLOCATED,
    OH_SAYS_RESERVED,   /* with the allocated */
    OH_SAYS_IDLE,       /* cached, without them */
    OH_SAYS_OWN,        /* the whole process */
    OH_SAYS_ALLOWED,    /* a configured cap */
    OH_SAYS_POOL,       /* TensorFlow's Limit */
    OH_SAYS_FREE_FIRST, /* before the framework started */
    OH_SAYS_TRACKED,    /* Caffe2's last tracking line */
    OH_SAYS_SMI_USED,
    OH_SAYS_SMI_TOTAL,
    OH_SAYS_OTHERS, /* named in the message */
    OH_SAYS_NUMBERS,
    /* The rest are text. */
    OH_SAYS_OP = OH_SAYS_NUMBERS,
    OH_SAYS_OUTPUT,
    OH_SAYS_INPUT,
    OH_SAYS_NODE,
    OH_SAYS_SHAPE,
    OH_SAYS_TYPE,
    OH_SAYS_FIELDS,
} oh_log_field;

typedef enum {
    OH_SIGN_OOM = 1 << 0,
    OH_SIGN_LIBRARY = 1 << 1, /* cuDNN or cuBLAS could not start or allocate */
    OH_SIGN_HOST = 1 << 2,
    OH_SIGN_KILLED = 1 << 3,
    OH_SIGN_LIMIT = 1 << 4,
    OH_SIGN_HARMLESS = 1 << 5,
    OH_SIGN_ERROR = 1 << 6, /* of any kind */
    OH_SIGN_WARNING = 1 << 7,
} oh_log_sign;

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
    const char *framework;
    unsigned signs;
    int64_t number[OH_SAYS_NUMBERS];
    const char *text[OH_SAYS_FIELDS];
    bool smi_lists_nobody;
    const char *near_sets; /* of GPUs, if the topology is mixed: "0,1 or 2,3" */
    oh_series series;
} oh_log;

/* messages.c. Free the log's arena. */
void oh_log_read(const oh_paste *paste, oh_log *log);
/* pattern.c. Spaces in `pattern` mean nothing, "~" skips a little, and "{name}" reads a field.
 * Fills fields that are still empty, and returns the end of the first match, or NULL. */
const char *oh_log_match(oh_log *log, const char *text, const char *pattern);
/* A number with an optional unit; NULL if there is none. */
const char *oh_log_size(const char *at, int64_t *bytes);
/* smi.c and series.c */
void oh_log_read_smi(const oh_paste *paste, oh_log *log);
oh_series oh_log_series(const oh_paste *paste);

/* diagnose.c */
typedef struct {
    const char *cause; /* NULL: cannot tell */
    const char *headline, *reason, *next_step;
    int64_t capacity; /* or -1 */
} oh_diagnosis;

oh_diagnosis oh_diagnose(oh_log *log);
