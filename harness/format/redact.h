/* Takes out of a graph what its owner may not want to share. */
#pragma once

#include "harness/graph/graph.h"

/* Removes weights, arguments that may hold a path, and every field of the file that the graph does
 * not model: Caffe2 keeps stack traces and host names in those. No prediction changes. */
void oh_redact(oh_graph *graph);
