#include "ops/ops.h"

#define OH_OP(name) extern const oh_op oh_op_##name;
#include "ops/list.inc"
#undef OH_OP

static const oh_op *const built_in[] = {
#define OH_OP(name) &oh_op_##name,
#include "ops/list.inc"
#undef OH_OP
};

void oh_ops_register(oh_registry *registry) {
    for (int i = 0; i < OH_COUNT(built_in); i++) oh_registry_add(registry, built_in[i]);
}
