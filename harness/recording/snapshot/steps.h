/* Where the turns of a program's loop end, from the stacks of its requests alone. */
#pragma once

#include "harness/recording/snapshot/stacks.h"

typedef struct {
    bool trains, has_modules;
    bool after_backward, after_update;
    uint64_t model_caller; /* the first place that was seen to call a module */
    bool left_model;
} oh_steps;

/* Shown each stack of the history first. */
void oh_steps_foresee(oh_steps *steps, const oh_stack *stack);
/* Then shown each request in order, before its event: adds a mark if it opens a new turn. */
void oh_steps_follow(oh_steps *steps, const oh_stack *stack, oh_recording *recording);
void oh_steps_finish(oh_steps *steps, oh_recording *recording);
