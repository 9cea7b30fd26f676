/* A memory snapshot: as it is, as a page, and on another card with another allocator. */
#include "tests/fuzz/fuzz.h"

#include "harness/recording/snapshot/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (!oh_is_snapshot(&(oh_file){.bytes = (uint8_t *)bytes, .length = length})) return 0;
    fuzz_command(oh_command_run, (const char *[]){FUZZ_FILE, "--format", "html", NULL}, bytes,
                 length);
    fuzz_command(oh_command_run, (const char *[]){FUZZ_FILE, "--memory", "1GiB", NULL}, bytes,
                 length);
    fuzz_command(oh_command_run, (const char *[]){FUZZ_FILE, "--with", "expandable-segments", NULL},
                 bytes, length);
    return 0;
}
