#include <jansson.h>

#include "harness/base/decode.h"
#include "harness/base/limits.h"
#include "nets/load.h"

/* Shapes of blobs that the net lacks are another net's. */
static void add_input(oh_job *job, const char *path, const char *name, const char *shape) {
    if (oh_graph_find(job->graph, name) == OH_NO_BLOB) return;
    *OH_PUSH(job->extras.options) = "--input";
    *OH_PUSH(job->extras.options) = oh_arena_printf(&job->graph->arena, "%s=%s", name, shape);
    oh_notes_add(&job->source.used, "%s", path);
}

/* One NAME=SHAPE on each line. */
static oh_status read_lines(oh_job *job, const char *path, char *text, oh_error *err) {
    char *rest;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        line[strcspn(line, "#")] = 0;
        line += strspn(line, " \t");
        char *shape = strchr(line, '=');
        if (!shape) continue;
        shape++;
        for (char *end = shape + strlen(shape); end > shape && strchr(" \t", end[-1]); end--)
            end[-1] = 0;
        line[strcspn(line, " \t=")] = 0;
        oh_shape parsed;
        oh_dtype dtype;
        if (oh_graph_find(job->graph, line) != OH_NO_BLOB)
            OH_TRY(oh_shape_parse(shape, &parsed, &dtype, err));
        add_input(job, path, line, shape);
    }
    return OH_OK;
}

/* The model zoo's {"data": [1, [1, 3, 224, 224]]}: a type by ONNX's number, and a shape. */
static oh_status read_value_info(oh_job *job, const char *path, char *text, oh_error *err) {
    json_error_t problem;
    json_t *root = json_loads(text, 0, &problem), *entry;
    if (!root) return oh_fail(err, OH_INVALID, "line %d: %s", problem.line, problem.text);
    const char *name;
    oh_status status = OH_OK;
    json_object_foreach(root, name, entry) {
        const json_t *dims = json_array_get(entry, 1);
        const oh_dtype dtype = oh_dtype_from_onnx(json_integer_value(json_array_get(entry, 0)));
        oh_shape shape = {.rank = (int)oh_min((int64_t)json_array_size(dims), OH_MAX_RANK)};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dim[axis] = json_integer_value(json_array_get(dims, (size_t)axis));
        if (dtype == OH_UNSET || oh_shape_count(&shape) < 1 || !shape.rank)
            status = oh_fail(err, OH_INVALID, "'%s' must be [type, [dimensions]]", name);
        add_input(job, path, name,
                  oh_arena_printf(&job->graph->arena, "%s:%s", oh_shape_text(&shape).text,
                                  oh_dtype_name(dtype)));
    }
    json_decref(root);
    return status;
}

oh_status oh_read_shapes_beside(oh_job *job, oh_error *err) {
    const char *path =
        oh_files_beside(job->source.context->files, job->source.name, "input.txt value_info.json");
    if (!path) return OH_OK;
    const oh_file *file;
    OH_TRY(oh_files_get(job->source.context->files, path, &file, err));
    if (file->length > OH_MAX_CONFIG_BYTES) return OH_OK; /* someone's data, not shapes */
    oh_text text = {0};
    oh_decode_text(file->bytes, file->length, &text);
    oh_keep_fenced(&text);
    const oh_status status =
        (oh_ends_with(path, ".json") ? read_value_info : read_lines)(job, path, text.bytes, err);
    oh_text_free(&text);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", path);
}
