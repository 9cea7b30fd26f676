#include "harness/session/source.h"

#include <stdlib.h>

void oh_changes_add(oh_changes *changes, oh_harm harm, const char *advice, const char *const *words,
                    int count) {
    const oh_words options = {oh_arena_copy(changes->arena, words, count * sizeof *words), count};
    *OH_PUSH(changes->list) = (oh_change){.harm = harm, .advice = advice, .options = options};
}

oh_doubt *oh_doubts_add(oh_doubts *doubts, const char *supposition, const char *const *words,
                        int count) {
    oh_doubt *doubt = OH_PUSH(doubts->list);
    doubt->supposition = supposition;
    doubt->options = (oh_words){oh_arena_copy(&doubts->arena, words, count * sizeof *words), count};
    return doubt;
}

void oh_source_close(oh_source *source) {
    if (!source) return;
    source->type->close(source);
    oh_notes_free(&source->used);
    oh_notes_free(&source->warnings);
    oh_notes_free(&source->assumptions);
    oh_arena_free(&source->arena);
    free(source);
}
