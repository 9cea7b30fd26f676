#include "harness/sandbox/warden.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/sandbox/confine.h"
#include "harness/sandbox/namespaces.h"
#include "harness/sandbox/trace/tracer.h"

enum { CANNOT_EXECUTE = 127 }; /* as in a shell */

typedef struct {
    const oh_sandbox *sandbox;
    const oh_sandbox_command *command;
    int channel;
    oh_mounts mounts;
    oh_tracer tracer;
    pid_t child;
} warden;

static void tell(int channel, const oh_warden_message *message) {
    if (write(channel, message, sizeof *message) < 0) return; /* ophunt has gone */
}

static void report(int channel, oh_status status, const oh_error *err) {
    oh_warden_message message = {.kind = status == OH_OK ? OH_WARDEN_READY : OH_WARDEN_FAILED};
    if (status != OH_OK) message.problem = *err;
    tell(channel, &message);
}

static bool has_namespaces(const oh_sandbox *sandbox) {
    return sandbox->way == OH_WAY_OVERLAY || sandbox->way == OH_WAY_NAMESPACES;
}

/* What the way's own mechanism leaves to the tracer. */
static unsigned duties_of(const oh_sandbox *sandbox) {
    if (sandbox->way == OH_WAY_OVERLAY || sandbox->way == OH_WAY_BARE) return 0;
    const bool shares_host = sandbox->way == OH_WAY_LANDLOCK;
    unsigned duties = shares_host ? OH_GUARD_SIGNALS : 0;
    if (!sandbox->rules.allow_writes) duties |= OH_DIVERT_WRITES;
    if (!sandbox->rules.network) duties |= OH_GUARD_SOCKETS | (shares_host ? OH_GUARD_PORTS : 0);
    return duties;
}

static oh_status confine_command(const warden *w, oh_error *err) {
    const oh_sandbox *sandbox = w->sandbox;
    char folder[PATH_MAX];
    if (sandbox->way == OH_WAY_OVERLAY &&
        (!getcwd(folder, sizeof folder) || chroot(sandbox->view.root) != 0 || chdir(folder) != 0))
        return oh_fail_with_errno(err, "entering the working folder");
    OH_TRY(oh_drop_privileges(err));
    if (sandbox->way == OH_WAY_LANDLOCK && !sandbox->rules.allow_writes)
        OH_TRY(oh_landlock_forbid_writes(sandbox, err));
    return oh_filter_calls(sandbox, w->tracer.duties, err);
}

/* Returns the channel's new number, as the command's own descriptors may take the old one. */
static int arrange_descriptors(const warden *w) {
    const int above = OH_PASSED_DESCRIPTOR + 1;
    const int channel = fcntl(w->channel, F_DUPFD_CLOEXEC, above);
    const int passed = fcntl(w->command->passed, F_DUPFD_CLOEXEC, above);
    dup2(w->command->output, STDOUT_FILENO);
    dup2(w->command->output, STDERR_FILENO);
    if (passed >= 0) dup2(passed, OH_PASSED_DESCRIPTOR);
    return channel;
}

static _Noreturn void become_command(const warden *w, int go_ahead) {
    char byte;
    if (read(go_ahead, &byte, 1) != 1) _exit(CANNOT_EXECUTE);
    setpgid(0, 0);
    const int channel = arrange_descriptors(w);
    oh_error err;
    const oh_status status = confine_command(w, &err);
    report(channel, status, &err);
    if (status != OH_OK) _exit(CANNOT_EXECUTE);
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(w->command->arguments[0], w->command->arguments, w->command->environment);
    tell(channel, &(oh_warden_message){.kind = OH_WARDEN_NOT_EXECUTED, .number = errno});
    _exit(CANNOT_EXECUTE);
}

static oh_status start_command(warden *w, oh_error *err) {
    int go_ahead[2];
    if (pipe2(go_ahead, O_CLOEXEC) != 0 || (w->child = fork()) < 0)
        return oh_fail_with_errno(err, "starting a process");
    if (w->child == 0) become_command(w, go_ahead[0]);
    if (w->tracer.duties) OH_TRY(oh_tracer_attach(&w->tracer, w->child, w->sandbox, err));
    if (write(go_ahead[1], "", 1) != 1) return oh_fail_with_errno(err, "starting a process");
    close(go_ahead[0]);
    close(go_ahead[1]);
    close(w->command->output);
    close(w->command->passed);
    return OH_OK;
}

/* Only a child enters a new process namespace, so the warden goes on as one. */
static oh_status continue_in_child(oh_error *err) {
    const pid_t child = fork();
    if (child < 0) return oh_fail_with_errno(err, "starting a process");
    if (child == 0) return OH_OK;
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    _exit(EXIT_SUCCESS);
}

static oh_status build(warden *w, oh_error *err) {
    const oh_sandbox *sandbox = w->sandbox;
    if (has_namespaces(sandbox)) {
        OH_TRY(oh_namespaces_enter(sandbox, err));
        OH_TRY(continue_in_child(err));
        OH_TRY(oh_namespaces_mount(sandbox, &w->mounts, err));
    }
    if (sandbox->way == OH_WAY_OVERLAY)
        OH_TRY(oh_overlay_mount(sandbox, &w->mounts, &sandbox->view, err));
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return start_command(w, err);
}

static pid_t parent_of(const char *process) {
    char path[300], line[512];
    snprintf(path, sizeof path, "/proc/%s/stat", process);
    FILE *file = fopen(path, "re");
    const size_t length = file ? fread(line, 1, sizeof line - 1, file) : 0;
    if (file) fclose(file);
    line[length] = 0;
    const char *after_name = strrchr(line, ')'); /* "pid (name) state parent ..." */
    return after_name && strlen(after_name) > 4 ? atoi(after_name + 4) : 0;
}

static void kill_children(void) {
    DIR *listing = opendir("/proc");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const pid_t process = atoi(entry->d_name);
        if (process > 0 && parent_of(entry->d_name) == getpid()) kill(process, SIGKILL);
    }
    if (listing) closedir(listing);
}

/* Orphans become the warden's children, so it reaches every descendant in the end. */
static void end_descendants(const warden *w) {
    if (w->child > 0) kill(w->child, SIGKILL);
    for (pid_t found; (found = waitpid(-1, NULL, __WALL | WNOHANG)) >= 0;) {
        if (found) continue;
        kill_children();
        poll(NULL, 0, 5);
    }
}

/* Returns whether the command has ended. */
static bool attend_to_children(warden *w, int *wait_status) {
    for (pid_t process; (process = waitpid(-1, wait_status, __WALL | WNOHANG)) > 0;) {
        if (w->tracer.duties) oh_tracer_attend(&w->tracer, process, *wait_status);
        if (process != w->child || WIFSTOPPED(*wait_status)) continue;
        w->child = 0;
        return true;
    }
    return false;
}

/* It is mounted where the command, from within its own view, finds that path. */
static void add_view(const warden *w, const oh_view *view) {
    oh_view nested;
    oh_error err;
    const int length = snprintf(nested.root, PATH_MAX, "%s%s", w->sandbox->view.root, view->root);
    const oh_status status = length < PATH_MAX
                                 ? oh_overlay_mount(w->sandbox, &w->mounts, &nested, &err)
                                 : oh_fail(&err, OH_INVALID, "the path of TMPDIR is too long");
    report(w->channel, status, &err);
}

/* Returns whether the command ended by itself. */
static bool watch(warden *w, int *wait_status) {
    sigset_t child_changed;
    sigemptyset(&child_changed);
    sigaddset(&child_changed, SIGCHLD);
    enum { CHILDREN, CHANNEL, LIFELINE };
    struct pollfd watched[] = {[CHILDREN] = {.fd = signalfd(-1, &child_changed, 0), POLLIN},
                               [CHANNEL] = {.fd = w->channel, POLLIN},
                               [LIFELINE] = {.fd = w->sandbox->scratch->lifeline, POLLIN}};
    while (poll(watched, OH_COUNT(watched), -1) >= 0 || errno == EINTR) {
        if (watched[LIFELINE].revents) break;
        if (watched[CHANNEL].revents) {
            oh_view view;
            if (read(w->channel, &view, sizeof view) != sizeof view) break;
            add_view(w, &view);
        }
        struct signalfd_siginfo ignored;
        if (watched[CHILDREN].revents && read(watched[CHILDREN].fd, &ignored, sizeof ignored) > 0 &&
            attend_to_children(w, wait_status))
            return true;
    }
    return false;
}

void oh_warden_run(const oh_sandbox *sandbox, const oh_sandbox_command *command, int channel) {
    const int kept[] = {channel, command->output, command->passed, sandbox->scratch->lifeline,
                        sandbox->scratch->lease};
    oh_detach(kept, OH_COUNT(kept));
    signal(SIGCHLD, SIG_DFL);
    warden w = {.sandbox = sandbox,
                .command = command,
                .channel = channel,
                .tracer = {.duties = duties_of(sandbox)}};
    oh_warden_message ending = {.kind = OH_WARDEN_FAILED};
    if (build(&w, &ending.problem) == OH_OK && watch(&w, &ending.number))
        ending.kind = OH_WARDEN_ENDED;
    end_descendants(&w);
    tell(channel, &ending);
    _exit(EXIT_SUCCESS);
}
