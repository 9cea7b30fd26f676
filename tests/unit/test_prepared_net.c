/* A net with its derived backward pass and update, written and read back, needs the same. */
#include "harness/net/job.h"
#include "nets/frontends.h"
#include "ops/ops.h"
#include "tests/unit/unit.h"

static void check_read_back(void **state) {
    const char *const *words = *state;
    int count = 0;
    while (words[count]) count++;
    oh_files files = {0};
    oh_context context = {.files = &files};
    oh_ops_register(&context.registry);
    oh_frontends_register(&context);
    oh_request request;
    oh_source *source;
    oh_error err;
    assert_int_equal(oh_request_parse(words, count, &request, &err), OH_OK);
    assert_int_equal(oh_source_open(&context, &request, OH_TO_RUN, &source, &err), OH_OK);
    const oh_job *job = oh_job_of(source);

    oh_text wire = {0};
    assert_int_equal(oh_netdef_write(job->graph, NULL, false, &wire, &err), OH_OK);
    oh_workload again = job->workload;
    again.graph = oh_graph_new();
    const oh_file file = {(uint8_t *)wire.bytes, wire.length};
    assert_int_equal(oh_netdef_read(again.graph, &file, NULL, false, NULL, NULL, &err), OH_OK);
    assert_int_equal(oh_registry_bind(&context.registry, again.graph, OH_KNOWN_ARGUMENTS, &err),
                     OH_OK);
    oh_assign_roles(again.graph);

    oh_settings settings = source->settings;
    settings.details = true;
    settings.scale_low = settings.scale_high = 1;
    oh_trace first, second;
    assert_int_equal(oh_run(&job->workload, &settings, &first, &err), OH_OK);
    assert_int_equal(oh_run(&again, &settings, &second, &err), OH_OK);
    assert_int_equal(second.rows.count, first.rows.count);
    for (int i = 0; i < first.rows.count; i++)
        assert_memory_equal(&second.rows.items[i].usage, &first.rows.items[i].usage,
                            sizeof(oh_usage));

    oh_trace_free(&first);
    oh_trace_free(&second);
    oh_graph_free(again.graph);
    oh_text_free(&wire);
    oh_source_close(source);
    oh_request_free(&request);
    oh_context_free(&context);
    oh_files_close(&files);
}

#define NET(first, ...)                                                                            \
    {                                                                                              \
        .name = (first), .test_func = check_read_back, .initial_state = (const char *[]) {         \
            first, __VA_ARGS__, NULL                                                               \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        NET("small-convnet", "--train", "--memonger", "--gpus", "2"),
        NET("cbnet-dual-x152", "--free-dead"),
        NET("ce2p", "--gpus", "2"),
        NET("rfcn-leak", "--iters", "3"),
        NET("tests/reference/pytorch/onnx/resnet50.onnx", "--train", "--optimizer", "adam",
            "--input", "2x3x224x224"),
        NET("tests/reference/pytorch/onnx/vit_b_16.onnx", "--train", "--input", "2x3x224x224"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
