/* What the libFuzzer targets share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "harness/cli/cli.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#define FUZZ_FILE "input"

/* Runs a command whose only file is FUZZ_FILE. `words` ends with NULL. */
void fuzz_command(oh_status (*run)(oh_command *), const char *const *words, const uint8_t *bytes,
                  size_t length);
/* Predicts the net as it is and with --train, if it is of this format. */
void fuzz_net(oh_format format, const uint8_t *bytes, size_t length);
