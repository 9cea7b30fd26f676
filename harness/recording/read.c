/* Every index and size in the file is checked before it is used. */
#include <stdlib.h>

#include "harness/recording/granted.h"
#include "harness/recording/private.h"
#include "harness/recording/stored.h"
#include "recording.pb-c.h"

enum {
    LONGEST_TEXT = 4096,
    MOST_SENTENCES = 200,
    MOST_SITES = 1000000,
};
#define LARGE_PAGE (20 * OH_MIB) /* of an expandable segment; the small pool's is 2 MiB */
#define SMALL_SEGMENT (2 * OH_MIB)
#define MOST_TURNS (INT64_C(1) << 40)

typedef enum { UNBORN, ALIVE, DROPPED, FREED } life;

typedef struct {
    const Ophunt__Recording *message;
    oh_recording *recording;
    const char *fault; /* the first; what is read after it has harmless values */
    int *form_of_layout;
    int *allocation_of_block;
    uint8_t *life_of_block;
    int64_t reserved[OH_MAX_GPUS];
    size_t next_step; /* its entry */
    int64_t next_number;
} reader;

static bool holds(reader *r, bool condition, const char *fault) {
    if (!condition && !r->fault) r->fault = fault;
    return condition;
}

static bool is_within(reader *r, size_t index, size_t count) {
    return holds(r, index < count, "an index is out of its table");
}

static int64_t size_of(reader *r, uint64_t bytes) {
    return holds(r, bytes <= OH_SIZE_LIMIT, "a size is above 64 TiB") ? (int64_t)bytes : 0;
}

static const char *text_of(reader *r, const char *text) {
    return *text && holds(r, strnlen(text, LONGEST_TEXT) < LONGEST_TEXT, "a text is too long")
               ? text
               : NULL;
}

static const char *string_at(reader *r, uint32_t index) {
    if (!index || !is_within(r, index, r->message->n_strings)) return NULL;
    return text_of(r, r->message->strings[index]);
}

static const char *file_at(reader *r, uint32_t index) {
    return oh_public_path(string_at(r, index));
}

static int line_of(uint32_t line) {
    return (int)oh_min(line, INT32_MAX);
}

/* Entry 0 of a table is there even if the table is empty. */
static int origin_at(reader *r, uint32_t site) {
    return is_within(r, site, (size_t)r->recording->origins.count) ? (int)site : 0;
}

static int form_at(reader *r, uint32_t layout) {
    return r->form_of_layout[layout && is_within(r, layout, r->message->n_layouts) ? layout : 0];
}

static void flag_sites(reader *r, const uint32_t *sites, size_t count, unsigned flag) {
    for (size_t i = 0; i < count; i++)
        r->recording->origins.items[origin_at(r, sites[i])].flags |= flag;
}

static oh_phase phase_of(Ophunt__Site__Phase phase) {
    switch (phase) {
    case OPHUNT__SITE__PHASE__SETUP: return OH_PHASE_SETUP;
    case OPHUNT__SITE__PHASE__FORWARD: return OH_PHASE_FORWARD;
    case OPHUNT__SITE__PHASE__BACKWARD: return OH_PHASE_BACKWARD;
    case OPHUNT__SITE__PHASE__UPDATE: return OH_PHASE_UPDATE;
    default: return OH_PHASE_UNKNOWN;
    }
}

/* Sites are distinct already, and their strings live in the recording's arena. */
static void read_sites(reader *r) {
    const Ophunt__Recording *m = r->message;
    oh_recording *recording = r->recording;
    *OH_PUSH(recording->origins) = (oh_origin){.phase = OH_PHASE_UNKNOWN};
    if (!holds(r, m->n_sites <= MOST_SITES, "it has over a million sites")) return;
    for (size_t i = 1; i < m->n_sites; i++) {
        const Ophunt__Site *site = m->sites[i];
        *OH_PUSH(recording->origins) = (oh_origin){
            .type = string_at(r, site->op),
            .module = string_at(r, site->module),
            .file = file_at(r, site->file),
            .line = line_of(site->line),
            .phase = phase_of(site->phase),
            .flags = (site->with_grad ? OH_ORIGIN_GRAD : 0) | (site->in_eval ? OH_ORIGIN_EVAL : 0) |
                     (site->custom_function ? OH_ORIGIN_FUNCTION : 0)};
    }
    const Ophunt__Facts *facts = m->facts;
    if (!facts) return;
    flag_sites(r, facts->stored_on_ctx, facts->n_stored_on_ctx, OH_ORIGIN_ON_CTX);
    flag_sites(r, facts->kept_with_graph, facts->n_kept_with_graph, OH_ORIGIN_KEPT_WITH_GRAPH);
}

static void read_layouts(reader *r) {
    r->form_of_layout[0] = OH_NO_INDEX;
    for (size_t i = 1; i < r->message->n_layouts; i++) {
        const Ophunt__Layout *layout = r->message->layouts[i];
        r->form_of_layout[i] = OH_NO_INDEX;
        if (layout->n_shape > OH_MAX_RANK) continue; /* PyTorch allows more; it is only a label */
        oh_form form = {string_at(r, layout->dtype), {.rank = (int)layout->n_shape}};
        for (int axis = 0; axis < form.shape.rank; axis++)
            form.shape.dim[axis] = oh_max(0, layout->shape[axis]);
        r->form_of_layout[i] = r->recording->forms.count;
        *OH_PUSH(r->recording->forms) = form;
    }
}

typedef struct {
    uint8_t device;
    uint16_t stream;
} place;

static place place_at(reader *r, uint32_t index) {
    if (!is_within(r, index, r->message->n_places)) return (place){0};
    const Ophunt__Place *stored = r->message->places[index];
    if (!holds(r, stored->gpu < OH_MAX_GPUS, "it has more than 64 GPUs")) return (place){0};
    return (place){(uint8_t)stored->gpu, (uint16_t)oh_min(stored->stream, UINT16_MAX)};
}

static oh_kind kind_of(uint32_t kind) {
    switch (kind) {
    case OPHUNT__BLOCKS__KIND__PARAMETER:
    case OPHUNT__BLOCKS__KIND__BUFFER: return OH_KIND_PARAMETER;
    case OPHUNT__BLOCKS__KIND__GRADIENT: return OH_KIND_GRADIENT;
    case OPHUNT__BLOCKS__KIND__OPTIMIZER_STATE: return OH_KIND_OPTIMIZER;
    case OPHUNT__BLOCKS__KIND__INPUT: return OH_KIND_INPUT;
    case OPHUNT__BLOCKS__KIND__ACTIVATION: return OH_KIND_ACTIVATION;
    case OPHUNT__BLOCKS__KIND__TEMPORARY: return OH_KIND_SCRATCH;
    case OPHUNT__BLOCKS__KIND__WORKSPACE: return OH_KIND_WORKSPACE;
    default: return OH_KIND_OTHER;
    }
}

static size_t block_count(const Ophunt__Recording *m) {
    return m->blocks ? m->blocks->n_addresses : 0;
}

static void allocate(reader *r, uint32_t block) {
    const Ophunt__Blocks *b = r->message->blocks;
    if (!holds(r, r->life_of_block[block] == UNBORN, "a block is allocated twice")) return;
    const place at = place_at(r, b->places[block]);
    const int64_t bytes = size_of(r, b->requested_bytes[block]);
    const oh_allocation allocation = {
        .bytes = bytes,
        .granted = b->n_granted_bytes ? oh_max(bytes, size_of(r, b->granted_bytes[block])) : 0,
        .address = b->addresses[block],
        .origin = origin_at(r, b->sites[block]),
        .form = form_at(r, b->layouts[block]),
        .call = (int)(b->calls[block] & INT32_MAX),
        .stream = at.stream,
        .device = at.device,
        .kind = (uint8_t)kind_of(b->kinds.data[block])};
    r->allocation_of_block[block] = oh_recording_allocate(r->recording, &allocation);
    r->life_of_block[block] = ALIVE;
}

static void release(reader *r, uint32_t block, life next) {
    const life now = r->life_of_block[block];
    if (!holds(r, now != UNBORN && now < next, "a block is freed that is not allocated")) return;
    const oh_event_type type = next == DROPPED  ? OH_EVENT_FREE_LATER
                               : now == DROPPED ? OH_EVENT_REUSABLE
                                                : OH_EVENT_FREE;
    oh_recording_event(r->recording, type, r->allocation_of_block[block]);
    r->life_of_block[block] = (uint8_t)next;
}

static void move_segment(reader *r, oh_event_type type, uint32_t index) {
    const Ophunt__Segments *s = r->message->segments;
    if (!is_within(r, index, s ? s->n_addresses : 0) || !s) return;
    const place at = place_at(r, s->places[index]);
    oh_span span = {.address = s->addresses[index],
                    .bytes = size_of(r, s->sizes[index]),
                    .stream = at.stream,
                    .device = at.device,
                    .expandable = s->expandable.data[index] != 0};
    span.small = span.expandable ? span.bytes % LARGE_PAGE != 0 : span.bytes == SMALL_SEGMENT;
    int64_t *reserved = &r->reserved[at.device];
    *reserved += type == OH_EVENT_RESERVE ? span.bytes : -span.bytes;
    holds(r, *reserved >= 0, "more is given back than was taken");
    holds(r, *reserved <= 64 * OH_SIZE_LIMIT, "its sizes overflow");
    oh_recording_span(r->recording, type, &span);
}

static void refuse(reader *r, uint32_t index) {
    if (!is_within(r, index, r->message->n_failures)) return;
    const Ophunt__Failure *failure = r->message->failures[index];
    const place at = place_at(r, failure->place);
    /* An absurd request is what a refusal can be about. */
    const int64_t bytes = failure->requested_bytes < OH_SIZE_LIMIT
                              ? (int64_t)failure->requested_bytes
                              : OH_SIZE_LIMIT;
    const oh_allocation request = {.bytes = bytes,
                                   .granted = bytes,
                                   .origin = origin_at(r, failure->site),
                                   .form = OH_NO_INDEX,
                                   .stream = at.stream,
                                   .device = at.device,
                                   .kind = (uint8_t)kind_of(failure->kind)};
    oh_refusal *refusal = oh_recording_refuse(r->recording, &request);
    refusal->survived = failure->survived;
    if (!failure->free_is_unknown) refusal->device_free = size_of(r, failure->free_bytes);
}

static oh_mark mark_of_loop(reader *r, size_t index) {
    const Ophunt__Loop *loop = r->message->loops[index];
    const oh_origin *caller = &r->recording->origins.items[origin_at(r, loop->site)];
    return (oh_mark){.cause = loop->over_loader ? OH_MARK_BATCH : OH_MARK_FORWARD,
                     .loop = (int)index,
                     .caller = {caller->file, caller->line}};
}

static void end_step(reader *r, uint32_t index) {
    if (!is_within(r, index, r->message->n_steps)) return;
    const Ophunt__Step *step = r->message->steps[index];
    if (!is_within(r, step->loop, r->message->n_loops)) return;
    oh_mark mark = mark_of_loop(r, step->loop);
    if (step->updates) mark.cause = OH_MARK_OPTIMIZER;
    oh_recording_mark(r->recording, &mark);
    r->next_step = (size_t)index + 1;
    r->next_number = oh_max(r->next_number, (int64_t)step->number + 1);
}

/* The steps of a leap have no entries; their number shows in the next entry's. The last step of a
 * loop always has one, so they are of that entry's loop. */
static void land(reader *r) {
    const Ophunt__Recording *m = r->message;
    const bool has_next = r->next_step < m->n_steps;
    if (!has_next && !(r->next_step && m->outcome)) return;
    const Ophunt__Step *step = m->steps[has_next ? r->next_step : r->next_step - 1];
    const int64_t until = has_next ? step->number : m->outcome->steps;
    if (until <= r->next_number || !is_within(r, step->loop, m->n_loops)) return;
    oh_mark mark = mark_of_loop(r, step->loop);
    mark.leapt = until - r->next_number;
    r->next_number = until;
    oh_recording_mark(r->recording, &mark);
}

static void read_event(reader *r, uint8_t action, uint32_t subject) {
    const size_t blocks = block_count(r->message);
    switch (action) {
    case OPHUNT__EVENTS__ACTION__ALLOCATE:
        if (is_within(r, subject, blocks)) allocate(r, subject);
        break;
    case OPHUNT__EVENTS__ACTION__FREE:
    case OPHUNT__EVENTS__ACTION__DROP:
        if (is_within(r, subject, blocks))
            release(r, subject, action == OPHUNT__EVENTS__ACTION__DROP ? DROPPED : FREED);
        break;
    case OPHUNT__EVENTS__ACTION__TAKE: move_segment(r, OH_EVENT_RESERVE, subject); break;
    case OPHUNT__EVENTS__ACTION__GIVE_BACK: move_segment(r, OH_EVENT_RELEASE, subject); break;
    case OPHUNT__EVENTS__ACTION__EMPTY_CACHE:
        oh_recording_event(r->recording, OH_EVENT_EMPTY_CACHE, 0);
        break;
    case OPHUNT__EVENTS__ACTION__FAIL: refuse(r, subject); break;
    case OPHUNT__EVENTS__ACTION__STEP: end_step(r, subject); break;
    case OPHUNT__EVENTS__ACTION__LEAP: break;
    case OPHUNT__EVENTS__ACTION__LAND: land(r); break;
    default: holds(r, false, "it has an event of an unknown type");
    }
}

static bool has_even_columns(const Ophunt__Recording *m) {
    const Ophunt__Blocks *b = m->blocks;
    const Ophunt__Segments *s = m->segments;
    const size_t blocks = block_count(m);
    const bool even_blocks =
        !b || (b->n_requested_bytes == blocks && b->n_places == blocks && b->n_sites == blocks &&
               b->n_layouts == blocks && b->kinds.len == blocks && b->n_calls == blocks &&
               (!b->n_granted_bytes || b->n_granted_bytes == blocks));
    const bool even_segments = !s || (s->n_sizes == s->n_addresses && s->n_places == s->n_sizes &&
                                      s->expandable.len == s->n_sizes);
    return even_blocks && even_segments &&
           (!m->events || m->events->actions.len == m->events->n_subjects);
}

static oh_seen_trend trend_of(Ophunt__Loop__Trend trend) {
    switch (trend) {
    case OPHUNT__LOOP__TREND__STEADY:
    case OPHUNT__LOOP__TREND__VARYING: return OH_SEEN_LEVEL;
    case OPHUNT__LOOP__TREND__GROWING: return OH_SEEN_MORE_BLOCKS;
    case OPHUNT__LOOP__TREND__SWELLING: return OH_SEEN_LARGER_BLOCKS;
    default: return OH_SEEN_NOTHING;
    }
}

static void describe_last_marks(reader *r) {
    bool *seen = oh_alloc(r->message->n_loops + 1, sizeof *seen);
    for (int i = r->recording->marks.count - 1; i >= 0; i--) {
        oh_mark *mark = &r->recording->marks.items[i];
        const Ophunt__Loop *loop = r->message->loops[mark->loop];
        if (seen[mark->loop]) continue;
        seen[mark->loop] = true;
        mark->trend = trend_of(loop->trend);
        mark->growth = oh_min(oh_max(0, loop->growth_bytes), OH_SIZE_LIMIT);
        mark->cut = loop->cut;
        if (loop->cut)
            mark->skipped = loop->steps_left < MOST_TURNS ? (int64_t)loop->steps_left : MOST_TURNS;
    }
    free(seen);
}

static void read_events(reader *r) {
    const Ophunt__Recording *m = r->message;
    if (!holds(r, has_even_columns(m), "its columns differ in length") || !m->events) return;
    for (size_t i = 0; i < m->events->n_subjects && !r->fault; i++) {
        read_event(r, m->events->actions.data[i], m->events->subjects[i]);
        if (i < m->prelude) r->recording->prelude = r->recording->events.count;
    }
    if (r->fault) return;
    describe_last_marks(r);
    if (m->blocks && !m->blocks->n_granted_bytes) oh_recording_grant(r->recording);
}

static void read_gpus(reader *r) {
    oh_recording *recording = r->recording;
    for (size_t i = 0; i < r->message->n_gpus; i++) {
        const Ophunt__Gpu *gpu = r->message->gpus[i];
        const Ophunt__Counters *counters = gpu->counters;
        const uint32_t index = counters ? counters->gpu : 0;
        if (!holds(r, index < OH_MAX_GPUS, "it has more than 64 GPUs")) return;
        recording->device_count = (int)oh_max(recording->device_count, index + 1);
        recording->devices[index] = (oh_recorded_device){.name = text_of(r, gpu->name),
                                                         .capacity = size_of(r, gpu->total_bytes),
                                                         .context = size_of(r, gpu->outside_bytes)};
        if (!counters) continue;
        recording->counted[index] =
            (oh_counted){.requested = size_of(r, counters->peak_requested_bytes),
                         .allocated = size_of(r, counters->peak_allocated_bytes),
                         .reserved = size_of(r, counters->peak_reserved_bytes),
                         .retries = size_of(r, counters->retries)};
    }
}

static oh_ending ending_of(Ophunt__Outcome__Ending ending) {
    switch (ending) {
    case OPHUNT__OUTCOME__ENDING__UNFINISHED: return OH_ENDED_UNKNOWN;
    case OPHUNT__OUTCOME__ENDING__FINISHED: return OH_ENDED_FINISHED;
    case OPHUNT__OUTCOME__ENDING__SETTLED:
    case OPHUNT__OUTCOME__ENDING__GROWING: return OH_ENDED_SETTLED;
    case OPHUNT__OUTCOME__ENDING__OUT_OF_MEMORY: return OH_ENDED_OOM;
    case OPHUNT__OUTCOME__ENDING__STEP_LIMIT:
    case OPHUNT__OUTCOME__ENDING__TIME_LIMIT: return OH_ENDED_LIMIT;
    default: return OH_ENDED_ERROR;
    }
}

static void read_outcome(reader *r) {
    const Ophunt__Outcome *outcome = r->message->outcome;
    oh_recording *recording = r->recording;
    if (!outcome) return;
    recording->ended = ending_of(outcome->ending);
    recording->out_of_time = outcome->ending == OPHUNT__OUTCOME__ENDING__TIME_LIMIT;
    recording->reached_end = outcome->reached_end;
    recording->steps = outcome->steps;
    recording->updates = outcome->optimizer_steps;
    for (size_t i = 0; i < outcome->n_not_reached && i < MOST_SENTENCES; i++) {
        const Ophunt__Position *position = outcome->not_reached[i];
        *OH_PUSH(recording->not_reached) =
            (oh_position){.file = file_at(r, position->file),
                          .line = line_of(position->line),
                          .function = string_at(r, position->function)};
    }
}

static void read_sentences(reader *r, char *const *sentences, size_t count, oh_notes *notes) {
    for (size_t i = 0; i < count && holds(r, i < MOST_SENTENCES, "it has too many notes"); i++)
        if (text_of(r, sentences[i])) oh_notes_add(notes, "%s", sentences[i]);
}

static void read_versions(reader *r) {
    const Ophunt__Versions *versions = r->message->versions;
    if (!versions) return;
    r->recording->torch = text_of(r, versions->torch);
    r->recording->cuda = text_of(r, versions->cuda);
    r->recording->cudnn = text_of(r, versions->cudnn);
    oh_text list = {0};
    for (size_t i = 0; i < versions->n_libraries && list.length < LONGEST_TEXT / 2; i++)
        oh_text_printf(&list, "%s%.1000s", i ? ", " : "", versions->libraries[i]);
    if (list.length) r->recording->libraries = oh_arena_string(&r->recording->arena, list.bytes);
    oh_text_free(&list);
}

static void read_description(reader *r) {
    const Ophunt__Recording *m = r->message;
    oh_recording *recording = r->recording;
    recording->measured = !m->virtual_gpu;
    recording->room = size_of(r, m->room_bytes);
    recording->is_snapshot = m->from_snapshot;
    recording->world_size = (int)oh_min(m->world_size, INT32_MAX);
    recording->allocator_settings = text_of(r, m->allocator_settings);
    for (size_t i = 0; i < m->n_made_up && i < MOST_SENTENCES; i++)
        *OH_PUSH(recording->made_up) =
            (oh_made_up){.file = file_at(r, m->made_up[i]->file),
                         .line = line_of(m->made_up[i]->line),
                         .is_size = m->made_up[i]->what == OPHUNT__MADE_UP__WHAT__SIZE};
    read_sentences(r, m->assumptions, m->n_assumptions, &recording->assumptions);
    read_sentences(r, m->warnings, m->n_warnings, &recording->warnings);
    read_versions(r);
    read_outcome(r);
    read_gpus(r);
}

/* Two bytes of a file can ask protobuf-c for a hundred. */
typedef struct {
    oh_arena *arena;
    size_t left;
} budget;

static void *take_from_budget(void *context, size_t bytes) {
    budget *b = context;
    if (bytes > b->left) return NULL;
    b->left -= bytes;
    return oh_arena_alloc(b->arena, bytes ? bytes : 1, 1);
}

static void leave_in_arena(void *context, void *block) {
    (void)context, (void)block;
}

oh_status oh_recording_read(const oh_file *file, oh_recording *recording, oh_error *err) {
    *recording = (oh_recording){0};
    if (file->length > OH_MAX_RECORDING_BYTES)
        return oh_fail(err, OH_INVALID, "a recording has at most %s; record fewer steps",
                       oh_size_text(OH_MAX_RECORDING_BYTES).text);
    budget room = {&recording->arena, 2 * file->length + 256 * OH_MIB};
    ProtobufCAllocator allocator = {
        .alloc = take_from_budget, .free = leave_in_arena, .allocator_data = &room};
    const Ophunt__Recording *m =
        file->length ? ophunt__recording__unpack(&allocator, file->length, file->bytes) : NULL;
    if (!m || !m->format)
        return oh_fail(err, OH_INVALID, "the recording is damaged or cut short; make it again");
    if (m->format > OH_RECORDING_FORMAT)
        return oh_fail(
            err, OH_INVALID,
            "the recording has format %u, and this ophunt reads up to %d; upgrade ophunt",
            m->format, OH_RECORDING_FORMAT);
    recording->message = m;
    reader r = {.message = m,
                .recording = recording,
                .form_of_layout = oh_alloc(m->n_layouts + 1, sizeof(int)),
                .allocation_of_block = oh_alloc(block_count(m) + 1, sizeof(int)),
                .life_of_block = oh_alloc(block_count(m) + 1, 1)};
    read_description(&r);
    read_sites(&r);
    read_layouts(&r);
    read_events(&r);
    free(r.form_of_layout);
    free(r.allocation_of_block);
    free(r.life_of_block);
    if (!r.fault) return OH_OK;
    return oh_fail(err, OH_INVALID, "the recording is damaged: %s; make it again", r.fault);
}
