#include "harness/program/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    return length;
}

/* The length of the name, if {name} starts at `at`. A shell's ${name} is not one. */
static size_t placeholder_at(const char *word, const char *at) {
    if (*at != '{' || (at > word && at[-1] == '$')) return 0;
    const size_t length = name_length(at + 1);
    return at[1 + length] == '}' ? length : 0;
}

static bool is_named(const char *text, size_t length, const char *name) {
    return strlen(name) == length && !strncmp(text, name, length);
}

bool oh_command_has_dim(const oh_program *program, const char *name) {
    for (int i = 0; i < program->command.count; i++)
        for (const char *word = program->command.items[i], *at = word; *at; at++)
            if (placeholder_at(word, at) && is_named(at + 1, placeholder_at(word, at), name))
                return true;
    return false;
}

/* 0 unless it is NAME=N with N above 0. */
static int64_t value_of(const char *dim) {
    const char *digits = dim + name_length(dim);
    if (digits == dim || *digits++ != '=') return 0;
    char *end;
    errno = 0;
    const int64_t value = strtoll(digits, &end, 10);
    return *end || errno || value < 1 ? 0 : value;
}

static int64_t given_value(const oh_request *request, const char *name, size_t length) {
    if (is_named(name, length, "batch") && request->batch > 0) return request->batch;
    for (int i = request->dims.count - 1; i >= 0; i--) {
        const char *dim = request->dims.items[i];
        if (name_length(dim) == length && !strncmp(dim, name, length)) return value_of(dim);
    }
    return 0;
}

int64_t oh_command_given_dim(const oh_program *program, const char *name) {
    return given_value(&program->request, name, strlen(name));
}

static oh_status check_dim(const oh_program *program, const char *dim, oh_error *err) {
    if (!value_of(dim))
        return oh_fail(err, OH_INVALID, "--dim: '%s' is not NAME=N with N above 0, as seq=512",
                       dim);
    char *name = oh_alloc(strlen(dim) + 1, 1);
    memcpy(name, dim, name_length(dim));
    const bool is_used = oh_equal(name, "batch") || oh_command_has_dim(program, name);
    if (!is_used)
        oh_error_set(err, "--dim %s: the command has no {%s}; write that where the number goes",
                     dim, name);
    free(name);
    return is_used ? OH_OK : OH_INVALID;
}

/* Braces are common in code and in patterns, so only those that are all of a value count. */
static oh_status check_word(const oh_program *program, const char *word, const char *searched,
                            oh_error *err) {
    for (const char *at = word; *at; at++) {
        const size_t length = placeholder_at(word, at);
        const char *name = at + 1;
        if (!length || given_value(&program->request, name, length) ||
            (searched && is_named(name, length, searched)))
            continue;
        if (is_named(name, length, "batch"))
            return oh_fail(err, OH_INVALID,
                           "the command has {batch}; give it a value with --batch N, or search it "
                           "with `ophunt fit`");
        if ((at == word || at[-1] == '=') && !name[length + 1])
            return oh_fail(err, OH_INVALID,
                           "the command has {%.*s}; give it a value with --dim %.*s=N", (int)length,
                           name, (int)length, name);
    }
    return OH_OK;
}

oh_status oh_command_check_dims(const oh_program *program, const char *searched, oh_error *err) {
    for (int i = 0; i < program->request.dims.count; i++)
        OH_TRY(check_dim(program, program->request.dims.items[i], err));
    if (searched && !oh_equal(searched, "batch") && !oh_command_has_dim(program, searched))
        return oh_fail(err, OH_INVALID,
                       "--over %s: the command has no {%s}; write that where the number goes",
                       searched, searched);
    for (int i = 0; i < program->command.count; i++)
        OH_TRY(check_word(program, program->command.items[i], searched, err));
    return OH_OK;
}

static int64_t value_in(const oh_launch *launch, const char *name, size_t length) {
    const oh_variation *variation = &launch->variation;
    if (variation->batch && is_named(name, length, "batch")) return variation->batch;
    if (variation->dim && is_named(name, length, variation->dim)) return variation->dim_value;
    return given_value(&launch->program->request, name, length);
}

static char *fill_in(oh_launch *launch, const char *word) {
    oh_text text = {0};
    for (const char *at = word; *at; at++) {
        const size_t length = placeholder_at(word, at);
        const int64_t value = length ? value_in(launch, at + 1, length) : 0;
        if (value) {
            oh_text_printf(&text, "%" PRId64, value);
            at += length + 1;
        } else {
            oh_text_putc(&text, *at);
        }
    }
    char *filled = oh_arena_string(&launch->arena, oh_text_string(&text));
    oh_text_free(&text);
    return filled;
}

char **oh_command_arguments(oh_launch *launch) {
    const oh_words *command = &launch->program->command;
    char **arguments = oh_arena_alloc(&launch->arena, command->count + 1, sizeof *arguments);
    for (int i = 0; i < command->count; i++) arguments[i] = fill_in(launch, command->items[i]);
    return arguments;
}
