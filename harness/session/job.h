/* From the user's words to a net that is ready to run. */
#pragma once

#include "harness/run/run.h"
#include "harness/session/files.h"
#include "harness/session/options.h"

typedef struct {
    oh_files *files;
    const oh_options *typed; /* as the user gave them */
    oh_options options;      /* the same, after the net's own defaults */
    const char *net;         /* its path or name */
    oh_graph *graph;
    oh_config config;
    oh_net_extras extras;
    bool from_config; /* our builder made it */

    oh_workload workload;
    oh_settings settings; /* without devices or a limit */
    const oh_feed **given;
    OH_VECTOR(oh_feed *) given_shapes;
    bool has_batch, has_images; /* --batch and --scale change something */
    bool fixed_batch;           /* an ONNX export whose batch is a number */
    bool has_attention;
    oh_notes used, warnings, assumptions;
} oh_job;

/* `typed` and `files` must outlive the job, which must not move. Free it whatever the status.
 * `resizable` is for searches, which change batch and scale although the options do not. */
oh_status oh_job_open(oh_job *job, oh_files *files, const oh_options *typed, bool resizable,
                      oh_error *err);
void oh_job_free(oh_job *job);

/* oh_run, with the net's name and a hint in the message. */
oh_status oh_job_run(const oh_job *job, const oh_settings *settings, oh_trace *trace,
                     oh_error *err);

/* source.c: the first half of oh_job_open. Reads or builds the net, and completes the options. */
oh_status oh_job_load(oh_job *job, oh_files *files, const oh_options *typed, oh_error *err);
/* source.c: loads the net, and writes it as one NetDef whose defaults are these options. */
oh_status oh_job_export(oh_job *job, oh_files *files, const oh_options *typed, bool as_text,
                        oh_text *out, oh_error *err);
/* beside.c: turns input.txt and value_info.json into default options. */
oh_status oh_job_read_shapes_beside(oh_job *job, oh_error *err);
/* inputs.c: gives every input a shape, and says what follows batch and scale. */
oh_status oh_job_resolve_inputs(oh_job *job, oh_error *err);
/* onnx_inputs.c: tells weights from inputs, and gives named dimensions their sizes. */
void oh_job_find_weights(oh_job *job);
oh_status oh_job_resolve_dims(oh_job *job, oh_error *err);
/* training.c: --train, --gpus and --memonger. */
oh_status oh_job_add_training(oh_job *job, oh_error *err);
/* Binds new nodes, gives new blobs their kinds, and makes the workload current. */
oh_status oh_job_refresh(oh_job *job, oh_error *err);
/* Every blob's shape after one predicted iteration, in `trace->blobs`. */
oh_status oh_job_shapes(oh_job *job, oh_trace *trace, oh_error *err);
