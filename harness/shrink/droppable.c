#include "harness/shrink/droppable.h"

#include <stdlib.h>

enum { LONGEST_ANCESTRY = 256 }; /* operators; a value that needs more to come back stays */

typedef struct {
    const oh_facts *facts;
    oh_droppables found;
    int *reached_for; /* for each position: the last value whose ancestry it was in */
} finder;

/* A small output of a large operator, such as a mean, is not worth making again. */
static bool is_worth_dropping(const oh_facts *facts, int value) {
    const oh_value_facts *own = &facts->of_value[value];
    const int position = facts->values.items[value].position;
    return own->repeats && own->last_read > position + 1 &&
           own->bytes >= oh_measure_at(facts, position)->output_bytes[0];
}

static void add_neighbour(oh_droppable *to, int value) {
    for (int i = 0; i < to->neighbour_count; i++)
        if (to->neighbours[i] == value) return;
    if (to->neighbour_count < OH_MOST_NEIGHBOURS) to->neighbours[to->neighbour_count++] = value;
}

/* False if too many operators would have to run again. */
static bool trace_ancestry(finder *f, int value, oh_droppable *made) {
    const oh_values *values = &f->facts->values;
    const oh_value_facts *facts = f->facts->of_value;
    int ancestry[LONGEST_ANCESTRY], count = 0;
    ancestry[count++] = values->items[value].position;
    for (int n = 0; n < count; n++) {
        made->cost += oh_measure_at(f->facts, ancestry[n])->multiply_adds;
        for (int i = 0; i < values->nodes[ancestry[n]]->input_count; i++) {
            const int input = oh_value_read(values, ancestry[n], i);
            if (input == OH_NO_VALUE || facts[input].kept) continue;
            const int writer = values->items[input].position;
            if (facts[input].last_read >= facts[value].last_read) {
                if (oh_droppable_of(&f->found, input)) add_neighbour(made, input);
            } else if (f->reached_for[writer] != value) {
                if (count == LONGEST_ANCESTRY) return false;
                f->reached_for[ancestry[count++] = writer] = value;
            }
        }
    }
    return true;
}

oh_droppables oh_droppables_of(const oh_facts *facts) {
    finder f = {.facts = facts,
                .found.numbers = oh_alloc((size_t)facts->values.count, sizeof(int)),
                .reached_for = oh_alloc((size_t)facts->graph->nodes.count, sizeof(int))};
    for (int value = 0; value < facts->values.count; value++) {
        oh_droppable made = {0};
        if (!is_worth_dropping(facts, value) || !trace_ancestry(&f, value, &made)) continue;
        for (int i = 0; i < made.neighbour_count; i++)
            add_neighbour(oh_droppable_of(&f.found, made.neighbours[i]), value);
        *OH_PUSH(f.found.list) = made;
        f.found.numbers[value] = f.found.list.count;
    }
    free(f.reached_for);
    return f.found;
}

void oh_droppables_free(oh_droppables *droppables) {
    free(droppables->list.items);
    free(droppables->numbers);
}
