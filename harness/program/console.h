/* A program's output, and ophunt's word on its progress, which share standard error. */
#pragma once

#include "harness/base/text.h"

/* Zeroed is new. */
typedef struct {
    bool in_line;     /* the program has written part of one */
    bool has_status;  /* a terminal shows a line that is to be wiped */
    double last_told; /* seconds */
} oh_console;

/* What a program writes. Zeroed is closed. */
typedef struct {
    int from, to; /* the ends of a named pipe */
    bool shown;
    oh_text tail;
} oh_output;

oh_status oh_output_open(oh_output *output, const char *path, bool shown, oh_error *err);
/* Takes what is there, without waiting. */
void oh_output_drain(oh_output *output, oh_console *console);
/* The last line that starts with `prefix`, with the next if it ends in a colon. Or else the last
 * one with any text; "" if none. */
const char *oh_output_last_line(const oh_output *output, const char *prefix, oh_arena *arena);
void oh_output_close(oh_output *output);

void oh_console_tell(oh_console *console, const char *prefix, const char *line);
/* On a terminal it replaces the one before. Elsewhere only a long run gets any, now and then. */
void oh_console_tell_progress(oh_console *console, const char *line, double now);
/* Leaves the cursor at the start of an empty line. */
void oh_console_settle(oh_console *console);
