/* Two stored runs side by side: whether the peak grew, and what grew. docs/diff.md describes it. */
#pragma once

#include "harness/base/file.h"
#include "harness/report/document.h"

enum { OH_OLD, OH_NEW, OH_SIDES };

/* read.c: a run's JSON, from a bundle or a text. Any field but the peak's `device_bytes` may be
 * absent or of the wrong type. The message does not name the file. */
oh_status oh_diff_read(const oh_file *file, json_t **run, oh_error *err);
/* A field's text or NULL; its size or 0. */
const char *oh_field_text(const json_t *object, const char *key);
int64_t oh_field_bytes(const json_t *object, const char *key);

/* What one kind, line, module, operator or tensor has in each run. */
typedef struct {
    const char *name;
    int64_t bytes[OH_SIDES];
} oh_difference;

/* The most growth first; nothing that stayed the same. */
typedef OH_VECTOR(oh_difference) oh_differences;

typedef enum {
    OH_BY_KIND,
    OH_BY_TENSOR,
    OH_BY_OPERATOR,
    OH_BY_MODULE,
    OH_BY_LINE,
    OH_GROUPINGS
} oh_grouping;

typedef enum {
    OH_WITHIN_TOLERANCE,
    OH_PEAK_GREW,
    OH_PEAK_UNKNOWN, /* the new run was cut short by its failure, and the old one was not */
    OH_NEW_LEAK,
} oh_diff_verdict;

/* Set `runs`, and zero the rest. */
typedef struct {
    json_t *runs[OH_SIDES];
    int64_t peaks[OH_SIDES], tolerance; /* bytes of the device */
    oh_diff_verdict verdict;
    oh_differences changes[OH_GROUPINGS];
    oh_notes warnings;
    oh_arena arena;
} oh_diff;

/* compare.c */
typedef struct {
    double share; /* of the old peak */
    int64_t bytes;
} oh_tolerance;

/* "2%" or a size. */
oh_status oh_tolerance_parse(const char *text, oh_tolerance *tolerance, oh_error *err);
void oh_diff_compare(oh_diff *diff, oh_tolerance tolerance);
/* Also frees the runs. */
void oh_diff_free(oh_diff *diff);

/* changes.c: fills `changes`. */
void oh_diff_find_changes(oh_diff *diff);

/* moved_lines.c */
typedef struct {
    const char *file, *type, *module, *kind, *phase; /* never NULL */
    int64_t line, bytes;
    int side;
    bool is_paired;
} oh_held;

/* Gives each of the old run's the line that it has in the new run, where that can be told.
 * Reorders them. */
void oh_follow_moved_lines(oh_held *held, int count);

/* render.c */
void oh_diff_render(const oh_diff *diff, oh_output_format format, bool all, bool colour,
                    oh_text *out);
