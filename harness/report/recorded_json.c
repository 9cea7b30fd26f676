/* What the JSON of a program or a recording has beyond that of a net. */
#include "harness/recording/loops.h"
#include "harness/report/recorded.h"

enum { MOST_LOOPS = 1000 };

static void put(json_t *object, const char *key, json_t *value) {
    json_object_set_new_nocheck(object, key, value);
}

static json_t *place_json(const char *file, int line) {
    return json_pack("{so so}", "file", oh_json_text(file), "line",
                     file ? json_integer(line) : json_null());
}

static json_t *count_or_null(int64_t count) {
    return count >= 0 ? json_integer(count) : json_null();
}

static json_t *program_json(const oh_answer *a) {
    const oh_recording *recording = a->run.recording;
    /* The whole run passes all the places that the failing one does. */
    const oh_recording *whole = a->need->recording;
    json_t *made_up = json_array(), *not_reached = json_array();
    for (int i = 0; i < whole->made_up.count; i++) {
        const oh_made_up *place = &whole->made_up.items[i];
        json_t *item = place_json(place->file, place->line);
        put(item, "what", json_string(place->is_size ? "size" : "branch"));
        json_array_append_new(made_up, item);
    }
    for (int i = 0; i < whole->not_reached.count; i++)
        json_array_append_new(not_reached, place_json(whole->not_reached.items[i].file,
                                                      whole->not_reached.items[i].line));
    const bool is_whole = recording->reached_end || recording->ended == OH_ENDED_FINISHED;
    return json_pack("{so so sI so sb so so so}", "torch", oh_json_text(recording->torch), "cudnn",
                     oh_json_text(recording->cudnn), "steps",
                     (json_int_t)(recording->updates ? recording->updates : recording->steps),
                     "ended", oh_json_text(oh_ending_name(recording->ended)), "reached_end",
                     is_whole, "not_reached", not_reached, "made_up", made_up, "world_size",
                     recording->world_size ? json_integer(recording->world_size) : json_null());
}

static json_t *loops_json(const oh_findings *findings) {
    json_t *list = json_array();
    for (int i = 0; i < findings->loop_count && i < MOST_LOOPS; i++) {
        const oh_loop *loop = &findings->loops[i];
        json_t *item = place_json(loop->file, loop->line);
        put(item, "trains", json_boolean(loop->trains));
        put(item, "turns", json_integer(loop->turns));
        put(item, "left_out", count_or_null(loop->cut && !loop->skipped ? -1 : loop->skipped));
        put(item, "tensor_bytes", json_integer(loop->peak.tensor));
        put(item, "bytes_per_turn", json_integer(loop->rise.bytes));
        put(item, "grows_by", oh_json_text(oh_rise_name(loop->rise.cause)));
        json_array_append_new(list, item);
    }
    return list;
}

/* A run can fail by its leak before it has had the steps that show one. */
static int64_t full_step(const oh_answer *a) {
    const oh_findings *findings = a->run.findings;
    if (a->run.growth.trend == OH_LEAK) return a->run.growth.full_iteration;
    const oh_loop *failing = findings->failure.loop;
    const bool fails_in_it = failing && !findings->failure.after_loop &&
                             oh_loops_are_alike(failing, oh_rising_trace(a)->findings->rising);
    return fails_in_it ? findings->failure.step : -1;
}

static json_t *growth_json(const oh_answer *a) {
    const oh_trace *trace = oh_rising_trace(a);
    if (trace->growth.trend != OH_LEAK) return json_null();
    const oh_rise *rise = &trace->findings->rising->rise;
    json_t *leak = json_object();
    put(leak, "bytes_per_iteration", json_integer(rise->bytes));
    put(leak, "allocated_bytes_per_iteration", json_integer(rise->granted));
    oh_json_put_site(leak, &trace->growth.holder);
    put(leak, "output", json_string(""));
    put(leak, "oom_iteration", count_or_null(full_step(a)));
    put(leak, "cause", json_string(oh_rise_name(rise->cause)));
    put(leak, "advice", json_string(oh_rise_cure(rise->cause)));
    put(leak, "last_made", place_json(rise->last_made.file, rise->last_made.line));
    put(leak, "holders", oh_holders_json(&rise->holders));
    return leak;
}

void oh_json_add_recorded(json_t *root, const oh_answer *a) {
    if (!a->run.recording->is_snapshot) put(root, "program", program_json(a));
    json_t *peak = json_object_get(root, "peak");
    if (a->low_device_bytes) put(peak, "low_device_bytes", json_integer(a->low_device_bytes));
    put(peak, "is_lower_bound", json_boolean(a->rest_unknown));
    put(root, "trend", json_string(oh_trend_name(oh_rising_trace(a)->growth.trend)));
    put(root, "growth", growth_json(a));
    put(root, "loops", loops_json(a->need->findings));
    if (a->fewest_gpus.sought) put(root, "fewest_gpus", json_integer(a->fewest_gpus.count));
    put(root, "survived_failures", json_integer(a->run.findings->survived_refusals));
}
