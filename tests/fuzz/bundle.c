/* A report bundle, or a run's JSON. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_command(oh_command_replay, (const char *[]){FUZZ_FILE, NULL}, bytes, length);
    fuzz_command(oh_command_diff, (const char *[]){FUZZ_FILE, FUZZ_FILE, NULL}, bytes, length);
    return 0;
}
