/* A binary NetDef: the wire pre-pass, the import and planning. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_net(OH_NETDEF, bytes, length);
    return 0;
}
