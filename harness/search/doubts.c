#include <stdlib.h>

#include "harness/search/variant.h"

/* No doubt that is not likely doubles the need, so a card with that much room is not asked. */
enum { MOST_GROWTH = 2 };

static void weigh(const oh_source *source, const oh_target *target, const oh_doubt *doubt,
                  oh_notes *warnings) {
    oh_variant_run variant;
    oh_error ignored; /* a net that refuses the options cannot have them */
    oh_verdict verdict = OH_NO_VERDICT;
    int64_t bytes = 0;
    const bool ran =
        oh_variant_open(&variant, source, target, &doubt->options, OH_TO_RUN, &ignored) == OH_OK &&
        oh_variant_predict(&variant, &variant.settings, &verdict, &bytes, &ignored) == OH_OK;
    oh_variant_close(&variant);
    if (!ran || (verdict != OH_OOM && !doubt->is_likely)) return;
    oh_text words = {0};
    oh_words_quote(&doubt->options, &words);
    oh_notes_add(warnings, "If %s, it needs %s%s; add%s.", doubt->supposition,
                 oh_size_text(bytes).text, verdict == OH_OOM ? " and runs out of memory" : "",
                 oh_text_string(&words));
    oh_text_free(&words);
}

void oh_weigh_doubts(const oh_source *source, const oh_target *target, const oh_trial *own,
                     oh_notes *warnings) {
    if (!source->type->doubt) return;
    const bool could_turn = (own->verdict == OH_FITS || own->verdict == OH_TIGHT) &&
                            own->device_bytes > (target->capacity - target->others) / MOST_GROWTH;
    oh_doubts doubts = {0};
    source->type->doubt(source, &doubts);
    for (int i = 0; i < doubts.list.count; i++)
        if (could_turn || doubts.list.items[i].is_likely)
            weigh(source, target, &doubts.list.items[i], warnings);
    free(doubts.list.items);
    oh_arena_free(&doubts.arena);
}
