#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "harness/base/decode.h"
#include "harness/base/limits.h"
#include "harness/base/suggest.h"
#include "harness/format/text_proto.h"
#include "harness/format/wire.h"

typedef struct {
    const char *text, *at;
    oh_text *wire;
    oh_notes *warnings;
    oh_error *err;
} parser;

static oh_status expected(parser *p, const char *what) {
    int line = 1;
    for (const char *c = p->text; c < p->at; c++) line += *c == '\n';
    if (!*p->at)
        return oh_fail(p->err, OH_INVALID,
                       "line %d: the file ends where %s should come; it was cut short, so copy it "
                       "again",
                       line, what);
    return oh_fail(p->err, OH_INVALID, "line %d: expected %s, but found '%.*s'", line, what,
                   (int)oh_min((int64_t)strcspn(p->at, "\n"), 30), p->at);
}

static char peek(parser *p) {
    for (;; p->at++) {
        if (*p->at == '#') p->at += strcspn(p->at, "\n");
        if (*p->at != ' ' && (*p->at < '\t' || *p->at > '\r')) return *p->at;
    }
}

static bool take(parser *p, char wanted) {
    if (peek(p) != wanted) return false;
    p->at++;
    return true;
}

static bool is_word_part(char c) {
    return (c >= 'a' && c <= 'z') || c == '_' || isalnum((unsigned char)c) || c == '.' ||
           c == '-' || c == '+';
}

enum { LONGEST_WORD = 127, MOST_WARNINGS = 20 };

static size_t peek_word(parser *p, char word[LONGEST_WORD + 1]) {
    size_t length = 0;
    for (peek(p); length < LONGEST_WORD && is_word_part(p->at[length]); length++)
        word[length] = p->at[length];
    word[length] = 0;
    return length;
}

static unsigned read_digits(parser *p, int base, int most) {
    unsigned value = 0;
    for (; most > 0 && (base == 8 ? *p->at >= '0' && *p->at <= '7' : isxdigit((uint8_t)*p->at));
         most--, p->at++)
        value = value * base + (*p->at <= '9' ? *p->at - '0' : (*p->at | 32) - 'a' + 10);
    return value;
}

static oh_status read_escape(parser *p) {
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    const char kind = *p->at, *known = kind ? strchr(letters, kind) : NULL;
    if (kind >= '0' && kind <= '7') {
        oh_text_putc(p->wire, (char)read_digits(p, 8, 3));
        return OH_OK;
    }
    if (!known && kind != 'x' && kind != 'u' && kind != 'U') return expected(p, "an escape");
    p->at++;
    if (known)
        oh_text_putc(p->wire, meanings[known - letters]);
    else if (kind == 'x')
        oh_text_putc(p->wire, (char)read_digits(p, 16, 2));
    else
        oh_text_add_character(p->wire, read_digits(p, 16, kind == 'u' ? 4 : 8));
    return OH_OK;
}

/* Neighbouring strings are one. */
static oh_status read_string(parser *p, uint32_t number) {
    const size_t opened = oh_wire_open(p->wire, number);
    if (peek(p) != '"' && peek(p) != '\'') return expected(p, "a quoted string");
    for (char quote = peek(p); quote == '"' || quote == '\''; quote = peek(p)) {
        for (p->at++; *p->at != quote;) {
            const size_t plain = strcspn(p->at, quote == '"' ? "\"\\\n" : "'\\\n");
            oh_text_add(p->wire, p->at, plain);
            p->at += plain;
            if (*p->at == quote) break;
            if (*p->at != '\\') return expected(p, "the closing quote");
            p->at++;
            OH_TRY(read_escape(p));
        }
        p->at++;
    }
    oh_wire_close(p->wire, opened);
    return OH_OK;
}

static bool write_real(parser *p, const ProtobufCFieldDescriptor *field, const char *word) {
    char *end;
    if (field->type == PROTOBUF_C_TYPE_FLOAT)
        oh_wire_float(p->wire, field->id, strtof(word, &end));
    else
        oh_wire_double(p->wire, field->id, strtod(word, &end));
    return end > word && (!*end || oh_equal(end, "f") || oh_equal(end, "F"));
}

static bool write_integer(parser *p, const ProtobufCFieldDescriptor *field, const char *word) {
    char *end;
    errno = 0;
    int64_t value = strtoll(word, &end, 0);
    bool valid = end > word && !*end && !errno;
    if (field->type == PROTOBUF_C_TYPE_INT32) valid &= value >= INT32_MIN && value <= INT32_MAX;
    if (!valid && field->type == PROTOBUF_C_TYPE_BOOL) {
        value = oh_has_word("true True t", word);
        valid = value || oh_has_word("false False f", word);
    }
    if (!valid && field->type == PROTOBUF_C_TYPE_ENUM) {
        const ProtobufCEnumValue *named =
            protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, word);
        valid = named != NULL;
        value = named ? named->value : 0;
    }
    if (!valid && oh_equal(field->name, "device_type")) { /* an enum until 2017 */
        value = oh_has_word("CUDA PROTO_CUDA", word);
        valid = value || oh_has_word("CPU PROTO_CPU", word);
    }
    oh_wire_int(p->wire, field->id, value);
    return valid;
}

static oh_status read_fields(parser *p, const ProtobufCMessageDescriptor *type, char closer,
                             int depth);

/* Without `field`, any value is read; the caller drops what was written. */
static oh_status read_value(parser *p, const ProtobufCFieldDescriptor *field, int depth) {
    const char first = peek(p);
    const uint32_t number = field ? field->id : 1;
    if (field ? field->type == PROTOBUF_C_TYPE_MESSAGE : first == '{' || first == '<') {
        if (!take(p, '{') && !take(p, '<')) return expected(p, "'{'");
        const size_t opened = oh_wire_open(p->wire, number);
        OH_TRY(
            read_fields(p, field ? field->descriptor : NULL, first == '{' ? '}' : '>', depth + 1));
        oh_wire_close(p->wire, opened);
        return OH_OK;
    }
    if (field ? field->type >= PROTOBUF_C_TYPE_STRING : first == '"' || first == '\'')
        return read_string(p, number);
    char word[LONGEST_WORD + 1];
    const size_t length = peek_word(p, word);
    const bool real =
        field && (field->type == PROTOBUF_C_TYPE_FLOAT || field->type == PROTOBUF_C_TYPE_DOUBLE);
    if (!length || (field && !(real ? write_real : write_integer)(p, field, word)))
        return expected(p, real ? "a number" : field ? "a whole number in range" : "a value");
    p->at += length;
    return OH_OK;
}

static const ProtobufCFieldDescriptor *find_field(parser *p, const ProtobufCMessageDescriptor *type,
                                                  const char *name) {
    if (!type) return NULL;
    const bool renamed = oh_equal(name, "cuda_gpu_id") || oh_equal(name, "hip_gpu_id");
    const char *today = renamed ? "device_id" : name;
    for (unsigned i = 0; i < type->n_fields; i++)
        if (oh_equal(type->fields[i].name, today)) return &type->fields[i];
    if (!p->warnings || p->warnings->lines.count > MOST_WARNINGS) return NULL;
    oh_suggestion near = {.word = name};
    for (unsigned i = 0; i < type->n_fields; i++) oh_suggest_offer(&near, type->fields[i].name);
    oh_notes_add(p->warnings, "%s has no field '%s', so it is skipped%s", type->short_name, name,
                 oh_suggest_phrase(&near));
    return NULL;
}

static oh_status read_fields(parser *p, const ProtobufCMessageDescriptor *type, char closer,
                             int depth) {
    if (depth > OH_MAX_NESTING) return expected(p, "fewer nested messages");
    while (peek(p) != closer) {
        char name[LONGEST_WORD + 1];
        const size_t length = peek_word(p, name), before = p->wire->length;
        if (!length) return expected(p, closer ? "a field's name or '}'" : "a field's name");
        p->at += length;
        const ProtobufCFieldDescriptor *field = find_field(p, type, name);
        if (!take(p, ':') && peek(p) != '{' && peek(p) != '<' && peek(p) != '[')
            return expected(p, "':' or '{'");
        if (!take(p, '[')) {
            OH_TRY(read_value(p, field, depth));
        } else if (!take(p, ']')) {
            do OH_TRY(read_value(p, field, depth));
            while (take(p, ','));
            if (!take(p, ']')) return expected(p, "',' or ']'");
        }
        if (!field) p->wire->length = before;
        if (!take(p, ',')) take(p, ';');
    }
    p->at += closer != 0;
    return OH_OK;
}

oh_status oh_text_proto_parse(const ProtobufCMessageDescriptor *type, const char *text,
                              oh_text *wire, oh_notes *warnings, oh_error *err) {
    parser p = {.text = text, .at = text, .wire = wire, .warnings = warnings, .err = err};
    return read_fields(&p, type, 0, 0);
}
