/* The PyTorch programs that ship with ophunt. They lie in programs/ beside it, or in lib/ophunt. */
#pragma once

#include "harness/program/program.h"

/* hf:ORG/NAME, a model's folder, or its config.json. */
extern const oh_frontend oh_hugging_face_frontend;
/* The public reports, by name. */
extern const oh_frontend oh_cases_frontend;

/* Runs `script` with python3; the plan's command holds only its arguments. Opened OH_TO_SAVE, the
 * source gives the script with those arguments written in. */
oh_status oh_bundled_program_open(const oh_opening *opening, const char *script,
                                  const oh_program_plan *plan, oh_source **source, oh_error *err);
