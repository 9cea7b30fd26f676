#include "harness/program/server.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

oh_status oh_server_start(oh_server *server, const oh_scratch *scratch, oh_sandbox_rules rules,
                          oh_sandbox_command command, oh_error *err) {
    static int servers; /* sources share the scratch folder */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/server-%d", PATH_MAX / 2, scratch->shared, ++servers);
    server->state = OH_SERVER_GONE;
    OH_TRY(oh_output_open(&server->output, path, true, err));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return oh_fail(err, OH_INVALID, "cannot make a socket: %s", strerror(errno));
    server->socket = ends[0];
    command.output = server->output.to;
    command.passed = ends[1];
    const oh_status status = oh_sandbox_start(&server->sandbox, scratch, rules, &command, err);
    close(ends[1]);
    if (status == OH_OK) server->state = OH_SERVER_RUNNING;
    return status;
}

/* Takes the message, which may be NULL. */
static bool send_line(const oh_server *server, json_t *message) {
    char *json = message ? json_dumps(message, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    oh_text line = {0};
    if (json) oh_text_printf(&line, "%s\n", json);
    const bool sent =
        json && send(server->socket, line.bytes, line.length, MSG_NOSIGNAL) == (ssize_t)line.length;
    oh_text_free(&line);
    free(json);
    json_decref(message);
    return sent;
}

/* JSON cannot carry what is not UTF-8, so such a command is run afresh. */
bool oh_server_run(oh_server *server, const oh_server_request *request) {
    json_t *arguments = json_array(), *environment = json_object();
    int refused = 0;
    for (char *const *word = request->arguments; *word; word++)
        refused |= json_array_append_new(arguments, json_string(*word));
    for (int i = 0; i < request->settings->count; i++) {
        const char *setting = request->settings->items[i], *equals = strchr(setting, '=');
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(setting, "="), setting);
        refused |=
            json_object_set_new(environment, name, equals ? json_string(equals + 1) : json_null());
    }
    json_t *message = json_pack("{si so so ss ss}", "id", request->id, "argv", arguments, "env",
                                environment, "root", request->root, "output", request->output);
    if (!refused) return send_line(server, message);
    json_decref(message);
    return false;
}

void oh_server_cancel(oh_server *server, int id) {
    if (server->state == OH_SERVER_RUNNING)
        send_line(server, json_pack("{si sb}", "id", id, "cancel", true));
}

static void receive(oh_server *server) {
    char chunk[4096];
    ssize_t got;
    while ((got = recv(server->socket, chunk, sizeof chunk, MSG_DONTWAIT)) > 0)
        oh_text_add(&server->unread, chunk, (size_t)got);
    if (got == 0 || (errno != EAGAIN && errno != EINTR)) server->state = OH_SERVER_GONE;
}

bool oh_server_next_ending(oh_server *server, int *id, int *wait_status) {
    oh_text *unread = &server->unread;
    if (server->state == OH_SERVER_RUNNING) receive(server);
    const char *end = unread->length ? memchr(unread->bytes, '\n', unread->length) : NULL;
    if (!end) return false;
    const size_t length = (size_t)(end + 1 - unread->bytes);
    json_t *answer = json_loadb(unread->bytes, length, 0, NULL);
    int status = 0; /* an exit status, or minus a signal */
    const bool understood = json_unpack(answer, "{si si}", "id", id, "status", &status) == 0;
    json_decref(answer);
    unread->length -= length;
    memmove(unread->bytes, end + 1, unread->length + 1);
    *wait_status = status < 0 ? W_EXITCODE(0, -status & 0x7f) : W_EXITCODE(status & 0xff, 0);
    if (!understood) server->state = OH_SERVER_GONE;
    return understood;
}

void oh_server_close(oh_server *server) {
    oh_sandbox_close(&server->sandbox);
    if (server->socket > 0) close(server->socket);
    oh_output_close(&server->output);
    oh_text_free(&server->unread);
    *server = (oh_server){.state = OH_SERVER_GONE};
}
