/* Checks operators: against reference values, one device against another, gradients against finite
 * differences, and memory. */
#pragma once

#include "harness/format/formats.h"
#include "harness/op/registry.h"
#include "harness/run/runner.h"
#include "harness/session/files.h"

typedef struct {
    const char *name;
    oh_tensor tensor; /* on the host; without `data` only its shape is compared */
    int iteration;    /* after which it is compared */
} oh_expected;

/* A net with its inputs as feeds, and what must come out. */
typedef struct {
    oh_graph *graph;
    const oh_registry *registry;
    oh_config config;
    oh_files files;
    OH_VECTOR(oh_expected) expected;
    int iterations;
    const char *fails; /* planning must fail with a message that contains this */
    bool skip_gradient;
    bool from_onnx;
} oh_test;

/* Caffe2's net.pb, inputs.pb and outputs.pb, or ONNX's model.onnx and test_data_set_0. Free the
 * test whatever the status. */
oh_status oh_test_from_folder(oh_test *test, const oh_registry *registry, const char *folder,
                              oh_error *err);
bool oh_is_test_folder(const char *folder);
void oh_test_free(oh_test *test);

/* Runs the four checks; `gpu` may be NULL. The message says which failed, and where. Like reading a
 * test, it gives OH_UNSUPPORTED for an operator or a type that ophunt lacks. */
oh_status oh_test_run(oh_test *test, oh_device *gpu, uint64_t seed, oh_error *err);

/* Makes and runs one of an operator's own cases, several times if it has variables. */
oh_status oh_test_case(const oh_registry *registry, const oh_op *op, const oh_case *spec,
                       oh_device *gpu, uint64_t seed, oh_error *err);

/* Between the files of this folder. */
typedef struct {
    oh_workload workload;
    oh_settings settings;
    oh_trace trace;
    oh_runner *runner;
} oh_bench;

/* Runs the init net. Close the bench whatever the status. */
oh_status oh_bench_open(oh_bench *bench, oh_test *test, oh_device *device, uint64_t seed,
                        oh_error *err);
void oh_bench_close(oh_bench *bench);
/* Adds the backward pass to the test's graph, so it comes last. */
oh_status oh_check_gradient(oh_test *test, oh_device *device, uint64_t seed, oh_error *err);

/* Until it is finished, each block of the device gets guard bytes on both sides, and starts as
 * NaN. Finish the newest guard first. */
typedef struct oh_guard oh_guard;
oh_guard *oh_guard_new(oh_device *inner);
int64_t oh_guard_blocks(const oh_guard *guard);
/* Frees the guard. Fails if anything was written outside a block, or a block is still held. */
oh_status oh_guard_finish(oh_guard *guard, oh_error *err);
