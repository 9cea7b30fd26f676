/* What the operators that feed a net share. */
#pragma once

#include "harness/op/op.h"

/* Plans each output that --input gives, and asks for those from `first` on that it does not. */
oh_status oh_reader_plan_given(oh_call *c, int first);
/* Zeros for integers, and noise for floats. */
void oh_reader_run(oh_call *c);
