#include "tests/fuzz/fuzz.h"

void fuzz_command(oh_status (*run)(oh_command *), const char *const *words, const uint8_t *bytes,
                  size_t length) {
    int count = 0;
    while (words[count]) count++;
    oh_command command = {.files.sealed = true};
    oh_files_add(&command.files, FUZZ_FILE, oh_file_from_bytes(bytes, length));
    if (oh_options_parse(words, count, &command.options, &command.err) != OH_OK) __builtin_trap();
    command.options.output = "/dev/null";
    command.options.no_remedies = true;
    (void)run(&command);
    oh_options_free(&command.options);
    oh_files_close(&command.files);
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
