#include "harness/program/console.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/report/document.h"

enum { TAIL_BYTES = 1 << 14, LONGEST_QUOTE = 600, MOST_READS = 32, SECONDS_BETWEEN_LINES = 30 };

static void wipe_status(oh_console *console) {
    if (console->has_status) fputs("\r\033[K", stderr);
    console->has_status = false;
}

void oh_console_settle(oh_console *console) {
    wipe_status(console);
    if (console->in_line) fputc('\n', stderr);
    console->in_line = false;
}

void oh_console_tell(oh_console *console, const char *prefix, const char *line) {
    oh_text text = {0};
    oh_text_add_printable(&text, line);
    oh_console_settle(console);
    fprintf(stderr, "ophunt: %s%s\n", prefix, oh_text_string(&text));
    oh_text_free(&text);
}

/* 0 if standard error is not a terminal that can wipe a line. */
static int terminal_width(void) {
    const char *kind = getenv("TERM");
    struct winsize size;
    if ((kind && oh_equal(kind, "dumb")) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
    return size.ws_col ? size.ws_col : 80;
}

void oh_console_tell_progress(oh_console *console, const char *line, double now) {
    const int width = terminal_width();
    if (console->last_told == 0) console->last_told = now;
    if (console->in_line || (!width && now - console->last_told < SECONDS_BETWEEN_LINES)) return;
    oh_text text = {0};
    oh_text_puts(&text, "ophunt: ");
    oh_text_add_printable(&text, line);
    if (width)
        fprintf(stderr, "\r%.*s\033[K", width - 1, text.bytes);
    else
        fprintf(stderr, "%s\n", text.bytes);
    console->has_status = width > 0;
    console->last_told = now;
    oh_text_free(&text);
}

oh_status oh_output_open(oh_output *output, const char *path, bool shown, oh_error *err) {
    *output = (oh_output){.shown = shown};
    if (mkfifo(path, S_IRUSR | S_IWUSR) == 0 &&
        (output->from = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) >= 0 &&
        (output->to = open(path, O_WRONLY | O_CLOEXEC)) >= 0)
        return OH_OK;
    return oh_fail(err, OH_INVALID, "cannot make a pipe at %s: %s; set TMPDIR to another place",
                   path, strerror(errno));
}

static void keep(oh_text *tail, const char *bytes, size_t length) {
    oh_text_add(tail, bytes, length);
    if (tail->length <= 2 * TAIL_BYTES) return;
    memmove(tail->bytes, tail->bytes + tail->length - TAIL_BYTES, TAIL_BYTES + 1);
    tail->length = TAIL_BYTES;
}

void oh_output_drain(oh_output *output, oh_console *console) {
    char chunk[1 << 16];
    for (int i = 0; i < MOST_READS && output->from > 0; i++) {
        const ssize_t got = read(output->from, chunk, sizeof chunk);
        if (got <= 0) return;
        keep(&output->tail, chunk, (size_t)got);
        if (!output->shown) continue;
        wipe_status(console);
        fwrite(chunk, 1, (size_t)got, stderr);
        console->in_line = chunk[got - 1] != '\n';
    }
}

/* "[rank0]: " and a module's name may stand before an exception's. */
static bool leads_line(const char *line, const char *prefix) {
    if (oh_starts_with(line, "[rank") && strchr(line, ' ')) line = strchr(line, ' ') + 1;
    const size_t word = strcspn(line, ": "), length = strlen(prefix);
    return word >= length && !strncmp(line + word - length, prefix, length);
}

/* As in "Error(s) in loading state_dict for Net:", whose cause is on the next line. */
static bool ends_in_colon(const char *line) {
    const char *colon = strrchr(line, ':');
    return colon && !colon[1 + strspn(colon + 1, " ")];
}

const char *oh_output_last_line(const oh_output *output, const char *prefix, oh_arena *arena) {
    char *text = oh_arena_copy(arena, oh_text_string(&output->tail), output->tail.length);
    for (size_t i = 0; i < output->tail.length; i++)
        if (!text[i]) text[i] = '\n';
    const char *last = "", *last_led = NULL;
    for (char *rest, *line = strtok_r(text, "\r\n", &rest); line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        while (isspace((unsigned char)*line)) line++;
        if (!*line) continue;
        if (*prefix && leads_line(line, prefix))
            last_led = line;
        else if (last_led == last && ends_in_colon(last))
            last_led =
                oh_arena_printf(arena, "%.*s %s", (int)(strrchr(last, ':') + 1 - last), last, line);
        last = line;
    }
    if (last_led) last = last_led;
    return oh_arena_printf(arena, "%.*s%s", LONGEST_QUOTE, last,
                           strlen(last) > LONGEST_QUOTE ? "..." : "");
}

void oh_output_close(oh_output *output) {
    if (output->from > 0) close(output->from);
    if (output->to > 0) close(output->to);
    oh_text_free(&output->tail);
    *output = (oh_output){0};
}
