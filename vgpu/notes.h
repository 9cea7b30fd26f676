/* What the virtual GPU assumed, and what it was asked for and lacks. */
#pragma once

#include "harness/base/error.h"
#include "vgpu/vgpu.h"

/* A text that is already there is not added again. */
void oh_notes_add(oh_vgpu_note_kind kind, const char *format, ...) OH_PRINTF(2, 3);
/* Lists `what` as a formula's result. It is a warning once `bytes` are a real part of the card. */
void oh_notes_estimate(const char *what, int64_t bytes);
/* Also says so on standard error, and returns `status`. */
int oh_notes_missing(const char *call, int status);
