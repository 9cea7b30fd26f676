#include <stdlib.h>
#include <strings.h>

#include "harness/net/job.h"

/* The shapes of --data, without its values. */
static oh_status add_data_shapes(oh_job *job, oh_words *words, oh_error *err) {
    const oh_file *file;
    OH_TRY(oh_files_get(job->source.context->files, job->options.data, &file, err));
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

static oh_config public_config(const oh_job *job) {
    oh_config config = {.from_file = job->config.from_file && job->rules->saves_key};
    for (int i = 0; config.from_file && i < job->config.entries.count; i++) {
        const oh_config_entry *entry = &job->config.entries.items[i];
        if (job->rules->saves_key(entry->key)) oh_config_set(&config, entry->key, entry->value);
    }
    return config;
}

oh_status oh_job_check_name(const char *path, oh_error *err) {
    static const char *const others[] = {".onnx", ".yaml", ".yml", ".json",
                                         ".zip",  ".pt",   ".pth", ".pkl"};
    const char *suffix = strrchr(oh_path_name(path), '.');
    for (int i = 0; suffix && i < OH_COUNT(others); i++)
        if (!strcasecmp(suffix, others[i]))
            return oh_fail(err, OH_INVALID,
                           "%s: ophunt writes nets only as Caffe2 NetDefs; name it %.*s.pb, or "
                           ".pbtxt for text",
                           path, (int)(suffix - path), path);
    return OH_OK;
}

oh_status oh_job_write(oh_job *job, const oh_graph *graph, oh_net_extras extras, const char *path,
                       oh_text *out, oh_error *err) {
    OH_TRY(oh_job_check_name(path, err));
    oh_config config = public_config(job);
    const oh_words given = extras.options;
    extras.config = &config;
    extras.options = (oh_words){0};
    oh_words_add(&extras.options, given.items, given.count);
    oh_words_hide_paths(&extras.options, &job->graph->arena);
    oh_status status = job->options.data ? add_data_shapes(job, &extras.options, err) : OH_OK;
    if (status == OH_OK)
        status = oh_netdef_write(graph, &extras, oh_ends_with(path, "txt"), out, err);
    free(extras.options.items);
    oh_config_free(&config);
    return status;
}

oh_status oh_job_save(oh_job *job, const char *path, oh_text *out, oh_error *err) {
    oh_net_extras extras = {0};
    oh_request_select(&job->options, OH_ABOUT_NET, &extras.options);
    const oh_status status = oh_job_write(job, job->graph, extras, path, out, err);
    free(extras.options.items);
    return status;
}
