/* A program's recording, as a bundle holds it. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_command(oh_command_run, (const char *[]){FUZZ_FILE, "--all", NULL}, bytes, length);
    fuzz_command(oh_command_run, (const char *[]){FUZZ_FILE, "--memory", "2GiB", NULL}, bytes,
                 length);
    return 0;
}
