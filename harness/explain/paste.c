#include <ctype.h>

#include "harness/base/decode.h"
#include "harness/base/limits.h"
#include "harness/explain/log.h"

enum { NARROWEST_TERMINAL = 40 };
#define MOST_READ (4 * OH_MIB) /* from each end of a long log */

static const char *after_digits(const char *at) {
    return at + strspn(at, "0123456789");
}

/* Quote marks, "[rank3]:", and a container's "name_1 |". */
static const char *after_prefixes(const char *line) {
    for (const char *at = line;; line = at) {
        at += strspn(at, " \t");
        const size_t name = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_-");
        if (*at == '>')
            at += 1 + (at[1] == ' ');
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
    return widest >= NARROWEST_TERMINAL && count >= 2 ? widest : 0;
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

/* What stands at `at` in plain ASCII: a character, a space, or nothing. */
static size_t translate(const char *at, char *plain) {
    static const struct {
        const char *from;
        char to;
    } table[] = {{"\xe2\x80\x9c", '"'},  {"\xe2\x80\x9d", '"'}, {"\xe2\x80\x98", '\''},
                 {"\xe2\x80\x99", '\''}, {"\xe2\x94\x82", ' '}, {"\xe2\x9d\xb1", ' '},
                 {"\xe2\x86\x92", ','},  {"&quot;", '"'},       {"&gt;", '>'},
                 {"&lt;", '<'},          {"&nbsp;", ' '}};
    *plain = (char)(isspace((uint8_t)*at) || (uint8_t)*at == 0xa0 ? ' '
                    : strchr("*`", *at)                           ? 0
                                                                  : *at);
    const size_t colour = strchr("\x1b\\^[", *at) ? colour_length(at) : 0;
    if (colour) {
        *plain = 0;
        return colour;
    }
    if (*at == '\\') {
        const size_t slashes = strspn(at, "\\");
        const bool blank = at[slashes] && strchr("nrt", at[slashes]);
        *plain = blank ? ' ' : 0;
        return slashes + blank;
    }
    for (int i = 0; (*at == '&' || *at == '\xe2') && i < OH_COUNT(table); i++) {
        if (!oh_starts_with(at, table[i].from)) continue;
        *plain = table[i].to;
        return strlen(table[i].from);
    }
    return 1;
}

static void join_lines(const char *text, oh_text *joined) {
    const size_t width = hard_wrap_width(text);
    while (*text) {
        const char *line = after_prefixes(text);
        const size_t length = strcspn(line, "\n");
        oh_text_add(joined, line, length);
        if (length != width || !width) oh_text_putc(joined, ' ');
        text = line + length + (line[length] != 0);
    }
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
    char before = ' ', plain;
    for (const char *at = oh_text_string(&joined); *at;) {
        /* Prefixes that are left inside a paste that lost its line ends. */
        if (before == ' ' && (oh_starts_with(at, "> ") || oh_starts_with(at, "[rank")) &&
            after_prefixes(at) > at) {
            at = after_prefixes(at);
            continue;
        }
        at += translate(at, &plain);
        if (!plain || (plain == ' ' && before == ' ')) continue;
        oh_text_putc(&paste->words, before = plain);
        if (plain != ' ') oh_text_putc(&paste->packed, plain);
    }
    oh_text_free(&text);
    oh_text_free(&joined);
    return paste->packed.length
               ? OH_OK
               : oh_fail(err, OH_INVALID, "it is empty; paste the error and the lines before it");
}

void oh_paste_free(oh_paste *paste) {
    oh_text_free(&paste->words);
    oh_text_free(&paste->packed);
}
