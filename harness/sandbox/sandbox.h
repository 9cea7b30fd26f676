/* Runs a command so that it harms nothing: its writes succeed but vanish, it has no network, and
 * none of its processes outlives it or ophunt. docs/sandbox.md says what each way protects. */
#pragma once

#include <sys/types.h>

#include "harness/sandbox/scratch.h"

typedef struct {
    bool allow_writes, network;
    bool gpu; /* the devices of real GPUs can be opened */
} oh_sandbox_rules;

/* In the order in which they are tried. */
typedef enum {
    OH_WAY_OVERLAY,    /* namespaces, with an overlay on each mount; it takes root */
    OH_WAY_NAMESPACES, /* namespaces with read-only mounts; a tracer diverts writes to copies */
    OH_WAY_LANDLOCK,   /* Landlock; the tracer also guards what that leaves open */
    OH_WAY_BARE,       /* only with `allow_writes`: no Internet sockets, and no process is left */
} oh_sandbox_way;

enum { OH_PASSED_DESCRIPTOR = 3 };

typedef struct {
    char *const *arguments, *const *environment; /* both end with NULL */
    int output;                                  /* its standard output and error */
    int passed; /* it gets this as OH_PASSED_DESCRIPTOR; negative: none */
} oh_sandbox_command;

/* The files as they are outside, and what programs have since done to them there. A process in the
 * sandbox moves to a view by chroot(root). `root` is empty with `allow_writes`. */
typedef struct {
    char root[PATH_MAX];
} oh_view;

/* Zeroed is closed. */
typedef struct {
    const oh_scratch *scratch;
    oh_sandbox_rules rules;
    oh_sandbox_way way;
    oh_view view; /* the command's own */
    pid_t warden;
    int channel; /* can be read once the command has ended */
} oh_sandbox;

/* Takes the first way that this machine allows. */
oh_status oh_sandbox_start(oh_sandbox *sandbox, const oh_scratch *scratch, oh_sandbox_rules rules,
                           const oh_sandbox_command *command, oh_error *err);

typedef struct {
    int start_error; /* an errno, if it could not be executed */
    int wait_status;
} oh_sandbox_ending;

/* Waits for the command. Whatever it left running is ended. */
oh_sandbox_ending oh_sandbox_wait(oh_sandbox *sandbox);
/* Ends all its processes, and discards the command's view. */
void oh_sandbox_close(oh_sandbox *sandbox);

oh_status oh_view_open(oh_sandbox *sandbox, oh_view *view, oh_error *err);
void oh_view_discard(oh_view *view);
