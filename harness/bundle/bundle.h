/* The attachment for a bug report. docs/formats.md describes it. */
#pragma once

#include "harness/report/report.h"
#include "harness/session/frontend.h"

enum { OH_BUNDLE_FORMAT = 1 };
#define OH_BUNDLE_NET "net.pb"

/* Whole or not at all. */
oh_status oh_bundle_write(const oh_answer *answer, const char *path, oh_error *err);

typedef struct {
    json_t *manifest, *report;
    oh_words limit; /* the options for the card that it was made for */
} oh_bundle;

/* Adds the net to `files` as OH_BUNDLE_NET, and seals them. Free the bundle whatever the status. */
oh_status oh_bundle_read(oh_files *files, const char *path, oh_bundle *bundle, oh_error *err);
void oh_bundle_free(oh_bundle *bundle);
