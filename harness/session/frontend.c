#include "harness/session/frontend.h"

#include <stdlib.h>

#include "harness/base/suggest.h"

void oh_context_add(oh_context *context, const oh_frontend *frontend) {
    *OH_PUSH(context->frontends) = frontend;
    for (const oh_op *const *op = frontend->operators; op && *op; op++)
        oh_registry_add(&context->registry, *op);
}

void oh_context_free(oh_context *context) {
    oh_registry_free(&context->registry);
    free(context->frontends.items);
    *context = (oh_context){0};
}

const oh_listing *oh_context_listing(const oh_context *context, int index) {
    for (int i = 0; i < context->frontends.count; i++) {
        const oh_frontend *frontend = context->frontends.items[i];
        for (int own = 0; frontend->listing && frontend->listing(own); own++)
            if (index-- == 0) return frontend->listing(own);
    }
    return NULL;
}

void *oh_source_new(const oh_opening *opening, const oh_source_type *type, size_t bytes) {
    oh_source *source = oh_alloc(1, bytes);
    *source = (oh_source){.type = type,
                          .context = opening->context,
                          .request = opening->request,
                          .name = opening->name,
                          .settings = oh_default_settings(),
                          .batch = 1,
                          .gpu_count = 1};
    return source;
}

/* Leaves in `err` what to say if no front end takes the operand. */
static void examine(oh_opening *opening, oh_text *text, oh_error *err) {
    oh_files *files = opening->context->files;
    const char *name = opening->name;
    opening->exists = files->sealed || oh_equal(name, "-") || oh_file_exists(name);
    oh_suggestion near = {.word = name};
    const oh_listing *listing;
    for (int i = 0; !opening->exists && (listing = oh_context_listing(opening->context, i)); i++)
        oh_suggest_offer(&near, listing->name);
    const oh_file *file;
    if (near.best && !strchr(name, '.')) {
        oh_error_set(err, "%s is neither a file nor a bundled net%s", name,
                     oh_suggest_phrase(&near));
    } else if (oh_files_get(files, name, &file, err) == OH_OK) {
        opening->file = file;
        opening->has_format = oh_sniff(file, &opening->format, text, err) == OH_OK;
        if (!opening->has_format) oh_error_prefix(err, "%s", name);
    }
}

oh_status oh_source_open(const oh_context *context, const oh_request *request, oh_purpose purpose,
                         oh_source **source, oh_error *err) {
    *source = NULL;
    if (!request->operands.count)
        return oh_fail(err, OH_INVALID, "give one NET and at most one INIT; see --help");
    oh_text text = {0};
    oh_opening opening = {.context = context,
                          .request = request,
                          .purpose = purpose,
                          .name = request->operands.items[0],
                          .text = &text};
    examine(&opening, &text, err);
    oh_status status = OH_INVALID;
    for (int i = 0; i < context->frontends.count; i++) {
        if (!context->frontends.items[i]->recognises(&opening)) continue;
        status = context->frontends.items[i]->open(&opening, source, err);
        break;
    }
    oh_text_free(&text);
    return status;
}

oh_status oh_source_save(const oh_context *context, const oh_request *request, const char *path,
                         oh_text *out, oh_error *err) {
    oh_source *source;
    oh_status status = oh_source_open(context, request, OH_TO_SAVE, &source, err);
    if (status == OH_OK)
        status = source->type->save
                     ? source->type->save(source, path, out, err)
                     : oh_fail(err, OH_INVALID, "%s is %s, which cannot be written out; give a net",
                               source->name, source->type->noun);
    oh_source_close(source);
    return status;
}
