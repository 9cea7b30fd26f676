/* A net as a source: the graph that a front end loaded, on its way to being ready to run. */
#pragma once

#include "harness/net/first_gpu.h"
#include "harness/run/run.h"
#include "harness/session/frontend.h"

typedef struct oh_job oh_job;

/* What is particular to one family of nets. Any function may be NULL. */
typedef struct {
    oh_runtime runtime; /* unless --runtime says otherwise */
    /* Where a data reader sizes all inputs from the config: the one that --input may give. */
    const char *main_input;
    oh_status (*check_main_input)(const oh_shape *shape, oh_error *err);

    /* The steps of oh_job_prepare: before the graph is bound, once its inputs have shapes, and
     * before a backward pass is derived. */
    oh_status (*adopt)(oh_job *job, oh_error *err);
    oh_status (*restore)(oh_job *job, oh_error *err);
    void (*before_training)(oh_job *job);

    /* As in oh_source_type. What `suggest` adds follows the usual changes of the same harm. */
    void (*suggest)(const oh_job *job, oh_changes *changes);
    void (*doubt)(const oh_job *job, oh_doubts *doubts);
    const char *(*describe_batch)(const oh_job *job, int64_t batch, oh_arena *arena);
    const char *(*describe_scale)(const oh_job *job, double scale, oh_arena *arena);
    void (*list_input_sizes)(const oh_job *job, oh_input_sizes *sizes, oh_arena *arena);
    /* Whether a saved net carries that key of the config; others may hold paths. */
    bool (*saves_key)(const char *key);
} oh_net_rules;

struct oh_job {
    oh_source source;
    oh_purpose purpose;
    const oh_net_rules *rules;
    oh_request options; /* the request, after the net's own defaults */
    oh_graph *graph;
    oh_graph *unshrunk;   /* after --shrink: what `graph` borrows from */
    oh_registry registry; /* the context's with the operators of --like; else empty */
    oh_config config;
    oh_net_extras extras;
    bool is_bundled;  /* its options are those of the program that it stands for */
    bool from_config; /* our builder made it */

    oh_workload workload;
    const oh_feed **given;
    OH_VECTOR(oh_feed *) given_shapes;
    bool fixed_batch; /* an ONNX export whose batch is a number */
    bool has_attention;
    bool derives_training; /* the backward pass and the update are ours */
    bool uses_nccl;
    bool has_replicas;      /* its GPUs all run one net */
    oh_first_gpu first_gpu; /* of such a net, once a trial has asked for it */
    bool tried_first_gpu;
};

/* source.c: a job with an empty graph, for a front end to load. Close it as a source. */
oh_job *oh_job_new(const oh_opening *opening);
/* NULL if the source is no net. */
oh_job *oh_job_of(oh_source *source);
/* prepare.c: completes the options, and makes the loaded net ready for its purpose. */
oh_status oh_job_prepare(oh_job *job, const oh_net_rules *rules, oh_error *err);

/* likeness.c: --like. */
oh_status oh_job_add_likenesses(oh_job *job, oh_error *err);
const oh_registry *oh_job_registry(const oh_job *job);

/* job.c: binds new nodes to the registry. */
oh_status oh_job_bind(oh_job *job, oh_error *err);
/* Binds new nodes, gives new blobs their kinds, and makes the workload current. */
oh_status oh_job_refresh(oh_job *job, oh_error *err);
/* Every blob's shape after one predicted iteration, in `trace->blobs`. */
oh_status oh_job_shapes(oh_job *job, oh_trace *trace, oh_error *err);
/* Whether the operators accept the input at that scale. */
bool oh_job_plans_at(const oh_job *job, double scale);

/* Shows `watch` each plan of one predicted iteration. False if an operator refuses its input. */
bool oh_job_watch(const oh_job *job, void (*watch)(const oh_call *, void *), void *context);

/* predict.c: as in oh_source_type. */
oh_status oh_job_run(oh_job *job, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err);

/* inputs.c: gives every input a shape, and says what follows batch and scale. */
oh_status oh_job_resolve_inputs(oh_job *job, oh_error *err);
/* dims.c: gives named dimensions their sizes. */
oh_status oh_job_resolve_dims(oh_job *job, oh_error *err);
/* Says that the batch is 1, unless the user has set it. */
void oh_note_open_batch(oh_job *job);
/* axes.c: the height of the pictures that a data reader cuts out; 0 or less for any other node. */
int64_t oh_reader_side(const oh_node *node);
/* spelled_batch.c: makes a NetDef's Reshape operators follow --batch. */
void oh_job_free_spelled_batch(oh_job *job);
/* training.c: --train, --gpus and --memonger. */
oh_status oh_job_add_training(oh_job *job, oh_error *err);

/* advice.c: what can be changed in any net. */
void oh_job_suggest(const oh_job *job, oh_changes *changes);
void oh_job_doubt(const oh_job *job, oh_doubts *doubts);
/* Whether --memonger would do something. */
bool oh_job_could_share_gradients(const oh_job *job);
/* For a family's `suggest`: Caffe2's memonger, in its own terms. */
void oh_job_suggest_memonger(const oh_job *job, oh_changes *changes);
const char *oh_job_describe_batch(const oh_job *job, int64_t batch, oh_arena *arena);
const char *oh_job_describe_scale(const oh_job *job, double scale, oh_arena *arena);

/* save.c: one NetDef whose defaults are the job's options. */
oh_status oh_job_save(oh_job *job, const char *path, oh_text *out, oh_error *err);
/* The same for another graph and other options, with the job's config. */
oh_status oh_job_write(oh_job *job, const oh_graph *graph, oh_net_extras extras, const char *path,
                       oh_text *out, oh_error *err);
/* Refuses a name that promises another format. */
oh_status oh_job_check_name(const char *path, oh_error *err);
/* repro.c: the smallest net that fails as the answer's does, as text. */
void oh_write_repro(const oh_job *job, const struct oh_answer *answer, const oh_words *limit,
                    oh_text *out);
