#include "harness/report/recorded.h"

static void put(json_t *object, const char *key, json_t *value) {
    json_object_set_new_nocheck(object, key, value);
}

static void put_int(json_t *object, const char *key, int64_t value) {
    put(object, key, json_integer(value));
}

static void put_text(json_t *object, const char *key, const char *text) {
    put(object, key, oh_json_text(text));
}

static json_t *append_object(json_t *array) {
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static json_t *shape_json(const oh_shape *shape) {
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        json_array_append_new(dims, json_integer(shape->dim[axis]));
    return dims;
}

static json_t *split_json(const oh_split *split) {
    json_t *kinds = json_object();
    for (int kind = 0; kind < OH_KIND_COUNT; kind++)
        if (kind != OH_KIND_OTHER || split->bytes[kind])
            put_int(kinds, oh_kind_name(kind), split->bytes[kind]);
    return kinds;
}

static void put_usage(json_t *object, const oh_usage *usage) {
    put_int(object, "live_bytes", usage->live);
    put_int(object, "tensor_bytes", usage->tensor);
    put_int(object, "allocated_bytes", usage->allocated);
    put_int(object, "reserved_bytes", usage->reserved);
    put_int(object, "device_bytes", usage->device);
}

static json_t *peak_json(const oh_trace *trace, int gpu) {
    json_t *peak = json_object();
    put_usage(peak, &trace->gpus[gpu].peak);
    put_int(peak, "context_bytes", trace->gpus[gpu].context);
    put_int(peak, "gpu", gpu);
    put_text(peak, "source", trace->gpus[gpu].measured ? "measured" : "predicted");
    put(peak, "kinds", split_json(&trace->gpus[gpu].at_peak));
    return peak;
}

void oh_json_put_site(json_t *object, const oh_site *site) {
    put_text(object, "type", *site->type ? site->type : NULL);
    put_text(object, "module", site->module);
    put_text(object, "file", site->file);
    put(object, "line", site->file ? json_integer(site->line) : json_null());
    put_text(object, "phase", oh_phase_name(site->phase));
}

json_t *oh_holders_json(const oh_holders *holders) {
    json_t *list = json_array();
    for (int i = 0; i < holders->count; i++) {
        const oh_holder *holder = &holders->items[i];
        json_t *item = append_object(list);
        put_text(item, "name", holder->site.output);
        oh_json_put_site(item, &holder->site);
        put_text(item, "kind", oh_kind_name(holder->kind));
        put_int(item, "bytes", holder->bytes);
        put_int(item, "blocks", holder->count);
    }
    return list;
}

json_t *oh_failure_json(const oh_failure *f) {
    if (!f->happened) return json_null();
    json_t *failure = json_object();
    put_int(failure, "op", f->op);
    put_text(failure, "type", f->asker.site.type);
    put_text(failure, "output", f->asker.site.output);
    put_int(failure, "iteration", f->iteration);
    put_int(failure, "gpu", f->gpu);
    put_int(failure, "requested_bytes", f->asker.bytes);
    put_text(failure, "kind", oh_kind_name(f->asker.kind));
    put_text(failure, "phase", f->in_init ? "init" : "iteration");
    if (f->recorded) oh_json_put_site(failure, &f->asker.site);
    put(failure, "extrapolated", json_boolean(f->extrapolated));

    put_usage(failure, &f->usage);
    put(failure, "kinds", split_json(&f->split));
    put(failure, "holders", oh_holders_json(&f->holders));
    return failure;
}

json_t *oh_card_json(const oh_card *card) {
    if (!card) return json_null();
    return json_pack("{ss sI sI}", "name", card->name, "bytes",
                     (json_int_t)card->total_mib * OH_MIB, "usable_bytes",
                     (json_int_t)oh_card_capacity(card));
}

json_t *oh_limit_json(const oh_target *target) {
    if (!target->limited) return json_null();
    return json_pack("{so sI sI}", "name", oh_json_text(target->name), "bytes",
                     (json_int_t)target->capacity, "others_bytes", (json_int_t)target->others);
}

static json_t *rows_json(const oh_trace *trace, bool with_kinds) {
    const oh_rows *rows = &trace->rows;
    json_t *list = json_array();
    for (int i = 0; i < rows->count; i++) {
        const oh_row *row = &rows->items[i];
        json_t *op = append_object(list);
        put_int(op, "index", i);
        put_text(op, "type", row->site.type);
        put_text(op, "output", row->site.output);
        put(op, "shape", row->dtype ? shape_json(&row->shape) : json_null());
        if (row->site.module) put_text(op, "module", row->site.module);
        if (trace->recording) oh_json_put_site(op, &row->site);
        put_int(op, "gpu", row->gpu);
        put_int(op, "delta_bytes", row->delta);
        put_int(op, "live_bytes", row->usage.live);
        put_int(op, "tensor_bytes", row->usage.tensor);
        put_int(op, "device_bytes", row->usage.device);
        if (trace->is_timed) put(op, "seconds", json_real(row->seconds));
        if (trace->is_timed) put_text(op, "kernel", row->kernel);
        if (with_kinds) put(op, "kinds", split_json(&row->split));
    }
    return list;
}

static json_t *blobs_json(const oh_answer *a, json_t *inputs) {
    json_t *list = json_array();
    for (int id = 0; id < a->need->blob_count; id++) {
        const oh_blob_state *state = &a->need->blobs[id];
        if (!state->dtype || state->dtype == OH_OPAQUE) continue;
        json_t *item = append_object(list);
        put_text(item, "name", state->name);
        put_text(item, "dtype", oh_dtype_name(state->dtype));
        put(item, "shape", shape_json(&state->shape));
        put_int(item, "bytes", state->bytes);
        put_text(item, "kind", oh_kind_name(state->kind));
        put(item, "gpu", state->place == OH_HOST ? json_null() : json_integer(state->place));
        if (state->owner != id && state->owner >= 0)
            put_text(item, "view_of", a->need->blobs[state->owner].name);
        if (state->kind == OH_KIND_INPUT)
            put(inputs, json_string_value(json_object_get(item, "name")),
                shape_json(&state->shape));
    }
    return list;
}

static json_t *iterations_json(const oh_trace *trace) {
    json_t *list = json_array();
    for (int i = 0; i < trace->iterations.count; i++) {
        const oh_iteration *iteration = &trace->iterations.items[i];
        json_t *item = append_object(list);
        put_usage(item, &iteration->peak);
        put(item, "scale", json_real(iteration->scale));
        if (trace->recording) put_int(item, "step", iteration->step);
        if (iteration->extrapolated)
            put(item, "extrapolated", json_true());
        else if (iteration->has_loss)
            put(item, "loss", isfinite(iteration->loss) ? json_real(iteration->loss) : json_null());
    }
    return list;
}

static json_t *growth_json(const oh_answer *a) {
    const oh_growth *growth = &a->need->growth;
    if (growth->trend != OH_LEAK) return json_null();
    const int64_t full = a->run.growth.trend == OH_LEAK ? a->run.growth.full_iteration : -1;
    json_t *leak = json_object();
    put_int(leak, "bytes_per_iteration", growth->bytes);
    put_text(leak, "type", growth->holder.type);
    put_text(leak, "output", growth->holder.output);
    put(leak, "oom_iteration", full >= 0 ? json_integer(full) : json_null());
    return leak;
}

static json_t *remedies_json(const oh_answer *a) {
    json_t *list = json_array();
    for (int i = 0; i < a->remedies.count; i++) {
        const oh_remedy *remedy = &a->remedies.items[i];
        json_t *item = append_object(list), *words = json_array();
        for (int j = 0; j < remedy->options.count; j++)
            json_array_append_new(words, oh_json_text(remedy->options.items[j]));
        put(item, "options", words);
        put_int(item, "device_bytes", remedy->device_bytes);
        put_text(item, "verdict", oh_verdict_name(remedy->verdict));
        put_text(item, "advice", remedy->advice);
        if (!remedy->lines) continue;
        put_text(item, "lines", remedy->lines);
        put_int(item, "spare_bytes", oh_remedy_spare_bytes(a, remedy));
    }
    return list;
}

json_t *oh_answer_json(const oh_answer *a, bool for_charts) {

    json_t *root = json_object(), *inputs = json_object(), *gpus = json_array();
    put_int(root, "schema", 1);
    put_text(root, "source", oh_answer_is_measured(a) ? "measured" : "predicted");
    put_text(root, "runtime", oh_settings_runtime(&a->settings)->name);
    put_text(root, "verdict", oh_verdict_name(a->verdict));
    put(root, "card", oh_limit_json(a->target));
    put(root, "inputs", inputs);
    json_t *assumptions = oh_json_notes(&a->assumptions);
    if (a->source->remark) json_array_append_new(assumptions, oh_json_text(a->source->remark));
    put(root, "assumptions", assumptions);
    put(root, "warnings", oh_json_notes(&a->warnings));
    put(root, "peak", peak_json(a->need, a->need->fullest));
    for (int gpu = 0; gpu < a->need->gpu_count; gpu++)
        json_array_append_new(gpus, peak_json(a->need, gpu));
    put(root, "gpus", gpus);
    json_t *failure = oh_failure_json(&a->run.failure);
    if (a->run.failure.happened) put(failure, "fragmentation", json_boolean(a->fragments));
    put(root, "failure", failure);
    put(root, "smallest_card", oh_card_json(a->smallest));
    put_text(root, "trend", oh_trend_name(a->need->growth.trend));
    put(root, "growth", growth_json(a));
    put(root, "range",
        a->has_range
            ? json_pack("{sf sf}", "failing_share", a->failing_share, "max_scale", a->largest_scale)
            : json_null());
    if (a->run.parameters_trained)
        put(root, "parameters",
            json_pack("{si si so}", "trained", a->run.parameters_trained, "changed",
                      a->run.parameters_changed, "digest",
                      json_sprintf("%016" PRIx64, a->run.state_digest)));
    if (a->run.recording) oh_json_add_recorded(root, a);
    put(root, "remedies", remedies_json(a));
    if (a->advice) put_text(root, "advice", a->advice);
    put(root, "iterations", iterations_json(&a->run));
    put(root, "holders", oh_holders_json(&a->need->holders));
    put(root, "ops", rows_json(&a->run, for_charts));
    if (for_charts && a->need != &a->run && !a->run.failure.in_init)
        put(root, "whole_net_ops", rows_json(a->need, true));
    if (!for_charts && a->need->blobs) put(root, "blobs", blobs_json(a, inputs));
    return root;
}
