/* Detectron: its configs as a kind of input, and the rules for its nets wherever they come from. */
#pragma once

#include "harness/net/job.h"

extern const oh_frontend oh_detectron_frontend;
extern const oh_net_rules oh_detectron_rules;

/* from_config.c: applies the net's own --set options and then the user's, and checks the config. */
oh_status oh_detectron_finish_config(oh_job *job, oh_error *err);
/* Finishes the job's config, and builds its graph from that. */
oh_status oh_detectron_load(oh_job *job, oh_error *err);

/* advice.c: see oh_net_rules. */
void oh_detectron_suggest(const oh_job *job, oh_changes *changes);
void oh_detectron_doubt(const oh_job *job, oh_doubts *doubts);
bool oh_detectron_assumes_one_orientation(const oh_job *job);
const char *oh_detectron_describe_batch(const oh_job *job, int64_t batch, oh_arena *arena);
const char *oh_detectron_describe_scale(const oh_job *job, double scale, oh_arena *arena);
void oh_detectron_list_widths(const oh_job *job, oh_input_sizes *sizes, oh_arena *arena);
