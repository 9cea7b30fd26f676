/* Caffe2's step workspaces. Each step of a RecurrentNetwork has blobs and operators of its own,
 * which its gradient finds again; other blobs are shared by all steps, and hidden from the net
 * outside. The runner has one slot for each name, so a workspace's slots are swapped in and out. */
#pragma once

#include "harness/run/state.h"

typedef struct oh_step_memory oh_step_memory;

/* That of the step_workspaces blob `handle`. NULL if there is none and `create` is false. */
oh_step_memory *oh_step_memory_of(oh_runner *r, int handle, bool create);
/* Each does nothing for a blob that is already placed. Not between entering and leaving. */
void oh_step_memory_share(oh_step_memory *m, int blob);
/* Places what the net writes, but for blobs that the net outside has. */
void oh_step_memory_place_outputs(oh_runner *r, oh_step_memory *m, const oh_subnet *net,
                                  bool each_step);

/* Enters the workspace that all steps share, or leaves it again. */
void oh_step_memory_swap_shared(oh_runner *r, oh_step_memory *m);
/* The same for one step's workspace, and the buffers of `net`'s operators in it. */
void oh_step_memory_swap_step(oh_runner *r, oh_step_memory *m, int step, const oh_subnet *net,
                              bool backward);
