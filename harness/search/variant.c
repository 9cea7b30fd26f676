#include "harness/search/variant.h"

oh_status oh_variant_open(oh_variant_run *v, const oh_source *source, const oh_target *target,
                          const oh_words *more, oh_purpose purpose, oh_error *err) {
    *v = (oh_variant_run){.target = target};
    OH_TRY(oh_request_extend(source->request, NULL, more, &v->request, err));
    OH_TRY(oh_source_open(source->context, &v->request, purpose, &v->source, err));
    if (!target->gpu_count) {
        v->target = &v->own_target;
        OH_TRY(oh_target_open(&v->own_target, &v->request, v->source->settings.runtime, err));
    }
    v->settings = oh_target_settings(v->target, &v->source->settings);
    return OH_OK;
}

void oh_variant_close(oh_variant_run *v) {
    oh_target_close(&v->own_target);
    oh_source_close(v->source);
    oh_request_free(&v->request);
}

oh_status oh_variant_predict(const oh_variant_run *v, const oh_settings *settings,
                             oh_verdict *verdict, int64_t *device_bytes, oh_error *err) {
    oh_trial trial;
    OH_TRY(oh_try(v->source, v->target, settings, &trial, err));
    *verdict = trial.verdict;
    const oh_settings unlimited = oh_unlimited(settings);
    if (trial.verdict == OH_OOM && !trial.failure.extrapolated)
        OH_TRY(oh_try(v->source, v->target, &unlimited, &trial, err));
    *device_bytes = trial.device_bytes;
    return OH_OK;
}
