/* `ophunt test`. */
#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "harness/base/limits.h"
#include "harness/check/check.h"
#include "harness/cli/cli.h"

typedef struct {
    oh_command *command;
    oh_device *gpu;
    uint64_t seed;
    int passed, failed, skipped;
    oh_document doc;
    json_t *failures;
} tester;

static void record(tester *t, oh_status status, const char *name, const oh_error *err,
                   const char *const *selection, int count) {
    *(status == OH_OK ? &t->passed : &t->failed) += 1;
    if (status == OH_OK) return;
    oh_words words = {0};
    oh_words_add(&words, selection, count);
    oh_request_select(&t->command->request, OH_ABOUT_DEVICE | OH_ABOUT_NET | OH_ABOUT_FILES,
                      &words);
    oh_text line = {0};
    oh_text_puts(&line, "ophunt test");
    oh_words_quote(&words, &line);
    oh_document_add(&t->doc, OH_LINE, "FAILED %s: %s", name, err->text);
    oh_document_add(&t->doc, OH_CODE, "%s", line.bytes);
    json_array_append_new(t->failures,
                          json_pack("{so so so}", "case", oh_json_text(name), "error",
                                    oh_json_text(err->text), "command", oh_json_text(line.bytes)));
    oh_text_free(&line);
    free(words.items);
}

static void run_built_in(tester *t, const oh_op *op, const oh_case *spec) {
    oh_error err;
    const oh_status status =
        oh_test_case(&t->command->context->registry, op, spec, t->gpu, t->seed, &err);
    record(t, status, oh_arena_printf(&t->doc.arena, "%s, %s", op->name, spec->name), &err,
           (const char *[]){"--op", op->name}, 2);
}

static void run_folder(tester *t, const char *folder) {
    oh_error err;
    oh_test test;
    oh_status status = oh_test_from_folder(&test, &t->command->context->registry, folder, &err);
    if (status == OH_OK) status = oh_test_run(&test, t->gpu, t->seed, &err);
    /* ONNX's cases cover its whole standard; Caffe2's are made for the operators here. */
    const bool unsupported = status == OH_UNSUPPORTED && test.from_onnx;
    oh_test_free(&test);
    t->skipped += unsupported;
    if (!unsupported)
        record(t, status, folder, &err, &folder, 1);
    else if (t->command->request.all)
        oh_document_add(&t->doc, OH_LINE, "skipped %s: %s", folder, err.text);
}

static void run_folders(tester *t, const char *folder, int depth) {
    struct dirent **entries;
    if (oh_is_test_folder(folder)) {
        run_folder(t, folder);
        return;
    }
    const int count = depth < OH_MAX_NESTING ? scandir(folder, &entries, NULL, alphasort) : -1;
    for (int i = 0; i < count; i++) {
        const char *path =
            oh_arena_printf(&t->doc.arena, "%s%s%s", folder, oh_ends_with(folder, "/") ? "" : "/",
                            entries[i]->d_name);
        struct stat about;
        if (entries[i]->d_name[0] != '.' && lstat(path, &about) == 0 &&
            (S_ISDIR(about.st_mode) || oh_is_test_folder(path)))
            run_folders(t, path, depth + 1);
        free(entries[i]);
    }
    if (count >= 0) free(entries);
}

static oh_status run_all(tester *t) {
    const oh_request *request = &t->command->request;
    const oh_registry *registry = &t->command->context->registry;
    for (int i = 0; i < request->operands.count; i++) {
        const int before = t->passed + t->failed + t->skipped;
        run_folders(t, request->operands.items[i], 0);
        if (t->passed + t->failed + t->skipped == before)
            return oh_fail(
                &t->command->err, OH_INVALID,
                "%s holds no case; a case is a folder with net.pb, inputs.pb and outputs.pb",
                request->operands.items[i]);
    }
    for (int i = 0; i < registry->ops.count && !request->operands.count; i++)
        for (int j = 0; j < registry->ops.items[i]->case_count; j++)
            if (!request->only_op || oh_equal(request->only_op, registry->ops.items[i]->name))
                run_built_in(t, registry->ops.items[i], &registry->ops.items[i]->cases[j]);
    if (t->passed + t->failed + t->skipped) return OH_OK;
    return oh_fail(&t->command->err, OH_INVALID,
                   "--op %s has no cases; `ophunt ops` lists the operators", request->only_op);
}

oh_status oh_command_test(oh_command *command) {
    oh_target target;
    oh_status status = oh_target_open(&target, &command->request, OH_CAFFE2, &command->err);
    tester t = {command, target.gpus[0], (uint64_t)oh_max(command->request.seed, 0),
                .failures = json_array()};
    if (status == OH_OK) status = run_all(&t);
    oh_target_close(&target);
    if (t.skipped)
        oh_document_add(
            &t.doc, OH_LINE,
            "%d skipped, for operators or types that ophunt does not have (--all lists them)",
            t.skipped);
    oh_document_add(&t.doc, OH_LINE, "%d passed, %d failed", t.passed, t.failed);
    json_t *data = json_pack("{si si si si so}", "schema", 1, "passed", t.passed, "failed",
                             t.failed, "skipped", t.skipped, "failures", t.failures);
    command->exit = t.failed ? OH_EXIT_FAILS : OH_EXIT_FITS;
    if (status == OH_OK) return oh_cli_emit_document(command, &t.doc, data, NULL);
    oh_document_free(&t.doc);
    json_decref(data);
    return status;
}
