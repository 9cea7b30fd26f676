#include "harness/program/advice.h"

#include <stdlib.h>

#include "harness/base/file.h"

#define TEXT(...) oh_arena_printf(w->program->arena, __VA_ARGS__)

typedef struct {
    const oh_advisee *program;
    const oh_recipe *recipe;
    oh_text advice, lines;
    oh_text arguments; /* of the framework's own, a line each */
} wording;

static bool uses(const oh_advisee *program, Ophunt__Facts__Framework framework) {
    return program->facts->framework == framework;
}

static bool uses_trainer(const oh_advisee *program) {
    return uses(program, OPHUNT__FACTS__FRAMEWORK__TRAINER);
}

static bool uses_lightning(const oh_advisee *program) {
    return uses(program, OPHUNT__FACTS__FRAMEWORK__LIGHTNING);
}

int oh_advisee_blocks(const oh_advisee *program) {
    return program->facts->n_repeated ? (int)program->facts->repeated[0]->n_modules : 0;
}

static const Ophunt__Site *needless_graph(const oh_advisee *program, size_t index) {
    static const Ophunt__Site unknown = OPHUNT__SITE__INIT;
    const uint32_t site = program->facts->needless_graphs[index];
    return site < program->recording->n_sites ? program->recording->sites[site] : &unknown;
}

static const char *keep(const oh_advisee *program, oh_text *text) {
    const char *kept = oh_arena_string(program->arena, oh_text_string(text));
    oh_text_free(text);
    return kept;
}

static const char *list_needless_graphs(const oh_advisee *program, const char *separator) {
    const Ophunt__Recording *recording = program->recording;
    oh_notes places = {0};
    for (size_t i = 0; i < program->facts->n_needless_graphs; i++) {
        const Ophunt__Site *site = needless_graph(program, i);
        if (site->file < recording->n_strings)
            oh_notes_add(&places, "%s:%u", oh_path_name(recording->strings[site->file]),
                         site->line);
    }
    oh_text list = {0};
    for (int i = 0; i < places.lines.count; i++)
        oh_text_printf(&list, "%s%s", i ? separator : "", places.lines.items[i]);
    oh_notes_free(&places);
    return keep(program, &list);
}

/* Alone, no-grad covers modules in eval(), and all modules of a program without an optimizer. */
static bool no_grad_needs_lines(const oh_advisee *program) {
    const Ophunt__Facts *facts = program->facts;
    if (!facts->trains) return false;
    for (size_t i = 0; i < facts->n_needless_graphs; i++)
        if (!needless_graph(program, i)->in_eval) return true;
    return !facts->n_optimizers;
}

static void list_changes(const oh_recipe *recipe, const oh_advisee *program, oh_words *changes) {
    oh_arena *arena = program->arena;
    if (recipe->expandable_segments) *OH_PUSH(*changes) = "expandable-segments";
    if (recipe->fused_optimizer) *OH_PUSH(*changes) = "fused-optimizer";
    if (recipe->no_grad)
        *OH_PUSH(*changes) =
            no_grad_needs_lines(program)
                ? oh_arena_printf(arena, "no-grad=%s", list_needless_graphs(program, ","))
                : "no-grad";
    if (recipe->accumulation)
        *OH_PUSH(*changes) = oh_arena_printf(arena, "accumulate=%" PRId64, recipe->accumulation);
    if (recipe->autocast) *OH_PUSH(*changes) = "autocast";
    if (recipe->checkpointed)
        *OH_PUSH(*changes) = recipe->checkpointed < oh_advisee_blocks(program)
                                 ? oh_arena_printf(arena, "checkpoint=%d", recipe->checkpointed)
                                 : "checkpoint";
}

const char *oh_recipe_changes(const oh_recipe *recipe, const oh_advisee *program) {
    oh_words changes = {0};
    list_changes(recipe, program, &changes);
    oh_text text = {0};
    for (int i = 0; i < changes.count; i++)
        oh_text_printf(&text, "%s%s", i ? " " : "", changes.items[i]);
    free(changes.items);
    return keep(program, &text);
}

static void advise(wording *w, const char *advice) {
    oh_text_printf(&w->advice, "%s%s", w->advice.length ? "; " : "", advice);
}

/* For what the framework has an argument for: that is the advice too. */
static void set_argument(wording *w, const char *argument) {
    advise(w, argument);
    oh_text_printf(&w->arguments, "%s,\n", argument);
}

static void word_expandable_segments(wording *w) {
    const char *given = w->program->recording->allocator_settings;
    const char *value = TEXT("%s%sexpandable_segments:True", given, *given ? "," : "");
    advise(w, TEXT("PYTORCH_CUDA_ALLOC_CONF=%s", value));
    oh_text_printf(&w->lines,
                   "# before `import torch`\n"
                   "import os\n"
                   "os.environ[\"PYTORCH_CUDA_ALLOC_CONF\"] = \"%s\"\n",
                   value);
}

static void word_fused_optimizer(wording *w) {
    const Ophunt__Facts *facts = w->program->facts;
    const char *optimizer = facts->n_optimizers == 1 ? facts->optimizers[0] : "optimizer";
    if (uses_trainer(w->program) && oh_equal(optimizer, "AdamW")) {
        set_argument(w, "optim=\"adamw_torch_fused\"");
        return;
    }
    advise(w, TEXT("fused=True for the %s", optimizer));
    oh_text_puts(&w->lines, "# after the optimizer is made; or give it fused=True\n"
                            "for group in optimizer.param_groups:\n"
                            "    group.update(fused=True, foreach=None)\n");
}

static void word_no_grad(wording *w) {
    const char *places = list_needless_graphs(w->program, ", ");
    advise(w, TEXT("torch.no_grad() at %s", places));
    oh_text_printf(&w->lines, "# around the model's call at %s\nwith torch.no_grad():\n", places);
}

static void word_accumulation(wording *w) {
    const int64_t passes = w->recipe->accumulation * oh_max(w->program->facts->accumulation, 1);
    if (uses_trainer(w->program)) {
        set_argument(w, TEXT("gradient_accumulation_steps=%" PRId64, passes));
    } else if (uses_lightning(w->program)) {
        set_argument(w, TEXT("accumulate_grad_batches=%" PRId64, passes));
    } else {
        advise(w,
               TEXT("an update after every %" PRId64 " batches%s", passes,
                    w->program->facts->batch_norm ? " (batch norm sees the smaller batch)" : ""));
        oh_text_printf(&w->lines,
                       "# in place of backward(), step() and zero_grad(); `step` counts batches\n"
                       "(loss / %" PRId64 ").backward()\n"
                       "if (step + 1) %% %" PRId64 " == 0:\n"
                       "    optimizer.step()\n"
                       "    optimizer.zero_grad()\n",
                       passes, passes);
    }
}

static void word_batch(wording *w) {
    const int64_t batch = w->recipe->batch;
    if (w->program->batch_is_in_command) {
        advise(w, TEXT("batch %" PRId64, batch));
    } else if (uses_trainer(w->program)) {
        set_argument(w, TEXT("per_device_train_batch_size=%" PRId64, batch));
        oh_text_printf(&w->arguments, "per_device_eval_batch_size=%" PRId64 ",\n", batch);
    } else {
        advise(w, TEXT("batch_size=%" PRId64, batch));
        oh_text_printf(&w->lines, "# in each DataLoader\nbatch_size=%" PRId64 ",\n", batch);
    }
    if (w->recipe->accumulation) word_accumulation(w);
}

static void word_autocast(wording *w) {
    const bool brain = w->program->has_bfloat16;
    if (uses_trainer(w->program)) {
        set_argument(w, brain ? "bf16=True" : "fp16=True");
    } else if (uses_lightning(w->program)) {
        set_argument(w, brain ? "precision=\"bf16-mixed\"" : "precision=\"16-mixed\"");
    } else {
        const bool scales = !brain && w->program->facts->trains;
        advise(w, brain ? "autocast to bfloat16" : "autocast to float16");
        oh_text_printf(&w->lines,
                       "# around the forward pass and the loss%s\n"
                       "with torch.autocast(\"cuda\", dtype=torch.%s):\n",
                       scales ? "; float16 needs a torch.amp.GradScaler too" : "",
                       brain ? "bfloat16" : "float16");
    }
}

/* As Python, from `model`. A Sequential's class does not tell it from its containers. */
static const char *blocks_expression(wording *w, int first, int end) {
    const Ophunt__Repeated *blocks = w->program->facts->repeated[0];
    if (oh_equal(blocks->type, "Sequential")) {
        oh_text names = {0};
        for (int i = first; i < end; i++)
            oh_text_printf(&names, "%s\"%s\"", i > first ? ", " : "", blocks->modules[i]);
        return TEXT("map(model.get_submodule, [%s])", keep(w->program, &names));
    }
    const char *slice = first                          ? TEXT("[%d:]", first)
                        : end < (int)blocks->n_modules ? TEXT("[:%d]", end)
                                                       : "";
    return TEXT("[m for m in model.modules() if type(m).__name__ == \"%s\"]%s", blocks->type,
                slice);
}

static void word_checkpointing(wording *w) {
    static const char kwargs[] = "gradient_checkpointing_kwargs={\"use_reentrant\": False}";
    const Ophunt__Facts *facts = w->program->facts;
    const int count = w->recipe->checkpointed, all = oh_advisee_blocks(w->program);
    if (uses_trainer(w->program) && facts->transformers_model && count == all) {
        set_argument(w, "gradient_checkpointing=True");
        oh_text_printf(&w->arguments, "%s,\n", kwargs);
        return;
    }
    advise(w, count == all ? TEXT("checkpoint each %s", facts->repeated[0]->type)
                           : TEXT("checkpoint %d of the %d %s blocks", count, all,
                                  facts->repeated[0]->type));
    oh_text_puts(&w->lines, "# after the model is made\n");
    if (facts->transformers_model) {
        oh_text_printf(&w->lines, "model.gradient_checkpointing_enable(%s)\n", kwargs);
        if (count < all)
            oh_text_printf(&w->lines,
                           "for block in %s:\n    block.gradient_checkpointing = False\n",
                           blocks_expression(w, count, all));
        return;
    }
    oh_text_printf(&w->lines,
                   "from functools import partial\n"
                   "from torch.utils.checkpoint import checkpoint\n"
                   "for block in %s:\n"
                   "    block.forward = partial(checkpoint, block.forward, use_reentrant=False)\n",
                   blocks_expression(w, 0, count));
}

static void list_options(const oh_recipe *recipe, const oh_advisee *program, oh_words *options) {
    if (recipe->batch)
        oh_words_add(options, OH_WORDS("--batch",
                                       oh_arena_printf(program->arena, "%" PRId64, recipe->batch)));
    oh_words changes = {0};
    list_changes(recipe, program, &changes);
    for (int i = 0; i < changes.count; i++)
        oh_words_add(options, OH_WORDS("--with", changes.items[i]));
    free(changes.items);
}

void oh_recipe_describe(const oh_recipe *recipe, const oh_advisee *program, oh_remedy *remedy) {
    wording w = {.program = program, .recipe = recipe};
    if (recipe->expandable_segments) word_expandable_segments(&w);
    if (recipe->fused_optimizer) word_fused_optimizer(&w);
    if (recipe->no_grad) word_no_grad(&w);
    if (recipe->batch) word_batch(&w);
    if (recipe->autocast) word_autocast(&w);
    if (recipe->checkpointed) word_checkpointing(&w);
    if (w.arguments.length)
        oh_text_printf(&w.lines, "# in %s(...)\n%s",
                       uses_trainer(program) ? "TrainingArguments" : "Trainer", w.arguments.bytes);
    oh_text_free(&w.arguments);
    remedy->advice = keep(program, &w.advice);
    remedy->lines = keep(program, &w.lines);
    list_options(recipe, program, &remedy->options);
}

const char *oh_advise_on_weights(const oh_advisee *program, int64_t room) {
    const Ophunt__Facts *facts = program->facts;
    const int64_t weights = (int64_t)facts->parameter_bytes,
                  state = (int64_t)facts->optimizer_bytes;
    const int64_t all = weights + (int64_t)facts->gradient_bytes + state;
    const bool is_float32 = oh_equal(facts->parameter_dtype, "float32");
    const bool is_quantized = oh_ends_with(facts->parameter_dtype, "int8");
    const int64_t width = is_float32 ? 4 : 2; /* bytes of a weight */
    const bool trains_most = facts->gradient_bytes > facts->parameter_bytes / 2;
    /* What each would leave of the same bytes. Activations come on top. */
    const struct {
        bool applies;
        const char *name;
        int64_t bytes;
    } ways[] = {
        {state > weights, "an 8-bit optimizer", all - state + state / width},
        {is_float32, "bfloat16 weights", all / 2},
        {trains_most, "LoRA", weights},
        {trains_most && is_float32, "LoRA on bfloat16 weights", weights / 2},
        {!is_quantized, facts->trains ? "QLoRA on 4-bit weights" : "4-bit weights",
         weights / (2 * width)},
    };
    oh_text text = {0};
    oh_text_printf(&text,
                   "no batch will help: %s alone take %s of the %s that are free. What could:",
                   all > weights ? "weights, gradients and optimizer state" : "the weights",
                   oh_size_text(all).text, oh_size_text(room).text);
    for (int i = 0; i < OH_COUNT(ways); i++)
        if (ways[i].applies && ways[i].bytes < room)
            oh_text_printf(&text, " %s (about %s),", ways[i].name,
                           oh_size_text(ways[i].bytes).text);
    const int64_t ranks = facts->sharded ? oh_max(program->recording->world_size, 1) : 1;
    oh_text_printf(&text, " %s over at least %" PRId64 " such GPUs, or a larger card",
                   facts->trains ? "FSDP" : "a device_map", oh_size_mul(all, ranks) / room + 1);
    return keep(program, &text);
}
