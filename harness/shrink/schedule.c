/* Decides what is computed twice. It walks through the net and counts bytes; whenever the next
 * output would pass the budget, it drops the value that is cheapest to make again for the room and
 * the time that this wins. A dropped value is made again, with the ancestors that are gone too,
 * just before it is read. The walk is made under several policies, and the cheapest wins. */
#include <math.h>
#include <stdlib.h>

#include "harness/shrink/binomial.h"
#include "harness/shrink/droppable.h"
#include "harness/shrink/steps.h"

enum {
    MOST_SCORED = 1024, /* for one drop; of more candidates, each part has its turn */
    MOST_PASSES = 16,   /* repeats for each operator of the net, before a walk gives up */
    NONE = -1,
};

/* Dropping neighbours makes a stretch that must come back all at once. Where room is ample that
 * does no harm, and where it is scarce the stretches should grow with the time until they are read:
 * as its square root if each layer runs twice, and nearly in proportion if it runs many times. */
typedef struct {
    double stretch_weight, time_exponent;
    bool plans_ahead; /* spares the values that would be the best checkpoints if all were equal */
} policy;

static const policy policies[] = {
    {.stretch_weight = 0, .time_exponent = 0},
    {.stretch_weight = 0.1, .time_exponent = 0.25},
    {.stretch_weight = 1, .time_exponent = 0.5},
    {.stretch_weight = 1, .time_exponent = 1},
    {.stretch_weight = 1, .time_exponent = 0.5, .plans_ahead = true},
};

/* Set anew for each walk. */
typedef struct {
    bool present, spared;
    int pins;     /* reads by the operator at hand, and by the repeats before it */
    int next_use; /* an index into its uses */
    int slot;     /* among its GPU's candidates, or NONE */
    int stretch;  /* while it is dropped; else NONE */
} value_state;

typedef struct {
    int parent;
    double cost;
} stretch;

typedef struct {
    int64_t used;
    OH_VECTOR(int) candidates;
    int scored_until;
} gpu_state;

struct oh_scheduler {
    const oh_facts *facts;
    const oh_values *values;
    oh_droppables droppables;
    int *clock;       /* for each position: how many operators of its GPU came before */
    int *marks, mark; /* for each position: the last search that reached it */
    OH_VECTOR(int) found, chain;

    policy policy;
    double *time_weights; /* by the number of operators until a read */
    const int64_t *budgets;
    oh_schedule *schedule;
    int now;
    value_state *states;
    OH_VECTOR(stretch) stretches;
    gpu_state gpus[OH_MAX_GPUS];
};

static bool is_counted(const oh_scheduler *s, int value) {
    return value != OH_NO_VALUE && !s->facts->of_value[value].kept;
}

static int input_count(const oh_scheduler *s, int position) {
    return oh_measure_at(s->facts, position)->frees ? 0 : s->values->nodes[position]->input_count;
}

static void reach_writer(oh_scheduler *s, int value) {
    const int position = s->values->items[value].position;
    if (s->marks[position] == s->mark) return;
    s->marks[position] = s->mark;
    *OH_PUSH(s->found) = position;
}

static void start_search(oh_scheduler *s) {
    s->mark++;
    s->found.count = 0;
}

oh_scheduler *oh_scheduler_new(const oh_facts *facts) {
    const oh_nodes *nodes = &facts->graph->nodes;
    oh_scheduler *s = oh_alloc(1, sizeof *s);
    *s = (oh_scheduler){.facts = facts,
                        .values = &facts->values,
                        .clock = oh_alloc((size_t)nodes->count, sizeof(int)),
                        .marks = oh_alloc((size_t)nodes->count, sizeof(int)),
                        .time_weights = oh_alloc((size_t)nodes->count, sizeof(double)),
                        .states = oh_alloc((size_t)facts->values.count, sizeof(value_state))};
    int counts[OH_MAX_GPUS] = {0};
    for (int at = 0; at < nodes->count; at++)
        s->clock[at] = counts[oh_max(nodes->items[at]->gpu, 0)]++;
    s->droppables = oh_droppables_of(facts);
    return s;
}

void oh_scheduler_free(oh_scheduler *s) {
    if (!s) return;
    oh_droppables_free(&s->droppables);
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++) free(s->gpus[gpu].candidates.items);
    void *const owned[] = {s->clock,        s->marks,  s->found.items,    s->chain.items,
                           s->time_weights, s->states, s->stretches.items};
    for (int i = 0; i < OH_COUNT(owned); i++) free(owned[i]);
    free(s);
}

static const oh_droppable *droppable_of(const oh_scheduler *s, int value) {
    return oh_droppable_of(&s->droppables, value);
}

static int stretch_of(oh_scheduler *s, int value) {
    stretch *all = s->stretches.items;
    int at = s->states[value].stretch;
    while (at != NONE && all[at].parent != at) at = all[at].parent = all[all[at].parent].parent;
    return at;
}

/* Gives how many different stretches border on the value. */
static int stretches_beside(oh_scheduler *s, int value, int beside[OH_MOST_NEIGHBOURS]) {
    const oh_droppable *d = droppable_of(s, value);
    int count = 0;
    for (int i = 0; i < d->neighbour_count; i++) {
        beside[count] = stretch_of(s, d->neighbours[i]);
        int same = 0;
        while (beside[same] != beside[count]) same++;
        count += beside[count] != NONE && same == count;
    }
    return count;
}

static double score(oh_scheduler *s, int value) {
    double cost = droppable_of(s, value)->cost;
    int beside[OH_MOST_NEIGHBOURS];
    const int count = s->policy.stretch_weight > 0 ? stretches_beside(s, value, beside) : 0;
    for (int i = 0; i < count; i++)
        cost += s->policy.stretch_weight * s->stretches.items[beside[i]].cost;
    const oh_use *uses = s->values->items[value].uses;
    int *next = &s->states[value].next_use;
    while (uses[*next].position < s->now) ++*next;
    const int read = uses[*next].position;
    /* If the forward pass still reads it, it comes back, and must be dropped once more. */
    if (read < s->facts->of_value[value].last_read && oh_is_forward(uses[*next].node)) cost *= 3;
    return cost * s->time_weights[abs(s->clock[read] - s->clock[s->now])] /
           (double)s->facts->of_value[value].bytes;
}

static void arrive(oh_scheduler *s, int value) {
    value_state *state = &s->states[value];
    if (state->present) return;
    const oh_value_facts *facts = &s->facts->of_value[value];
    gpu_state *gpu = &s->gpus[facts->gpu];
    state->present = true;
    gpu->used += facts->bytes;
    if (!droppable_of(s, value)) return;
    if (state->stretch != NONE)
        s->stretches.items[stretch_of(s, value)].cost -= droppable_of(s, value)->cost;
    state->stretch = NONE;
    state->slot = gpu->candidates.count;
    *OH_PUSH(gpu->candidates) = value;
}

static void leave(oh_scheduler *s, int value) {
    value_state *state = &s->states[value];
    if (!state->present) return;
    const oh_value_facts *facts = &s->facts->of_value[value];
    gpu_state *gpu = &s->gpus[facts->gpu];
    state->present = false;
    gpu->used -= facts->bytes;
    if (state->slot == NONE) return;
    const int moved = gpu->candidates.items[--gpu->candidates.count];
    gpu->candidates.items[state->slot] = moved;
    s->states[moved].slot = state->slot;
    state->slot = NONE;
}

static void drop(oh_scheduler *s, int value) {
    int beside[OH_MOST_NEIGHBOURS];
    const int count = stretches_beside(s, value, beside), made = s->stretches.count;
    stretch joined = {made, droppable_of(s, value)->cost};
    for (int i = 0; i < count; i++) {
        joined.cost += s->stretches.items[beside[i]].cost;
        s->stretches.items[beside[i]].parent = made;
    }
    *OH_PUSH(s->stretches) = joined;
    s->states[value].stretch = made;
    leave(s, value);
}

/* Of equals, the one that was written first: it is read last. */
static int cheapest_candidate(oh_scheduler *s, gpu_state *gpu) {
    int best = NONE, scored = 0;
    double lowest = 0;
    for (int n = 0; n < gpu->candidates.count && scored < MOST_SCORED; n++) {
        if (++gpu->scored_until >= gpu->candidates.count) gpu->scored_until = 0;
        const int value = gpu->candidates.items[gpu->scored_until];
        if (s->states[value].pins) continue;
        const double found = score(s, value);
        scored++;
        const int spared = best == NONE ? -1 : s->states[value].spared - s->states[best].spared;
        if (spared < 0 || (!spared && (found < lowest || (found == lowest && value < best))))
            best = value, lowest = found;
    }
    return best;
}

static bool make_room(oh_scheduler *s, int place) {
    gpu_state *gpu = &s->gpus[place];
    while (gpu->used > s->budgets[place]) {
        const int value = cheapest_candidate(s, gpu);
        if (value == NONE) return false;
        drop(s, value);
    }
    s->schedule->peaks[place] = oh_max(s->schedule->peaks[place], gpu->used);
    return true;
}

static void pin_inputs(oh_scheduler *s, int position) {
    for (int i = 0; i < input_count(s, position); i++) {
        const int value = oh_value_read(s->values, position, i);
        if (!is_counted(s, value)) continue;
        s->states[value].pins++;
        if (!s->states[value].present) reach_writer(s, value);
    }
}

static void unpin(oh_scheduler *s, int value) {
    if (is_counted(s, value) && --s->states[value].pins == 0 &&
        s->facts->of_value[value].last_read <= s->now)
        leave(s, value);
}

static bool run(oh_scheduler *s, int position) {
    const int outputs = s->values->nodes[position]->output_count;
    for (int i = 0; i < outputs; i++) {
        const int value = oh_value_written(s->values, position, i);
        if (!is_counted(s, value)) continue;
        if (s->facts->of_value[value].consumed != OH_NO_VALUE)
            leave(s, s->facts->of_value[value].consumed);
        s->states[value].pins++;
        arrive(s, value);
    }
    for (int i = 0; i < outputs; i++) {
        const int value = oh_value_written(s->values, position, i);
        if (is_counted(s, value) && !make_room(s, s->facts->of_value[value].gpu)) return false;
    }
    for (int i = 0; i < input_count(s, position); i++)
        unpin(s, oh_value_read(s->values, position, i));
    for (int i = 0; i < outputs; i++) unpin(s, oh_value_written(s->values, position, i));
    return true;
}

/* Of a stretch of operators that is about to run: their outputs that are still to be read. */
static void add_to_chain(oh_scheduler *s, int position) {
    for (int i = 0; i < s->values->nodes[position]->output_count; i++) {
        const int value = oh_value_written(s->values, position, i);
        if (value != OH_NO_VALUE && droppable_of(s, value) &&
            s->facts->of_value[value].last_read >= s->now)
            *OH_PUSH(s->chain) = value;
    }
}

/* `busy` values' room goes to the operator that runs, and so holds no checkpoint. */
static void spare_checkpoints(oh_scheduler *s, int place, int busy) {
    double bytes = 0;
    for (int i = 0; i < s->chain.count; i++) {
        bytes += (double)s->facts->of_value[s->chain.items[i]].bytes;
        s->states[s->chain.items[i]].spared = false;
    }
    const int length = s->chain.count;
    const double room = (double)(s->budgets[place] - s->gpus[place].used);
    int slots = length ? (int)fmax(0, fmin(room * length / bytes, length + busy)) - busy + 1 : 0;
    for (int at = 0, step; (step = oh_next_checkpoint(length + 1 - at, slots)); slots--)
        s->states[s->chain.items[(at += step) - 1]].spared = true;
    s->chain.count = 0;
}

static void plan_first_pass(oh_scheduler *s) {
    enum { BUSY = 3 }; /* an input, an output, and the gradient that is not there yet */
    const oh_nodes *nodes = &s->facts->graph->nodes;
    const int gpus = oh_graph_gpu_count(s->facts->graph);
    for (int place = 0; place < gpus; place++) {
        for (int at = 0; at < nodes->count; at++)
            if (nodes->items[at]->gpu == place) add_to_chain(s, at);
        if (s->chain.count) s->chain.count--; /* the loss's gradient reads the last at once */
        spare_checkpoints(s, place, BUSY);
    }
}

static void plan_repeats(oh_scheduler *s) {
    enum { BUSY = 2 };
    for (int n = 0; n < s->found.count; n++) add_to_chain(s, s->found.items[n]);
    spare_checkpoints(s, s->values->nodes[s->found.items[0]]->gpu, BUSY);
}

static int ascending(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* The repeats keep their first order, in which a write in place is its input's last read. */
static bool run_with_repeats(oh_scheduler *s) {
    start_search(s);
    pin_inputs(s, s->now);
    for (int n = 0; n < s->found.count; n++) pin_inputs(s, s->found.items[n]);
    if (s->found.count) qsort(s->found.items, (size_t)s->found.count, sizeof(int), ascending);
    if (s->found.count && s->policy.plans_ahead) plan_repeats(s);
    for (int n = 0; n < s->found.count; n++) {
        *OH_PUSH(s->schedule->repeats) = (oh_repeat){s->found.items[n], s->now};
        s->schedule->multiply_adds += oh_measure_at(s->facts, s->found.items[n])->multiply_adds;
        if (!run(s, s->found.items[n])) return false;
    }
    return run(s, s->now);
}

static bool walk(oh_scheduler *s, double to_beat) {
    const int count = s->facts->graph->nodes.count;
    for (int v = 0; v < s->values->count; v++)
        s->states[v] = (value_state){.slot = NONE, .stretch = NONE};
    for (gpu_state *gpu = s->gpus; gpu < s->gpus + OH_MAX_GPUS; gpu++)
        gpu->used = gpu->candidates.count = gpu->scored_until = 0;
    for (int i = 0; i < count; i++) s->time_weights[i] = pow(i + 1, -s->policy.time_exponent);
    s->stretches.count = 0;
    s->now = 0;
    if (s->policy.plans_ahead) plan_first_pass(s);
    for (; s->now < count; s->now++)
        if (!run_with_repeats(s) || s->schedule->multiply_adds >= to_beat ||
            s->schedule->repeats.count > MOST_PASSES * count)
            return false;
    return true;
}

bool oh_schedule_within(oh_scheduler *s, const int64_t *budgets, oh_schedule *best) {
    bool found = false;
    *best = (oh_schedule){0};
    s->budgets = budgets;
    for (int i = 0; i < OH_COUNT(policies) && !(found && !best->repeats.count); i++) {
        oh_schedule tried = {0};
        s->policy = policies[i];
        s->schedule = &tried;
        if (walk(s, found ? best->multiply_adds : INFINITY)) {
            free(best->repeats.items);
            *best = tried;
            found = true;
        } else {
            free(tried.repeats.items);
        }
    }
    s->schedule = NULL;
    return found;
}
