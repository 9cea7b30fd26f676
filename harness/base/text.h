/* A growing string, and small string tests. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "harness/base/alloc.h"

/* Zeroed is empty. May hold zero bytes; one more always follows the last. */
typedef struct {
    char *bytes;
    size_t length, capacity;
} oh_text;

void oh_text_add(oh_text *text, const void *bytes, size_t length);
void oh_text_puts(oh_text *text, const char *string);
void oh_text_putc(oh_text *text, char byte);
void oh_text_printf(oh_text *text, const char *format, ...) OH_PRINTF(2, 3);
/* Never NULL. */
const char *oh_text_string(const oh_text *text);
void oh_text_free(oh_text *text);

static inline bool oh_equal(const char *a, const char *b) {
    return a[0] == b[0] && strcmp(a, b) == 0;
}
static inline bool oh_starts_with(const char *string, const char *prefix) {
    return !prefix[0] || (string[0] == prefix[0] && strncmp(string, prefix, strlen(prefix)) == 0);
}
static inline bool oh_ends_with(const char *string, const char *suffix) {
    const size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && memcmp(string + length - tail, suffix, tail) == 0;
}
/* Whether `word` is in the space-separated `list`, which may be NULL. */
bool oh_has_word(const char *list, const char *word);

/* Sentences for the user, such as assumptions, each kept once. Zeroed is empty. */
typedef struct {
    OH_VECTOR(char *) lines;
} oh_notes;

bool oh_notes_have(const oh_notes *notes, const char *line);
/* `notes` may be NULL. */
void oh_notes_add(oh_notes *notes, const char *format, ...) OH_PRINTF(2, 3);
void oh_notes_add_to_both(oh_notes *first, oh_notes *second, const char *format, ...)
    OH_PRINTF(3, 4);
void oh_notes_merge(oh_notes *notes, const oh_notes *from);
void oh_notes_free(oh_notes *notes);
