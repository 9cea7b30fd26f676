/* A command that runs PyTorch, as a source. Each run of it is a launch, in a sandbox. */
#pragma once

#include "harness/program/server.h"
#include "harness/search/answer.h"
#include "harness/search/fit.h"
#include "harness/session/frontend.h"

extern const oh_frontend oh_program_frontend;

/* For a front end that runs a program of its own. The words are copied. */
typedef struct {
    oh_words command;      /* may hold {batch} and {NAME} */
    oh_words defaults;     /* options that yield to the user's, as "--dim" "seq=512" */
    const char *noun;      /* "a Hugging Face model"; NULL: "a program" */
    oh_option_set options; /* that it takes besides a program's */
} oh_program_plan;

typedef struct oh_program {
    oh_source source;
    oh_source_type type;
    oh_request request; /* the user's, after the defaults */
    oh_words command;
    const char *python_folder, *vgpu_folder;
    oh_target real_target; /* with --gpu: the target, once a run has shown its context */

    const oh_scratch *scratch; /* NULL before the first launch */
    OH_VECTOR(struct oh_launch *) launches;
    int launches_made;
    oh_server server;
    oh_console console;
} oh_program;

/* As a front end's `open`. */
oh_status oh_program_open(const oh_opening *opening, const oh_program_plan *plan,
                          oh_source **source, oh_error *err);

static inline oh_program *oh_program_of(oh_source *source) {
    return (oh_program *)source;
}

/* The full path of what ships with ophunt for programs: "python", "vgpu". */
oh_status oh_program_find_own(const char *name, oh_arena *arena, const char **path, oh_error *err);

/* answer.c: a source type's `answer`. */
oh_status oh_program_answer(oh_answer *answer, oh_error *err);
/* gpus.c: its part for a sharded program. */
void oh_program_find_fewest_gpus(oh_answer *answer);
/* remedies.c: a source type's `remedy`. */
oh_status oh_program_remedy(oh_answer *answer, oh_error *err);
/* fit.c: a source type's `fit`. */
oh_status oh_program_fit(oh_fit *fit, oh_error *err);
/* The same search for a remedy: the largest batch up to `most` that runs with those changes of
 * --with, which may be NULL. Set `most`, and `spares_tenth` if wanted. */
oh_status oh_program_largest_batch(oh_program *program, const oh_target *target,
                                   const char *changes, oh_boundary *boundary, oh_error *err);
/* real_gpu.c: a source type's `describe_gpu`. It asks the driver, and so needs no toolkit. */
oh_status oh_program_describe_gpu(int index, oh_gpu_facts *facts, oh_error *err);
