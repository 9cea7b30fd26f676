/* A pasted log. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_command(oh_command_explain, (const char *[]){FUZZ_FILE, NULL}, bytes, length);
    return 0;
}
