#include "nets/detectron/detectron.h"
#include "nets/detectron/model.h"

static oh_status apply_set(oh_job *job, const char *assignment, bool is_typed, oh_error *err) {
    const size_t length = strcspn(assignment, "= ");
    const char *key = oh_arena_copy(&job->graph->arena, assignment, length);
    const char *value = assignment + length + strspn(assignment + length, "= ");
    if (!*value) return oh_fail(err, OH_INVALID, "--set %s: write it as KEY=VALUE", assignment);
    if (!oh_config_has(&job->config, key) &&
        oh_detectron_check_key(key, OH_KEY_DECIDES, &job->source.warnings, err) != OH_OK)
        return oh_wrap(err, OH_INVALID, "--set");
    const bool can_matter = oh_config_key_is_read(key);
    if (is_typed && !can_matter)
        oh_notes_add(&job->source.assumptions, "--set %s changes no size.", key);
    (is_typed && can_matter ? oh_config_set_typed : oh_config_set)(&job->config, key, value);
    return OH_OK;
}

oh_status oh_detectron_finish_config(oh_job *job, oh_error *err) {
    const oh_key_use use = job->from_config ? OH_KEY_DECIDES : OH_KEY_ACCOMPANIES;
    if (job->from_config) OH_TRY(oh_refuse_relatives(&job->config, job->source.name, err));
    for (int i = 0; i < job->config.entries.count; i++)
        OH_TRY(oh_detectron_check_key(job->config.entries.items[i].key, use, &job->source.warnings,
                                      err));
    const oh_words *own = &job->extras.options;
    for (int i = 1; i < own->count; i++)
        if (oh_equal(own->items[i - 1], "--set")) OH_TRY(apply_set(job, own->items[i], false, err));
    for (int i = 0; i < job->source.request->sets.count; i++)
        OH_TRY(apply_set(job, job->source.request->sets.items[i], true, err));
    return oh_config_check(&job->config, err);
}

oh_status oh_detectron_load(oh_job *job, oh_error *err) {
    job->from_config = true;
    OH_TRY(oh_detectron_finish_config(job, err));
    if (job->source.request->gpus > 0)
        oh_config_set_int(&job->config, "NUM_GPUS", job->source.request->gpus);
    if (job->source.request->batch > 0 && !job->source.request->infer)
        oh_config_set_int(&job->config, "TRAIN.IMS_PER_BATCH", job->source.request->batch);
    if (job->source.request->infer) oh_config_set(&job->config, "OPHUNT.INFERENCE", "True");
    return oh_detectron_build(&job->source.context->registry, job->graph, &job->config,
                              &job->source.assumptions, err);
}
