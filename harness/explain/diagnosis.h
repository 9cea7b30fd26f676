/* What follows from a log. All texts are in the log's arena. */
#pragma once

#include "harness/explain/log.h"
#include "harness/report/document.h"

typedef enum {
    OH_CAUSE_UNKNOWN,
    OH_CAUSE_NOT_OOM,
    OH_CAUSE_HOST_RAM,
    OH_CAUSE_LIMIT,
    OH_CAUSE_TOO_BIG,
    OH_CAUSE_OTHER_PROCESS,
    OH_CAUSE_LEAK,
    OH_CAUSE_FRAGMENTATION,
} oh_cause;

typedef struct {
    oh_cause cause;
    const char *headline, *reason, *next_step;
    const char *reproduce; /* a command, or NULL */
    int64_t capacity;      /* as the log gives it, or -1 */
} oh_diagnosis;

/* diagnose.c. `capacity` stands in where the log gives none; -1 if unknown. */
oh_diagnosis oh_diagnose(oh_log *log, int64_t capacity);
/* Cached by the framework, and in no tensor. */
int64_t oh_log_idle_bytes(const oh_log *log);

/* advice.c: in the words of the log's framework. */
const char *oh_advise_less_memory(oh_log *log);
const char *oh_advise_higher_limit(const oh_log *log);
const char *oh_advise_less_host_memory(const oh_log *log);
/* What the frames show of the failed request, as a clause; or "". */
const char *oh_remark_on_request(const oh_log *log);

/* reproduce.c. Appends the options for a card of that capacity: "--card" and its name, where the
 * log names it or its size shows it, or else "--memory" and the size. */
void oh_card_options(oh_log *log, int64_t capacity, oh_words *options);
/* What the log shows outside PyTorch's allocator: in its own process, and in others. Each is -1 if
 * it does not say. */
int64_t oh_log_context_bytes(const oh_log *log);
int64_t oh_log_others_bytes(const oh_log *log);
/* NULL unless it is a PyTorch program that the virtual GPU can run. */
const char *oh_command_to_reproduce(oh_log *log, const oh_diagnosis *diagnosis, int64_t capacity);

/* describe.c. `is_joined`: a run of the log's net or program follows in the document. */
void oh_diagnosis_describe(const oh_log *log, const oh_diagnosis *diagnosis, bool is_joined,
                           oh_document *doc);
json_t *oh_diagnosis_json(oh_log *log, const oh_diagnosis *diagnosis);
/* "train.py:41" */
const char *oh_place_text(const char *file, int64_t line, oh_arena *arena);
const char *oh_path_last_part(const char *path);
