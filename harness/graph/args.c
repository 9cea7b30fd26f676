#include "harness/graph/args.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/text.h"

const oh_arg *oh_node_arg(const oh_node *node, const char *name) {
    for (int i = 0; i < node->arg_count; i++)
        if (oh_equal(node->args[i].name, name)) return &node->args[i];
    return NULL;
}

int64_t oh_node_int(const oh_node *node, const char *name, int64_t fallback) {
    const oh_arg *arg = oh_node_arg(node, name);
    if (arg && arg->type == OH_ARG_FLOAT) return oh_size_from_double(arg->f);
    return arg && arg->type == OH_ARG_INT ? arg->i : fallback;
}

float oh_node_float(const oh_node *node, const char *name, float fallback) {
    const oh_arg *arg = oh_node_arg(node, name);
    if (arg && arg->type == OH_ARG_INT) return (float)arg->i;
    return arg && arg->type == OH_ARG_FLOAT ? arg->f : fallback;
}

const char *oh_node_string(const oh_node *node, const char *name, const char *fallback) {
    const oh_arg *arg = oh_node_arg(node, name);
    return arg && arg->type == OH_ARG_STRING ? arg->s : fallback;
}

int oh_node_ints(const oh_node *node, const char *name, const int64_t **items) {
    const oh_arg *arg = oh_node_arg(node, name);
    if (!arg || arg->type != OH_ARG_INTS) return -1;
    *items = arg->ints;
    return arg->count;
}

int oh_node_floats(const oh_node *node, const char *name, const float **items) {
    const oh_arg *arg = oh_node_arg(node, name);
    if (!arg || arg->type != OH_ARG_FLOATS) return -1;
    *items = arg->floats;
    return arg->count;
}

static oh_constant list_constant(oh_dtype dtype, const void *items, int count) {
    return (oh_constant){.dtype = dtype,
                         .shape = OH_SHAPE(count),
                         .format = OH_STORED_RAW,
                         .bytes = items,
                         .length = count * oh_dtype_bytes(dtype)};
}

bool oh_node_constant(const oh_node *node, const char *name, oh_constant *constant) {
    const oh_arg *arg = oh_node_arg(node, name);
    if (!arg) return false;
    switch (arg->type) {
    case OH_ARG_TENSOR: *constant = *arg->tensor; return true;
    case OH_ARG_INTS: *constant = list_constant(OH_I64, arg->ints, arg->count); return true;
    case OH_ARG_FLOATS: *constant = list_constant(OH_F32, arg->floats, arg->count); return true;
    case OH_ARG_STRING: *constant = list_constant(OH_U8, arg->s, arg->count); return true;
    default: return false;
    }
}

/* Always makes a new array, because clones and gradient nodes share the old one. */
void oh_node_set(oh_graph *graph, oh_node *node, oh_arg arg) {
    oh_arg *args = oh_arena_alloc(&graph->arena, (size_t)node->arg_count + 1, sizeof *args);
    int count = 0;
    for (int i = 0; i < node->arg_count; i++)
        if (!oh_equal(node->args[i].name, arg.name)) args[count++] = node->args[i];
    args[count++] = arg;
    node->args = args;
    node->arg_count = count;
}

void oh_node_set_int(oh_graph *graph, oh_node *node, const char *name, int64_t value) {
    oh_node_set(graph, node, (oh_arg){.name = name, .type = OH_ARG_INT, .i = value});
}

void oh_node_set_float(oh_graph *graph, oh_node *node, const char *name, float value) {
    oh_node_set(graph, node, (oh_arg){.name = name, .type = OH_ARG_FLOAT, .f = value});
}

void oh_node_set_ints(oh_graph *graph, oh_node *node, const char *name, const int64_t *items,
                      int count) {
    const int64_t *copy = oh_arena_copy(&graph->arena, items, (size_t)count * sizeof *items);
    oh_node_set(graph, node,
                (oh_arg){.name = name, .type = OH_ARG_INTS, .count = count, .ints = copy});
}

static oh_arg parse_list(oh_arena *arena, const char *name, char *at) {
    const bool real = strpbrk(at, ".e") != NULL;
    int64_t *ints = oh_arena_alloc(arena, strlen(at), sizeof *ints);
    float *floats = oh_arena_alloc(arena, real ? strlen(at) : 0, sizeof *floats);
    int count = 0;
    for (; (*at == '[' || *at == ',') && at[1] != ']'; count++) {
        if (real)
            floats[count] = strtof(at + 1, &at);
        else
            ints[count] = strtoll(at + 1, &at, 10);
    }
    return real ? (oh_arg){.name = name, .type = OH_ARG_FLOATS, .count = count, .floats = floats}
                : (oh_arg){.name = name, .type = OH_ARG_INTS, .count = count, .ints = ints};
}

static oh_arg parse_value(oh_arena *arena, const char *name, char *value) {
    if (*value == '[') return parse_list(arena, name, value);
    char *end;
    const int64_t integer = strtoll(value, &end, 10);
    if (*value && !*end) return (oh_arg){.name = name, .type = OH_ARG_INT, .i = integer};
    const float real = strtof(value, &end);
    if (*value && !*end) return (oh_arg){.name = name, .type = OH_ARG_FLOAT, .f = real};
    return (oh_arg){.name = name, .type = OH_ARG_STRING, .count = (int)strlen(value), .s = value};
}

void oh_node_setf(oh_graph *graph, oh_node *node, const char *format, ...) {
    char line[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    char *rest;
    for (char *name = strtok_r(oh_arena_string(&graph->arena, line), " ", &rest); name;
         name = strtok_r(NULL, " ", &rest)) {
        char *value = name + strcspn(name, "=");
        if (*value) *value++ = '\0';
        oh_node_set(graph, node, parse_value(&graph->arena, name, value));
    }
}
