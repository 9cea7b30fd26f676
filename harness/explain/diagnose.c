/* The rules apply in order; docs/explain.md lists them. */
#include "harness/explain/diagnosis.h"
#include "harness/memory/cards.h"

#define TEXT(...) oh_arena_printf(&c->log->arena, __VA_ARGS__)
#define SIZE(bytes) oh_size_text(bytes).text
#define SAYS(field) c->log->number[OH_SAYS_##field]
#define SHOWS(sign) ((c->log->signs & OH_SIGN_##sign) != 0)

#define TRACKING_STEP (128 * OH_MIB)       /* Caffe2 logs a rise only when it is larger */
#define IMPOSSIBLE_SIZE (INT64_C(1) << 50) /* 1 PiB, thousands of the largest cards */
#define CONTEXT_AND_DESKTOP OH_GIB         /* taken on a card where nothing else computes */
#define EXPANDABLE "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"

enum { PASCAL = 61 };

typedef struct {
    oh_log *log;
    int64_t total; /* the card's, or -1 */
    oh_diagnosis result;
} inquiry;

static bool conclude(inquiry *c, oh_cause cause, const char *headline, const char *reason,
                     const char *next_step) {
    c->result = (oh_diagnosis){
        .cause = cause, .headline = headline, .reason = reason, .next_step = next_step};
    return true;
}

int64_t oh_log_idle_bytes(const oh_log *log) {
    const int64_t *says = log->number;
    if (says[OH_SAYS_IDLE] >= 0) return says[OH_SAYS_IDLE];
    const int64_t pool = says[OH_SAYS_RESERVED] >= 0 ? says[OH_SAYS_RESERVED] : says[OH_SAYS_POOL];
    return pool >= 0 && says[OH_SAYS_ALLOCATED] >= 0 ? oh_max(0, pool - says[OH_SAYS_ALLOCATED])
                                                     : 0;
}

static bool is_much(int64_t bytes, int64_t total) {
    return bytes > 2 * OH_GIB && bytes > total / 5;
}

/* Every run has scraps, roundings and a few small neighbours. */
static bool is_more_than_scraps(int64_t bytes, int64_t total) {
    return bytes > total / 20;
}

static bool is_on_host(inquiry *c) {
    const oh_log *log = c->log;
    if (log->error == OH_ERROR_DEV_SHM)
        return conclude(c, OH_CAUSE_HOST_RAM, "The host's shared memory is too small, not the GPU",
                        "processes pass tensors through /dev/shm, which a container limits",
                        "start the container with --shm-size=8g or --ipc=host, or use fewer "
                        "DataLoader workers");
    if (log->error == OH_ERROR_KILLED)
        return conclude(c, OH_CAUSE_HOST_RAM, "The host probably ran out of RAM, not the GPU",
                        "the process got signal 9, which is usually the kernel's out-of-memory "
                        "killer; a full GPU gives an error instead",
                        TEXT("check `dmesg | grep -i kill`, or the job's memory limit; then %s",
                             oh_advise_less_host_memory(log)));
    return log->error == OH_ERROR_HOST &&
           conclude(c, OH_CAUSE_HOST_RAM, "The host ran out of RAM, not the GPU",
                    SAYS(REQUESTED) >= 0
                        ? TEXT("the host had no room for %s", SIZE(SAYS(REQUESTED)))
                        : "the system killed the process or refused it memory",
                    oh_advise_less_host_memory(log));
}

static bool is_something_else(inquiry *c) {
    const oh_log *log = c->log;
    if (log->error == OH_ERROR_ON_CHIP)
        return conclude(c, OH_CAUSE_NOT_OOM,
                        "A kernel is too large for the chip; the card is not full",
                        "this is the on-chip shared memory or registers of one Triton kernel, not "
                        "the card's memory",
                        "lower num_stages, num_warps or the block sizes of that kernel; a smaller "
                        "batch will not help");
    if (log->error == OH_ERROR_CORRUPT_SIZE ||
        (oh_error_is_on_gpu(log->error) && SAYS(REQUESTED) >= IMPOSSIBLE_SIZE))
        return conclude(c, OH_CAUSE_NOT_OOM, "The size is corrupt; the card is not full",
                        "no real tensor is this large",
                        SHOWS(COLLECTIVE)
                            ? "the ranks are probably out of step: make each call the same "
                              "collectives in the same order, and look for an earlier error or "
                              "timeout on another rank (TORCH_DISTRIBUTED_DEBUG=DETAIL)"
                            : "look for a negative, overflowed or uninitialised size; after a "
                              "collective, the ranks are probably out of step");
    if (log->series.rises) return false;
    if (log->error == OH_ERROR_HARMLESS)
        return conclude(c, OH_CAUSE_NOT_OOM, "This is a warning, and no failure",
                        "it went without a faster algorithm's workspace and carried on",
                        "nothing; with more free memory it may run faster");
    return log->error == OH_ERROR_UNRELATED &&
           conclude(c, OH_CAUSE_NOT_OOM, "This error is not about a lack of memory",
                    "it is a known error of another kind, such as a wrong shape, index or name",
                    "follow that error's own text; less memory use will not cure it");
}

static bool is_vllms_budget(inquiry *c) {
    if (c->log->error == OH_ERROR_KV_BUDGET)
        return conclude(
            c, OH_CAUSE_LIMIT, "vLLM's budget leaves too little KV cache",
            SAYS(REQUESTED) >= 0 && SAYS(FREE) >= 0
                ? TEXT("one sequence of max_model_len needs %s of KV cache, and %s is left after "
                       "the weights",
                       SIZE(SAYS(REQUESTED)), SIZE(SAYS(FREE)))
            : SAYS(TOKENS) >= 0
                ? TEXT("what the weights leave of it holds only %" PRId64 " tokens", SAYS(TOKENS))
                : "the weights and the warm-up take nearly all of gpu_memory_utilization",
            SAYS(TOKENS) > 0
                ? TEXT("set max_model_len to at most %" PRId64 ", or raise gpu_memory_utilization",
                       SAYS(TOKENS))
                : "raise gpu_memory_utilization, or lower max_model_len and max_num_seqs; if the "
                  "weights fill the card, use a quantised model or tensor_parallel_size");
    if (c->log->error != OH_ERROR_START_BUDGET || c->total <= 0) return false;
    const int64_t taken = oh_max(0, c->total - SAYS(FREE_FIRST));
    const char *reason =
        TEXT("%s of %s was taken before vLLM started", SIZE(taken), SIZE(c->total));
    const int hundredths = (int)(100 * ((double)(c->total - taken) / (double)c->total));
    const char *lower = TEXT("set gpu_memory_utilization to at most %.2f", hundredths / 100.0);
    if (taken <= CONTEXT_AND_DESKTOP)
        return conclude(c, OH_CAUSE_LIMIT, "vLLM's budget is more than the card has free",
                        TEXT("%s, as by a CUDA context and a desktop", reason), lower);
    return conclude(c, OH_CAUSE_OTHER_PROCESS, "Something else holds the card", reason,
                    TEXT("stop the holder, which `nvidia-smi` lists and may be a vLLM that was "
                         "left running, or %s",
                         lower));
}

static bool is_capped(inquiry *c) {
    const int64_t request = oh_max(SAYS(REQUESTED), 0),
                  held = oh_size_add(oh_max(SAYS(ALLOCATED), 0), oh_log_idle_bytes(c->log));
    const bool by_fraction = SAYS(ALLOWED) >= 0 && SAYS(ALLOWED) < c->total &&
                             oh_size_add(held, request) > SAYS(ALLOWED) && SAYS(FREE) >= request;
    const int64_t offered =
        SAYS(FREE_FIRST) >= 0 ? SAYS(FREE_FIRST) : c->total - oh_max(SAYS(SMI_USED), 0);
    const bool by_pool = SAYS(POOL) >= 0 && offered > 0 && is_much(offered - SAYS(POOL), c->total);
    if (!by_fraction && !by_pool && c->log->error != OH_ERROR_LIMIT) return false;
    return conclude(c, OH_CAUSE_LIMIT, "A configured limit was hit, not the card's",
                    by_fraction || by_pool
                        ? TEXT("the framework may use %s of the card's %s",
                               SIZE(by_pool ? SAYS(POOL) : SAYS(ALLOWED)), SIZE(c->total))
                    : request ? TEXT("the limit leaves less than the %s requested", SIZE(request))
                              : "the request would have passed the limit",
                    oh_advise_higher_limit(c->log));
}

static bool is_too_big(inquiry *c, const char *reason) {
    const bool is_loading = c->log->stage == OH_STAGE_LOADING;
    return conclude(
        c, OH_CAUSE_TOO_BIG,
        is_loading ? "The weights alone do not fit" : "The run needs more than the card has",
        TEXT("%s%s", reason, oh_remark_on_request(c->log)), oh_advise_less_memory(c->log));
}

static bool exceeds_the_card(inquiry *c) {
    const int64_t request = SAYS(REQUESTED);
    if (SHOWS(APPLE) && request >= 0)
        return conclude(
            c, OH_CAUSE_TOO_BIG,
            c->total > 0 ? "The Mac's shared memory is full" : "One tensor is too large for Metal",
            c->total > 0
                ? TEXT("the process holds %s of the %s that PyTorch allows, and asked for %s more",
                       SIZE(oh_size_add(SAYS(ALLOCATED), SAYS(METAL))), SIZE(c->total),
                       SIZE(request))
                : TEXT("%s is more than one buffer may have", SIZE(request)),
            TEXT("%s. Lifting PYTORCH_MPS_HIGH_WATERMARK_RATIO can freeze the machine",
                 oh_advise_less_memory(c->log)));
    if (c->total > 0 && request > c->total)
        return conclude(c, OH_CAUSE_TOO_BIG, "One tensor is larger than the card",
                        TEXT("%s was asked for, and the whole card has %s%s", SIZE(request),
                             SIZE(c->total), oh_remark_on_request(c->log)),
                        TEXT("%s%s",
                             SHOWS(ROCM) ? "on an APU, ROCm may report far less than the memory "
                                           "set aside for it, so first check the driver and its "
                                           "memory settings; otherwise "
                                         : "no setting of the allocator helps; ",
                             oh_advise_less_memory(c->log)));
    if (c->total > 0 && SAYS(NEEDED) > c->total)
        return is_too_big(c, TEXT("the computation needs %s, and the card has %s",
                                  SIZE(SAYS(NEEDED)), SIZE(c->total)));
    return c->total > 0 && SAYS(ALLOCATED) > c->total && !c->log->series.rises &&
           is_too_big(c, TEXT("tensors hold %s, more than the card's %s, so the driver had already "
                              "spilled into host RAM, as it does on Windows and WSL; the run needs "
                              "at least %s",
                              SIZE(SAYS(ALLOCATED)), SIZE(c->total),
                              SIZE(oh_size_add(SAYS(ALLOCATED), oh_max(request, 0)))));
}

static bool was_refused_with_room(inquiry *c) {
    return SAYS(REQUESTED) >= 0 && c->total > 0 && SAYS(FREE) >= 0 &&
           is_more_than_scraps(SAYS(FREE) - SAYS(REQUESTED), c->total) &&
           conclude(c, OH_CAUSE_UNKNOWN, "The driver refused although the card had room",
                    TEXT("%s was free and only %s was asked for, so the log cannot tell the reason",
                         SIZE(SAYS(FREE)), SIZE(SAYS(REQUESTED))),
                    TEXT("on Windows or WSL, check the host's RAM and the page file, which back "
                         "the card's memory; on a shared GPU, check its quota. Otherwise %s",
                         oh_advise_less_memory(c->log)));
}

/* What something else held, by the best witness; 0 if it is too little to blame. */
static int64_t held_by_others(const inquiry *c) {
    const int64_t missing = oh_max(SAYS(REQUESTED), 0) - oh_max(SAYS(FREE), 0);
    if (is_more_than_scraps(SAYS(OTHERS), c->total) && SAYS(OTHERS) >= missing) return SAYS(OTHERS);
    int64_t outside = c->log->series.rises ? 0 : SAYS(SMI_USED); /* tables over time show the run */
    if (SAYS(FREE_FIRST) >= 0) outside = c->total - SAYS(FREE_FIRST);
    if (SAYS(FREE) >= 0 && SAYS(ALLOCATED) >= 0 && c->total > 0)
        outside =
            oh_max(0, c->total - SAYS(FREE)) -
            (SAYS(OWN) >= 0 ? SAYS(OWN) : oh_size_add(SAYS(ALLOCATED), oh_log_idle_bytes(c->log)));
    return is_much(outside, c->total) && outside >= missing ? outside : 0;
}

static bool is_shared(inquiry *c) {
    const int64_t others = held_by_others(c);
    const char *next_step =
        SAYS(PROCESS) >= 0 && others == SAYS(OTHERS)
            ? TEXT("stop process %" PRId64 ", or choose a free GPU with CUDA_VISIBLE_DEVICES",
                   SAYS(PROCESS))
        : SHOWS(NOBODY_LISTED)
            ? "the holder is not listed, so it is an orphaned worker or in another container: try "
              "`fuser -v /dev/nvidia*`"
            : "stop the other process, which `nvidia-smi` lists, or choose a free GPU with "
              "CUDA_VISIBLE_DEVICES; if there is none, look for a second framework in this process";
    return others > 0 &&
           conclude(c, OH_CAUSE_OTHER_PROCESS, "Something else holds the card",
                    TEXT("%s of %s is outside this run%s", SIZE(others), SIZE(c->total),
                         SAYS(FREE) >= 0 && SAYS(REQUESTED) >= 0
                             ? TEXT(", which covers the %s requested", SIZE(SAYS(REQUESTED)))
                         : SAYS(FREE_FIRST) < 0
                             ? ", if the table was taken while it was not running"
                             : ""),
                    next_step);
}

static bool is_leak(inquiry *c) {
    const oh_series *s = &c->log->series;
    return s->rises &&
           conclude(c, OH_CAUSE_LEAK, "Memory leaks",
                    TEXT("%d readings keep rising, from %s to %s: %s %s", s->count, SIZE(s->first),
                         SIZE(s->last),
                         SIZE(oh_size_from_double(s->per_count > 0 ? s->per_count : s->step)),
                         s->per_count > 0 ? "in each iteration" : "from one to the next"),
                    "look for tensors that outlive their iteration: write `total += loss.item()`, "
                    "and detach() what goes into a list or on to the next step");
}

static bool is_fragmented(inquiry *c, int64_t spare) {
    const char *setting =
        SAYS(POOL) >= 0 ? "set TF_GPU_ALLOCATOR=cuda_malloc_async"
        : SHOWS(ROCM)
            ? "keep input sizes fixed, or set PYTORCH_HIP_ALLOC_CONF=expandable_segments:True"
            : "keep input sizes fixed, or on PyTorch 2.1 and later set " EXPANDABLE;
    /* Outputs that are joined again and again leave such pieces, and will outgrow any setting. */
    const bool may_pile_up = c->log->stage == OH_STAGE_EVALUATION;
    return conclude(c, OH_CAUSE_FRAGMENTATION, "The memory is there, but in pieces",
                    TEXT("%s is cached or free, yet no piece of it holds the %s requested",
                         SIZE(spare), SIZE(SAYS(REQUESTED))),
                    may_pile_up ? TEXT("%s. Also, %s", setting, oh_advise_less_memory(c->log))
                                : setting);
}

static bool is_full(inquiry *c) {
    const int64_t request = SAYS(REQUESTED), idle = oh_log_idle_bytes(c->log),
                  spare = oh_size_add(idle, oh_max(SAYS(FREE), 0));
    const int64_t total = c->total > 0 ? c->total : SAYS(POOL);
    const bool knows_the_rest = SAYS(FREE) >= 0 || SAYS(POOL) >= 0;
    if (request < 0 || SAYS(ALLOCATED) < 0 || total <= 0) return false;
    if (spare >= request && idle > total / 10) return is_fragmented(c, spare);
    if (!knows_the_rest && oh_size_add(SAYS(ALLOCATED), request) < total) return false;
    const char *held = TEXT("tensors hold %s of %s", SIZE(SAYS(ALLOCATED)), SIZE(total));
    if (spare < request)
        return is_too_big(c, TEXT("%s; %s more was asked for, and only %s is cached or free", held,
                                  SIZE(request), SIZE(spare)));
    if (SAYS(FREE) >= request && request > idle)
        return is_too_big(c, TEXT("%s; the %s requested is about as large as all that is free",
                                  held, SIZE(request)));
    is_too_big(c, TEXT("%s; the %s that is cached or free is in scraps, and none holds the %s "
                       "requested",
                       held, SIZE(spare), SIZE(request)));
    if (is_more_than_scraps(idle, total) && c->log->framework == OH_FROM_PYTORCH &&
        c->log->stage != OH_STAGE_LOADING)
        c->result.next_step =
            TEXT(EXPANDABLE " may just be enough; otherwise %s", c->result.next_step);
    return true;
}

static bool is_full_by_caffe2s_tracker(inquiry *c) {
    const int64_t context = oh_context_bytes(PASCAL, false);
    return SAYS(TRACKED) >= 0 && c->total > 0 &&
           SAYS(TRACKED) >= c->total - oh_max(SAYS(SMI_USED), 0) - context - TRACKING_STEP &&
           is_too_big(c, TEXT("Caffe2 had asked for %s; with a context of about %s that fills the "
                              "card's %s",
                              SIZE(SAYS(TRACKED)), SIZE(context), SIZE(c->total)));
}

static const char *what_was_refused(inquiry *c) {
    const oh_log *log = c->log;
    if (SAYS(NEEDED) >= 0)
        return TEXT("the computation needs %s; the log does not say what the card has",
                    SIZE(SAYS(NEEDED)));
    if (SHOWS(CUT)) return "the message ends at \"GPU\", so it has no figures of the card";
    if (SAYS(REQUESTED) < 0) return "the message does not say what was asked for, or held";
    const char *size = TEXT("%s", SIZE(SAYS(REQUESTED)));
    if (log->framework == OH_FROM_LLAMA_CPP && log->stage == OH_STAGE_LOADING)
        return TEXT("%s of weights did not fit", size);
    if (log->stage == OH_STAGE_BUILD) return TEXT("the builder asked for %s for one node", size);
    if (SAYS(ALLOCATED) >= 0)
        return TEXT("%s was refused beside the %s already held", size, SIZE(SAYS(ALLOCATED)));
    return TEXT("%s was refused; the log does not say what was held", size);
}

static void cannot_tell_why(inquiry *c) {
    oh_log *log = c->log;
    const char *less = oh_advise_less_memory(log);
    if (log->error == OH_ERROR_NCCL)
        conclude(c, OH_CAUSE_UNKNOWN, "The card was full when NCCL needed its buffers",
                 "NCCL allocates outside the framework's cache, which does not give way to it",
                 log->framework == OH_FROM_PYTORCH
                     ? "call torch.cuda.empty_cache() before the collective, or leave headroom; "
                       "and call torch.cuda.set_device(local_rank) first, so that the ranks do not "
                       "share a card"
                     : "leave headroom outside the framework's pool, and give each rank its own "
                       "card");
    else if (log->error == OH_ERROR_MASKED)
        conclude(c, OH_CAUSE_UNKNOWN, "The GPU probably ran out of memory",
                 "this assertion hides an out-of-memory error on MIG slices and Jetson: PyTorch "
                 "asks NVML for that error's figures, and NVML refuses",
                 TEXT("take a larger slice, or %s", less));
    else if (log->error == OH_ERROR_LIBRARY)
        conclude(c, OH_CAUSE_UNKNOWN,
                 "A library failed, perhaps for lack of memory; the log cannot tell",
                 "it allocates outside the framework's cache, but a wrong version or an earlier "
                 "fault gives the same error",
                 TEXT("watch `nvidia-smi` during the run. If the card is full, %s", less));
    else if (log->error == OH_ERROR_ARENA)
        conclude(c, OH_CAUSE_UNKNOWN,
                 "ONNX Runtime's arena ran out of memory; the log cannot tell where",
                 TEXT("%s was refused, and the CPU's arena prints the same text as a GPU's",
                      SIZE(SAYS(REQUESTED))),
                 TEXT("see which it is with session.get_providers(), and check the input's shape; "
                      "then %s",
                      less));
    else
        conclude(c, OH_CAUSE_UNKNOWN,
                 log->stage == OH_STAGE_UNKNOWN
                     ? "The GPU ran out of memory; the log cannot tell why"
                     : "The GPU ran out of memory",
                 TEXT("%s%s", what_was_refused(c), oh_remark_on_request(log)),
                 SHOWS(CUT) ? TEXT("print torch.cuda.memory_summary(), or run `nvidia-smi`, during "
                                   "the run and not after it. Meanwhile %s",
                                   less)
                            : less);
}

static void cannot_tell(inquiry *c) {
    const oh_series *s = &c->log->series;
    const char *more = "paste the whole error with the lines before it, and `nvidia-smi` from "
                       "during the run";
    if (c->log->error == OH_ERROR_ABOUT_MEMORY)
        conclude(c, OH_CAUSE_UNKNOWN, "Cannot tell",
                 "the log speaks of memory, but in no message that ophunt knows", more);
    else if (s->count >= 3 && c->log->error == OH_ERROR_NONE)
        conclude(
            c, OH_CAUSE_UNKNOWN,
            s->count >= 5 ? "This is no leak" : "These are too few readings to tell",
            TEXT("%d readings go from %s to %s%s", s->count, SIZE(s->first), SIZE(s->last),
                 s->count >= 5 ? " and do not keep rising: that is warm-up, or larger inputs" : ""),
            "watch a few hundred iterations; a leak never levels off");
    else
        conclude(c, OH_CAUSE_UNKNOWN, "Cannot tell",
                 c->log->error == OH_ERROR_UNKNOWN
                     ? "the error does not speak of memory, but may follow from one that does"
                     : "the text has no out-of-memory message that ophunt knows",
                 more);
}

static void apply_rules(inquiry *c) {
    if (is_on_host(c) || is_something_else(c)) return;
    if (!oh_error_is_on_gpu(c->log->error)) {
        if (!(SHOWS(NOBODY_LISTED) && is_shared(c)) && !is_leak(c)) cannot_tell(c);
        return;
    }
    if (c->log->error == OH_ERROR_ARENA) { /* nvidia-smi's figures may have no part in it */
        if (!is_leak(c)) cannot_tell_why(c);
        return;
    }
    static bool (*const rules[])(inquiry *) = {
        is_vllms_budget, is_capped, exceeds_the_card, was_refused_with_room,
        is_shared,       is_leak,   is_full,          is_full_by_caffe2s_tracker};
    for (int i = 0; i < OH_COUNT(rules); i++)
        if (rules[i](c)) return;
    cannot_tell_why(c);
}

oh_diagnosis oh_diagnose(oh_log *log, int64_t capacity) {
    const int64_t printed = log->number[OH_SAYS_TOTAL],
                  shown = printed >= 0 ? printed : log->number[OH_SAYS_SMI_TOTAL];
    inquiry c = {.log = log, .total = shown >= 0 ? shown : capacity};
    apply_rules(&c);
    /* CUDA may order the cards otherwise than nvidia-smi, so a renumbered row is only likely. */
    c.result.capacity = log->signs & OH_SIGN_RENUMBERED ? printed : shown;
    c.result.reproduce = oh_command_to_reproduce(log, &c.result, c.total);
    return c.result;
}
