/* The built-in operators. Each family lists its own in ops/<family>/list.inc. */
#pragma once

#include "harness/op/registry.h"

void oh_ops_register(oh_registry *registry);
