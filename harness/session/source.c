#include "harness/session/source.h"

#include <stdlib.h>

void oh_changes_add(oh_changes *changes, oh_harm harm, const char *advice, const char *const *words,
                    int count) {
    const oh_words options = {oh_arena_copy(changes->arena, words, count * sizeof *words), count};
    *OH_PUSH(changes->list) = (oh_change){.harm = harm, .advice = advice, .options = options};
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
