/* What the NetDef and ONNX readers share. */
#pragma once

#include "harness/graph/args.h"
#include "stored.pb-c.h"

typedef struct {
    oh_graph *graph;
    const oh_file *file;
    oh_error *err;
} oh_import;

/* A copy in the graph's arena; "" for NULL. */
const char *oh_import_string(oh_import *im, const char *string);
/* A node that is in no list yet, with room for `arg_count` arguments. */
oh_status oh_import_node(oh_import *im, const char *type, char *const *inputs, size_t input_count,
                         char *const *outputs, size_t output_count, size_t arg_count,
                         oh_node **node);
oh_status oh_import_shape(oh_import *im, const int64_t *dims, size_t rank, oh_shape *shape);
/* Points `constant` at its values in the file. `varint_fields` has a bit for each field number
 * that holds varints. */
oh_status oh_import_values(oh_import *im, Ophunt__Stored *const *stored, size_t count,
                           uint32_t varint_fields, oh_constant *constant);

/* The members that Argument and AttributeProto have alike. */
typedef struct {
    bool has_i, has_f, has_s;
    int64_t i;
    float f;
    ProtobufCBinaryData s, *strings;
    float *floats;
    int64_t *ints;
    size_t n_floats, n_ints, n_strings;
} oh_plain_value;

#define OH_PLAIN_VALUE(from)                                                                       \
    ((oh_plain_value){.has_i = (from)->has_i,                                                      \
                      .has_f = (from)->has_f,                                                      \
                      .has_s = (from)->has_s,                                                      \
                      .i = (from)->i,                                                              \
                      .f = (from)->f,                                                              \
                      .s = (from)->s,                                                              \
                      .strings = (from)->strings,                                                  \
                      .floats = (from)->floats,                                                    \
                      .ints = (from)->ints,                                                        \
                      .n_floats = (from)->n_floats,                                                \
                      .n_ints = (from)->n_ints,                                                    \
                      .n_strings = (from)->n_strings})

/* With no value at all, it is an empty list of integers. */
oh_arg oh_import_plain_arg(oh_import *im, const char *name, oh_plain_value value);
