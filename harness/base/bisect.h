/* The last whole number for which something holds, where it holds for all below that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "harness/base/error.h"

typedef struct {
    int64_t low, high; /* it is taken to hold at `low` and not at `high`; neither is tested */
    oh_status (*test)(void *context, int64_t value, bool *holds);
    /* The next value to test; one outside the open range moves to its edge. NULL: the middle. */
    int64_t (*guess)(void *context, int64_t low, int64_t high);
    void *context;
} oh_bisection;

/* Narrows the range until `high` is `low` + 1, or a test fails. */
oh_status oh_bisect(oh_bisection *range);
