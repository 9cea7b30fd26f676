#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/base/suggest.h"
#include "harness/cli/cli.h"
#include "harness/op/plugin.h"

#define ANY_SOURCE (OH_ABOUT_NET | OH_ABOUT_FILES | OH_ABOUT_PROGRAM | OH_ABOUT_MODEL)
#define ANY_RUN (ANY_SOURCE | OH_ABOUT_LIMIT | OH_ABOUT_DEVICE)

typedef struct {
    const char *name, *usage, *about;
    oh_status (*run)(oh_command *command);
    oh_option_set options;
} command_type;

/* The first is the default. */
static const command_type commands[] = {
    {.name = "run",
     .usage = "[run] NET [INIT]",
     .about = "memory after each operator, and the verdict",
     .run = oh_command_run,
     .options = {ANY_RUN, "--all --no-remedies --report --time"}},
    {.name = "fit",
     .usage = "fit NET [INIT]",
     .about = "the largest batch and scale on a card",
     .run = oh_command_fit,
     .options = {ANY_RUN, "--over"}},
    {.name = "shrink",
     .usage = "shrink NET -o FILE",
     .about = "rewrite a Caffe2 net so that it fits a card",
     .run = oh_command_shrink,
     .options = {OH_ABOUT_NET | OH_ABOUT_FILES | OH_ABOUT_LIMIT | OH_ABOUT_DEVICE, "--keep"}},
    {.name = "explain",
     .usage = "explain LOG [-- COMMAND]",
     .about = "diagnose a pasted log (- reads standard input)",
     .run = oh_command_explain,
     .options = {ANY_RUN, "--net --no-remedies --report"}},
    {.name = "replay",
     .usage = "replay BUNDLE",
     .about = "run what --report wrote",
     .run = oh_command_replay,
     .options = {ANY_RUN, "--all --no-remedies --report --time"}},
    {.name = "op",
     .usage = "op TYPE --input SHAPE",
     .about = "one operator, as a net of its own",
     .run = oh_command_op,
     .options = {OH_ABOUT_NET | OH_ABOUT_LIMIT | OH_ABOUT_DEVICE,
                 "--arg --sweep --time --plugin --all --no-remedies --report"}},
    {.name = "diff",
     .usage = "diff OLD NEW",
     .about = "what grew between two JSON reports or bundles",
     .run = oh_command_diff,
     .options = {0, "--tolerance --all"}},
    {.name = "test",
     .usage = "test [CASE_DIR...]",
     .about = "check operators",
     .run = oh_command_test,
     .options = {OH_ABOUT_DEVICE, "--op --seed --all --plugin"}},
    {.name = "cards",
     .usage = "cards",
     .about = "the cards that --card knows",
     .run = oh_command_cards},
    {.name = "devices",
     .usage = "devices",
     .about = "this machine's GPUs and their links",
     .run = oh_command_devices},
    {.name = "ops",
     .usage = "ops",
     .about = "the operators",
     .run = oh_command_ops,
     .options = {0, "--plugin"}},
    {.name = "nets",
     .usage = "nets [NAME -o FILE]",
     .about = "list the bundled nets, or write one",
     .run = oh_command_nets,
     .options = {ANY_SOURCE}},
};

static oh_status show_help(oh_command *command) {
    oh_text text = {0};
    oh_text_puts(
        &text,
        "Tells why a PyTorch program or a net runs out of GPU memory, and what makes it fit.\n\n"
        "Usage:\n"
        "  ophunt [fit] -- COMMAND         a PyTorch program, on a virtual GPU and in a sandbox\n");
    for (int i = 0; i < OH_COUNT(commands); i++)
        oh_text_printf(&text, "  ophunt %-25s%s\n", commands[i].usage, commands[i].about);
    oh_text_puts(&text,
                 "\nNET is a Caffe2 NetDef, an ONNX model, a Detectron config, a PyTorch memory\n"
                 "snapshot, a Hugging Face model (hf:ORG/NAME) or a name from `ophunt nets`.\n"
                 "Options go before the --.\n"
                 "Try: ophunt --card 4090 -- python train.py\n"
                 "     ophunt cbnet-dual-x152 --card 1080ti\n\nOptions:\n");
    oh_request_describe(&text);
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

static bool names_file(const char *path) {
    return path && !oh_equal(path, "-");
}

/* Before any time is spent. Files that are found later are protected as they are opened. */
static oh_status check_destinations(const oh_request *request, oh_error *err) {
    const char *const named[] = {request->config, request->data, request->net};
    for (int i = 0; i < OH_COUNT(named); i++)
        if (named[i]) oh_file_protect(named[i]);
    for (int i = 0; i < request->operands.count; i++) oh_file_protect(request->operands.items[i]);
    if (names_file(request->output)) OH_TRY(oh_file_check_destination(request->output, err));
    if (!request->report) return OH_OK;
    if (request->output && oh_equal(request->output, request->report))
        return oh_fail(err, OH_INVALID, "-o and --report both name %s; give each its own file",
                       request->report);
    return oh_file_check_destination(request->report, err);
}

static oh_status start(oh_command *command, const command_type *type) {
    if (command->request.report && !oh_has_word(type->options.names, "--report"))
        return oh_fail(&command->err, OH_INVALID, "--report describes one run; use it without `%s`",
                       type->name);
    OH_TRY(check_destinations(&command->request, &command->err));
    char taker[64];
    snprintf(taker, sizeof taker, "`ophunt %s`", type->name);
    oh_cli_warn_of_others(command, type->options, taker);
    return type->run(command);
}

static bool is_listed(const oh_context *context, const char *name) {
    const oh_listing *listing;
    for (int i = 0; (listing = oh_context_listing(context, i)); i++)
        if (oh_equal(listing->name, name)) return true;
    return false;
}

static oh_status dispatch(oh_command *command) {
    oh_words *operands = &command->request.operands;
    if (command->request.version) return show_version(command);
    if (command->request.help || (operands->count && oh_equal(operands->items[0], "help")))
        return show_help(command);
    if (!operands->count)
        return oh_fail(
            &command->err, OH_INVALID,
            "give a NET, as in `ophunt cbnet-dual-x152 --card 1080ti`, or a program, as in "
            "`ophunt --card 4090 -- python train.py`; see --help");
    oh_suggestion near = {.word = operands->items[0]};
    for (int i = 0; i < OH_COUNT(commands); i++) {
        oh_suggest_offer(&near, commands[i].name);
        if (!oh_equal(commands[i].name, near.word)) continue;
        memmove(operands->items, operands->items + 1, --operands->count * sizeof *operands->items);
        command->request.after_dashes = (int)oh_min(command->request.after_dashes, operands->count);
        return start(command, &commands[i]);
    }
    if (near.best && !strpbrk(near.word, "./-") && !oh_file_exists(near.word) &&
        !is_listed(command->context, near.word))
        return oh_fail(&command->err, OH_INVALID, "%s is neither a file nor a command%s", near.word,
                       oh_suggest_phrase(&near));
    return start(command, &commands[0]);
}

static void report_exhaustion(void) {
    fputs("ophunt: the host has no memory left; close other programs, or raise `ulimit -v`\n",
          stderr);
    _exit(OH_EXIT_NO_DEVICE);
}

static void *json_alloc(size_t bytes) {
    return oh_realloc(NULL, 1, bytes);
}

/* A search frees and allocates the same few megabytes in each trial, and faulting them in again
 * costs more than using them. These are the values at which glibc's own adjustment ends. */
static void keep_freed_pages(void) {
    mallopt(M_MMAP_THRESHOLD, 32 * OH_MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * OH_MIB);
}

void oh_cli_start(void) {
    oh_alloc_on_exhaustion(report_exhaustion);
    keep_freed_pages();
    json_set_alloc_funcs(json_alloc, free);
    /* Both then fail a write, which leaves no partial file, in place of ending the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int oh_cli_main(oh_context *context, int argc, char **argv) {
    oh_files files = {0};
    context->files = &files;
    oh_command command = {.context = context};
    oh_status status =
        oh_request_parse((const char *const *)argv + 1, argc - 1, &command.request, &command.err);
    /* Only here, so that no option that a net or a bundle carries can load code. */
    oh_plugins plugins = {0};
    const oh_words *paths = &command.request.plugins;
    for (int i = 0; status == OH_OK && i < paths->count; i++)
        status = oh_plugins_load(&plugins, paths->items[i], &context->registry, &command.err);
    if (status == OH_OK) status = dispatch(&command);
    if (status != OH_OK)
        oh_cli_tell(status == OH_LIBRARY_LIMIT ? "a library's limit, not a lack of memory: " : "",
                    command.err.text);
    oh_request_free(&command.request);
    oh_notes_free(&command.told);
    oh_files_close(&files);
    oh_plugins_close(&plugins);
    context->files = NULL;
    return status == OH_OK         ? (int)command.exit
           : OH_IS_REFUSAL(status) ? OH_EXIT_BAD_INPUT
                                   : OH_EXIT_NO_DEVICE;
}
