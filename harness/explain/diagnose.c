/* The rules apply in order; docs/explain.md lists them. */
#include "harness/explain/log.h"
#include "harness/memory/cards.h"

#define TEXT(...) oh_arena_printf(&log->arena, __VA_ARGS__)
#define SIZE(bytes) oh_size_text(bytes).text
#define SAYS(field) log->number[OH_SAYS_##field]
#define TRACKING_STEP (128 * OH_MIB) /* Caffe2 logs a rise only when it is larger */
#define FIND_WHAT_FITS "run `ophunt fit NET --card CARD` for the largest batch and scale that fit"

enum { PASCAL = 61 };

static bool conclude(oh_diagnosis *d, const char *cause, const char *headline, const char *reason,
                     const char *next_step) {
    *d = (oh_diagnosis){cause, headline, reason, next_step, d->capacity};
    return true;
}

static bool on_gpu(const oh_log *log) {
    return log->signs & (OH_SIGN_OOM | OH_SIGN_LIBRARY) ||
           (log->signs & (OH_SIGN_WARNING | OH_SIGN_HARMLESS)) == OH_SIGN_WARNING;
}

static bool is_elsewhere(oh_log *log, oh_diagnosis *d) {
    const bool proven = log->signs & OH_SIGN_HOST;
    if (proven || (!on_gpu(log) && (log->signs & OH_SIGN_KILLED)))
        return conclude(d, "host-ram",
                        proven ? "The host ran out of RAM, not the GPU"
                               : "The host probably ran out of RAM, not the GPU",
                        SAYS(REQUESTED) >= 0
                            ? TEXT("the host's allocator refused %s", SIZE(SAYS(REQUESTED)))
                            : "the system killed the process or refused it memory",
                        "use fewer loader workers or smaller samples; `dmesg` shows whether the "
                        "kernel stepped in");
    if (on_gpu(log) || log->series.rises) return false;
    if (log->signs & OH_SIGN_HARMLESS)
        return conclude(d, "not-oom", "This is a warning, and no failure",
                        "TensorFlow went without a faster algorithm's workspace and carried on",
                        "nothing; a smaller batch may run faster");
    return (log->signs & OH_SIGN_ERROR) &&
           conclude(d, "not-oom", "This error is not about memory",
                    "the log has an error, but none of the messages of a failed allocation",
                    "read the first error's own text; less memory use will not cure it");
}

static int64_t idle_bytes(const oh_log *log) {
    if (SAYS(IDLE) >= 0) return SAYS(IDLE);
    const int64_t pool = SAYS(RESERVED) >= 0 ? SAYS(RESERVED) : SAYS(POOL);
    return pool >= 0 && SAYS(ALLOCATED) >= 0 ? oh_max(0, pool - SAYS(ALLOCATED)) : 0;
}

static bool is_much(int64_t bytes, int64_t total) {
    return bytes > 2 * OH_GIB && bytes > total / 5;
}

static bool is_capped(oh_log *log, oh_diagnosis *d) {
    const int64_t request = oh_max(SAYS(REQUESTED), 0),
                  held = oh_size_add(oh_max(SAYS(ALLOCATED), 0), idle_bytes(log));
    const bool by_fraction = SAYS(ALLOWED) >= 0 && SAYS(ALLOWED) < d->capacity &&
                             oh_size_add(held, request) > SAYS(ALLOWED) && SAYS(FREE) >= request;
    const int64_t offered =
        SAYS(FREE_FIRST) >= 0 ? SAYS(FREE_FIRST) : d->capacity - oh_max(SAYS(SMI_USED), 0);
    const bool by_pool =
        SAYS(POOL) >= 0 && offered > 0 && is_much(offered - SAYS(POOL), d->capacity);
    if (!by_fraction && !by_pool && !(log->signs & OH_SIGN_LIMIT)) return false;
    return conclude(
        d, "limit", "A configured limit was hit, not the card's",
        by_fraction || by_pool
            ? TEXT("the framework may use %s of the card's %s",
                   SIZE(by_pool ? SAYS(POOL) : SAYS(ALLOWED)), SIZE(d->capacity))
            : TEXT("the arena's limit leaves less than the %s requested", SIZE(request)),
        "raise or remove it: set_per_process_memory_fraction, gpu_mem_limit or "
        "per_process_gpu_memory_fraction");
}

/* What something else held, by the best witness; 0 if it is too little to blame. */
static int64_t held_by_others(const oh_log *log, int64_t total) {
    const int64_t missing = oh_max(SAYS(REQUESTED), 0) - oh_max(SAYS(FREE), 0);
    if (SAYS(OTHERS) > 0 && SAYS(OTHERS) >= missing) return SAYS(OTHERS);
    int64_t outside =
        log->series.rises ? 0 : SAYS(SMI_USED); /* tables over time show the run itself */
    if (SAYS(FREE_FIRST) >= 0) outside = total - SAYS(FREE_FIRST);
    if (SAYS(FREE) >= 0 && SAYS(ALLOCATED) >= 0 && total > 0)
        outside = oh_max(0, total - SAYS(FREE)) -
                  (SAYS(OWN) >= 0 ? SAYS(OWN) : oh_size_add(SAYS(ALLOCATED), idle_bytes(log)));
    return is_much(outside, total) && outside >= missing ? outside : 0;
}

static bool is_shared(oh_log *log, oh_diagnosis *d) {
    const int64_t others = held_by_others(log, d->capacity);
    if (others <= 0 || (!on_gpu(log) && !log->smi_lists_nobody)) return false;
    return conclude(d, "other-process", "Something else holds the card",
                    TEXT("%s of %s is outside this run%s", SIZE(others), SIZE(d->capacity),
                         SAYS(REQUESTED) >= 0
                             ? TEXT(", which covers the %s requested", SIZE(SAYS(REQUESTED)))
                             : ", if the table was taken while it was not running"),
                    log->smi_lists_nobody
                        ? "the holder is not listed, so it is an orphaned worker or in another "
                          "container: try `fuser -v /dev/nvidia*`"
                        : "stop the other process, or choose a free GPU with CUDA_VISIBLE_DEVICES");
}

static bool is_leak(oh_log *log, oh_diagnosis *d) {
    const oh_series *s = &log->series;
    return s->rises &&
           conclude(d, "leak", "Memory leaks",
                    TEXT("%d readings keep rising, from %s to %s: %s %s", s->count, SIZE(s->first),
                         SIZE(s->last),
                         SIZE(oh_size_from_double(s->per_count > 0 ? s->per_count : s->step)),
                         s->per_count > 0 ? "in each iteration" : "from one to the next"),
                    "look for tensors that outlive their iteration, as in `total += loss` or on a "
                    "custom function; --net ranks those of that size");
}

static bool is_full(oh_log *log, oh_diagnosis *d) {
    const int64_t request = SAYS(REQUESTED), idle = idle_bytes(log),
                  spare = oh_size_add(idle, oh_max(SAYS(FREE), 0));
    const int64_t total = d->capacity > 0 ? d->capacity : SAYS(POOL);
    if (request >= 0 && SAYS(ALLOCATED) >= 0 && spare >= request && idle > total / 10)
        return conclude(d, "fragmentation", "The memory is there, but in pieces",
                        TEXT("%s is cached or free, yet no piece of it holds the %s requested",
                             SIZE(spare), SIZE(request)),
                        SAYS(POOL) >= 0 ? "set TF_GPU_ALLOCATOR=cuda_malloc_async"
                                        : "keep input sizes fixed, or on PyTorch 2.1 and later set "
                                          "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    if (request >= 0 && SAYS(ALLOCATED) >= 0 && spare < request && total > 0)
        return conclude(
            d, "too-big", "The net is too big for the card",
            TEXT("tensors hold %s of %s; %s more was asked for, and only %s is cached or free",
                 SIZE(SAYS(ALLOCATED)), SIZE(total), SIZE(request), SIZE(spare)),
            FIND_WHAT_FITS);
    if (SAYS(ALLOCATED) >= 0 && SAYS(FREE) >= 0 && SAYS(FREE) < request && idle < total / 20)
        return conclude(d, "too-big", "The net is too big for the card",
                        TEXT("tensors hold %s of %s; the %s that is cached is scraps, which every "
                             "run has, and none holds the %s requested",
                             SIZE(SAYS(ALLOCATED)), SIZE(total), SIZE(idle), SIZE(request)),
                        FIND_WHAT_FITS);
    const int64_t context = oh_context_bytes(PASCAL, false);
    return SAYS(TRACKED) >= 0 && total > 0 &&
           SAYS(TRACKED) >= total - oh_max(SAYS(SMI_USED), 0) - context - TRACKING_STEP &&
           conclude(
               d, "too-big", "The net is too big for the card",
               TEXT("Caffe2 had asked for %s; with a context of about %s that fills the card's %s",
                    SIZE(SAYS(TRACKED)), SIZE(context), SIZE(total)),
               FIND_WHAT_FITS);
}

static void cannot_tell(oh_log *log, oh_diagnosis *d) {
    const oh_series *s = &log->series;
    if (on_gpu(log))
        conclude(d, NULL,
                 log->signs & (OH_SIGN_OOM | OH_SIGN_WARNING)
                     ? "The GPU ran out of memory; the log cannot tell why"
                     : "A library failed, perhaps for lack of memory; the log cannot tell",
                 SAYS(ALLOCATED) >= 0 ? "its figures leave room for the request"
                                      : "it does not say what was held",
                 "add `nvidia-smi` from just after the failure to the log, or give the net: --net "
                 "NET --card CARD");
    else if (s->count >= 3)
        conclude(
            d, NULL, s->count >= 5 ? "This is no leak" : "These are too few readings to tell",
            TEXT("%d readings go from %s to %s%s", s->count, SIZE(s->first), SIZE(s->last),
                 s->count >= 5 ? " and do not keep rising: that is warm-up, or larger inputs" : ""),
            "watch a few hundred iterations; a leak never levels off");
    else
        conclude(d, NULL, "Cannot tell", "the text has no out-of-memory message that ophunt knows",
                 "paste the whole error with its traceback, and `nvidia-smi`");
}

oh_diagnosis oh_diagnose(oh_log *log) {
    oh_diagnosis d = {.capacity = SAYS(TOTAL) >= 0 ? SAYS(TOTAL) : SAYS(SMI_TOTAL)};
    if (is_elsewhere(log, &d) || (on_gpu(log) && is_capped(log, &d))) return d;
    if (on_gpu(log) && d.capacity > 0 && SAYS(REQUESTED) > d.capacity)
        conclude(
            &d, "too-big", "One tensor is larger than the card",
            TEXT("%s was asked for, and the whole card has %s", SIZE(SAYS(REQUESTED)),
                 SIZE(d.capacity)),
            "no setting of the allocator helps: shrink the batch or the input, or " FIND_WHAT_FITS);
    else if (!is_shared(log, &d) && !is_leak(log, &d) && !(on_gpu(log) && is_full(log, &d)))
        cannot_tell(log, &d);
    return d;
}
