#include "harness/cli/cli.h"

int main(int argc, char **argv) {
    oh_cuda_use_module(OH_CUDA_MODULE);
    return oh_cli_main(argc, argv);
}
