/* Only three members are read, by their names, into memory, and up to a fixed size. */
#include <stdlib.h>
#include <zip.h>

#include "harness/base/limits.h"
#include "harness/bundle/bundle.h"

#define MOST_MANIFEST_BYTES (64 * OH_KIB)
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

static oh_status read_members(zip_t *archive, oh_files *files, oh_bundle *bundle, oh_error *err) {
    OH_TRY(read_json(archive, "manifest.json", MOST_MANIFEST_BYTES, NULL, &bundle->manifest, err));
    const json_int_t format = json_integer_value(json_object_get(bundle->manifest, "format"));
    if (format < 1 || format > OH_BUNDLE_FORMAT)
        return oh_fail(err, OH_INVALID,
                       "it has format %lld, and this ophunt reads formats 1 to %d; upgrade ophunt",
                       format, OH_BUNDLE_FORMAT);
    const json_t *words = json_object_get(bundle->manifest, "limit");
    for (size_t i = 0; i < json_array_size(words); i++)
        if (json_is_string(json_array_get(words, i)))
            *OH_PUSH(bundle->limit) = json_string_value(json_array_get(words, i));
    /* The long lists come last, and a replay does not compare them. */
    OH_TRY(read_json(archive, "report.json", MOST_SUMMARY_BYTES, ", \"iterations\": [",
                     &bundle->report, err));
    oh_text net = {0};
    const oh_status status =
        read_member(archive, OH_BUNDLE_NET, OH_MAX_STRUCTURE_BYTES, false, &net, err);
    oh_files_add(files, OH_BUNDLE_NET, (oh_file){(uint8_t *)net.bytes, net.length});
    return status;
}

oh_status oh_bundle_read(oh_files *files, const char *path, oh_bundle *bundle, oh_error *err) {
    *bundle = (oh_bundle){0};
    const oh_file *file;
    OH_TRY(oh_files_get(files, path, &file, err));
    files->sealed = true;
    if (file->length > OH_MAX_STRUCTURE_BYTES)
        return oh_fail(err, OH_INVALID, "%s: a bundle has at most %s", path,
                       oh_size_text(OH_MAX_STRUCTURE_BYTES).text);
    zip_source_t *source = zip_source_buffer_create(file->bytes, file->length, 0, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (!archive) {
        zip_source_free(source);
        return oh_fail(
            err, OH_INVALID,
            "%s: it is no zip archive, or is cut short; give the file that --report wrote", path);
    }
    const oh_status status = read_members(archive, files, bundle, err);
    zip_discard(archive);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", path);
}

void oh_bundle_free(oh_bundle *bundle) {
    json_decref(bundle->manifest);
    json_decref(bundle->report);
    free(bundle->limit.items);
}
