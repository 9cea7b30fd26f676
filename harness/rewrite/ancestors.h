/* Which of the operators that a walk has visited lead to another. Operators are numbered as they
 * are visited. Only the latest OH_REMEMBERED_VISITS are known, so each call takes bounded time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { OH_REMEMBERED_VISITS = 20480 };

/* Zeroed is empty. */
typedef struct {
    uint64_t *words; /* a bit for each visit, from 64 * first on */
    int first, count;
} oh_ancestors;

void oh_ancestors_add(oh_ancestors *set, int visit);
void oh_ancestors_merge(oh_ancestors *set, const oh_ancestors *from);
bool oh_ancestors_has(const oh_ancestors *set, int visit);
void oh_ancestors_free(oh_ancestors *set);
