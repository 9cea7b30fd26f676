/* The failing operator, fills for its inputs, and ballast for everything else that was held. Each
 * candidate is written, read back and run, so the file is known to fail as it should. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"

enum { GRAIN = 512, MOST_REQUESTS = 24 };
#define PAGE (2 * OH_MIB)

typedef struct {
    const oh_answer *answer;
    const oh_failure *failure;
    bool as_fill; /* the operator cannot run alone, so a fill asks for its memory */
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
    const oh_graph *whole = r->answer->job->graph;
    const oh_node *failed = r->failure->asker.node;
    oh_node *node = oh_graph_add_node(graph, &graph->nodes, failed->type, NULL, failed->input_count,
                                      NULL, failed->output_count);
    for (int i = 0; i < failed->input_count; i++) {
        const oh_tensor *input = &r->failure->inputs[i];
        const char *name = oh_graph_name(whole, failed->inputs[i]);
        node->inputs[i] = oh_graph_blob(graph, name);
        if (oh_is_set(input) && input->dtype != OH_OPAQUE)
            add_filled(graph, name, input,
                       input->known && failed->opset != OH_CAFFE2_OPSET ? OH_HOST : 0, true);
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
    const char *name = oh_owner_name(r->answer->job->graph, &r->failure->asker);
    const oh_shape shape = OH_SHAPE(r->failure->requested);
    if (!r->failure->asker.node) add_filled(graph, name, &(oh_tensor){OH_U8, shape}, 0, false);
    const int output = oh_graph_blob(graph, r->failure->asker.node ? name : "unreached");
    oh_node *fill =
        oh_graph_add_node(graph, &graph->nodes, "ConstantFill", OH_NO_IDS, OH_IDS(output));
    oh_node_set_ints(graph, fill, "shape", shape.dim, 1);
    oh_node_set_int(graph, fill, "dtype", oh_dtype_to_caffe2(OH_U8));
}

static void add_settings(const oh_answer *a, oh_graph *graph, oh_words *options) {
    static const char *const pools[] = {"none", "cub", "thc"};
    const oh_settings *s = &a->settings;
    oh_words_add(options,
                 (const char *[]){"--runtime", oh_runtime_name(s->runtime), "--iters", "1"}, 4);
    if (s->runtime == OH_CAFFE2)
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
    oh_netdef_write(graph, &extras, true, out);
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
    oh_options options;
    oh_job job = {0};
    oh_error ignored;
    oh_trial trial = {0};
    outcome result = {oh_options_parse((const char *[]){"repro"}, 1, &options, &ignored) == OH_OK &&
                      oh_job_open(&job, &files, &options, false, &ignored) == OH_OK};
    const oh_settings settings = oh_target_settings(r->answer->target, &job);
    result.runs =
        result.runs && oh_try(&job, r->answer->target, &settings, &trial, &ignored) == OH_OK;
    const oh_failure *f = &trial.failure;
    result.matches = f->happened && !f->in_init && f->requested == r->failure->requested &&
                     !f->asker.node == !r->failure->asker.node;
    result.progress = !f->happened ? INT64_MAX : f->in_init ? -1 : f->usage.tensor - ballast;
    oh_job_free(&job);
    oh_options_free(&options);
    oh_files_close(&files);
    return result;
}

/* The less ballast, the later the request that fails; this steps from one request to the next. */
static bool find_ballast(const reducer *r, int64_t *ballast) {
    int64_t high = r->answer->target->capacity / GRAIN + 1, passed = -1;
    if (!try_ballast(r, 0).runs) return false;
    for (int request = 0; request < MOST_REQUESTS && passed < INT64_MAX; request++) {
        int64_t low = 0;
        while (high - low > 1) {
            const int64_t middle = low + (high - low) / 2;
            *(try_ballast(r, middle * GRAIN).progress > passed ? &low : &high) = middle;
        }
        *ballast = low * GRAIN;
        const outcome found = try_ballast(r, *ballast);
        if (found.matches) return true;
        passed = found.progress;
    }
    return false;
}

/* A little less ballast keeps the failure where it is on a card that is a little fuller. */
static int64_t with_margin(const reducer *r, int64_t ballast) {
    const int64_t eased = oh_max(0, (ballast - r->failure->requested / 2) / PAGE * PAGE);
    return try_ballast(r, eased).matches ? eased : ballast;
}

void oh_write_repro(const oh_answer *answer, const oh_words *limit, oh_text *out) {
    reducer r = {answer, &answer->run.failure, !answer->run.failure.inputs};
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
                      : r.as_fill && r.failure->asker.node
                          ? "\n# The operator cannot run alone, so a fill asks for its memory.\n"
                          : "\n");
    write_candidate(&r, found ? with_margin(&r, ballast) : ballast, out);
}
