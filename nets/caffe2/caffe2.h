#pragma once

#include "harness/session/frontend.h"

extern const oh_frontend oh_caffe2_frontend;
