/* Which of a log's errors ended the run, and whose it is. */
#include "harness/explain/log.h"

/* Of the messages of a failed allocation, the last one says whether the GPU or the host ran out.
 * The most telling one on that side stands for them all, since a failure is passed on in ever
 * vaguer words. A hint counts only where there is no such message. */
typedef enum { HINT, BARE, SHORT, FULL } weight;

typedef struct {
    oh_framework framework;
    oh_error_kind kind;
    weight weight;
    const char *pattern;
} message;

static const message messages[] = {
#define MESSAGE(from, error, how_telling, text)                                                    \
    {.framework = OH_FROM_##from,                                                                  \
     .kind = OH_ERROR_##error,                                                                     \
     .weight = (how_telling),                                                                      \
     .pattern = (text)},
#include "harness/explain/errors.inc"
#undef MESSAGE
};

/* Lengths of packed text. */
enum { MESSAGE_LENGTH = 250, LEAD_IN = 200 };

static const char any_error[] = "error:|Exception:|Error Code|[E]|Segmentation fault|Aborted^|"
                                "core dumped|FATAL|exitcode|exit status";
static const char memory_word[] =
    "memory|alloc|^oom^|^vram^|^RAM^|exhausted|^hbm^|KV cache|offload|meta tensor|meta device";
static const char lack_of_memory[] =
    "out of memory|out_of_memory|^oom^|^enough ~ memory|^enough vram|insufficient ~ memory|"
    "^to allocate|not allocate|allocation fail|alloc fail|memory exhausted|exceed ~ memory^|"
    "memory limit|RESOURCE_EXHAUSTED";
static const char recovery[] =
    "^retrying|^skipping|^skipped|^recover|falling back|fall back|trying again|reducing batch|"
    "reducing the batch|halving|was unsuccessful|^continuing|to use tactic";
static const char chain[] = "During handling of the above|direct cause of the following";

typedef struct {
    const message *message; /* NULL: none */
    oh_span span;
} sighting;

static bool is_allocation(const message *m) {
    return oh_error_is_on_gpu(m->kind) || oh_error_is_on_host(m->kind);
}

/* Of two that end together, the longer knows more. */
static bool is_later(sighting a, sighting b) {
    if (!b.message) return true;
    return a.span.end != b.span.end ? a.span.end > b.span.end : a.span.start < b.span.start;
}

static sighting failed_allocation(const sighting *seen, int count) {
    sighting last = {0}, hint = {0};
    for (const sighting *s = seen; s < seen + count; s++) {
        if (!is_allocation(s->message)) continue;
        if (s->message->weight == HINT && !hint.message) hint = *s;
        if (s->message->weight != HINT && is_later(*s, last)) last = *s;
    }
    if (!last.message) return hint;
    sighting best = last;
    for (const sighting *s = seen; s < seen + count; s++) {
        const message *m = s->message;
        if (is_allocation(m) &&
            oh_error_is_on_gpu(m->kind) == oh_error_is_on_gpu(last.message->kind) &&
            (m->weight != best.message->weight ? m->weight > best.message->weight
                                               : is_later(*s, best)))
            best = *s;
    }
    return best;
}

static sighting other_error(const sighting *seen, int count) {
    sighting last = {0};
    for (const sighting *s = seen; s < seen + count; s++)
        if (!is_allocation(s->message) && is_later(*s, last)) last = *s;
    if (!last.message) return last;
    for (const sighting *s = seen; s < seen + count; s++) /* its text says more than its class */
        if (!is_allocation(s->message) && s->message->weight > last.message->weight &&
            s->span.end + MESSAGE_LENGTH > last.span.start)
            last = *s;
    return last;
}

static size_t end_of_last_allocation(const sighting *seen, int count, bool on_gpu_only) {
    size_t end = 0;
    for (const sighting *s = seen; s < seen + count; s++)
        if (s->message->weight != HINT && s->span.end > end &&
            (on_gpu_only ? oh_error_is_on_gpu(s->message->kind) : is_allocation(s->message)))
            end = s->span.end;
    return end;
}

/* A failed allocation drags other errors after it, so it takes evidence that the run went on. */
static bool was_survived(const oh_paste *paste, sighting failure, size_t failure_end,
                         sighting later) {
    if (later.span.start < failure_end) return false;
    const oh_span between = {failure_end, later.span.end};
    if (oh_find_any(paste, between, chain, NULL)) return false;
    if (oh_find_any(paste,
                    (oh_span){oh_paste_before(failure.span.start, LEAD_IN).start, between.end},
                    recovery, NULL) ||
        oh_find_any(paste, between, "^loss {line}.|^loss: {line}.|^loss={line}.|'loss': {line}.",
                    NULL))
        return true;
    /* PyTorch raises; an exception that has no traceback, beside one that has, was caught. */
    return failure.message->framework == OH_FROM_PYTORCH &&
           !oh_has_traceback(paste, failure.span.start) &&
           oh_find_any(paste, between, "Traceback (most recent call last)", NULL) &&
           later.message->weight == FULL;
}

/* Whether the text leaves no doubt that `other` is the error, and is not about memory. */
static bool stands(const oh_paste *paste, sighting other, bool survived_a_failure) {
    const oh_span rest = {other.span.end, paste->packed.length};
    oh_match later;
    const bool has_later = oh_find_any(paste, rest, any_error, &later);
    if (other.message->kind == OH_ERROR_HARMLESS) return !has_later;
    if (has_later && oh_find_any(paste, oh_paste_after(paste, later.span.start, MESSAGE_LENGTH),
                                 memory_word, NULL))
        return false;
    if (other.message->weight != HINT) return true;
    const oh_span text = {other.span.start, oh_paste_after(paste, rest.start, MESSAGE_LENGTH).end};
    if (oh_find_any(paste, text, memory_word, NULL)) return false;
    /* A wrapper reports that something failed, and not why. */
    if (other.message->framework == OH_FROM_UNKNOWN &&
        oh_find_any(paste, text, "^fail|^could not|^unable", NULL))
        return false;
    /* Elsewhere, the words of a warning or of a survived failure are accounted for. */
    oh_match warning;
    const size_t start =
        oh_find_last(paste, oh_paste_whole(paste), "this is not a failure", &warning)
            ? warning.span.end
            : 0;
    return survived_a_failure ||
           !oh_find_any(paste, (oh_span){start, rest.end}, lack_of_memory, NULL);
}

static void settle_for_unknown(const oh_paste *paste, oh_log *log) {
    const oh_span whole = oh_paste_whole(paste);
    oh_match error, mention;
    const bool has_error = oh_find_any(paste, whole, any_error, &error);
    if (has_error) {
        log->message = error.span;
        log->error = oh_find_any(paste, oh_paste_after(paste, error.span.start, MESSAGE_LENGTH),
                                 memory_word, NULL)
                         ? OH_ERROR_ABOUT_MEMORY
                         : OH_ERROR_UNKNOWN;
    }
    if (log->error != OH_ERROR_ABOUT_MEMORY &&
        oh_find_any(paste, whole, lack_of_memory, &mention)) {
        log->error = OH_ERROR_ABOUT_MEMORY;
        if (!has_error) log->message = mention.span;
    }
}

/* Several frameworks print the same words, and many messages name none. The first row counts. */
static oh_framework framework_by_marks(const oh_paste *paste, const message *m) {
    static const struct {
        oh_framework named, really;
        const char *marks;
    } rows[] = {
#define IF_MARKED(from, to, text) {.named = OH_FROM_##from, .really = OH_FROM_##to, .marks = (text)}
#define TORCH_MARKS "/torch/|\\torch\\|^torch.|c10::|RuntimeError: CUDA error:"
#define JAX_MARKS "jaxlib|/jax/|JaxRuntimeError|XlaRuntimeError"
#define GGML_MARKS "ggml_|ggml-cuda|llama runner|llama_model_load"
        IF_MARKED(TENSORFLOW, JAX, JAX_MARKS),
        IF_MARKED(JAX, TENSORFLOW, "ResourceExhaustedError"),
        IF_MARKED(NCCL, PYTORCH, TORCH_MARKS "|DistBackendError"),
        IF_MARKED(NCCL, JAX, JAX_MARKS),
        IF_MARKED(UNKNOWN, CAFFE2, "Error from operator|caffe2::|context_gpu.cu:|json_stats:"),
        IF_MARKED(UNKNOWN, CAFFE, "Check failed: error == cudaSuccess|Check failed: status == CU"),
        IF_MARKED(UNKNOWN, ONNXRUNTIME,
                  "ONNXRuntimeError|Non-zero status code returned|; hostname="),
        IF_MARKED(UNKNOWN, LLAMA_CPP, GGML_MARKS),
        IF_MARKED(UNKNOWN, CUPY, "^cupy.|cupy_backends|/cupy/"),
        IF_MARKED(UNKNOWN, JAX, JAX_MARKS),
        IF_MARKED(UNKNOWN, TENSORRT, "[TRT]|[TensorRT"),
        IF_MARKED(UNKNOWN, CTRANSLATE2, "ctranslate2|faster_whisper"),
        IF_MARKED(UNKNOWN, PYTORCH, TORCH_MARKS "|CUDA out of memory"),
        IF_MARKED(UNKNOWN, TENSORFLOW, "tensorflow/|tensorflow.python"),
    };
    const oh_framework named = m ? m->framework : OH_FROM_UNKNOWN;
    const oh_span whole = oh_paste_whole(paste);
    if (named == OH_FROM_PYTORCH && m->weight != FULL &&
        oh_find_any(paste, whole, GGML_MARKS, NULL) &&
        !oh_find_any(paste, whole, TORCH_MARKS, NULL))
        return OH_FROM_LLAMA_CPP; /* it too says "CUDA error: out of memory" */
    for (int i = 0; i < OH_COUNT(rows); i++)
        if (rows[i].named == named && oh_find_any(paste, whole, rows[i].marks, NULL))
            return rows[i].really;
    return named;
}

/* A traceback may show a line that catches the error, or tests for its words. */
static bool is_source_code(const oh_paste *paste, oh_span span) {
    const char *after = paste->packed.bytes + span.end;
    return ((*after == '"' || *after == '\'') && oh_starts_with(after + 1, "in")) ||
           oh_find_first(paste, oh_paste_before(span.start, strlen("except(")), "except", NULL);
}

const char *oh_log_find_error(const oh_paste *paste, oh_log *log) {
    sighting seen[OH_COUNT(messages)];
    int count = 0;
    for (const message *m = messages; m < messages + OH_COUNT(messages); m++) {
        oh_match match;
        if (oh_find_last(paste, oh_paste_whole(paste), m->pattern, &match) &&
            !is_source_code(paste, match.span))
            seen[count++] = (sighting){m, match.span};
    }
    const sighting failure = failed_allocation(seen, count), other = other_error(seen, count);
    sighting ending = failure;
    if (other.message && (!failure.message || failure.message->weight == HINT)) {
        /* A library that fails after an assertion or an illegal access is their victim. */
        const bool may_count = !failure.message || (other.message->weight == FULL &&
                                                    other.message->kind == OH_ERROR_UNRELATED &&
                                                    failure.message->kind != OH_ERROR_HOST);
        if (may_count && stands(paste, other, false)) ending = other;
    } else if (other.message) {
        const size_t end = end_of_last_allocation(seen, count, false);
        if (was_survived(paste, failure, end, other) && stands(paste, other, true))
            ending = other;
        else if (other.span.start >= end && other.message->kind == OH_ERROR_UNRELATED)
            log->signs |= OH_SIGN_FOLLOWED;
    }
    log->framework = framework_by_marks(paste, ending.message);
    if (!ending.message) {
        settle_for_unknown(paste, log);
        return NULL;
    }
    log->error = ending.message->kind;
    log->message = ending.span;
    if (!oh_error_is_on_gpu(log->error) && log->error != OH_ERROR_HARMLESS) {
        const size_t gpu_end = end_of_last_allocation(seen, count, true);
        if (gpu_end && gpu_end <= ending.span.start) log->signs |= OH_SIGN_SURVIVED;
    }
    const oh_span rest = {end_of_last_allocation(seen, count, true), paste->packed.length};
    if (oh_error_is_on_gpu(log->error) && rest.start &&
        !oh_find_any(paste, rest, any_error, NULL) && oh_find_any(paste, rest, recovery, NULL))
        log->signs |= OH_SIGN_RETRIED;
    return ending.message->pattern;
}
