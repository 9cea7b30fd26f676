/* The public reports about PyTorch, as programs of our own. docs/cases.md goes through them. */
#include <stdlib.h>

#include "nets/programs/programs.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    oh_listing listing;
    const char *script;
    const char *const *arguments; /* ended by NULL */
    const char *flag;             /* an option of ophunt's that the script takes too; or NULL */
} bundled_program;

static const bundled_program programs[] = {
    {.listing = {.name = "random-scales",
                 .about = "DeepLab with a random scale in each step",
                 .options = WORDS("--batch", "6", "--dim", "side=321"),
                 .is_program = true},
     .script = "random_scales.py",
     .arguments = WORDS("--batch", "{batch}", "--side", "{side}")},
    {.listing = {.name = "ctx-leak",
                 .about = "A pooling function that keeps its output on ctx",
                 .options = WORDS(NULL),
                 .is_program = true},
     .script = "ctx_leak.py",
     .arguments = WORDS(NULL)},
    {.listing = {.name = "ctx-fixed",
                 .about = "The same, keeping only what backward needs",
                 .options = WORDS(NULL),
                 .is_program = true},
     .script = "ctx_leak.py",
     .arguments = WORDS("--fixed")},
    {.listing = {.name = "segmentation",
                 .about = "An FCN, with cuDNN or with --no-cudnn",
                 .options = WORDS("--batch", "1"),
                 .is_program = true},
     .script = "segmentation.py",
     .arguments = WORDS("--batch", "{batch}"),
     .flag = "--no-cudnn"},
    {.listing = {.name = "data-parallel",
                 .about = "Human parsing at 473x473 under DataParallel",
                 .options = WORDS("--batch", "8", "--gpus", "4"),
                 .is_program = true},
     .script = "data_parallel.py",
     .arguments = WORDS("--batch", "{batch}")},
};

static const oh_listing *listing(int index) {
    return index < OH_COUNT(programs) ? &programs[index].listing : NULL;
}

static const bundled_program *program_named(const char *name) {
    for (int i = 0; i < OH_COUNT(programs); i++)
        if (oh_equal(programs[i].listing.name, name)) return &programs[i];
    return NULL;
}

static bool recognises(const oh_opening *opening) {
    return !opening->exists && program_named(opening->name);
}

static oh_words words_of(const char *const *list) {
    oh_words words = {0};
    while (*list) *OH_PUSH(words) = *list++;
    return words;
}

static oh_status open_case(const oh_opening *opening, oh_source **source, oh_error *err) {
    const bundled_program *program = program_named(opening->name);
    oh_program_plan plan = {.command = words_of(program->arguments),
                            .defaults = words_of(program->listing.options),
                            .options = {.names = program->flag}};
    if (program->flag && oh_request_gives(opening->request, program->flag))
        *OH_PUSH(plan.command) = program->flag;
    const oh_status status = oh_bundled_program_open(opening, program->script, &plan, source, err);
    free(plan.command.items);
    free(plan.defaults.items);
    return status;
}

const oh_frontend oh_cases_frontend = {
    .recognises = recognises, .open = open_case, .listing = listing};
