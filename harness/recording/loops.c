#include "harness/recording/loops.h"

#include <stdlib.h>

#include "harness/recording/addresses.h"
#include "harness/recording/meter.h"
#include "harness/recording/rise.h"

enum {
    SHORT_LOOP = 3,      /* turns: too few to be sure that nothing rises */
    LOOPS_IN_EPOCH = 64, /* how far back the last epoch is looked for */
};

static int64_t turns_of(const oh_mark *mark) {
    return mark->leapt ? mark->leapt : 1;
}

static void split_into_loops(const oh_recording *recording, oh_findings *findings,
                             oh_arena *arena) {
    const oh_mark *marks = recording->marks.items;
    int count = 0;
    for (int i = 0; i < recording->marks.count; i++)
        count += !i || marks[i].loop != marks[i - 1].loop;
    findings->loops = oh_arena_alloc(arena, (size_t)count + 1, sizeof(oh_loop));
    for (int i = 0; i < recording->marks.count; i++) {
        if (!i || marks[i].loop != marks[i - 1].loop) {
            const char *file = marks[i].caller.file;
            findings->loops[findings->loop_count++] =
                (oh_loop){.file = file ? oh_arena_string(arena, file) : NULL,
                          .line = marks[i].caller.line,
                          .first_mark = i};
        }
        oh_loop *loop = &findings->loops[findings->loop_count - 1];
        loop->last_mark = i;
        loop->trains |= marks[i].cause == OH_MARK_OPTIMIZER;
        loop->over_loader |= marks[i].cause == OH_MARK_BATCH;
        loop->turns += turns_of(&marks[i]);
        loop->cut = marks[i].cut || marks[i].skipped;
        loop->skipped = marks[i].skipped;
    }
}

/* --iters N asks about N steps, and not about those after them. */
static bool stopped_as_asked(const oh_recording *recording) {
    return recording->ended == OH_ENDED_LIMIT && !recording->out_of_time;
}

static bool has_leap(const oh_loop *loop) {
    return loop->turns > loop->last_mark - loop->first_mark + 1;
}

/* Behind a leap the events can be wrong either way, and the recorder's totals decide. */
static void heed_recorder(const oh_recording *recording, oh_loop *loop, oh_arena *arena) {
    const oh_mark *last = &recording->marks.items[loop->last_mark];
    if (last->trend == OH_SEEN_LEVEL && has_leap(loop))
        loop->rise = (oh_rise){.witness = OH_NO_INDEX};
    const bool piles_up = last->trend == OH_SEEN_MORE_BLOCKS;
    if (loop->rise.cause || !last->growth || !has_leap(loop)) return;
    oh_holder *holder = oh_arena_alloc(arena, 1, sizeof *holder);
    *holder = (oh_holder){.site = {.type = "",
                                   .output = "",
                                   .file = loop->file,
                                   .line = loop->line,
                                   .phase = OH_PHASE_UNKNOWN},
                          .kind = OH_KIND_OTHER,
                          .bytes = last->growth};
    const bool generates = !loop->trains && !loop->over_loader;
    loop->rise = (oh_rise){.cause = piles_up    ? OH_RISE_TENSORS
                                    : generates ? OH_RISE_CACHE
                                                : OH_RISE_GATHERED,
                           .bytes = last->growth,
                           .granted = last->growth,
                           .peak_step = last->growth,
                           .holders = {holder, 1},
                           .last_made = holder->site,
                           .witness = OH_NO_INDEX};
}

bool oh_loops_are_alike(const oh_loop *a, const oh_loop *b) {
    return a->trains == b->trains && a->line == b->line &&
           oh_equal(a->file ? a->file : "", b->file ? b->file : "");
}

/* A later epoch is cut after a turn or two, and goes on as the one before it did. */
static void inherit_rise(const oh_findings *findings, oh_loop *loop) {
    if (loop->rise.cause || !loop->cut || loop->turns > SHORT_LOOP) return;
    for (const oh_loop *earlier = loop;
         earlier > findings->loops && loop - earlier < LOOPS_IN_EPOCH;)
        if (oh_loops_are_alike(--earlier, loop) && earlier->cut) {
            loop->rise = earlier->rise;
            return;
        }
}

void oh_loops_find(const oh_recording *recording, oh_findings *findings, oh_arena *arena) {
    split_into_loops(recording, findings, arena);
    if (!findings->loop_count) return;
    if (stopped_as_asked(recording)) findings->loops[findings->loop_count - 1].skipped = 0;
    oh_rise_finder *finder = oh_rise_finder_new(recording, arena);
    oh_loop *first_training = NULL, *last_training = NULL;
    int64_t steps = 0;
    for (oh_loop *loop = findings->loops; loop < findings->loops + findings->loop_count; loop++) {
        loop->rise = oh_rise_find(finder, loop->first_mark, loop->last_mark, false);
        heed_recorder(recording, loop, arena);
        inherit_rise(findings, loop);
        if (!loop->trains) continue;
        loop->first_step = steps;
        steps = oh_min(steps + loop->turns + loop->skipped, OH_SIZE_LIMIT);
        if (!first_training) first_training = loop;
        last_training = loop;
    }
    /* Epochs may be too short to show a leak each by itself. */
    if (last_training != first_training && !last_training->rise.cause) {
        const oh_rise rise =
            oh_rise_find(finder, first_training->first_mark, last_training->last_mark, true);
        if (oh_rise_is_leak(&rise)) last_training->rise = rise;
    }
    oh_rise_finder_free(finder);
}

static const oh_origin *origin_at(const oh_recording *recording, int index) {
    if (index < recording->prelude) return NULL;
    const oh_event event = recording->events.items[index];
    if (event.type != OH_EVENT_ALLOCATE && event.type != OH_EVENT_REFUSE) return NULL;
    const int request = event.type == OH_EVENT_REFUSE
                            ? recording->refusals.items[event.subject].allocation
                            : event.subject;
    return &recording->origins.items[recording->allocations.items[request].origin];
}

oh_moment oh_moment_at(const oh_recording *recording, const oh_findings *findings, int event,
                       oh_arena *arena) {
    oh_moment moment = {0};
    const oh_origin *origin = origin_at(recording, event);
    if (origin) {
        moment.site = oh_origin_site(origin, arena);
        moment.in_eval = origin->flags & OH_ORIGIN_EVAL;
    }
    if (!findings->loop_count) return moment;
    int marks = 0;
    for (int i = 0; i < event; i++) marks += recording->events.items[i].type == OH_EVENT_MARK;
    const oh_loop *loop = findings->loops, *last = &findings->loops[findings->loop_count - 1];
    while (loop < last && loop->last_mark < marks) loop++;
    moment.loop = loop;
    moment.step = loop->first_step;
    for (int i = loop->first_mark; i < marks; i++)
        moment.step += turns_of(&recording->marks.items[i]);
    moment.after_loop = marks > loop->last_mark &&
                        (loop->cut || recording->reached_end || (loop->trains && moment.in_eval));
    if (moment.after_loop) moment.step += loop->skipped;
    return moment;
}

/* Follows the run on the device of `outlook.loop`. */
typedef struct {
    const oh_recording *recording;
    oh_outlook outlook;
    int device;
    int64_t usable;
    int64_t allocated, carried;
    oh_carried_point turn_peak;
    oh_addresses loop_of_witness;
    int64_t *carried_by_loop;
    bool *is_freed; /* by allocation */
    /* The last turn of the last loop that leaked, if what it left is still there. */
    const oh_loop *leaking;
    oh_carried_point leaking_peak;
} forecast;

static int64_t total_at(oh_carried_point point) {
    return point.allocated + point.added;
}

static int64_t times(int64_t turns, int64_t bytes) {
    return oh_min(oh_size_mul(turns, bytes), OH_SIZE_LIMIT);
}

static oh_carried_point later(oh_carried_point point, const oh_loop *loop, int64_t turns) {
    point.added = oh_min(point.added + times(turns, loop->rise.peak_step), OH_SIZE_LIMIT);
    return point;
}

/* The recorder has looked at the batches that it skipped, and run the larger ones. */
static bool goes_on_rising(const oh_loop *loop) {
    return loop->rise.cause &&
           (loop->rise.cause != OH_RISE_INPUT || !(loop->over_loader || loop->trains));
}

/* `last_peak` is that of the loop's last turn, and `more` turns would follow it. */
static void look_ahead(forecast *f, const oh_loop *loop, oh_carried_point last_peak, int64_t more) {
    oh_outlook *outlook = &f->outlook;
    if (!f->usable || outlook->gets_full) return;
    const int64_t turns = oh_max(0, f->usable - total_at(last_peak)) / loop->rise.peak_step + 1;
    outlook->gets_full = turns <= more;
    if (!outlook->gets_full && loop != outlook->loop) return;
    outlook->loop = loop;
    outlook->full_step = loop->first_step + loop->turns - 1 + turns;
    outlook->full = later(last_peak, loop, turns);
}

static void reach(forecast *f, oh_carried_point point) {
    if (total_at(point) > total_at(f->outlook.peak)) f->outlook.peak = point;
    f->outlook.most_with_gaps = oh_max(f->outlook.most_with_gaps, total_at(point) + point.added);
}

static void end_loop(forecast *f, const oh_loop *loop, int index) {
    if (!goes_on_rising(loop) || loop->rise.device != f->device) return;
    reach(f, later(f->turn_peak, loop, loop->skipped));
    const bool has_no_known_end = loop->cut && !loop->skipped && oh_rise_is_leak(&loop->rise) &&
                                  !stopped_as_asked(f->recording);
    f->outlook.is_endless |= has_no_known_end;
    look_ahead(f, loop, f->turn_peak, has_no_known_end ? OH_LEAK_HORIZON : loop->skipped);
    const int witness = loop->rise.witness;
    if (witness != OH_NO_INDEX && f->is_freed[witness]) return;
    const int64_t left_behind =
        oh_min(times(loop->skipped, loop->rise.granted), OH_SIZE_LIMIT - f->carried);
    f->carried += left_behind;
    if (witness != OH_NO_INDEX) {
        if (oh_addresses_get(&f->loop_of_witness, (uint64_t)witness) < 0)
            oh_addresses_put(&f->loop_of_witness, (uint64_t)witness, index);
        f->carried_by_loop[oh_addresses_get(&f->loop_of_witness, (uint64_t)witness)] += left_behind;
    }
    if (!oh_rise_is_leak(&loop->rise) || (!loop->trains && loop->skipped)) return;
    f->leaking = loop;
    f->leaking_peak = f->turn_peak;
}

static void follow_block(forecast *f, int index) {
    const oh_event event = f->recording->events.items[index];
    const oh_allocation *block = &f->recording->allocations.items[event.subject];
    if (block->device != f->device) return;
    if (event.type != OH_EVENT_ALLOCATE) {
        f->allocated -= block->granted;
        f->is_freed[event.subject] = true;
        const int loop = oh_addresses_get(&f->loop_of_witness, (uint64_t)event.subject);
        if (loop < 0) return;
        f->carried -= f->carried_by_loop[loop];
        if (f->leaking && f->leaking->rise.witness == event.subject) f->leaking = NULL;
        return;
    }
    f->allocated += block->granted;
    const oh_carried_point point = {.event = index, .allocated = f->allocated, .added = f->carried};
    if (total_at(point) > total_at(f->turn_peak)) f->turn_peak = point;
    reach(f, point);
    /* What an earlier loop would have left can make a later one fail. */
    if (f->usable && f->carried && total_at(point) > f->usable && !f->outlook.gets_full) {
        f->outlook.gets_full = true;
        f->outlook.full = point;
        f->outlook.full_step =
            f->outlook.loop->first_step + f->outlook.loop->turns + f->outlook.loop->skipped;
    }
}

static bool matters_more(const oh_loop *loop, const oh_loop *other) {
    if (!loop->rise.cause) return false;
    if (!other) return true;
    const int64_t whole = times(loop->turns + loop->skipped, loop->rise.bytes);
    const int64_t others = times(other->turns + other->skipped, other->rise.bytes);
    /* A few kept numbers do not hide a cache of gigabytes. */
    if (oh_rise_is_leak(&loop->rise) != oh_rise_is_leak(&other->rise) &&
        oh_min(whole, others) > OH_MIB)
        return oh_rise_is_leak(&loop->rise);
    return whole > others;
}

static bool may_go_on(const oh_recording *recording) {
    return !recording->reached_end && !stopped_as_asked(recording) &&
           recording->ended != OH_ENDED_FINISHED;
}

oh_outlook oh_outlook_of(const oh_recording *recording, const oh_findings *findings,
                         const int64_t *usable) {
    forecast f = {.recording = recording, .outlook = {.full_step = -1}};
    for (int i = 0; i < findings->loop_count; i++)
        if (matters_more(&findings->loops[i], f.outlook.loop)) f.outlook.loop = &findings->loops[i];
    if (!f.outlook.loop) return f.outlook;
    f.device = f.outlook.loop->rise.device;
    f.usable = usable[f.device];
    f.carried_by_loop = oh_alloc((size_t)findings->loop_count, sizeof *f.carried_by_loop);
    f.is_freed = oh_alloc((size_t)recording->allocations.count + 1, sizeof *f.is_freed);
    int loop = 0;
    for (int i = 0; i < recording->events.count; i++) {
        const oh_event event = recording->events.items[i];
        if (event.type == OH_EVENT_ALLOCATE || oh_event_frees(event)) follow_block(&f, i);
        if (event.type != OH_EVENT_MARK) continue;
        if (event.subject == findings->loops[loop].last_mark) {
            end_loop(&f, &findings->loops[loop], loop);
            loop++;
        }
        f.turn_peak = (oh_carried_point){.event = i, .allocated = f.allocated, .added = f.carried};
    }
    if (f.leaking && may_go_on(recording)) {
        f.outlook.is_endless = true;
        look_ahead(&f, f.leaking, f.leaking_peak, oh_max(f.leaking->skipped, OH_LEAK_HORIZON));
    }
    free(f.carried_by_loop);
    free(f.is_freed);
    oh_addresses_free(&f.loop_of_witness);
    return f.outlook;
}
