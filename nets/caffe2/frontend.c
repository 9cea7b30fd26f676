/* A NetDef, with its init net and, if it is Detectron's, its config. */
#include "harness/graph/values.h"
#include "nets/caffe2/caffe2.h"
#include "nets/detectron/adopt.h"
#include "nets/detectron/detectron.h"
#include "nets/load.h"

#define INIT_NAMES "param_init_net.pb param_init_net.pbtxt init_net.pb init_net.pbtxt"

typedef enum { AS_INIT, AS_CONFIG } file_role;

/* Each remedy opens the net again, and then finds the binary form in place of the text. */
static oh_status read_netdef(oh_job *job, const char *path, const oh_file *file,
                             const oh_text *text, bool as_init, oh_error *err) {
    if (text) {
        oh_file binary;
        const oh_status status = oh_netdef_encode(text, &binary, &job->source.warnings, err);
        if (status != OH_OK) oh_file_close(&binary);
        OH_TRY(status);
        file = oh_files_add(job->source.context->files, path, binary);
    }
    return oh_netdef_read(job->graph, file, NULL, as_init, &job->extras, NULL, err);
}

static oh_status read_content(oh_job *job, const char *path, const oh_file *file, file_role role,
                              oh_text *text, oh_error *err) {
    oh_format format;
    if (role == AS_INIT && !file->length) return OH_OK;
    OH_TRY(oh_sniff(file, &format, text, err));
    if (role == AS_CONFIG && format != OH_YAML)
        return oh_fail(err, OH_INVALID, "--config takes a Detectron YAML config, and this is none");
    if (role == AS_INIT && (format == OH_YAML || format == OH_ONNX))
        return oh_fail(err, OH_INVALID, "INIT must be a NetDef%s",
                       format == OH_YAML ? "; give a config with --config" : "");
    if (format == OH_YAML) return oh_yaml_read(text, &job->config, &job->source.warnings, err);
    return read_netdef(job, path, file, format == OH_NETDEF_TEXT ? text : NULL, true, err);
}

static oh_status read_file(oh_job *job, const char *path, file_role role, oh_error *err) {
    const oh_file *file;
    OH_TRY(oh_files_get(job->source.context->files, path, &file, err));
    oh_text text = {0};
    const oh_status status = read_content(job, path, file, role, &text, err);
    oh_text_free(&text);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", path);
}

static bool only_fills(const oh_nodes *nodes) {
    for (int i = 0; i < nodes->count; i++)
        if (!oh_ends_with(nodes->items[i]->type, "Fill") &&
            !oh_has_word("CreateMutex Copy CreateDB NCCLBroadcast", nodes->items[i]->type))
            return false;
    return true;
}

/* A net that fills its own weights needs no init net, whatever lies beside it. */
static bool fills_its_weights(const oh_job *job) {
    const oh_graph *graph = job->graph;
    if (job->extras.init_is_outline) return false;
    if (graph->init.count || graph->feeds.count) return true;
    oh_values values = oh_values_of(graph, &graph->nodes);
    bool all = true;
    for (int blob = 0; blob < graph->blobs.count; blob++)
        all &= !oh_blob_comes_from_outside(&values, blob);
    oh_values_free(&values);
    return all;
}

static const char *find_init(oh_job *job) {
    const char *name = oh_path_name(job->source.name), *mark = strstr(name, "predict_net");
    const char *twin = mark ? oh_arena_printf(&job->graph->arena, "%.*sinit%s", (int)(mark - name),
                                              name, mark + strlen("predict"))
                            : "";
    const char *path = oh_files_beside(job->source.context->files, job->source.name, twin);
    return path ? path : oh_files_beside(job->source.context->files, job->source.name, INIT_NAMES);
}

static oh_status read_companions(oh_job *job, oh_error *err) {
    const oh_request *typed = job->source.request;
    const char *init = typed->operands.count > 1 ? typed->operands.items[1] : NULL;
    const char *beside = init ? NULL : find_init(job);
    if (beside && !fills_its_weights(job)) oh_notes_add(&job->source.used, "%s", init = beside);
    if (init) OH_TRY(read_file(job, init, AS_INIT, err));
    if (init && only_fills(&job->graph->nodes) && !only_fills(&job->graph->init))
        return oh_fail(err, OH_INVALID,
                       "%s only fills blobs, so NET and INIT are swapped; give %s first",
                       job->source.name, init);
    const char *config = typed->config;
    if (!config && !job->config.from_file && oh_detectron_is_net(job->graph) &&
        (config = oh_files_beside(job->source.context->files, job->source.name,
                                  "config.yaml config.yml")))
        oh_notes_add(&job->source.used, "%s", config);
    if (config) OH_TRY(read_file(job, config, AS_CONFIG, err));
    if (oh_detectron_finish_config(job, err) != OH_OK)
        return oh_wrap(err, OH_INVALID, "%s", config ? config : job->source.name);
    return OH_OK;
}

static bool recognises(const oh_opening *opening) {
    return opening->has_format &&
           (opening->format == OH_NETDEF || opening->format == OH_NETDEF_TEXT);
}

static oh_status open_net(const oh_opening *opening, oh_source **source, oh_error *err) {
    oh_job *job = oh_job_new(opening);
    *source = &job->source;
    if (opening->request->operands.count > 2)
        return oh_fail(err, OH_INVALID, "give one NET and at most one INIT; see --help");
    job->extras.is_only_run = opening->purpose != OH_TO_SAVE && !opening->request->output;
    const oh_text *text = opening->format == OH_NETDEF_TEXT ? opening->text : NULL;
    const oh_status status = read_netdef(job, opening->name, opening->file, text, false, err);
    if (status != OH_OK) return oh_wrap(err, status, "%s", opening->name);
    OH_TRY(job->graph->opset == OH_CAFFE2_OPSET ? read_companions(job, err)
                                                : oh_refuse_companions(job, err));
    OH_TRY(oh_read_shapes_beside(job, err));
    return oh_finish_loading(job, err);
}

const oh_frontend oh_caffe2_frontend = {.recognises = recognises, .open = open_net};
