/* Tells a command from a net, and checks what is asked of it before anything is started. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/base/suggest.h"
#include "harness/program/command.h"
#include "vgpu/vgpu.h"

static const char *const known_changes[] = {"expandable-segments", "autocast", "checkpoint",
                                            "fused-optimizer",     "no-grad",  "accumulate"};

static bool is_executable(const char *path) {
    return oh_file_exists(path) && access(path, X_OK) == 0;
}

static bool is_on_path(const char *name) {
    const char *folders = getenv("PATH");
    bool found = false;
    for (size_t length; folders && *folders && !found; folders += length + (folders[length] != 0)) {
        length = strcspn(folders, ":");
        oh_text path = {0};
        oh_text_printf(&path, "%.*s/%s", length ? (int)length : 1, length ? folders : ".", name);
        found = is_executable(path.bytes);
        oh_text_free(&path);
    }
    return found && !strchr(name, '/');
}

static bool starts_like(const oh_file *file, const char *start) {
    return file && file->length >= strlen(start) && !memcmp(file->bytes, start, strlen(start));
}

/* Whether a name that nothing has was meant for a net or another input. */
static bool is_meant_for_input(const oh_opening *opening) {
    static const char *const endings[] = {".pb",   ".pbtxt",  ".prototxt", ".txt",
                                          ".onnx", ".yaml",   ".yml",      ".json",
                                          ".pkl",  ".pickle", ".zip"};
    for (int i = 0; i < OH_COUNT(endings); i++)
        if (oh_ends_with(opening->name, endings[i])) return true;
    oh_suggestion near = {.word = opening->name};
    const oh_listing *listing;
    for (int i = 0; (listing = oh_context_listing(opening->context, i)); i++) {
        if (oh_equal(listing->name, opening->name)) return true;
        oh_suggest_offer(&near, listing->name);
    }
    return oh_starts_with(opening->name, "hf:") ||
           (near.best && opening->request->operands.count == 1 && !is_on_path(opening->name));
}

static bool follows_dashes(const oh_request *request) {
    return request->after_dashes == request->operands.count;
}

static bool is_interpreter(const char *name) {
    return oh_starts_with(oh_path_name(name), "python") ||
           oh_has_word("torchrun accelerate deepspeed bash sh", oh_path_name(name));
}

/* A bundle can name anything, and must never start it. */
static bool recognises(const oh_opening *opening) {
    const char *name = opening->name;
    struct stat about;
    if (opening->context->files->sealed) return false;
    if (oh_ends_with(name, ".py") || oh_ends_with(name, ".sh") || oh_ends_with(name, ".ipynb"))
        return true;
    if (starts_like(opening->file, "\177ELF") || starts_like(opening->file, "#!"))
        return follows_dashes(opening->request) || is_interpreter(name);
    if (opening->exists) return false;
    if (!follows_dashes(opening->request)) return is_interpreter(name) && is_on_path(name);
    return is_on_path(name) ? !is_meant_for_input(opening)
                            : stat(name, &about) != 0 && !is_meant_for_input(opening);
}

static oh_status refuse_missing(const char *name, oh_error *err) {
    if (strchr(name, ' '))
        return oh_fail(err, OH_INVALID,
                       "there is no command '%s'; give its words after -- without quotes around "
                       "them all",
                       name);
    const bool has_python3 = oh_equal(name, "python") && is_on_path("python3");
    return oh_fail(err, OH_INVALID, "%s: no such command or file; %s", name,
                   has_python3 ? "write python3, or activate the environment that has PyTorch"
                               : "check the name, or activate the environment that has it");
}

/* What must stand before the first word for it to be run; NULL if nothing. */
static const char *starter_of(const oh_opening *opening) {
    const char *name = opening->name;
    if (!opening->exists) return strchr(name, '=') && !strchr(name, ' ') ? "env" : NULL;
    const bool runs_itself = follows_dashes(opening->request) && strchr(name, '/') &&
                             is_executable(name) && starts_like(opening->file, "#!");
    if (runs_itself) return NULL;
    return oh_ends_with(name, ".py") ? "python3" : oh_ends_with(name, ".sh") ? "bash" : NULL;
}

static oh_status open_command(const oh_opening *opening, oh_source **source, oh_error *err) {
    const oh_request *request = opening->request;
    const char *name = opening->name, *starter = starter_of(opening);
    if (oh_ends_with(name, ".ipynb"))
        return oh_fail(err, OH_INVALID,
                       "%s is a notebook; make a script of it with `jupyter nbconvert --to script`",
                       name);
    if (!starter && !opening->exists && !is_on_path(name)) return refuse_missing(name, err);
    if (!starter && !follows_dashes(request))
        return oh_fail(err, OH_INVALID,
                       "put -- before a command, as in `ophunt --card 4090 -- %s train.py`", name);
    oh_program_plan plan = {0};
    if (starter) *OH_PUSH(plan.command) = starter;
    oh_words_add(&plan.command, request->operands.items, request->operands.count);
    const oh_status status = oh_program_open(opening, &plan, source, err);
    free(plan.command.items);
    return status;
}

const oh_frontend oh_program_frontend = {.recognises = recognises, .open = open_command};

static oh_status check_change(const char *change, oh_arena *arena, oh_error *err) {
    const size_t length = strcspn(change, "=");
    oh_suggestion near = {.word = oh_arena_copy(arena, change, length)};
    const char *value = change[length] ? change + length + 1 : NULL;
    const bool takes_count = oh_has_word("checkpoint accumulate", near.word);
    /* checkpoint=CLASS and no-grad=FILE:LINE; the recorder warns if nothing matches. */
    const bool is_name = value && oh_has_word("checkpoint no-grad", near.word) &&
                         value[strspn(value, "0123456789-")] && !strchr(value, ' ');
    const bool is_count = value && !value[strspn(value, "0123456789")] && strtod(value, NULL) >= 1;
    for (int i = 0; i < OH_COUNT(known_changes); i++) {
        oh_suggest_offer(&near, known_changes[i]);
        if (!oh_equal(near.word, known_changes[i])) continue;
        if (value ? is_name || (takes_count && is_count) : !oh_equal(near.word, "accumulate"))
            return OH_OK;
        return oh_fail(err, OH_INVALID, "--with %s: write %s%s", change, near.word,
                       takes_count ? "=N, with a whole number above 0" : " alone");
    }
    return oh_fail(err, OH_INVALID,
                   "--with: '%s' is not one of expandable-segments, autocast, checkpoint[=BLOCKS], "
                   "fused-optimizer, no-grad, accumulate=N%s",
                   change, near.best ? oh_suggest_phrase(&near) : "");
}

/* -E and -I ignore PYTHONPATH, and -S sitecustomize, which are how the recorder gets in. */
static oh_status check_interpreter(const oh_words *command, oh_error *err) {
    if (!oh_starts_with(oh_path_name(command->items[0]), "python")) return OH_OK;
    for (int i = 1; i < command->count && command->items[i][0] == '-'; i++) {
        const char *flags = command->items[i] + 1;
        const size_t switches = strcspn(flags, "-cmWX"); /* those take the rest as their value */
        if (strcspn(flags, "EIS") < switches)
            return oh_fail(err, OH_INVALID,
                           "python -%s shuts out ophunt's recorder; leave out -E, -I and -S",
                           flags);
        if (flags[switches] == 'c' || flags[switches] == 'm') break;
    }
    return OH_OK;
}

static oh_status check_request(oh_program *program, oh_purpose purpose, oh_error *err) {
    const oh_request *request = &program->request;
    if (request->cpu)
        return oh_fail(err, OH_INVALID,
                       "--cpu is for nets; leave it out, and the program runs on the virtual GPU");
    if (request->gpu && request->gpus > 0)
        return oh_fail(err, OH_INVALID,
                       "--gpus is for the virtual GPU; name real ones as --gpu 0,1, and start the "
                       "program as you usually do");
    for (int i = 0; i < request->changes.count; i++)
        OH_TRY(check_change(request->changes.items[i], &program->source.arena, err));
    OH_TRY(check_interpreter(&program->command, err));
    const char *searched = request->over ? request->over : "batch";
    return oh_command_check_dims(program, purpose == OH_TO_RESIZE ? searched : NULL, err);
}

static oh_status run(oh_source *source, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err) {
    const oh_variation variation = {.batch = settings->batch,
                                    .unlimited = settings->limit == OH_NO_LIMIT && !settings->room,
                                    .details = settings->details};
    oh_launch *launch = oh_launch_start(oh_program_of(source), target, variation);
    const oh_status status = oh_launch_finish(launch, err);
    *trace = oh_launch_take_trace(launch);
    return status;
}

static void close_program(oh_source *source) {
    oh_program *program = oh_program_of(source);
    oh_launches_close(program);
    oh_request_free(&program->request);
    free(program->command.items);
}

static const oh_source_type program_type = {
    .noun = "a program",
    .options = {OH_ABOUT_LIMIT | OH_ABOUT_DEVICE | OH_ABOUT_PROGRAM,
                "--batch --dim --iters --gpus --accumulate"},
    .run = run,
    .close = close_program,
    .describe_gpu = oh_program_describe_gpu,
    .answer = oh_program_answer,
    .remedy = oh_program_remedy,
    .fit = oh_program_fit,
};

static oh_words copy_words(const oh_words *words, oh_arena *arena) {
    oh_words copy = {0};
    for (int i = 0; i < words->count; i++) *OH_PUSH(copy) = oh_arena_string(arena, words->items[i]);
    return copy;
}

static void take_plan(oh_program *program, const oh_program_plan *plan) {
    oh_source *source = &program->source;
    program->type = program_type;
    source->type = &program->type;
    if (plan->noun) program->type.noun = plan->noun;
    program->type.options.topics |= plan->options.topics;
    if (plan->options.names)
        program->type.options.names = oh_arena_printf(
            &source->arena, "%s %s", program_type.options.names, plan->options.names);
    program->command = copy_words(&plan->command, &source->arena);
}

/* The script says more than its interpreter. */
static const char *name_of(const oh_program *program) {
    const oh_words *operands = &program->request.operands;
    for (int i = 0; i < operands->count; i++)
        if (oh_ends_with(operands->items[i], ".py")) return oh_path_name(operands->items[i]);
    return program->source.name;
}

oh_status oh_program_open(const oh_opening *opening, const oh_program_plan *plan,
                          oh_source **source, oh_error *err) {
    oh_program *program = oh_source_new(opening, &program_type, sizeof *program);
    oh_source *base = *source = &program->source;
    take_plan(program, plan);
    oh_words defaults = copy_words(&plan->defaults, &base->arena);
    const oh_status status =
        oh_request_extend(opening->request, &defaults, NULL, &program->request, err);
    free(defaults.items);
    OH_TRY(status);
    const oh_request *request = &program->request;
    base->name = name_of(program);
    base->settings.runtime = OH_PYTORCH;
    base->settings.pool = OH_POOL_C10;
    base->settings.iterations = (int)oh_max(request->iterations, 0);
    base->batch = oh_max(oh_command_given_dim(program, "batch"), 1);
    base->has_batch = true;
    base->gpu_count = (int)oh_max(request->gpus, 1);
    OH_TRY(check_request(program, opening->purpose, err));
    OH_TRY(oh_program_find_own("python", &base->arena, &program->python_folder, err));
    return oh_program_find_own(OH_VGPU_FOLDER, &base->arena, &program->vgpu_folder, err);
}
