/* What can be changed in a program to make it fit, and how to say so in its own terms. */
#pragma once

#include <recording.pb-c.h>

#include "harness/search/answer.h"

/* Zeroed changes nothing. */
typedef struct {
    bool expandable_segments, fused_optimizer, no_grad, autocast;
    int checkpointed;     /* so many of the repeated blocks, from the first */
    int64_t batch;        /* 0: it stays */
    int64_t accumulation; /* times as many backward passes for an update; 0: it stays */
} oh_recipe;

/* The program as it is. Text goes into `arena`. */
typedef struct {
    const Ophunt__Recording *recording;
    const Ophunt__Facts *facts;
    bool has_bfloat16;
    bool batch_is_in_command;
    oh_arena *arena;
} oh_advisee;

/* 0 if it has none. */
int oh_advisee_blocks(const oh_advisee *program);
/* The values of --with, space-separated; "" if there are none. */
const char *oh_recipe_changes(const oh_recipe *recipe, const oh_advisee *program);
/* Fills the remedy's options, advice and lines. */
void oh_recipe_describe(const oh_recipe *recipe, const oh_advisee *program, oh_remedy *remedy);
/* For a program whose weights, with their gradients and state, exceed `room` bytes. */
const char *oh_advise_on_weights(const oh_advisee *program, int64_t room);
