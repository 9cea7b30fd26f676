/* --time: the fastest of each operator's runs after the first iteration. */
#include "harness/op/plugin.h"
#include "harness/run/state.h"

void oh_timing_start(oh_runner *r, oh_call *c) {
    if (!r->fastest || c->status != OH_OK) return;
    double idle;
    c->launched = false;
    c->device->last_library = NULL;
    c->status = c->device->lap(c->device, &idle, c->err);
}

static const char *whose_kernel(const oh_runner *r, const oh_call *c) {
    const char *library = c->device->last_library;
    if (c->node->op->plan == oh_plugin_plan) return "plug-in, on the host";
    if (c->device != oh_device_of(r, c->node->gpu)) return "ophunt, on the host";
    if (!library) return "ophunt";
    return c->launched ? oh_arena_printf(&r->trace->arena, "%s and ophunt", library) : library;
}

void oh_timing_stop(oh_runner *r, oh_call *c) {
    if (!r->fastest || c->status != OH_OK) return;
    double seconds = 0;
    c->status = c->device->lap(c->device, &seconds, c->err);
    r->timing.seconds += seconds;
    r->timing.kernel = oh_arena_string(&r->trace->arena, whose_kernel(r, c));
}

void oh_timing_keep(oh_runner *r, const oh_node *node) {
    const oh_timing timing = r->timing;
    r->timing = (oh_timing){0};
    if (!r->fastest || r->iteration < 1 || r->env.scale != r->settings->scale_high) return;
    oh_timing *fastest = &r->fastest[node->id];
    if (!fastest->kernel || timing.seconds < fastest->seconds) *fastest = timing;
    r->trace->is_timed = true;
}
