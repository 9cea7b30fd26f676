/* Lists of borrowed strings, such as a command line's. */
#pragma once

#include "harness/base/text.h"

/* Zeroed is empty. Its owner frees `items`. */
typedef OH_VECTOR(const char *) oh_words;

/* OH_WORDS("--pool", "none") stands for an array of words and its length. */
#define OH_WORDS(...)                                                                              \
    (const char *const[]){__VA_ARGS__}, OH_COUNT(((const char *const[]){__VA_ARGS__}))

void oh_words_add(oh_words *words, const char *const *more, int count);
/* In options that will be shared: replaces the value of each --set that looks like a path. */
void oh_words_hide_paths(oh_words *words, oh_arena *arena);
/* Each word after a space, quoted where a shell needs that. */
void oh_words_quote(const oh_words *words, oh_text *text);
