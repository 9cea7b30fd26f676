#include "harness/explain/paste.h"

#include <ctype.h>
#include <stdlib.h>

#include "harness/base/decode.h"
#include "harness/base/limits.h"

enum { NARROWEST_TERMINAL = 40, USUAL_TERMINAL = 80, LONGEST_PATH = 300 };
#define MOST_READ (4 * OH_MIB) /* from each end of a long log */

static const char *after_digits(const char *at) {
    return at + strspn(at, "0123456789");
}

/* "2025-01-02T03:04:05.678Z" or "2025/01/02 03:04:05"; NULL if it is none. */
static const char *after_time_stamp(const char *at) {
    for (const char *form = "0000-00-00T00:00:00"; *form; form++, at++) {
        const char *allowed = *form == '0'   ? "0123456789"
                              : *form == '-' ? "-/"
                              : *form == 'T' ? "T "
                                             : ":";
        if (!*at || !strchr(allowed, *at)) return NULL;
    }
    if (*at == '.' || *at == ',') at = after_digits(at + 1);
    at += *at == 'Z';
    return at + (*at == ' ');
}

/* Quote marks, time stamps, "[rank3]:", and a container's "name_1 |". */
static const char *after_prefixes(const char *line) {
    for (const char *at = line;; line = at) {
        at += strspn(at, " \t");
        const size_t name = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_-");
        if (*at == '>')
            at += 1 + (at[1] == ' ');
        else if (after_time_stamp(at))
            at = after_time_stamp(at);
        else if (oh_starts_with(at, "[rank") && oh_starts_with(after_digits(at + 5), "]:"))
            at = after_digits(at + 5) + 2;
        else if (name > 2 && strchr("_-", at[name - 2]) && at[name + strspn(at + name, " ")] == '|')
            at += name + strspn(at + name, " ") + 1;
        else
            return line;
    }
}

/* The width at which a terminal broke the lines, or 0. */
static size_t hard_wrap_width(const char *text) {
    size_t widest = 0, count = 0;
    while (*text) {
        const char *line = after_prefixes(text);
        const size_t length = strcspn(line, "\n");
        count = length > widest ? 1
                                : count + (length == widest && line[length - (length > 0)] != '|' &&
                                           *line != '+');
        if (length > widest) widest = length;
        text = line + length + (line[length] != 0);
    }
    return widest >= NARROWEST_TERMINAL && (count >= 2 || widest == USUAL_TERMINAL) ? widest : 0;
}

/* The length of a colour code at `at`, with or without its escape byte; or 0. */
static size_t colour_length(const char *at) {
    const char *start = at;
    if (*at == '\x1b')
        at++;
    else if (oh_starts_with(at, "\\u001b"))
        at += 6;
    else if (oh_starts_with(at, "\\x1b") || oh_starts_with(at, "\\033"))
        at += 4;
    else if (oh_starts_with(at, "^[["))
        at += 2;
    if (*at != '[') return 0;
    const size_t digits = strspn(at + 1, "0123456789;");
    const bool plausible = at > start
                               ? isalpha((uint8_t)at[1 + digits])
                               : at[1 + digits] == 'm' && (digits || !islower((uint8_t)at[2]));
    return plausible ? (size_t)(at - start) + digits + 2 : 0;
}

/* The end of a Python file's path that starts here, after a frame's quote or with a drive; or
 * NULL. Its backslashes are no escapes. */
static const char *path_end(const char *at, const oh_text *packed) {
    const bool has_drive =
        isalpha((uint8_t)at[0]) && at[1] == ':' && at[2] == '\\' && !isalnum((uint8_t)at[-1]);
    const bool in_frame = at[-1] == '"' && packed->length >= strlen("File\"") &&
                          oh_equal(packed->bytes + packed->length - strlen("File\""), "File\"");
    for (const char *end = at; (has_drive || in_frame) && end - at < LONGEST_PATH; end++) {
        if (!*end || *end == '"' || (*end == ':' && end > at + 1)) break;
        if (oh_starts_with(end, ".py")) return end;
    }
    return NULL;
}

/* JSON's "u003c" or Python's "xa0", after a backslash. Beyond ASCII they are frames and spaces. */
static size_t translate_code(const char *at, char *plain) {
    const size_t digits = *at == 'u' ? 4 : *at == 'x' ? 2 : 0;
    char hex[5] = "";
    for (size_t i = 0; i < digits; i++) {
        if (!isxdigit((uint8_t)at[1 + i])) return 0;
        hex[i] = at[1 + i];
    }
    if (!digits) return 0;
    const long code = strtol(hex, NULL, 16);
    *plain = (char)(code > ' ' && code <= '~' ? code : ' ');
    return 1 + digits;
}

/* What stands at `at` in plain ASCII: a character, a space, a line's end, or nothing. */
static size_t translate(const char *at, bool in_path, char *plain) {
    static const struct {
        const char *from;
        char to;
    } table[] = {{"\xe2\x80\x9c", '"'},  {"\xe2\x80\x9d", '"'}, {"\xe2\x80\x98", '\''},
                 {"\xe2\x80\x99", '\''}, {"\xe2\x94\x82", ' '}, {"\xe2\x9d\xb1", '>'},
                 {"\xe2\x86\x92", ','},  {"&quot;", '"'},       {"&gt;", '>'},
                 {"&lt;", '<'},          {"&nbsp;", ' '}};
    *plain = (char)(*at != '\n' && isspace((uint8_t)*at) ? ' ' : strchr("*`", *at) ? 0 : *at);
    const size_t colour = strchr("\x1b\\^[", *at) ? colour_length(at) : 0;
    if (colour) {
        *plain = 0;
        return colour;
    }
    if (*at == '\\') {
        const size_t slashes = strspn(at, "\\");
        const size_t code = in_path ? 0 : translate_code(at + slashes, plain);
        if (code) return slashes + code;
        const bool blank = !in_path && at[slashes] && strchr("nrt", at[slashes]);
        *plain = (char)(in_path ? '\\' : !blank ? 0 : at[slashes] == 't' ? ' ' : '\n');
        return slashes + blank;
    }
    for (int i = 0; (*at == '&' || *at == '\xe2') && i < OH_COUNT(table); i++) {
        if (!oh_starts_with(at, table[i].from)) continue;
        *plain = table[i].to;
        return strlen(table[i].from);
    }
    return 1;
}

/* Starts with a line's end, so that every other byte has one before it. */
static void join_lines(const char *text, oh_text *joined) {
    const size_t width = hard_wrap_width(text);
    oh_text_putc(joined, '\n');
    while (*text) {
        const char *line = after_prefixes(text);
        const size_t length = strcspn(line, "\n");
        oh_text_add(joined, line, length);
        text = line + length + (line[length] != 0);
        if (length != width || !width) oh_text_putc(joined, '\n');
    }
}

static void pack(const char *joined, oh_paste *paste) {
    oh_gap gap = OH_GAP_LINE;
    const char *path = joined;
    for (const char *at = joined + 1; *at;) {
        /* Prefixes that are left inside a paste that lost its line ends. */
        if (gap != OH_GAP_NONE && (oh_starts_with(at, "> ") || oh_starts_with(at, "[rank")) &&
            after_prefixes(at) > at) {
            at = after_prefixes(at);
            continue;
        }
        const char *end = at >= path ? path_end(at, &paste->packed) : NULL;
        if (end) path = end;
        char plain;
        at += translate(at, at < path, &plain);
        if (plain == '\n') gap = OH_GAP_LINE;
        if (plain == ' ' && gap == OH_GAP_NONE) gap = OH_GAP_SPACE;
        if (!plain || plain == '\n' || plain == ' ') continue;
        if (gap != OH_GAP_NONE && paste->words.length)
            oh_text_putc(&paste->words, gap == OH_GAP_LINE ? '\n' : ' ');
        oh_text_putc(&paste->words, plain);
        oh_text_putc(&paste->packed, plain);
        oh_text_putc(&paste->folded, (char)tolower((uint8_t)plain));
        oh_text_putc(&paste->gaps, (char)gap);
        gap = OH_GAP_NONE;
    }
    oh_text_putc(&paste->gaps, OH_GAP_LINE);
}

oh_status oh_paste_clean(const oh_file *file, oh_paste *paste, oh_error *err) {
    *paste = (oh_paste){0};
    if (file->length > OH_MAX_LOG_BYTES)
        return oh_fail(err, OH_INVALID,
                       "a log may have at most %s; give its end, as from `tail -n 1000`",
                       oh_size_text(OH_MAX_LOG_BYTES).text);
    oh_text text = {0}, joined = {0};
    oh_decode_text(file->bytes, file->length, &text);
    if (text.length > 2 * MOST_READ)
        memmove(text.bytes + MOST_READ, text.bytes + text.length - MOST_READ, MOST_READ + 1);
    join_lines(text.bytes, &joined);
    pack(joined.bytes, paste);
    oh_text_free(&text);
    oh_text_free(&joined);
    return paste->packed.length
               ? OH_OK
               : oh_fail(err, OH_INVALID, "it is empty; paste the error and the lines before it");
}

void oh_paste_free(oh_paste *paste) {
    oh_text_free(&paste->words);
    oh_text_free(&paste->packed);
    oh_text_free(&paste->folded);
    oh_text_free(&paste->gaps);
}

oh_span oh_paste_whole(const oh_paste *paste) {
    return (oh_span){0, paste->packed.length};
}

oh_span oh_paste_after(const oh_paste *paste, size_t start, size_t length) {
    const size_t left = paste->packed.length - start;
    return (oh_span){start, start + (length < left ? length : left)};
}

oh_span oh_paste_before(size_t end, size_t length) {
    return (oh_span){end > length ? end - length : 0, end};
}

const char *oh_paste_text(const oh_paste *paste, oh_span span, oh_arena *arena) {
    char *text = oh_arena_alloc(arena, 2 * (span.end - span.start) + 1, 1), *to = text;
    for (size_t at = span.start; at < span.end; at++) {
        if (at > span.start && paste->gaps.bytes[at] != OH_GAP_NONE) *to++ = ' ';
        *to++ = paste->packed.bytes[at];
    }
    return text;
}

size_t oh_paste_word_end(const oh_paste *paste, size_t start) {
    const char *text = paste->packed.bytes;
    size_t end = start;
    while ((isalnum((uint8_t)text[end]) || text[end] == '_') &&
           (end == start || paste->gaps.bytes[end] == OH_GAP_NONE))
        end++;
    return end;
}
