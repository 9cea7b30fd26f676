#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/base/suggest.h"
#include "harness/cli/cli.h"
#include "nets/nets.h"

static const struct {
    const char *name, *usage, *about;
    oh_status (*run)(oh_command *command);
} commands[] = {
    {"run", "[run] NET [INIT]", "memory after each operator, and the verdict", oh_command_run},
    {"fit", "fit NET [INIT]", "the largest batch and scale on a card", oh_command_fit},
    {"explain", "explain LOG [--net NET]", "diagnose a pasted log (- reads standard input)",
     oh_command_explain},
    {"replay", "replay BUNDLE", "run what --report wrote", oh_command_replay},
    {"test", "test [CASE_DIR...]", "check operators", oh_command_test},
    {"cards", "cards", "the cards that --card knows", oh_command_cards},
    {"devices", "devices", "this machine's GPUs and their links", oh_command_devices},
    {"ops", "ops", "the operators", oh_command_ops},
    {"nets", "nets [NAME -o FILE]", "list the bundled nets, or write one", oh_command_nets},
};

static oh_status show_help(oh_command *command) {
    oh_text text = {0};
    oh_text_puts(
        &text,
        "Finds the operator that runs a net out of GPU memory, and what would fit.\n\nUsage:\n");
    for (int i = 0; i < OH_COUNT(commands); i++)
        oh_text_printf(&text, "  ophunt %-25s%s\n", commands[i].usage, commands[i].about);
    oh_text_puts(&text, "\nNET is a Caffe2 NetDef, an ONNX model, a Detectron config or a name "
                        "from `ophunt nets`.\n"
                        "Try: ophunt cbnet-dual-x152 --card 1080ti\n\nOptions:\n");
    oh_options_describe(&text);
    oh_text_puts(
        &text,
        "\nExit status: 0 fits; 1 out of memory, or a check failed; 2 bad input; 3 no device.\n");
    return oh_cli_emit(command, &text);
}

static oh_status show_version(oh_command *command) {
    oh_text text = {0};
    oh_text_puts(&text, "ophunt " OH_VERSION " (" OH_CUDA_BUILD ")\n");
    return oh_cli_emit(command, &text);
}

static oh_status dispatch(oh_command *command) {
    oh_words *operands = &command->options.operands;
    if (command->options.version) return show_version(command);
    if (command->options.help || (operands->count && oh_equal(operands->items[0], "help")))
        return show_help(command);
    if (!operands->count)
        return oh_fail(&command->err, OH_INVALID,
                       "give a NET, as in `ophunt cbnet-dual-x152 --card 1080ti`; see --help");
    oh_suggestion near = {.word = operands->items[0]};
    for (int i = 0; i < OH_COUNT(commands); i++) {
        oh_suggest_offer(&near, commands[i].name);
        if (!oh_equal(commands[i].name, near.word)) continue;
        memmove(operands->items, operands->items + 1, --operands->count * sizeof *operands->items);
        return commands[i].run(command);
    }
    if (near.best && !strpbrk(near.word, "./-") && !oh_file_exists(near.word) &&
        !oh_bundled_net_named(near.word))
        return oh_fail(&command->err, OH_INVALID, "%s is neither a file nor a command%s", near.word,
                       oh_suggest_phrase(&near));
    return oh_command_run(command);
}

static void report_exhaustion(void) {
    fputs("ophunt: the host has no memory left; close other programs, or raise `ulimit -v`\n",
          stderr);
    _exit(OH_EXIT_NO_DEVICE);
}

static void *json_alloc(size_t bytes) {
    return oh_realloc(NULL, 1, bytes);
}

int oh_cli_main(int argc, char **argv) {
    oh_alloc_on_exhaustion(report_exhaustion);
    json_set_alloc_funcs(json_alloc, free);
    /* Both then fail a write, which leaves no partial file, in place of ending the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    oh_command command = {0};
    oh_status status =
        oh_options_parse((const char *const *)argv + 1, argc - 1, &command.options, &command.err);
    if (status == OH_OK) status = dispatch(&command);
    if (status != OH_OK)
        oh_cli_tell(status == OH_LIBRARY_LIMIT ? "a library's limit, not a lack of memory: " : "",
                    command.err.text);
    oh_options_free(&command.options);
    oh_files_close(&command.files);
    return status == OH_OK        ? (int)command.exit
           : status == OH_INVALID ? OH_EXIT_BAD_INPUT
                                  : OH_EXIT_NO_DEVICE;
}
