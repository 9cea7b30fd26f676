/* A Detectron config, and the nets that are built from it. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_net(OH_YAML, bytes, length);
    return 0;
}
