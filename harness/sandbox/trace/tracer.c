#include "harness/sandbox/trace/tracer.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/sandbox/confine.h"

enum { CALL_RETURNS = SIGTRAP | 0x80 }; /* a stop's signal, under PTRACE_O_TRACESYSGOOD */

static oh_tracee *find(const oh_tracer *tracer, pid_t thread) {
    for (int i = 0; i < tracer->tracees.count; i++)
        if (tracer->tracees.items[i].call.thread == thread) return &tracer->tracees.items[i];
    return NULL;
}

static oh_tracee *add(oh_tracer *tracer, pid_t thread) {
    oh_tracee *t = OH_PUSH(tracer->tracees);
    *t = (oh_tracee){.call.thread = thread};
    return t;
}

static void forget(oh_tracer *tracer, pid_t thread) {
    oh_tracee *t = find(tracer, thread);
    if (t) *t = tracer->tracees.items[--tracer->tracees.count];
}

static void resume(pid_t thread, int signal_number) {
    ptrace(PTRACE_CONT, thread, NULL, (long)signal_number);
}

oh_status oh_tracer_attach(oh_tracer *tracer, pid_t child, const oh_sandbox *sandbox,
                           oh_error *err) {
    if (!oh_calls_can_be_traced()) return oh_fail(err, OH_INVALID, "it needs an x86-64 processor");
    const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL |
                         PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                         PTRACE_O_TRACEEXEC;
    if (ptrace(PTRACE_SEIZE, child, NULL, options) != 0) return oh_fail_with_errno(err, "ptrace");
    oh_shadow *shadow = oh_alloc(1, sizeof *shadow);
    shadow->scratch = sandbox->scratch->folder;
    memcpy(shadow->root, sandbox->view.root, sizeof shadow->root);
    add(tracer, child)->shadow = shadow;
    return OH_OK;
}

static void enter_call(oh_tracer *tracer, oh_tracee *t) {
    if (!oh_call_enter(&t->call)) return;
    t->afterwards = NULL;
    const oh_traced_call *how = oh_traced_calls;
    while (how->attend && how->number != t->call.number) how++;
    if (how->attend) how->attend(tracer, t, how);
    const bool see_return = oh_call_proceed(&t->call) || t->afterwards;
    ptrace(see_return ? PTRACE_SYSCALL : PTRACE_CONT, t->call.thread, NULL, NULL);
}

static void leave_call(oh_tracee *t) {
    oh_call_read_result(&t->call);
    if (t->afterwards) t->afterwards(t);
    oh_call_return(&t->call);
    resume(t->call.thread, 0);
}

static pid_t event_subject(pid_t thread) {
    unsigned long subject = 0;
    ptrace(PTRACE_GETEVENTMSG, thread, NULL, &subject);
    return (pid_t)subject;
}

/* A new thread's first stop and its parent's report of it come in either order. */
static void adopt(oh_tracer *tracer, oh_shadow *shadow, pid_t thread) {
    oh_tracee *waiting = find(tracer, thread);
    (waiting ? waiting : add(tracer, thread))->shadow = shadow;
    if (waiting) resume(thread, 0);
}

void oh_tracer_attend(oh_tracer *tracer, pid_t thread, int wait_status) {
    oh_tracee *t = find(tracer, thread);
    const int signal_number = WSTOPSIG(wait_status);
    if (!WIFSTOPPED(wait_status)) {
        forget(tracer, thread);
        return;
    }
    if (!t) {
        add(tracer, thread);
        return;
    }
    switch (wait_status >> 16) {
    case PTRACE_EVENT_SECCOMP: enter_call(tracer, t); break;
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
        adopt(tracer, t->shadow, event_subject(thread));
        resume(thread, 0);
        break;
    case PTRACE_EVENT_EXEC:
        /* A thread that executes takes its process's number. */
        if (event_subject(thread) != thread) forget(tracer, event_subject(thread));
        resume(thread, 0);
        break;
    case PTRACE_EVENT_STOP:
        ptrace(signal_number == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, thread, NULL, NULL);
        break;
    default:
        if (signal_number == CALL_RETURNS)
            leave_call(t);
        else
            resume(thread, signal_number);
    }
}

static bool has_group(const oh_tracer *tracer, pid_t group) {
    for (int i = 0; i < tracer->tracees.count; i++)
        if (getpgid(tracer->tracees.items[i].call.thread) == group) return true;
    return false;
}

/* Other processes seem not to exist, as in a process namespace. */
void oh_attend_signal(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how) {
    const pid_t target = (pid_t)t->call.given[0];
    const bool only_asks = how->number == SYS_kill && t->call.given[1] == 0;
    const bool inside = target > 0 ? find(tracer, target) != NULL
                                   : target == 0 || (target < -1 && has_group(tracer, -target));
    if (!inside && !only_asks) oh_call_answer(&t->call, ESRCH);
}
