/* A Hugging Face model becomes a program: hugging_face.py, with the options as its arguments. */
#include <stdlib.h>

#include "harness/program/command.h"
#include "nets/programs/programs.h"

static const char hub_prefix[] = "hf:";

static bool is_on_hub(const oh_opening *opening) {
    return !opening->exists && oh_starts_with(opening->name, hub_prefix);
}

static bool folder_has(const char *folder, const char *name) {
    oh_text path = {0};
    oh_text_printf(&path, "%s/%s", folder, name);
    const bool has = oh_file_exists(oh_text_string(&path));
    oh_text_free(&path);
    return has;
}

static bool is_json(const oh_opening *opening) {
    const char *text = oh_text_string(opening->text);
    return text[strspn(text, " \t\n")] == '{';
}

static bool has_model_type(const oh_opening *opening) {
    return strstr(oh_text_string(opening->text), "\"model_type\"");
}

/* Also any JSON that is no Detectron config, so that `check` can say what is wrong with it. */
static bool is_config(const oh_opening *opening) {
    if (opening->file && oh_equal(oh_path_name(opening->name), "config.json")) return true;
    return is_json(opening) && (has_model_type(opening) || opening->format != OH_YAML);
}

/* Folders from the Hub that hold something else than one model. */
static const struct {
    const char *file, *advice;
} other_folders[] = {
    {"adapter_config.json", "holds an adapter; give its base model, with --lora RANK"},
    {"model_index.json", "holds a diffusers pipeline; give a program that runs it, after --"},
};

static const char *advice_on_folder(const char *folder) {
    for (int i = 0; i < OH_COUNT(other_folders) && !folder_has(folder, "config.json"); i++)
        if (folder_has(folder, other_folders[i].file)) return other_folders[i].advice;
    return NULL;
}

/* A bundle can name anything, and must never start it. */
static bool recognises(const oh_opening *opening) {
    if (opening->context->files->sealed) return false;
    return is_on_hub(opening) || is_config(opening) || folder_has(opening->name, "config.json") ||
           advice_on_folder(opening->name);
}

static bool trains(const oh_request *request) {
    return request->train || request->lora > 0;
}

static oh_status check(const oh_opening *opening, oh_error *err) {
    const oh_request *request = opening->request;
    const char *advice = advice_on_folder(opening->name);
    if (advice) return oh_fail(err, OH_INVALID, "%s %s", opening->name, advice);
    if (is_json(opening) && !has_model_type(opening))
        return oh_fail(
            err, OH_INVALID,
            "%s is JSON, but has no model_type, so it is no config of Transformers; give a "
            "net or a program, or compare two reports with `ophunt diff`",
            opening->name);
    if (oh_equal(opening->name, hub_prefix))
        return oh_fail(err, OH_INVALID, "name the model, as in hf:Qwen/Qwen3-8B");
    if (request->quantize && request->train && request->lora <= 0)
        return oh_fail(err, OH_INVALID, "quantized weights cannot be trained; add --lora RANK");
    if (request->gpus > 1 && (!trains(request) || request->quantize))
        return oh_fail(err, OH_INVALID,
                       "--gpus shards the training of an unquantized model. For anything else, "
                       "write the program out with `ophunt nets %s -o FILE.py`, and change it",
                       opening->name);
    return OH_OK;
}

/* The script's options have the names and the values of ophunt's. */
static void pass_on(const oh_request *request, const char *option, oh_words *command) {
    for (int i = 0; i + 1 < request->words.count; i++)
        if (oh_equal(request->words.items[i], option))
            oh_words_add(command, request->words.items + i, 2);
}

static oh_words arguments_for(const oh_opening *opening) {
    static const char *const sizes[] = {"--batch", "{batch}", "--seq", "{seq}"};
    const oh_request *request = opening->request;
    oh_words words = {0};
    *OH_PUSH(words) = "--model";
    *OH_PUSH(words) = opening->name;
    oh_words_add(&words, sizes, OH_COUNT(sizes));
    if (trains(request)) *OH_PUSH(words) = "--train";
    if (request->gpus > 1) *OH_PUSH(words) = "--shard";
    if (request->dtype != OH_MODEL_OWN_TYPE) pass_on(request, "--dtype", &words);
    if (request->quantize) pass_on(request, "--quantize", &words);
    pass_on(request, "--lora", &words);
    pass_on(request, "--optimizer", &words);
    return words;
}

static void state_assumptions(oh_program *program) {
    const oh_request *request = &program->request;
    oh_source *source = &program->source;
    source->remark =
        oh_arena_printf(&source->arena, "for %s, with --batch %" PRId64 " --dim seq=%" PRId64,
                        request->lora > 0 ? "training LoRA adapters"
                        : trains(request) ? "training"
                                          : "inference",
                        source->batch, oh_command_given_dim(program, "seq"));
    if (request->dtype == OH_MODEL_OWN_TYPE)
        oh_notes_add(&source->assumptions,
                     "The weights have the type that config.json names, or else float32; set it "
                     "with --dtype.");
    if (!trains(request)) {
        oh_notes_add(&source->assumptions,
                     "Each sequence is a prompt, but for its last few tokens, which are generated. "
                     "A model that cannot generate makes one forward pass.");
        return;
    }
    oh_notes_add(&source->assumptions,
                 "Training is without padding, autocast or master weights in float32%s.",
                 oh_request_gives(request, "--optimizer") ? "" : ", and with AdamW");
    if (request->lora > 0)
        oh_notes_add(
            &source->assumptions,
            "Every linear layer but the head has an adapter, in float32 as PEFT makes it.");
    if (request->gpus > 1) oh_notes_add(&source->assumptions, "FSDP 2 shards each block.");
}

static oh_status open_model(const oh_opening *opening, oh_source **source, oh_error *err) {
    static const char *const defaults[] = {"--batch", "1", "--dim", "seq=512"};
    OH_TRY(check(opening, err));
    oh_program_plan plan = {
        .command = arguments_for(opening),
        .noun = "a Hugging Face model",
        .options = {.topics = OH_ABOUT_MODEL,
                    .names = trains(opening->request) ? "--train --optimizer" : "--infer"}};
    oh_words_add(&plan.defaults, defaults, OH_COUNT(defaults));
    /* For config.json. The program is ours, and runs no code from the Hub. */
    if (is_on_hub(opening)) *OH_PUSH(plan.defaults) = "--network";
    const oh_status status =
        oh_bundled_program_open(opening, "hugging_face.py", &plan, source, err);
    if (status == OH_OK) state_assumptions(oh_program_of(*source));
    free(plan.command.items);
    free(plan.defaults.items);
    return status;
}

const oh_frontend oh_hugging_face_frontend = {.recognises = recognises, .open = open_model};
