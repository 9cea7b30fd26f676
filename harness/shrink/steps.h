/* The changes that shrink a net. Each takes the facts of `graph`, which it makes out of date. */
#pragma once

#include "harness/op/registry.h"
#include "harness/shrink/facts.h"

/* in_place.c: gives how many operators now write over an input. */
int oh_work_in_place(oh_graph *graph, const oh_facts *facts);
/* early_update.c: gives how many operators moved. */
int oh_update_early(oh_graph *graph, const oh_facts *facts);

/* The node at `position` runs again just before the one at `before`. */
typedef struct {
    int position, before;
} oh_repeat;

/* Zeroed: nothing runs twice. */
typedef struct {
    OH_VECTOR(oh_repeat) repeats; /* in the order that they run */
    double multiply_adds;         /* of the repeats */
    int64_t peaks[OH_MAX_GPUS];   /* of the values that are not kept */
} oh_schedule;

/* schedule.c */
typedef struct oh_scheduler oh_scheduler;
oh_scheduler *oh_scheduler_new(const oh_facts *facts);
void oh_scheduler_free(oh_scheduler *scheduler);
/* The cheapest schedule that it finds whose peaks are within `budgets`, one for each GPU; false if
 * it finds none. The caller frees `repeats.items` in either case. */
bool oh_schedule_within(oh_scheduler *scheduler, const int64_t *budgets, oh_schedule *schedule);

/* apply.c: adds the repeats, and a Free after each value's last use. Gives how many blobs that
 * frees. `graph` is a clone of the one that the facts are of, which stay true. */
int oh_apply_schedule(oh_graph *graph, const oh_facts *facts, const oh_schedule *schedule,
                      const oh_registry *registry);
