/* `ophunt explain`. */
#include <stdlib.h>

#include "harness/cli/cli.h"
#include "harness/explain/join.h"

static json_t *number_or_null(int64_t number) {
    return number >= 0 ? json_integer(number) : json_null();
}

static json_t *diagnosis_json(const oh_log *log, const oh_diagnosis *d) {
    return json_pack("{si so so so so so so so so so so so}", "schema", 1, "framework",
                     oh_json_text(log->framework), "cause", oh_json_text(d->cause), "op_type",
                     oh_json_text(log->text[OH_SAYS_OP]), "output",
                     oh_json_text(log->text[OH_SAYS_OUTPUT]), "gpu",
                     number_or_null(log->number[OH_SAYS_GPU]), "requested_bytes",
                     number_or_null(log->number[OH_SAYS_REQUESTED]), "capacity_bytes",
                     number_or_null(d->capacity), "node", oh_json_text(log->text[OH_SAYS_NODE]),
                     "summary", oh_json_text(d->headline), "reason", oh_json_text(d->reason),
                     "next_step", oh_json_text(d->next_step));
}

static void describe(oh_document *doc, const oh_log *log, const oh_diagnosis *d, bool has_net) {
    const char *op = log->text[OH_SAYS_OP], *name = log->text[OH_SAYS_OUTPUT]
                                                        ? log->text[OH_SAYS_OUTPUT]
                                                        : log->text[OH_SAYS_NODE];
    oh_document_add(doc, d->cause ? OH_BAD_NEWS : OH_DOUBTFUL_NEWS, "%s", d->headline);
    if (log->framework)
        oh_document_add(
            doc, OH_DETAIL, "where: %s%s%s%s%s%s", log->framework, op ? ", in " : "", op ? op : "",
            name ? " -> " : "", name ? name : "",
            log->number[OH_SAYS_GPU] >= 0
                ? oh_arena_printf(&doc->arena, ", on GPU %" PRId64, log->number[OH_SAYS_GPU])
                : "");
    oh_document_add(doc, OH_DETAIL, "why: %s", d->reason);
    if (d->cause || !has_net) oh_document_add(doc, OH_DETAIL, "next: %s", d->next_step);
    if (log->near_sets)
        oh_document_add(doc, OH_DETAIL,
                        "the GPUs' links differ; if several of them hang or grow, use a set with "
                        "near links: %s",
                        log->near_sets);
}

static void describe_as_row(oh_document *doc, json_t *json) {
    oh_document_grid(doc, "field|value");
    const char *key;
    json_t *value;
    json_object_foreach(json, key, value) {
        oh_document_cell(doc, "%s", key);
        if (json_is_integer(value))
            oh_document_cell(doc, "%lld", json_integer_value(value));
        else
            oh_document_cell(doc, "%s", json_is_string(value) ? json_string_value(value) : "");
    }
}

/* The log's own card counts unless the user names one. */
static oh_status join_net(oh_command *command, oh_log *log, int64_t capacity, oh_document *doc,
                          json_t *json) {
    const oh_request *typed = &command->request;
    oh_words words = {0};
    oh_words_add(&words, typed->words.items, typed->words.count);
    if (capacity > 0 && capacity <= OH_SIZE_LIMIT && !typed->card && typed->memory < 0 &&
        !typed->gpu)
        oh_words_add(
            &words,
            (const char *[]){"--memory", oh_arena_printf(&log->arena, "%" PRId64, capacity)}, 2);
    oh_words_add(&words, (const char *[]){"--", typed->net}, 2);
    oh_words_add(&words, typed->operands.items + 1, typed->operands.count - 1);
    oh_request request;
    oh_setup setup = {0};
    oh_answer answer = {0};
    oh_status status = oh_request_parse(words.items, words.count, &request, &command->err);
    if (status == OH_OK) status = oh_setup_open(&setup, command, &request, OH_TO_RESIZE);
    if (status == OH_OK) status = oh_setup_answer(&setup, command, &answer);
    if (status == OH_OK) status = oh_join_log(log, &answer, doc, json, &command->err);
    oh_answer_free(&answer);
    oh_setup_close(&setup);
    oh_request_free(&request);
    free(words.items);
    return status;
}

static oh_status explain(oh_command *command, oh_log *log) {
    const oh_request *request = &command->request;
    const oh_card *card = NULL;
    if (request->card) OH_TRY(oh_card_find(request->card, &card, &command->err));
    const int64_t said = log->number[OH_SAYS_TOTAL] >= 0 ? log->number[OH_SAYS_TOTAL]
                                                         : log->number[OH_SAYS_SMI_TOTAL];
    if (said < 0) log->number[OH_SAYS_SMI_TOTAL] = card ? oh_card_capacity(card) : request->memory;
    oh_diagnosis diagnosis = oh_diagnose(log);
    diagnosis.capacity = said;
    oh_document doc = {0};
    json_t *json = diagnosis_json(log, &diagnosis);
    if (oh_cli_format(command) == OH_CSV) describe_as_row(&doc, json);
    describe(&doc, log, &diagnosis, request->net != NULL);
    const oh_status status = request->net ? join_net(command, log, said, &doc, json) : OH_OK;
    if (status == OH_OK) return oh_cli_emit_document(command, &doc, json, NULL);
    oh_document_free(&doc);
    json_decref(json);
    return status;
}

oh_status oh_command_explain(oh_command *command) {
    const oh_words *operands = &command->request.operands;
    if (operands->count < 1 || operands->count > (command->request.net ? 2 : 1))
        return oh_fail(&command->err, OH_INVALID,
                       "give one LOG, or - for standard input; its net goes after --net");
    if (!command->request.net)
        oh_cli_warn_of_others(command, (oh_option_set){0, "--card --memory"},
                              "a log without its net");
    const oh_file *file;
    OH_TRY(oh_files_get(command->context->files, operands->items[0], &file, &command->err));
    oh_paste paste;
    oh_log log = {0};
    oh_status status = oh_paste_clean(file, &paste, &command->err);
    if (status == OH_OK) oh_log_read(&paste, &log);
    status = status == OH_OK ? explain(command, &log)
                             : oh_wrap(&command->err, status, "%s", operands->items[0]);
    oh_paste_free(&paste);
    oh_arena_free(&log.arena);
    return status;
}
