/* A NetDef in protobuf's text format. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_net(OH_NETDEF_TEXT, bytes, length);
    return 0;
}
