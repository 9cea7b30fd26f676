/* `ophunt shrink NET --card NAME -o FILE`. */
#include <math.h>

#include "harness/cli/cli.h"
#include "harness/net/shrink.h"

static json_t *result_json(const oh_shrunk_file *result, const char *path) {
    const oh_shrunk *changes = &result->changes;
    return json_pack(
        "{s:i, s:s, s:s, s:o, s:{s:I}, s:{s:I}, s:f, s:{s:i, s:i, s:i, s:i}, s:o, s:o}", "schema",
        1, "source", "predicted", "verdict", oh_verdict_name(result->verdict), "file",
        oh_json_text(result->verdict == OH_OOM ? NULL : path), "before", "device_bytes",
        (json_int_t)result->before_bytes, "after", "device_bytes", (json_int_t)result->after_bytes,
        "extra_compute", changes->extra_compute, "changes", "in_place", changes->in_place, "freed",
        changes->freed, "updated_early", changes->updated_early, "recomputed", changes->recomputed,
        "warnings", oh_json_notes(&result->warnings), "assumptions",
        oh_json_notes(&result->assumptions));
}

static void add_changes(oh_document *doc, const oh_shrunk *changes) {
    const struct {
        const char *what;
        int count;
    } rows[] = {{"operators that now work in place", changes->in_place},
                {"blobs freed after their last use", changes->freed},
                {"operators of the update that run earlier", changes->updated_early},
                {"operators that run again", changes->recomputed}};
    oh_document_grid(doc, "Change|>Count");
    for (int i = 0; i < OH_COUNT(rows); i++) {
        oh_document_cell(doc, "%s", rows[i].what);
        oh_document_cell(doc, "%s", oh_grouped_text(rows[i].count).text);
    }
}

static void add_verdict(oh_document *doc, const oh_shrunk_file *result, const oh_target *target,
                        const char *path) {
    const oh_shrunk *changes = &result->changes;
    const bool fails = result->verdict == OH_OOM;
    if (fails)
        oh_document_add(doc, OH_BAD_NEWS, "No rewrite fits %s, predicted; nothing was written",
                        target->name);
    else if (result->verdict == OH_TIGHT)
        oh_document_add(doc, OH_DOUBTFUL_NEWS, "%s only just fits %s, predicted", path,
                        target->name);
    else
        oh_document_add(doc, OH_GOOD_NEWS, "%s fits %s, predicted", path, target->name);
    if (changes->in_place + changes->freed + changes->updated_early + changes->recomputed == 0)
        oh_document_add(doc, OH_DETAIL, "it needs %s, and %s",
                        oh_size_text(result->after_bytes).text,
                        result->verdict == OH_FITS ? "so is unchanged" : "no change lowers that");
    else
        oh_document_add(doc, OH_DETAIL, "%s needs %s in place of %s", fails ? "the smallest" : "it",
                        oh_size_text(result->after_bytes).text,
                        oh_size_text(result->before_bytes).text);
    if (changes->recomputed)
        oh_document_add(doc, OH_DETAIL, "each iteration computes %.0f%% of a forward pass extra",
                        ceil(100 * changes->extra_compute));
    if (result->verdict == OH_TIGHT)
        oh_document_add(doc, OH_DETAIL, "no rewrite leaves a tenth of the card to spare");
    if (!fails && changes->in_place + changes->freed)
        oh_document_add(
            doc, OH_DETAIL,
            "losses, metrics and outputs survive; name any other blob that you fetch with --keep");
    for (int i = 0; i < result->warnings.lines.count; i++)
        oh_document_add(doc, OH_DETAIL, "warning: %s", result->warnings.lines.items[i]);
}

static oh_status report(oh_command *command, oh_shrunk_file *result, const oh_target *target) {
    const char *path = command->request.output;
    if (result->verdict != OH_OOM) OH_TRY(oh_cli_emit(command, &result->file));
    command->exit = result->verdict == OH_OOM ? OH_EXIT_FAILS : OH_EXIT_FITS;
    command->request.output = NULL; /* that was the net's place */
    oh_document doc = {0};
    add_changes(&doc, &result->changes);
    oh_document_assumptions(&doc, &result->assumptions, &result->warnings);
    oh_document_add(&doc, OH_HEADING, "Result");
    add_verdict(&doc, result, target, path);
    return oh_cli_emit_document(command, &doc, result_json(result, path), NULL);
}

oh_status oh_command_shrink(oh_command *command) {
    const oh_request *request = &command->request;
    if (!request->output || oh_equal(request->output, "-"))
        return oh_fail(&command->err, OH_INVALID,
                       "name the file to write: -o small.pb, or -o small.pbtxt for text");
    if (request->gpu || request->cpu)
        return oh_fail(
            &command->err, OH_INVALID,
            "`shrink` predicts; give --card or --memory, and then measure the file that it writes");
    oh_setup setup;
    oh_shrunk_file result = {0};
    oh_status status = oh_setup_open(&setup, command, request, OH_TO_RUN);
    oh_job *job = status == OH_OK ? oh_job_of(setup.source) : NULL;
    if (status == OH_OK && !job)
        status = oh_fail(&command->err, OH_INVALID,
                         "`shrink` rewrites Caffe2 nets, and this is %s; without `shrink` the "
                         "answer has its remedies",
                         setup.source->type->noun);
    if (status == OH_OK)
        status = oh_job_write_shrunk(job, &setup.target, request->output, &result, &command->err);
    if (status == OH_OK) status = report(command, &result, &setup.target);
    oh_shrunk_file_free(&result);
    oh_setup_close(&setup);
    return status;
}
