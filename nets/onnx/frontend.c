#include "nets/load.h"
#include "nets/onnx/onnx.h"

static bool recognises(const oh_opening *opening) {
    return opening->has_format && opening->format == OH_ONNX;
}

static oh_status open_model(const oh_opening *opening, oh_source **source, oh_error *err) {
    oh_job *job = oh_job_new(opening);
    *source = &job->source;
    oh_files *files = opening->context->files;
    const char *folder = files->sealed ? NULL : oh_files_sibling(files, opening->name, "");
    const oh_status status =
        oh_onnx_read(job->graph, opening->file, folder, &job->extras.options, err);
    if (status != OH_OK) return oh_wrap(err, status, "%s", opening->name);
    OH_TRY(oh_refuse_companions(job, err));
    OH_TRY(oh_read_shapes_beside(job, err));
    OH_TRY(oh_finish_loading(job, err));
    if (job->derives_training)
        job->source.remark = "an export leaves out the training loop; your program gives the exact "
                             "answer: ophunt -- python train.py";
    return OH_OK;
}

const oh_frontend oh_onnx_frontend = {.recognises = recognises, .open = open_model};
