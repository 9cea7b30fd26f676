/* Files to graphs, and back. A graph borrows the values of its tensors from the file, which must
 * outlive it. Messages leave it to the caller to name the file. */
#pragma once

#include "harness/base/words.h"
#include "harness/graph/config.h"
#include "harness/graph/graph.h"

typedef enum { OH_NETDEF, OH_NETDEF_TEXT, OH_ONNX, OH_YAML } oh_format;

/* Decides by the content, and names a near miss for what it is. Text is decoded into `text`. */
oh_status oh_sniff(const oh_file *file, oh_format *format, oh_text *text, oh_error *err);

/* What a net of ours carries besides its graph: see docs/formats.md. */
typedef struct {
    oh_config *config;
    oh_words options; /* defaults for the command line; the strings are in the graph's arena */
    /* A net for Caffe2 cannot hold its init net among its operators, so it may carry a NetDef with
     * the shapes. An INIT that is read later replaces it. */
    const oh_text *outline_of_init; /* for writing */
    bool init_is_outline;           /* after reading */
    bool holds_init;                /* after reading: its own first operators are its init net */
    bool is_parallel; /* after reading: its executor runs branches side by side, as `dag` does */
    bool is_only_run; /* for reading: it will not be written, so it need not keep its originals */
} oh_net_extras;

/* The binary form of a text NetDef. Close it whatever the status. */
oh_status oh_netdef_encode(const oh_text *text, oh_file *binary, oh_notes *warnings, oh_error *err);
/* Appends to the graph's init net or main net. `text`, if not NULL, is read in place of `file`. */
oh_status oh_netdef_read(oh_graph *graph, const oh_file *file, const oh_text *text, bool as_init,
                         oh_net_extras *extras, oh_notes *warnings, oh_error *err);

typedef struct {
    const char *name;
    oh_constant value;
} oh_named_tensor;
typedef OH_VECTOR(oh_named_tensor) oh_named_tensors;

/* Caffe2's TensorProtos, and one ONNX TensorProto. Names go to the graph's arena. */
oh_status oh_caffe2_tensors_read(oh_graph *graph, const oh_file *file, oh_named_tensors *tensors,
                                 oh_error *err);
oh_status oh_onnx_tensor_read(oh_graph *graph, const oh_file *file, oh_named_tensors *tensors,
                              oh_error *err);

/* External weights are looked for in `folder`; nowhere if it is NULL. Options that the model
 * records are added to `defaults`, which may be NULL. */
oh_status oh_onnx_read(oh_graph *graph, const oh_file *file, const char *folder, oh_words *defaults,
                       oh_error *err);

/* One NetDef with all that the graph holds, weights too: see redact.h. `extras` may be NULL. */
oh_status oh_netdef_write(const oh_graph *graph, const oh_net_extras *extras, bool as_text,
                          oh_text *out, oh_error *err);
