#include "harness/base/decode.h"
#include "harness/base/limits.h"
#include "harness/bundle/bundle.h"
#include "harness/diff/diff.h"

#define HOW_TO_MAKE_ONE "give what a run wrote with --format json or --report"

const char *oh_field_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

int64_t oh_field_bytes(const json_t *object, const char *key) {
    return oh_max(0, json_integer_value(json_object_get(object, key)));
}

static oh_status read_text(const oh_file *file, oh_text *text, oh_error *err) {
    if (oh_is_bundle(file)) return oh_bundle_read_report(file, text, err);
    if (!file->length) return oh_fail(err, OH_INVALID, "it is empty; " HOW_TO_MAKE_ONE);
    if (!oh_looks_like_text(file->bytes, file->length))
        return oh_fail(err, OH_INVALID, "it is neither JSON nor a bundle; " HOW_TO_MAKE_ONE);
    if (file->length > OH_MAX_REPORT_BYTES)
        return oh_fail(err, OH_INVALID, "a report has at most %s",
                       oh_size_text(OH_MAX_REPORT_BYTES).text);
    oh_decode_text(file->bytes, file->length, text);
    oh_keep_fenced(text);
    return OH_OK;
}

/* Jansson takes up to 300 bytes for a value, so they are counted first. */
static oh_status parse(const oh_text *text, json_t **json, oh_error *err) {
    const char *string = oh_text_string(text);
    int64_t values = 0;
    for (const char *at = string; *at; at++) values += *at == ',' || *at == '[' || *at == '{';
    if (values > OH_MAX_REPORT_VALUES)
        return oh_fail(err, OH_INVALID, "a report has at most %s values",
                       oh_grouped_text(OH_MAX_REPORT_VALUES).text);
    json_error_t problem;
    *json = json_loads(string, 0, &problem);
    if (*json) return OH_OK;
    return oh_fail(err, OH_INVALID, "line %d is not JSON (%s); " HOW_TO_MAKE_ONE, problem.line,
                   problem.text);
}

static oh_status find_run(json_t *json, json_t **run, oh_error *err) {
    const json_int_t schema = json_integer_value(json_object_get(json, "schema"));
    if (schema > 1)
        return oh_fail(err, OH_INVALID,
                       "it has schema %lld, and this ophunt reads schema 1; upgrade ophunt",
                       schema);
    json_t *explained = json_object_get(json, "run");
    json_t *found = json_is_object(explained) ? explained : json;
    const json_t *peak = json_object_get(json_object_get(found, "peak"), "device_bytes");
    if (!json_is_integer(peak) || json_integer_value(peak) < 0)
        return oh_fail(err, OH_INVALID,
                       "it has no peak.device_bytes that is a whole number; " HOW_TO_MAKE_ONE);
    *run = json_incref(found);
    return OH_OK;
}

oh_status oh_diff_read(const oh_file *file, json_t **run, oh_error *err) {
    oh_text text = {0};
    json_t *json = NULL;
    oh_status status = read_text(file, &text, err);
    if (status == OH_OK) status = parse(&text, &json, err);
    if (status == OH_OK) status = find_run(json, run, err);
    json_decref(json);
    oh_text_free(&text);
    return status;
}
