/* `ophunt replay`. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/cli/cli.h"

static const char *value_text(oh_document *doc, const json_t *value) {
    if (json_is_string(value))
        return oh_arena_printf(&doc->arena, "%.200s", json_string_value(value));
    return json_is_integer(value)
               ? oh_arena_string(&doc->arena, oh_grouped_text(json_integer_value(value)).text)
               : "none";
}

static json_t *add_differences(oh_document *doc, const json_t *then, const json_t *report) {
    json_t *differences = json_array(), *now = oh_compared_fields(report), *new_value;
    const char *name;
    oh_document_add(doc, OH_HEADING, "Against the bundle's own run");
    json_object_foreach(now, name, new_value) {
        json_t *old_value = json_object_get(then, name);
        if (!json_is_string(old_value) && !json_is_integer(old_value)) old_value = json_null();
        if (json_equal(old_value, new_value)) continue;
        if (!json_array_size(differences)) oh_document_grid(doc, "Field|Then|Now");
        oh_document_cell(doc, "%s", name);
        oh_document_cell(doc, "%s", value_text(doc, old_value));
        oh_document_cell(doc, "%s", value_text(doc, new_value));
        json_array_append_new(differences, json_pack("{ss sO sO}", "field", name, "then", old_value,
                                                     "now", new_value));
    }
    if (!json_array_size(differences)) oh_document_add(doc, OH_DETAIL, "nothing differs");
    json_decref(now);
    return differences;
}

static oh_status report(oh_command *command, const oh_bundle *bundle, const oh_answer *answer) {
    const oh_output_format format = oh_cli_format(command);
    json_t *now = oh_answer_json(answer, false);
    oh_document doc = {0};
    oh_text text = {0};
    json_object_set_new(now, "differences", add_differences(&doc, bundle->compared, now));
    if (format == OH_JSON)
        oh_render_json(now, &text);
    else
        oh_answer_render(answer, format, command->request.all, oh_cli_colour(command), &text);
    if (format == OH_TABLE || format == OH_MARKDOWN)
        oh_render(&doc, NULL, format, oh_cli_colour(command), &text);
    oh_document_free(&doc);
    json_decref(now);
    command->exit = answer->verdict == OH_OOM ? OH_EXIT_FAILS : OH_EXIT_FITS;
    OH_TRY(oh_cli_emit(command, &text));
    return command->request.report ? oh_bundle_write(answer, command->request.report, &command->err)
                                   : OH_OK;
}

/* The bundle's card counts unless the user names another. */
static oh_status combine_options(oh_command *command, const oh_bundle *bundle,
                                 oh_request *request) {
    const oh_request *typed = &command->request;
    oh_request stored;
    oh_words words = {0};
    oh_status status =
        oh_request_parse(bundle->limit.items, bundle->limit.count, &stored, &command->err);
    *OH_PUSH(words) = bundle->subject;
    for (int i = 0; i < bundle->changes.count; i++)
        oh_words_add(&words, (const char *[]){"--with", bundle->changes.items[i]}, 2);
    if (!typed->card && typed->memory < 0 && !typed->gpu)
        oh_request_select(&stored, OH_ABOUT_LIMIT, &words);
    oh_words_add(&words, typed->words.items, typed->words.count);
    if (status == OH_OK)
        status = oh_request_parse(words.items, words.count, request, &command->err);
    oh_request_free(&stored);
    free(words.items);
    return status;
}

oh_status oh_command_replay(oh_command *command) {
    if (command->request.operands.count != 1)
        return oh_fail(&command->err, OH_INVALID, "give one bundle: ophunt replay FILE.zip");
    oh_bundle bundle;
    oh_request request = {0};
    oh_setup setup = {0};
    oh_answer answer = {0};
    oh_status status = oh_bundle_read(command->context->files, command->request.operands.items[0],
                                      &bundle, &command->err);
    if (status == OH_OK) status = combine_options(command, &bundle, &request);
    if (status == OH_OK) status = oh_setup_open(&setup, command, &request, OH_TO_RUN);
    if (status == OH_OK) status = oh_setup_answer(&setup, command, &answer);
    if (status == OH_OK) status = report(command, &bundle, &answer);
    oh_answer_free(&answer);
    oh_setup_close(&setup);
    oh_request_free(&request);
    oh_bundle_free(&bundle);
    return status;
}
