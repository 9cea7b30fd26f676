/* A log beside a run of its program: is it the same failure? */
#include <stdlib.h>

#include "harness/device/devices.h"
#include "harness/explain/diagnosis.h"
#include "harness/explain/join.h"
#include "harness/memory/pool.h"

#define SIZE(bytes) oh_size_text(bytes).text

typedef enum { CANNOT_COMPARE, DIFFERS, AGREES } agreement;

/* PyTorch prints two decimals of the largest unit that the size fills. */
static bool prints_as(int64_t bytes, int64_t printed) {
    const int64_t unit = printed > OH_GIB ? OH_GIB : printed > OH_MIB ? OH_MIB : OH_KIB;
    return llabs(bytes - printed) <= unit / 200 + 1;
}

static int64_t segment_for(int64_t bytes) {
    oh_pool pool = {.kind = OH_POOL_C10,
                    .driver = {.device = oh_sim_device(), .limit = OH_NO_LIMIT}};
    oh_block *block;
    oh_error err;
    if (oh_pool_alloc(&pool, bytes, &block, &err) == OH_OK) {
        bytes = pool.reserved;
        oh_pool_release(&pool, block);
    }
    oh_pool_close(&pool);
    return bytes;
}

/* Its message gives the segment that it asked the driver for, which may exceed the tensor. */
static agreement compare_requests(const oh_log *log, const oh_failure *failure) {
    const int64_t printed = log->number[OH_SAYS_REQUESTED], bytes = failure->asker.bytes;
    if (printed < 0 || bytes <= 0) return CANNOT_COMPARE;
    return prints_as(bytes, printed) || prints_as(segment_for(bytes), printed) ? AGREES : DIFFERS;
}

/* The log may come from another machine, where only the file's own name is the same. */
static agreement compare_places(const oh_log *log, const oh_site *site) {
    if (!log->place || log->place->line < 0 || !site->file) return CANNOT_COMPARE;
    /* A traceback of the backward pass shows only the call that started it. */
    if (log->stage == OH_STAGE_BACKWARD) return site->phase == OH_PHASE_BACKWARD ? AGREES : DIFFERS;
    return site->phase != OH_PHASE_BACKWARD && site->line == log->place->line &&
                   oh_equal(oh_path_last_part(site->file), oh_path_last_part(log->place->file))
               ? AGREES
               : DIFFERS;
}

static json_t *agreement_json(agreement value) {
    return value == CANNOT_COMPARE ? json_null() : json_boolean(value == AGREES);
}

static const char *site_text(oh_document *doc, const oh_site *site) {
    return site->file ? oh_place_text(site->file, site->line, &doc->arena) : site->type;
}

static void describe_failure(const oh_log *log, const oh_failure *failure, agreement place,
                             agreement request, oh_document *doc) {
    const char *where = site_text(doc, &failure->asker.site);
    const int64_t bytes = failure->asker.bytes;
    if (place == AGREES && request == AGREES)
        oh_document_add(doc, OH_GOOD_NEWS,
                        "Reproduced: it fails at the same place (%s) with the same request (%s)",
                        where, SIZE(bytes));
    else
        oh_document_add(doc, OH_DOUBTFUL_NEWS, "It runs out of memory too, at %s, asking for %s",
                        where, SIZE(bytes));
    if (place == AGREES && request == AGREES) return;
    if (place == DIFFERS)
        oh_document_add(doc, OH_DETAIL, "the log's place is another: %s",
                        oh_place_text(log->place->file, log->place->line, &doc->arena));
    else
        oh_document_add(doc, OH_DETAIL, "%s",
                        place == AGREES ? "that is the log's place"
                                        : "there is no place to compare");
    if (request == DIFFERS)
        oh_document_add(doc, OH_DETAIL, "the log's request is another: %s",
                        SIZE(log->number[OH_SAYS_REQUESTED]));
    else
        oh_document_add(doc, OH_DETAIL, "%s",
                        request == AGREES ? "that is the log's request"
                                          : "there is no request to compare");
}

/* What the log shows in use, with its request, over the most that this run uses; at least 0. */
static int64_t describe_rest(const oh_log *log, const oh_answer *answer, oh_document *doc) {
    const oh_usage *peak = oh_trace_peak(answer->need);
    const oh_target *target = answer->target;
    if (log->number[OH_SAYS_ALLOCATED] < 0) {
        const int64_t room = oh_max(0, target->capacity - target->others - peak->device);
        if (room)
            oh_document_add(doc, OH_DETAIL,
                            "the run leaves %s of the card, so at least that is unaccounted for",
                            SIZE(room));
        return room;
    }
    const int64_t logged =
        oh_size_add(log->number[OH_SAYS_ALLOCATED], oh_max(log->number[OH_SAYS_REQUESTED], 0));
    if (logged > peak->allocated)
        oh_document_add(doc, OH_DETAIL,
                        "%s is unaccounted for: the log's tensors and request come to %s, and this "
                        "run's tensors never pass %s",
                        SIZE(logged - peak->allocated), SIZE(logged), SIZE(peak->allocated));
    else
        oh_document_add(doc, OH_DETAIL,
                        "no tensor is unaccounted for: this run's reach %s, and the log's %s",
                        SIZE(peak->allocated), SIZE(logged));
    return oh_max(0, logged - peak->allocated);
}

void oh_compare_log(const oh_log *log, const oh_answer *answer, oh_document *doc, json_t *json) {
    const oh_failure *failure = &answer->run.failure;
    const agreement place = failure->happened ? compare_places(log, &failure->asker.site)
                                              : CANNOT_COMPARE,
                    request = failure->happened ? compare_requests(log, failure) : CANNOT_COMPARE;
    const bool is_same = place == AGREES && request == AGREES;
    oh_document_add(doc, OH_HEADING, "The program on %s", oh_report_limit(doc, answer->target));
    oh_report_run(doc, answer, json);
    oh_document_add(doc, OH_HEADING, "Against the log");
    if (failure->happened)
        describe_failure(log, failure, place, request, doc);
    else
        oh_document_add(doc, OH_DOUBTFUL_NEWS, "Not reproduced: this run does not fail");
    const int64_t unaccounted = is_same ? 0 : describe_rest(log, answer, doc);
    if (unaccounted)
        oh_document_add(doc, OH_DETAIL,
                        "look for larger samples, other arguments, another process, or a later "
                        "part of the run (--iters all)");
    json_object_set_new(json, "comparison",
                        json_pack("{sb so so sI}", "fails", failure->happened, "same_place",
                                  agreement_json(place), "same_request", agreement_json(request),
                                  "unaccounted_bytes", (json_int_t)unaccounted));
}
