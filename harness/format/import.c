#include "harness/format/import.h"

#include <string.h>

#include "harness/base/limits.h"

enum { MOST_PER_NODE = 4096 }; /* inputs, outputs or arguments */

const char *oh_import_string(oh_import *im, const char *string) {
    return string && *string ? oh_arena_string(&im->graph->arena, string) : "";
}

oh_status oh_import_node(oh_import *im, const char *type, char *const *inputs, size_t input_count,
                         char *const *outputs, size_t output_count, size_t arg_count,
                         oh_node **node) {
    oh_graph *graph = im->graph;
    if (!type || !*type) return oh_fail(im->err, OH_INVALID, "it has no type");
    if (graph->node_count >= OH_MAX_OPERATORS || graph->blobs.count >= OH_MAX_BLOBS)
        return oh_fail(im->err, OH_INVALID, "a net may have at most %d operators and %d blobs",
                       OH_MAX_OPERATORS, OH_MAX_BLOBS);
    if (input_count > MOST_PER_NODE || output_count > MOST_PER_NODE || arg_count > MOST_PER_NODE)
        return oh_fail(im->err, OH_INVALID, "it has over %d inputs, outputs or arguments",
                       MOST_PER_NODE);
    oh_node *made =
        oh_graph_add_node(graph, NULL, type, NULL, (int)input_count, NULL, (int)output_count);
    for (size_t i = 0; i < input_count; i++) made->inputs[i] = oh_graph_blob(graph, inputs[i]);
    for (size_t i = 0; i < output_count; i++) made->outputs[i] = oh_graph_blob(graph, outputs[i]);
    if (arg_count) made->args = oh_arena_alloc(&graph->arena, arg_count, sizeof(oh_arg));
    *node = made;
    return OH_OK;
}

oh_status oh_import_shape(oh_import *im, const int64_t *dims, size_t rank, oh_shape *shape) {
    if (rank > OH_MAX_RANK)
        return oh_fail(im->err, OH_INVALID, "a tensor has rank %zu, but the limit is %d", rank,
                       OH_MAX_RANK);
    *shape = (oh_shape){.rank = (int)rank};
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 0) return oh_fail(im->err, OH_INVALID, "a tensor has a negative dimension");
        shape->dim[i] = dims[i];
    }
    return OH_OK;
}

oh_status oh_import_values(oh_import *im, Ophunt__Stored *const *stored, size_t count,
                           uint32_t varint_fields, oh_constant *constant) {
    for (size_t i = 0; i < count; i++) {
        if (!stored[i]->length) continue;
        if (constant->bytes)
            return oh_fail(im->err, OH_INVALID,
                           "a tensor's values are in several pieces; save the file again");
        constant->format =
            varint_fields >> stored[i]->field & 1 ? OH_STORED_VARINTS : OH_STORED_RAW;
        constant->tagged = stored[i]->tagged;
        constant->bytes = im->file->bytes + stored[i]->offset;
        constant->length = stored[i]->length;
    }
    return OH_OK;
}

static const char *copy_bytes(oh_import *im, ProtobufCBinaryData bytes) {
    return oh_arena_copy(&im->graph->arena, bytes.data, bytes.len);
}

oh_arg oh_import_plain_arg(oh_import *im, const char *name, oh_plain_value v) {
    oh_arena *arena = &im->graph->arena;
    name = oh_import_string(im, name);
    if (v.has_i) return (oh_arg){.name = name, .type = OH_ARG_INT, .i = v.i};
    if (v.has_f) return (oh_arg){.name = name, .type = OH_ARG_FLOAT, .f = v.f};
    if (v.has_s)
        return (oh_arg){
            .name = name, .type = OH_ARG_STRING, .count = (int)v.s.len, .s = copy_bytes(im, v.s)};
    if (v.n_floats)
        return (oh_arg){.name = name,
                        .type = OH_ARG_FLOATS,
                        .count = (int)v.n_floats,
                        .floats = oh_arena_copy(arena, v.floats, v.n_floats * sizeof(float))};
    if (!v.n_strings)
        return (oh_arg){.name = name,
                        .type = OH_ARG_INTS,
                        .count = (int)v.n_ints,
                        .ints = oh_arena_copy(arena, v.ints, v.n_ints * sizeof(int64_t))};
    const char **strings = oh_arena_alloc(arena, v.n_strings, sizeof *strings);
    for (size_t i = 0; i < v.n_strings; i++) strings[i] = copy_bytes(im, v.strings[i]);
    return (oh_arg){
        .name = name, .type = OH_ARG_STRINGS, .count = (int)v.n_strings, .strings = strings};
}
