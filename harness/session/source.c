/* Reads NET, INIT and the config, or builds the net. */
#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/session/job.h"
#include "nets/nets.h"
#include "ops/detect/detectron_net.h"

#define INIT_NAMES "param_init_net.pb param_init_net.pbtxt init_net.pb init_net.pbtxt"

static oh_status apply_set(oh_job *job, const char *assignment, oh_error *err) {
    const size_t length = strcspn(assignment, "= ");
    const char *key = oh_arena_copy(&job->graph->arena, assignment, length);
    const char *value = assignment + length + strspn(assignment + length, "= ");
    if (!*value) return oh_fail(err, OH_INVALID, "--set %s: write it as KEY=VALUE", assignment);
    if (!oh_config_has(&job->config, key) && oh_detectron_check_key(key, err) != OH_OK)
        return oh_wrap(err, OH_INVALID, "--set");
    oh_config_set(&job->config, key, value);
    return OH_OK;
}

static oh_status finish_config(oh_job *job, oh_error *err) {
    const oh_words *own = &job->extras.options;
    for (int i = 1; i < own->count; i++)
        if (oh_equal(own->items[i - 1], "--set")) OH_TRY(apply_set(job, own->items[i], err));
    for (int i = 0; i < job->typed->sets.count; i++)
        OH_TRY(apply_set(job, job->typed->sets.items[i], err));
    return oh_config_check(&job->config, err);
}

static oh_status build_from_config(oh_job *job, oh_error *err) {
    OH_TRY(finish_config(job, err));
    if (job->typed->gpus > 0) oh_config_set_int(&job->config, "NUM_GPUS", job->typed->gpus);
    if (job->typed->batch > 0 && !job->typed->infer)
        oh_config_set_int(&job->config, "TRAIN.IMS_PER_BATCH", job->typed->batch);
    if (job->typed->infer) oh_config_set(&job->config, "OPHUNT.INFERENCE", "True");
    job->from_config = true;
    return oh_detectron_build(job->graph, &job->config, &job->assumptions, err);
}

typedef enum { AS_NET, AS_INIT, AS_CONFIG } file_role;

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
    if (format == OH_YAML) {
        OH_TRY(oh_yaml_read(text, &job->config, err));
        return role == AS_NET ? build_from_config(job, err) : OH_OK;
    }
    if (format == OH_ONNX)
        return oh_onnx_read(job->graph, file,
                            job->files->sealed ? NULL : oh_files_sibling(job->files, path, ""),
                            err);
    return oh_netdef_read(job->graph, file, format == OH_NETDEF_TEXT ? text : NULL, role == AS_INIT,
                          &job->extras, &job->warnings, err);
}

static oh_status read_file(oh_job *job, const char *path, file_role role, oh_error *err) {
    const oh_file *file;
    OH_TRY(oh_files_get(job->files, path, &file, err));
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
static bool fills_its_weights(const oh_graph *graph) {
    bool *written = oh_alloc((size_t)graph->blobs.count + 1, sizeof *written), all = true;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        for (int i = 0; i < node->input_count; i++)
            all &= node->inputs[i] == OH_NO_BLOB || written[node->inputs[i]];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] != OH_NO_BLOB) written[node->outputs[i]] = true;
    }
    free(written);
    return all || graph->init.count || graph->feeds.count;
}

static const char *find_init(oh_job *job) {
    const char *name = oh_path_name(job->net), *mark = strstr(name, "predict_net");
    const char *twin = mark ? oh_arena_printf(&job->graph->arena, "%.*sinit%s", (int)(mark - name),
                                              name, mark + strlen("predict"))
                            : "";
    const char *path = oh_files_beside(job->files, job->net, twin);
    return path ? path : oh_files_beside(job->files, job->net, INIT_NAMES);
}

static oh_status read_companions(oh_job *job, oh_error *err) {
    const oh_options *typed = job->typed;
    const char *init = typed->operands.count > 1 ? typed->operands.items[1] : NULL;
    if (!init && !fills_its_weights(job->graph) && (init = find_init(job)))
        oh_notes_add(&job->used, "%s", init);
    if (init) OH_TRY(read_file(job, init, AS_INIT, err));
    if (init && only_fills(&job->graph->nodes) && !only_fills(&job->graph->init))
        return oh_fail(err, OH_INVALID,
                       "%s only fills blobs, so NET and INIT are swapped; give %s first", job->net,
                       init);
    const char *config = typed->config;
    if (!config && !job->config.from_file && oh_detectron_is_net(job->graph) &&
        (config = oh_files_beside(job->files, job->net, "config.yaml config.yml")))
        oh_notes_add(&job->used, "%s", config);
    if (config) OH_TRY(read_file(job, config, AS_CONFIG, err));
    if (finish_config(job, err) != OH_OK)
        return oh_wrap(err, OH_INVALID, "%s", config ? config : job->net);
    return OH_OK;
}

static oh_status build_bundled(oh_job *job, const oh_bundled_net *net, oh_error *err) {
    for (const char *const *word = net->options; *word; word++)
        *OH_PUSH(job->extras.options) = *word;
    job->graph->name = net->name;
    if (net->caveat) oh_notes_add(&job->assumptions, "%s", net->caveat);
    if (net->build) {
        net->build(job->graph);
        return OH_OK;
    }
    for (const char *const *pair = net->config; *pair; pair += 2)
        oh_config_set(&job->config, pair[0], pair[1]);
    job->config.from_file = true;
    return build_from_config(job, err);
}

static oh_status read_net(oh_job *job, oh_error *err) {
    const oh_options *typed = job->typed;
    const bool on_disk = job->files->sealed || oh_equal(job->net, "-") || oh_file_exists(job->net);
    oh_suggestion near = {.word = job->net};
    const oh_bundled_net *bundled = on_disk ? NULL : oh_bundled_net_named(job->net);
    for (int i = 0; !on_disk && i < oh_bundled_net_count; i++)
        oh_suggest_offer(&near, oh_bundled_nets[i].name);
    if (!bundled && near.best && !strchr(job->net, '.'))
        return oh_fail(err, OH_INVALID, "%s is neither a file nor a bundled net%s", job->net,
                       oh_suggest_phrase(&near));
    OH_TRY(bundled ? build_bundled(job, bundled, err) : read_file(job, job->net, AS_NET, err));
    if (bundled || job->from_config || job->graph->opset != OH_CAFFE2_OPSET) {
        if (typed->operands.count > 1 || typed->config)
            return oh_fail(err, OH_INVALID, "%s: INIT and --config go with a NetDef only",
                           job->net);
    } else {
        OH_TRY(read_companions(job, err));
    }
    return bundled || job->from_config ? OH_OK : oh_job_read_shapes_beside(job, err);
}

oh_status oh_job_load(oh_job *job, oh_files *files, const oh_options *typed, oh_error *err) {
    *job = (oh_job){files, typed, .graph = oh_graph_new()};
    job->extras.config = &job->config;
    if (typed->operands.count < 1 || typed->operands.count > 2)
        return oh_fail(err, OH_INVALID, "give one NET and at most one INIT; see --help");
    job->net = typed->operands.items[0];
    OH_TRY(read_net(job, err));

    /* A file may describe its net, but not choose devices or other files. */
    oh_options own;
    oh_words words = {0};
    oh_status status =
        oh_options_parse(job->extras.options.items, job->extras.options.count, &own, err);
    if (status == OH_OK) {
        oh_options_select(&own, OH_ABOUT_NET, &words);
        oh_words_add(&words, typed->words.items, typed->words.count);
        status = oh_options_parse(words.items, words.count, &job->options, err);
    }
    oh_options_free(&own);
    free(words.items);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", job->net);
}

/* The shapes of --data, without its values. */
static oh_status add_data_shapes(oh_job *job, oh_words *words, oh_error *err) {
    const oh_file *file;
    OH_TRY(oh_files_get(job->files, job->options.data, &file, err));
    oh_named_tensors tensors = {0};
    const oh_status status = oh_caffe2_tensors_read(job->graph, file, &tensors, err);
    for (int i = 0; i < tensors.count; i++) {
        const oh_named_tensor *tensor = &tensors.items[i];
        *OH_PUSH(*words) = "--input";
        *OH_PUSH(*words) = oh_arena_printf(&job->graph->arena, "%s=%s:%s", tensor->name,
                                           oh_shape_text(&tensor->value.shape).text,
                                           oh_dtype_name(tensor->value.dtype));
    }
    free(tensors.items);
    return status;
}

oh_status oh_job_export(oh_job *job, oh_files *files, const oh_options *typed, bool as_text,
                        oh_text *out, oh_error *err) {
    OH_TRY(oh_job_load(job, files, typed, err));
    oh_net_extras extras = {&job->config};
    oh_options_select(&job->options, OH_ABOUT_NET, &extras.options);
    const oh_status status = job->options.data ? add_data_shapes(job, &extras.options, err) : OH_OK;
    if (status == OH_OK) oh_netdef_write(job->graph, &extras, as_text, out);
    free(extras.options.items);
    return status;
}
