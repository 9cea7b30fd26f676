#include "harness/report/page_data.h"

#include "harness/report/report.h"

json_t *oh_page_data(const oh_answer *answer) {
    const oh_trace *run = &answer->run;
    json_t *data = oh_answer_json(answer, !run->recording);
    if (!run->recording) return data;
    json_object_del(data, "holders");
    json_object_del(json_object_get(data, "failure"), "holders");
    json_object_del(data, "iterations");
    const int gpu = run->failure.happened ? run->failure.gpu : run->fullest;
    json_object_set_new(data, "timeline", oh_timeline_json(run->recording, gpu));
    return data;
}
