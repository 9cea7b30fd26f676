/* Operators of your own for ophunt. Build a shared library that defines `ophunt_plugin_table`, and
 * name it with --plugin. It needs no library of ophunt's. The manual's page on operators has an
 * example. */
#ifndef OPHUNT_PLUGIN_H
#define OPHUNT_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPHUNT_PLUGIN_VERSION 1
#define OPHUNT_MAX_RANK 8
#define OPHUNT_MAX_CASE_TENSORS 8

/* By ONNX's numbers, as are the types that have no name here. */
enum { OPHUNT_ABSENT = 0, OPHUNT_FLOAT32 = 1, OPHUNT_INT32 = 6, OPHUNT_INT64 = 7 };

typedef struct {
    int32_t type, rank;
    int64_t dim[OPHUNT_MAX_RANK];
    int64_t count; /* of elements */
    void *data;    /* in `run`: contiguous, and on the host even with --gpu; NULL if empty */
} ophunt_tensor;

/* One operator at one place in a net. It lasts until `plan` or `run` returns. */
typedef struct ophunt_call ophunt_call;

/* Later versions only add to its end. */
typedef struct {
    /* Of type OPHUNT_ABSENT where the net gives or wants none. */
    ophunt_tensor (*input)(const ophunt_call *call, int index);
    ophunt_tensor (*output)(const ophunt_call *call, int index);

    int64_t (*int_argument)(const ophunt_call *call, const char *name, int64_t fallback);
    float (*float_argument)(const ophunt_call *call, const char *name, float fallback);
    const char *(*string_argument)(const ophunt_call *call, const char *name, const char *fallback);

    /* For `plan`; they return what it should. An output takes the type, rank and dims of `like`. */
    int (*plan_output)(ophunt_call *call, int index, const ophunt_tensor *like);
    /* GPU memory that your real kernel takes besides its outputs. */
    int (*plan_scratch)(ophunt_call *call, int64_t bytes);

    /* Gives the user the reason, and returns what `plan` or `run` should. */
    int (*fail)(ophunt_call *call, const char *reason);
} ophunt_api;

/* A check for `ophunt test`. A tensor is "2x3", "2:int32 = 0 1" or "2x3 ~ 1 2": an input without
 * values is random, between the bounds if there are any, and of such an output only the shape is
 * compared. */
typedef struct {
    const char *name;
    const char *arguments; /* "alpha=0.5 axis=1"; or NULL */
    const char *inputs[OPHUNT_MAX_CASE_TENSORS], *outputs[OPHUNT_MAX_CASE_TENSORS];
} ophunt_case;

typedef struct {
    const char *name; /* as nets have it; in ONNX, after its domain and a dot */
    const char *doc;
    int32_t min_inputs, max_inputs, min_outputs, max_outputs;
    const char *arguments; /* the names that it takes, space-separated; or NULL */
    const char *in_place;  /* the input:output pairs that may be one tensor, as "0:0"; or NULL */

    /* Both return 0, or what `fail` gave them. Without `run`, it can only be predicted. */
    int (*plan)(const ophunt_api *api, ophunt_call *call);
    int (*run)(const ophunt_api *api, ophunt_call *call);

    /* The operator of the backward pass, as "SwishGradient(I0 G0) -> D0". I<n> is an input, S<n>
     * its shape alone, O<n> an output, G<n> an output's gradient and D<n> an input's. What it reads
     * is kept until then. "": no gradient flows through it. NULL: training through it is an error.
     */
    const char *gradient;

    const ophunt_case *cases;
    int32_t case_count;
} ophunt_operator;

typedef struct {
    int32_t version; /* OPHUNT_PLUGIN_VERSION */
    int32_t operator_count;
    const ophunt_operator *operators;
} ophunt_plugin;

extern __attribute__((visibility("default"))) const ophunt_plugin ophunt_plugin_table;

#ifdef __cplusplus
}
#endif

#endif
