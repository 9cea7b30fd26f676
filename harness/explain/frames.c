/* Python's tracebacks, as the interpreter, IPython and Rich print them. */
#include <ctype.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

/* Lengths are of packed text. */
enum {
    LONGEST_TRACEBACK = 100000,
    LONGEST_FRAME = 1500, /* a notebook shows the lines around the failing one */
    LONGEST_SOURCE = 240,
    LONGEST_PATH = 300,
    MOST_FRAMES = 400,
};

#define OPENING "Traceback (most recent call last)"

typedef struct {
    oh_span span, file, function;
    int64_t line;
    bool has_arrow; /* numbered lines follow, and an arrow marks the failing one */
} heading;

static bool is_at(const oh_paste *paste, size_t at, const char *text) {
    return oh_starts_with(paste->packed.bytes + at, text);
}

static size_t read_line_number(const oh_paste *paste, size_t at, int64_t *line) {
    const size_t start = at;
    for (*line = 0; isdigit((uint8_t)paste->packed.bytes[at]) &&
                    (at == start || paste->gaps.bytes[at] == OH_GAP_NONE);
         at++)
        *line = oh_size_add(oh_size_mul(*line, 10), paste->packed.bytes[at] - '0');
    if (at == start) *line = -1;
    return at;
}

/* ", in name", " in Class.name" or " in <module>". Gives its end; `at` if there is none. */
static size_t read_function(const oh_paste *paste, size_t at, oh_span *name) {
    const size_t word = at + is_at(paste, at, ",");
    if (!is_at(paste, word, "in")) return at;
    size_t start = word + strlen("in");
    start += is_at(paste, start, "<");
    size_t end = oh_paste_word_end(paste, start);
    while (is_at(paste, end, ".") && paste->gaps.bytes[end] == OH_GAP_NONE)
        end = oh_paste_word_end(paste, start = end + 1);
    *name = (oh_span){start, end};
    return end + is_at(paste, end, ">");
}

/* File "a.py", line 3, in f */
static bool read_plain_heading(const oh_paste *paste, size_t at, heading *h) {
    if (!is_at(paste, at, "\",line")) return false;
    size_t start = at;
    while (start > 0 && at - start < LONGEST_PATH && !is_at(paste, start - 1, "\"")) start--;
    const size_t opening = strlen("File\"");
    *h = (heading){.file = {start, at}, .span.start = start > opening ? start - opening : 0};
    const size_t end = read_line_number(paste, at + strlen("\",line"), &h->line);
    h->span.end = read_function(paste, end, &h->function);
    return h->line >= 0 && start < at;
}

/* "Cell In[3], line 1", "<ipython-input-3-0a1b> in f", "a.py in f(x)" or "a.py:3 in f" */
static bool read_numbered_heading(const oh_paste *paste, size_t at, heading *h) {
    const char *text = paste->packed.bytes, *gaps = paste->gaps.bytes;
    *h = (heading){.line = -1, .has_arrow = true};
    const bool is_cell = is_at(paste, at, "CellIn[");
    size_t start = at, end = at + strlen(".py");
    if (is_cell || is_at(paste, at, "<ipython-input-")) {
        const char *close =
            memchr(text + at, is_cell ? ']' : '>', strnlen(text + at, LONGEST_PATH));
        if (!close) return false;
        end = (size_t)(close + 1 - text);
    } else if (is_at(paste, at, ".py")) {
        while (gaps[start] == OH_GAP_NONE && at - start < LONGEST_PATH) start--;
    } else {
        return false;
    }
    h->file = (oh_span){start, end};
    if (is_at(paste, end, ":")) end = read_line_number(paste, end + 1, &h->line);
    if (is_at(paste, end, ",line")) end = read_line_number(paste, end + strlen(",line"), &h->line);
    h->span = (oh_span){start, read_function(paste, end, &h->function)};
    /* In prose, no line number or parameter list goes with "a.py in ...". */
    const bool has_function = h->function.end > h->function.start;
    return is_cell || (has_function && (h->line >= 0 || is_at(paste, h->span.end, "(") ||
                                        is_at(paste, h->function.start - 1, "<")));
}

static bool next_heading(const oh_paste *paste, oh_span within, heading *h) {
    for (size_t at = within.start; at < within.end; at++)
        if (strchr("\".C<", paste->packed.bytes[at]) &&
            (read_plain_heading(paste, at, h) || read_numbered_heading(paste, at, h)))
            return true;
    return false;
}

bool oh_has_traceback(const oh_paste *paste, size_t message) {
    oh_span before = oh_paste_before(message, LONGEST_FRAME);
    heading h, last = {0};
    for (; next_heading(paste, before, &h); before.start = h.span.end) last = h;
    if (!last.span.end) return false;
    /* A plain traceback ends at its own exception, which may be an earlier one. */
    oh_match first, own;
    return last.has_arrow || !oh_find_first(paste, before, "Error:", &first) ||
           !oh_find_last(paste, before, "Error:", &own) ||
           own.span.start - first.span.start < LONGEST_SOURCE / 4;
}

static bool is_users(const char *file) {
    static const char *const libraries[] = {
        "site-packages", "dist-packages", "/lib/python",    "\\lib\\",  "\\Lib\\",
        "/torch/",       "\\torch\\",     "/bin/",          "/.cache/", "torchinductor",
        "<frozen",       "<string>",      "<eval_with_key", ".pyx"};
    for (int i = 0; i < OH_COUNT(libraries); i++)
        if (strstr(file, libraries[i])) return false;
    return !oh_starts_with(file, "torch/");
}

/* The line after the arrow, up to the next line's number. */
static oh_span marked_line(const oh_paste *paste, oh_span body, oh_log *log, int64_t *line) {
    oh_match arrow, next;
    if (!oh_find_first(paste, body, ">{line}", &arrow) || arrow.span.end > body.end)
        return (oh_span){body.start, body.start};
    if (*line < 0) *line = arrow.number[OH_SAYS_LINE];
    body.start = arrow.span.end;
    const char *following =
        oh_arena_printf(&log->arena, "^%" PRId64 "^", oh_size_add(arrow.number[OH_SAYS_LINE], 1));
    if (oh_find_first(paste, body, following, &next)) body.end = next.span.start;
    return body;
}

static oh_frame frame_of(const oh_paste *paste, const heading *h, size_t end, oh_log *log) {
    oh_frame frame = {.file = oh_paste_text(paste, h->file, &log->arena),
                      .function = oh_paste_text(paste, h->function, &log->arena),
                      .line = h->line};
    frame.is_users = is_users(frame.file);
    oh_span source = {h->span.end, end > h->span.end ? end : h->span.end};
    if (h->has_arrow) source = marked_line(paste, source, log, &frame.line);
    if (source.end - source.start > LONGEST_SOURCE) source.end = source.start + LONGEST_SOURCE;
    oh_match exception;
    if (oh_find_first(paste, source, "Error:", &exception)) source.end = exception.span.start;
    frame.source =
        oh_arena_copy(&log->arena, paste->packed.bytes + source.start, source.end - source.start);
    return frame;
}

/* A worker's or a replica's "Original Traceback" goes on from the one before it. */
static oh_span traceback_before(const oh_paste *paste, size_t message) {
    oh_span span = oh_paste_before(message, LONGEST_TRACEBACK), rest = span;
    for (oh_match opening; oh_find_last(paste, rest, OPENING, &opening);
         rest.end = opening.span.start) {
        span.start = opening.span.end;
        const oh_span lead_in = oh_paste_before(opening.span.start, strlen("Original"));
        if (!oh_find_first(paste, lead_in, "Original", NULL)) break;
    }
    return span;
}

/* ComfyUI's report has the message first. */
static oh_span traceback_after(const oh_paste *paste, size_t message) {
    oh_span span = oh_paste_after(paste, message, LONGEST_TRACEBACK);
    heading first;
    oh_match end;
    if (!next_heading(paste, oh_paste_after(paste, message, LONGEST_FRAME), &first))
        return (oh_span){0};
    if (oh_find_first(paste, (oh_span){first.span.end, span.end}, "Error:", &end))
        return (oh_span){0}; /* it belongs to that other exception */
    return span;
}

void oh_log_read_frames(const oh_paste *paste, oh_log *log) {
    /* PyTorch puts NCCL's own words last, after those of other errors. */
    oh_match start = {.span = log->message};
    if (log->error == OH_ERROR_NCCL)
        oh_find_last(paste, oh_paste_before(log->message.start, LONGEST_FRAME), "NCCL error in",
                     &start);
    oh_span rest = oh_has_traceback(paste, start.span.start)
                       ? traceback_before(paste, start.span.start)
                       : traceback_after(paste, log->message.end);
    OH_VECTOR(heading) headings = {0};
    for (heading h; next_heading(paste, rest, &h); rest.start = h.span.end) *OH_PUSH(headings) = h;
    if (!headings.items) return;
    const int skipped = (int)oh_max(0, headings.count - MOST_FRAMES);
    log->frame_count = headings.count - skipped;
    oh_frame *frames = oh_arena_alloc(&log->arena, (size_t)log->frame_count, sizeof *frames);
    for (int i = 0; i < log->frame_count; i++) {
        const heading *h = &headings.items[skipped + i];
        frames[i] = frame_of(paste, h, i + 1 < log->frame_count ? h[1].span.start : rest.end, log);
        if (frames[i].is_users) log->place = &frames[i];
    }
    log->frames = frames;
    free(headings.items);
}
