#include "harness/trace/trace.h"

#include <stdlib.h>

void oh_trace_free(oh_trace *trace) {
    oh_arena_free(&trace->arena);
    free(trace->rows.items);
    free(trace->iterations.items);
    oh_notes_free(&trace->assumptions);
    oh_notes_free(&trace->warnings);
    *trace = (oh_trace){0};
}

int64_t oh_trace_driver_bytes(const oh_trace *trace) {
    int64_t most = 0;
    for (int gpu = 0; gpu < trace->gpu_count; gpu++)
        most = oh_max(most, trace->gpus[gpu].peak.driver);
    return most;
}

int64_t oh_trace_grown_bytes(const oh_trace *trace) {
    return oh_trace_driver_bytes(trace) + trace->growth.later_bytes + trace->growth.gap_bytes;
}

int64_t oh_trace_device_bytes(const oh_trace *trace) {
    int64_t most = 0;
    for (int gpu = 0; gpu < trace->gpu_count; gpu++)
        most = oh_max(most, trace->gpus[gpu].peak.device);
    return most;
}

double oh_trace_seconds(const oh_trace *trace) {
    double seconds = 0;
    for (int i = 0; i < trace->rows.count; i++) seconds += trace->rows.items[i].seconds;
    return trace->is_timed ? seconds : -1;
}

oh_failure oh_failure_outline(const oh_failure *failure, oh_arena *arena) {
    oh_failure outline = *failure;
    outline.asker.site = oh_site_copy(&failure->asker.site, arena);
    outline.holders = (oh_holders){0};
    outline.cause = NULL;
    return outline;
}

const char *oh_trend_name(oh_trend trend) {
    static const char *const names[] = {[OH_STEADY] = "steady",
                                        [OH_WARM_UP] = "warm-up",
                                        [OH_FOLLOWS_INPUT] = "follows-input",
                                        [OH_LEAK] = "leak"};
    return names[trend];
}
