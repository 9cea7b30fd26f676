/* Steps into a command's system calls with ptrace. Where the sandbox would refuse a write, it sends
 * it to a copy instead; and it guards what the sandbox's mechanism leaves open. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/base/text.h"
#include "harness/sandbox/sandbox.h"
#include "harness/sandbox/trace/call.h"
#include "harness/sandbox/trace/shadow.h"

typedef enum {
    OH_DIVERT_WRITES = 1,
    OH_GUARD_SOCKETS = 2, /* only Unix sockets that were bound inside can be reached */
    OH_GUARD_PORTS = 4,   /* and only the ports that listen inside, on the loopback device */
    OH_GUARD_SIGNALS = 8, /* only processes inside get any */
} oh_duty;

typedef struct oh_tracer oh_tracer;
typedef struct oh_traced_call oh_traced_call;

/* One thread. */
typedef struct oh_tracee {
    oh_call call;
    oh_shadow *shadow;                       /* NULL until its parent is known; it waits so long */
    void (*afterwards)(struct oh_tracee *t); /* for when the call returns */
} oh_tracee;

struct oh_tracer {
    unsigned duties;
    OH_VECTOR(oh_tracee) tracees;
    OH_VECTOR(oh_text) bound_names; /* of Unix sockets */
    OH_VECTOR(ino_t) listeners;
};

/* Where a call has a path. Arguments count from 1 here, and 0 is none. */
typedef struct {
    int folder, path;
} oh_path_arguments;

struct oh_traced_call {
    int number;
    unsigned duties; /* it is traced for any of these */
    void (*attend)(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how);
    oh_path_arguments first, second;
    int flags;       /* an argument, from 1: O_ flags for opening, and else AT_ flags */
    bool keeps_link; /* it is about a link itself, whatever the flags */
    struct {
        int argument; /* from 0 */
        uint32_t bits;
    } unless; /* with any of these set, it is not traced */
};

/* calls.c. Ends with a row that has no `attend`. */
extern const oh_traced_call oh_traced_calls[];

/* Before the child installs its filter. */
oh_status oh_tracer_attach(oh_tracer *tracer, pid_t child, const oh_sandbox *sandbox,
                           oh_error *err);
/* For each result of waitpid(). */
void oh_tracer_attend(oh_tracer *tracer, pid_t thread, int wait_status);

typedef void oh_attend(oh_tracer *tracer, oh_tracee *t, const oh_traced_call *how);

/* files.c */
oh_attend oh_attend_look, oh_attend_execute, oh_attend_open, oh_attend_create, oh_attend_remove,
    oh_attend_alter, oh_attend_rename, oh_attend_link, oh_attend_list, oh_attend_getcwd,
    oh_attend_chroot;
/* Returns 0 or an errno. A relative path starts at the descriptor `folder`, or AT_FDCWD. */
int oh_tracee_find(oh_tracee *t, int folder, const char *path, bool follow_last, oh_place *place);
/* sockets.c */
oh_attend oh_attend_bind, oh_attend_listen, oh_attend_connect, oh_attend_sendto, oh_attend_sendmsg,
    oh_attend_sendmmsg;
/* tracer.c */
oh_attend oh_attend_signal;
