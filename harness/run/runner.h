/* The executor: one loop for every device and runtime. It never prints. */
#pragma once

#include "harness/run/settings.h"
#include "harness/run/workload.h"
#include "harness/trace/trace.h"

typedef struct oh_runner oh_runner;

/* The `cause` of an operator's failure, in a run with details. It borrows the node from the graph.
 */
typedef struct {
    const oh_node *node;
    oh_tensor *inputs; /* as they were last written, without data */
} oh_failed_call;

/* Borrows all three. Failures and assumptions go to `trace`. */
oh_runner *oh_runner_new(const oh_workload *workload, const oh_settings *settings, oh_trace *trace);
/* Gives back all device memory. */
void oh_runner_free(oh_runner *runner);

/* Sets the weights and runs the init net. After any failure, only free the runner. */
oh_status oh_runner_start(oh_runner *runner, oh_error *err);
/* Feeds the inputs and runs each operator once. */
oh_status oh_runner_iterate(oh_runner *runner, double scale, oh_error *err);

/* As planned, which a real run's may be smaller than. */
oh_shape oh_runner_shape(const oh_runner *runner, int blob);
/* A blob of a real run, copied to `arena`. Its dtype is OH_UNSET if it holds nothing. */
oh_status oh_runner_read(oh_runner *runner, int blob, oh_arena *arena, oh_tensor *tensor,
                         oh_error *err);
