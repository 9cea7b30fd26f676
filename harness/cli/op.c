/* `ophunt op`. */
#include <stdlib.h>

#include "harness/cli/cli.h"
#include "harness/report/sweep_report.h"

/* The same command for the front end of single operators, whose inputs are X, X1, X2 and so on. */
static oh_status name_inputs(const oh_request *typed, oh_arena *arena, oh_request *request,
                             oh_error *err) {
    oh_words words = {0};
    *OH_PUSH(words) = oh_arena_printf(arena, OH_SINGLE_OPERATOR "%s", typed->operands.items[0]);
    oh_words_add(&words, typed->words.items, typed->words.count);
    for (int i = 1, position = 0; i < words.count; i++) {
        if (!oh_equal(words.items[i - 1], "--input") || strchr(words.items[i], '=')) continue;
        words.items[i] = position ? oh_arena_printf(arena, "X%d=%s", position, words.items[i])
                                  : oh_arena_printf(arena, "X=%s", words.items[i]);
        position++;
    }
    const oh_status status = oh_request_parse(words.items, words.count, request, err);
    free(words.items);
    return status;
}

static oh_status sweep(oh_command *command, const oh_answer *answer) {
    oh_sweep swept;
    oh_status status = oh_sweep_run(&swept, answer, command->request.sweep, &command->err);
    if (status == OH_OK) {
        oh_text text = {0};
        oh_sweep_render(&swept, answer, oh_cli_format(command), oh_cli_colour(command), &text);
        status = oh_cli_deliver(command, answer, &text);
    }
    oh_sweep_free(&swept);
    return status;
}

oh_status oh_command_op(oh_command *command) {
    if (command->request.operands.count != 1)
        return oh_fail(
            &command->err, OH_INVALID,
            "give one operator and a shape for each input: ophunt op Add --input 2x8 --input 2x8");
    oh_arena arena = {0};
    oh_request request;
    oh_setup setup = {0};
    oh_answer answer = {0};
    oh_status status = name_inputs(&command->request, &arena, &request, &command->err);
    if (status == OH_OK) status = oh_setup_open(&setup, command, &request, OH_TO_RUN);
    if (status == OH_OK) status = oh_setup_answer(&setup, command, &answer);
    if (status == OH_OK)
        status = request.sweep ? sweep(command, &answer) : oh_cli_report(command, &answer);
    oh_answer_free(&answer);
    oh_setup_close(&setup);
    oh_request_free(&request);
    oh_arena_free(&arena);
    return status;
}
