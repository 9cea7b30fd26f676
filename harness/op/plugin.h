/* Operators from shared libraries, behind the installed header <ophunt/plugin.h>. */
#pragma once

#include "harness/op/registry.h"

/* Zeroed is empty. */
typedef struct {
    oh_arena arena;
    OH_VECTOR(void *) libraries;
} oh_plugins;

/* This runs the library's code, so the path must come from the user and never from a file. */
oh_status oh_plugins_load(oh_plugins *plugins, const char *path, oh_registry *registry,
                          oh_error *err);
/* After the last use of the registry. */
void oh_plugins_close(oh_plugins *plugins);

/* plugin_call.c: an oh_op whose plan and run are a plug-in's. */
typedef struct {
    oh_op op;
    const void *definition; /* an ophunt_operator */
} oh_plugin_op;

oh_status oh_plugin_plan(oh_call *c);
void oh_plugin_run(oh_call *c);
