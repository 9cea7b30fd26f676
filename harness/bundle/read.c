/* Members are read by their names, into memory, and up to a fixed size. */
#include <stdlib.h>
#include <zip.h>

#include "harness/base/limits.h"
#include "harness/bundle/bundle.h"
#include "harness/recording/stored.h"

#define MOST_MANIFEST_BYTES OH_MIB
#define MOST_SUMMARY_BYTES OH_MIB

/* With `is_prefix`, a longer member is cut at `most`. */
static oh_status read_member(zip_t *archive, const char *name, size_t most, bool is_prefix,
                             oh_text *out, oh_error *err) {
    zip_file_t *member = zip_fopen(archive, name, 0);
    if (!member)
        return oh_fail(err, OH_INVALID,
                       "it has no readable %s, so it is no bundle that --report wrote", name);
    char chunk[1 << 16];
    zip_int64_t got = 0;
    while (out->length <= most && (got = zip_fread(member, chunk, sizeof chunk)) > 0)
        oh_text_add(out, chunk, (size_t)got);
    zip_fclose(member);
    if (got < 0) return oh_fail(err, OH_INVALID, "its %s is damaged; download it again", name);
    if (out->length <= most || is_prefix) return OH_OK;
    return oh_fail(err, OH_INVALID, "its %s unpacks to more than %s", name,
                   oh_size_text((int64_t)most).text);
}

static oh_status read_json(zip_t *archive, const char *name, size_t most, const char *cut_at,
                           json_t **json, oh_error *err) {
    oh_text text = {0};
    oh_status status = read_member(archive, name, most, cut_at != NULL, &text, err);
    char *cut = status == OH_OK && cut_at && text.length ? strstr(text.bytes, cut_at) : NULL;
    if (cut) *cut = '}';
    if (status == OH_OK) *json = json_loads(oh_text_string(&text), JSON_DISABLE_EOF_CHECK, NULL);
    if (status == OH_OK && !json_is_object(*json))
        status = oh_fail(err, OH_INVALID, "its %s is damaged; download it again", name);
    oh_text_free(&text);
    return status;
}

/* Version 0.1.0 had them only in report.json, whose long lists it wrote last, and spelt so. */
static oh_status read_compared(zip_t *archive, oh_bundle *bundle, oh_error *err) {
    bundle->compared = json_incref(json_object_get(bundle->manifest, "compared"));
    if (bundle->compared) return OH_OK;
    json_t *report = NULL;
    const oh_status status =
        read_json(archive, "report.json", MOST_SUMMARY_BYTES, ", \"iterations\": [", &report, err);
    bundle->compared = oh_compared_fields(report);
    json_decref(report);
    return status;
}

static void read_words(const json_t *list, oh_words *words) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            *OH_PUSH(*words) = json_string_value(json_array_get(list, i));
}

static oh_status add_file(zip_t *archive, const char *name, size_t most, oh_files *files,
                          oh_error *err) {
    oh_text content = {0};
    const oh_status status = read_member(archive, name, most, false, &content, err);
    oh_files_add(files, name,
                 (oh_file){.bytes = (uint8_t *)content.bytes, .length = content.length});
    return status;
}

static oh_status read_members(zip_t *archive, oh_files *files, oh_bundle *bundle, oh_error *err) {
    OH_TRY(read_json(archive, "manifest.json", MOST_MANIFEST_BYTES, NULL, &bundle->manifest, err));
    const json_int_t format = json_integer_value(json_object_get(bundle->manifest, "format"));
    if (format < 1 || format > OH_NEWEST_BUNDLE)
        return oh_fail(err, OH_INVALID,
                       "it has format %lld, and this ophunt reads formats 1 to %d; upgrade ophunt",
                       format, OH_NEWEST_BUNDLE);
    read_words(json_object_get(bundle->manifest, "limit"), &bundle->limit);
    read_words(json_object_get(bundle->manifest, "with"), &bundle->changes);
    OH_TRY(read_compared(archive, bundle, err));
    bundle->subject = format == OH_BUNDLE_OF_NET ? OH_BUNDLE_NET : OH_BUNDLE_RECORDING;
    if (format == OH_BUNDLE_OF_NET)
        return add_file(archive, OH_BUNDLE_NET, OH_MAX_STRUCTURE_BYTES, files, err);
    OH_TRY(add_file(archive, OH_BUNDLE_RECORDING, OH_MAX_RECORDING_BYTES, files, err));
    if (zip_name_locate(archive, OH_BUNDLE_WHOLE_RUN, 0) < 0) return OH_OK;
    return add_file(archive, OH_BUNDLE_WHOLE_RUN, OH_MAX_RECORDING_BYTES, files, err);
}

bool oh_is_bundle(const oh_file *file) {
    return file->length >= 2 && memcmp(file->bytes, "PK", 2) == 0;
}

static oh_status open_archive(const oh_file *file, zip_t **archive, oh_error *err) {
    if (file->length > OH_MAX_RECORDING_BYTES)
        return oh_fail(err, OH_INVALID, "a bundle has at most %s",
                       oh_size_text(OH_MAX_RECORDING_BYTES).text);
    zip_source_t *source = zip_source_buffer_create(file->bytes, file->length, 0, NULL);
    *archive = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (*archive) return OH_OK;
    zip_source_free(source);
    return oh_fail(err, OH_INVALID,
                   "it is no zip archive, or is cut short; give the file that --report wrote");
}

oh_status oh_bundle_read(oh_files *files, const char *path, oh_bundle *bundle, oh_error *err) {
    *bundle = (oh_bundle){0};
    const oh_file *file;
    OH_TRY(oh_files_get(files, path, &file, err));
    files->sealed = true;
    zip_t *archive = NULL;
    oh_status status = open_archive(file, &archive, err);
    if (status == OH_OK) status = read_members(archive, files, bundle, err);
    if (archive) zip_discard(archive);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", path);
}

oh_status oh_bundle_read_report(const oh_file *file, oh_text *report, oh_error *err) {
    zip_t *archive = NULL;
    OH_TRY(open_archive(file, &archive, err));
    const oh_status status =
        read_member(archive, "report.json", OH_MAX_REPORT_BYTES, false, report, err);
    zip_discard(archive);
    return status;
}

void oh_bundle_free(oh_bundle *bundle) {
    json_decref(bundle->manifest);
    json_decref(bundle->compared);
    free(bundle->limit.items);
    free(bundle->changes.items);
}
