#include "nets/programs/programs.h"

#include <jansson.h>
#include <stdlib.h>

#include "harness/program/command.h"

enum { INTERPRETER_AND_SCRIPT = 2 };

/* Each script has this line, and takes these words before those of its command line. */
static const char arguments_line[] = "ARGUMENTS: list[str] = []";

/* An argument such as {batch} becomes its number. */
static json_t *argument_as_given(oh_program *program, const char *word) {
    oh_arena *arena = &program->source.arena;
    const bool is_dim = word[0] == '{' && oh_ends_with(word, "}");
    const int64_t number =
        is_dim ? oh_command_given_dim(program, oh_arena_copy(arena, word + 1, strlen(word) - 2))
               : 0;
    return number ? json_sprintf("%" PRId64, number) : json_string(word);
}

/* A JSON list of strings is also Python. */
static oh_status list_arguments(oh_program *program, char **text, oh_error *err) {
    json_t *list = json_array();
    bool is_text = true;
    for (int i = INTERPRETER_AND_SCRIPT; i < program->command.count; i++)
        is_text &=
            !json_array_append_new(list, argument_as_given(program, program->command.items[i]));
    *text = is_text ? json_dumps(list, 0) : NULL;
    json_decref(list);
    return *text ? OH_OK : oh_fail(err, OH_INVALID, "the model's path is not UTF-8; rename it");
}

static oh_status fill_in(const oh_file *script, const char *arguments, oh_text *out,
                         oh_error *err) {
    const char *start = (const char *)script->bytes;
    const char *line = memmem(start, script->length, arguments_line, strlen(arguments_line));
    if (!line) return oh_fail(err, OH_INVALID, "ophunt's own program is damaged; install it again");
    const char *rest = line + strlen(arguments_line);
    oh_text_add(out, start, (size_t)(rest - start) - strlen("[]"));
    oh_text_printf(out, "%s", arguments);
    oh_text_add(out, rest, script->length - (size_t)(rest - start));
    return OH_OK;
}

static oh_status save(oh_source *source, const char *path, oh_text *out, oh_error *err) {
    oh_program *program = oh_program_of(source);
    if (!oh_ends_with(path, ".py") && !oh_equal(path, "-"))
        return oh_fail(err, OH_INVALID, "%s is written out as a Python program; give -o FILE.py",
                       source->name);
    if (program->request.changes.count)
        return oh_fail(err, OH_INVALID,
                       "--with cannot be written into the program; leave it out, and give it when "
                       "ophunt runs the file");
    oh_file script = {0};
    char *arguments = NULL;
    oh_status status = oh_file_open(program->command.items[1], &script, err);
    if (status == OH_OK) status = list_arguments(program, &arguments, err);
    if (status == OH_OK) status = fill_in(&script, arguments, out, err);
    free(arguments);
    oh_file_close(&script);
    return status;
}

oh_status oh_bundled_program_open(const oh_opening *opening, const char *script,
                                  const oh_program_plan *plan, oh_source **source, oh_error *err) {
    if (opening->request->operands.count > 1)
        return oh_fail(err, OH_INVALID, "%s takes no other operand; leave out '%s'", opening->name,
                       opening->request->operands.items[1]);
    oh_arena arena = {0};
    const char *folder;
    oh_program_plan whole = *plan;
    whole.command = (oh_words){0};
    oh_status status = oh_program_find_own("programs", &arena, &folder, err);
    if (status == OH_OK) {
        *OH_PUSH(whole.command) = "python3";
        *OH_PUSH(whole.command) = oh_arena_printf(&arena, "%s/%s", folder, script);
        oh_words_add(&whole.command, plan->command.items, plan->command.count);
        status = oh_program_open(opening, &whole, source, err);
    }
    if (status == OH_OK) oh_program_of(*source)->type.save = save;
    free(whole.command.items);
    oh_arena_free(&arena);
    return status;
}
