/* What leaves the user's machine must not say where their files are, or who they are. */
#pragma once

#include "harness/base/text.h"

/* A path within the working folder as it is; of any other, the last part. NULL gives NULL. */
const char *oh_public_path(const char *path);
/* Adds the first line of `sentence`, with every absolute path in it cut down to its last part.
 * Further lines are for quoting a program. */
void oh_text_add_public(oh_text *out, const char *sentence);
