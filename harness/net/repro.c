/* The failing operator, fills for its inputs, and ballast for everything else that was held. Each
 * candidate is written, read back and run, so the file is known to fail as it should. */
#include <stdlib.h>

#include "harness/base/bisect.h"
#include "harness/format/redact.h"
#include "harness/net/job.h"
#include "harness/op/element.h"
#include "harness/report/document.h"
#include "harness/search/answer.h"

enum { GRAIN = 512, MOST_REQUESTS = 24 };
#define PAGE (2 * OH_MIB)

typedef struct {
    const oh_job *job;
    const oh_answer *answer;
    const oh_failure *failure;
    const oh_failed_call *call; /* NULL at an input */
    bool as_fill;               /* the operator cannot run alone, so a fill asks for its memory */
} reducer;

static void add_filled(oh_graph *graph, const char *name, const oh_tensor *tensor, int gpu,
                       bool is_weight) {
    if (oh_graph_feed(graph, oh_graph_blob(graph, name))) return;
    oh_feed *feed = oh_graph_add_feed(graph, oh_graph_blob(graph, name));
    *feed =
        (oh_feed){feed->blob, {tensor->dtype, tensor->shape}, .gpu = gpu, .is_weight = is_weight};
    if (!tensor->known) return;
    feed->value.format = OH_STORED_RAW;
    feed->value.bytes = tensor->known;
    feed->value.length = oh_tensor_bytes(tensor);
}

/* For Caffe2's own kernels, which read sizes on the host and take zeros as boxes, labels and
 * indices, where random values would lead them out of bounds. */
static void add_caffe2_fill(oh_graph *graph, const oh_node *reader, int blob,
                            const oh_tensor *tensor) {
    for (int at = 0; at < graph->init.count; at++)
        if (graph->init.items[at]->outputs[0] == blob) return;
    const bool sizes = tensor->dtype == OH_I32 || tensor->dtype == OH_I64;
    const bool scales =
        tensor->dtype == OH_F32 && tensor->shape.rank == 1 &&
        (oh_starts_with(reader->type, "Resize") || oh_starts_with(reader->type, "Upsample"));
    const bool given = tensor->known && (sizes || scales);
    const char *type = !given                    ? "ConstantFill"
                       : scales                  ? "GivenTensorFill"
                       : tensor->dtype == OH_I32 ? "GivenTensorIntFill"
                                                 : "GivenTensorInt64Fill";
    oh_node *fill = oh_graph_add_node(graph, &graph->init, type, OH_NO_IDS, OH_IDS(blob));
    oh_node_set_ints(graph, fill, "shape", tensor->shape.dim, tensor->shape.rank);
    const int count = (int)oh_tensor_count(tensor);
    if (!given) {
        oh_node_set_int(graph, fill, "dtype", oh_dtype_to_caffe2(tensor->dtype));
    } else if (scales) {
        oh_node_set(
            graph, fill,
            (oh_arg){
                .name = "values", .type = OH_ARG_FLOATS, .count = count, .floats = tensor->known});
    } else {
        int64_t values[OH_MAX_KNOWN];
        for (int i = 0; i < count; i++) values[i] = oh_load_int(tensor->known, tensor->dtype, i);
        oh_node_set_ints(graph, fill, "values", values, count);
        fill->gpu = OH_HOST;
    }
}

/* Whole pages, and the rest in blocks small enough to share one. */
static void add_ballast(oh_graph *graph, int64_t bytes) {
    const int64_t parts[] = {bytes / PAGE * PAGE, oh_min(bytes % PAGE, OH_MIB),
                             bytes % PAGE - oh_min(bytes % PAGE, OH_MIB)};
    for (int i = 0; i < OH_COUNT(parts); i++)
        if (parts[i])
            add_filled(
                graph, oh_arena_printf(&graph->arena, "ballast_%d", i),
                &(oh_tensor){OH_F32, OH_SHAPE(parts[i] / GRAIN, GRAIN / (int64_t)sizeof(float))}, 0,
                true);
}

static void add_operator(const reducer *r, oh_graph *graph, oh_words *options) {
    const oh_graph *whole = r->job->graph;
    const oh_node *failed = r->call->node;
    oh_node *node = oh_graph_add_node(graph, &graph->nodes, failed->type, NULL, failed->input_count,
                                      NULL, failed->output_count);
    for (int i = 0; i < failed->input_count; i++) {
        const oh_tensor *input = &r->call->inputs[i];
        const char *name = oh_graph_name(whole, failed->inputs[i]);
        node->inputs[i] = oh_graph_blob(graph, name);
        if (!oh_is_set(input) || input->dtype == OH_OPAQUE) continue;
        if (failed->opset == OH_CAFFE2_OPSET)
            add_caffe2_fill(graph, failed, node->inputs[i], input);
        else
            add_filled(graph, name, input, input->known ? OH_HOST : 0, true);
    }
    for (int i = 0; i < failed->output_count; i++)
        node->outputs[i] = oh_graph_blob(graph, oh_graph_name(whole, failed->outputs[i]));
    node->name = failed->name, node->engine = failed->engine, node->opset = failed->opset;
    node->args = failed->args, node->arg_count = failed->arg_count;
    for (int i = 0; i < failed->arg_count && failed->forward; i++)
        if (!oh_has_word(failed->op->args, failed->args[i].name))
            oh_words_add(options, (const char *[]){"--ignore-arg", failed->args[i].name}, 2);
}

static void add_request(const reducer *r, oh_graph *graph) {
    const char *name = r->failure->asker.site.output;
    const oh_shape shape = OH_SHAPE(r->failure->asker.bytes);
    if (r->failure->at_input) add_filled(graph, name, &(oh_tensor){OH_U8, shape}, 0, false);
    const int output = oh_graph_blob(graph, r->failure->at_input ? "unreached" : name);
    oh_node *fill =
        oh_graph_add_node(graph, &graph->nodes, "ConstantFill", OH_NO_IDS, OH_IDS(output));
    oh_node_set_ints(graph, fill, "shape", shape.dim, 1);
    oh_node_set_int(graph, fill, "dtype", oh_dtype_to_caffe2(OH_U8));
}

static void add_settings(const oh_answer *a, oh_graph *graph, oh_words *options) {
    static const char *const pools[] = {
        [OH_POOL_NONE] = "none", [OH_POOL_CUB] = "cub", [OH_POOL_THC] = "thc"};
    const oh_settings *s = &a->settings;
    oh_words_add(options,
                 (const char *[]){"--runtime", oh_settings_runtime(s)->name, "--iters", "1"}, 4);
    if (!oh_settings_runtime(s)->is_eager)
        oh_words_add(options, (const char *[]){"--pool", pools[s->pool]}, 2);
    if (!s->cudnn) *OH_PUSH(*options) = "--no-cudnn";
    if (s->workspace_limit >= 0)
        oh_words_add(options,
                     (const char *[]){"--workspace", oh_arena_printf(&graph->arena, "%" PRId64,
                                                                     s->workspace_limit)},
                     2);
}

static void write_candidate(const reducer *r, int64_t ballast, oh_text *out) {
    oh_graph *graph = oh_graph_new();
    oh_net_extras extras = {0};
    graph->name = "repro";
    add_ballast(graph, ballast);
    if (r->as_fill)
        add_request(r, graph);
    else
        add_operator(r, graph, &extras.options);
    add_settings(r->answer, graph, &extras.options);
    oh_redact(graph);
    oh_error ignored; /* it has only small values, so nothing can fail */
    oh_netdef_write(graph, &extras, true, out, &ignored);
    free(extras.options.items);
    oh_graph_free(graph);
}

typedef struct {
    bool runs, matches;
    int64_t progress; /* the bytes that it took besides the ballast; the most if it never failed */
} outcome;

static outcome try_ballast(const reducer *r, int64_t ballast) {
    oh_text text = {0};
    write_candidate(r, ballast, &text);
    oh_files files = {.sealed = true};
    oh_files_add(&files, "repro", (oh_file){(uint8_t *)text.bytes, text.length});
    oh_context context = *r->job->source.context;
    context.files = &files;
    oh_request options;
    oh_source *source = NULL;
    oh_error ignored;
    oh_trial trial = {0};
    outcome result = {oh_request_parse(OH_WORDS("repro"), &options, &ignored) == OH_OK &&
                      oh_source_open(&context, &options, OH_TO_RUN, &source, &ignored) == OH_OK};
    if (result.runs) {
        const oh_settings settings = oh_target_settings(r->answer->target, &source->settings);
        result.runs = oh_try(source, r->answer->target, &settings, &trial, &ignored) == OH_OK;
    }
    const oh_failure *f = &trial.failure;
    result.matches = f->happened && !f->in_init && f->asker.bytes == r->failure->asker.bytes &&
                     f->at_input == r->failure->at_input;
    result.progress = !f->happened ? INT64_MAX : f->in_init ? -1 : f->usage.tensor - ballast;
    oh_source_close(source);
    oh_request_free(&options);
    oh_files_close(&files);
    return result;
}

typedef struct {
    const reducer *reducer;
    int64_t passed; /* the progress of the request that failed last */
} ballast_search;

static oh_status gets_further(void *context, int64_t grains, bool *holds) {
    const ballast_search *search = context;
    *holds = try_ballast(search->reducer, grains * GRAIN).progress > search->passed;
    return OH_OK;
}

/* The less ballast, the later the request that fails; this steps from one request to the next. */
static bool find_ballast(const reducer *r, int64_t *ballast) {
    ballast_search search = {r, -1};
    oh_bisection grains = {
        .high = r->answer->target->capacity / GRAIN + 1, .test = gets_further, .context = &search};
    if (!try_ballast(r, 0).runs) return false;
    for (int request = 0; request < MOST_REQUESTS && search.passed < INT64_MAX; request++) {
        grains.low = 0;
        (void)oh_bisect(&grains);
        *ballast = grains.low * GRAIN;
        const outcome found = try_ballast(r, *ballast);
        if (found.matches) return true;
        search.passed = found.progress;
    }
    return false;
}

/* A little less ballast keeps the failure where it is on a card that is a little fuller. */
static int64_t with_margin(const reducer *r, int64_t ballast) {
    const int64_t eased = oh_max(0, (ballast - r->failure->asker.bytes / 2) / PAGE * PAGE);
    return try_ballast(r, eased).matches ? eased : ballast;
}

/* An operator without a plan runs subnets, whose blobs are the whole net's. */
static bool can_run_alone(const oh_failed_call *call) {
    return call && (!call->node->op || call->node->op->plan);
}

void oh_write_repro(const oh_job *job, const oh_answer *answer, const oh_words *limit,
                    oh_text *out) {
    const oh_failure *failure = &answer->run.failure;
    reducer r = {.job = job,
                 .answer = answer,
                 .failure = failure,
                 .call = failure->cause,
                 .as_fill = !can_run_alone(failure->cause)};
    int64_t ballast = 0;
    bool found = find_ballast(&r, &ballast);
    if (!found && !r.as_fill) {
        r.as_fill = true;
        found = find_ballast(&r, &ballast);
    }
    oh_text command = {0};
    oh_words_quote(limit, &command);
    oh_text_puts(out, "# ophunt repro.pbtxt");
    oh_text_add_printable(out, oh_text_string(&command));
    oh_text_free(&command);
    oh_text_puts(out, !found ? "\n# No ballast makes this fail at the same request.\n"
                      : r.as_fill && !r.failure->at_input
                          ? "\n# The operator cannot run alone, so a fill asks for its memory.\n"
                          : "\n");
    write_candidate(&r, found ? with_margin(&r, ballast) : ballast, out);
}
