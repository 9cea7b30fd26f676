#include "tests/fuzz/fuzz.h"

#include "nets/frontends.h"
#include "ops/ops.h"

void fuzz_command(oh_status (*run)(oh_command *), const char *const *words, const uint8_t *bytes,
                  size_t length) {
    int count = 0;
    while (words[count]) count++;
    oh_files files = {.sealed = true};
    oh_context context = {.files = &files};
    oh_ops_register(&context.registry);
    oh_frontends_register(&context);
    oh_command command = {.context = &context};
    oh_files_add(&files, FUZZ_FILE, oh_file_from_bytes(bytes, length));
    if (oh_request_parse(words, count, &command.request, &command.err) != OH_OK) __builtin_trap();
    command.request.output = "/dev/null";
    command.request.no_remedies = true;
    (void)run(&command);
    oh_request_free(&command.request);
    oh_notes_free(&command.told);
    oh_files_close(&files);
    oh_context_free(&context);
}

void fuzz_net(oh_format format, const uint8_t *bytes, size_t length) {
    oh_file file = oh_file_from_bytes(bytes, length);
    oh_text text = {0};
    oh_error err;
    oh_format found;
    const bool matches = oh_sniff(&file, &found, &text, &err) == OH_OK && found == format;
    oh_text_free(&text);
    oh_file_close(&file);
    if (!matches) return;
    fuzz_command(oh_command_run, (const char *[]){FUZZ_FILE, "--card", "t4", NULL}, bytes, length);
    fuzz_command(oh_command_run,
                 (const char *[]){FUZZ_FILE, format == OH_YAML ? "--infer" : "--train", NULL},
                 bytes, length);
}
