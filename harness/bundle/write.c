#include <stdlib.h>
#include <zip.h>

#include "harness/bundle/bundle.h"
#include "harness/recording/private.h"
#include "harness/recording/stored.h"

/* A real card becomes its figures, so that any machine can predict for it. */
static void describe_limit(const oh_answer *a, oh_arena *arena, oh_words *words) {
    const oh_target *target = a->target;
    if (!target->gpu_count || target->card || a->source->request->memory >= 0) {
        oh_request_select(a->source->request, OH_ABOUT_LIMIT, words);
        /* A program on a real GPU has shown its context. */
        if (target->gpu_count && a->run.recording)
            oh_words_add(
                words,
                (const char *[]){"--context", oh_arena_printf(arena, "%" PRId64, target->context)},
                2);
        return;
    }
    const char *const names[] = {"--memory", "--context", "--others"};
    const int64_t bytes[] = {target->capacity, a->run.gpus[a->run.fullest].context, target->others};
    for (int i = 0; i < OH_COUNT(names); i++)
        oh_words_add(words,
                     (const char *[]){names[i], oh_arena_printf(arena, "%" PRId64, bytes[i])}, 2);
}

static json_t *words_json(const oh_words *words) {
    json_t *list = json_array();
    for (int i = 0; i < words->count; i++)
        json_array_append_new(list, oh_json_text(words->items[i]));
    return list;
}

static void write_manifest(const oh_answer *a, const json_t *report, const oh_words *limit,
                           oh_text *out) {
    json_t *manifest = json_pack(
        "{si ss so so}", "format", a->run.recording ? OH_BUNDLE_OF_RECORDING : OH_BUNDLE_OF_NET,
        "ophunt", OH_VERSION, "limit", words_json(limit), "compared", oh_compared_fields(report));
    /* A program's changes are in its recording already. */
    if (a->run.recording && a->source->type->pack)
        json_object_set_new(manifest, "with", words_json(&a->source->request->changes));
    oh_render_json(manifest, out);
    json_decref(manifest);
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

oh_text *oh_bundle_new_member(oh_members *members, const char *name) {
    oh_member *member = OH_PUSH(*members);
    member->name = name;
    return &member->content;
}

void oh_bundle_add_recording(oh_members *members, const char *name, const oh_recording *recording) {
    oh_recording_write(recording, oh_bundle_new_member(members, name));
}

static void pack_traces(const oh_answer *a, oh_members *members) {
    oh_recording within_limit = *a->run.recording;
    if (a->target->limited) within_limit.room = oh_target_settings(a->target, &a->settings).limit;
    oh_bundle_add_recording(members, OH_BUNDLE_RECORDING, &within_limit);
    if (a->need->recording != a->run.recording)
        oh_bundle_add_recording(members, OH_BUNDLE_WHOLE_RUN, a->need->recording);
}

static oh_status add_subject(const oh_answer *a, const oh_words *limit, oh_members *members,
                             oh_error *err) {
    if (a->run.recording && a->run.failure.happened)
        oh_write_repro_program(a, limit, oh_bundle_new_member(members, "repro.py"));
    if (a->source->type->pack) return a->source->type->pack(a, limit, members, err);
    if (a->run.recording) pack_traces(a, members);
    return OH_OK;
}

static oh_notes public_notes(const oh_notes *notes) {
    oh_notes cleaned = {0};
    for (int i = 0; i < notes->lines.count; i++) {
        oh_text text = {0};
        oh_text_add_public(&text, notes->lines.items[i]);
        oh_notes_add(&cleaned, "%s", oh_text_string(&text));
        oh_text_free(&text);
    }
    return cleaned;
}

static void add_reports(const oh_answer *a, const oh_words *limit, const char *path,
                        oh_members *members) {
    oh_answer shown = *a;
    if (a->need == &a->run) shown.need = &shown.run;
    shown.assumptions = public_notes(&a->assumptions);
    shown.warnings = public_notes(&a->warnings);
    json_t *report = oh_answer_json(&shown, false);
    write_manifest(&shown, report, limit, oh_bundle_new_member(members, "manifest.json"));
    oh_bundle_write_summary(&shown, path, oh_bundle_new_member(members, "report.md"));
    oh_render_json(report, oh_bundle_new_member(members, "report.json"));
    oh_answer_render(&shown, OH_CSV, true, false, oh_bundle_new_member(members, "ops.csv"));
    oh_answer_render(&shown, OH_HTML, true, false, oh_bundle_new_member(members, "report.html"));
    json_decref(report);
    oh_notes_free(&shown.assumptions);
    oh_notes_free(&shown.warnings);
}

oh_status oh_bundle_write(const oh_answer *a, const char *path, oh_error *err) {
    oh_members members = {0};
    oh_text archive = {0};
    oh_arena arena = {0};
    oh_words limit = {0};
    describe_limit(a, &arena, &limit);
    add_reports(a, &limit, path, &members);
    oh_status status = add_subject(a, &limit, &members, err);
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
