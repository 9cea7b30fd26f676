/* The table of options, for the files of this folder. */
#pragma once

#include "harness/session/request.h"

typedef enum {
    OH_OPTION_SET,
    OH_OPTION_CLEAR,
    OH_OPTION_STRING,
    OH_OPTION_LIST,
    OH_OPTION_SIZE,
    OH_OPTION_COUNT,
    OH_OPTION_ITERATIONS, /* a count, or "all" */
    OH_OPTION_CHOICE,
    OH_OPTION_RUNTIME, /* a choice among the runtimes' names */
    OH_OPTION_SCALE,
} oh_option_kind;

typedef struct {
    const char *name;
    const char *value; /* as --help shows it; NULL for a switch or a choice */
    oh_option_kind kind;
    size_t offset; /* in oh_request */
    oh_option_topic topic;
    const char *help;
    int64_t least, most;        /* of a count */
    const char *const *choices; /* by the enum's values, ended by NULL */
} oh_option;

extern const oh_option oh_options[];
extern const int oh_option_count;

/* The name of the choice with that value; NULL after the last. */
const char *oh_option_choice(const oh_option *option, int value);
/* Appends "SIZE", "math|fused", or nothing. */
void oh_option_describe_value(const oh_option *option, oh_text *text);

static inline bool oh_option_takes_value(const oh_option *option) {
    return option->kind != OH_OPTION_SET && option->kind != OH_OPTION_CLEAR;
}
