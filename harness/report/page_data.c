#include "harness/report/page_data.h"

#include "harness/report/report.h"

enum { MOST_ITERATIONS = 2000 };

/* Keeps the highest of each group of neighbours, with its number. */
static json_t *thin_iterations(const json_t *all) {
    const size_t count = json_array_size(all), group = count / MOST_ITERATIONS + 1;
    json_t *kept = json_array();
    for (size_t first = 0; first < count; first += group) {
        json_int_t highest = 0;
        for (size_t i = first; i < first + group && i < count; i++)
            highest =
                oh_max(highest,
                       json_integer_value(json_object_get(json_array_get(all, i), "device_bytes")));
        json_array_append_new(
            kept, json_pack("{sIsI}", "index", (json_int_t)first, "device_bytes", highest));
    }
    return kept;
}

json_t *oh_page_data(const oh_answer *answer) {
    const oh_trace *run = &answer->run;
    json_t *data = oh_answer_json(answer, !run->recording);
    if (!run->recording) return data;
    json_object_del(data, "holders");
    json_object_del(json_object_get(data, "failure"), "holders");
    json_object_set_new(data, "iterations", thin_iterations(json_object_get(data, "iterations")));
    const int gpu = run->failure.happened ? run->failure.gpu : run->fullest;
    json_object_set_new(data, "timeline", oh_timeline_json(run->recording, gpu));
    return data;
}
