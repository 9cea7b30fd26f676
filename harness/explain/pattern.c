#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

enum { LONGEST_SKIP = 600, LONGEST_TEXT = 300, MOST_STEPS = 2000000 };

static const char *const field_names[OH_SAYS_FIELDS] = {
    "gpu", "index",   "requested", "total",      "free",    "allocated", "reserved",  "idle",
    "own", "allowed", "pool",      "free_first", "tracked", "smi_used",  "smi_total", "others",
    "op",  "output",  "input",     "node",       "shape",   "type"};

typedef struct {
    int64_t number[OH_SAYS_NUMBERS];
    const char *start[OH_SAYS_FIELDS], *end[OH_SAYS_FIELDS];
    int steps;
} captures;

const char *oh_log_size(const char *at, int64_t *bytes) {
    const size_t whole = strspn(at, "0123456789");
    const size_t length = whole + (at[whole] == '.' && isdigit((uint8_t)at[whole + 1])
                                       ? 1 + strspn(at + whole + 1, "0123456789")
                                       : 0);
    char digits[32] = "";
    if (!whole || length >= sizeof digits) return NULL;
    memcpy(digits, at, length);
    at += length;
    const char *prefixes = "KMGT", *prefix = *at ? strchr(prefixes, *at) : NULL;
    const size_t unit = !prefix ? 0 : oh_starts_with(at + 1, "iB") ? 3 : at[1] == 'B' ? 2 : 0;
    *bytes = unit || length > whole
                 ? oh_size_from_double(round(
                       ldexp(strtod(digits, NULL), unit ? 10 * (int)(prefix - prefixes + 1) : 0)))
                 : strtoll(digits, NULL, 10);
    return at + (unit ? unit : oh_starts_with(at, "bytes") ? strlen("bytes") : 0);
}

static int field_at(const char *pattern) {
    for (int i = 0; *pattern == '{' && i < OH_SAYS_FIELDS; i++)
        if (oh_starts_with(pattern + 1, field_names[i]) &&
            pattern[1 + strlen(field_names[i])] == '}')
            return i;
    return -1;
}

static const char *match_here(const char *at, const char *pattern, captures *found);

/* Takes as little as lets the rest match. */
static const char *match_lazily(const char *at, const char *rest, int field, captures *found) {
    for (const char *end = at; end - at <= (field < 0 ? LONGEST_SKIP : LONGEST_TEXT); end++) {
        const char *matched = field < 0 || end > at ? match_here(end, rest, found) : NULL;
        if (matched && field >= 0) found->start[field] = at, found->end[field] = end;
        const bool in_word = isalnum((uint8_t)*end) || *end == '_';
        if (matched || !*end || (field == OH_SAYS_OP && !in_word)) return matched;
    }
    return NULL;
}

static const char *match_here(const char *at, const char *pattern, captures *found) {
    for (; *pattern; pattern++) {
        if (++found->steps > MOST_STEPS) return NULL;
        if (*pattern == ' ') continue;
        const int field = field_at(pattern);
        if (*pattern == '~') return match_lazily(at, pattern + 1, -1, found);
        if (field >= 0) pattern = strchr(pattern, '}');
        if (field >= OH_SAYS_NUMBERS) return match_lazily(at, pattern + 1, field, found);
        if (field >= 0) found->start[field] = at;
        if (field >= 0 ? !(at = oh_log_size(at, &found->number[field])) : *at++ != *pattern)
            return NULL;
    }
    return at;
}

const char *oh_log_match(oh_log *log, const char *text, const char *pattern) {
    char anchor[64] = "";
    for (size_t i = 0, length = 0;
         pattern[i] && pattern[i] != '~' && field_at(pattern + i) < 0 && length < sizeof anchor - 1;
         i++)
        if (pattern[i] != ' ') anchor[length++] = pattern[i];
    int steps = 0;
    for (const char *at = strstr(text, anchor); at && *at && steps <= MOST_STEPS;
         at = strstr(at + 1, anchor)) {
        captures found = {.steps = steps};
        const char *end = match_here(at, pattern, &found);
        steps = found.steps;
        for (int i = 0; end && i < OH_SAYS_FIELDS; i++) {
            if (found.start[i] && i < OH_SAYS_NUMBERS && log->number[i] < 0)
                log->number[i] = found.number[i];
            if (found.start[i] && i >= OH_SAYS_NUMBERS && !log->text[i])
                log->text[i] = oh_arena_copy(&log->arena, found.start[i],
                                             (size_t)(found.end[i] - found.start[i]));
        }
        if (end) return end;
    }
    return NULL;
}
