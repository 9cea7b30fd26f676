#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether FusedAttention can write its result as a Transpose with this `perm` would leave it. */
static inline bool oh_attention_takes_perm(const int64_t *perm, int count) {
    return count == 4 && perm[2] == 1 && perm[3] == 3 &&
           ((perm[0] == 0 && perm[1] == 2) || (perm[0] == 2 && perm[1] == 0));
}
