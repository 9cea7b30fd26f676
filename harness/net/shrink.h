/* `ophunt shrink` and --shrink, for a job. */
#pragma once

#include "harness/net/job.h"
#include "harness/search/trial.h"
#include "harness/shrink/shrink.h"

/* shrink.c */
/* Whether the net has a rewrite: Caffe2's own, or checkpoints under today's PyTorch. */
bool oh_job_can_shrink(const oh_job *job);
/* The caller frees `shrunk->graph`, whatever the status. */
oh_status oh_job_shrink(const oh_job *job, const oh_target *target, oh_shrunk *shrunk,
                        oh_error *err);
/* Makes the rewritten net the job's own, and says in its source what was done. */
oh_status oh_job_adopt_shrunk(oh_job *job, const oh_target *target, oh_error *err);

/* shrunk_file.c */
typedef struct {
    oh_shrunk changes; /* without its graph */
    oh_text file;
    /* Of the file, as it is read back. Each is what the whole net needs. */
    oh_verdict verdict;
    int64_t before_bytes, after_bytes;
    oh_notes warnings, assumptions;
} oh_shrunk_file;

/* The NetDef for a file of that name. Free it whatever the status. */
oh_status oh_job_write_shrunk(oh_job *job, const oh_target *target, const char *path,
                              oh_shrunk_file *result, oh_error *err);
void oh_shrunk_file_free(oh_shrunk_file *result);
