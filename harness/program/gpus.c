/* The fewest GPUs of a card, from two on, that a sharded program needs. */
#include <math.h>
#include <recording.pb-c.h>

#include "harness/base/bisect.h"
#include "harness/program/launch.h"

enum { GUESSED_TRIALS = 3 }; /* before the search turns to halving */

typedef struct {
    oh_program *program;
    const oh_target *target;
    int64_t guess;
    int trials;
    int64_t device_bytes; /* with the fewest so far */
} search;

/* A number of ranks that the program refuses is as good as too few. */
static oh_status test_too_few(void *context, int64_t gpus, bool *too_few) {
    search *s = context;
    oh_error ignored;
    oh_launch *launch =
        oh_launch_start(s->program, s->target, (oh_variation){.gpus = (int)gpus, .details = true});
    *too_few = oh_launch_finish(launch, &ignored) != OH_OK || launch->verdict != OH_FITS ||
               launch->recording.world_size != gpus;
    if (!*too_few) s->device_bytes = oh_trace_device_bytes(&launch->trace);
    oh_launch_free(launch);
    return OH_OK;
}

static int64_t next_number(void *context, int64_t low, int64_t high) {
    search *s = context;
    return s->trials++ < GUESSED_TRIALS ? s->guess : low + (high - low) / 2;
}

/* Each GPU holds a fixed part, and its share of the rest. A second run tells the two apart. */
static int64_t guess_fewest(const search *s, int ranks, int64_t need) {
    const int other = 2 * ranks <= OH_MAX_GPUS ? 2 * ranks : ranks / 2;
    oh_error ignored;
    oh_launch *launch =
        oh_launch_start(s->program, s->target, (oh_variation){.gpus = other, .unlimited = true});
    const bool ran = oh_launch_finish(launch, &ignored) == OH_OK &&
                     launch->recording.world_size == other && !launch->trace.failure.happened;
    const double shared =
        (double)(need - oh_trace_device_bytes(&launch->trace)) / (1.0 / ranks - 1.0 / other);
    oh_launch_free(launch);
    if (!ran) return 0;
    const double room = 0.9 * (double)s->target->capacity - (double)s->target->others -
                        ((double)need - shared / ranks);
    return room > 0 ? (int64_t)fmin(fmax(ceil(shared / room), 1), OH_MAX_GPUS) : OH_MAX_GPUS;
}

void oh_program_find_fewest_gpus(oh_answer *answer) {
    const oh_recording *recording = answer->need->recording;
    const Ophunt__Facts *facts = recording->message->facts;
    const int ranks = recording->world_size;
    if (!facts || !facts->sharded || ranks < 2 || answer->rest_unknown) return;
    search s = {.program = oh_program_of(answer->source),
                .target = answer->target,
                .device_bytes = oh_trace_device_bytes(answer->need)};
    s.guess = guess_fewest(&s, ranks, s.device_bytes);
    if (!s.guess) return;
    const bool is_enough = answer->verdict == OH_FITS;
    oh_bisection range = {.low = is_enough ? 1 : ranks,
                          .high = is_enough ? ranks : OH_MAX_GPUS + 1,
                          .test = test_too_few,
                          .guess = next_number,
                          .context = &s};
    oh_bisect(&range);
    answer->fewest_gpus = (oh_fewest_gpus){.sought = true,
                                           .count = range.high > OH_MAX_GPUS ? 0 : (int)range.high,
                                           .device_bytes = s.device_bytes};
}
