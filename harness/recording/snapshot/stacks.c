#include "harness/recording/snapshot/stacks.h"

#include <stdlib.h>

static uint64_t hash_on(uint64_t hash, uint64_t number) {
    hash = (hash ^ number) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

void oh_stacks_open(oh_stacks *stacks, oh_pickle *pickle) {
    *stacks = (oh_stacks){.pickle = pickle,
                          .filename_key = oh_pickle_word(pickle, "filename"),
                          .name_key = oh_pickle_word(pickle, "name"),
                          .line_key = oh_pickle_word(pickle, "line"),
                          .known = oh_alloc(pickle->containers.count, sizeof(int))};
    const oh_stack unknown = {.origin.phase = OH_PHASE_UNKNOWN, .origin_index = OH_NO_INDEX};
    *OH_PUSH(stacks->stacks) = unknown; /* OH_NO_STACK */
    *OH_PUSH(stacks->stacks) = unknown; /* OH_EMPTY_STACK */
}

static int find_frame(oh_stacks *stacks, oh_value dict) {
    const oh_pickle *pickle = stacks->pickle;
    const oh_value filename = oh_pickle_get(pickle, dict, stacks->filename_key);
    const oh_value name = oh_pickle_get(pickle, dict, stacks->name_key);
    const int64_t line =
        oh_pickle_integer(pickle, oh_pickle_get(pickle, dict, stacks->line_key), 0);
    const uint64_t hash = hash_on(hash_on(1, (uint64_t)filename << 32 | name), (uint64_t)line);
    int index = oh_addresses_get(&stacks->frames_by_hash, hash);
    if (index >= 0) return index;
    index = stacks->frames.count;
    *OH_PUSH(stacks->frames) = oh_frame_read(&stacks->arena, oh_pickle_text(pickle, filename),
                                             oh_pickle_text(pickle, name), line);
    oh_addresses_put(&stacks->frames_by_hash, hash, index);
    return index;
}

static inline int frame_index(oh_stacks *stacks, oh_value dict) {
    if (oh_value_type_of(dict) != OH_VALUE_DICT) return find_frame(stacks, dict);
    int *known = &stacks->known[oh_value_index(dict)];
    if (!*known) *known = find_frame(stacks, dict) + 1;
    return *known - 1;
}

/* The innermost frame of each sort. */
typedef struct {
    oh_frame python, outside_torch, string, user;
} landmarks;

static void keep_first(oh_frame *kept, const oh_frame *frame) {
    if (!kept->path) *kept = *frame;
}

static void note_landmark(landmarks *found, const oh_frame *frame) {
    keep_first(&found->python, frame);
    if (frame->owner == OH_CODE_LIBRARY || frame->owner == OH_CODE_USER)
        keep_first(&found->outside_torch, frame);
    if (frame->owner == OH_CODE_STRING) keep_first(&found->string, frame);
    if (frame->owner == OH_CODE_USER) keep_first(&found->user, frame);
}

/* A snapshot does not name modules; the nearest thing is "model.forward". A library's gets its
 * line, since one line of the user's can call all of it. */
static const char *function_with_file(oh_arena *arena, const oh_frame *frame) {
    if (!frame->path || oh_equal(frame->function, "<module>")) return NULL;
    const char *file = oh_path_name(frame->path);
    const char *name =
        oh_arena_printf(arena, "%.*s.%s", (int)strcspn(file, "."), file, frame->function);
    return frame->owner == OH_CODE_USER ? name : oh_arena_printf(arena, "%s:%d", name, frame->line);
}

/* Without C++ frames, PyTorch's innermost function stands for the operator; a layer, by its file.
 */
static const char *operator_in_python(oh_arena *arena, const oh_frame *frame) {
    if (frame->owner != OH_CODE_TORCH) return NULL;
    if (!oh_equal(frame->function, "forward")) return frame->function;
    const char *file = oh_path_name(frame->path);
    return oh_arena_copy(arena, file, strcspn(file, "."));
}

static oh_phase phase_of(oh_activity activity) {
    static const oh_phase phases[] = {[OH_DOING_ANYTHING] = OH_PHASE_UNKNOWN,
                                      [OH_DOING_SETUP] = OH_PHASE_SETUP,
                                      [OH_DOING_MODULE] = OH_PHASE_FORWARD,
                                      [OH_DOING_UPDATE] = OH_PHASE_UPDATE,
                                      [OH_DOING_BACKWARD] = OH_PHASE_BACKWARD};
    return phases[activity];
}

/* Autograd's own thread enters Python at a custom function's apply(). */
static bool starts_in_autograd(const oh_frame *outermost) {
    return outermost->owner == OH_CODE_TORCH && strstr(outermost->path, "/torch/autograd/");
}

static oh_stack describe(oh_stacks *stacks, oh_values_list frames) {
    oh_stack stack = {.origin_index = OH_NO_INDEX};
    landmarks found = {0};
    oh_frame outermost = {0};
    for (int i = 0; i < frames.count; i++) {
        const int index = frame_index(stacks, frames.items[i]);
        const oh_frame *frame = &stacks->frames.items[index];
        if (frame->activity > stack.activity) stack.activity = frame->activity;
        if (frame->operator_name && !found.python.path) stack.origin.type = frame->operator_name;
        if (frame->owner == OH_CODE_NATIVE) continue;
        note_landmark(&found, frame);
        outermost = *frame;
        if (frame->activity == OH_DOING_MODULE) stack.caller = 1;
        if (stack.caller) stack.caller = hash_on(stack.caller, (uint64_t)index) | 1;
    }
    if (starts_in_autograd(&outermost)) stack.activity = OH_DOING_BACKWARD;
    const oh_frame *own = found.user.path ? &found.user : &found.string;
    if (own->path) oh_file_names_add(&stacks->files, own->path);
    if (!stack.origin.type) stack.origin.type = operator_in_python(&stacks->arena, &found.python);
    stack.origin.module = function_with_file(&stacks->arena, &found.outside_torch);
    stack.origin.file = own->path;
    stack.origin.line = own->line;
    stack.origin.phase = phase_of(stack.activity);
    return stack;
}

static int find_stack(oh_stacks *stacks, oh_values_list frames) {
    uint64_t hash = 1;
    for (int i = 0; i < frames.count; i++)
        hash = hash_on(hash, (uint64_t)frame_index(stacks, frames.items[i]));
    int index = oh_addresses_get(&stacks->stacks_by_hash, hash);
    if (index >= 0) return index;
    index = stacks->stacks.count;
    const oh_stack stack = describe(stacks, frames);
    *OH_PUSH(stacks->stacks) = stack;
    oh_addresses_put(&stacks->stacks_by_hash, hash, index);
    return index;
}

int oh_stacks_read(oh_stacks *stacks, oh_value frames) {
    if (oh_value_type_of(frames) != OH_VALUE_LIST) return OH_NO_STACK;
    const oh_values_list list = oh_pickle_list(stacks->pickle, frames);
    if (!list.count) return OH_EMPTY_STACK;
    int *known = &stacks->known[oh_value_index(frames)];
    if (!*known) *known = find_stack(stacks, list) + 1;
    return *known - 1;
}

/* Without C++ frames, what the backward thread asks for has an empty stack. */
void oh_stacks_finish(oh_stacks *stacks) {
    oh_file_names_choose(&stacks->files);
    if (!stacks->frames.count) return;
    oh_stack *empty = &stacks->stacks.items[OH_EMPTY_STACK];
    empty->activity = OH_DOING_BACKWARD;
    empty->origin = (oh_origin){.type = "backward", .phase = OH_PHASE_BACKWARD};
}

int oh_stacks_origin(oh_stacks *stacks, int stack, oh_recording *recording) {
    oh_stack *found = &stacks->stacks.items[stack];
    if (found->origin_index != OH_NO_INDEX) return found->origin_index;
    oh_origin origin = found->origin;
    if (origin.file) origin.file = oh_file_names_get(&stacks->files, origin.file);
    return found->origin_index = oh_recording_origin(recording, &origin);
}

void oh_stacks_close(oh_stacks *stacks) {
    oh_arena_free(&stacks->arena);
    free(stacks->frames.items);
    free(stacks->stacks.items);
    oh_addresses_free(&stacks->frames_by_hash);
    oh_addresses_free(&stacks->stacks_by_hash);
    free(stacks->known);
    oh_file_names_free(&stacks->files);
}
