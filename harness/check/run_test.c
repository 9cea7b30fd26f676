#include <stdlib.h>

#include "harness/check/check.h"
#include "harness/device/devices.h"
#include "harness/op/narrow.h"
#include "harness/rewrite/rewrite.h"

/* Sums in another order differ by a share of their largest term, not of their result. */
#define RELATIVE_TOLERANCE 1e-4
#define ONNX_TOLERANCE 1e-3 /* its own tests', whose values may have four digits */
#define SHARE_OF_LARGEST 2e-5
#define HALF_TOLERANCE 1e-2

void oh_test_free(oh_test *test) {
    oh_graph_free(test->graph);
    oh_config_free(&test->config);
    oh_files_close(&test->files);
    free(test->expected.items);
}

oh_status oh_bench_open(oh_bench *bench, oh_test *test, oh_device *device, uint64_t seed,
                        oh_error *err) {
    *bench = (oh_bench){{.graph = test->graph, .config = &test->config, .batch = 1, .stride = 1},
                        oh_default_settings()};
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++) bench->settings.devices[gpu] = device;
    if (test->graph->opset != OH_CAFFE2_OPSET) bench->settings.runtime = OH_PYTORCH;
    bench->settings.cudnn = device->window_library != NULL;
    bench->settings.workspace_limit = OH_MIB;
    bench->settings.for_checks = true;
    bench->settings.seed = seed;
    bench->runner = oh_runner_new(&bench->workload, &bench->settings, &bench->trace);
    return oh_runner_start(bench->runner, err);
}

void oh_bench_close(oh_bench *bench) {
    oh_runner_free(bench->runner);
    oh_trace_free(&bench->trace);
}

/* How many tolerances apart element `i` is. */
static double excess(const oh_tensor *got, const oh_tensor *wanted, int64_t i, double largest,
                     double tolerance) {
    if (!oh_dtype_is_float(got->dtype) && !oh_dtype_is_narrow(got->dtype))
        return oh_load_int(got->data, got->dtype, i) == oh_load_int(wanted->data, got->dtype, i)
                   ? 0
                   : INFINITY;
    const double a = oh_load_any(got->data, got->dtype, i),
                 b = oh_load_any(wanted->data, wanted->dtype, i);
    if (a == b || (isnan(a) && isnan(b))) return 0;
    if (!isfinite(a) || !isfinite(b)) return INFINITY;
    const double relative = oh_dtype_bytes(got->dtype) == 2 ? HALF_TOLERANCE : tolerance;
    return fabs(a - b) / (relative * fabs(b) + SHARE_OF_LARGEST * largest + 1e-6);
}

static oh_status compare(const char *name, const oh_tensor *got, const oh_tensor *wanted,
                         double tolerance, oh_error *err) {
    if (got->dtype != wanted->dtype || !oh_shape_equal(&got->shape, &wanted->shape))
        return oh_fail(err, OH_INVALID, "%s is %s %s, but should be %s %s", name,
                       oh_dtype_name(got->dtype), oh_shape_text(&got->shape).text,
                       oh_dtype_name(wanted->dtype), oh_shape_text(&wanted->shape).text);
    const int64_t count = wanted->data && got->data ? oh_tensor_count(got) : 0;
    double largest = 0, worst = 1;
    int64_t worst_at = -1;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(oh_load_any(wanted->data, wanted->dtype, i)))
            largest = fmax(largest, fabs(oh_load_any(wanted->data, wanted->dtype, i)));
    for (int64_t i = 0; i < count; i++) {
        const double off = excess(got, wanted, i, largest, tolerance);
        if (off > worst) worst = off, worst_at = i;
    }
    if (worst_at < 0) return OH_OK;
    return oh_fail(err, OH_INVALID,
                   "%s: the worst element, %" PRId64 " of %" PRId64 ", is %.9g but should be %.9g",
                   name, worst_at, count, oh_load_any(got->data, got->dtype, worst_at),
                   oh_load_any(wanted->data, wanted->dtype, worst_at));
}

static oh_status read_named(oh_bench *bench, oh_test *test, const char *name, oh_tensor *tensor,
                            oh_error *err) {
    const int blob = oh_graph_find(test->graph, name);
    if (blob == OH_NO_BLOB) return oh_fail(err, OH_INVALID, "the net has no blob %s", name);
    return oh_runner_read(bench->runner, blob, &test->graph->arena, tensor, err);
}

/* cuDNN's LRN leaves its second output empty. */
static bool differs_with_cudnn(const oh_test *test, const char *name) {
    for (int at = 0; at < test->graph->nodes.count; at++) {
        const oh_node *node = test->graph->nodes.items[at];
        if (oh_equal(node->type, "LRN") && node->output_count == 2 &&
            oh_equal(oh_graph_name(test->graph, node->outputs[1]), name))
            return true;
    }
    return false;
}

/* `results` gets the CPU's outputs, which a GPU's are then compared with. */
static oh_status compare_outputs(oh_bench *bench, oh_test *test, int iteration, oh_tensor *results,
                                 oh_error *err) {
    const bool on_gpu = !bench->settings.devices[0]->host_memory;
    for (int i = 0; i < test->expected.count; i++) {
        const oh_expected *expected = &test->expected.items[i];
        if (expected->iteration != iteration ||
            (on_gpu && differs_with_cudnn(test, expected->name)))
            continue;
        oh_tensor got;
        OH_TRY(read_named(bench, test, expected->name, &got, err));
        oh_tensor wanted = expected->tensor;
        if (got.dtype == OH_BF16 && wanted.dtype == OH_U16)
            wanted.dtype = OH_BF16; /* NumPy has none */
        if (compare(expected->name, &got, &wanted,
                    test->from_onnx ? ONNX_TOLERANCE : RELATIVE_TOLERANCE, err) != OH_OK)
            return oh_wrap(err, OH_INVALID, "reference check on %s", on_gpu ? "cuda" : "cpu");
        if (!on_gpu) results[i] = got;
        if (on_gpu && compare(expected->name, &got, &results[i], RELATIVE_TOLERANCE, err) != OH_OK)
            return oh_wrap(err, OH_INVALID, "device check, cuda against cpu");
    }
    return OH_OK;
}

static oh_status iterate(oh_bench *bench, oh_test *test, const oh_guard *guard, oh_tensor *results,
                         oh_error *err) {
    enum {
        REPEATS = 3
    }; /* after the compared iterations; the last must take no more than the one before */
    int64_t held = 0;
    for (int iteration = 0; iteration < test->iterations + REPEATS; iteration++) {
        held = oh_guard_blocks(guard);
        OH_TRY(oh_runner_iterate(bench->runner, 1, err));
        OH_TRY(compare_outputs(bench, test, iteration, results, err));
    }
    return oh_guard_blocks(guard) <= held
               ? OH_OK
               : oh_fail(err, OH_INVALID, "memory check: each run holds more blocks");
}

static oh_status run_on(oh_test *test, oh_device *device, uint64_t seed, oh_tensor *results,
                        oh_error *err) {
    oh_guard *guard = oh_guard_new(device);
    oh_bench bench;
    oh_status status = oh_bench_open(&bench, test, device, seed, err);
    if (status == OH_OK) status = iterate(&bench, test, guard, results, err);
    oh_bench_close(&bench);
    oh_error memory;
    if (oh_guard_finish(guard, &memory) == OH_OK || status == OH_DEVICE_FAILED) return status;
    *err = memory;
    return OH_INVALID;
}

oh_status oh_test_run(oh_test *test, oh_device *gpu, uint64_t seed, oh_error *err) {
    oh_tensor *results =
        oh_arena_alloc(&test->graph->arena, (size_t)test->expected.count + 1, sizeof *results);
    oh_status status = oh_registry_bind(test->registry, test->graph, OH_KNOWN_ARGUMENTS, err);
    if (status == OH_OK) oh_assign_roles(test->graph);
    for (int i = 0; i < test->expected.count; i++) {
        const int blob = oh_graph_find(test->graph, test->expected.items[i].name);
        if (blob != OH_NO_BLOB) *OH_PUSH(test->graph->outputs) = blob;
    }
    if (status == OH_OK) status = run_on(test, oh_cpu_device(), seed, results, err);
    if (test->fails && status != OH_OK && strstr(err->text, test->fails)) return OH_OK;
    if (test->fails && status == OH_OK)
        return oh_fail(err, OH_INVALID, "it should fail with '%s'", test->fails);
    OH_TRY(status);
    if (gpu) OH_TRY(run_on(test, gpu, seed, results, err));
    return test->skip_gradient ? OH_OK
                               : oh_check_gradient(test, gpu ? gpu : oh_cpu_device(), seed, err);
}
