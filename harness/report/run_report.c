#include "harness/report/page_data.h"
#include "harness/report/recorded.h"

void oh_render(const oh_document *doc, const json_t *data, oh_output_format format, bool colour,
               oh_text *out) {
    if (format == OH_CSV) oh_render_csv(doc, out);
    if (format == OH_MARKDOWN) oh_render_markdown(doc, out);
    if (format == OH_HTML) oh_render_html(doc, data, out);
    if (format == OH_TABLE) oh_render_table(doc, colour, out);
}

/* The page draws the operators and iterations itself. */
static void describe_net(oh_document *doc, const oh_answer *answer, oh_output_format format,
                         bool all) {
    if (format != OH_HTML) {
        oh_report_rows(doc, answer, all);
        oh_report_iterations(doc, answer, all);
    }
    oh_report_times(doc, &answer->run, all);
    oh_report_holders(doc, answer);
}

static void describe_recording(oh_document *doc, const oh_answer *answer, oh_output_format format,
                               bool all) {
    oh_report_recorded_rows(doc, &answer->run, all && format != OH_HTML);
    oh_report_loops(doc, answer->need, all);
    oh_report_recorded_holders(doc, &answer->run);
}

/* A terminal shows the end of the output, and a page its start: that is where the verdict goes. */
static void describe(oh_document *doc, const oh_answer *answer, oh_output_format format, bool all) {
    if (format != OH_TABLE) oh_report_verdict(doc, answer);
    if (answer->run.recording)
        describe_recording(doc, answer, format, all);
    else
        describe_net(doc, answer, format, all);
    oh_report_gpus(doc, answer);
    oh_report_remedies(doc, answer);
    oh_document_assumptions(doc, &answer->assumptions, &answer->warnings);
    if (format == OH_TABLE) oh_report_verdict(doc, answer);
}

void oh_answer_render(const oh_answer *answer, oh_output_format format, bool all, bool colour,
                      oh_text *out) {
    json_t *data = NULL;
    if (format == OH_JSON) data = oh_answer_json(answer, false);
    if (format == OH_HTML) data = oh_page_data(answer);
    oh_document doc = {0};
    if (format == OH_JSON)
        oh_render_json(data, out);
    else if (format == OH_CSV)
        oh_report_csv_rows(&doc, answer);
    else
        describe(&doc, answer, format, all);
    oh_render(&doc, data, format, colour, out);
    oh_document_free(&doc);
    json_decref(data);
}
