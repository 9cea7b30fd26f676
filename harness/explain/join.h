/* A log together with its net. */
#pragma once

#include "harness/explain/log.h"
#include "harness/report/report.h"

/* Adds to the document and to the JSON object. `answer` is of a source that was opened
 * OH_TO_RESIZE. */
oh_status oh_join_log(const oh_log *log, const oh_answer *answer, oh_document *doc, json_t *json,
                      oh_error *err);
