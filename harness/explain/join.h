/* A log together with its net or its program. Each adds to the document and to the JSON object. */
#pragma once

#include "harness/explain/log.h"
#include "harness/report/report.h"

/* join.c. `answer` is of a net that was opened OH_TO_RESIZE. */
oh_status oh_join_log(const oh_log *log, const oh_answer *answer, oh_document *doc, json_t *json,
                      oh_error *err);
/* The remedies, the assumptions and the verdict. */
void oh_report_run(oh_document *doc, const oh_answer *answer, json_t *json);
/* compare.c. `answer` is of a program, within a limit. */
void oh_compare_log(const oh_log *log, const oh_answer *answer, oh_document *doc, json_t *json);
