#include "harness/explain/join.h"

#include <stdlib.h>

enum {
    NEAR_PER_CENT = 2, /* of the net's operators: several are ready at once, and contexts vary */
    MOST_SIZES = 8,
    MOST_SUSPECTS = 5,
};

static bool names(const oh_graph *graph, const int *blobs, int count, const char *name) {
    for (int i = 0; name && i < count; i++)
        if (oh_equal(oh_name_without_gpu(oh_graph_name(graph, blobs[i])),
                     oh_name_without_gpu(name)))
            return true;
    return false;
}

/* A shared gradient blob identifies no layer, so inputs count too. -1 if nothing matches. */
static int find_operator(const oh_log *log, const oh_graph *graph) {
    const char *type = log->text[OH_SAYS_OP], *output = log->text[OH_SAYS_OUTPUT],
               *name = log->text[OH_SAYS_NODE];
    int best = -1, best_score = 0;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (name && oh_equal(node->name, name)) return at;
        if (!type || !oh_equal(node->type, type)) continue;
        const char *input = log->text[OH_SAYS_INPUT];
        const int evidence = (output && !strstr(output, "_shared") &&
                              names(graph, node->outputs, node->output_count, output)) +
                             (input && !strstr(input, "_shared") &&
                              names(graph, node->inputs, node->input_count, input));
        const int score = 4 * evidence + 2 * (at == log->number[OH_SAYS_OP_INDEX]) +
                          (node->gpu == log->number[OH_SAYS_GPU]);
        if (evidence && score > best_score) best = at, best_score = score;
    }
    return best;
}

/* Where the log names no blob, its request may still single out an operator. */
static int find_by_request(const oh_log *log, const oh_answer *a) {
    const int64_t request = log->number[OH_SAYS_REQUESTED];
    for (int at = 0; request > 0 && at < a->need->rows.count; at++) {
        const oh_row *row = &a->need->rows.items[at];
        const int64_t bytes = oh_shape_count(&row->shape) * oh_dtype_bytes(row->dtype);
        const int64_t held = log->number[OH_SAYS_ALLOCATED];
        if (llabs(bytes - request) <= 2 * OH_MIB + request / 100 && held >= 0 &&
            row->usage.allocated - bytes >= held - held / 20)
            return at;
    }
    return -1;
}

typedef struct {
    const oh_answer *answer;
    int op, near, listed;
    oh_document *doc;
    json_t *sizes;
    oh_error *err;
} tracer;

/* The operator that fails with that input; INT32_MAX if none does. */
static oh_status failing_op(const tracer *t, const oh_job *job, double scale, int *op) {
    oh_settings settings = oh_target_settings(t->answer->target, job);
    settings.scale_low = settings.scale_high = scale;
    oh_trial trial;
    const oh_status status = oh_try(job, t->answer->target, &settings, &trial, t->err);
    *op = trial.too_small || trial.verdict != OH_OOM ? INT32_MAX
          : trial.failure.in_init                    ? 0
                                                     : trial.failure.op;
    return trial.too_small ? OH_OK : status;
}

static void list_size(tracer *t, const char *input, const char *option, int op) {
    if (abs(op - t->op) > t->near || t->listed == MOST_SIZES) return;
    const oh_graph *graph = t->answer->job->graph;
    if (!t->listed++) oh_document_grid(t->doc, "Input|Option|>Fails at|Operator");
    oh_document_cell(t->doc, "%s", input);
    oh_document_cell(t->doc, "%s", option);
    oh_document_cell(t->doc, "%d", op);
    oh_document_cell(t->doc, "%s -> %s", graph->nodes.items[op]->type,
                     oh_node_output_name(graph, graph->nodes.items[op]));
    json_array_append_new(t->sizes, json_pack("{so so si}", "input", oh_json_text(input), "option",
                                              oh_json_text(option), "op", op));
}

/* Photos differ in width much more than in height. */
static oh_status try_widths(tracer *t) {
    const oh_job *job = t->answer->job;
    const oh_images largest =
        oh_workload_images(&job->workload, job->settings.batch, job->settings.scale_high);
    const int64_t step =
        oh_round_up(oh_max(32, (largest.width - largest.height) / 32), job->workload.stride);
    oh_job narrower = *job;
    for (int64_t width = largest.height; width <= largest.width; width += step) {
        narrower.workload.detectron_data = OH_SHAPE(largest.count, 3, largest.height, width);
        int op;
        OH_TRY(failing_op(t, &narrower, 1, &op));
        const oh_shape_string shape = oh_shape_text(&narrower.workload.detectron_data);
        if (op != INT32_MAX)
            list_size(t, shape.text, oh_arena_printf(&t->doc->arena, "--input data=%s", shape.text),
                      op);
    }
    return OH_OK;
}

/* A larger input fails earlier. Detectron's inputs never exceed the config's largest. */
static oh_status try_scales(tracer *t) {
    const oh_job *job = t->answer->job;
    const int64_t most =
        job->workload.detectron ? llround(job->settings.scale_high * 100) : OH_SCALE_STEPS;
    int64_t low = 0, high = most + 1;
    int op = 0, before = -1;
    while (high - low > 1) {
        const int64_t middle = low + (high - low) / 2;
        OH_TRY(failing_op(t, job, (double)middle / 100, &op));
        *(op > t->op + t->near ? &low : &high) = middle;
    }
    for (; high <= most && t->listed < MOST_SIZES; high++, before = op) {
        const double scale = (double)high / 100;
        OH_TRY(failing_op(t, job, scale, &op));
        if (op < t->op - t->near) break;
        if (op != before && op != INT32_MAX)
            list_size(t, oh_scale_in_own_terms(job, scale, &t->doc->arena),
                      oh_arena_printf(&t->doc->arena, "--scale %g", scale), op);
    }
    return OH_OK;
}

static oh_status work_backwards(tracer *t) {
    const oh_answer *a = t->answer;
    oh_document_add(t->doc, OH_HEADING, "Inputs that fail at or near it on %s",
                    oh_report_limit(t->doc, a->target));
    if (a->job->workload.detectron) OH_TRY(try_widths(t));
    if (a->job->has_images) OH_TRY(try_scales(t));
    if (!a->job->has_images && a->run.failure.happened && !a->run.failure.in_init)
        list_size(t, "as given", "", a->run.failure.op);
    const int64_t left =
        a->target->capacity - a->target->others - a->need->rows.items[t->op].usage.device;
    if (!t->listed && left > 0)
        oh_document_add(t->doc, OH_DETAIL,
                        "none does: there the net leaves %s of the card, so something else held "
                        "memory, or the run's settings differ",
                        oh_size_text(left).text);
    else if (!t->listed)
        oh_document_add(t->doc, OH_DETAIL,
                        "none does: this net fills the card before that operator");
    return OH_OK;
}

static oh_status place_operator(const oh_log *log, const oh_answer *a, oh_document *doc,
                                json_t *json, oh_error *err) {
    const oh_graph *graph = a->job->graph;
    const int named = find_operator(log, graph), op = named >= 0 ? named : find_by_request(log, a);
    oh_document_add(doc, OH_HEADING, "In the net");
    json_object_set_new(json, "op", op >= 0 ? json_integer(op) : json_null());
    if (op < 0 || op >= a->need->rows.count) {
        oh_document_add(
            doc, OH_DETAIL,
            log->text[OH_SAYS_OUTPUT] || log->text[OH_SAYS_NODE]
                ? "the log's operator is not in this net; check that it is the net that ran"
                : "the log does not single out an operator");
        return OH_OK;
    }
    const oh_row *row = &a->need->rows.items[op];
    oh_document_add(doc, OH_DETAIL,
                    "%soperator %d of %d: %s -> %s, in the %s pass; with it the card holds %s",
                    named < 0 ? "by its size, probably " : "", op, graph->nodes.count,
                    row->node->type, oh_graph_name(graph, row->output),
                    row->node->flags & OH_NODE_BACKWARD ? "backward" : "forward",
                    oh_size_text(row->usage.device).text);
    oh_answer whole = *a;
    whole.run = *a->need;
    whole.run.fullest = row->gpu;
    oh_report_stages(doc, &whole, op + 1);
    if (!a->target->limited) return OH_OK;
    tracer t = {
        a,
        op,
        (int)oh_max(2, graph->nodes.count / oh_graph_gpu_count(graph) * NEAR_PER_CENT / 100),
        .doc = doc,
        .sizes = json_array(),
        .err = err};
    json_object_set_new(json, "failing_inputs", t.sizes);
    return work_backwards(&t);
}

typedef struct {
    const oh_node *node;
    int64_t bytes;
    int count;
    double distance;
} suspect;

static void rank(suspect *best, suspect candidate, double growth) {
    if (candidate.bytes <= 0) return;
    candidate.distance = fabs(log((double)candidate.bytes / growth));
    for (int i = 0; i < MOST_SUSPECTS; i++) {
        if (best[i].node && best[i].bytes == candidate.bytes &&
            oh_equal(best[i].node->type, candidate.node->type))
            return;
        if (best[i].node && best[i].distance <= candidate.distance) continue;
        memmove(best + i + 1, best + i, (MOST_SUSPECTS - 1 - i) * sizeof *best);
        best[i] = candidate;
        return;
    }
}

/* Each forward operator alone, and all those of one type together. */
static void rank_suspects(const oh_log *log, const oh_answer *a, oh_document *doc, json_t *json) {
    const oh_graph *graph = a->job->graph;
    const double growth = log->series.per_count > 0 ? log->series.per_count : log->series.step;
    suspect best[MOST_SUSPECTS] = {0};
    OH_VECTOR(suspect) types = {0};
    oh_map positions = {0};
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (node->gpu || (node->flags & (OH_NODE_BACKWARD | OH_NODE_UPDATE | OH_NODE_CYCLE_START)))
            continue;
        int64_t bytes = 0;
        for (int i = 0; i < node->output_count; i++)
            bytes += node->outputs[i] == OH_NO_BLOB ? 0 : a->need->blobs[node->outputs[i]].bytes;
        rank(best, (suspect){node, bytes, 1}, growth);
        const int known = oh_map_get(&positions, node->type);
        const bool is_new = known < 0 || known >= types.count;
        if (is_new) oh_map_put(&positions, node->type, types.count);
        suspect *all = is_new ? OH_PUSH(types) : &types.items[known];
        *all = (suspect){is_new ? node : all->node, all->bytes + bytes, all->count + 1};
    }
    for (int i = 0; i < types.count; i++) rank(best, types.items[i], growth);
    oh_document_add(doc, OH_HEADING, "Tensors nearest to the growth of %s in each %s",
                    oh_size_text(oh_size_from_double(growth)).text,
                    log->series.per_count > 0 ? "iteration" : "reading");
    oh_document_grid(doc, "Operator|Outputs|>Size");
    json_t *list = json_array();
    for (const suspect *s = best; s < best + MOST_SUSPECTS && s->node; s++) {
        const char *outputs = s->count > 1 ? oh_arena_printf(&doc->arena, "of all %d", s->count)
                                           : oh_node_output_name(graph, s->node);
        oh_document_cell(doc, "%s", s->node->type);
        oh_document_cell(doc, "%s", outputs);
        oh_document_size(doc, s->bytes);
        json_array_append_new(list,
                              json_pack("{so so sI}", "type", oh_json_text(s->node->type), "output",
                                        oh_json_text(outputs), "bytes", (json_int_t)s->bytes));
    }
    json_object_set_new(json, "suspects", list);
    free(types.items);
    oh_map_free(&positions);
}

oh_status oh_join_log(const oh_log *log, const oh_answer *answer, oh_document *doc, json_t *json,
                      oh_error *err) {
    if (log->series.rises)
        rank_suspects(log, answer, doc, json);
    else
        OH_TRY(place_operator(log, answer, doc, json, err));
    oh_report_remedies(doc, answer);
    oh_document_notes(doc, "Assumptions", &answer->assumptions);
    oh_report_verdict(doc, answer);
    json_t *run = oh_answer_json(answer, false);
    json_object_del(run, "ops");
    json_object_del(run, "blobs");
    json_object_set_new(json, "run", run);
    return OH_OK;
}
