/* One step of a recording as a trace's rows: one for each call of an operator that asks for memory.
 */
#pragma once

#include "harness/recording/meter.h"
#include "harness/trace/trace.h"

/* More of one step are left out from its start, with an assumption that says so. */
enum { OH_MOST_RECORDED_ROWS = 20000 };

/* The step that the event `focus` is in; only up to that event if it is a refusal. `meter` is at
 * the recording's start. Gives the row of that event, or OH_NO_INDEX. */
int oh_add_recorded_rows(oh_trace *trace, oh_meter *meter, int focus);
