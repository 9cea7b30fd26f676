/* The system call at which a traced thread has stopped. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { OH_CALL_ARGUMENTS = 6 };

typedef struct {
    pid_t thread;
    int number;
    uint64_t given[OH_CALL_ARGUMENTS];     /* by the program */
    uint64_t arguments[OH_CALL_ARGUMENTS]; /* for the kernel */
    uint64_t stack;
    bool answered; /* by the tracer, so the kernel skips it */
    int64_t result;
} oh_call;

/* Whether this build knows the processor's registers. */
bool oh_calls_can_be_traced(void);

/* At the call's start: reads it, and then carries out what was changed. The second returns whether
 * oh_call_return() must follow. */
bool oh_call_enter(oh_call *call);
bool oh_call_proceed(const oh_call *call);
/* At its end: reads the result, and then gives the program that and its own arguments. */
void oh_call_read_result(oh_call *call);
void oh_call_return(const oh_call *call);

/* An errno, or 0 for success. */
void oh_call_answer(oh_call *call, int problem);
/* Points an argument at a copy of the bytes, in the thread's memory. */
void oh_call_replace(oh_call *call, int argument, const void *bytes, size_t length);

bool oh_call_read(const oh_call *call, uint64_t address, void *bytes, size_t length);
bool oh_call_read_path(const oh_call *call, uint64_t address, char path[PATH_MAX]);
bool oh_call_write(const oh_call *call, uint64_t address, const void *bytes, size_t length);
