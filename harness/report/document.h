/* A result as headings, lines and grids, which each format then renders. Any text may come from a
 * user's file: the renderers keep it text. */
#pragma once

#include <jansson.h>

#include "harness/session/request.h"

typedef enum {
    OH_HEADING,
    OH_LINE,
    OH_DETAIL, /* indented under the line before */
    OH_CODE,   /* keeps its spacing */
    OH_GOOD_NEWS,
    OH_DOUBTFUL_NEWS,
    OH_BAD_NEWS,
    OH_GRID,
} oh_part_kind;

typedef struct {
    oh_part_kind kind;
    const char *text;
    int columns;
    uint64_t numeric; /* a bit for each column */
    oh_words cells;   /* row by row, the titles first */
} oh_part;

/* Zeroed is empty. */
typedef struct {
    oh_arena arena;
    OH_VECTOR(oh_part) parts;
} oh_document;

void oh_document_add(oh_document *doc, oh_part_kind kind, const char *format, ...) OH_PRINTF(3, 4);
/* `titles` is "Name|>Size": a '>' marks a column of numbers. */
void oh_document_grid(oh_document *doc, const char *titles);
/* The next cell of the last grid. */
void oh_document_cell(oh_document *doc, const char *format, ...) OH_PRINTF(2, 3);
void oh_document_size(oh_document *doc, int64_t bytes);
void oh_document_notes(oh_document *doc, const char *heading, const oh_notes *notes);
/* Without those that are warnings, which stand beside the verdict. */
void oh_document_assumptions(oh_document *doc, const oh_notes *assumptions,
                             const oh_notes *warnings);
void oh_document_free(oh_document *doc);

/* Valid UTF-8, with "?" for each control character and for each mark that reorders text. */
void oh_text_add_printable(oh_text *out, const char *text);

void oh_render_table(const oh_document *doc, bool colour, oh_text *out);
void oh_render_markdown(const oh_document *doc, oh_text *out);
/* The first grid. */
void oh_render_csv(const oh_document *doc, oh_text *out);
/* With the JSON of a run or of a search, the page also has charts. */
void oh_render_html(const oh_document *doc, const json_t *data, oh_text *out);
void oh_render_json(const json_t *data, oh_text *out);
/* Never fails on invalid UTF-8; NULL gives null. */
json_t *oh_json_text(const char *text);
json_t *oh_json_notes(const oh_notes *notes);
/* The first grid as {"schema": 1, name: [{title: cell}]}. */
json_t *oh_json_of_grid(const oh_document *doc, const char *name);
