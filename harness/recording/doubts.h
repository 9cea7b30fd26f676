/* What could make the real run differ from a recording, as warnings. */
#pragma once

#include "harness/trace/trace.h"

void oh_add_doubts(oh_trace *trace);
