/* `ophunt NET` and `ophunt fit NET`. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/cli/cli.h"

static void tell_all(const char *prefix, const oh_notes *notes) {
    for (int i = 0; i < notes->lines.count; i++) oh_cli_tell(prefix, notes->lines.items[i]);
}

static void offer_prediction(oh_command *command, const oh_request *request, const char *verb) {
    oh_words words = {0};
    const int leading = request->operands.count - request->after_dashes;
    oh_words_add(&words, request->operands.items, leading);
    oh_request_select(
        request, OH_ABOUT_NET | OH_ABOUT_FILES | OH_ABOUT_LIMIT | OH_ABOUT_PROGRAM | OH_ABOUT_MODEL,
        &words);
    if (!request->card && request->memory < 0)
        oh_words_add(&words, (const char *[]){"--card", "1080ti"}, 2);
    if (request->after_dashes) *OH_PUSH(words) = "--";
    oh_words_add(&words, request->operands.items + leading, request->after_dashes);
    oh_text line = {0};
    oh_words_quote(&words, &line);
    const oh_error cause = command->err;
    if (!command->context->files->sealed)
        oh_error_set(&command->err, "%.900s. To predict without a GPU: ophunt%s%s", cause.text,
                     verb, line.bytes);
    oh_text_free(&line);
    free(words.items);
}

oh_status oh_setup_open(oh_setup *setup, oh_command *command, const oh_request *request,
                        oh_purpose purpose) {
    *setup = (oh_setup){0};
    oh_status status =
        oh_source_open(command->context, request, purpose, &setup->source, &command->err);
    const oh_source *source = setup->source;
    if (status == OH_OK) {
        oh_option_set taken = source->type->options;
        taken.topics |= OH_ABOUT_COMMAND | OH_ABOUT_OUTPUT;
        oh_cli_warn_of_others(command, taken, source->type->noun);
        const oh_runtime runtime = source->settings.runtime;
        oh_describe_gpu *describe = source->type->describe_gpu;
        status = describe
                     ? oh_target_describe(&setup->target, request, runtime, describe, &command->err)
                     : oh_target_open(&setup->target, request, runtime, &command->err);
    }
    if (status == OH_DEVICE_FAILED)
        offer_prediction(command, request, purpose == OH_TO_RESIZE ? " fit" : "");
    if (status == OH_OK && request->time && !source->settings.timed)
        oh_cli_tell("warning: ", "--time is for a net with --gpu or --cpu, and is ignored");
    if (status == OH_OK) tell_all("using ", &source->used);
    if (source) tell_all("warning: ", &source->warnings);
    tell_all("warning: ", &setup->target.warnings);
    return status;
}

void oh_setup_close(oh_setup *setup) {
    oh_source_close(setup->source);
    oh_target_close(&setup->target);
}

oh_status oh_setup_answer(oh_setup *setup, oh_command *command, oh_answer *answer) {
    OH_TRY(oh_answer_find(answer, setup->source, &setup->target, &command->err));
    const bool needs_remedies =
        answer->verdict >= OH_TIGHT && setup->target.limited && !command->request.no_remedies;
    return needs_remedies ? oh_answer_add_remedies(answer, &command->err) : OH_OK;
}

oh_status oh_cli_deliver(oh_command *command, const oh_answer *answer, oh_text *text) {
    const oh_request *request = &command->request;
    command->exit = answer->verdict == OH_OOM ? OH_EXIT_FAILS : OH_EXIT_FITS;
    OH_TRY(oh_cli_emit(command, text));
    if (!request->report) return OH_OK;
    OH_TRY(oh_bundle_write(answer, request->report, &command->err));
    oh_cli_tell("wrote ", request->report);
    return OH_OK;
}

oh_status oh_cli_report(oh_command *command, const oh_answer *answer) {
    oh_text text = {0};
    oh_answer_render(answer, oh_cli_format(command), command->request.all, oh_cli_colour(command),
                     &text);
    return oh_cli_deliver(command, answer, &text);
}

oh_status oh_command_run(oh_command *command) {
    oh_setup setup;
    oh_answer answer = {0};
    oh_status status = oh_setup_open(&setup, command, &command->request, OH_TO_RUN);
    if (status == OH_OK) status = oh_setup_answer(&setup, command, &answer);
    if (status == OH_OK) status = oh_cli_report(command, &answer);
    oh_answer_free(&answer);
    oh_setup_close(&setup);
    return status;
}

static void tell_progress(const char *line) {
    oh_cli_tell("", line);
}

oh_status oh_command_fit(oh_command *command) {
    oh_setup setup;
    oh_fit fit = {0};
    oh_status status = oh_setup_open(&setup, command, &command->request, OH_TO_RESIZE);
    if (status == OH_OK)
        status = oh_fit_find(&fit, setup.source, &setup.target, tell_progress, &command->err);
    if (status == OH_OK) {
        oh_text text = {0};
        oh_fit_render(&fit, oh_cli_format(command), oh_cli_colour(command), &text);
        command->exit = oh_fit_found_any(&fit) ? OH_EXIT_FITS : OH_EXIT_FAILS;
        status = oh_cli_emit(command, &text);
    }
    oh_fit_free(&fit);
    oh_setup_close(&setup);
    return status;
}
