/* A recording's memory over time. Events are taken in equal groups, and each group is shown at its
 * highest moment, so the peak is always among the points. */
#include <stdlib.h>

#include "harness/report/document.h"
#include "harness/report/page_data.h"

enum { MOST_POINTS = 1000, MOST_HOLDERS = 4000, MOST_CHANGES = 400000, LONGEST_NAME = 120 };

typedef struct {
    const oh_recording *recording;
    int gpu;
    oh_page_holders holders;
    OH_VECTOR(int) points; /* each is the state after so many events */
    int peak, failure;     /* among the points; `failure` is -1 without one */
} timeline;

/* The request that the event makes or ends on our GPU, with the change in bytes; else NULL. */
static const oh_allocation *subject_of(const timeline *t, int index, int *sign) {
    const oh_event event = t->recording->events.items[index];
    const bool frees = event.type == OH_EVENT_FREE || event.type == OH_EVENT_FREE_LATER;
    int allocation = event.subject;
    if (event.type == OH_EVENT_REFUSE)
        allocation = t->recording->refusals.items[event.subject].allocation;
    else if (event.type != OH_EVENT_ALLOCATE && !frees)
        return NULL;
    *sign = frees ? -1 : event.type == OH_EVENT_ALLOCATE;
    const oh_allocation *block = &t->recording->allocations.items[allocation];
    return block->device == t->gpu ? block : NULL;
}

static bool is_fatal(const timeline *t, int index) {
    const oh_event event = t->recording->events.items[index];
    return event.type == OH_EVENT_REFUSE && !t->recording->refusals.items[event.subject].survived;
}

typedef struct {
    int key;
    int64_t now, most;
} candidate;

static int largest_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->most != b->most ? (a->most < b->most) - (a->most > b->most) : a->key - b->key;
}

static json_t *name_json(const char *name) {
    char start[LONGEST_NAME + 1];
    if (name) snprintf(start, sizeof start, "%s", name);
    return oh_json_text(name ? start : NULL);
}

static json_t *holder_json(const oh_recording *recording, int key) {
    const oh_origin *origin = &recording->origins.items[key / OH_KIND_COUNT];
    return json_pack("{sosososiss}", "type", name_json(origin->type), "module",
                     name_json(origin->module), "file", name_json(origin->file), "line",
                     origin->line, "kind", oh_kind_name((oh_kind)(key % OH_KIND_COUNT)));
}

/* Those that ever hold the most. */
static json_t *choose_holders(timeline *t) {
    const int key_count = t->recording->origins.count * OH_KIND_COUNT;
    candidate *all = oh_alloc(key_count, sizeof *all);
    for (int key = 0; key < key_count; key++) all[key].key = key;
    for (int i = 0, sign; i < t->recording->events.count; i++) {
        const oh_allocation *block = subject_of(t, i, &sign);
        if (!block) continue;
        candidate *holder = &all[oh_page_holder_key(block)];
        holder->now += sign * block->bytes;
        holder->most = is_fatal(t, i) ? INT64_MAX : oh_max(holder->most, holder->now);
    }
    qsort(all, key_count, sizeof *all, largest_first);
    json_t *list = json_pack("[n]");
    t->holders = (oh_page_holders){.index_of = oh_alloc(key_count, sizeof(int)), .count = 1};
    for (int i = 0; i < key_count && i < MOST_HOLDERS && all[i].most; i++) {
        t->holders.index_of[all[i].key] = t->holders.count++;
        json_array_append_new(list, holder_json(t->recording, all[i].key));
    }
    free(all);
    return list;
}

static int group_size(const timeline *t) {
    int moments = 0;
    for (int i = t->recording->prelude, sign; i < t->recording->events.count; i++)
        moments += subject_of(t, i, &sign) != NULL;
    const int64_t points = moments <= MOST_CHANGES
                               ? MOST_POINTS
                               : oh_min(MOST_POINTS, MOST_CHANGES / t->holders.count);
    return (int)oh_ceil_div(moments, points);
}

static void add_point(timeline *t, int event_count) {
    if (!t->points.count || event_count > t->points.items[t->points.count - 1])
        *OH_PUSH(t->points) = event_count;
}

static void choose_points(timeline *t) {
    const int size = group_size(t);
    int64_t now = 0, highest = -1;
    int highest_at = 0, taken = 0;
    add_point(t, t->recording->prelude);
    for (int i = 0, sign; i < t->recording->events.count; i++) {
        const oh_allocation *block = subject_of(t, i, &sign);
        if (!block) continue;
        now += sign * block->bytes;
        if (i < t->recording->prelude) continue;
        if (now > highest) highest = now, highest_at = i + 1;
        if (++taken < size && !is_fatal(t, i)) continue;
        add_point(t, highest_at);
        highest = -1;
        taken = 0;
        if (!is_fatal(t, i)) continue;
        add_point(t, i + 1);
        t->failure = t->points.count - 1;
    }
    add_point(t, highest_at);
}

typedef struct {
    int64_t *held, *told; /* by holder: now, and as of the last point */
    int64_t requested, reserved, step;
    int asker; /* the holder of the last event, if that was a request; else -1 */
} reading;

static void read_event(const timeline *t, int index, reading *now) {
    const oh_event event = t->recording->events.items[index];
    int sign = 0;
    const oh_allocation *block = subject_of(t, index, &sign);
    if (block) {
        const int holder = oh_page_holder_of(&t->holders, block);
        now->held[holder] += sign * block->bytes;
        now->requested += sign * block->bytes;
        now->asker = sign >= 0 && index >= t->recording->prelude ? holder : -1;
    }
    if (event.type == OH_EVENT_MARK)
        now->step =
            oh_size_add(now->step, oh_max(1, t->recording->marks.items[event.subject].leapt));
    if (event.type != OH_EVENT_RESERVE && event.type != OH_EVENT_RELEASE) return;
    const oh_span *span = &t->recording->spans.items[event.subject];
    if (span->device == t->gpu)
        now->reserved += event.type == OH_EVENT_RESERVE ? span->bytes : -span->bytes;
}

/* `changes` has a holder and its new bytes in turn. */
static json_t *point_json(const timeline *t, int event_count, reading *now) {
    json_t *changes = json_array();
    for (int holder = 0; holder < t->holders.count; holder++) {
        if (now->held[holder] == now->told[holder]) continue;
        now->told[holder] = now->held[holder];
        json_array_append_new(changes, json_integer(holder));
        json_array_append_new(changes, json_integer(now->held[holder]));
    }
    return json_pack("{sisIsIsIsiso}", "event", event_count - t->recording->prelude, "step",
                     (json_int_t)now->step, "tensor_bytes", (json_int_t)now->requested,
                     "reserved_bytes", (json_int_t)now->reserved, "asker", now->asker, "changes",
                     changes);
}

static json_t *points_json(timeline *t) {
    json_t *list = json_array();
    reading now = {.held = oh_alloc(t->holders.count, sizeof(int64_t)),
                   .told = oh_alloc(t->holders.count, sizeof(int64_t)),
                   .asker = -1};
    int64_t highest = -1;
    for (int point = 0, event = 0; point < t->points.count; point++) {
        while (event < t->points.items[point]) read_event(t, event++, &now);
        json_array_append_new(list, point_json(t, event, &now));
        if (now.requested > highest) highest = now.requested, t->peak = point;
    }
    free(now.held);
    free(now.told);
    return list;
}

json_t *oh_timeline_json(const oh_recording *recording, int gpu) {
    timeline t = {.recording = recording, .gpu = gpu, .failure = -1};
    json_t *holders = choose_holders(&t);
    choose_points(&t);
    json_t *points = points_json(&t);
    const int shown = t.points.items[t.failure >= 0 ? t.failure : t.peak];
    json_t *result = json_pack("{sisososisiso}", "gpu", gpu, "holders", holders, "points", points,
                               "peak", t.peak, "failure", t.failure, "segments",
                               oh_segments_json(recording, shown, gpu, &t.holders));
    free(t.holders.index_of);
    free(t.points.items);
    return result;
}
