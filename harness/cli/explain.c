/* `ophunt explain`. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/cli/cli.h"
#include "harness/explain/diagnosis.h"
#include "harness/explain/join.h"

typedef enum { LOG_ALONE, WITH_NET, WITH_PROGRAM } company;

static company company_of(const oh_request *request) {
    if (request->net) return WITH_NET;
    return request->after_dashes > 0 && request->after_dashes == request->operands.count - 1
               ? WITH_PROGRAM
               : LOG_ALONE;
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

static bool names_a_card(const oh_request *request) {
    return request->card || request->memory >= 0 || request->gpu;
}

static void add_size(oh_words *words, const char *option, int64_t bytes, oh_arena *arena) {
    if (bytes < 0 || bytes > OH_SIZE_LIMIT) return;
    *OH_PUSH(*words) = option;
    *OH_PUSH(*words) = oh_arena_printf(arena, "%" PRId64, bytes);
}

/* The command line of the run. The log's own card counts unless the user names one. */
static oh_words words_of_run(const oh_request *typed, oh_log *log, int64_t capacity) {
    oh_words words = {0};
    if (capacity > 0 && !names_a_card(typed)) {
        if (typed->net) {
            add_size(&words, "--memory", capacity, &log->arena);
        } else {
            oh_card_options(log, capacity, &words);
            add_size(&words, "--context", oh_log_context_bytes(log), &log->arena);
            add_size(&words, "--others", oh_log_others_bytes(log), &log->arena);
        }
    }
    oh_words_add(&words, typed->words.items, typed->words.count);
    *OH_PUSH(words) = "--";
    if (typed->net) *OH_PUSH(words) = typed->net;
    oh_words_add(&words, typed->operands.items + 1, typed->operands.count - 1);
    return words;
}

static oh_status run_beside(oh_command *command, oh_log *log, int64_t capacity, oh_document *doc,
                            json_t *json) {
    const oh_request *typed = &command->request;
    if (!typed->net && capacity <= 0 && !names_a_card(typed))
        return oh_fail(&command->err, OH_INVALID,
                       "the log does not say how large the card is; add --card or --memory");
    oh_words words = words_of_run(typed, log, capacity);
    oh_request request;
    oh_setup setup = {0};
    oh_answer answer = {0};
    oh_status status = oh_request_parse(words.items, words.count, &request, &command->err);
    if (status == OH_OK)
        status = oh_setup_open(&setup, command, &request, typed->net ? OH_TO_RESIZE : OH_TO_RUN);
    if (status == OH_OK) status = oh_setup_answer(&setup, command, &answer);
    if (status == OH_OK && typed->net) status = oh_join_log(log, &answer, doc, json, &command->err);
    if (status == OH_OK && !typed->net) oh_compare_log(log, &answer, doc, json);
    if (status == OH_OK && typed->report) {
        status = oh_bundle_write(&answer, typed->report, &command->err);
        if (status == OH_OK) oh_cli_tell("wrote ", typed->report);
    }
    oh_answer_free(&answer);
    oh_setup_close(&setup);
    oh_request_free(&request);
    free(words.items);
    return status;
}

static oh_status explain(oh_command *command, oh_log *log) {
    const oh_request *request = &command->request;
    const bool is_joined = company_of(request) != LOG_ALONE;
    const oh_card *card = NULL;
    if (request->card) OH_TRY(oh_card_find(request->card, &card, &command->err));
    const oh_diagnosis diagnosis =
        oh_diagnose(log, card ? oh_card_capacity(card) : request->memory);
    oh_document doc = {0};
    json_t *json = oh_diagnosis_json(log, &diagnosis);
    if (oh_cli_format(command) == OH_CSV) describe_as_row(&doc, json);
    oh_diagnosis_describe(log, &diagnosis, is_joined, &doc);
    const oh_status status =
        is_joined ? run_beside(command, log, diagnosis.capacity, &doc, json) : OH_OK;
    if (status == OH_OK) return oh_cli_emit_document(command, &doc, json, NULL);
    oh_document_free(&doc);
    json_decref(json);
    return status;
}

static oh_status check_operands(oh_command *command) {
    const oh_request *request = &command->request;
    const company with = company_of(request);
    const int count = request->operands.count;
    if (with != WITH_PROGRAM && (count < 1 || count > (with == WITH_NET ? 2 : 1)))
        return oh_fail(&command->err, OH_INVALID,
                       "give one LOG, or - for standard input; its net goes after --net, and its "
                       "program's command after --");
    if (with != LOG_ALONE) return OH_OK;
    if (request->report)
        return oh_fail(&command->err, OH_INVALID,
                       "--report bundles a run, and a log alone has none; add --net NET or -- "
                       "COMMAND, or save this diagnosis with -o FILE");
    oh_cli_warn_of_others(command, (oh_option_set){0, "--card --memory"}, "a log alone");
    return OH_OK;
}

oh_status oh_command_explain(oh_command *command) {
    OH_TRY(check_operands(command));
    const char *name = command->request.operands.items[0];
    const oh_file *file;
    OH_TRY(oh_files_get(command->context->files, name, &file, &command->err));
    oh_paste paste;
    oh_log log = {0};
    oh_status status = oh_paste_clean(file, &paste, &command->err);
    if (status == OH_OK) oh_log_read(&paste, &log);
    status = status == OH_OK ? explain(command, &log) : oh_wrap(&command->err, status, "%s", name);
    oh_paste_free(&paste);
    oh_arena_free(&log.arena);
    return status;
}
