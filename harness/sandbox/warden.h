/* The process that builds a sandbox, starts the command in it, and ends all that it leaves. */
#pragma once

#include "harness/sandbox/sandbox.h"

/* To ophunt. The other way goes an oh_view that needs its mounts, and a hang-up ends it all. */
typedef struct {
    enum {
        OH_WARDEN_FAILED,
        OH_WARDEN_READY,
        OH_WARDEN_NOT_EXECUTED, /* `number` is the errno */
        OH_WARDEN_ENDED,        /* `number` is the wait status */
    } kind;
    int number;
    oh_error problem;
} oh_warden_message;

/* In a new child of ophunt, with all signals blocked. */
_Noreturn void oh_warden_run(const oh_sandbox *sandbox, const oh_sandbox_command *command,
                             int channel);
