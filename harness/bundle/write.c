#include <stdlib.h>
#include <zip.h>

#include "harness/bundle/bundle.h"

/* A real card becomes its figures, so that any machine can predict for it. */
static void describe_limit(const oh_answer *a, oh_arena *arena, oh_words *words) {
    const oh_target *target = a->target;
    if (!target->gpu_count || target->card || a->source->request->memory >= 0) {
        oh_request_select(a->source->request, OH_ABOUT_LIMIT, words);
        return;
    }
    const char *const names[] = {"--memory", "--context", "--others"};
    const int64_t bytes[] = {target->capacity, a->run.gpus[a->run.fullest].context, target->others};
    for (int i = 0; i < OH_COUNT(names); i++)
        oh_words_add(words,
                     (const char *[]){names[i], oh_arena_printf(arena, "%" PRId64, bytes[i])}, 2);
}

static void write_manifest(const oh_words *limit, oh_text *out) {
    json_t *words = json_array();
    for (int i = 0; i < limit->count; i++)
        json_array_append_new(words, oh_json_text(limit->items[i]));
    json_t *manifest =
        json_pack("{si ss so}", "format", OH_BUNDLE_FORMAT, "ophunt", OH_VERSION, "limit", words);
    oh_render_json(manifest, out);
    json_decref(manifest);
}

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

/* Files appear by their names alone. */
static void add_commands(oh_document *doc, const oh_request *typed, const char *path) {
    oh_words words = {0};
    for (int i = 0; i < typed->operands.count; i++)
        *OH_PUSH(words) = oh_path_name(typed->operands.items[i]);
    if (typed->config)
        oh_words_add(&words, (const char *[]){"--config", oh_path_name(typed->config)}, 2);
    oh_request_select(typed, OH_ABOUT_NET | OH_ABOUT_LIMIT | OH_ABOUT_DEVICE, &words);
    oh_words_hide_paths(&words, &doc->arena);
    oh_text line = {0};
    oh_words_quote(&words, &line);
    oh_document_add(doc, OH_CODE, "ophunt%s", line.bytes);
    line.length = 0;
    oh_words_quote(&(oh_words){(const char *[]){oh_path_name(path)}, 1}, &line);
    oh_document_add(doc, OH_CODE, "ophunt replay%s", line.bytes);
    oh_text_free(&line);
    free(words.items);
}

static void write_summary(const oh_answer *a, const char *path, oh_text *out) {
    oh_document doc = {0};
    oh_report_verdict(&doc, a);
    if (a->run.failure.happened && !a->run.failure.extrapolated) {
        oh_document_add(&doc, OH_HEADING, "Up to the failure");
        oh_report_rows_round(&doc, a, a->run.rows.count - 1);
    }
    add_versions(&doc, a);
    oh_document_notes(&doc, "Assumptions", &a->assumptions);
    oh_document_add(&doc, OH_HEADING, "Commands");
    add_commands(&doc, a->source->request, path);
    oh_render_markdown(&doc, out);
    oh_document_free(&doc);
}

static bool add_members(zip_t *archive, const oh_members *members) {
    for (int i = 0; i < members->count; i++) {
        const oh_member *member = &members->items[i];
        zip_source_t *source =
            zip_source_buffer(archive, member->content.bytes, member->content.length, 0);
        const zip_int64_t index = source ? zip_file_add(archive, member->name, source, 0) : -1;
        if (index < 0) {
            zip_source_free(source);
            return false;
        }
        zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_DEFLATE, 6);
        zip_file_set_external_attributes(archive, (zip_uint64_t)index, 0, ZIP_OPSYS_UNIX,
                                         0100644u << 16);
    }
    return true;
}

static bool compress(const oh_members *members, oh_text *out) {
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *archive = memory ? zip_open_from_source(memory, ZIP_TRUNCATE, NULL) : NULL;
    if (archive) zip_source_keep(memory);
    bool whole = archive && add_members(archive, members) && zip_close(archive) == 0;
    if (archive && !whole) zip_discard(archive);
    whole = whole && zip_source_open(memory) == 0;
    char chunk[1 << 16];
    for (zip_int64_t got = 1; whole && got > 0; whole = got >= 0)
        if ((got = zip_source_read(memory, chunk, sizeof chunk)) > 0)
            oh_text_add(out, chunk, (size_t)got);
    zip_source_free(memory);
    return whole;
}

static oh_text *new_member(oh_members *members, const char *name) {
    oh_member *member = OH_PUSH(*members);
    member->name = name;
    return &member->content;
}

oh_status oh_bundle_write(const oh_answer *a, const char *path, oh_error *err) {
    oh_members members = {0};
    oh_text archive = {0};
    oh_arena arena = {0};
    oh_words limit = {0};
    describe_limit(a, &arena, &limit);
    write_manifest(&limit, new_member(&members, "manifest.json"));
    write_summary(a, path, new_member(&members, "report.md"));
    oh_answer_render(a, OH_JSON, true, false, new_member(&members, "report.json"));
    oh_answer_render(a, OH_CSV, true, false, new_member(&members, "ops.csv"));
    oh_answer_render(a, OH_HTML, true, false, new_member(&members, "report.html"));
    oh_status status =
        a->source->type->pack ? a->source->type->pack(a, &limit, &members, err) : OH_OK;
    if (status == OH_OK && !compress(&members, &archive))
        status = oh_fail(err, OH_INVALID, "%s: libzip cannot pack it", path);
    if (status == OH_OK) status = oh_file_write(path, archive.bytes, archive.length, err);
    for (int i = 0; i < members.count; i++) oh_text_free(&members.items[i].content);
    free(members.items);
    oh_text_free(&archive);
    oh_arena_free(&arena);
    free(limit.items);
    return status;
}
