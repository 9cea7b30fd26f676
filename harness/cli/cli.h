/* The commands. Only this folder prints or ends the process. */
#pragma once

#include "harness/report/report.h"
#include "harness/session/frontend.h"

typedef enum { OH_EXIT_FITS, OH_EXIT_FAILS, OH_EXIT_BAD_INPUT, OH_EXIT_NO_DEVICE } oh_exit;

typedef struct {
    const oh_context *context;
    oh_request request; /* without the command's name among its operands */
    oh_notes told;      /* the options that the user has been warned of */
    oh_exit exit;       /* if the command returns OH_OK */
    oh_error err;
} oh_command;

/* Before anything is allocated. */
void oh_cli_start(void);
/* Sets the context's files for as long as it runs. */
int oh_cli_main(oh_context *context, int argc, char **argv);

oh_status oh_command_run(oh_command *command);
oh_status oh_command_fit(oh_command *command);
oh_status oh_command_shrink(oh_command *command);
oh_status oh_command_op(oh_command *command);
oh_status oh_command_test(oh_command *command);
oh_status oh_command_explain(oh_command *command);
oh_status oh_command_replay(oh_command *command);
oh_status oh_command_diff(oh_command *command);
oh_status oh_command_cards(oh_command *command);
oh_status oh_command_devices(oh_command *command);
oh_status oh_command_ops(oh_command *command);
oh_status oh_command_nets(oh_command *command);

/* A source that is ready to run on its target. Close it whatever the status. */
typedef struct {
    oh_source *source;
    oh_target target;
} oh_setup;

oh_status oh_setup_open(oh_setup *setup, oh_command *command, const oh_request *request,
                        oh_purpose purpose);
void oh_setup_close(oh_setup *setup);
/* With remedies, unless the options say otherwise. */
oh_status oh_setup_answer(oh_setup *setup, oh_command *command, oh_answer *answer);
/* Emits the answer, sets the exit status, and writes the bundle of --report. */
oh_status oh_cli_report(oh_command *command, const oh_answer *answer);
/* The same with a text that is rendered already, which it frees. */
oh_status oh_cli_deliver(oh_command *command, const oh_answer *answer, oh_text *text);

/* output.c */
oh_output_format oh_cli_format(const oh_command *command);
bool oh_cli_colour(const oh_command *command);
/* To standard output, or to the file of -o. Frees the text. */
oh_status oh_cli_emit(oh_command *command, oh_text *text);
/* Frees both. `data` is the JSON form; without it the first grid becomes a list called `name`. */
oh_status oh_cli_emit_document(oh_command *command, oh_document *doc, json_t *data,
                               const char *name);
/* Warns of each option that is given but not in the set. `taker` is "a net" or "`ophunt cards`". */
void oh_cli_warn_of_others(oh_command *command, oh_option_set set, const char *taker);
/* One line on standard error. */
void oh_cli_tell(const char *prefix, const char *text);
