#include "harness/recording/recording.h"

#include <stdlib.h>

void oh_recording_free(oh_recording *recording) {
    oh_arena_free(&recording->arena);
    free(recording->events.items);
    free(recording->allocations.items);
    free(recording->spans.items);
    free(recording->refusals.items);
    free(recording->marks.items);
    free(recording->origins.items);
    free(recording->forms.items);
    free(recording->made_up.items);
    free(recording->not_reached.items);
    oh_notes_free(&recording->assumptions);
    oh_notes_free(&recording->warnings);
    oh_map_free(&recording->origin_index);
    oh_map_free(&recording->form_index);
    *recording = (oh_recording){0};
}

void oh_recording_start_like(oh_recording *copy, const oh_recording *from) {
    *copy = (oh_recording){.device_count = from->device_count,
                           .is_snapshot = from->is_snapshot,
                           .torch = from->torch,
                           .cuda = from->cuda,
                           .cudnn = from->cudnn,
                           .allocator_settings = from->allocator_settings,
                           .libraries = from->libraries,
                           .world_size = from->world_size,
                           .ended = from->ended,
                           .steps = from->steps,
                           .updates = from->updates,
                           .out_of_time = from->out_of_time,
                           .reached_end = from->reached_end,
                           .message = from->message};
    memcpy(copy->devices, from->devices, sizeof copy->devices);
    for (int i = 0; i < from->origins.count; i++) *OH_PUSH(copy->origins) = from->origins.items[i];
    for (int i = 0; i < from->forms.count; i++) *OH_PUSH(copy->forms) = from->forms.items[i];
    for (int i = 0; i < from->made_up.count; i++) *OH_PUSH(copy->made_up) = from->made_up.items[i];
    for (int i = 0; i < from->not_reached.count; i++)
        *OH_PUSH(copy->not_reached) = from->not_reached.items[i];
    oh_notes_merge(&copy->assumptions, &from->assumptions);
    oh_notes_merge(&copy->warnings, &from->warnings);
}

static const char *keep(oh_recording *recording, const char *text) {
    return text && *text ? oh_arena_string(&recording->arena, text) : NULL;
}

/* With its length, so that no text can pass for the next field. */
static void add_to_key(oh_text *key, const char *text) {
    oh_text_printf(key, "%zu:%s", text ? strlen(text) : 0, text ? text : "");
}

int oh_recording_origin(oh_recording *recording, const oh_origin *origin) {
    oh_text key = {0};
    add_to_key(&key, origin->type);
    add_to_key(&key, origin->module);
    add_to_key(&key, origin->file);
    oh_text_printf(&key, "%d %d %u", origin->line, origin->phase, origin->flags);
    int index = oh_map_get(&recording->origin_index, key.bytes);
    if (index < 0) {
        oh_origin kept = *origin;
        kept.type = keep(recording, origin->type);
        kept.module = keep(recording, origin->module);
        kept.file = keep(recording, origin->file);
        index = recording->origins.count;
        *OH_PUSH(recording->origins) = kept;
        oh_map_put(&recording->origin_index, keep(recording, key.bytes), index);
    }
    oh_text_free(&key);
    return index;
}

int oh_recording_form(oh_recording *recording, const oh_form *form) {
    oh_text key = {0};
    add_to_key(&key, form->dtype);
    oh_text_puts(&key, oh_shape_text(&form->shape).text);
    int index = oh_map_get(&recording->form_index, key.bytes);
    if (index < 0) {
        const oh_form kept = {keep(recording, form->dtype), form->shape};
        index = recording->forms.count;
        *OH_PUSH(recording->forms) = kept;
        oh_map_put(&recording->form_index, keep(recording, key.bytes), index);
    }
    oh_text_free(&key);
    return index;
}

void oh_recording_event(oh_recording *recording, oh_event_type type, int subject) {
    *OH_PUSH(recording->events) = (oh_event){type, subject};
}

static void count_device(oh_recording *recording, int device) {
    recording->device_count = (int)oh_max(recording->device_count, device + 1);
}

static int add_allocation(oh_recording *recording, const oh_allocation *allocation) {
    count_device(recording, allocation->device);
    *OH_PUSH(recording->allocations) = *allocation;
    return recording->allocations.count - 1;
}

int oh_recording_allocate(oh_recording *recording, const oh_allocation *allocation) {
    const int index = add_allocation(recording, allocation);
    oh_recording_event(recording, OH_EVENT_ALLOCATE, index);
    return index;
}

void oh_recording_span(oh_recording *recording, oh_event_type type, const oh_span *span) {
    count_device(recording, span->device);
    oh_recording_event(recording, type, recording->spans.count);
    *OH_PUSH(recording->spans) = *span;
}

oh_refusal *oh_recording_refuse(oh_recording *recording, const oh_allocation *request) {
    oh_recording_event(recording, OH_EVENT_REFUSE, recording->refusals.count);
    oh_refusal *refusal = OH_PUSH(recording->refusals);
    *refusal = (oh_refusal){.allocation = add_allocation(recording, request), .device_free = -1};
    return refusal;
}

void oh_recording_mark(oh_recording *recording, const oh_mark *mark) {
    oh_recording_event(recording, OH_EVENT_MARK, recording->marks.count);
    *OH_PUSH(recording->marks) = *mark;
}

const oh_refusal *oh_recording_fatal(const oh_recording *recording) {
    for (int i = recording->refusals.count - 1; i >= 0; i--)
        if (!recording->refusals.items[i].survived) return &recording->refusals.items[i];
    return NULL;
}

const char *oh_ending_name(oh_ending ending) {
    static const char *const names[] = {[OH_ENDED_SETTLED] = "settled",
                                        [OH_ENDED_FINISHED] = "finished",
                                        [OH_ENDED_OOM] = "oom",
                                        [OH_ENDED_LIMIT] = "limit",
                                        [OH_ENDED_ERROR] = "error"};
    return names[ending];
}
