#include "harness/bundle/bundle.h"
#include "harness/recording/snapshot/snapshot.h"
#include "harness/recording/stored.h"
#include "nets/recorded/recorded.h"

enum { FIRST_ONNX_IR = 3 };

typedef oh_status reader(const oh_file *file, oh_recording *recording, oh_error *err);

static oh_status open_with(reader *read, const oh_opening *opening, oh_source **source,
                           oh_error *err) {
    if (opening->request->operands.count > 1)
        return oh_fail(err, OH_INVALID,
                       "%s is a recording, which needs no other file; leave out %s", opening->name,
                       opening->request->operands.items[1]);
    oh_recording recording = {0};
    oh_status status = read(opening->file, &recording, err);
    if (status == OH_OK && !recording.device_count)
        status = oh_fail(err, OH_INVALID, "the recorded program never used a GPU");
    if (status == OH_OK)
        status = oh_recorded_open(opening, &recording, source, err);
    else
        oh_error_prefix(err, "%s", opening->name);
    oh_recording_free(&recording);
    return status;
}

static bool is_snapshot(const oh_opening *opening) {
    return opening->file && oh_is_snapshot(opening->file);
}

static oh_status open_snapshot(const oh_opening *opening, oh_source **source, oh_error *err) {
    return open_with(oh_snapshot_read, opening, source, err);
}

const oh_frontend oh_snapshot_frontend = {.recognises = is_snapshot, .open = open_snapshot};

/* It starts with its format's number and its table of strings, whose first entry is empty. An ONNX
 * model can start so too, with its IR version, which has been 3 or more since ONNX 1.0. */
static bool is_recording(const oh_opening *opening) {
    const oh_file *file = opening->file;
    if (file && opening->context->files->sealed && oh_equal(opening->name, OH_BUNDLE_RECORDING))
        return true;
    return file && file->length >= 4 && file->bytes[0] == 0x08 && file->bytes[1] < FIRST_ONNX_IR &&
           memcmp(file->bytes + 2, "\x12\x00", 2) == 0;
}

static oh_status open_recording(const oh_opening *opening, oh_source **source, oh_error *err) {
    oh_files *files = opening->context->files;
    oh_opening whole = *opening;
    whole.name = OH_BUNDLE_WHOLE_RUN;
    if (!files->sealed || oh_files_get(files, whole.name, &whole.file, err) != OH_OK)
        return open_with(oh_recording_read, opening, source, err);
    OH_TRY(open_with(oh_recording_read, &whole, source, err));
    oh_recording failed;
    const oh_status status = oh_recording_read(opening->file, &failed, err);
    if (status == OH_OK) oh_recorded_add_failed_run(*source, &failed);
    oh_recording_free(&failed);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", opening->name);
}

const oh_frontend oh_recording_frontend = {.recognises = is_recording, .open = open_recording};
