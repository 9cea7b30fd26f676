#include "nets/frontends.h"

#include "harness/program/program.h"
#include "nets/bundled/bundled.h"
#include "nets/caffe2/caffe2.h"
#include "nets/detectron/detectron.h"
#include "nets/onnx/onnx.h"
#include "nets/programs/programs.h"
#include "nets/recorded/recorded.h"
#include "nets/single/single.h"

/* The first that recognises the input gets it. Nearly any file may be a NetDef, so that is last. */
static const oh_frontend *const frontends[] = {
    &oh_single_frontend,       &oh_bundled_frontend, &oh_cases_frontend,
    &oh_hugging_face_frontend, &oh_program_frontend, &oh_snapshot_frontend,
    &oh_recording_frontend,    &oh_onnx_frontend,    &oh_detectron_frontend,
    &oh_caffe2_frontend,
};

void oh_frontends_register(oh_context *context) {
    for (int i = 0; i < OH_COUNT(frontends); i++) oh_context_add(context, frontends[i]);
}
