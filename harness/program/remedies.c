/* Searches for what makes a program fit: each change alone, and then together. A remedy's verdict
 * is that of a run with it. Runs are costly, so a change that cannot be enough is not run alone. */
#include <math.h>
#include <stdlib.h>

#include "harness/program/advice.h"
#include "harness/program/command.h"
#include "harness/program/launch.h"

enum {
    BFLOAT16_FROM = 80, /* compute capability */
    MOST_RUNGS = 256,
    /* A run with more allocations takes seconds, so its ladder gets a single pair of trials. */
    COSTLY_ALLOCATIONS = 40000,
};

typedef struct {
    oh_recipe recipe;
    oh_launch *launch;  /* until the verdict is known */
    oh_verdict verdict; /* none if the program broke */
    int64_t device_bytes;
} attempt;

typedef struct {
    oh_answer *answer;
    oh_program *program;
    oh_advisee advisee;
    int64_t need;       /* device bytes, as it is */
    int64_t fixed;      /* of those, what no batch changes */
    int64_t batch;      /* as it is; 0 where ophunt cannot change it */
    oh_recipe possible; /* every change that could help, except the batch */
    bool found;         /* a remedy that fits */
} search;

static const oh_gpu_peak *fullest(const search *s) {
    return &s->answer->need->gpus[s->answer->need->fullest];
}

/* Bytes that the allocator can have. */
static int64_t room(const search *s) {
    const oh_target *target = s->answer->target;
    return oh_max(1, target->capacity - target->others - fullest(s)->context);
}

/* Device bytes that leave a tenth to spare. */
static int64_t goal(const search *s) {
    const oh_target *target = s->answer->target;
    return target->capacity - target->capacity / 10 - target->others;
}

static oh_launch *launch(search *s, const oh_recipe *recipe, bool unlimited) {
    const oh_variation variation = {.batch = recipe->batch,
                                    .changes = oh_recipe_changes(recipe, &s->advisee),
                                    .unlimited = unlimited};
    return oh_launch_start(s->program, s->answer->target, variation);
}

static attempt start(search *s, oh_recipe recipe) {
    return (attempt){.recipe = recipe, .launch = launch(s, &recipe, false)};
}

/* A program that a change breaks after a cut gets a verdict, but has not shown all its needs. */
static bool ran_as_far(const search *s, const oh_recording *recording) {
    const Ophunt__Outcome *before = s->advisee.recording->outcome,
                          *now = recording->message->outcome;
    return recording->ended == OH_ENDED_OOM || !*now->exception || *before->exception;
}

static oh_verdict finish(search *s, attempt *a) {
    oh_error ignored;
    if (!a->launch) return a->verdict;
    if (oh_launch_finish(a->launch, &ignored) == OH_OK && ran_as_far(s, &a->launch->recording)) {
        a->verdict = a->launch->verdict;
        a->device_bytes = oh_trace_device_bytes(&a->launch->trace);
    }
    oh_launch_free(a->launch);
    a->launch = NULL;
    return a->verdict;
}

/* What a change that is not enough leaves shows only without the limit. */
static void find_whole_need(search *s, attempt *a) {
    attempt whole = {.launch = launch(s, &a->recipe, true)};
    finish(s, &whole);
    a->device_bytes = whole.device_bytes;
}

/* A change that breaks the program, or that saves under 1%, is no remedy. */
static void offer(search *s, attempt *a) {
    oh_answer *answer = s->answer;
    if (finish(s, a) == OH_OOM) find_whole_need(s, a);
    const bool saves = a->device_bytes && a->device_bytes <= s->need - s->need / 100;
    if (!a->verdict || (a->verdict >= answer->verdict && !saves)) return;
    oh_remedy *remedy = OH_PUSH(answer->remedies);
    *remedy = (oh_remedy){.verdict = a->verdict, .device_bytes = a->device_bytes};
    oh_recipe_describe(&a->recipe, &s->advisee, remedy);
    s->found |= a->verdict == OH_FITS;
}

/* Recipes that save more and more, and do more and more harm. */
typedef struct {
    attempt rungs[MOST_RUNGS];
    int count;
    int low, high; /* the first is not enough, or is -1; the second is, or is `count` */
} ladder;

static void try_rungs(search *s, ladder *l, int lower, int upper) {
    attempt *first = &l->rungs[lower], *second = &l->rungs[upper];
    *first = start(s, first->recipe);
    if (upper > lower) *second = start(s, second->recipe);
    if (finish(s, first) == OH_FITS) {
        oh_launch_free(second->launch);
        second->launch = NULL;
        l->high = lower;
    } else if (finish(s, second) == OH_FITS) {
        l->low = lower;
        l->high = upper;
    } else {
        l->low = upper;
    }
}

/* The lowest rung that fits, or else the top one. Two neighbours run side by side. */
static attempt climb(search *s, ladder *l, int guess) {
    const bool costly = s->answer->need->recording->allocations.count > COSTLY_ALLOCATIONS;
    for (int round = 0; l->high - l->low > 1; round++) {
        if (round && costly && l->high < l->count) break;
        const int upper = (int)oh_min(oh_max(guess, l->low + 2), l->high - 1);
        const int lower = (int)oh_max(upper - 1, l->low + 1);
        try_rungs(s, l, lower, upper);
        /* The guess is most likely wrong by little. */
        guess = round ? (l->low + l->high + 1) / 2 : l->low == upper ? upper + 2 : lower - 1;
    }
    return l->rungs[oh_min(l->high, l->count - 1)];
}

static ladder *new_ladder(void) {
    ladder *l = oh_alloc(1, sizeof *l);
    l->low = -1;
    return l;
}

static void add_rung(ladder *l, oh_recipe recipe) {
    l->rungs[l->count].recipe = recipe;
    l->high = ++l->count;
}

/* `all` has every block checkpointed, and fits. `without` is the need with none. */
static attempt fewest_blocks(search *s, attempt all, int64_t without) {
    const Ophunt__Facts *facts = s->advisee.facts;
    const bool all_or_none =
        facts->transformers_model &&
        (facts->framework == OPHUNT__FACTS__FRAMEWORK__TRAINER || !facts->blocks_have_switch);
    const int blocks = all.recipe.checkpointed;
    if (all_or_none || blocks > MOST_RUNGS) return all;
    ladder *l = new_ladder();
    for (oh_recipe recipe = all.recipe; l->count < blocks; add_rung(l, recipe))
        recipe.checkpointed = l->count + 1;
    l->rungs[--l->high] = all;
    const double share =
        (double)(without - goal(s)) / (double)oh_max(1, without - all.device_bytes);
    const attempt best = climb(s, l, (int)ceil(fmin(share, 1) * blocks) - 1);
    free(l);
    return best;
}

/* Whole parts of the batch. One with few divisors may also be missed by a tenth. */
static bool keeps_effective_batch(int64_t whole, int64_t part, int64_t parts) {
    return part * parts == whole || (whole % 2 && llabs(part * parts - whole) * 10 <= whole);
}

static attempt accumulate(search *s, oh_recipe recipe, int64_t need) {
    const double share = (double)(goal(s) - s->fixed) / (double)oh_max(1, need - s->fixed);
    ladder *l = new_ladder();
    int guess = 0;
    for (int64_t parts = 2, last = s->batch; parts <= s->batch && l->count < MOST_RUNGS; parts++) {
        recipe.batch = (s->batch + parts / 2) / parts;
        recipe.accumulation = recipe.batch > 1 ? parts : s->batch;
        if (recipe.batch == last ||
            !keeps_effective_batch(s->batch, recipe.batch, recipe.accumulation))
            continue;
        last = recipe.batch;
        guess += (double)recipe.batch > share * (double)s->batch;
        add_rung(l, recipe);
    }
    const attempt best = climb(s, l, guess);
    free(l);
    return best;
}

/* Where there is no optimizer to hold back, any smaller batch will do. */
static attempt largest_batch(search *s, oh_recipe recipe) {
    oh_error ignored;
    oh_boundary boundary = {.axis = OH_OVER_BATCH, .most = s->batch - 1, .spares_tenth = true};
    const char *changes = oh_recipe_changes(&recipe, &s->advisee);
    if (oh_program_largest_batch(s->program, s->answer->target, changes, &boundary, &ignored) !=
        OH_OK)
        return (attempt){0};
    recipe.batch = oh_max(boundary.largest, 1);
    const oh_trial *trial = boundary.largest ? &boundary.at : &boundary.beyond;
    return (attempt){
        .recipe = recipe, .verdict = trial->verdict, .device_bytes = trial->device_bytes};
}

/* `need` is that with the recipe's other changes, or a guess. */
static attempt smaller_batch(search *s, oh_recipe recipe, int64_t need) {
    return s->advisee.facts->n_optimizers ? accumulate(s, recipe, need) : largest_batch(s, recipe);
}

/* Unless it is fused, an optimizer makes copies of the size of its state. */
static bool update_holds_much(const search *s) {
    const oh_holders *holders = &s->answer->need->holders;
    const oh_failure *failure = &s->answer->run.failure;
    int64_t bytes = 0;
    for (int i = 0; i < holders->count; i++) {
        const oh_holder *h = &holders->items[i];
        if (h->site.phase == OH_PHASE_UPDATE && h->kind != OH_KIND_OPTIMIZER) bytes += h->bytes;
    }
    return bytes > s->need / 100 ||
           (failure->happened && failure->asker.site.phase == OH_PHASE_UPDATE);
}

static bool is_given(const search *s, const char *change) {
    const oh_words *given = &s->program->request.changes;
    for (int i = 0; i < given->count; i++)
        if (oh_starts_with(given->items[i], change)) return true;
    return false;
}

static oh_recipe possible_changes(const search *s) {
    const Ophunt__Facts *facts = s->advisee.facts;
    const bool can_checkpoint =
        facts->trains && !facts->checkpointing && !is_given(s, "checkpoint");
    return (oh_recipe){.expandable_segments = !facts->expandable_segments,
                       .fused_optimizer = facts->can_fuse_optimizer &&
                                          facts->gradient_bytes > (uint64_t)s->need / 100,
                       .no_grad = facts->n_needless_graphs && !is_given(s, "no-grad"),
                       .autocast = !*facts->autocast && oh_equal(facts->parameter_dtype, "float32"),
                       .checkpointed = can_checkpoint ? oh_advisee_blocks(&s->advisee) : 0};
}

/* Expandable segments win back only what is reserved and not allocated. */
static bool segments_could_do(const search *s) {
    const oh_gpu_peak *gpu = fullest(s);
    return gpu->peak.allocated - gpu->at_peak.bytes[OH_KIND_WORKSPACE] <= room(s);
}

static attempt start_if(search *s, bool worth_it, oh_recipe recipe) {
    return worth_it ? start(s, recipe) : (attempt){0};
}

static void try_each_alone(search *s) {
    const oh_recipe *can = &s->possible;
    attempt harmless[] = {
        start_if(s, can->expandable_segments && segments_could_do(s),
                 (oh_recipe){.expandable_segments = true}),
        start_if(s, can->fused_optimizer && update_holds_much(s),
                 (oh_recipe){.fused_optimizer = true}),
        start_if(s, can->no_grad, (oh_recipe){.no_grad = true}),
    };
    attempt autocast = start_if(s, can->autocast, (oh_recipe){.autocast = true});
    attempt checkpoint =
        start_if(s, can->checkpointed, (oh_recipe){.checkpointed = can->checkpointed});
    for (int i = 0; i < OH_COUNT(harmless); i++) offer(s, &harmless[i]);
    if (s->batch > 1) {
        attempt batch = smaller_batch(s, (oh_recipe){0}, s->need);
        offer(s, &batch);
    }
    offer(s, &autocast);
    if (finish(s, &checkpoint) == OH_FITS) checkpoint = fewest_blocks(s, checkpoint, s->need);
    offer(s, &checkpoint);
}

static int count_changes(const oh_recipe *recipe) {
    return recipe->expandable_segments + recipe->fused_optimizer + recipe->no_grad +
           recipe->autocast + (recipe->checkpointed > 0);
}

/* `a` does more harm. Of two that both fail, it comes closer. */
static bool is_better(const attempt *a, const attempt *than) {
    return a->verdict && (!than->verdict || a->verdict < than->verdict || than->verdict == OH_OOM);
}

/* With the batch as it is, and then with a smaller one. */
static attempt try_together(search *s, oh_recipe recipe) {
    attempt together = start_if(s, count_changes(&recipe) > 1, recipe);
    if (finish(s, &together) == OH_FITS)
        return recipe.checkpointed ? fewest_blocks(s, together, s->need) : together;
    if (s->batch <= 1 || !count_changes(&recipe)) return together;
    const attempt smaller = smaller_batch(s, recipe, s->need);
    return is_better(&smaller, &together) ? smaller : together;
}

/* Adds one more harmful change at a time, but none that has broken the program. */
static void try_combinations(search *s) {
    const oh_recipe *can = &s->possible;
    oh_recipe recipe = {.expandable_segments = can->expandable_segments,
                        .fused_optimizer = can->fused_optimizer,
                        .no_grad = can->no_grad};
    attempt best = try_together(s, recipe);
    for (int stage = 0; stage < 2 && best.verdict != OH_FITS; stage++) {
        if (stage ? !can->checkpointed : !can->autocast) continue;
        oh_recipe more = recipe;
        more.autocast |= !stage;
        more.checkpointed = stage ? can->checkpointed : 0;
        const attempt next = try_together(s, more);
        if (next.verdict) recipe = more;
        if (is_better(&next, &best)) best = next;
    }
    offer(s, &best);
}

static int64_t present_batch(const search *s) {
    if (is_given(s, "accumulate") || s->program->request.accumulate > 1) return 0;
    return s->advisee.batch_is_in_command ? oh_command_given_dim(s->program, "batch")
                                          : s->advisee.facts->batch;
}

/* All of it is there at once during an update, unless that happens inside the backward pass. */
static int64_t weights_and_state(const search *s) {
    const Ophunt__Facts *facts = s->advisee.facts;
    const uint64_t bytes = facts->parameter_bytes + facts->gradient_bytes + facts->optimizer_bytes;
    return bytes <= (uint64_t)fullest(s)->peak.allocated ? (int64_t)bytes : 0;
}

oh_status oh_program_remedy(oh_answer *answer, oh_error *err) {
    (void)err; /* a change that breaks the program is left out */
    oh_program *program = oh_program_of(answer->source);
    const Ophunt__Recording *recording = answer->need->recording->message;
    if (!recording->facts || !recording->outcome) return OH_OK;
    search s = {.answer = answer,
                .program = program,
                .advisee = {.recording = recording,
                            .facts = recording->facts,
                            .has_bfloat16 = answer->target->compute_capability >= BFLOAT16_FROM,
                            .batch_is_in_command = oh_command_has_dim(program, "batch"),
                            .arena = &answer->arena},
                .need = oh_trace_device_bytes(answer->need)};
    s.fixed = weights_and_state(&s) + fullest(&s)->context;
    s.batch = present_batch(&s);
    s.possible = possible_changes(&s);
    if (weights_and_state(&s) > room(&s)) {
        answer->advice = oh_advise_on_weights(&s.advisee, room(&s));
    } else if (answer->need->growth.trend == OH_LEAK && answer->run.failure.extrapolated) {
        /* Anything else only puts the failure off. */
        attempt no_grad = start_if(&s, s.possible.no_grad, (oh_recipe){.no_grad = true});
        offer(&s, &no_grad);
    } else {
        try_each_alone(&s);
        if (!s.found) try_combinations(&s);
        if (!s.found && !s.batch && !s.advisee.batch_is_in_command && !is_given(&s, "accumulate"))
            answer->advice = "to have a smaller batch tried too, write {batch} in the command, and "
                             "give its value with --batch";
    }
    return OH_OK;
}
