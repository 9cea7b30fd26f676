/* From runs at two values of a dimension to a guess at any other. Each allocation is matched with
 * its twin and carried on by the power that links them, and the allocator is run on the result. So
 * the guess knows which of several peaks will lead, and what is lost between blocks. */
#pragma once

#include "harness/recording/recording.h"

typedef struct {
    const oh_recording *recording;
    int64_t value;
} oh_sample;

typedef struct {
    oh_sample base;      /* the larger one, whose events are replayed */
    struct oh_law *laws; /* one for each of its allocations */
    bool follows;        /* some allocation grows with the value */
} oh_guess;

/* The recordings must outlive it. */
oh_guess oh_guess_from(oh_sample smaller, oh_sample larger);

typedef struct {
    bool runs;  /* to its end */
    bool fills; /* the allocator has to give back its cache */
} oh_guessed;

/* With `room` bytes for the allocator on each GPU. */
oh_guessed oh_guess_run(const oh_guess *guess, int64_t value, int64_t room);
void oh_guess_free(oh_guess *guess);
