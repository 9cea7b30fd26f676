/* The attachment for a bug report. docs/formats.md describes it. */
#pragma once

#include "harness/report/report.h"
#include "harness/session/frontend.h"

/* A bundle has the lowest format that can hold it, so that older releases open what they can. */
enum {
    OH_BUNDLE_OF_NET = 1,
    OH_BUNDLE_OF_RECORDING = 2,
    OH_NEWEST_BUNDLE = OH_BUNDLE_OF_RECORDING
};
#define OH_BUNDLE_NET "net.pb"
#define OH_BUNDLE_RECORDING "recording.pb"
#define OH_BUNDLE_WHOLE_RUN "whole-run.pb" /* after a failure: the same program without a limit */

/* write.c. Whole or not at all. */
oh_status oh_bundle_write(const oh_answer *answer, const char *path, oh_error *err);
oh_text *oh_bundle_new_member(oh_members *members, const char *name);
/* For a source's `pack`. A source of recordings that has none gets those of its answer's traces. */
void oh_bundle_add_recording(oh_members *members, const char *name,
                             const struct oh_recording *recording);

/* summary.c: report.md. */
void oh_bundle_write_summary(const oh_answer *answer, const char *path, oh_text *out);
/* repro_program.c: a PyTorch program that fails as the answer's recording does. */
void oh_write_repro_program(const oh_answer *answer, const oh_words *limit, oh_text *out);

/* compared.c: the fields of a run's JSON that a replay compares, by name: "failure.op". */
json_t *oh_compared_fields(const json_t *report);

/* read.c */
typedef struct {
    json_t *manifest, *compared;
    const char *subject; /* the member to run: OH_BUNDLE_NET or OH_BUNDLE_RECORDING */
    oh_words limit;      /* the options for the card that it was made for */
    oh_words changes;    /* what --with changed of a recording's allocator */
} oh_bundle;

bool oh_is_bundle(const oh_file *file);
/* Adds what a replay runs to `files`, and seals them. Free the bundle whatever the status. */
oh_status oh_bundle_read(oh_files *files, const char *path, oh_bundle *bundle, oh_error *err);
void oh_bundle_free(oh_bundle *bundle);
/* Its report.json. The message does not name the file. */
oh_status oh_bundle_read_report(const oh_file *file, oh_text *report, oh_error *err);
