/* The nets that ship with ophunt. */
#pragma once

#include "harness/session/frontend.h"

extern const oh_frontend oh_bundled_frontend;

void oh_build_small_convnet(oh_graph *graph);
void oh_build_deeplab(oh_graph *graph);
void oh_build_rfcn(oh_graph *graph);
void oh_build_leaking_rfcn(oh_graph *graph);
void oh_build_ce2p(oh_graph *graph);
void oh_build_fcn(oh_graph *graph);
