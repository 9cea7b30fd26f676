/* What a process gives up before it becomes the command. Its children inherit all of it. */
#pragma once

#include <glob.h>

#include "harness/sandbox/sandbox.h"

/* Root stays root for files, but cannot mount, make devices or configure the machine. */
oh_status oh_drop_privileges(oh_error *err);
/* Writes are left to the scratch folder, /proc and the harmless devices. */
oh_status oh_landlock_forbid_writes(const oh_sandbox *sandbox, oh_error *err);
/* filter.c: hands the tracer the calls of its duties, and refuses those that would get past it. */
oh_status oh_filter_calls(const oh_sandbox *sandbox, unsigned duties, oh_error *err);

/* The devices that the command may write to. Pairs with globfree(). */
glob_t oh_harmless_devices(oh_sandbox_rules rules);

void oh_error_from_errno(oh_error *err, const char *doing);
#define oh_fail_with_errno(err, doing) (oh_error_from_errno(err, doing), OH_INVALID)
