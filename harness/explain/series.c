/* Memory readings over time. Readings that follow the same word are one series. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

enum { MOST_SERIES = 64, LONGEST_WORD = 32, FEWEST_FOR_A_LEAK = 5 };

typedef struct {
    double bytes, counter; /* the counter is -1 where there is none */
} reading;

typedef struct {
    char key[LONGEST_WORD];
    OH_VECTOR(reading) readings;
} group;

typedef struct {
    group groups[MOST_SERIES];
    int count;
    char word[LONGEST_WORD]; /* the last one, in lower case */
    bool word_had_unit;      /* so a bare number after it is something else */
    double counter;
} scanner;

static void add(scanner *s, const char *key, double bytes) {
    int at = 0;
    while (at < s->count && !oh_equal(s->groups[at].key, key)) at++;
    if (at == MOST_SERIES) return;
    if (at == s->count) memcpy(s->groups[s->count++].key, key, strlen(key));
    *OH_PUSH(s->groups[at].readings) = (reading){bytes, s->counter};
}

static const char *read_number(const char *at, double *value) {
    *value = 0;
    for (const char *start = at;; at++) {
        const bool thousands = *at == ',' && strspn(at + 1, "0123456789") == 3 && at - start <= 3 &&
                               strspn(start, "0123456789") <= 2;
        if (!isdigit((uint8_t)*at) && !thousands) break;
        if (!thousands) *value = *value * 10 + (*at - '0');
    }
    if (*at != '.' || !isdigit((uint8_t)at[1])) return at;
    for (int place = 1; isdigit((uint8_t) * ++at); place++) *value += (*at - '0') * pow(10, -place);
    return at;
}

/* The unit's bytes, or 0. */
static double read_unit(const char **at) {
    static const char *const units[] = {"mib", "mb", "gib", "gb", "m", "g"};
    const char *start = *at + (**at == ' ');
    for (int i = 0; i < OH_COUNT(units); i++) {
        const size_t length = strlen(units[i]);
        if (strncasecmp(start, units[i], length) != 0 ||
            (length == 1 && (isalpha((uint8_t)start[1]) || start != *at)))
            continue;
        *at = start + length;
        return units[i][0] == 'g' ? OH_GIB : OH_MIB;
    }
    return 0;
}

/* Gives the end of a list of bare numbers, such as "2934, 4413, 4433 MB", and its unit. */
static const char *end_of_list(const char *at, int *count, double *unit) {
    double value;
    for (*count = 0, *unit = 0; isdigit((uint8_t)*at) && *unit == 0; ++*count) {
        at = read_number(at, &value);
        *unit = read_unit(&at);
        at += strspn(at, " ,;->");
    }
    return at;
}

/* Messages, tracking lines and process lists hold sizes that are no readings over time. */
static bool is_reading(const scanner *s, const char *after) {
    return !oh_has_word("has gpu: total: max: allocate of which and free; allocated; mem\":",
                        s->word) &&
           after[strspn(after, " ")] != '|';
}

static const char *scan_number(scanner *s, const char *at) {
    int count;
    double unit, value;
    const char *end = end_of_list(at, &count, &unit);
    if (count >= FEWEST_FOR_A_LEAK - 1 && (unit > 0 || !*end || strstr(s->word, "mem"))) {
        for (; at < end; at += strcspn(at, "0123456789")) {
            at = read_number(at, &value);
            add(s, "list", value * (unit > 0 ? unit : OH_MIB));
        }
        return end;
    }
    if (count >= FEWEST_FOR_A_LEAK - 1) return end;
    at = read_number(at, &value);
    unit = read_unit(&at);
    if (unit == 0 && (oh_starts_with(s->word, "step") || oh_starts_with(s->word, "iter") ||
                      oh_starts_with(s->word, "batch")))
        s->counter = value;
    else if (oh_starts_with(at, " /") && unit > 0)
        add(s, "smi", value * unit);
    else if ((unit > 0 || (strstr(s->word, "mem") && !s->word_had_unit)) && is_reading(s, at))
        add(s, s->word, value * (unit > 0 ? unit : value > 1e6 ? 1 : OH_MIB));
    s->word_had_unit = unit > 0;
    if (oh_equal(s->word, "gpu") && *at == ':')
        strcat(s->word, ":"); /* NOLINT: it has room */
    else if (unit == 0)
        s->word[0] = 0;
    return at;
}

/* A leak goes on at its pace to the end; a warm-up slows down and stops. */
static oh_series judge(const reading *r, int count) {
    oh_series series = {count, oh_size_from_double(r[0].bytes),
                        oh_size_from_double(r[count - 1].bytes)};
    if (count < FEWEST_FOR_A_LEAK) return series;
    const int middle = count / 2, late = count - 1 - middle;
    const double overall = (r[count - 1].bytes - r[1].bytes) / (count - 2);
    int ups = 0, downs = 0;
    for (int i = 2; i < count; i++)
        ups += r[i].bytes > r[i - 1].bytes, downs += r[i].bytes < r[i - 1].bytes;
    const int tail = (int)oh_max(1, count / 4);
    series.step = (r[count - 1].bytes - r[middle].bytes) / late;
    series.rises = ups >= 3 && downs * 4 <= ups && series.step > overall / 2 &&
                   r[count - 1].bytes - r[count - 1 - tail].bytes > overall * tail / 4;
    if (r[middle].counter >= 0 && r[count - 1].counter > r[middle].counter)
        series.per_count = series.step * late / (r[count - 1].counter - r[middle].counter);
    return series;
}

oh_series oh_log_series(const oh_paste *paste) {
    scanner s = {.counter = -1};
    const char *text = oh_text_string(&paste->words);
    /* One table's rows are different GPUs, not different times. */
    const char *table = strstr(text, "NVIDIA-SMI");
    const bool one_table = table && !strstr(table + 1, "NVIDIA-SMI");
    for (const char *at = text; *at;) {
        size_t length = 0;
        if (isalpha((uint8_t)*at)) s.word_had_unit = false;
        for (;
             isalpha((uint8_t)at[length]) || (length && at[length] && strchr("_\":;", at[length]));
             length++)
            if (length < LONGEST_WORD - 1) s.word[length] = (char)tolower((uint8_t)at[length]);
        if (length) s.word[oh_min((int64_t)length, LONGEST_WORD - 1)] = 0;
        at = length ? at + length : isdigit((uint8_t)*at) ? scan_number(&s, at) : at + 1;
    }
    oh_series best = {0};
    for (const group *g = s.groups; g < s.groups + s.count; g++) {
        const oh_series series = judge(g->readings.items, g->readings.count);
        if (!(one_table && oh_equal(g->key, "smi")) &&
            (series.rises != best.rises ? series.rises : series.count > best.count))
            best = series;
        free(g->readings.items);
    }
    return best;
}
