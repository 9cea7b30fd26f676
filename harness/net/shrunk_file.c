/* The rewritten net as a file. Preparing a net changes it for our own ends, which is undone here:
 * the file takes the place of the user's own, with the same init net and the same inputs. */
#include <stdlib.h>

#include "harness/format/redact.h"
#include "harness/graph/edit.h"
#include "harness/net/shrink.h"
#include "harness/search/answer.h"

typedef struct {
    oh_job *job;
    oh_job *loaded; /* the same net, not prepared; its nodes and blobs have the same ids */
    oh_graph *graph;
    oh_shrunk_file *result;
    oh_error *err;
} exporter;

static bool was_loaded(const exporter *e, const oh_node *node) {
    return node->id < e->loaded->graph->node_count;
}

/* It stands for the caller's FeedBlob. */
static bool is_our_feeder(const exporter *e, const oh_node *node) {
    return !was_loaded(e, node) && !node->input_count && node->output_count &&
           e->graph->blobs.items[node->outputs[0]].kind == OH_KIND_INPUT;
}

/* Whether the user has no init net that serves the prepared net. */
static bool needs_own_init(const exporter *e) {
    const oh_graph *prepared = e->job->graph, *loaded = e->loaded->graph;
    bool added = false;
    for (int at = 0; at < prepared->init.count; at++)
        added |= !was_loaded(e, prepared->init.items[at]);
    return added || !loaded->original || loaded->feeds.count || e->loaded->extras.holds_init;
}

static oh_status keep_seed(oh_node *node, void *context) {
    oh_graph *graph = context;
    const bool random = node->op && (node->op->flags & (OH_OP_RANDOM | OH_OP_READS_DATA));
    const bool lacks_values =
        oh_starts_with(node->type, "GivenTensor") && !oh_node_arg(node, "values");
    const int last = node->output_count ? node->outputs[node->output_count - 1] : OH_NO_BLOB;
    if ((random || lacks_values) && last != OH_NO_BLOB)
        graph->blobs.items[last].seed = oh_node_seed(graph, node) + 1;
    return OH_OK;
}

/* Our random values follow from ids, which the file's new operators would shift. */
static void keep_seeds(oh_graph *graph) {
    oh_nodes_visit(graph->init.items, graph->init.count, keep_seed, graph);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, keep_seed, graph);
    for (int i = 0; i < graph->feeds.count; i++) {
        const int blob = graph->feeds.items[i].blob;
        graph->blobs.items[blob].seed = oh_blob_seed(graph, blob) + 1;
    }
}

static void remove_feeders(const exporter *e) {
    oh_edit edit = {.list = &e->graph->nodes};
    for (int at = 0; at < edit.list->count; at++)
        if (is_our_feeder(e, edit.list->items[at])) oh_edit_remove(&edit, at);
    oh_edit_apply(&edit);
}

static void put_fills_back(const exporter *e) {
    const oh_nodes *loaded = &e->loaded->graph->nodes;
    oh_edit edit = {.list = &e->graph->nodes};
    bool *present = oh_alloc((size_t)e->graph->node_count, sizeof *present);
    for (int at = 0; at < edit.list->count; at++) present[edit.list->items[at]->id] = true;
    for (int at = 0; at < loaded->count; at++)
        if (!present[loaded->items[at]->id]) oh_edit_insert_before(&edit, 0, loaded->items[at]);
    oh_edit_apply(&edit);
    free(present);
}

/* Leaves only the main net, and gives the shapes of its init net, so that it can be predicted
 * alone. */
static oh_status leave_init_outside(const exporter *e, oh_text *outline) {
    oh_graph *graph = e->graph;
    const oh_graph *loaded = e->loaded->graph;
    put_fills_back(e);
    graph->init.count = graph->feeds.count = graph->outputs.count = 0;
    for (int i = 0; i < loaded->outputs.count; i++)
        *OH_PUSH(graph->outputs) = loaded->outputs.items[i];
    for (int blob = 0; blob < graph->blobs.count; blob++)
        graph->blobs.items[blob].frozen =
            blob < loaded->blobs.count && loaded->blobs.items[blob].frozen;
    oh_graph *init = oh_graph_clone(loaded);
    oh_redact(init);
    init->nodes.count = init->outputs.count = 0;
    const oh_status status =
        init->init.count ? oh_netdef_write(init, NULL, false, outline, e->err) : OH_OK;
    oh_graph_free(init);
    return status;
}

/* Without those that the operators now carry out. */
static oh_words options_left(const oh_job *job) {
    oh_words all = {0}, left = {0};
    oh_request_select(&job->options, OH_ABOUT_NET, &all);
    for (int i = 0; i < all.count; i++)
        if (!oh_has_word("--memonger --free-dead --shrink", all.items[i]))
            *OH_PUSH(left) = all.items[i];
    free(all.items);
    return left;
}

static void warn_of_own_parts(const exporter *e) {
    const oh_graph *graph = e->graph;
    oh_notes *warnings = &e->result->warnings;
    if (e->job->from_config)
        oh_notes_add(warnings, "This net is ophunt's own build of the config. For one that your "
                               "training code can load, shrink the net that it builds.");
    else if (graph->init.count + graph->feeds.count)
        oh_notes_add(warnings,
                     "The first %d operators fill the weights and inputs; run those only once.",
                     graph->init.count + graph->feeds.count);
    for (int at = 0; at < graph->nodes.count; at++)
        if (oh_has_word("StandInLabels AccumulateGrad", graph->nodes.items[at]->type))
            oh_notes_add(warnings,
                         "Caffe2 has no %s, which --train added; for a net that it can run, "
                         "shrink your own training net.",
                         graph->nodes.items[at]->type);
}

static oh_status write_file(const exporter *e, const char *path) {
    keep_seeds(e->graph);
    remove_feeders(e);
    oh_text outline = {0};
    oh_status status = needs_own_init(e) ? OH_OK : leave_init_outside(e, &outline);
    warn_of_own_parts(e);
    const oh_net_extras extras = {.options = options_left(e->job),
                                  .outline_of_init = outline.length ? &outline : NULL};
    if (status == OH_OK)
        status = oh_job_write(e->job, e->graph, extras, path, &e->result->file, e->err);
    free(extras.options.items);
    oh_text_free(&outline);
    return status;
}

static oh_status need_of(oh_source *source, const oh_target *target, int64_t *bytes,
                         oh_error *err) {
    const oh_settings settings = oh_target_settings(target, &source->settings);
    const oh_settings unlimited = oh_unlimited(&settings);
    oh_trial trial;
    OH_TRY(oh_try(source, target, &unlimited, &trial, err));
    *bytes = trial.device_bytes;
    return OH_OK;
}

static oh_status judge(oh_source *source, const oh_target *target, oh_shrunk_file *result,
                       oh_error *err) {
    oh_answer answer;
    const oh_status status = oh_answer_find(&answer, source, target, err);
    result->verdict = answer.verdict;
    result->after_bytes = oh_trace_device_bytes(answer.need);
    oh_notes_merge(&result->assumptions, &answer.assumptions);
    oh_notes_merge(&result->warnings, &answer.warnings);
    oh_answer_free(&answer);
    return status;
}

/* The verdict is that of the file, with nothing beside it. */
static oh_status read_back(const oh_job *job, const oh_target *target, oh_shrunk_file *result,
                           oh_error *err) {
    oh_files files = {.sealed = true};
    oh_files_add(&files, "the rewritten net",
                 oh_file_from_bytes(result->file.bytes, result->file.length));
    oh_context context = *job->source.context;
    context.files = &files;
    oh_request request;
    oh_source *source = NULL;
    oh_words words = {0};
    oh_words_add(&words, OH_WORDS("the rewritten net"));
    oh_request_select(job->source.request, OH_ABOUT_LIMIT, &words);
    oh_status status = oh_request_parse(words.items, words.count, &request, err);
    if (status == OH_OK) status = oh_source_open(&context, &request, OH_TO_RUN, &source, err);
    if (status == OH_OK) status = judge(source, target, result, err);
    oh_source_close(source);
    oh_request_free(&request);
    free(words.items);
    oh_files_close(&files);
    return status;
}

static oh_status refuse_other_runtimes(const oh_job *job, oh_error *err) {
    if (job->graph->opset != OH_CAFFE2_OPSET)
        return oh_fail(err, OH_INVALID,
                       "%s: only a Caffe2 net can be rewritten. For the modules to checkpoint, run "
                       "`ophunt` on it with --train and the card",
                       job->source.name);
    if (oh_settings_runtime(&job->source.settings)->is_eager)
        return oh_fail(err, OH_INVALID, "the rewritten net is for Caffe2; leave out --runtime");
    return OH_OK;
}

oh_status oh_job_write_shrunk(oh_job *job, const oh_target *target, const char *path,
                              oh_shrunk_file *result, oh_error *err) {
    *result = (oh_shrunk_file){0};
    OH_TRY(refuse_other_runtimes(job, err));
    OH_TRY(oh_job_check_name(path, err));
    job->options.shrink = false;
    oh_source *loaded = NULL;
    oh_status status = need_of(&job->source, target, &result->before_bytes, err);
    if (status == OH_OK) status = oh_job_shrink(job, target, &result->changes, err);
    if (status == OH_OK)
        status = oh_source_open(job->source.context, job->source.request, OH_TO_SAVE, &loaded, err);
    if (status == OH_OK)
        status = write_file(&(exporter){.job = job,
                                        .loaded = oh_job_of(loaded),
                                        .graph = result->changes.graph,
                                        .result = result,
                                        .err = err},
                            path);
    oh_graph_free(result->changes.graph);
    result->changes.graph = NULL;
    oh_source_close(loaded);
    OH_TRY(status);
    oh_notes_merge(&result->assumptions, &job->source.assumptions);
    oh_notes_merge(&result->warnings, &job->source.warnings);
    oh_config_warn_of_unused(&job->config, &result->warnings);
    const bool could_turn = job->extras.is_parallel && result->changes.freed;
    oh_notes_add_to_both(
        &result->assumptions, could_turn ? &result->warnings : NULL,
        "Operators run in their order. Under `dag`, branches that run side by side need their "
        "memory at once; if it then fails, set the net's type to `simple`.");
    return read_back(job, target, result, err);
}

void oh_shrunk_file_free(oh_shrunk_file *result) {
    oh_text_free(&result->file);
    oh_notes_free(&result->warnings);
    oh_notes_free(&result->assumptions);
}
