#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

enum { LONGEST_FRAME = 500, LONGEST_OPERATOR = 20000, MOST_LISTED = 64 };

static const struct {
    const char *framework;
    unsigned signs;
    const char *pattern;
} patterns[] = {
#include "harness/explain/patterns.inc"
};

static const char *last_before(const char *text, const char *end, const char *word) {
    const char *last = NULL;
    for (const char *at = strstr(text, word); at && at < end; at = strstr(at + 1, word)) last = at;
    return last;
}

static const char *piece(oh_log *log, const char *start, size_t most) {
    return oh_arena_copy(&log->arena, start, strnlen(start, most));
}

/* The operator that is named before it only starts its chain. */
static void read_caffe2(const char *packed, const char *failure, oh_log *log) {
    const char *start = strstr(failure, "Errorfromoperator");
    if (!start) start = last_before(packed, failure, "Errorfromoperator");
    const char *operator= start ? piece(log, start, LONGEST_OPERATOR) : "";
    static const char *const fields[] = {"input: \"{input}\"", "output: \"{output}\"",
                                         "type: \"{op}\"",     "cuda_gpu_id: {gpu}",
                                         "device_id: {gpu}",   "\"gpu_{gpu}/"};
    for (int i = 0; i < OH_COUNT(fields); i++) oh_log_match(log, operator, fields[i]);
    char line[64];
    snprintf(line, sizeof line, "]GPU%" PRId64 ":", oh_max(log->number[OH_SAYS_GPU], 0));
    const char *tracked = last_before(packed, packed + strlen(packed), line);
    if (tracked) oh_log_size(tracked + strlen(line), &log->number[OH_SAYS_TRACKED]);
}

/* The library function that the innermost frame calls, or is. */
static void read_innermost_frame(const oh_paste *paste, const char *failure, oh_log *log) {
    const char *packed = oh_text_string(&paste->packed),
               *start = last_before(packed, failure, "\",line");
    if (!start) return;
    char *frame = oh_arena_copy(&log->arena, start, (size_t)oh_min(failure - start, LONGEST_FRAME));
    if (strstr(frame, "Error")) *strstr(frame, "Error") = 0;
    if (strstr(frame, "backward")) return;
    static const char *const calls[] = {"torch._C._nn.{op}(", "nn.functional.{op}(", "F.{op}(",
                                        "torch.{op}("};
    for (int i = 0; i < OH_COUNT(calls); i++) oh_log_match(log, frame, calls[i]);
    const char *words = oh_text_string(&paste->words),
               *file = last_before(words, words + strlen(words), "functional.py\"");
    const size_t length = strlen("functional.py");
    if (log->text[OH_SAYS_OP] || !file || start - packed < (int64_t)length ||
        strncmp(start - length, "functional.py", length) != 0)
        return;
    const char *name = strstr(file, " in ");
    if (name) log->text[OH_SAYS_OP] = piece(log, name + 4, strcspn(name + 4, " "));
}

/* In a container the process is listed like any other: it is the least that covers its own pool. */
static void read_processes(const char *packed, oh_log *log) {
    const int64_t *says = log->number, pool = oh_size_add(oh_max(says[OH_SAYS_ALLOCATED], 0),
                                                          oh_max(says[OH_SAYS_IDLE], 0));
    int64_t all = 0, own = INT64_MAX, bytes, pid;
    const char *at = strstr(packed, "isfree.Process");
    if (!at) return;
    at += strlen("isfree.");
    for (int i = 0; i < MOST_LISTED && oh_starts_with(at, "Process"); i++) {
        if (!(at = oh_log_size(at + strlen("Process"), &pid)) || !oh_starts_with(at, "has") ||
            !(at = oh_log_size(at + 3, &bytes)) || !oh_starts_with(at, "memoryinuse."))
            break;
        at += strlen("memoryinuse.");
        all = oh_size_add(all, bytes);
        if (bytes >= pool - 10 * OH_MIB) own = oh_min(own, bytes);
    }
    const bool listed_itself = says[OH_SAYS_OWN] < 0 && own < INT64_MAX;
    if (listed_itself) log->number[OH_SAYS_OWN] = own;
    log->number[OH_SAYS_OTHERS] = listed_itself ? all - own : all;
}

static void read_tensorflow_shape(oh_log *log) {
    static const struct {
        const char *names;
        int64_t bytes;
    } types[] = {{"double int64 uint64 complex64", 8},
                 {"half bfloat16 int16 uint16", 2},
                 {"bool int8 uint8", 1}};
    const char *op = log->text[OH_SAYS_OP], *type = log->text[OH_SAYS_TYPE];
    if (op && op[0] == '_') log->text[OH_SAYS_OP] = NULL; /* _Recv, or a whole function */
    if (!log->text[OH_SAYS_SHAPE] || (!type && log->number[OH_SAYS_REQUESTED] >= 0)) return;
    int64_t bytes = 4, dim;
    for (int i = 0; type && i < OH_COUNT(types); i++)
        if (oh_has_word(types[i].names, type)) bytes = types[i].bytes;
    for (const char *at = log->text[OH_SAYS_SHAPE]; (at = oh_log_size(at, &dim)); at += *at == ',')
        bytes = oh_size_mul(bytes, dim);
    log->number[OH_SAYS_REQUESTED] = bytes;
}

void oh_log_read(const oh_paste *paste, oh_log *log) {
    *log = (oh_log){0};
    for (int i = 0; i < OH_SAYS_NUMBERS; i++) log->number[i] = -1;
    const char *packed = oh_text_string(&paste->packed), *first = NULL, *last = packed;
    for (int i = 0; i < OH_COUNT(patterns); i++) {
        const char *framework = patterns[i].framework;
        if (framework && log->framework && !oh_equal(framework, log->framework)) continue;
        const char *end = oh_log_match(log, packed, patterns[i].pattern);
        if (!end) continue;
        if (framework) log->framework = framework;
        log->signs |= patterns[i].signs;
        if (framework && patterns[i].signs && !first) first = end;
        if (framework && patterns[i].signs && end > last) last = end;
    }
    const char *framework = log->framework ? log->framework : "";
    if (oh_equal(framework, "caffe2")) read_caffe2(packed, first ? first : packed, log);
    if (oh_equal(framework, "tensorflow")) read_tensorflow_shape(log);
    if (oh_equal(framework, "pytorch")) {
        read_innermost_frame(paste, last, log);
        read_processes(packed, log);
    }
    if (oh_equal(framework, "caffe") && log->text[OH_SAYS_OP] &&
        oh_starts_with(log->text[OH_SAYS_OP], "CuDNN"))
        log->text[OH_SAYS_OP] += strlen("CuDNN");
    oh_log_read_smi(paste, log);
    log->series = oh_log_series(paste);
}
