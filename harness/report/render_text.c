/* The formats that are plain text: the terminal's table, Markdown and CSV. */
#include <stdlib.h>

#include "harness/report/document.h"

enum { WIDEST_COLUMN = 60 }; /* a longer cell pushes its own row out, and no other */

static int width_of(const char *text) {
    int width = 0;
    for (; *text; text++) width += ((uint8_t)*text & 0xc0) != 0x80;
    return width;
}

static bool is_numeric(const oh_part *grid, int cell) {
    return grid->numeric >> cell % grid->columns % 64 & 1;
}

static void add_aligned_grid(const oh_part *grid, oh_text *out) {
    int *widths = oh_alloc((size_t)grid->columns, sizeof *widths);
    for (int i = 0; i < grid->cells.count; i++)
        widths[i % grid->columns] = (int)oh_max(
            widths[i % grid->columns], oh_min(width_of(grid->cells.items[i]), WIDEST_COLUMN));
    for (int i = 0; i < grid->cells.count; i++) {
        const int pad = (int)oh_max(0, widths[i % grid->columns] - width_of(grid->cells.items[i]));
        oh_text_printf(out, "  %*s", is_numeric(grid, i) ? pad : 0, "");
        oh_text_add_printable(out, grid->cells.items[i]);
        oh_text_printf(out, "%*s", is_numeric(grid, i) ? 0 : pad, "");
        if ((i + 1) % grid->columns) continue;
        while (out->length && out->bytes[out->length - 1] == ' ') out->length--;
        oh_text_putc(out, '\n');
    }
    free(widths);
}

static bool is_news(const oh_part *part) {
    return part->kind >= OH_GOOD_NEWS && part->kind <= OH_BAD_NEWS;
}

void oh_render_table(const oh_document *doc, bool colour, oh_text *out) {
    static const char *const colours[] = {[OH_HEADING] = "1",
                                          [OH_GOOD_NEWS] = "1;32",
                                          [OH_DOUBTFUL_NEWS] = "1;33",
                                          [OH_BAD_NEWS] = "1;31"};
    for (int index = 0; index < doc->parts.count; index++) {
        const oh_part *part = &doc->parts.items[index];
        if (part->kind == OH_GRID) {
            add_aligned_grid(part, out);
            continue;
        }
        const bool stands_out = part->kind == OH_HEADING || is_news(part);
        if (stands_out && out->length) oh_text_putc(out, '\n');
        if (stands_out && colour) oh_text_printf(out, "\x1b[%sm", colours[part->kind]);
        if (part->kind == OH_DETAIL || part->kind == OH_CODE) oh_text_puts(out, "  ");
        oh_text_add_printable(out, part->text);
        oh_text_puts(out, stands_out && colour ? "\x1b[0m\n" : "\n");
    }
}

static bool is_inside_word(const char *start, const char *at) {
    const char *before = at, *after = at + strspn(at, "_");
    while (before > start && before[-1] == '_') before--;
    return before > start && strchr(" /(", before[-1]) == NULL && before[-1] >= '0' &&
           *after >= '0' && *after != ':';
}

/* An underscore inside a word starts no emphasis, and names are easier to search for without the
 * backslash. Links and mentions are broken up, as GitHub makes them of plain text. */
static void add_markdown_text(const char *text, oh_text *out) {
    oh_text clean = {0};
    oh_text_add_printable(&clean, text);
    for (const char *start = oh_text_string(&clean), *at = start; *at; at++) {
        if (*at == '<' || *at == '&') {
            oh_text_puts(out, *at == '<' ? "&lt;" : "&amp;");
            continue;
        }
        if (strchr("\\`*[]|~#$", *at) || (*at == '_' && !is_inside_word(start, at)))
            oh_text_putc(out, '\\');
        oh_text_putc(out, *at);
        if (*at == '@' || oh_starts_with(at, "://")) oh_text_puts(out, "&#8203;");
    }
    oh_text_free(&clean);
}

static void add_markdown_grid(const oh_part *grid, oh_text *out) {
    for (int i = 0; i < grid->cells.count; i++) {
        oh_text_puts(out, i % grid->columns ? " " : "| ");
        add_markdown_text(grid->cells.items[i], out);
        oh_text_puts(out, (i + 1) % grid->columns ? " |" : " |\n");
        for (int column = 0; i == grid->columns - 1 && column < grid->columns; column++)
            oh_text_printf(out, "|---%s%s", is_numeric(grid, column) ? ":" : "",
                           column == i ? "|\n" : "");
    }
}

void oh_render_markdown(const oh_document *doc, oh_text *out) {
    for (int index = 0; index < doc->parts.count; index++) {
        const oh_part *part = &doc->parts.items[index];
        const bool continues = part > doc->parts.items && part[-1].kind == part->kind &&
                               (part->kind == OH_DETAIL || part->kind == OH_CODE);
        if (out->length && !continues) oh_text_putc(out, '\n');
        if (part->kind == OH_GRID) {
            add_markdown_grid(part, out);
        } else if (part->kind == OH_CODE) {
            oh_text_puts(out, "    ");
            oh_text_add_printable(out, part->text);
            oh_text_putc(out, '\n');
        } else {
            oh_text_puts(out, part->kind == OH_HEADING  ? "### "
                              : part->kind == OH_DETAIL ? "- "
                              : is_news(part)           ? "**"
                                                        : "");
            add_markdown_text(part->text, out);
            oh_text_puts(out, is_news(part) ? "**\n" : "\n");
        }
    }
}

/* A spreadsheet takes a cell that starts with one of "=+-@" for a formula. */
static void add_csv_cell(const char *text, bool numeric, oh_text *out) {
    oh_text clean = {0};
    const char first = text[strspn(text, " ")];
    if (!numeric && first && strchr("=+-@", first)) oh_text_putc(&clean, '\'');
    oh_text_add_printable(&clean, text);
    const bool quoted = strpbrk(oh_text_string(&clean), "\",;") != NULL;
    if (quoted) oh_text_putc(out, '"');
    for (const char *at = oh_text_string(&clean); *at; at++) {
        if (*at == '"') oh_text_putc(out, '"');
        oh_text_putc(out, *at);
    }
    if (quoted) oh_text_putc(out, '"');
    oh_text_free(&clean);
}

void oh_render_csv(const oh_document *doc, oh_text *out) {
    for (int index = 0; index < doc->parts.count; index++) {
        const oh_part *grid = &doc->parts.items[index];
        for (int i = 0; i < grid->cells.count; i++) {
            add_csv_cell(grid->cells.items[i], is_numeric(grid, i), out);
            oh_text_putc(out, (i + 1) % grid->columns ? ',' : '\n');
        }
        if (grid->kind == OH_GRID) return;
    }
}
