/* Each origin's blocks are counted at the end of each turn. A leak keeps setting records. Warm-up
 * stops doing so, and so does a history of fixed length or a list that is emptied now and then.
 * A cache and larger inputs leave as many blocks as before, but larger ones. */
#include "harness/recording/rise.h"

#include <math.h>
#include <stdlib.h>

#include "harness/recording/meter.h"

enum {
    /* One generation of blocks is normal, and a second can be the previous step's graph. */
    LEAST_RECORDS = 3,
    LEAST_UNEVEN_RECORDS = 6, /* if they come at no fixed interval */
    LEAST_SWELLS = 3,
    SWELLS_BEYOND_CHANCE = 8, /* random sizes rise so often in a row once in 362,880 times */
};

typedef struct {
    int turn;
    int64_t blocks, bytes, granted;
} level;

/* Of one origin; only blocks from the turns that are looked at count. */
typedef struct {
    bool is_known, is_touched;
    oh_kind kind;
    level now, before;           /* `before`: at the end of the last turn that touched it */
    int64_t volume, last_volume; /* bytes requested in a turn */
    int volume_rises, volume_changed_in;

    int records, gap, earlier_gap, widest_gap;
    level second_record, last_record;

    int swells; /* turns in a row, up to `before` */
    level before_swelling;
} tally;

struct oh_rise_finder {
    const oh_recording *recording;
    oh_arena *arena;
    int *event_of_mark;
    tally *tallies;
    OH_VECTOR(int) known, touched; /* origins: in any turn; in this one */
    int *walk_of_block;            /* the walk in which it was allocated and not yet freed */
    int walk;
};

/* One look at some turns, on one device. */
typedef struct {
    int device, first_event, last_event;
    bool only_updates;
    int turns;
    oh_mark_cause cause;
    int64_t allocated, turn_peak, peaks[3]; /* of the last turns, the newest first */
    int last_backward_turn;
} walk;

oh_rise_finder *oh_rise_finder_new(const oh_recording *recording, oh_arena *arena) {
    oh_rise_finder *finder = oh_alloc(1, sizeof *finder);
    *finder = (oh_rise_finder){
        .recording = recording,
        .arena = arena,
        .event_of_mark = oh_alloc((size_t)recording->marks.count + 1, sizeof(int)),
        .tallies = oh_alloc((size_t)recording->origins.count + 1, sizeof(tally)),
        .walk_of_block = oh_alloc((size_t)recording->allocations.count + 1, sizeof(int))};
    for (int i = 0; i < recording->events.count; i++)
        if (recording->events.items[i].type == OH_EVENT_MARK)
            finder->event_of_mark[recording->events.items[i].subject] = i;
    return finder;
}

void oh_rise_finder_free(oh_rise_finder *finder) {
    free(finder->event_of_mark);
    free(finder->tallies);
    free(finder->known.items);
    free(finder->touched.items);
    free(finder->walk_of_block);
    free(finder);
}

static void count_block(oh_rise_finder *finder, walk *w, int index, int64_t sign) {
    const oh_allocation *block = &finder->recording->allocations.items[index];
    if (block->device != w->device) return;
    w->allocated += sign * block->granted;
    w->turn_peak = oh_max(w->turn_peak, w->allocated);
    if (sign < 0 && finder->walk_of_block[index] != finder->walk) return;
    finder->walk_of_block[index] = sign > 0 ? finder->walk : 0;
    tally *t = &finder->tallies[block->origin];
    if (!t->is_known) *OH_PUSH(finder->known) = block->origin;
    if (!t->is_touched) *OH_PUSH(finder->touched) = block->origin;
    t->is_known = t->is_touched = true;
    t->now.blocks += sign;
    t->now.bytes += sign * block->bytes;
    t->now.granted += sign * block->granted;
    if (sign < 0) return;
    t->volume += block->bytes;
    if (block->kind != OH_KIND_WORKSPACE || !t->records) t->kind = block->kind;
    if (finder->recording->origins.items[block->origin].phase == OH_PHASE_BACKWARD)
        w->last_backward_turn = w->turns;
}

static void note_record(tally *t) {
    t->earlier_gap = t->gap;
    t->gap = t->records ? t->now.turn - t->last_record.turn : 0;
    t->widest_gap = (int)oh_max(t->widest_gap, t->gap);
    t->last_record = t->now;
    if (++t->records == 2) t->second_record = t->now;
}

static void close_tally(tally *t, int turn) {
    t->now.turn = turn;
    if (t->now.blocks > t->last_record.blocks) note_record(t);
    const bool follows = t->before.turn == turn - 1;
    if (follows && t->now.blocks == t->before.blocks && t->now.bytes > t->before.bytes) {
        if (!t->swells++) t->before_swelling = t->before;
    } else {
        t->swells = 0;
    }
    t->volume_rises = follows && t->volume > t->last_volume ? t->volume_rises + 1 : 0;
    if (t->volume != t->last_volume) t->volume_changed_in = turn;
    t->last_volume = t->volume;
    t->volume = 0;
    t->before = t->now;
    t->is_touched = false;
}

static void close_turn(oh_rise_finder *finder, walk *w, const oh_mark *mark) {
    if (w->only_updates && mark->cause != OH_MARK_OPTIMIZER) return;
    for (int i = 0; i < finder->touched.count; i++)
        close_tally(&finder->tallies[finder->touched.items[i]], w->turns);
    finder->touched.count = 0;
    memmove(&w->peaks[1], &w->peaks[0], 2 * sizeof *w->peaks);
    w->peaks[0] = w->turn_peak;
    w->turn_peak = w->allocated;
    w->cause = mark->cause;
    w->turns++;
}

static void take_walk(oh_rise_finder *finder, walk *w) {
    for (int i = 0; i < finder->known.count; i++)
        finder->tallies[finder->known.items[i]] = (tally){0};
    finder->known.count = finder->touched.count = 0;
    finder->walk++;
    for (int i = w->first_event; i <= w->last_event; i++) {
        const oh_event event = finder->recording->events.items[i];
        if (event.type == OH_EVENT_ALLOCATE) count_block(finder, w, event.subject, 1);
        if (oh_event_frees(event)) count_block(finder, w, event.subject, -1);
        if (event.type == OH_EVENT_MARK)
            close_turn(finder, w, &finder->recording->marks.items[event.subject]);
    }
}

static bool piles_up(const tally *t, const walk *w) {
    const bool is_even = t->gap == t->earlier_gap;
    if (t->records < (is_even ? LEAST_RECORDS : LEAST_UNEVEN_RECORDS)) return false;
    const int since_record = w->turns - 1 - t->last_record.turn;
    return since_record < (is_even ? t->gap : t->widest_gap) &&
           t->last_record.bytes > t->second_record.bytes;
}

static bool has_lasted(int rises, const walk *w) {
    /* The first turn has nothing to rise from, and the second may differ from it in any way. */
    return rises >= SWELLS_BEYOND_CHANCE || (rises >= LEAST_SWELLS && rises >= w->turns - 2);
}

static bool swells(const tally *t, const walk *w) {
    return t->before.turn == w->turns - 1 && has_lasted(t->swells, w);
}

typedef bool (*tally_test)(const tally *, const walk *);

static int64_t for_each_turn(int64_t difference, const level *from, const level *to) {
    return llround((double)difference / (to->turn - from->turn));
}

static void add_up(oh_rise_finder *finder, const walk *w, tally_test rises, oh_rise *rise) {
    int count = 0;
    for (int i = 0; i < finder->known.count; i++)
        count += rises(&finder->tallies[finder->known.items[i]], w);
    if (!count) return;
    rise->holders.items = oh_arena_alloc(finder->arena, (size_t)count, sizeof(oh_holder));
    for (int i = 0; i < finder->known.count; i++) {
        const int origin = finder->known.items[i];
        const tally *t = &finder->tallies[origin];
        if (!rises(t, w)) continue;
        const level *from = rises == piles_up ? &t->second_record : &t->before_swelling;
        const level *to = rises == piles_up ? &t->last_record : &t->before;
        const int64_t bytes = oh_max(1, for_each_turn(to->bytes - from->bytes, from, to));
        rise->bytes += bytes;
        rise->granted += oh_max(bytes, for_each_turn(to->granted - from->granted, from, to));
        rise->holders.items[rise->holders.count++] = (oh_holder){
            .site = oh_origin_site(&finder->recording->origins.items[origin], finder->arena),
            .kind = t->kind,
            .bytes = bytes,
            .count = (int)for_each_turn(to->blocks - from->blocks, from, to)};
    }
    oh_holders_merge(&rise->holders);
}

/* Sets the witness and the newest tensor, and gives the flags of all origins that rise. */
static unsigned look_at_blocks(oh_rise_finder *finder, const walk *w, tally_test rises,
                               oh_rise *rise) {
    const oh_recording *recording = finder->recording;
    const oh_origin *newest = NULL;
    unsigned flags = 0;
    for (int i = w->last_event; i >= w->first_event; i--) {
        const oh_event event = recording->events.items[i];
        if (event.type != OH_EVENT_ALLOCATE || finder->walk_of_block[event.subject] != finder->walk)
            continue;
        const oh_allocation *block = &recording->allocations.items[event.subject];
        if (!rises(&finder->tallies[block->origin], w)) continue;
        if (!newest) newest = &recording->origins.items[block->origin];
        flags |= recording->origins.items[block->origin].flags;
        rise->witness = event.subject;
    }
    rise->last_made = newest ? oh_origin_site(newest, finder->arena) : rise->holders.items[0].site;
    return flags;
}

typedef struct {
    int operators, changed; /* of the forward pass, in the last turn */
    bool one_reads_more;    /* in every turn: it takes in what the turns before have left */
} forward_sizes;

static forward_sizes compare_sizes(const oh_rise_finder *finder, const walk *w) {
    forward_sizes sizes = {0};
    for (int i = 0; i < finder->known.count; i++) {
        const tally *t = &finder->tallies[finder->known.items[i]];
        const oh_phase phase = finder->recording->origins.items[finder->known.items[i]].phase;
        if (t->before.turn != w->turns - 1 || phase == OH_PHASE_BACKWARD ||
            phase == OH_PHASE_UPDATE)
            continue;
        sizes.operators++;
        sizes.changed += t->volume_changed_in == w->turns - 1;
        sizes.one_reads_more |= has_lasted(t->volume_rises, w);
    }
    return sizes;
}

static oh_rise_cause cause_of_pile(const walk *w, unsigned flags, forward_sizes sizes) {
    const bool has_backward =
        w->last_backward_turn >= w->turns - 1 || w->cause == OH_MARK_OPTIMIZER;
    if (flags & OH_ORIGIN_ON_CTX) return OH_RISE_CTX;
    if (flags & (OH_ORIGIN_GRAD | OH_ORIGIN_KEPT_WITH_GRAPH))
        return has_backward ? OH_RISE_GRAPH : OH_RISE_NO_GRAD;
    const bool generates = w->cause == OH_MARK_FORWARD && !has_backward && sizes.one_reads_more;
    return generates ? OH_RISE_CACHE : OH_RISE_TENSORS;
}

static oh_rise_cause cause_of_swelling(const walk *w, const oh_rise *rise, forward_sizes sizes) {
    if (4 * sizes.changed > 3 * sizes.operators) return OH_RISE_INPUT;
    return w->cause == OH_MARK_FORWARD || rise->holders.items[0].site.module ? OH_RISE_CACHE
                                                                             : OH_RISE_GATHERED;
}

static oh_rise rise_on_device(oh_rise_finder *finder, walk w) {
    take_walk(finder, &w);
    oh_rise piled = {.device = w.device, .witness = OH_NO_INDEX}, swollen = piled;
    add_up(finder, &w, piles_up, &piled);
    add_up(finder, &w, swells, &swollen);
    const forward_sizes sizes = compare_sizes(finder, &w);
    if (piled.holders.count) {
        piled.cause = cause_of_pile(&w, look_at_blocks(finder, &w, piles_up, &piled), sizes);
        piled.peak_step = piled.granted;
    }
    if (swollen.holders.count) {
        look_at_blocks(finder, &w, swells, &swollen);
        swollen.cause = cause_of_swelling(&w, &swollen, sizes);
    }
    const bool pile_leads =
        piled.bytes >= swollen.bytes || (oh_rise_is_leak(&piled) && swollen.cause == OH_RISE_INPUT);
    oh_rise rise = pile_leads ? piled : swollen;
    /* A tensor that is replaced by a longer one exists twice for a moment. */
    if (!pile_leads || rise.cause == OH_RISE_CACHE)
        rise.peak_step = oh_max(piled.granted + swollen.granted, (w.peaks[0] - w.peaks[2]) / 2);
    return rise;
}

oh_rise oh_rise_find(oh_rise_finder *finder, int first_mark, int last_mark, bool only_updates) {
    const oh_recording *recording = finder->recording;
    oh_rise most = {.witness = OH_NO_INDEX};
    /* Without an update, a turn ends where the next calls the model. So the last one lacks the next
     * one's input, and has whatever follows the loop. */
    if (recording->marks.items[last_mark].cause != OH_MARK_OPTIMIZER &&
        last_mark - first_mark > LEAST_RECORDS)
        last_mark--;
    /* The latest stretch without a leap that is long enough. */
    int from = last_mark + 1, to = last_mark;
    while (from > first_mark) {
        if (!recording->marks.items[--from].leapt) continue;
        if (to - from > LEAST_RECORDS) {
            from++;
            break;
        }
        to = from - 1;
    }
    if (to - from + 1 < LEAST_RECORDS) return most;
    for (int device = 0; device < recording->device_count; device++) {
        const walk w = {.device = device,
                        .first_event =
                            from ? finder->event_of_mark[from - 1] + 1 : recording->prelude,
                        .last_event = finder->event_of_mark[to],
                        .only_updates = only_updates,
                        .last_backward_turn = OH_NO_INDEX};
        const oh_rise rise = rise_on_device(finder, w);
        if (rise.bytes > most.bytes) most = rise;
    }
    return most;
}
