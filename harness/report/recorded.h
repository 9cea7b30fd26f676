/* The parts of an answer that differ where its traces come from a recording: a program's, or a
 * memory snapshot. They speak of lines, modules and steps. Texts are in the document's arena. */
#pragma once

#include "harness/recording/findings.h"
#include "harness/recording/recording.h"
#include "harness/report/report.h"

/* recorded_words.c */
/* "train.py:42"; "" without a file. */
const char *oh_report_line(oh_document *doc, const char *file, int line);
/* "conv2d in layer1.0.conv1"; "" if neither is known. */
const char *oh_report_maker(oh_document *doc, const oh_site *site);
/* "step 3", "batch 7 of the loop at eval.py:10". */
const char *oh_report_step(oh_document *doc, const oh_loop *loop, int64_t step);
/* "at train.py:42, in the forward pass of step 3". */
const char *oh_report_moment(oh_document *doc, const oh_moment *moment);
/* "step", "batch" or "turn"; with `count` other than 1, the plural. */
const char *oh_turn_noun(const oh_loop *loop, int64_t count);
/* "layers.*.mlp" for "layers.3.mlp"; NULL for NULL. */
const char *oh_module_pattern(const char *module, oh_arena *arena);

/* recorded_modules.c: the step of the failure or the peak, a row for each module or run of them. */
void oh_report_modules(oh_document *doc, const oh_trace *trace);

/* recorded_tables.c */
void oh_report_recorded_rows(oh_document *doc, const oh_trace *trace, bool all);
/* The rows that lead up to the failure, or to the peak. */
void oh_report_recorded_focus(oh_document *doc, const oh_trace *trace);
void oh_report_loops(oh_document *doc, const oh_trace *trace, bool all);
void oh_report_recorded_holders(oh_document *doc, const oh_trace *trace);
/* What a reader takes for one thing is added up: repeated layers, or the weights from one line. */
oh_holders oh_holders_as_shown(const oh_holders *holders, oh_arena *arena);

/* recorded_verdict.c: the lines under the verdict. */
void oh_report_recorded_details(oh_document *doc, const oh_answer *answer);
/* recorded_growth.c */
void oh_report_recorded_growth(oh_document *doc, const oh_answer *answer);
/* Of the answer's two traces, the one that shows a rise, or else the whole run's. */
const oh_trace *oh_rising_trace(const oh_answer *answer);
const char *oh_rise_name(oh_rise_cause cause);
const char *oh_rise_cure(oh_rise_cause cause);

/* recorded_json.c */
void oh_json_add_recorded(json_t *root, const oh_answer *answer);
