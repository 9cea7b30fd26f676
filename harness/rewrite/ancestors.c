#include "harness/rewrite/ancestors.h"

#include <stdlib.h>

#include "harness/base/alloc.h"
#include "harness/base/size.h"

enum { BITS = 64, MOST_WORDS = OH_REMEMBERED_VISITS / BITS + 1 };

static void add_words(oh_ancestors *set, const oh_ancestors *from) {
    for (int word = (int)oh_max(from->first, set->first); word < from->first + from->count; word++)
        set->words[word - set->first] |= from->words[word - from->first];
}

void oh_ancestors_merge(oh_ancestors *set, const oh_ancestors *from) {
    const int end = (int)oh_max(set->first + set->count, from->first + from->count);
    const int lowest = set->count ? (int)oh_min(set->first, from->first) : from->first;
    const int first = (int)oh_max(lowest, end - MOST_WORDS);
    if (first != set->first || end - first != set->count) {
        oh_ancestors old = *set;
        *set = (oh_ancestors){.words = oh_alloc((size_t)(end - first), sizeof(uint64_t)),
                              .first = first,
                              .count = end - first};
        add_words(set, &old);
        oh_ancestors_free(&old);
    }
    add_words(set, from);
}

void oh_ancestors_add(oh_ancestors *set, int visit) {
    uint64_t bit = UINT64_C(1) << visit % BITS;
    oh_ancestors_merge(set, &(oh_ancestors){.words = &bit, .first = visit / BITS, .count = 1});
}

bool oh_ancestors_has(const oh_ancestors *set, int visit) {
    const int word = visit / BITS - set->first;
    return word >= 0 && word < set->count && (set->words[word] >> visit % BITS & 1);
}

void oh_ancestors_free(oh_ancestors *set) {
    free(set->words);
    *set = (oh_ancestors){0};
}
