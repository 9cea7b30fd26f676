/* PyTorch's memory snapshots, as recordings. docs/snapshots.md says what is read from them. */
#pragma once

#include "harness/base/file.h"
#include "harness/recording/recording.h"

/* Whether it is a pickle that starts as a snapshot does. */
bool oh_is_snapshot(const oh_file *file);
/* `recording` is empty. Free it also after a failure. */
oh_status oh_snapshot_read(const oh_file *file, oh_recording *recording, oh_error *err);
