/* The modules of a PyTorch model, as far as node names show them: "/layer1/layer1.0/conv1/Conv". */
#pragma once

#include "harness/graph/values.h"
#include "harness/shrink/measure.h"

/* One call of a module. */
typedef struct {
    const char *path; /* "/layer1/layer1.0/" */
    int first, last;  /* positions */
    int module;       /* the first call with that path */
    int64_t
        saved_bytes; /* that only its own gradients read, so that a checkpoint would drop them */
    double multiply_adds;
} oh_module_call;

typedef OH_VECTOR(oh_module_call) oh_module_calls;

/* Those that are nested `depth` deep, from 1, and save something; in their order. */
oh_module_calls oh_find_module_calls(const oh_graph *graph, const oh_values *values,
                                     const oh_measures *measures, int depth, oh_arena *arena);
/* A constant between two of a module's nodes is not one of them. */
bool oh_call_has(const oh_module_call *call, const oh_node *node);
/* Whether their paths differ only in numbers. */
bool oh_calls_are_alike(const oh_module_call *a, const oh_module_call *b);
/* As Python spells it: "layer1.0". */
void oh_module_name(const oh_module_call *call, oh_text *name);
