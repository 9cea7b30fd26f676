#include "harness/sandbox/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/base/text.h"
#include "harness/sandbox/warden.h"

static const char *const way_names[] = {[OH_WAY_OVERLAY] = "overlay",
                                        [OH_WAY_NAMESPACES] = "namespaces",
                                        [OH_WAY_LANDLOCK] = "landlock",
                                        [OH_WAY_BARE] = "bare"};

static oh_warden_message receive(const oh_sandbox *sandbox) {
    oh_warden_message message;
    ssize_t got;
    while ((got = read(sandbox->channel, &message, sizeof message)) < 0 && errno == EINTR) continue;
    if (got == sizeof message) return message;
    return (oh_warden_message){.kind = OH_WARDEN_FAILED, .problem = {"its process was ended"}};
}

static oh_status await_readiness(const oh_sandbox *sandbox, oh_error *err) {
    const oh_warden_message message = receive(sandbox);
    if (message.kind == OH_WARDEN_READY) return OH_OK;
    return oh_fail(err, OH_INVALID, "%s",
                   message.kind == OH_WARDEN_FAILED ? message.problem.text : "its command ended");
}

static oh_status make_view_folder(const oh_sandbox *sandbox, oh_view *view, oh_error *err) {
    view->root[0] = 0;
    if (sandbox->rules.allow_writes) return OH_OK;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s/XXXXXX", PATH_MAX / 2, sandbox->scratch->shared);
    if (mkdtemp(folder)) {
        snprintf(view->root, sizeof view->root, "%.*s/root", PATH_MAX - 8, folder);
        if (mkdir(view->root, 0755) == 0) return OH_OK;
    }
    return oh_fail(err, OH_INVALID, "cannot make a folder in %s: %s; set TMPDIR to another place",
                   sandbox->scratch->folder, strerror(errno));
}

oh_status oh_view_open(oh_sandbox *sandbox, oh_view *view, oh_error *err) {
    OH_TRY(make_view_folder(sandbox, view, err));
    if (sandbox->way != OH_WAY_OVERLAY) return OH_OK;
    if (send(sandbox->channel, view, sizeof *view, MSG_NOSIGNAL) != sizeof *view)
        return oh_fail(err, OH_INVALID, "the sandbox has ended");
    return await_readiness(sandbox, err);
}

/* A view's mounts exist only in the sandbox, and go when their mount point does. */
void oh_view_discard(oh_view *view) {
    char *name = strrchr(view->root, '/');
    if (!name) return;
    rmdir(view->root);
    *name = 0;
    oh_remove_tree(view->root);
    view->root[0] = 0;
}

static oh_status start_one_way(oh_sandbox *sandbox, const oh_sandbox_command *command,
                               oh_error *err) {
    int ends[2];
    OH_TRY(make_view_folder(sandbox, &sandbox->view, err));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return oh_fail(err, OH_INVALID, "cannot make a socket: %s", strerror(errno));
    /* The child must not run ophunt's handlers before it has set its own. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const pid_t warden = fork();
    if (warden == 0) oh_warden_run(sandbox, command, ends[1]);
    const int problem = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (warden < 0) {
        close(ends[0]);
        return oh_fail(err, OH_INVALID, "cannot start a process: %s", strerror(problem));
    }
    sandbox->warden = warden;
    sandbox->channel = ends[0];
    return await_readiness(sandbox, err);
}

static bool suits(oh_sandbox_way way, oh_sandbox_rules rules) {
    if (way == OH_WAY_OVERLAY) return geteuid() == 0 && !rules.allow_writes;
    return way != OH_WAY_BARE || rules.allow_writes;
}

static oh_status check_working_folder(oh_error *err) {
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof folder) && access(folder, X_OK) == 0) return OH_OK;
    return oh_fail(err, OH_INVALID,
                   "the working folder cannot be reached by its path: %s; change to another",
                   strerror(errno));
}

/* OPHUNT_SANDBOX names the first way to try. */
static oh_status find_first_way(oh_sandbox_way *way, oh_error *err) {
    const char *name = getenv("OPHUNT_SANDBOX");
    for (*way = OH_WAY_OVERLAY; *way < OH_WAY_BARE; ++*way)
        if (!name || !*name || oh_equal(name, way_names[*way])) return OH_OK;
    return oh_fail(err, OH_INVALID, "OPHUNT_SANDBOX: '%s' is not overlay, namespaces or landlock",
                   name);
}

oh_status oh_sandbox_start(oh_sandbox *sandbox, const oh_scratch *scratch, oh_sandbox_rules rules,
                           const oh_sandbox_command *command, oh_error *err) {
    *sandbox = (oh_sandbox){0};
    oh_sandbox_way way;
    OH_TRY(find_first_way(&way, err));
    OH_TRY(check_working_folder(err));
    oh_text reasons = {0};
    for (; way <= OH_WAY_BARE && !sandbox->warden; way++) {
        if (!suits(way, rules)) continue;
        *sandbox = (oh_sandbox){.scratch = scratch, .rules = rules, .way = way};
        if (start_one_way(sandbox, command, err) == OH_OK) break;
        oh_text_printf(&reasons, "%s%s: %s", reasons.length ? "; " : "", way_names[way], err->text);
        oh_sandbox_close(sandbox);
    }
    if (!sandbox->warden && rules.allow_writes)
        oh_error_set(err,
                     "this machine cannot keep the program off the network (%s); add --network",
                     oh_text_string(&reasons));
    else if (!sandbox->warden)
        oh_error_set(err,
                     "this machine allows no sandbox (%s), so the program was not started. It "
                     "would save garbage over your checkpoints; if it can harm nothing, add "
                     "--allow-writes",
                     oh_text_string(&reasons));
    oh_text_free(&reasons);
    return sandbox->warden ? OH_OK : OH_INVALID;
}

oh_sandbox_ending oh_sandbox_wait(oh_sandbox *sandbox) {
    const oh_warden_message message = receive(sandbox);
    if (message.kind == OH_WARDEN_NOT_EXECUTED)
        return (oh_sandbox_ending){.start_error = message.number};
    return (oh_sandbox_ending){
        .wait_status = message.kind == OH_WARDEN_ENDED ? message.number : W_EXITCODE(0, SIGKILL)};
}

void oh_sandbox_close(oh_sandbox *sandbox) {
    if (sandbox->warden) {
        close(sandbox->channel);
        while (waitpid(sandbox->warden, NULL, 0) < 0 && errno == EINTR) continue;
    }
    oh_view_discard(&sandbox->view);
    *sandbox = (oh_sandbox){0};
}
