/* A diagnosis as lines and as JSON. */
#include "harness/explain/diagnosis.h"

#define TO_REPRODUCE                                                                               \
    "to see what holds the memory and what would fit, with no GPU, add your arguments to"

static const char *const cause_names[] = {
    [OH_CAUSE_UNKNOWN] = NULL,        [OH_CAUSE_NOT_OOM] = "not-oom",
    [OH_CAUSE_HOST_RAM] = "host-ram", [OH_CAUSE_LIMIT] = "limit",
    [OH_CAUSE_TOO_BIG] = "too-big",   [OH_CAUSE_OTHER_PROCESS] = "other-process",
    [OH_CAUSE_LEAK] = "leak",         [OH_CAUSE_FRAGMENTATION] = "fragmentation",
};

static const struct {
    const char *name, *phrase;
} stages[] = {
    [OH_STAGE_UNKNOWN] = {NULL, NULL},
    [OH_STAGE_LOADING] = {"loading", "while loading weights"},
    [OH_STAGE_FORWARD] = {"forward", "in the forward pass"},
    [OH_STAGE_BACKWARD] = {"backward", "in the backward pass"},
    [OH_STAGE_OPTIMIZER] = {"optimizer", "in the optimizer's step"},
    [OH_STAGE_EVALUATION] = {"evaluation", "in evaluation or inference"},
    [OH_STAGE_GENERATION] = {"generation", "while generating"},
    [OH_STAGE_BOX_MATCHING] = {"box-matching", "in box matching"},
    [OH_STAGE_VAE] = {"vae", "in the VAE"},
    [OH_STAGE_KV_CACHE] = {"kv-cache", "while making the KV cache"},
    [OH_STAGE_WARM_UP] = {"warm-up", "while reserving room to compute"},
    [OH_STAGE_BUILD] = {"build", "while building the engine"},
};

const char *oh_path_last_part(const char *path) {
    const char *name = path;
    for (const char *at = path; *at; at++)
        if (*at == '/' || *at == '\\') name = at + 1;
    return name;
}

const char *oh_place_text(const char *file, int64_t line, oh_arena *arena) {
    return line >= 0 ? oh_arena_printf(arena, "%s:%" PRId64, file, line) : file;
}

static json_t *number_or_null(int64_t number) {
    return number >= 0 ? json_integer(number) : json_null();
}

json_t *oh_diagnosis_json(oh_log *log, const oh_diagnosis *d) {
    const oh_frame *place = log->place;
    const char *next_step = d->next_step;
    if (place && oh_error_is_on_gpu(log->error) && d->cause == OH_CAUSE_TOO_BIG)
        next_step = oh_arena_printf(
            &log->arena, "at %s, %s",
            oh_place_text(oh_path_last_part(place->file), place->line, &log->arena), next_step);
    if (d->reproduce)
        next_step =
            oh_arena_printf(&log->arena, "%s. Then, " TO_REPRODUCE ": %s", next_step, d->reproduce);
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"schema", json_integer(1)},
        {"framework", oh_json_text(oh_framework_name(log->framework))},
        {"cause", oh_json_text(cause_names[d->cause])},
        {"op_type", oh_json_text(log->text[OH_SAYS_OP])},
        {"output", oh_json_text(log->text[OH_SAYS_OUTPUT])},
        {"gpu", number_or_null(log->number[OH_SAYS_GPU])},
        {"requested_bytes", number_or_null(log->number[OH_SAYS_REQUESTED])},
        {"capacity_bytes", number_or_null(d->capacity)},
        {"node", oh_json_text(log->text[OH_SAYS_NODE])},
        {"summary", oh_json_text(d->headline)},
        {"reason", oh_json_text(d->reason)},
        {"next_step", oh_json_text(next_step)},
        {"file", oh_json_text(place ? place->file : NULL)},
        {"line", number_or_null(place ? place->line : -1)},
        {"stage", oh_json_text(stages[log->stage].name)},
        {"reproduce", oh_json_text(d->reproduce)},
    };
    json_t *json = json_object();
    for (int i = 0; i < OH_COUNT(fields); i++)
        json_object_set_new(json, fields[i].key, fields[i].value);
    return json;
}

static void describe_place(const oh_log *log, oh_document *doc) {
    const char *op = log->text[OH_SAYS_OP], *output = log->text[OH_SAYS_OUTPUT],
               *name = output ? output : log->text[OH_SAYS_NODE];
    oh_text text = {0};
    if (log->framework != OH_FROM_UNKNOWN)
        oh_text_printf(&text, ", %s", oh_framework_name(log->framework));
    if (op) oh_text_printf(&text, ", in %s", op);
    if (name) oh_text_printf(&text, " -> %s", name);
    if (log->number[OH_SAYS_GPU] >= 0)
        oh_text_printf(&text, ", on GPU %" PRId64, log->number[OH_SAYS_GPU]);
    if (log->place)
        oh_text_printf(&text, ", at %s",
                       oh_place_text(log->place->file, log->place->line, &doc->arena));
    if (log->stage != OH_STAGE_UNKNOWN) oh_text_printf(&text, ", %s", stages[log->stage].phrase);
    if (text.length) oh_document_add(doc, OH_DETAIL, "where: %s", text.bytes + strlen(", "));
    oh_text_free(&text);
}

static void describe_asides(const oh_log *log, oh_document *doc) {
    if (log->signs & OH_SIGN_SURVIVED)
        oh_document_add(doc, OH_DETAIL, "note: the GPU had run out earlier, and the run went on");
    if (log->signs & OH_SIGN_RETRIED)
        oh_document_add(doc, OH_DETAIL,
                        "note: it then tried to go on, and the log shows no later error");
    if (log->signs & OH_SIGN_FOLLOWED)
        oh_document_add(doc, OH_DETAIL,
                        "note: another error follows; nothing shows that the run had recovered, so "
                        "it counts as a consequence");
    if ((log->signs & OH_SIGN_RENUMBERED) && log->smi_gpu >= 0)
        oh_document_add(doc, OH_DETAIL,
                        "note: by CUDA_VISIBLE_DEVICES it ran on GPU %" PRId64
                        " of nvidia-smi, which shows %s in use",
                        log->smi_gpu, oh_size_text(log->number[OH_SAYS_SMI_USED]).text);
    if (log->near_sets)
        oh_document_add(doc, OH_DETAIL,
                        "the GPUs' links differ; if several of them hang or grow, use a set with "
                        "near links: %s",
                        log->near_sets);
}

void oh_diagnosis_describe(const oh_log *log, const oh_diagnosis *d, bool is_joined,
                           oh_document *doc) {
    const bool has_cause = d->cause != OH_CAUSE_UNKNOWN;
    oh_document_add(doc, has_cause ? OH_BAD_NEWS : OH_DOUBTFUL_NEWS, "%s", d->headline);
    describe_place(log, doc);
    oh_document_add(doc, OH_DETAIL, "why: %s", d->reason);
    describe_asides(log, doc);
    if (has_cause || !is_joined) oh_document_add(doc, OH_DETAIL, "next: %s", d->next_step);
    if (d->reproduce && !is_joined)
        oh_document_add(doc, OH_DETAIL, "then: " TO_REPRODUCE ": %s", d->reproduce);
}
