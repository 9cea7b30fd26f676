/* A whole run: the init net, and as many iterations as it takes to know the peak. */
#pragma once

#include "harness/run/runner.h"

/* Running out of memory is a result: the status is OH_OK, and `trace->failure` says where. Free
 * the trace whatever the status. */
oh_status oh_run(const oh_workload *workload, const oh_settings *settings, oh_trace *trace,
                 oh_error *err);
