/* Every kind of input. */
#pragma once

#include "harness/session/frontend.h"

void oh_frontends_register(oh_context *context);
