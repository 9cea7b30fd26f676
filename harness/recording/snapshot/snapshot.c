#include "harness/recording/snapshot/snapshot.h"

#include <stdlib.h>

#include "harness/recording/granted.h"
#include "harness/recording/snapshot/contents.h"
#include "harness/recording/snapshot/steps.h"

#define HEAD_BYTES (64 * OH_KIB)
/* Keeps every sum over a recording far from overflow. */
#define MOST_HELD (INT64_C(1) << 56)

/* With its length before it, in one byte or in four. */
static bool head_has_string(const oh_file *file, const char *word) {
    const size_t head = (size_t)oh_min((int64_t)file->length, HEAD_BYTES), length = strlen(word);
    char counted[32] = {(char)length};
    for (size_t count_bytes = 1; count_bytes <= 4; count_bytes += 3) {
        memset(counted + 1, 0, 3);
        memcpy(counted + count_bytes, word, length + 1);
        if (memmem(file->bytes, head, counted, count_bytes + length)) return true;
    }
    return false;
}

bool oh_is_snapshot(const oh_file *file) {
    if (file->length < 2 || file->bytes[0] != 0x80 || file->bytes[1] < 2) return false;
    return head_has_string(file, "segments") || head_has_string(file, "device_traces") ||
           head_has_string(file, "segment_type");
}

typedef struct {
    oh_addresses in_use, awaited; /* allocations by address */
    int next;                     /* in its history */
    int releases_end;             /* of the last run of segments that were given back */
    int64_t requested, reserved;
} device_cursor;

typedef struct {
    oh_snapshot *snapshot;
    oh_recording *recording;
    device_cursor devices[OH_MAX_GPUS];
    oh_steps steps;
    bool finds_steps;
    int backward_call;  /* the stack of the user's last call of backward() */
    int surprises;      /* events that the others, or the final state, contradict */
    int since_last_oom; /* requests that its device went on to grant */
} converter;

/* A guess from the stage alone. */
static oh_kind kind_of(oh_activity activity) {
    static const oh_kind kinds[] = {[OH_DOING_ANYTHING] = OH_KIND_OTHER,
                                    [OH_DOING_SETUP] = OH_KIND_PARAMETER,
                                    [OH_DOING_MODULE] = OH_KIND_ACTIVATION,
                                    [OH_DOING_UPDATE] = OH_KIND_OPTIMIZER,
                                    [OH_DOING_BACKWARD] = OH_KIND_GRADIENT};
    return kinds[activity];
}

static oh_allocation allocation_of(converter *c, const oh_held_block *block, int device) {
    oh_stacks *stacks = &c->snapshot->stacks;
    return (oh_allocation){.bytes = block->bytes,
                           .granted = block->granted,
                           .address = block->address,
                           .origin = oh_stacks_origin(stacks, block->stack, c->recording),
                           .form = OH_NO_INDEX,
                           .stream = block->stream,
                           .device = (uint8_t)device,
                           .kind = (uint8_t)kind_of(stacks->stacks.items[block->stack].activity)};
}

/* The allocation that the table had there, or OH_NO_INDEX. */
static int take_out(oh_addresses *table, uint64_t address) {
    const int allocation = oh_addresses_get(table, address);
    if (allocation >= 0) oh_addresses_put(table, address, OH_NO_INDEX);
    return allocation;
}

static bool free_block(converter *c, int device, uint64_t address, oh_event_type how) {
    device_cursor *cursor = &c->devices[device];
    const int allocation = take_out(&cursor->in_use, address);
    if (allocation < 0) return false;
    cursor->requested -= c->recording->allocations.items[allocation].bytes;
    oh_recording_event(c->recording, how, allocation);
    if (how == OH_EVENT_FREE_LATER) oh_addresses_put(&cursor->awaited, address, allocation);
    return true;
}

static bool complete_free(converter *c, int device, uint64_t address) {
    const int allocation = take_out(&c->devices[device].awaited, address);
    if (allocation < 0) return free_block(c, device, address, OH_EVENT_FREE);
    oh_recording_event(c->recording, OH_EVENT_REUSABLE, allocation);
    return true;
}

static void allocate(converter *c, int device, const oh_held_block *block) {
    device_cursor *cursor = &c->devices[device];
    c->surprises += free_block(c, device, block->address, OH_EVENT_FREE);
    complete_free(c, device, block->address);
    const oh_allocation allocation = allocation_of(c, block, device);
    oh_addresses_put(&cursor->in_use, block->address,
                     oh_recording_allocate(c->recording, &allocation));
    cursor->requested += block->bytes;
    if (block->awaits_stream) free_block(c, device, block->address, OH_EVENT_FREE_LATER);
}

static void change_segments(converter *c, oh_event_type type, const oh_span *span) {
    int64_t *reserved = &c->devices[span->device].reserved;
    if (type == OH_EVENT_RELEASE && span->bytes > *reserved) {
        c->surprises++;
        return;
    }
    *reserved += type == OH_EVENT_RESERVE ? span->bytes : -span->bytes;
    oh_recording_span(c->recording, type, span);
}

static oh_status check_totals(const converter *c, int device, oh_error *err) {
    if (c->devices[device].requested < MOST_HELD && c->devices[device].reserved < MOST_HELD)
        return OH_OK;
    return oh_fail(
        err, OH_INVALID,
        "its sizes add up to far more than any GPU has, so it is damaged; save it again");
}

static oh_status add_start(converter *c, int device, oh_error *err) {
    oh_device_state start = oh_snapshot_start(&c->snapshot->devices[device], device);
    oh_status status = OH_OK;
    for (int i = 0; i < start.segments.count && status == OH_OK; i++) {
        change_segments(c, OH_EVENT_RESERVE, &start.segments.items[i]);
        status = check_totals(c, device, err);
    }
    /* Those that are already freed come first, so that they add to no peak. */
    for (int awaits = 1; awaits >= 0; awaits--)
        for (int i = 0; i < start.blocks.count && status == OH_OK; i++) {
            if (start.blocks.items[i].awaits_stream == awaits)
                allocate(c, device, &start.blocks.items[i]);
            status = check_totals(c, device, err);
        }
    oh_device_state_free(&start);
    return status;
}

/* Autograd's thread has no frame of the user's, and a failure should have a line. */
static int at_backward_call(converter *c, int origin_index) {
    const int call = oh_stacks_origin(&c->snapshot->stacks, c->backward_call, c->recording);
    oh_origin origin = c->recording->origins.items[origin_index];
    origin.file = c->recording->origins.items[call].file;
    origin.line = c->recording->origins.items[call].line;
    return oh_recording_origin(c->recording, &origin);
}

static void add_request(converter *c, int device, const oh_traced_event *event) {
    oh_recording *recording = c->recording;
    const oh_stack *stack = &c->snapshot->stacks.stacks.items[event->stack];
    if (c->finds_steps) oh_steps_follow(&c->steps, stack, recording);
    if (stack->activity == OH_DOING_BACKWARD && stack->origin.file) c->backward_call = event->stack;
    oh_held_block block = {.bytes = event->bytes, .stack = event->stack, .stream = event->stream};
    oh_refusal *last = recording->refusals.count
                           ? &recording->refusals.items[recording->refusals.count - 1]
                           : NULL;
    if (event->action == OH_TRACED_ALLOC) {
        c->since_last_oom +=
            last && recording->allocations.items[last->allocation].device == device;
        block.address = event->address;
        allocate(c, device, &block);
        return;
    }
    if (last) last->survived = true;
    oh_allocation request = allocation_of(c, &block, device);
    if (stack->activity == OH_DOING_BACKWARD) request.origin = at_backward_call(c, request.origin);
    oh_recording_refuse(recording, &request)->device_free =
        event->address <= OH_SIZE_LIMIT ? (int64_t)event->address : -1;
    c->since_last_oom = 0;
}

static void add_free_request(converter *c, int device, uint64_t address) {
    const oh_snapshot_device *source = &c->snapshot->devices[device];
    int *next = &c->devices[device].next;
    const bool at_once = *next < source->history.count &&
                         source->history.items[*next].action == OH_TRACED_FREE_COMPLETED &&
                         source->history.items[*next].address == address;
    *next += at_once;
    c->surprises += !free_block(c, device, address, at_once ? OH_EVENT_FREE : OH_EVENT_FREE_LATER);
}

/* Segments that are given back for a request have that request's stack. Others go because the
 * program calls empty_cache(), which it would do on any card. */
static void find_cause_of_release(converter *c, int device, const oh_traced_event *release) {
    const oh_snapshot_device *source = &c->snapshot->devices[device];
    device_cursor *cursor = &c->devices[device];
    if (cursor->next <= cursor->releases_end) return;
    const oh_traced_event *after = release, *end = source->history.items + source->history.count;
    while (after < end && oh_traced_releases(after)) after++;
    cursor->releases_end = (int)(after - source->history.items);
    while (after < end && !oh_traced_requests(after) && !oh_traced_releases(after)) after++;
    if (after < end && oh_traced_requests(after) && after->stack == release->stack)
        c->recording->counted[device].retries++;
    else
        oh_recording_event(c->recording, OH_EVENT_EMPTY_CACHE, 0);
}

static void add_next_event(converter *c, int device) {
    const oh_traced_event *event =
        &c->snapshot->devices[device].history.items[c->devices[device].next++];
    if (oh_traced_requests(event)) {
        add_request(c, device, event);
    } else if (event->action == OH_TRACED_FREE_REQUESTED) {
        add_free_request(c, device, event->address);
    } else if (event->action == OH_TRACED_FREE_COMPLETED) {
        c->surprises += !complete_free(c, device, event->address);
    } else {
        if (oh_traced_releases(event)) find_cause_of_release(c, device, event);
        const oh_span span = oh_traced_span(event, device);
        change_segments(c, oh_traced_releases(event) ? OH_EVENT_RELEASE : OH_EVENT_RESERVE, &span);
    }
}

/* Of the first `count` devices, the one whose next event came first; -1 if none has one. */
static int earliest_device(const converter *c, int count) {
    int earliest = -1;
    int64_t earliest_time = 0;
    for (int device = 0; device < count; device++) {
        const oh_snapshot_device *source = &c->snapshot->devices[device];
        if (c->devices[device].next == source->history.count) continue;
        const int64_t time = source->history.items[c->devices[device].next].microseconds;
        if (earliest >= 0 && time >= earliest_time) continue;
        earliest = device;
        earliest_time = time;
    }
    return earliest;
}

static oh_status add_histories(converter *c, oh_error *err) {
    int count = 0, traced = 0;
    bool has_times = true;
    for (int device = 0; device < OH_MAX_GPUS; device++) {
        const oh_snapshot_device *source = &c->snapshot->devices[device];
        if (!source->history.count) continue;
        count = device + 1;
        traced++;
        has_times &= source->history.items[0].microseconds != 0;
        for (int i = 0; i < source->history.count; i++)
            oh_steps_foresee(&c->steps,
                             &c->snapshot->stacks.stacks.items[source->history.items[i].stack]);
    }
    c->finds_steps = traced == 1 || has_times;
    for (int device; (device = earliest_device(c, count)) >= 0;) {
        add_next_event(c, device);
        OH_TRY(check_totals(c, device, err));
    }
    oh_steps_finish(&c->steps, c->recording);
    return OH_OK;
}

/* The final state has the true size of each block that is left, and checks all that we did. */
static void compare_with_end(converter *c, int device) {
    const oh_device_state *end = &c->snapshot->devices[device].end;
    device_cursor left = c->devices[device];
    for (int i = 0; i < end->segments.count; i++)
        left.reserved = oh_max(left.reserved - end->segments.items[i].bytes, -1);
    for (int i = 0; i < end->blocks.count; i++) {
        const oh_held_block *block = &end->blocks.items[i];
        if (block->awaits_stream) continue;
        const int index = take_out(&c->devices[device].in_use, block->address);
        oh_allocation *allocation = index < 0 ? NULL : &c->recording->allocations.items[index];
        if (allocation && allocation->bytes <= block->granted) {
            allocation->granted = block->granted;
            left.requested -= allocation->bytes;
        } else {
            c->surprises++;
        }
    }
    c->surprises += (left.requested != 0) + (left.reserved != 0);
}

static void add_notes(const converter *c) {
    oh_recording *recording = c->recording;
    int requests = 0;
    for (int i = recording->prelude; i < recording->events.count; i++)
        requests += recording->events.items[i].type == OH_EVENT_ALLOCATE;
    if (!requests)
        oh_notes_add(&recording->warnings,
                     "The snapshot has no history of requests, so this is the memory in use when "
                     "it was taken, and the peak may have been higher. Call "
                     "torch.cuda.memory._record_memory_history() as the program starts.");
    else if (recording->prelude)
        oh_notes_add(&recording->assumptions,
                     "The history begins with memory already in use; a peak before that is not "
                     "seen, and some blocks have no line.");
    if (c->snapshot->stacks.frames.count)
        oh_notes_add(&recording->assumptions,
                     "A snapshot names no tensors: kinds and phases are guessed from the stacks.");
    if (c->since_last_oom)
        oh_notes_add(&recording->warnings,
                     "The program went on after the failed request, so it may have caught the "
                     "error; PyTorch itself does when a cuDNN workspace does not fit.");
    if (c->surprises)
        oh_notes_add(&recording->warnings,
                     "The snapshot's history does not agree with its final state, as when "
                     "recording is paused or skips actions; the peak may be wrong.");
}

static oh_status convert(converter *c, oh_error *err) {
    oh_recording *recording = c->recording;
    for (int device = 0; device < OH_MAX_GPUS; device++) OH_TRY(add_start(c, device, err));
    recording->prelude = recording->events.count;
    OH_TRY(add_histories(c, err));
    if (!recording->device_count)
        return oh_fail(err, OH_INVALID,
                       "the snapshot is empty; take it while the program holds GPU memory, and "
                       "not with backend:cudaMallocAsync");
    for (int device = 0; device < OH_MAX_GPUS; device++) compare_with_end(c, device);
    oh_recording_grant(recording);
    add_notes(c);
    recording->measured = recording->is_snapshot = true;
    recording->ended = recording->refusals.count ? OH_ENDED_OOM : OH_ENDED_UNKNOWN;
    return OH_OK;
}

oh_status oh_snapshot_read(const oh_file *file, oh_recording *recording, oh_error *err) {
    oh_pickle pickle = {0};
    oh_snapshot snapshot = {0};
    converter c = {.snapshot = &snapshot, .recording = recording};
    oh_status status = oh_pickle_read(file, &pickle, err);
    if (status == OH_OK) status = oh_snapshot_parse(&pickle, &snapshot, recording, err);
    if (status == OH_OK) status = convert(&c, err);
    for (int device = 0; device < OH_MAX_GPUS; device++) {
        oh_addresses_free(&c.devices[device].in_use);
        oh_addresses_free(&c.devices[device].awaited);
    }
    oh_snapshot_free(&snapshot);
    oh_pickle_free(&pickle);
    return status;
}
