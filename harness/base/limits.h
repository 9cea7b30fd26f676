/* What ophunt refuses. Each is far above any real net; docs/limits.md lists them. */
#pragma once

#include "harness/base/size.h"

#define OH_MAX_FILE_BYTES (64 * OH_GIB)
#define OH_MAX_TEXT_BYTES (256 * OH_MIB)      /* a text net, or anything read from a pipe */
#define OH_MAX_STRUCTURE_BYTES (128 * OH_MIB) /* a net in memory, without its weights */
#define OH_MAX_CONFIG_BYTES (1 * OH_MIB)
#define OH_MAX_LOG_BYTES (64 * OH_MIB)
#define OH_MAX_REPORT_BYTES (64 * OH_MIB) /* a run's JSON, for `diff` */

enum {
    OH_MAX_NESTING = 64,             /* messages in a net, or mappings in a config */
    OH_MAX_OPERATORS = 250000,       /* in one file, or in a net that we build */
    OH_MAX_STEP_OPERATORS = 1000000, /* in all steps of one RecurrentNetwork */
    OH_MAX_BLOBS = 1000000,
    OH_MAX_CONFIG_VALUES = 10000, /* after YAML aliases are expanded */
    OH_MAX_REPORT_VALUES = 1500000,
    OH_MAX_ITERATIONS = 100000,
    OH_MAX_BATCH = 65536,
};
