#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/paste.h"

/* The last two bound the time that a hostile text can take. */
enum { LONGEST_SKIP = 600, LONGEST_TEXT = 300, MOST_TRIES = 1024, MOST_STEPS = 2000000 };
enum { LONGEST_ANCHOR = 64, LONGEST_NUMBER = 32, LONGEST_PATTERN = 200 };

static const char *const field_names[OH_SAYS_FIELDS] = {
    [OH_SAYS_GPU] = "gpu",
    [OH_SAYS_OP_INDEX] = "index",
    [OH_SAYS_PROCESS] = "process",
    [OH_SAYS_LINE] = "line",
    [OH_SAYS_TOKENS] = "tokens",
    [OH_SAYS_REQUESTED] = "requested",
    [OH_SAYS_TOTAL] = "total",
    [OH_SAYS_FREE] = "free",
    [OH_SAYS_ALLOCATED] = "allocated",
    [OH_SAYS_RESERVED] = "reserved",
    [OH_SAYS_IDLE] = "idle",
    [OH_SAYS_OWN] = "own",
    [OH_SAYS_ALLOWED] = "allowed",
    [OH_SAYS_POOL] = "pool",
    [OH_SAYS_FREE_FIRST] = "free_first",
    [OH_SAYS_TRACKED] = "tracked",
    [OH_SAYS_NEEDED] = "needed",
    [OH_SAYS_METAL] = "metal",
    [OH_SAYS_SMI_USED] = "smi_used",
    [OH_SAYS_SMI_TOTAL] = "smi_total",
    [OH_SAYS_OTHERS] = "others",
    [OH_SAYS_OP] = "op",
    [OH_SAYS_OUTPUT] = "output",
    [OH_SAYS_INPUT] = "input",
    [OH_SAYS_NODE] = "node",
    [OH_SAYS_SHAPE] = "shape",
    [OH_SAYS_TYPE] = "type",
};

static size_t count_digits(const char *at) {
    return strspn(at, "0123456789");
}

/* Gives the unit's length, or 0. Every unit is a power of 1024, as the frameworks mean it. */
static size_t read_unit(const char *at, int *power) {
    static const char prefixes[] = "KMGTPE";
    const char *prefix = *at ? strchr(prefixes, *at) : NULL;
    const size_t length = !prefix ? 0 : oh_starts_with(at + 1, "iB") ? 3 : at[1] == 'B' ? 2 : 0;
    *power = length ? 10 * (int)(prefix - prefixes + 1) : 0;
    return length ? length : oh_starts_with(at, "bytes") ? strlen("bytes") : 0;
}

/* Copies "1,024.00", NumPy's "738." or a locale's "1900,00" as strtod wants it. */
static const char *read_digits(const char *at, char digits[LONGEST_NUMBER]) {
    const char *end = at + count_digits(at);
    int power;
    if (end == at) return NULL;
    for (const bool grouped = end - at <= 3; grouped && *end == ',' && count_digits(end + 1) == 3;)
        end += 4;
    const char *point = end;
    const size_t places = *end == '.' || *end == ',' ? count_digits(end + 1) : 0;
    if ((*end == '.' && places) ||
        ((*end == '.' || *end == ',') && read_unit(end + 1 + places, &power)))
        end += 1 + places;
    if (end - at >= LONGEST_NUMBER) return NULL;
    for (; at < end; at++)
        if (*at != ',' || at == point) *digits++ = at == point ? '.' : *at;
    *digits = 0;
    return end;
}

const char *oh_log_size(const char *at, int64_t *bytes) {
    char digits[LONGEST_NUMBER], other[LONGEST_NUMBER];
    if (!(at = read_digits(at, digits))) return NULL;
    int power;
    const size_t unit = read_unit(at, &power);
    const char *whole = *at == '/' ? read_digits(at + 1, other) : NULL; /* "67.24/79.25 GiB" */
    if (whole) read_unit(whole, &power);
    *bytes = power || strchr(digits, '.')
                 ? oh_size_from_double(round(ldexp(strtod(digits, NULL), power)))
                 : strtoll(digits, NULL, 10);
    return at + unit;
}

typedef struct {
    const oh_paste *paste;
    const char *text;
    oh_match found;
    int steps;
} matcher;

static oh_gap gap_at(const matcher *m, const char *at) {
    return (oh_gap)m->paste->gaps.bytes[at - m->text];
}

static bool is_in_word(char byte) {
    return isalnum((uint8_t)byte) || byte == '_';
}

static bool is_word_edge(const matcher *m, const char *at) {
    return gap_at(m, at) != OH_GAP_NONE || at == m->text || !is_in_word(at[-1]) || !is_in_word(*at);
}

static int field_at(const char *pattern) {
    for (int i = 0; *pattern == '{' && i < OH_SAYS_FIELDS; i++)
        if (oh_starts_with(pattern + 1, field_names[i]) &&
            pattern[1 + strlen(field_names[i])] == '}')
            return i;
    return -1;
}

/* Its unit shows where a size ends, however it was wrapped. So does the rest of a pattern.
 * Other numbers end with their line, or the next line's time stamp would become part of them. */
static const char *read_number(matcher *m, const char *at, int field, bool ends_pattern) {
    int64_t *number = &m->found.number[field];
    const char *end = field < OH_SAYS_COUNTS ? NULL : oh_log_size(at, number);
    if (end && (isalpha((uint8_t)end[-1]) || *end == '/')) return end;
    char digits[LONGEST_NUMBER] = "";
    size_t length = 0;
    for (; isdigit((uint8_t)at[length]) &&
           (!length || gap_at(m, at + length) == OH_GAP_NONE ||
            (!ends_pattern && gap_at(m, at + length) == OH_GAP_LINE)) &&
           length < sizeof digits - 1;
         length++)
        digits[length] = at[length];
    *number = strtoll(digits, NULL, 10);
    return length ? at + length : NULL;
}

static void capture(matcher *m, int field, const char *start, const char *end) {
    m->found.field[field] = (oh_span){(size_t)(start - m->text), (size_t)(end - m->text)};
}

static const char *match_here(matcher *m, const char *at, const char *pattern)
    __attribute__((nonnull));

/* Takes as little as lets the rest match. */
static const char *match_lazily(matcher *m, const char *at, const char *rest, int field) {
    for (const char *end = at; end - at <= (field < 0 ? LONGEST_SKIP : LONGEST_TEXT); end++) {
        const char *matched = field < 0 || end > at ? match_here(m, end, rest) : NULL;
        if (matched && field >= 0) capture(m, field, at, end);
        if (matched || !*end || (field == OH_SAYS_OP && !is_in_word(*end))) return matched;
    }
    return NULL;
}

static const char *match_here(matcher *m, const char *at, const char *pattern) {
    for (; *pattern; pattern++) {
        if (++m->steps > MOST_STEPS) return NULL;
        const int field = field_at(pattern);
        if (field >= 0) pattern = strchr(pattern, '}');
        if (field >= OH_SAYS_NUMBERS || *pattern == '~')
            return match_lazily(m, at, pattern + 1, field);
        if (field >= 0) {
            const char *start = at;
            if (!(at = read_number(m, at, field, !pattern[1]))) return NULL;
            capture(m, field, start, at);
        } else if (*pattern == '^') {
            if (!is_word_edge(m, at)) return NULL;
        } else if (*pattern == '$') {
            if (gap_at(m, at) != OH_GAP_LINE) return NULL;
        } else if (*pattern != ' ') {
            if (*at != *pattern && tolower((uint8_t)*at) != *pattern) return NULL;
            at++;
        }
    }
    return at;
}

static size_t anchor_of(const char *pattern, char anchor[LONGEST_ANCHOR]) {
    size_t length = 0;
    for (; *pattern && *pattern != '~' && field_at(pattern) < 0 && length < LONGEST_ANCHOR;
         pattern++)
        if (!strchr(" ^$", *pattern)) anchor[length++] = (char)tolower((uint8_t)*pattern);
    return length;
}

static bool find(const oh_paste *paste, oh_span within, const char *pattern, bool last,
                 oh_match *match) {
    char anchor[LONGEST_ANCHOR];
    const size_t length = anchor_of(pattern, anchor);
    const char *folded = paste->folded.bytes;
    size_t starts[MOST_TRIES], count = 0; /* a ring of the last ones */
    for (size_t at = within.start; at < within.end && (last || count < MOST_TRIES); at++) {
        const char *found = memmem(folded + at, within.end - at, anchor, length);
        if (!found) break;
        starts[count++ % MOST_TRIES] = at = (size_t)(found - folded);
    }
    matcher m = {.paste = paste, .text = paste->packed.bytes};
    for (size_t i = 0; i < count && i < MOST_TRIES; i++) {
        const size_t start = starts[(last ? count - 1 - i : i) % MOST_TRIES];
        const char *end = match_here(&m, m.text + start, pattern);
        if (!end) continue;
        m.found.span = (oh_span){start, (size_t)(end - m.text)};
        if (match) *match = m.found;
        return true;
    }
    return false;
}

bool oh_find_first(const oh_paste *paste, oh_span within, const char *pattern, oh_match *match) {
    return find(paste, within, pattern, false, match);
}

bool oh_find_last(const oh_paste *paste, oh_span within, const char *pattern, oh_match *match) {
    return find(paste, within, pattern, true, match);
}

bool oh_find_any(const oh_paste *paste, oh_span within, const char *patterns, oh_match *match) {
    bool any = false;
    for (const char *at = patterns; *at && (match || !any);) {
        const size_t length = strcspn(at, "|");
        char pattern[LONGEST_PATTERN] = "";
        memcpy(pattern, at, (size_t)oh_min((int64_t)length, LONGEST_PATTERN - 1));
        at += length + (at[length] != 0);
        oh_match found;
        if (!oh_find_last(paste, within, pattern, &found)) continue;
        if (match && (!any || found.span.end > match->span.end)) *match = found;
        any = true;
    }
    return any;
}
