/* What a reporter pastes into an issue. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/report/recorded.h"

static void add_versions(oh_document *doc, const oh_answer *a) {
    const oh_target *target = a->target;
    oh_document_add(doc, OH_HEADING, "Setting");
    oh_document_add(doc, OH_DETAIL, "ophunt " OH_VERSION ", runtime %s, cuDNN %s",
                    oh_settings_runtime(&a->settings)->name, a->settings.cudnn ? "on" : "off");
    if (!target->gpu_count) {
        oh_document_add(doc, OH_DETAIL,
                        "card: %s; no GPU was used, so there are no driver or library versions",
                        target->limited ? oh_report_limit(doc, target) : "none given");
        return;
    }
    int driver, runtime, cudnn;
    target->cuda->versions(&driver, &runtime, &cudnn);
    oh_document_add(doc, OH_DETAIL, "card: %s; driver for CUDA %d.%d, CUDA %d.%d, cuDNN %d.%d.%d",
                    target->facts.name, driver / 1000, driver % 1000 / 10, runtime / 1000,
                    runtime % 1000 / 10, cudnn / 10000, cudnn % 10000 / 100, cudnn % 100);
}

static void add_recorded_versions(oh_document *doc, const oh_answer *a) {
    const oh_recording *recording = a->run.recording;
    const char *card = recording->devices[a->run.fullest].name;
    oh_document_add(doc, OH_HEADING, "Setting");
    oh_document_add(doc, OH_DETAIL, "ophunt " OH_VERSION ", PyTorch %s, cuDNN %s%s%s",
                    recording->torch ? recording->torch : "not known",
                    recording->cudnn ? recording->cudnn : "not known",
                    recording->libraries ? ", " : "",
                    recording->libraries ? recording->libraries : "");
    if (recording->is_snapshot)
        oh_document_add(doc, OH_DETAIL, "from a memory snapshot");
    else
        oh_document_add(doc, OH_DETAIL, "recorded on a %s GPU%s%s",
                        recording->measured ? "real" : "virtual", card ? ": " : "",
                        card ? card : "");
    if (recording->allocator_settings)
        oh_document_add(doc, OH_DETAIL, "allocator: %s", recording->allocator_settings);
}

static void add_command(oh_document *doc, const char *start, oh_words *words) {
    oh_text line = {0};
    oh_words_quote(words, &line);
    oh_document_add(doc, OH_CODE, "%s%s", start, oh_text_string(&line));
    oh_text_free(&line);
    free(words->items);
}

/* A program's own arguments can be paths, data or secrets, so only its name is given. */
static void add_recorded_command(oh_document *doc, const oh_source *source) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/";
    const char *name =
        oh_starts_with(source->name, "hf:") && !oh_file_exists(source->name + strlen("hf:"))
            ? source->name
            : oh_path_name(source->name);
    oh_words words = {0};
    oh_request_select(source->request,
                      OH_ABOUT_LIMIT | OH_ABOUT_DEVICE | OH_ABOUT_PROGRAM | OH_ABOUT_MODEL |
                          OH_ABOUT_NET,
                      &words);
    *OH_PUSH(words) = name[strspn(name, plain)] ? "PROGRAM" : name;
    if (source->request->operands.count > 1) *OH_PUSH(words) = "...";
    oh_words_hide_paths(&words, &doc->arena);
    add_command(doc, "ophunt", &words);
}

/* Files appear by their names alone. */
static void add_net_command(oh_document *doc, const oh_request *typed) {
    oh_words words = {0};
    for (int i = 0; i < typed->operands.count; i++)
        *OH_PUSH(words) = oh_path_name(typed->operands.items[i]);
    if (typed->config)
        oh_words_add(&words, (const char *[]){"--config", oh_path_name(typed->config)}, 2);
    oh_request_select(typed, OH_ABOUT_NET | OH_ABOUT_LIMIT | OH_ABOUT_DEVICE, &words);
    oh_words_hide_paths(&words, &doc->arena);
    add_command(doc, "ophunt", &words);
}

static void describe_net(oh_document *doc, const oh_answer *a) {
    if (a->run.failure.happened && !a->run.failure.extrapolated) {
        oh_document_add(doc, OH_HEADING, "Up to the failure");
        oh_report_rows_round(doc, a, a->run.rows.count - 1);
    }
    add_versions(doc, a);
}

static void describe_recording(oh_document *doc, const oh_answer *a) {
    oh_report_recorded_holders(doc, &a->run);
    if (!a->run.failure.extrapolated) oh_report_recorded_focus(doc, &a->run);
    add_recorded_versions(doc, a);
}

void oh_bundle_write_summary(const oh_answer *a, const char *path, oh_text *out) {
    oh_document doc = {0};
    oh_report_verdict(&doc, a);
    if (a->run.recording)
        describe_recording(&doc, a);
    else
        describe_net(&doc, a);
    oh_document_notes(&doc, "Assumptions", &a->assumptions);
    oh_document_add(&doc, OH_HEADING, "Commands");
    if (a->run.recording)
        add_recorded_command(&doc, a->source);
    else
        add_net_command(&doc, a->source->request);
    oh_words bundle = {0};
    *OH_PUSH(bundle) = oh_path_name(path);
    add_command(&doc, "ophunt replay", &bundle);
    oh_render_markdown(&doc, out);
    oh_document_free(&doc);
}
