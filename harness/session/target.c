#include "harness/session/target.h"

#include <stdio.h>
#include <stdlib.h>

#include "harness/device/devices.h"

const char *oh_link_name(oh_link link) {
    static const char *const names[] = {"?", "NV", "PIX", "PXB", "PHB", "NODE", "SYS"};
    return names[link];
}

static oh_status read_indices(oh_target *target, const char *list, oh_error *err) {
    char *end;
    for (const char *at = list;; at = end + 1) {
        const long index = strtol(at, &end, 10);
        bool valid = end > at && index >= 0 && index < OH_MAX_GPUS && (!*end || *end == ',');
        for (int i = 0; i < target->gpu_count; i++) valid &= target->indices[i] != index;
        if (!valid)
            return oh_fail(err, OH_INVALID,
                           "--gpu: '%s' is not a list of different GPUs, as 0 or 0,1; for a card's "
                           "name use --card",
                           list);
        target->indices[target->gpu_count++] = (int)index;
        if (!*end) return OH_OK;
    }
}

static void warn_of_mixed_links(oh_target *target) {
    for (int i = 1; i < target->gpu_count; i++) {
        const oh_link link = target->cuda->link(target->indices[0], target->indices[i]);
        if (link > OH_LINK_PXB)
            oh_notes_add(&target->warnings,
                         "GPUs %d and %d are joined by %s, not by NVLink or a PCIe switch; "
                         "training on such a mixed "
                         "set can hang. `ophunt devices` lists the sets that belong together.",
                         target->indices[0], target->indices[i], oh_link_name(link));
    }
}

static oh_status describe_gpu(oh_target *target, int position, oh_describe_gpu *describe,
                              oh_error *err) {
    const int index = target->indices[position];
    oh_gpu_facts facts;
    OH_TRY(describe(index, &facts, err));
    if (facts.others_bytes > 0)
        oh_notes_add(&target->warnings, "GPU %d is in use: %s %s of it.", index,
                     facts.other_processes > 1 ? "other processes hold" : "another process holds",
                     oh_size_text(facts.others_bytes).text);
    if (facts.others_bytes < 0)
        oh_notes_add(
            &target->assumptions,
            "What other processes hold of GPU %d is unknown, so any of it counts as context.",
            index);
    if (position && !oh_equal(facts.name, target->facts.name))
        oh_notes_add(&target->warnings,
                     "The GPUs are of different kinds; the smallest sets the limit.");
    if (!position || facts.total_bytes - facts.others_bytes <
                         target->facts.total_bytes - target->facts.others_bytes)
        target->facts = facts;
    return OH_OK;
}

static oh_status open_gpus(oh_target *target, const char *list, oh_error *err) {
    int present = 0;
    OH_TRY(read_indices(target, list, err));
    OH_TRY(oh_cuda_load(&target->cuda, &present, err));
    for (int i = 0; i < target->gpu_count; i++) {
        if (target->indices[i] >= present)
            return oh_fail(err, OH_DEVICE_FAILED,
                           "there is no GPU %d: this machine has %d, counted from 0",
                           target->indices[i], present);
        OH_TRY(describe_gpu(target, i, target->cuda->describe, err));
        OH_TRY(target->cuda->open(target->indices[i], &target->gpus[i], err));
    }
    warn_of_mixed_links(target);
    return OH_OK;
}

static void take_real_limit(oh_target *target) {
    target->limited = target->limit_is_real = true;
    target->capacity = target->facts.total_bytes;
    target->others = oh_max(target->facts.others_bytes, 0);
    target->compute_capability = target->facts.compute_capability;
    snprintf(target->name, sizeof target->name, "%s", target->facts.name);
}

static oh_status measure_context(oh_target *target, oh_runtime runtime, oh_error *err) {
    OH_TRY(target->gpus[0]->measure(target->gpus[0], &target->context, err));
    const int64_t framework =
        oh_context_bytes(target->compute_capability, oh_runtimes[runtime].loads_kernels_lazily);
    oh_notes_add(&target->assumptions,
                 "The context is ophunt's own, %s at the start; %s usually takes %s on %s cards.",
                 oh_size_text(target->context).text, oh_runtimes[runtime].name,
                 oh_size_text(framework).text, oh_generation_name(target->compute_capability));
    return OH_OK;
}

static void take_named_limit(oh_target *target, const oh_request *request, oh_runtime runtime) {
    const oh_card *card = target->card;
    const int typical = target->gpu_count ? target->facts.compute_capability
                                          : oh_runtimes[runtime].typical_capability;
    target->compute_capability = card ? card->compute_capability : typical;
    target->limited = card || request->memory >= 0 || target->gpu_count;
    target->capacity = request->memory >= 0 ? request->memory
                       : card               ? oh_card_capacity(card)
                                            : target->facts.total_bytes;
    target->others = oh_max(request->others, 0);
    target->context_is_given = request->context >= 0;
    target->context = target->context_is_given
                          ? request->context
                          : oh_context_bytes(target->compute_capability,
                                             oh_runtimes[runtime].loads_kernels_lazily);
    snprintf(target->name, sizeof target->name, "%s",
             card                   ? card->name
             : request->memory >= 0 ? "the given memory"
                                    : target->facts.name);
    const bool measured_later = target->gpu_count && !target->cuda;
    if (target->context_is_given && measured_later)
        oh_notes_add(&target->warnings, "--context is ignored, as the program's own is measured.");
    if (!target->context_is_given && !measured_later)
        oh_notes_add(&target->assumptions,
                     "The CUDA context and libraries take %s, as is usual for %s on %s cards; set "
                     "yours with --context.",
                     oh_size_text(target->context).text, oh_runtimes[runtime].name,
                     oh_generation_name(target->compute_capability));
    if (card && request->memory < 0 && oh_card_capacity_is_estimated(card))
        oh_notes_add(&target->assumptions,
                     "The driver reserves as much of the %s as of similar cards.", card->name);
    if (target->limited && request->others < 0)
        oh_notes_add(&target->assumptions,
                     "Nothing else uses the card; a desktop can hold 1 GiB (--others).");
    if (target->gpu_count &&
        target->capacity > target->facts.total_bytes - oh_max(target->facts.others_bytes, 0))
        oh_notes_add(&target->warnings,
                     "The GPU has less free memory than the limit, so it may fail first.");
}

static oh_status read_limit(oh_target *target, const oh_request *request, oh_error *err) {
    *target = (oh_target){.cpu = request->cpu};
    if (request->cpu && request->gpu)
        return oh_fail(err, OH_INVALID, "give --cpu or --gpu, not both");
    if (request->memory == 0) return oh_fail(err, OH_INVALID, "--memory must be above 0, as 11GiB");
    if (request->memory > 0 && request->memory < 64 * OH_KIB)
        oh_notes_add(&target->warnings,
                     "--memory without a unit is in bytes; write 11GiB or 11178MiB.");
    return request->card ? oh_card_find(request->card, &target->card, err) : OH_OK;
}

static void take_limit(oh_target *target, const oh_request *request, oh_runtime runtime) {
    const bool named =
        target->card || request->memory >= 0 || request->context >= 0 || request->others >= 0;
    if (target->gpu_count && !named)
        take_real_limit(target);
    else
        take_named_limit(target, request, runtime);
}

oh_status oh_target_open(oh_target *target, const oh_request *request, oh_runtime runtime,
                         oh_error *err) {
    OH_TRY(read_limit(target, request, err));
    if (request->gpu) OH_TRY(open_gpus(target, request->gpu, err));
    take_limit(target, request, runtime);
    return target->limit_is_real ? measure_context(target, runtime, err) : OH_OK;
}

oh_status oh_target_describe(oh_target *target, const oh_request *request, oh_runtime runtime,
                             oh_describe_gpu *describe, oh_error *err) {
    OH_TRY(read_limit(target, request, err));
    if (request->gpu) OH_TRY(read_indices(target, request->gpu, err));
    for (int i = 0; i < target->gpu_count; i++) OH_TRY(describe_gpu(target, i, describe, err));
    take_limit(target, request, runtime);
    return OH_OK;
}

void oh_target_close(oh_target *target) {
    for (int i = 0; i < target->gpu_count; i++)
        if (target->gpus[i]) target->gpus[i]->close(target->gpus[i]);
    oh_notes_free(&target->assumptions);
    oh_notes_free(&target->warnings);
    *target = (oh_target){0};
}

oh_settings oh_target_settings(const oh_target *target, const oh_settings *own) {
    oh_settings settings = *own;
    settings.context = target->context;
    settings.compute_capability = target->compute_capability;
    if (target->limited)
        settings.limit = oh_max(0, target->capacity - target->context - target->others);
    return settings;
}

void oh_target_attach(const oh_target *target, int net_gpus, int fullest, oh_settings *settings) {
    int next = 0;
    if (target->gpu_count && target->gpu_count < net_gpus)
        settings->devices[fullest] = target->gpus[next++];
    for (int gpu = 0; gpu < net_gpus; gpu++) {
        if (target->cpu) settings->devices[gpu] = oh_cpu_device();
        if (!settings->devices[gpu] && next < target->gpu_count)
            settings->devices[gpu] = target->gpus[next++];
    }
    settings->context_is_assumed = !target->limit_is_real;
    if (!target->limit_is_real) return;
    settings->room = settings->limit;
    settings->limit = OH_NO_LIMIT;
}
