/* The figures and names that go with the error. */
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

/* Lengths are of packed text. */
enum { LONGEST_MESSAGE = 4000, LONGEST_OPERATOR = 20000, MOST_COPIES = 32, MOST_LISTED = 64 };
#define PRINTED_PRECISION (10 * OH_MIB) /* of a sum of two figures in GiB */

static const struct {
    oh_framework framework;
    bool is_part;
    const char *pattern;
} rows[] = {
#define PART(from, text) {.framework = OH_FROM_##from, .is_part = true, .pattern = (text)},
#define NEAR(from, text) {.framework = OH_FROM_##from, .is_part = false, .pattern = (text)},
#include "harness/explain/figures.inc"
};

static void take_first(const oh_paste *paste, oh_span within, const char *pattern, oh_log *log) {
    oh_match match;
    if (oh_find_first(paste, within, pattern, &match)) oh_log_take(log, paste, &match);
}

static bool find_near(const oh_paste *paste, oh_span message, const char *pattern,
                      oh_match *match) {
    return oh_find_last(paste, (oh_span){0, message.end}, pattern, match) ||
           oh_find_first(paste, (oh_span){message.start, paste->packed.length}, pattern, match);
}

/* Where NVML does not know a size, as under WSL, PyTorch prints 2^64 bytes. */
static int64_t known(int64_t bytes) {
    return bytes == OH_SIZE_OVERFLOW ? -1 : bytes;
}

/* In a container the process is listed like any other: it is the least that covers its own pool. */
static void read_processes(const oh_paste *paste, oh_span message, oh_log *log) {
    int64_t *says = log->number, bytes[MOST_LISTED], ids[MOST_LISTED];
    const int64_t pool =
        oh_size_add(oh_max(says[OH_SAYS_ALLOCATED], 0), oh_max(says[OH_SAYS_IDLE], 0));
    int count = 0, own = -1, largest = -1;
    for (oh_match m;
         count < MOST_LISTED &&
         oh_find_first(paste, message, "Process {process} has {others} memory in use", &m);
         message.start = m.span.end) {
        if ((bytes[count] = known(m.number[OH_SAYS_OTHERS])) < 0) continue;
        ids[count] = m.number[OH_SAYS_PROCESS];
        if (says[OH_SAYS_OWN] < 0 && bytes[count] >= pool - PRINTED_PRECISION &&
            (own < 0 || bytes[count] < bytes[own]))
            own = count;
        count++;
    }
    if (own >= 0) says[OH_SAYS_OWN] = bytes[own];
    if (says[OH_SAYS_OWN] < 0 && says[OH_SAYS_ALLOCATED] < 0) return; /* cut: any could be it */
    for (int i = 0; i < count; i++) {
        if (i == own) continue;
        says[OH_SAYS_OTHERS] = oh_size_add(oh_max(says[OH_SAYS_OTHERS], 0), bytes[i]);
        if (largest < 0 || bytes[i] > bytes[largest]) largest = i;
    }
    if (largest >= 0) says[OH_SAYS_PROCESS] = ids[largest];
}

static void read_pytorch(const oh_paste *paste, oh_span message, oh_log *log) {
    int64_t *says = log->number;
    read_processes(paste, message, log);
    says[OH_SAYS_OWN] = known(says[OH_SAYS_OWN]);
    says[OH_SAYS_ALLOWED] = known(says[OH_SAYS_ALLOWED]);
    if (says[OH_SAYS_TOTAL] < 0 && oh_find_first(paste, message, "B. GPU", NULL))
        log->signs |= OH_SIGN_CUT;
    const oh_span named = {oh_paste_before(message.start, strlen("HIP")).start, log->message.end};
    if (oh_find_any(paste, named, "HIP", NULL)) log->signs |= OH_SIGN_ROCM;
    if (oh_find_any(paste, named, "MPS backend|Invalid buffer size", NULL))
        log->signs |= OH_SIGN_APPLE;
}

/* The operator that is named before it only starts its chain. */
static void read_caffe2(const oh_paste *paste, oh_log *log) {
    static const char *const fields[] = {"input: \"{input}\"", "output: \"{output}\"",
                                         "type: \"{op}\"",     "cuda_gpu_id: {gpu}",
                                         "device_id: {gpu}",   "\"gpu_{gpu}/"};
    const oh_span whole = oh_paste_whole(paste);
    oh_match match;
    if (oh_find_first(paste, (oh_span){log->message.start, whole.end}, "Error from operator",
                      &match) ||
        oh_find_last(paste, whole, "Error from operator", &match))
        for (int i = 0; i < OH_COUNT(fields); i++)
            take_first(paste, oh_paste_after(paste, match.span.end, LONGEST_OPERATOR), fields[i],
                       log);
    const char *tracking = oh_arena_printf(&log->arena, "] GPU %" PRId64 ": {tracked}",
                                           oh_max(log->number[OH_SAYS_GPU], 0));
    if (oh_find_last(paste, whole, tracking, &match)) oh_log_take(log, paste, &match);
}

static void read_tensorflow(oh_log *log) {
    static const struct {
        const char *names;
        int64_t bytes;
    } types[] = {{"double int64 uint64 complex64", 8},
                 {"half bfloat16 int16 uint16", 2},
                 {"bool int8 uint8", 1}};
    const char *op = log->text[OH_SAYS_OP], *type = log->text[OH_SAYS_TYPE];
    if (op && op[0] == '_') log->text[OH_SAYS_OP] = NULL; /* _Recv, or a whole function */
    if (!log->text[OH_SAYS_SHAPE] || (!type && log->number[OH_SAYS_REQUESTED] >= 0)) return;
    int64_t bytes = 4;
    for (int i = 0; type && i < OH_COUNT(types); i++)
        if (oh_has_word(types[i].names, type)) bytes = types[i].bytes;
    char *end;
    for (const char *at = log->text[OH_SAYS_SHAPE]; *at >= '0' && *at <= '9';
         at = end + (*end == ','))
        bytes = oh_size_mul(bytes, strtoll(at, &end, 10));
    log->number[OH_SAYS_REQUESTED] = bytes;
}

/* `limit` is where the next copy of the message starts. */
static void read_copy(const oh_paste *paste, const oh_match *copy, size_t limit, oh_log *log) {
    oh_span message = oh_paste_after(paste, copy->span.start, LONGEST_MESSAGE);
    if (message.end > limit) message.end = limit;
    log->message = copy->span;
    oh_log_take(log, paste, copy);
    for (int i = 0; i < OH_COUNT(rows); i++)
        if (rows[i].framework == log->framework && rows[i].is_part)
            take_first(paste, message, rows[i].pattern, log);
    if (log->framework == OH_FROM_PYTORCH) read_pytorch(paste, message, log);
}

/* Whether `earlier` is the same error, and tells more of it or has its traceback. */
static bool is_better_copy(const oh_paste *paste, const oh_log *earlier, const oh_log *later) {
    bool tells_more = false;
    for (int i = 0; i < OH_SAYS_NUMBERS; i++) {
        if (later->number[i] >= 0 && earlier->number[i] != later->number[i]) return false;
        tells_more |= earlier->number[i] != later->number[i];
    }
    for (int i = OH_SAYS_NUMBERS; i < OH_SAYS_FIELDS; i++) {
        if (later->text[i] && !(earlier->text[i] && oh_equal(earlier->text[i], later->text[i])))
            return false;
        tells_more |= !later->text[i] && earlier->text[i];
    }
    return tells_more || (oh_has_traceback(paste, earlier->message.start) &&
                          !oh_has_traceback(paste, later->message.start));
}

/* All figures come from one message: the last, or a better copy of it. */
static void read_best_copy(const oh_paste *paste, const char *pattern, oh_log *log) {
    const oh_log blank = *log;
    oh_span rest = oh_paste_whole(paste);
    oh_match match;
    for (int i = 0; i < MOST_COPIES && oh_find_last(paste, rest, pattern, &match); i++) {
        oh_log copy = blank;
        copy.arena = log->arena;
        read_copy(paste, &match, rest.end, &copy);
        log->arena = copy.arena;
        if (i == 0 || is_better_copy(paste, &copy, log)) *log = copy;
        rest.end = match.span.start;
    }
}

void oh_log_read_figures(const oh_paste *paste, const char *pattern, oh_log *log) {
    if (pattern) read_best_copy(paste, pattern, log);
    /* The figures of a GPU error that was survived say nothing of the error that came after. */
    const bool is_superseded = log->signs & OH_SIGN_SURVIVED;
    for (int i = 0; i < OH_COUNT(rows) && !is_superseded; i++) {
        oh_match match;
        if (rows[i].framework == log->framework && !rows[i].is_part &&
            find_near(paste, log->message, rows[i].pattern, &match))
            oh_log_take(log, paste, &match);
    }
    if (log->framework == OH_FROM_CAFFE2) read_caffe2(paste, log);
    if (log->framework == OH_FROM_TENSORFLOW) read_tensorflow(log);
    if (log->framework == OH_FROM_CAFFE && log->text[OH_SAYS_OP] &&
        oh_starts_with(log->text[OH_SAYS_OP], "CuDNN"))
        log->text[OH_SAYS_OP] += strlen("CuDNN");
    if (log->error == OH_ERROR_ARENA &&
        oh_find_any(paste, oh_paste_whole(paste), "BFCArena for Cuda|/cuda/|\\cuda\\", NULL))
        log->error = OH_ERROR_GPU;
}
