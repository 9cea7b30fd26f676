#include "harness/base/words.h"

void oh_words_add(oh_words *words, const char *const *more, int count) {
    for (int i = 0; i < count; i++) *OH_PUSH(*words) = more[i];
}

void oh_words_quote(const oh_words *words, oh_text *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
    for (int i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const bool quoted = !*word || word[strspn(word, plain)];
        oh_text_puts(text, quoted ? " '" : " ");
        for (; *word; word++) oh_text_printf(text, *word == '\'' ? "'\\%c'" : "%c", *word);
        if (quoted) oh_text_putc(text, '\'');
    }
}

void oh_words_hide_paths(oh_words *words, oh_arena *arena) {
    for (int i = 1; i < words->count; i++) {
        const char *assignment = words->items[i];
        if (oh_equal(words->items[i - 1], "--set") && strpbrk(assignment, "/\\~"))
            words->items[i] =
                oh_arena_printf(arena, "%.*s=omitted", (int)strcspn(assignment, "= "), assignment);
    }
}
