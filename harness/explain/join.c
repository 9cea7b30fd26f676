#include "harness/explain/join.h"

#include <stdlib.h>

#include "harness/base/bisect.h"

enum {
    NEAR_PER_CENT = 2, /* of the net's operators: several are ready at once, and contexts vary */
    MOST_SIZES = 8,
    MOST_SUSPECTS = 5,
};

static bool names(const oh_trace *trace, oh_blob_list blobs, const char *name) {
    for (int i = 0; name && i < blobs.count; i++)
        if (blobs.items[i] >= 0 && oh_equal(oh_name_without_gpu(trace->blobs[blobs.items[i]].name),
                                            oh_name_without_gpu(name)))
            return true;
    return false;
}

/* A shared gradient blob identifies no layer, so inputs count too. -1 if nothing matches. */
static int find_operator(const oh_log *log, const oh_trace *trace) {
    const char *type = log->text[OH_SAYS_OP], *output = log->text[OH_SAYS_OUTPUT],
               *name = log->text[OH_SAYS_NODE];
    int best = -1, best_score = 0;
    for (int at = 0; at < trace->rows.count; at++) {
        const oh_row *row = &trace->rows.items[at];
        if (name && row->name && oh_equal(row->name, name)) return at;
        if (!type || !oh_equal(row->site.type, type)) continue;
        const char *input = log->text[OH_SAYS_INPUT];
        const int evidence =
            (output && !strstr(output, "_shared") && names(trace, row->outputs, output)) +
            (input && !strstr(input, "_shared") && names(trace, row->inputs, input));
        const int score = 4 * evidence + 2 * (at == log->number[OH_SAYS_OP_INDEX]) +
                          (row->gpu == log->number[OH_SAYS_GPU]);
        if (evidence && score > best_score) best = at, best_score = score;
    }
    return best;
}

/* Where the log names no blob, its request may still single out an operator. */
static int find_by_request(const oh_log *log, const oh_answer *a) {
    const int64_t request = log->number[OH_SAYS_REQUESTED];
    for (int at = 0; request > 0 && at < a->need->rows.count; at++) {
        const oh_row *row = &a->need->rows.items[at];
        const int64_t bytes = oh_dtype_size(row->dtype, oh_shape_count(&row->shape));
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

/* The operator that fails with that input (NULL: the source's own); INT32_MAX if none does. */
static oh_status failing_op(const tracer *t, const oh_shape *input, double scale, int *op) {
    const oh_answer *a = t->answer;
    oh_settings settings = oh_target_settings(a->target, &a->source->settings);
    settings.scale_low = settings.scale_high = scale;
    if (input) settings.input = *input;
    oh_trial trial;
    const oh_status status = oh_try(a->source, a->target, &settings, &trial, t->err);
    *op = trial.too_small || trial.verdict != OH_OOM ? INT32_MAX
          : trial.failure.in_init                    ? 0
                                                     : trial.failure.op;
    return trial.too_small ? OH_OK : status;
}

static void list_size(tracer *t, const char *input, const char *option, int op) {
    if (abs(op - t->op) > t->near || t->listed == MOST_SIZES) return;
    if (!t->listed++) oh_document_grid(t->doc, "Input|Option|>Fails at|Operator");
    oh_document_cell(t->doc, "%s", input);
    oh_document_cell(t->doc, "%s", option);
    oh_document_cell(t->doc, "%d", op);
    oh_document_cell(t->doc, "%s", oh_report_site(t->doc, &t->answer->need->rows.items[op].site));
    json_array_append_new(t->sizes, json_pack("{so so si}", "input", oh_json_text(input), "option",
                                              oh_json_text(option), "op", op));
}

static oh_status try_input_sizes(tracer *t) {
    const oh_source *source = t->answer->source;
    oh_input_sizes sizes = {0};
    if (source->type->list_input_sizes)
        source->type->list_input_sizes(source, &sizes, &t->doc->arena);
    oh_status status = OH_OK;
    for (int i = 0; i < sizes.count && status == OH_OK; i++) {
        const oh_input_size *size = &sizes.items[i];
        int op;
        status = failing_op(t, &size->shape, 1, &op);
        if (status == OH_OK && op != INT32_MAX)
            list_size(t, oh_shape_text(&size->shape).text, size->option, op);
    }
    free(sizes.items);
    return status;
}

static oh_status fails_later(void *context, int64_t hundredths, bool *later) {
    const tracer *t = context;
    int op;
    OH_TRY(failing_op(t, NULL, (double)hundredths / 100, &op));
    *later = op > t->op + t->near;
    return OH_OK;
}

/* A larger input fails earlier. */
static oh_status try_scales(tracer *t) {
    const oh_source *source = t->answer->source;
    const int64_t most =
        source->scale_is_capped ? llround(source->settings.scale_high * 100) : OH_SCALE_STEPS;
    oh_bisection range = {.high = most + 1, .test = fails_later, .context = t};
    OH_TRY(oh_bisect(&range));
    int op = 0, before = -1;
    for (int64_t step = range.high; step <= most && t->listed < MOST_SIZES; step++, before = op) {
        const double scale = (double)step / 100;
        OH_TRY(failing_op(t, NULL, scale, &op));
        if (op < t->op - t->near) break;
        if (op != before && op != INT32_MAX)
            list_size(t, source->type->describe_scale(source, scale, &t->doc->arena),
                      oh_arena_printf(&t->doc->arena, "--scale %g", scale), op);
    }
    return OH_OK;
}

static oh_status work_backwards(tracer *t) {
    const oh_answer *a = t->answer;
    oh_document_add(t->doc, OH_HEADING, "Inputs that fail at or near it on %s",
                    oh_report_limit(t->doc, a->target));
    OH_TRY(try_input_sizes(t));
    if (a->source->has_images) OH_TRY(try_scales(t));
    if (!a->source->has_images && a->run.failure.happened && !a->run.failure.in_init)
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
    const oh_trace *whole = a->need;
    const int named = find_operator(log, whole), op = named >= 0 ? named : find_by_request(log, a);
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
                    named < 0 ? "by its size, probably " : "", op, whole->op_count, row->site.type,
                    row->site.output, row->site.phase == OH_PHASE_BACKWARD ? "backward" : "forward",
                    oh_size_text(row->usage.device).text);
    oh_report_stages(doc, whole, row->gpu, op + 1);
    if (!a->target->limited) return OH_OK;
    tracer t = {.answer = a,
                .op = op,
                .near =
                    (int)oh_max(2, whole->op_count / a->source->gpu_count * NEAR_PER_CENT / 100),
                .doc = doc,
                .sizes = json_array(),
                .err = err};
    json_object_set_new(json, "failing_inputs", t.sizes);
    return work_backwards(&t);
}

typedef struct {
    const oh_site *site;
    int64_t bytes;
    int count;
    double distance;
} suspect;

static void rank(suspect *best, suspect candidate, double growth) {
    if (candidate.bytes <= 0) return;
    candidate.distance = fabs(log((double)candidate.bytes / growth));
    for (int i = 0; i < MOST_SUSPECTS; i++) {
        if (best[i].site && best[i].bytes == candidate.bytes &&
            oh_equal(best[i].site->type, candidate.site->type))
            return;
        if (best[i].site && best[i].distance <= candidate.distance) continue;
        memmove(best + i + 1, best + i, (MOST_SUSPECTS - 1 - i) * sizeof *best);
        best[i] = candidate;
        return;
    }
}

/* Each forward operator alone, and all those of one type together. */
static void rank_suspects(const oh_log *log, const oh_answer *a, oh_document *doc, json_t *json) {
    const double growth = log->series.per_count > 0 ? log->series.per_count : log->series.step;
    suspect best[MOST_SUSPECTS] = {0};
    OH_VECTOR(suspect) types = {0};
    oh_map positions = {0};
    for (int at = 0; at < a->need->rows.count; at++) {
        const oh_row *row = &a->need->rows.items[at];
        if (row->gpu || row->on_host || row->site.phase != OH_PHASE_FORWARD) continue;
        const oh_site *site = &row->site;
        int64_t bytes = 0;
        for (int i = 0; i < row->outputs.count; i++)
            bytes += row->outputs.items[i] < 0 ? 0 : a->need->blobs[row->outputs.items[i]].bytes;
        rank(best, (suspect){site, bytes, 1}, growth);
        const int known = oh_map_get(&positions, site->type);
        const bool is_new = known < 0 || known >= types.count;
        if (is_new) oh_map_put(&positions, site->type, types.count);
        suspect *all = is_new ? OH_PUSH(types) : &types.items[known];
        *all = (suspect){is_new ? site : all->site, all->bytes + bytes, all->count + 1};
    }
    for (int i = 0; i < types.count; i++) rank(best, types.items[i], growth);
    oh_document_add(doc, OH_HEADING, "Tensors nearest to the growth of %s in each %s",
                    oh_size_text(oh_size_from_double(growth)).text,
                    log->series.per_count > 0 ? "iteration" : "reading");
    oh_document_grid(doc, "Operator|Outputs|>Size");
    json_t *list = json_array();
    for (const suspect *s = best; s < best + MOST_SUSPECTS && s->site; s++) {
        const char *outputs =
            s->count > 1 ? oh_arena_printf(&doc->arena, "of all %d", s->count) : s->site->output;
        oh_document_cell(doc, "%s", s->site->type);
        oh_document_cell(doc, "%s", outputs);
        oh_document_size(doc, s->bytes);
        json_array_append_new(list,
                              json_pack("{so so sI}", "type", oh_json_text(s->site->type), "output",
                                        oh_json_text(outputs), "bytes", (json_int_t)s->bytes));
    }
    json_object_set_new(json, "suspects", list);
    free(types.items);
    oh_map_free(&positions);
}

void oh_report_run(oh_document *doc, const oh_answer *answer, json_t *json) {
    oh_report_remedies(doc, answer);
    oh_document_assumptions(doc, &answer->assumptions, &answer->warnings);
    oh_report_verdict(doc, answer);
    json_t *run = oh_answer_json(answer, false);
    json_object_del(run, "ops");
    json_object_del(run, "blobs");
    json_object_set_new(json, "run", run);
}

oh_status oh_join_log(const oh_log *log, const oh_answer *answer, oh_document *doc, json_t *json,
                      oh_error *err) {
    if (log->series.rises)
        rank_suspects(log, answer, doc, json);
    else
        OH_TRY(place_operator(log, answer, doc, json, err));
    oh_report_run(doc, answer, json);
    return OH_OK;
}
