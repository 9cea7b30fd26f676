/* One run of a program. Launches queue for the cores, and go on while any of them is waited for. */
#pragma once

#include "harness/program/program.h"
#include "harness/recording/recording.h"

/* How it differs from the command as given; zeroed, it does not. Strings must outlive the launch.
 */
typedef struct {
    int64_t batch;
    const char *dim; /* a {NAME} that gets `dim_value` */
    int64_t dim_value;
    int gpus;
    const char *changes; /* more of --with, space-separated */
    bool unlimited;      /* on a virtual card with room for anything */
    bool details;        /* with operators, modules and lines, which takes longer */
    bool low_sizes;      /* the lower end of the bracket, where sizes are made up */
    bool uncut;          /* as with --iters all */
    int64_t seconds;     /* another time limit */
    bool shown;          /* its output goes to standard error */
} oh_variation;

typedef enum { OH_LAUNCH_QUEUED, OH_LAUNCH_RUNNING, OH_LAUNCH_DONE } oh_launch_state;

typedef struct oh_launch {
    oh_program *program;
    const oh_target *target;
    oh_variation variation;
    oh_launch_state state;

    /* Once it is done. The last three are set if the status is OH_OK. */
    oh_status status;
    oh_error err;
    oh_recording recording;
    oh_trace trace;
    oh_verdict verdict; /* none without a limit */

    /* While it runs: in a sandbox of its own, or in a view of the server's. */
    int id;
    const char *folder; /* where its processes leave their recordings */
    oh_sandbox sandbox;
    oh_view view;
    bool served;
    oh_output output;
    double started; /* seconds */
    oh_arena arena;
} oh_launch;

/* The program owns it, and frees it at the latest when it is closed. */
oh_launch *oh_launch_start(oh_program *program, const oh_target *target, oh_variation variation);
/* Waits. Running out of memory is a result; a crash is an error. */
oh_status oh_launch_finish(oh_launch *launch, oh_error *err);
/* Ends it if need be. Accepts NULL. */
void oh_launch_free(oh_launch *launch);
/* Hands over its trace, which still points to the launch's recording. */
oh_trace oh_launch_take_trace(oh_launch *launch);
/* Of a launch that succeeded. The failure's strings are the source's. */
oh_trial oh_launch_trial(const oh_launch *launch);
/* Ends all launches, and removes all that they left. */
void oh_launches_close(oh_program *program);

static inline bool oh_launch_is_real(const oh_launch *launch) {
    return launch->target->gpu_count && !launch->variation.unlimited;
}

/* Seconds; 0: none. */
int64_t oh_launch_time_limit(const oh_launch *launch);

/* How a launch's command came to an end. */
typedef struct {
    oh_sandbox_ending command;
    bool overdue, disk_full; /* so ophunt ended it */
} oh_launch_ending;

/* outcome.c: fills the recording, the trace and the verdict, or says what went wrong. */
oh_status oh_launch_conclude(oh_launch *launch, oh_launch_ending ending, oh_error *err);
