/* The ONNX import, with planning and the rewrites for PyTorch. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_net(OH_ONNX, bytes, length);
    return 0;
}
