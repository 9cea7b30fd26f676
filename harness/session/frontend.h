/* From the user's operands to a source. Each kind of input has a front end; they are tried in turn.
 */
#pragma once

#include "harness/op/registry.h"
#include "harness/session/files.h"
#include "harness/session/source.h"

/* Before an operator's type, this makes the operand of `ophunt op`. */
#define OH_SINGLE_OPERATOR "op:"

typedef enum {
    OH_TO_RUN,
    OH_TO_RESIZE, /* a search will change batch and scale, although the request does not */
    OH_TO_SAVE,   /* it is only written out, as it was read */
} oh_purpose;

/* What a front end is shown. */
typedef struct {
    const struct oh_context *context;
    const oh_request *request; /* has at least one operand */
    oh_purpose purpose;
    const char *name;    /* the first operand */
    bool exists;         /* something has that path */
    const oh_file *file; /* NULL if it cannot be read as a file */
    bool has_format;     /* the file looks like a net or a config */
    oh_format format;
    const oh_text *text; /* of a text format, decoded */
} oh_opening;

/* Something that ships with ophunt, and is asked for by name. */
typedef struct {
    const char *name, *about;
    const char *const *options; /* its defaults, ended by NULL */
    bool is_program;            /* it needs PyTorch */
} oh_listing;

typedef struct {
    bool (*recognises)(const oh_opening *opening);
    /* Sets `*source` as soon as there is something to close, whatever the status. */
    oh_status (*open)(const oh_opening *opening, oh_source **source, oh_error *err);
    /* What it ships; NULL after the last. May be NULL. */
    const oh_listing *(*listing)(int index);
    const oh_op *const *operators; /* that only its nets use, ended by NULL; may be NULL */
} oh_frontend;

/* What main() hands to the harness. */
typedef struct oh_context {
    oh_registry registry;
    OH_VECTOR(const oh_frontend *) frontends;
    oh_files *files;
} oh_context;

void oh_context_add(oh_context *context, const oh_frontend *frontend);
/* The files are not its own. */
void oh_context_free(oh_context *context);
/* What all front ends ship; NULL after the last. */
const oh_listing *oh_context_listing(const oh_context *context, int index);

/* The context and the request must outlive the source. Close it whatever the status. */
oh_status oh_source_open(const oh_context *context, const oh_request *request, oh_purpose purpose,
                         oh_source **source, oh_error *err);
/* What `ophunt nets NAME -o path` writes. */
oh_status oh_source_save(const oh_context *context, const oh_request *request, const char *path,
                         oh_text *out, oh_error *err);
/* For front ends: a zeroed block of `bytes` that starts with an oh_source. */
void *oh_source_new(const oh_opening *opening, const oh_source_type *type, size_t bytes);
