#pragma once

#include "harness/report/report.h"
#include "harness/search/sweep.h"

/* The answer for the command as given, with the sweep. CSV holds the sweep alone. */
void oh_sweep_render(const oh_sweep *sweep, const oh_answer *answer, oh_output_format format,
                     bool colour, oh_text *out);
