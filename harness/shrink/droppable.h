/* The values that a schedule may drop and make again, and what that costs. */
#pragma once

#include "harness/shrink/facts.h"

enum { OH_MOST_NEIGHBOURS = 12 };

typedef struct {
    double cost; /* multiply-adds, with the ancestors that will be gone by its last read */
    int neighbours[OH_MOST_NEIGHBOURS]; /* the droppable values that it is made from, or leads to */
    int neighbour_count;
} oh_droppable;

typedef struct {
    OH_VECTOR(oh_droppable) list;
    int *numbers; /* for each value: its place in the list, from 1; or 0 */
} oh_droppables;

oh_droppables oh_droppables_of(const oh_facts *facts);
void oh_droppables_free(oh_droppables *droppables);

/* NULL if the value must stay until its last read. */
static inline oh_droppable *oh_droppable_of(const oh_droppables *droppables, int value) {
    return droppables->numbers[value] ? &droppables->list.items[droppables->numbers[value] - 1]
                                      : NULL;
}
