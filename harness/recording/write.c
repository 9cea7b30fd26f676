/* The message is built from the model, field by field, so nothing gets into a bundle by chance. */
#include <stdlib.h>

#include "harness/recording/addresses.h"
#include "harness/recording/private.h"
#include "harness/recording/stored.h"
#include "recording.pb-c.h"

typedef struct {
    const oh_recording *recording;
    Ophunt__Recording message;
    oh_arena arena;
    OH_VECTOR(char *) strings;
    OH_VECTOR(Ophunt__Place *) places;
    oh_map string_index;
    oh_addresses place_index;
} writer;

static void *array(writer *w, int count, size_t item_bytes) {
    return oh_arena_alloc(&w->arena, (size_t)count + 1, item_bytes);
}

static void *pointers(writer *w, int count) {
    return array(w, count, sizeof(void *));
}

static void *new_message(writer *w, const ProtobufCMessageDescriptor *type) {
    void *message = oh_arena_alloc(&w->arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

static char *copy_of(writer *w, const char *text) {
    return oh_arena_string(&w->arena, text ? text : "");
}

static uint32_t string_index(writer *w, const char *text) {
    int index = oh_map_get(&w->string_index, text ? text : "");
    if (index < 0) {
        char *copy = copy_of(w, text);
        index = w->strings.count;
        *OH_PUSH(w->strings) = copy;
        oh_map_put(&w->string_index, copy, index);
    }
    return (uint32_t)index;
}

static uint32_t file_index(writer *w, const char *path) {
    return string_index(w, oh_public_path(path));
}

static uint32_t place_index(writer *w, uint8_t device, uint16_t stream) {
    const uint64_t key = (uint64_t)stream << 8 | device;
    int index = oh_addresses_get(&w->place_index, key);
    if (index < 0) {
        Ophunt__Place *place = new_message(w, &ophunt__place__descriptor);
        place->gpu = device;
        place->stream = stream;
        index = w->places.count;
        *OH_PUSH(w->places) = place;
        oh_addresses_put(&w->place_index, key, index);
    }
    return (uint32_t)index;
}

static uint32_t add_site(writer *w, const oh_origin *origin) {
    static const Ophunt__Site__Phase phases[] = {[OH_PHASE_SETUP] = OPHUNT__SITE__PHASE__SETUP,
                                                 [OH_PHASE_FORWARD] = OPHUNT__SITE__PHASE__FORWARD,
                                                 [OH_PHASE_BACKWARD] =
                                                     OPHUNT__SITE__PHASE__BACKWARD,
                                                 [OH_PHASE_UPDATE] = OPHUNT__SITE__PHASE__UPDATE,
                                                 [OH_PHASE_UNKNOWN] = OPHUNT__SITE__PHASE__UNKNOWN};
    Ophunt__Site *site = new_message(w, &ophunt__site__descriptor);
    site->op = string_index(w, origin->type);
    site->module = string_index(w, origin->module);
    site->file = file_index(w, origin->file);
    site->line = (uint32_t)origin->line;
    site->phase = phases[origin->phase];
    site->with_grad = (origin->flags & OH_ORIGIN_GRAD) != 0;
    site->in_eval = (origin->flags & OH_ORIGIN_EVAL) != 0;
    if (origin->flags & OH_ORIGIN_FUNCTION) site->custom_function = string_index(w, "Function");
    const uint32_t index = (uint32_t)w->message.n_sites++;
    w->message.sites[index] = site;
    Ophunt__Facts *facts = w->message.facts;
    if (origin->flags & OH_ORIGIN_ON_CTX) facts->stored_on_ctx[facts->n_stored_on_ctx++] = index;
    if (origin->flags & OH_ORIGIN_KEPT_WITH_GRAPH)
        facts->kept_with_graph[facts->n_kept_with_graph++] = index;
    return index;
}

/* Origin i is site i + 1; the loops' callers come after them. */
static void write_sites(writer *w) {
    const oh_recording *r = w->recording;
    w->message.sites = pointers(w, r->origins.count + r->marks.count);
    w->message.facts = new_message(w, &ophunt__facts__descriptor);
    w->message.facts->stored_on_ctx = array(w, r->origins.count, sizeof(uint32_t));
    w->message.facts->kept_with_graph = array(w, r->origins.count, sizeof(uint32_t));
    add_site(w, &(oh_origin){0});
    for (int i = 0; i < r->origins.count; i++) add_site(w, &r->origins.items[i]);
}

static void write_layouts(writer *w) {
    const int count = w->recording->forms.count;
    w->message.n_layouts = (size_t)count + 1;
    w->message.layouts = pointers(w, count);
    for (int i = 0; i <= count; i++) {
        Ophunt__Layout *layout = w->message.layouts[i] =
            new_message(w, &ophunt__layout__descriptor);
        if (!i) continue;
        oh_form *form = &w->recording->forms.items[i - 1];
        layout->dtype = string_index(w, form->dtype);
        layout->n_shape = (size_t)form->shape.rank;
        layout->shape = form->shape.dim;
    }
}

static void start_columns(writer *w) {
    const oh_recording *r = w->recording;
    Ophunt__Blocks *b = w->message.blocks = new_message(w, &ophunt__blocks__descriptor);
    b->addresses = array(w, r->allocations.count, sizeof *b->addresses);
    b->requested_bytes = array(w, r->allocations.count, sizeof *b->requested_bytes);
    b->granted_bytes = array(w, r->allocations.count, sizeof *b->granted_bytes);
    b->places = array(w, r->allocations.count, sizeof *b->places);
    b->sites = array(w, r->allocations.count, sizeof *b->sites);
    b->layouts = array(w, r->allocations.count, sizeof *b->layouts);
    b->calls = array(w, r->allocations.count, sizeof *b->calls);
    b->kinds.data = array(w, r->allocations.count, 1);
    Ophunt__Segments *s = w->message.segments = new_message(w, &ophunt__segments__descriptor);
    s->addresses = array(w, r->spans.count, sizeof *s->addresses);
    s->sizes = array(w, r->spans.count, sizeof *s->sizes);
    s->places = array(w, r->spans.count, sizeof *s->places);
    s->expandable.data = array(w, r->spans.count, 1);
    Ophunt__Events *e = w->message.events = new_message(w, &ophunt__events__descriptor);
    e->actions.data = array(w, r->events.count + r->marks.count, 1);
    e->subjects = array(w, r->events.count + r->marks.count, sizeof *e->subjects);
    w->message.failures = pointers(w, r->refusals.count);
    w->message.steps = pointers(w, r->marks.count);
    w->message.loops = pointers(w, r->marks.count);
}

static void add_event(writer *w, Ophunt__Events__Action action, size_t subject) {
    Ophunt__Events *events = w->message.events;
    events->actions.data[events->actions.len++] = (uint8_t)action;
    events->subjects[events->n_subjects++] = (uint32_t)subject;
}

static uint8_t stored_kind(const oh_allocation *allocation) {
    static const uint8_t kinds[OH_KIND_COUNT] = {
        [OH_KIND_ACTIVATION] = OPHUNT__BLOCKS__KIND__ACTIVATION,
        [OH_KIND_INPUT] = OPHUNT__BLOCKS__KIND__INPUT,
        [OH_KIND_PARAMETER] = OPHUNT__BLOCKS__KIND__PARAMETER,
        [OH_KIND_GRADIENT] = OPHUNT__BLOCKS__KIND__GRADIENT,
        [OH_KIND_OPTIMIZER] = OPHUNT__BLOCKS__KIND__OPTIMIZER_STATE,
        [OH_KIND_SCRATCH] = OPHUNT__BLOCKS__KIND__TEMPORARY,
        [OH_KIND_WORKSPACE] = OPHUNT__BLOCKS__KIND__WORKSPACE};
    return kinds[allocation->kind];
}

static size_t add_block(writer *w, const oh_allocation *allocation) {
    Ophunt__Blocks *b = w->message.blocks;
    const size_t index = b->n_addresses;
    b->addresses[b->n_addresses++] = allocation->address;
    b->requested_bytes[b->n_requested_bytes++] = (uint64_t)allocation->bytes;
    b->granted_bytes[b->n_granted_bytes++] = (uint64_t)allocation->granted;
    b->places[b->n_places++] = place_index(w, allocation->device, allocation->stream);
    b->sites[b->n_sites++] = (uint32_t)allocation->origin + 1;
    b->layouts[b->n_layouts++] = (uint32_t)(allocation->form + 1);
    b->calls[b->n_calls++] = (uint32_t)allocation->call;
    b->kinds.data[b->kinds.len++] = stored_kind(allocation);
    return index;
}

static size_t add_segment(writer *w, const oh_span *span) {
    Ophunt__Segments *s = w->message.segments;
    s->addresses[s->n_addresses++] = span->address;
    s->sizes[s->n_sizes++] = (uint64_t)span->bytes;
    s->places[s->n_places++] = place_index(w, span->device, span->stream);
    s->expandable.data[s->expandable.len++] = span->expandable;
    return s->n_addresses - 1;
}

static size_t add_failure(writer *w, const oh_refusal *refusal) {
    const oh_allocation *request = &w->recording->allocations.items[refusal->allocation];
    Ophunt__Failure *failure = new_message(w, &ophunt__failure__descriptor);
    failure->place = place_index(w, request->device, request->stream);
    failure->requested_bytes = (uint64_t)request->bytes;
    failure->free_bytes = (uint64_t)oh_max(0, refusal->device_free);
    failure->free_is_unknown = refusal->device_free < 0;
    failure->site = (uint32_t)request->origin + 1;
    failure->kind = stored_kind(request);
    failure->survived = refusal->survived;
    w->message.failures[w->message.n_failures] = failure;
    return w->message.n_failures++;
}

/* The file's loops are runs of marks of one loop. */
static void add_mark(writer *w, const oh_mark *mark, const oh_mark *before, uint32_t *number) {
    Ophunt__Recording *m = &w->message;
    if (!before || before->loop != mark->loop) {
        Ophunt__Loop *fresh = m->loops[m->n_loops++] = new_message(w, &ophunt__loop__descriptor);
        fresh->site =
            add_site(w, &(oh_origin){.file = mark->caller.file, .line = mark->caller.line});
    }
    Ophunt__Loop *loop = m->loops[m->n_loops - 1];
    loop->over_loader |= mark->cause == OH_MARK_BATCH;
    static const Ophunt__Loop__Trend trends[] = {
        [OH_SEEN_NOTHING] = OPHUNT__LOOP__TREND__UNKNOWN,
        [OH_SEEN_LEVEL] = OPHUNT__LOOP__TREND__STEADY,
        [OH_SEEN_MORE_BLOCKS] = OPHUNT__LOOP__TREND__GROWING,
        [OH_SEEN_LARGER_BLOCKS] = OPHUNT__LOOP__TREND__SWELLING};
    loop->trend = trends[mark->trend];
    loop->growth_bytes = mark->growth;
    loop->cut = mark->cut;
    loop->steps_left = (uint64_t)mark->skipped;
    const uint32_t turns = mark->leapt ? (uint32_t)mark->leapt : 1;
    loop->steps += turns;
    *number += turns;
    if (mark->leapt) {
        add_event(w, OPHUNT__EVENTS__ACTION__LEAP, 0);
        add_event(w, OPHUNT__EVENTS__ACTION__LAND, 0);
        return;
    }
    Ophunt__Step *step = new_message(w, &ophunt__step__descriptor);
    step->loop = (uint32_t)m->n_loops - 1;
    step->number = *number - 1;
    step->updates = mark->cause == OH_MARK_OPTIMIZER;
    add_event(w, OPHUNT__EVENTS__ACTION__STEP, m->n_steps);
    m->steps[m->n_steps++] = step;
}

static void write_events(writer *w) {
    const oh_recording *r = w->recording;
    uint32_t *block_of = array(w, r->allocations.count, sizeof *block_of), steps = 0;
    for (int i = 0; i < r->events.count; i++) {
        const int subject = r->events.items[i].subject;
        switch (r->events.items[i].type) {
        case OH_EVENT_ALLOCATE:
            block_of[subject] = (uint32_t)add_block(w, &r->allocations.items[subject]);
            add_event(w, OPHUNT__EVENTS__ACTION__ALLOCATE, block_of[subject]);
            break;
        case OH_EVENT_FREE:
        case OH_EVENT_REUSABLE:
            add_event(w, OPHUNT__EVENTS__ACTION__FREE, block_of[subject]);
            break;
        case OH_EVENT_FREE_LATER:
            add_event(w, OPHUNT__EVENTS__ACTION__DROP, block_of[subject]);
            break;
        case OH_EVENT_RESERVE:
            add_event(w, OPHUNT__EVENTS__ACTION__TAKE, add_segment(w, &r->spans.items[subject]));
            break;
        case OH_EVENT_RELEASE:
            add_event(w, OPHUNT__EVENTS__ACTION__GIVE_BACK,
                      add_segment(w, &r->spans.items[subject]));
            break;
        case OH_EVENT_EMPTY_CACHE: add_event(w, OPHUNT__EVENTS__ACTION__EMPTY_CACHE, 0); break;
        case OH_EVENT_REFUSE:
            add_event(w, OPHUNT__EVENTS__ACTION__FAIL, add_failure(w, &r->refusals.items[subject]));
            break;
        case OH_EVENT_MARK:
            add_mark(w, &r->marks.items[subject], subject ? &r->marks.items[subject - 1] : NULL,
                     &steps);
            break;
        }
        if (i < r->prelude) w->message.prelude = (uint32_t)w->message.events->n_subjects;
    }
}

static void write_gpus(writer *w) {
    const oh_recording *r = w->recording;
    w->message.n_gpus = (size_t)r->device_count;
    w->message.gpus = pointers(w, r->device_count);
    for (int i = 0; i < r->device_count; i++) {
        Ophunt__Gpu *gpu = w->message.gpus[i] = new_message(w, &ophunt__gpu__descriptor);
        gpu->name = copy_of(w, r->devices[i].name);
        gpu->total_bytes = (uint64_t)r->devices[i].capacity;
        gpu->outside_bytes = (uint64_t)r->devices[i].context;
        gpu->counters = new_message(w, &ophunt__counters__descriptor);
        gpu->counters->gpu = (uint32_t)i;
        gpu->counters->peak_requested_bytes = (uint64_t)r->counted[i].requested;
        gpu->counters->peak_allocated_bytes = (uint64_t)r->counted[i].allocated;
        gpu->counters->peak_reserved_bytes = (uint64_t)r->counted[i].reserved;
        gpu->counters->retries = (uint64_t)r->counted[i].retries;
    }
}

static void write_outcome(writer *w) {
    static const Ophunt__Outcome__Ending endings[] = {
        [OH_ENDED_UNKNOWN] = OPHUNT__OUTCOME__ENDING__UNFINISHED,
        [OH_ENDED_SETTLED] = OPHUNT__OUTCOME__ENDING__SETTLED,
        [OH_ENDED_FINISHED] = OPHUNT__OUTCOME__ENDING__FINISHED,
        [OH_ENDED_OOM] = OPHUNT__OUTCOME__ENDING__OUT_OF_MEMORY,
        [OH_ENDED_LIMIT] = OPHUNT__OUTCOME__ENDING__STEP_LIMIT,
        [OH_ENDED_ERROR] = OPHUNT__OUTCOME__ENDING__CRASHED};
    const oh_recording *r = w->recording;
    Ophunt__Outcome *outcome = w->message.outcome = new_message(w, &ophunt__outcome__descriptor);
    outcome->ending = r->out_of_time ? OPHUNT__OUTCOME__ENDING__TIME_LIMIT : endings[r->ended];
    outcome->steps = (uint32_t)r->steps;
    outcome->optimizer_steps = (uint32_t)r->updates;
    outcome->reached_end = r->reached_end;
    outcome->n_not_reached = (size_t)r->not_reached.count;
    outcome->not_reached = pointers(w, r->not_reached.count);
    for (int i = 0; i < r->not_reached.count; i++) {
        Ophunt__Position *position = new_message(w, &ophunt__position__descriptor);
        position->file = file_index(w, r->not_reached.items[i].file);
        position->line = (uint32_t)r->not_reached.items[i].line;
        position->function = string_index(w, r->not_reached.items[i].function);
        outcome->not_reached[i] = position;
    }
}

static char **public_sentences(writer *w, const oh_notes *notes, size_t *count) {
    char **sentences = pointers(w, notes->lines.count);
    for (int i = 0; i < notes->lines.count; i++) {
        oh_text text = {0};
        oh_text_add_public(&text, notes->lines.items[i]);
        sentences[i] = copy_of(w, text.bytes);
        oh_text_free(&text);
    }
    *count = (size_t)notes->lines.count;
    return sentences;
}

static void write_description(writer *w) {
    const oh_recording *r = w->recording;
    Ophunt__Recording *m = &w->message;
    m->format = OH_RECORDING_FORMAT;
    m->virtual_gpu = !r->measured;
    m->room_bytes = (uint64_t)r->room;
    m->from_snapshot = r->is_snapshot;
    m->world_size = (uint32_t)r->world_size;
    m->allocator_settings = copy_of(w, r->allocator_settings);
    m->assumptions = public_sentences(w, &r->assumptions, &m->n_assumptions);
    m->warnings = public_sentences(w, &r->warnings, &m->n_warnings);
    m->versions = new_message(w, &ophunt__versions__descriptor);
    m->versions->torch = copy_of(w, r->torch);
    m->versions->cuda = copy_of(w, r->cuda);
    m->versions->cudnn = copy_of(w, r->cudnn);
    m->versions->n_libraries = r->libraries != NULL;
    m->versions->libraries = pointers(w, 1);
    m->versions->libraries[0] = copy_of(w, r->libraries);
    m->n_made_up = (size_t)r->made_up.count;
    m->made_up = pointers(w, r->made_up.count);
    for (int i = 0; i < r->made_up.count; i++) {
        const oh_made_up *place = &r->made_up.items[i];
        m->made_up[i] = new_message(w, &ophunt__made_up__descriptor);
        m->made_up[i]->file = file_index(w, place->file);
        m->made_up[i]->line = (uint32_t)place->line;
        m->made_up[i]->what =
            place->is_size ? OPHUNT__MADE_UP__WHAT__SIZE : OPHUNT__MADE_UP__WHAT__BRANCH;
    }
}

void oh_recording_write(const oh_recording *recording, oh_text *out) {
    writer w = {.recording = recording};
    ophunt__recording__init(&w.message);
    string_index(&w, NULL);
    write_description(&w);
    write_outcome(&w);
    write_gpus(&w);
    write_sites(&w);
    write_layouts(&w);
    start_columns(&w);
    write_events(&w);
    w.message.n_strings = (size_t)w.strings.count;
    w.message.strings = w.strings.items;
    w.message.n_places = (size_t)w.places.count;
    w.message.places = w.places.items;
    uint8_t *bytes = oh_alloc(ophunt__recording__get_packed_size(&w.message), 1);
    oh_text_add(out, bytes, ophunt__recording__pack(&w.message, bytes));
    free(bytes);
    free(w.strings.items);
    free(w.places.items);
    oh_map_free(&w.string_index);
    oh_addresses_free(&w.place_index);
    oh_arena_free(&w.arena);
}
