#include "harness/program/guess.h"

#include <math.h>
#include <stdlib.h>

#include "harness/device/devices.h"
#include "harness/recording/granted.h"

enum { HIGHEST_POWER = 4 }; /* attention over an image, by its side */

/* The bytes' root of that power is a straight line over the value. That is exact for a product of
 * dimensions that all follow the value alike. */
typedef struct oh_law {
    int power;    /* 0: constant */
    double slope; /* of the root */
    bool yields;  /* a convolution's workspace: if it is refused, a leaner algorithm is taken */
} law;

typedef struct {
    int call, calls;         /* the last call at this origin, and how many there have been */
    int outputs, workspaces; /* of that call so far */
} origin_count;

static const char *name_origin(const oh_origin *o, oh_arena *arena) {
    const unsigned mode = o->flags & (OH_ORIGIN_GRAD | OH_ORIGIN_EVAL);
    return oh_arena_printf(arena, "%s %s %d %d %u", o->type ? o->type : "",
                           o->module ? o->module : "", o->line, o->phase, mode);
}

/* Twins get one name, although workspaces come and go with the sizes. */
static const char **name_allocations(const oh_recording *r, oh_arena *arena) {
    const char **names = oh_arena_alloc(arena, r->allocations.count + 1, sizeof *names);
    origin_count *counts = oh_arena_alloc(arena, r->origins.count + 1, sizeof *counts);
    int *merged = oh_arena_alloc(arena, r->origins.count + 1, sizeof *merged);
    const char **origins = oh_arena_alloc(arena, r->origins.count + 1, sizeof *origins);
    oh_map first_of_name = {0};
    for (int i = 0; i < r->origins.count; i++) {
        origins[i] = name_origin(&r->origins.items[i], arena);
        if (oh_map_get(&first_of_name, origins[i]) < 0) oh_map_put(&first_of_name, origins[i], i);
        merged[i] = oh_map_get(&first_of_name, origins[i]);
    }
    for (int i = 0; i < r->allocations.count; i++) {
        const oh_allocation *a = &r->allocations.items[i];
        origin_count *count = &counts[merged[a->origin]];
        if (!a->call || a->call != count->call)
            *count = (origin_count){.call = a->call, .calls = count->calls + 1};
        const int place = a->kind == OH_KIND_WORKSPACE ? -++count->workspaces : count->outputs++;
        names[i] = oh_arena_printf(arena, "%s %d %d", origins[a->origin], count->calls, place);
    }
    oh_map_free(&first_of_name);
    return names;
}

static law law_through(oh_sample smaller, int64_t from, oh_sample larger, int64_t to) {
    if (to <= from || from <= 0) return (law){0};
    const double exponent =
        log((double)to / (double)from) / log((double)larger.value / (double)smaller.value);
    const int power = (int)fmin(fmax(round(exponent), 1), HIGHEST_POWER);
    const double rise = pow((double)to, 1.0 / power) - pow((double)from, 1.0 / power);
    return (law){.power = power, .slope = rise / (double)(larger.value - smaller.value)};
}

static law proportional(int power, oh_sample larger, int64_t bytes) {
    if (!power) return (law){0};
    return (law){.power = power, .slope = pow((double)bytes, 1.0 / power) / (double)larger.value};
}

static bool is_convolutions(const oh_recording *r, const oh_allocation *a) {
    const char *type = r->origins.items[a->origin].type;
    return a->kind == OH_KIND_WORKSPACE && type && strcasestr(type, "conv");
}

oh_guess oh_guess_from(oh_sample smaller, oh_sample larger) {
    const oh_recording *r = larger.recording;
    oh_guess guess = {.base = larger, .laws = oh_alloc(r->allocations.count + 1, sizeof(law))};
    oh_arena arena = {0};
    oh_map twins = {0}, matched_alike = {0};
    const char **names = name_allocations(smaller.recording, &arena);
    for (int i = 0; i < smaller.recording->allocations.count; i++) oh_map_put(&twins, names[i], i);
    names = name_allocations(r, &arena);
    int usual_power = 0; /* of the last tensor that grew */
    for (int i = 0; i < r->allocations.count; i++) {
        const oh_allocation *a = &r->allocations.items[i];
        const int twin = oh_map_get(&twins, names[i]);
        const int64_t before = twin < 0 ? 0 : smaller.recording->allocations.items[twin].bytes;
        const char *likeness = oh_arena_printf(&arena, "%d %" PRId64, a->origin, a->bytes);
        law *found = &guess.laws[i];
        if (is_convolutions(r, a)) {
            /* The two runs may have taken different algorithms. */
            *found = proportional(before == a->bytes ? 0 : usual_power, larger, a->bytes);
            found->yields = true;
        } else if (twin >= 0) {
            *found = law_through(smaller, before, larger, a->bytes);
            oh_map_put(&matched_alike, likeness, i);
            if (found->power) usual_power = found->power;
        } else {
            const int alike = oh_map_get(&matched_alike, likeness);
            *found = alike >= 0 ? guess.laws[alike] : proportional(usual_power, larger, a->bytes);
        }
    }
    guess.follows = usual_power > 0;
    oh_map_free(&twins);
    oh_map_free(&matched_alike);
    oh_arena_free(&arena);
    return guess;
}

static int64_t bytes_at(const oh_guess *guess, int allocation, int64_t value) {
    const law *l = &guess->laws[allocation];
    const int64_t bytes = guess->base.recording->allocations.items[allocation].bytes;
    if (!l->power) return oh_max(bytes, 1);
    const double root =
        pow((double)bytes, 1.0 / l->power) + l->slope * (double)(value - guess->base.value);
    return oh_max(1,
                  oh_min(oh_size_from_double(round(pow(fmax(root, 0), l->power))), OH_SIZE_LIMIT));
}

typedef struct {
    const oh_guess *guess;
    int64_t value;
    oh_pool pools[OH_MAX_GPUS];
    oh_block **blocks; /* by allocation */
} replay;

static void release(replay *r, int allocation) {
    const int gpu = r->guess->base.recording->allocations.items[allocation].device;
    if (r->blocks[allocation]) oh_pool_release(&r->pools[gpu], r->blocks[allocation]);
    r->blocks[allocation] = NULL;
}

/* Returns whether the run goes on. */
static bool carry_out(replay *r, oh_event event) {
    const oh_recording *recording = r->guess->base.recording;
    if (event.type == OH_EVENT_FREE || event.type == OH_EVENT_REUSABLE) release(r, event.subject);
    for (int gpu = 0; event.type == OH_EVENT_EMPTY_CACHE && gpu < recording->device_count; gpu++)
        oh_pool_empty_cache(&r->pools[gpu]);
    if (event.type != OH_EVENT_ALLOCATE) return true;
    const oh_allocation *a = &recording->allocations.items[event.subject];
    oh_block *block;
    oh_error err;
    if (oh_pool_alloc_on(&r->pools[a->device], a->stream,
                         bytes_at(r->guess, event.subject, r->value), &block, &err) != OH_OK)
        return r->guess->laws[event.subject].yields;
    r->blocks[event.subject] = block;
    return true;
}

oh_guessed oh_guess_run(const oh_guess *guess, int64_t value, int64_t room) {
    const oh_recording *recording = guess->base.recording;
    replay r = {.guess = guess,
                .value = value,
                .blocks = oh_alloc(recording->allocations.count + 1, sizeof *r.blocks)};
    for (int gpu = 0; gpu < recording->device_count; gpu++)
        r.pools[gpu] = (oh_pool){.kind = OH_POOL_C10,
                                 .driver = {.device = oh_sim_device(), .limit = oh_max(room, 0)},
                                 .options = oh_recording_pool_options(recording),
                                 .falling_addresses = true};
    oh_guessed result = {.runs = true};
    for (int i = 0; i < recording->events.count && result.runs; i++)
        result.runs = carry_out(&r, recording->events.items[i]);
    for (int i = 0; i < recording->allocations.count; i++) release(&r, i);
    for (int gpu = 0; gpu < recording->device_count; gpu++) {
        result.fills |= r.pools[gpu].was_refused;
        oh_pool_close(&r.pools[gpu]);
    }
    free(r.blocks);
    return result;
}

void oh_guess_free(oh_guess *guess) {
    free(guess->laws);
    *guess = (oh_guess){0};
}
