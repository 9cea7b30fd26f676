#include "harness/report/document.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/decode.h"

static const char *format_text(oh_document *doc, const char *format, va_list args) {
    char text[4096];
    vsnprintf(text, sizeof text, format, args);
    return oh_arena_string(&doc->arena, text);
}

void oh_document_add(oh_document *doc, oh_part_kind kind, const char *format, ...) {
    va_list args;
    va_start(args, format);
    *OH_PUSH(doc->parts) = (oh_part){kind, format_text(doc, format, args)};
    va_end(args);
}

void oh_document_grid(oh_document *doc, const char *titles) {
    oh_part *grid = OH_PUSH(doc->parts);
    grid->kind = OH_GRID;
    for (; *titles; grid->columns++) {
        if (*titles == '>') grid->numeric |= UINT64_C(1) << grid->columns % 64, titles++;
        const size_t length = strcspn(titles, "|");
        *OH_PUSH(grid->cells) = oh_arena_copy(&doc->arena, titles, length);
        titles += length + (titles[length] != 0);
    }
}

void oh_document_cell(oh_document *doc, const char *format, ...) {
    va_list args;
    va_start(args, format);
    *OH_PUSH(doc->parts.items[doc->parts.count - 1].cells) = format_text(doc, format, args);
    va_end(args);
}

void oh_document_size(oh_document *doc, int64_t bytes) {
    oh_document_cell(doc, "%s", oh_size_text(bytes).text);
}

void oh_document_notes(oh_document *doc, const char *heading, const oh_notes *notes) {
    if (notes->lines.count) oh_document_add(doc, OH_HEADING, "%s", heading);
    for (int i = 0; i < notes->lines.count; i++)
        oh_document_add(doc, OH_DETAIL, "%s", notes->lines.items[i]);
}

void oh_document_assumptions(oh_document *doc, const oh_notes *assumptions,
                             const oh_notes *warnings) {
    int shown = 0;
    for (int i = 0; i < assumptions->lines.count; i++) {
        if (oh_notes_have(warnings, assumptions->lines.items[i])) continue;
        if (!shown++) oh_document_add(doc, OH_HEADING, "Assumptions");
        oh_document_add(doc, OH_DETAIL, "%s", assumptions->lines.items[i]);
    }
}

void oh_document_free(oh_document *doc) {
    for (int i = 0; i < doc->parts.count; i++) free(doc->parts.items[i].cells.items);
    free(doc->parts.items);
    oh_arena_free(&doc->arena);
    *doc = (oh_document){0};
}

static bool is_control(const uint8_t *at) {
    const bool reorders = at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) ||
                                            (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
    return at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) || reorders;
}

void oh_text_add_printable(oh_text *out, const char *text) {
    while (*text) {
        size_t plain = 0;
        while (text[plain] >= ' ' && text[plain] <= '~') plain++;
        const size_t length = plain ? plain : (size_t)oh_utf8_length(text);
        if (length && !is_control((const uint8_t *)text))
            oh_text_add(out, text, length);
        else
            oh_text_putc(out, '?');
        text += length ? length : 1;
    }
}

json_t *oh_json_text(const char *text) {
    if (!text) return json_null();
    json_t *exact = json_string(text);
    if (exact) return exact;
    oh_text printable = {0};
    oh_text_add_printable(&printable, text);
    json_t *string = json_string(oh_text_string(&printable));
    oh_text_free(&printable);
    return string;
}

json_t *oh_json_notes(const oh_notes *notes) {
    json_t *list = json_array();
    for (int i = 0; i < notes->lines.count; i++)
        json_array_append_new(list, oh_json_text(notes->lines.items[i]));
    return list;
}

json_t *oh_json_of_grid(const oh_document *doc, const char *name) {
    const oh_part *grid = doc->parts.items;
    while (grid->kind != OH_GRID) grid++;
    json_t *rows = json_array(), *row = NULL;
    for (int i = grid->columns; i < grid->cells.count; i++) {
        const int column = i % grid->columns;
        if (!column) json_array_append_new(rows, row = json_object());
        char key[64] = "";
        for (size_t at = 0; at < sizeof key - 1 && grid->cells.items[column][at]; at++)
            key[at] = (char)(grid->cells.items[column][at] == ' '
                                 ? '_'
                                 : tolower((uint8_t)grid->cells.items[column][at]));
        const char *cell = grid->cells.items[i];
        const bool whole =
            (grid->numeric >> column % 64 & 1) && *cell && !cell[strspn(cell, "0123456789")];
        json_object_set_new(row, key,
                            whole ? json_integer(strtoll(cell, NULL, 10)) : oh_json_text(cell));
    }
    return json_pack("{si so}", "schema", 1, name, rows);
}

static int append(const char *bytes, size_t length, void *out) {
    oh_text_add(out, bytes, length);
    return 0;
}

void oh_render_json(const json_t *data, oh_text *out) {
    json_dump_callback(data, append, out, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    oh_text_putc(out, '\n');
}
