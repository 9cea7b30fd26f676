/* `ophunt diff`. */
#include "harness/diff/diff.h"

#include "harness/cli/cli.h"

#define USUAL_TOLERANCE "2%"

static oh_status read_run(oh_command *command, const char *path, json_t **run) {
    const oh_file *file;
    OH_TRY(oh_files_get(command->context->files, path, &file, &command->err));
    const oh_status status = oh_diff_read(file, run, &command->err);
    return status == OH_OK ? OH_OK : oh_wrap(&command->err, status, "%s", path);
}

oh_status oh_command_diff(oh_command *command) {
    const oh_request *request = &command->request;
    if (request->operands.count != OH_SIDES)
        return oh_fail(&command->err, OH_INVALID,
                       "give two reports or bundles: ophunt diff old.json new.json");
    oh_tolerance tolerance;
    OH_TRY(oh_tolerance_parse(request->tolerance ? request->tolerance : USUAL_TOLERANCE, &tolerance,
                              &command->err));
    oh_diff diff = {0};
    oh_status status = OH_OK;
    for (int side = 0; side < OH_SIDES && status == OH_OK; side++)
        status = read_run(command, request->operands.items[side], &diff.runs[side]);
    if (status == OH_OK) {
        oh_diff_compare(&diff, tolerance);
        oh_text text = {0};
        oh_diff_render(&diff, oh_cli_format(command), request->all, oh_cli_colour(command), &text);
        command->exit = diff.verdict == OH_WITHIN_TOLERANCE ? OH_EXIT_FITS : OH_EXIT_FAILS;
        status = oh_cli_emit(command, &text);
    }
    oh_diff_free(&diff);
    return status;
}
