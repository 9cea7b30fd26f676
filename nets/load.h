/* What the front ends of nets share. */
#pragma once

#include "harness/net/job.h"

/* For all but a NetDef: fails if the user gave an INIT or a --config. */
oh_status oh_refuse_companions(const oh_job *job, oh_error *err);
/* beside.c: turns input.txt and value_info.json into default options. */
oh_status oh_read_shapes_beside(oh_job *job, oh_error *err);
/* Prepares the job by the rules of its graph's family, which the file's format does not decide: a
 * NetDef may hold Detectron's net, or an ONNX model that ophunt saved. */
oh_status oh_finish_loading(oh_job *job, oh_error *err);
