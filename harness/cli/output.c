#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/cli/cli.h"

oh_output_format oh_cli_format(const oh_command *command) {
    return command->request.format;
}

bool oh_cli_colour(const oh_command *command) {
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return !command->request.output && isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
           !(terminal && oh_equal(terminal, "dumb"));
}

oh_status oh_cli_emit(oh_command *command, oh_text *text) {
    const char *path = command->request.output;
    oh_status status = OH_OK;
    if (path && !oh_equal(path, "-"))
        status = oh_file_write(path, text->bytes, text->length, &command->err);
    else if (fwrite(oh_text_string(text), 1, text->length, stdout) != text->length ||
             fflush(stdout) != 0)
        status = errno == EPIPE ? OH_OK
                                : oh_fail(&command->err, OH_INVALID, "cannot write the result: %s",
                                          strerror(errno));
    if (path) oh_file_protect(path); /* from --report, under another spelling */
    oh_text_free(text);
    return status;
}

oh_status oh_cli_emit_document(oh_command *command, oh_document *doc, json_t *data,
                               const char *name) {
    oh_text text = {0};
    if (oh_cli_format(command) == OH_JSON) {
        if (!data) data = oh_json_of_grid(doc, name);
        oh_render_json(data, &text);
    }
    oh_render(doc, NULL, oh_cli_format(command), oh_cli_colour(command), &text);
    json_decref(data);
    oh_document_free(doc);
    return oh_cli_emit(command, &text);
}

void oh_cli_tell(const char *prefix, const char *text) {
    oh_text line = {0};
    oh_text_add_printable(&line, text);
    fprintf(stderr, "ophunt: %s%s\n", prefix, oh_text_string(&line));
    oh_text_free(&line);
}

void oh_cli_warn_of_others(oh_command *command, oh_option_set set, const char *taker) {
    oh_words names = {0};
    oh_request_outside(&command->request, set, &names);
    for (int i = 0; i < names.count; i++) {
        if (oh_has_word("--format -o", names.items[i])) continue; /* every command has a result */
        const int before = command->told.lines.count;
        oh_notes_add(&command->told, "%s", names.items[i]);
        oh_error line;
        oh_error_set(&line, "%s does not apply to %s, and is ignored", names.items[i], taker);
        if (command->told.lines.count > before) oh_cli_tell("warning: ", line.text);
    }
    free(names.items);
}
