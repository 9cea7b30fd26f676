/* A program's words and environment for one launch. Results are in the launch's arena. */
#pragma once

#include "harness/program/launch.h"

/* Whether a word of the command holds {name}. */
bool oh_command_has_dim(const oh_program *program, const char *name);
/* What --dim, or --batch for "batch", gives it; 0 if neither does. */
int64_t oh_command_given_dim(const oh_program *program, const char *name);
/* Each option must have its {NAME}, and each {NAME} but `searched` its option. */
oh_status oh_command_check_dims(const oh_program *program, const char *searched, oh_error *err);
char **oh_command_arguments(oh_launch *launch);

/* environment.c. What is particular to a launch: "NAME=value", or "NAME" to unset it. The caller
 * frees the items. */
oh_words oh_launch_settings(oh_launch *launch);
/* ophunt's own environment, with what all such launches need, and then the settings. */
char **oh_launch_environment(oh_launch *launch, const oh_words *settings);
