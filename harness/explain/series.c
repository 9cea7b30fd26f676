/* Readings of GPU memory in use. Those with the same label are from the same point of the program,
 * and one series; it takes one of them from each iteration. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

enum { MOST_SERIES = 256, LONGEST_WORD = 24, LABEL_WORDS = 4, FEWEST_FOR_A_LEAK = 5 };
enum { LONGEST_KEY = (LABEL_WORDS + 1) * LONGEST_WORD };

static const char in_use_words[] =
    "mem memory vram gpu cuda allocated alloc use used usage smi gpumem memoryallocated";
/* Other memory, a high-water mark, or a size in a message. */
static const char other_words[] =
    "cpu ram host rss vms system swap disk virtual resident free available remaining reserved "
    "cached cache max peak limit size buffer capacity tried allocate has which already is context "
    "request requested";
/* What they count is no iteration, however the readings are labelled. */
static const char one_off_words[] = "loading downloading download shard shards json";
static const char iteration_words[] = "step steps iter iters iteration it batch frame sample image "
                                      "episode round run request update";
/* Their number is part of the label. */
static const char place_words[] = "layer layers block stage level module gpu cuda device rank";

typedef struct {
    double bytes, counter; /* the counter is -1 where there is none */
} reading;

typedef struct {
    char key[LONGEST_KEY];
    int iteration; /* of its last reading */
    OH_VECTOR(reading) readings;
} group;

typedef struct {
    group groups[MOST_SERIES];
    int count;
    bool needs_label;
    char label[LABEL_WORDS][LONGEST_WORD];   /* the last words, in lower case, the latest first */
    char trailer[LABEL_WORDS][LONGEST_WORD]; /* those after the size */
    bool after_word;                         /* no number since the latest */
    bool one_off;                            /* since the last size */
    char bus[LONGEST_WORD];                  /* of nvidia-smi's latest row */
    double counter, epoch;
    int iteration; /* rises when either changes; 0 while the log has counted nothing */
} scanner;

static void add(scanner *s, const char *key, int iteration, double bytes) {
    int at = 0;
    while (at < s->count && !oh_equal(s->groups[at].key, key)) at++;
    if (at == MOST_SERIES) return;
    group *g = &s->groups[at];
    if (at == s->count) snprintf(s->groups[s->count++].key, LONGEST_KEY, "%s", key);
    if (iteration && iteration == g->iteration) return;
    g->iteration = iteration;
    *OH_PUSH(g->readings) = (reading){bytes, iteration ? s->counter : -1};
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

static const char *read_word(const char *at, char word[LONGEST_WORD]) {
    size_t length = 0;
    for (; isalpha((uint8_t)*at); at++)
        if (length < LONGEST_WORD - 1) word[length++] = (char)tolower((uint8_t)*at);
    word[length] = 0;
    return at;
}

static void push_word(scanner *s, const char word[LONGEST_WORD]) {
    memmove(s->label[1], s->label[0], sizeof s->label - sizeof s->label[0]);
    memcpy(s->label[0], word, LONGEST_WORD);
}

static void clear_label(scanner *s) {
    memset(s->label, 0, sizeof s->label);
    memset(s->trailer, 0, sizeof s->trailer);
}

static bool is_one_of(const char *word, const char *words) {
    return *word && oh_has_word(words, word);
}

static bool label_has(const scanner *s, const char *words) {
    for (int i = 0; i < LABEL_WORDS; i++)
        if (is_one_of(s->label[i], words) || is_one_of(s->trailer[i], words)) return true;
    return false;
}

/* Adds the words after a size to its label, as in "5100 MB of host memory", and gives their end. */
static const char *read_trailing_label(scanner *s, const char *start) {
    char words[LABEL_WORDS][LONGEST_WORD] = {0};
    const char *end = start;
    int count = 0;
    while (*end == ' ' && count < LABEL_WORDS) {
        const char *after = read_word(end + 1, words[count]);
        if (!is_one_of(words[count], in_use_words) && !is_one_of(words[count], other_words) &&
            !is_one_of(words[count], "of in on"))
            break;
        end = after;
        count++;
    }
    const bool size_follows = *end == ' ' && isdigit((uint8_t)end[1]);
    if ((*end && strchr(":=_", *end)) || (size_follows && label_has(s, in_use_words)))
        return start; /* they label the next size */
    for (int i = 0; i < count; i++) memcpy(s->trailer[i], words[i], LONGEST_WORD);
    return end;
}

/* In a log of nothing else, a size that has no word but its iteration's counts too. */
static bool is_reading(const scanner *s, const char *end) {
    if (s->one_off || label_has(s, other_words)) return false;
    if (label_has(s, in_use_words)) return true;
    char next[LONGEST_WORD] = "";
    if (*end == ' ') read_word(end + 1, next);
    return !s->needs_label && !*s->label[0] &&
           (!*next || is_one_of(next, iteration_words) || is_one_of(next, "epoch"));
}

static const char *scan_size(scanner *s, const char *at, double bytes) {
    at = read_trailing_label(s, at);
    char key[LONGEST_KEY];
    snprintf(key, sizeof key, "%s %s %s %s %s", s->label[3], s->label[2], s->label[1], s->label[0],
             s->trailer[0]);
    if (is_reading(s, at)) add(s, key, s->iteration, bytes);
    clear_label(s);
    s->one_off = false;
    return at;
}

/* "9800MiB / 11178MiB |" is a cell of nvidia-smi. Gives the end of the total, or NULL. */
static const char *scan_share(scanner *s, const char *at, double bytes) {
    double total;
    at += strspn(at, " \n");
    if (*at != '/' || !isdigit((uint8_t)at[1 + (at[1] == ' ')])) return NULL;
    at = read_number(at + 1 + (at[1] == ' '), &total);
    read_unit(&at);
    if (at[strspn(at, " \n")] != '|' || s->iteration) return scan_size(s, at, bytes);
    add(s, s->bus, 0, bytes);
    clear_label(s);
    return at;
}

/* "2934, 4413, 4433 MB", which somebody wrote down. Gives its end, or NULL. */
static const char *scan_list(scanner *s, const char *start) {
    const char *end = start;
    double value, unit = 0;
    int count = 0;
    for (; isdigit((uint8_t)*end); count++) {
        const char *item_end = read_number(end, &value);
        if (*item_end == ':' || (*item_end == '-' && isdigit((uint8_t)item_end[1])))
            break; /* a time or a date */
        end = item_end;
        unit = fmax(unit, read_unit(&end));
        end += strspn(end, " \n,;->");
    }
    if (count < FEWEST_FOR_A_LEAK - 1) return NULL;
    const bool labelled = label_has(s, in_use_words);
    if (s->one_off || label_has(s, "cpu ram host rss free sizes shape") ||
        !(labelled || (!s->needs_label && (unit > 0 || !*end))))
        return unit > 0 || count > LONGEST_WORD ? end : NULL;
    for (const char *at = start; at < end; at += strcspn(at, "0123456789")) {
        at = read_number(at, &value);
        const double own = read_unit(&at);
        add(s, "list", 0, value * (own > 0 ? own : unit > 0 ? unit : OH_MIB));
    }
    clear_label(s);
    return end;
}

static bool counts_iterations(const scanner *s, const char *start, const char *end) {
    if (s->after_word && is_one_of(s->label[0], iteration_words)) return true;
    /* "[10/500]", or tqdm's "| 10/500" */
    return *end == '/' && isdigit((uint8_t)end[1]) && !label_has(s, place_words) &&
           (start[-1] == '[' || (start[-1] == ' ' && start[-2] == '|'));
}

/* Where nothing counts iterations, any word's number may set one place apart from the next. */
static bool numbers_a_place(const scanner *s, double value, const char *end) {
    const bool starts_time = *end == ':' && isdigit((uint8_t)end[1]);
    if (value >= OH_KIB || value != floor(value) || starts_time) return false;
    return is_one_of(s->label[0], place_words) ||
           (!s->iteration && !is_one_of(s->label[0], in_use_words) &&
            (*end == ':' || (*end == ' ' && isalpha((uint8_t)end[1]))));
}

static const char *scan_number(scanner *s, const char *start, bool has_room_before) {
    if (oh_starts_with(start, "0000") && start[strspn(start, "0")] == ':') {
        const size_t length = strcspn(start, " \n|");
        snprintf(s->bus, sizeof s->bus, "%.*s", (int)oh_min((int64_t)length, LONGEST_WORD), start);
        return start + length;
    }
    double value;
    const char *at = read_number(start, &value), *end = at, *further;
    const double unit = read_unit(&at);
    const bool follows_word = s->after_word;
    if (unit == 0 && follows_word && is_one_of(s->label[0], "epoch ep")) {
        s->iteration += s->epoch >= 0 && value != s->epoch;
        s->epoch = value;
        clear_label(s);
    } else if (unit == 0 && has_room_before && counts_iterations(s, start, end)) {
        s->iteration += value != s->counter;
        s->counter = value;
        clear_label(s);
    } else if (unit == 0 && follows_word && numbers_a_place(s, value, end)) {
        char number[LONGEST_WORD] = "";
        snprintf(number, sizeof number, "%d", (int)value);
        push_word(s, number);
    } else if ((further = scan_list(s, start))) {
        at = further;
    } else if (unit > 0) {
        further = scan_share(s, at, value * unit);
        at = further ? further : scan_size(s, at, value * unit);
    } else if (follows_word && is_one_of(s->label[0], "mem memory allocated vram mb mib")) {
        at = scan_size(s, at, value * (value > OH_MIB ? 1 : OH_MIB)); /* bytes, or else MiB */
    }
    s->after_word = false;
    return at;
}

/* A leak goes on at its pace to the end; a warm-up slows down and stops. */
static oh_series judge(const reading *r, int count) {
    oh_series series = {.count = count,
                        .first = oh_size_from_double(r[0].bytes),
                        .last = oh_size_from_double(r[count - 1].bytes)};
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

oh_series oh_log_series(const oh_paste *paste, bool beside_error) {
    scanner *s = oh_alloc(1, sizeof *s);
    s->needs_label = beside_error;
    s->counter = s->epoch = -1;
    const char *text = oh_text_string(&paste->words);
    for (const char *at = text; *at;) {
        if (isalpha((uint8_t)*at)) {
            char word[LONGEST_WORD] = "";
            at = read_word(at, word);
            push_word(s, word);
            s->after_word = true;
            s->one_off |= is_one_of(word, one_off_words);
        } else {
            at = isdigit((uint8_t)*at) ? scan_number(s, at, at - text >= 2) : at + 1;
        }
    }
    oh_series best = {0};
    for (const group *g = s->groups; g < s->groups + s->count; g++) {
        oh_series series = judge(g->readings.items, g->readings.count);
        /* A creep of under a hundredth does not explain a failure. */
        if (beside_error && series.last - series.first < series.first / 100) series.rises = false;
        if (series.rises != best.rises ? series.rises : series.count > best.count) best = series;
        free(g->readings.items);
    }
    free(s);
    return best;
}
