/* The layouts are those of torch.cuda.memory._snapshot() from PyTorch 1.13 on, and the bare list of
 * segments that torch.cuda.memory_snapshot() gives. */
#include "harness/recording/snapshot/contents.h"

#include <stdlib.h>

#include "harness/recording/granted.h"

enum { MOST_RECORDS = 100 * 1000 * 1000 };

// clang-format off
#define KEYS(KEY)                                                                                  \
    KEY(action) KEY(addr) KEY(address) KEY(blocks) KEY(device) KEY(device_free) KEY(frames)        \
    KEY(history) KEY(is_expandable) KEY(real_size) KEY(requested_size) KEY(segment_pool_id)        \
    KEY(segment_type) KEY(size) KEY(state) KEY(stream) KEY(time_us) KEY(total_size)
// clang-format on

typedef struct {
    oh_pickle *pickle;
    oh_snapshot *snapshot;
    oh_recording *recording;
#define KEY_FIELD(name) oh_value name;
    struct {
        KEYS(KEY_FIELD)
    } key;
    oh_value actions[OH_TRACED_ACTIONS];
    oh_addresses streams;
    int64_t records_left;
    bool expandable, private_pools;
} parser;

static oh_value field(const parser *p, oh_value record, oh_value key) {
    return oh_pickle_get(p->pickle, record, key);
}

static int64_t number(const parser *p, oh_value record, oh_value key, int64_t absent) {
    return oh_pickle_integer(p->pickle, field(p, record, key), absent);
}

static oh_value named(const parser *p, oh_value record, const char *key) {
    return field(p, record, oh_pickle_word(p->pickle, key));
}

static oh_status read_size(const parser *p, oh_value record, oh_value key, int64_t *bytes,
                           oh_error *err) {
    *bytes = number(p, record, key, -1);
    if (*bytes >= 0 && *bytes <= OH_SIZE_LIMIT) return OH_OK;
    return oh_fail(err, OH_INVALID, "its '%s' is missing, or is not a size from 0 to %s",
                   oh_pickle_text(p->pickle, key), oh_size_text(OH_SIZE_LIMIT).text);
}

static oh_status read_stream(parser *p, oh_value record, uint16_t *stream, oh_error *err) {
    const uint64_t handle = (uint64_t)number(p, record, p->key.stream, 0);
    int index = handle ? oh_addresses_get(&p->streams, handle) : 0;
    if (index < 0) {
        index = (int)p->streams.count + 1;
        if (index > UINT16_MAX)
            return oh_fail(err, OH_INVALID, "there are more than %d streams", UINT16_MAX);
        oh_addresses_put(&p->streams, handle, index);
    }
    *stream = (uint16_t)index;
    return OH_OK;
}

/* A pickle can refer to one list many times, and so describe far more than it holds. */
static oh_status read_list(parser *p, oh_value list, oh_values_list *records, oh_error *err) {
    if (list != OH_VALUE_NOTHING && oh_value_type_of(list) != OH_VALUE_LIST)
        return oh_fail(err, OH_INVALID, "something that should be a list is not one");
    *records = oh_pickle_list(p->pickle, list);
    p->records_left -= records->count;
    if (p->records_left >= 0) return OH_OK;
    return oh_fail(err, OH_INVALID, "it repeats its lists, or has more than %s events and blocks",
                   oh_grouped_text(MOST_RECORDS).text);
}

/* Until PyTorch 2.0, a block has no address, and its request is the first of its `history`. */
static oh_status parse_block(parser *p, oh_value record, const oh_span *segment, uint64_t *address,
                             oh_error *err) {
    oh_held_block block = {.address = *address, .stream = segment->stream};
    OH_TRY(read_size(p, record, p->key.size, &block.granted, err));
    *address += (uint64_t)block.granted;
    if (*address - segment->address > (uint64_t)segment->bytes)
        return oh_fail(err, OH_INVALID, "its blocks are larger than it is");
    const char *state = oh_pickle_text(p->pickle, field(p, record, p->key.state));
    if (oh_equal(state, "inactive")) return OH_OK;
    if (!oh_starts_with(state, "active_"))
        return oh_fail(err, OH_INVALID, "a block's 'state' is neither active nor inactive");
    const oh_values_list history = oh_pickle_list(p->pickle, field(p, record, p->key.history));
    const oh_value request = history.count ? history.items[0] : record;
    const int64_t requested =
        number(p, record, p->key.requested_size, number(p, request, p->key.real_size, 0));
    block.bytes = requested > 0 ? oh_min(requested, block.granted) : block.granted;
    block.awaits_stream = !oh_equal(state, "active_allocated");
    block.stack = oh_stacks_read(&p->snapshot->stacks, field(p, request, p->key.frames));
    if (block.stack == OH_EMPTY_STACK) block.stack = OH_NO_STACK;
    *OH_PUSH(p->snapshot->devices[segment->device].end.blocks) = block;
    return OH_OK;
}

static oh_status parse_segment(parser *p, oh_value record, oh_error *err) {
    const int64_t device = number(p, record, p->key.device, 0);
    if (device < 0 || device >= OH_MAX_GPUS)
        return oh_fail(err, OH_INVALID, "its 'device' is not from 0 to %d", OH_MAX_GPUS - 1);
    const char *type = oh_pickle_text(p->pickle, field(p, record, p->key.segment_type));
    oh_span segment = {.address = (uint64_t)number(p, record, p->key.address, 0),
                       .device = (uint8_t)device,
                       .small = oh_equal(type, "small"),
                       .expandable = number(p, record, p->key.is_expandable, 0) != 0};
    OH_TRY(read_size(p, record, p->key.total_size, &segment.bytes, err));
    OH_TRY(read_stream(p, record, &segment.stream, err));
    *OH_PUSH(p->snapshot->devices[device].end.segments) = segment;
    p->expandable |= segment.expandable;
    const oh_values_list pool = oh_pickle_list(p->pickle, field(p, record, p->key.segment_pool_id));
    for (int i = 0; i < pool.count && i < 2; i++)
        p->private_pools |= oh_pickle_integer(p->pickle, pool.items[i], 0) != 0;

    oh_values_list blocks;
    OH_TRY(read_list(p, field(p, record, p->key.blocks), &blocks, err));
    uint64_t address = segment.address;
    for (int i = 0; i < blocks.count; i++)
        OH_TRY(parse_block(p, blocks.items[i], &segment, &address, err));
    return OH_OK;
}

static oh_status skip_event(parser *p, oh_value action, oh_error *err) {
    const char *name = oh_pickle_text(p->pickle, action);
    if (!*name) return oh_fail(err, OH_INVALID, "it has no 'action'");
    if (!oh_equal(name, "snapshot") && p->recording->warnings.lines.count < 3)
        oh_notes_add(&p->recording->warnings,
                     "The snapshot has events of an unknown kind, '%.40s', which were left out.",
                     name);
    return OH_OK;
}

static oh_status parse_event(parser *p, oh_value record, int device, oh_error *err) {
    const oh_value action = field(p, record, p->key.action);
    oh_traced_event event = {.microseconds = number(p, record, p->key.time_us, 0)};
    while (event.action < OH_TRACED_ACTIONS && p->actions[event.action] != action) event.action++;
    if (event.action == OH_TRACED_ACTIONS) return skip_event(p, action, err);
    OH_TRY(read_size(p, record, p->key.size, &event.bytes, err));
    OH_TRY(read_stream(p, record, &event.stream, err));
    const bool refused = event.action == OH_TRACED_OOM;
    const int64_t address = number(p, record, refused ? p->key.device_free : p->key.addr, -1);
    if (address == -1 && !refused) return oh_fail(err, OH_INVALID, "it has no 'addr'");
    event.address = (uint64_t)address;
    if (oh_traced_requests(&event) || oh_traced_releases(&event))
        event.stack = oh_stacks_read(&p->snapshot->stacks, field(p, record, p->key.frames));
    p->expandable |= event.action == OH_TRACED_SEGMENT_MAP;
    *OH_PUSH(p->snapshot->devices[device].history) = event;
    return OH_OK;
}

static oh_status parse_segments(parser *p, oh_value list, oh_error *err) {
    oh_values_list segments;
    OH_TRY(read_list(p, list, &segments, err));
    for (int i = 0; i < segments.count; i++)
        if (parse_segment(p, segments.items[i], err) != OH_OK)
            return oh_wrap(err, OH_INVALID, "segment %d", i);
    return OH_OK;
}

static oh_status parse_histories(parser *p, oh_value list, oh_error *err) {
    oh_values_list devices, events;
    OH_TRY(read_list(p, list, &devices, err));
    for (int device = 0; device < devices.count; device++) {
        OH_TRY(read_list(p, devices.items[device], &events, err));
        if (events.count && device >= OH_MAX_GPUS)
            return oh_fail(err, OH_INVALID, "it has more than %d devices", OH_MAX_GPUS);
        for (int i = 0; i < events.count; i++)
            if (parse_event(p, events.items[i], device, err) != OH_OK)
                return oh_wrap(err, OH_INVALID, "event %d of device %d", i, device);
    }
    return OH_OK;
}

static bool rounds_to_divisions(const parser *p, oh_value settings) {
    const oh_values_list pairs =
        oh_pickle_pairs(p->pickle, named(p, settings, "roundup_power2_divisions"));
    for (int i = 1; i < pairs.count; i += 2)
        if (oh_pickle_integer(p->pickle, pairs.items[i], 0) > 1) return true;
    return false;
}

/* The segments say whether they are expandable: some platforms ignore that setting. */
static void parse_settings(parser *p, oh_value settings) {
    oh_recording *recording = p->recording;
    const int64_t max_split = oh_pickle_integer(p->pickle, named(p, settings, "max_split_size"), 0);
    const oh_pool_options options = {
        .expandable = p->expandable,
        .max_split_bytes = max_split > 0 && max_split <= OH_SIZE_LIMIT ? max_split : 0};
    recording->allocator_settings = oh_pool_options_text(&recording->arena, &options);
    if (rounds_to_divisions(p, settings))
        oh_notes_add(&recording->warnings,
                     "The program set roundup_power2_divisions, which is not modelled: allocated "
                     "bytes, and any prediction, can be too low.");
    if (p->private_pools)
        oh_notes_add(&recording->warnings,
                     "Some memory is in private pools, as for CUDA graphs. A prediction lets other "
                     "tensors use it, and so can be too low.");
}

static oh_status parse(parser *p, oh_error *err) {
    const oh_value root = p->pickle->root;
    const oh_value segments =
        oh_value_type_of(root) == OH_VALUE_LIST ? root : named(p, root, "segments");
    if (segments == OH_VALUE_NOTHING) return oh_fail(err, OH_INVALID, "it has no 'segments'");
    OH_TRY(parse_segments(p, segments, err));
    OH_TRY(parse_histories(p, named(p, root, "device_traces"), err));
    parse_settings(p, named(p, root, "allocator_settings"));
    oh_stacks_finish(&p->snapshot->stacks);
    return OH_OK;
}

oh_status oh_snapshot_parse(oh_pickle *pickle, oh_snapshot *snapshot, oh_recording *recording,
                            oh_error *err) {
    static const char *const actions[] = {
        [OH_TRACED_ALLOC] = "alloc",
        [OH_TRACED_FREE_REQUESTED] = "free_requested",
        [OH_TRACED_FREE_COMPLETED] = "free_completed",
        [OH_TRACED_SEGMENT_ALLOC] = "segment_alloc",
        [OH_TRACED_SEGMENT_FREE] = "segment_free",
        [OH_TRACED_SEGMENT_MAP] = "segment_map",
        [OH_TRACED_SEGMENT_UNMAP] = "segment_unmap",
        [OH_TRACED_OOM] = "oom",
    };
    parser p = {.pickle = pickle,
                .snapshot = snapshot,
                .recording = recording,
                .records_left = oh_min(pickle->item_count, MOST_RECORDS)};
#define FIND_KEY(name) p.key.name = oh_pickle_word(pickle, #name);
    KEYS(FIND_KEY)
    for (int i = 0; i < OH_TRACED_ACTIONS; i++) p.actions[i] = oh_pickle_word(pickle, actions[i]);
    oh_stacks_open(&snapshot->stacks, pickle);
    const oh_status status = parse(&p, err);
    oh_addresses_free(&p.streams);
    if (status == OH_OK) return OH_OK;
    char cause[sizeof err->text];
    memcpy(cause, err->text, sizeof cause);
    return oh_fail(err, status,
                   "the pickle is not a memory snapshot as PyTorch writes it (%s); save one with "
                   "torch.cuda.memory._dump_snapshot()",
                   cause);
}

void oh_device_state_free(oh_device_state *state) {
    free(state->segments.items);
    free(state->blocks.items);
}

void oh_snapshot_free(oh_snapshot *snapshot) {
    for (int i = 0; i < OH_MAX_GPUS; i++) {
        oh_device_state_free(&snapshot->devices[i].end);
        free(snapshot->devices[i].history.items);
    }
    oh_stacks_close(&snapshot->stacks);
}
