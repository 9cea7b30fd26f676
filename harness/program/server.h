/* The program's interpreter, held after its imports, which forks for each run. python/ophunt has
 * the other side. Requests and answers are lines of JSON. */
#pragma once

#include "harness/format/formats.h"
#include "harness/program/console.h"
#include "harness/sandbox/sandbox.h"

typedef enum { OH_SERVER_UNUSED, OH_SERVER_RUNNING, OH_SERVER_GONE } oh_server_state;

/* Zeroed is unused. */
typedef struct {
    oh_server_state state;
    oh_sandbox sandbox;
    int socket;
    oh_output output;
    oh_text unread;
} oh_server;

/* The command's `output` and `passed` are the server's to set. */
oh_status oh_server_start(oh_server *server, const oh_scratch *scratch, oh_sandbox_rules rules,
                          oh_sandbox_command command, oh_error *err);

typedef struct {
    int id;
    char *const *arguments;
    const oh_words *settings; /* "NAME=value", or "NAME" to unset it */
    const char *root, *output;
} oh_server_request;

/* False if the server cannot take it. */
bool oh_server_run(oh_server *server, const oh_server_request *request);
void oh_server_cancel(oh_server *server, int id);
/* Whether a run has ended; it does not wait. If the server has, the state says so. */
bool oh_server_next_ending(oh_server *server, int *id, int *wait_status);
void oh_server_close(oh_server *server);
