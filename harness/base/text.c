#include "harness/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_NOTES = 200 }; /* nobody reads more, and each new one is compared with all */

static char *make_room(oh_text *text, size_t more) {
    if (!text->bytes || text->length + more >= text->capacity) {
        text->capacity = 2 * text->length + more + 64;
        text->bytes = oh_realloc(text->bytes, text->capacity, 1);
    }
    return text->bytes + text->length;
}

void oh_text_add(oh_text *text, const void *bytes, size_t length) {
    char *end = make_room(text, length);
    if (length) memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

void oh_text_puts(oh_text *text, const char *string) {
    oh_text_add(text, string, strlen(string));
}

void oh_text_putc(oh_text *text, char byte) {
    char *end = make_room(text, 1);
    end[0] = byte;
    end[1] = '\0';
    text->length++;
}

void oh_text_printf(oh_text *text, const char *format, ...) {
    for (size_t room = 256;;) {
        va_list args;
        va_start(args, format);
        const size_t length = (size_t)vsnprintf(make_room(text, room), room + 1, format, args);
        va_end(args);
        if (length <= room) {
            text->length += length;
            return;
        }
        room = length;
    }
}

const char *oh_text_string(const oh_text *text) {
    return text->length ? text->bytes : "";
}

void oh_text_free(oh_text *text) {
    free(text->bytes);
    *text = (oh_text){0};
}

bool oh_has_word(const char *list, const char *word) {
    const size_t length = strlen(word);
    if (!list || !length) return false;
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

enum { LONGEST_NOTE = 1024 };

bool oh_notes_have(const oh_notes *notes, const char *line) {
    for (int i = 0; i < notes->lines.count; i++)
        if (oh_equal(notes->lines.items[i], line)) return true;
    return false;
}

void oh_notes_add(oh_notes *notes, const char *format, ...) {
    if (!notes || notes->lines.count >= MAX_NOTES) return;
    char line[LONGEST_NOTE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (oh_notes_have(notes, line)) return;
    const size_t size = strlen(line) + 1;
    char **slot = OH_PUSH(notes->lines);
    *slot = memcpy(oh_alloc(size, 1), line, size);
}

void oh_notes_add_to_both(oh_notes *first, oh_notes *second, const char *format, ...) {
    if (!first && !second) return;
    char line[LONGEST_NOTE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    oh_notes_add(first, "%s", line);
    oh_notes_add(second, "%s", line);
}

void oh_notes_merge(oh_notes *notes, const oh_notes *from) {
    for (int i = 0; i < from->lines.count; i++) oh_notes_add(notes, "%s", from->lines.items[i]);
}

void oh_notes_free(oh_notes *notes) {
    for (int i = 0; i < notes->lines.count; i++) free(notes->lines.items[i]);
    free(notes->lines.items);
    *notes = (oh_notes){0};
}
