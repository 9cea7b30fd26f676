/* Recordings as files: protos/recording.proto. */
#pragma once

#include "harness/base/file.h"
#include "harness/recording/recording.h"

#define OH_MAX_RECORDING_BYTES OH_GIB
enum { OH_RECORDING_FORMAT = 1 };

/* Takes any bytes. A recording of a process that never used a GPU has no devices; `message` says
 * why. A device's `context` is all that the driver showed in use beside the allocator, with other
 * processes. Free the recording whatever the status. */
oh_status oh_recording_read(const oh_file *file, oh_recording *recording, oh_error *err);

/* Writes what an answer needs and nothing else: no traceback, and no folder of an absolute path. */
void oh_recording_write(const oh_recording *recording, oh_text *out);
