#include "harness/cli/cli.h"
#include "nets/frontends.h"
#include "ops/ops.h"

int main(int argc, char **argv) {
    oh_cli_start();
    oh_cuda_use_module(OH_CUDA_MODULE);
    oh_context context = {0};
    oh_ops_register(&context.registry);
    oh_frontends_register(&context);
    const int status = oh_cli_main(&context, argc, argv);
    oh_context_free(&context);
    return status;
}
