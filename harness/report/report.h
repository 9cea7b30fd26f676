/* Answers and searches, as documents and as JSON. docs/json.md defines the fields. */
#pragma once

#include "harness/report/document.h"
#include "harness/search/answer.h"
#include "harness/search/fit.h"

/* run_summary.c: the verdict and what explains it. */
void oh_report_verdict(oh_document *doc, const oh_answer *answer);
bool oh_answer_is_measured(const oh_answer *answer);
/* They belong under a verdict. */
void oh_report_warnings(oh_document *doc, const oh_notes *warnings);
void oh_report_remedies(oh_document *doc, const oh_answer *answer);
/* "AffineChannel -> gpu_0/res4_23_branch2c_bn", in the document's arena. */
const char *oh_report_site(oh_document *doc, const oh_site *site);
/* "activations"; a recording has words of its own. */
const char *oh_report_kind(oh_kind kind, bool recorded);
/* The kinds that hold anything, the largest first; NULL if none does. */
const char *oh_report_split(oh_document *doc, oh_split split, bool recorded);
/* "GTX 1080 Ti (11,178 MiB)". */
const char *oh_report_limit(oh_document *doc, const oh_target *target);

/* run_rows.c: the operators. */
void oh_report_rows(oh_document *doc, const oh_answer *answer, bool all);
/* The first `row_count` rows, as far as they are on that GPU. */
void oh_report_stages(oh_document *doc, const oh_trace *trace, int gpu, int row_count);
void oh_report_rows_round(oh_document *doc, const oh_answer *answer, int row);
void oh_report_holders(oh_document *doc, const oh_answer *answer);
void oh_report_csv_rows(oh_document *doc, const oh_answer *answer);

/* run_iterations.c: iterations and GPUs, where there are several. */
void oh_report_iterations(oh_document *doc, const oh_answer *answer, bool all);
void oh_report_gpus(oh_document *doc, const oh_answer *answer);

/* run_times.c: nothing unless the trace is timed. */
void oh_report_times(oh_document *doc, const oh_trace *trace, bool all);
/* A cell; empty if they are negative. */
void oh_document_seconds(oh_document *doc, double seconds);

/* run_json.c. `for_charts` adds what only the HTML page needs. */
json_t *oh_answer_json(const oh_answer *answer, bool for_charts);
json_t *oh_failure_json(const oh_failure *failure);
json_t *oh_holders_json(const oh_holders *holders);
void oh_json_put_site(json_t *object, const oh_site *site);
json_t *oh_card_json(const oh_card *card);
json_t *oh_limit_json(const oh_target *target);

/* fit_trials.c: a search that has `tried` in place of a frontier. */
const oh_boundary *oh_fit_searched(const oh_fit *fit);
void oh_report_fit_trials(oh_document *doc, const oh_fit *fit, bool raw);
void oh_report_fit_largest(oh_document *doc, const oh_fit *fit);
json_t *oh_fit_trials_json(const oh_fit *fit);

/* run_report.c and fit_report.c: a whole result in one format. */
void oh_answer_render(const oh_answer *answer, oh_output_format format, bool all, bool colour,
                      oh_text *out);
void oh_fit_render(const oh_fit *fit, oh_output_format format, bool colour, oh_text *out);
/* Any format but JSON. `data` is for HTML, and may be NULL. */
void oh_render(const oh_document *doc, const json_t *data, oh_output_format format, bool colour,
               oh_text *out);
