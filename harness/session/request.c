#include "harness/session/request.h"

#include <errno.h>
#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/session/options.h"

static const oh_option *find(const char *word, size_t length) {
    if (oh_equal(word, "-h")) return find("--help", strlen("--help"));
    for (int i = 0; i < oh_option_count; i++)
        if (strlen(oh_options[i].name) == length && !strncmp(oh_options[i].name, word, length))
            return &oh_options[i];
    return NULL;
}

static oh_status read_count(const oh_option *o, const char *value, int64_t *count, oh_error *err) {
    char *end;
    errno = 0;
    *count = strtoll(value, &end, 10);
    if (end > value && !*end && !errno && *count >= o->least && *count <= o->most) return OH_OK;
    return oh_fail(err, OH_INVALID, "'%s' is not a whole number from %" PRId64 " to %" PRId64,
                   value, o->least, o->most);
}

static oh_status refuse_value(const oh_option *o, const char *problem, oh_error *err) {
    oh_text value = {0};
    oh_option_describe_value(o, &value);
    oh_error_set(err, "%s %s", problem, oh_text_string(&value));
    oh_text_free(&value);
    return OH_INVALID;
}

/* `member` is of an enum's type, which has the size of an int. */
static oh_status read_choice(const oh_option *o, const char *value, void *member, oh_error *err) {
    for (int choice = 0; oh_option_choice(o, choice); choice++) {
        if (strcasecmp(value, oh_option_choice(o, choice)) != 0) continue;
        memcpy(member, &choice, sizeof choice);
        return OH_OK;
    }
    oh_error problem;
    oh_error_set(&problem, "'%s' is not one of", value);
    return refuse_value(o, problem.text, err);
}

static oh_status read_iterations(const oh_option *o, const char *value, oh_request *request,
                                 oh_error *err) {
    request->all_iterations = oh_equal(value, "all");
    request->iterations = OH_NOT_GIVEN;
    return request->all_iterations ? OH_OK : read_count(o, value, &request->iterations, err);
}

static oh_status read_scale(const char *value, oh_request *request, oh_error *err) {
    char *end;
    request->scale_low = request->scale_high = strtod(value, &end);
    if (*end == ':') request->scale_high = strtod(end + 1, &end);
    if (!*end && request->scale_low > 0 && request->scale_low <= request->scale_high &&
        request->scale_high <= 1000)
        return OH_OK;
    return oh_fail(err, OH_INVALID,
                   "'%s' is not a factor above 0 and up to 1000, as 0.8, or a range, as 0.5:1.3",
                   value);
}

static oh_status apply(const oh_option *o, const char *value, oh_request *request, oh_error *err) {
    void *member = (char *)request + o->offset;
    switch (o->kind) {
    case OH_OPTION_SET:
    case OH_OPTION_CLEAR: *(bool *)member = o->kind == OH_OPTION_SET; return OH_OK;
    case OH_OPTION_STRING: *(const char **)member = value; return OH_OK;
    case OH_OPTION_LIST: *OH_PUSH(*(oh_words *)member) = value; return OH_OK;
    case OH_OPTION_SIZE: return oh_size_parse(value, member, err);
    case OH_OPTION_COUNT: return read_count(o, value, member, err);
    case OH_OPTION_ITERATIONS: return read_iterations(o, value, request, err);
    case OH_OPTION_CHOICE:
    case OH_OPTION_RUNTIME: return read_choice(o, value, member, err);
    default: return read_scale(value, request, err);
    }
}

static oh_status refuse_unknown(const char *word, oh_error *err) {
    char name[64] = "";
    memcpy(name, word, (size_t)oh_min((int64_t)strcspn(word, "="), sizeof name - 1));
    oh_suggestion near = {.word = name};
    for (int i = 0; i < oh_option_count; i++) oh_suggest_offer(&near, oh_options[i].name);
    return oh_fail(err, OH_INVALID, "there is no option %s%s", name,
                   near.best ? oh_suggest_phrase(&near) : "; see --help");
}

static bool holds_number(const oh_option *o) {
    return o->kind == OH_OPTION_SIZE || o->kind == OH_OPTION_COUNT ||
           o->kind == OH_OPTION_ITERATIONS;
}

static oh_status add_words(oh_request *request, const char *const *words, int count,
                           oh_error *err) {
    for (int i = 0; i < count; i++) {
        const char *word = words[i];
        if (oh_equal(word, "--")) {
            request->after_dashes = count - i - 1;
            oh_words_add(&request->operands, words + i + 1, request->after_dashes);
            break;
        }
        if (word[0] != '-' || !word[1]) {
            *OH_PUSH(request->operands) = word;
            continue;
        }
        const size_t length = strcspn(word, "=");
        const oh_option *o = find(word, length);
        if (!o) return refuse_unknown(word, err);
        const bool takes_value = oh_option_takes_value(o);
        const char *value = word[length] ? word + length + 1 : NULL;
        if (value && !takes_value) return oh_fail(err, OH_INVALID, "%s takes no value", o->name);
        if (!value && takes_value && ++i == count) {
            oh_error problem;
            oh_error_set(&problem, "%s needs a value:", o->name);
            return refuse_value(o, problem.text, err);
        }
        if (!value) value = takes_value ? words[i] : "";
        if (apply(o, value, request, err) != OH_OK) return oh_wrap(err, OH_INVALID, "%s", o->name);
        oh_words_add(&request->words, (const char *[]){o->name, value}, takes_value ? 2 : 1);
    }
    return OH_OK;
}

oh_status oh_request_parse(const char *const *words, int count, oh_request *request,
                           oh_error *err) {
    *request = (oh_request){0};
    for (int i = 0; i < oh_option_count; i++)
        if (holds_number(&oh_options[i]))
            *(int64_t *)((char *)request + oh_options[i].offset) = OH_NOT_GIVEN;
    return add_words(request, words, count, err);
}

oh_status oh_request_extend(const oh_request *base, const oh_words *before, const oh_words *after,
                            oh_request *result, oh_error *err) {
    OH_TRY(
        oh_request_parse(before ? before->items : NULL, before ? before->count : 0, result, err));
    OH_TRY(add_words(result, base->words.items, base->words.count, err));
    oh_words_add(&result->operands, base->operands.items, base->operands.count);
    result->after_dashes = base->after_dashes;
    return after ? add_words(result, after->items, after->count, err) : OH_OK;
}

void oh_request_free(oh_request *request) {
    for (int i = 0; i < oh_option_count; i++)
        if (oh_options[i].kind == OH_OPTION_LIST)
            free(((oh_words *)((char *)request + oh_options[i].offset))->items);
    free(request->operands.items);
    free(request->words.items);
    *request = (oh_request){0};
}

/* The option at word `*at`, which moves past it and its value; NULL after the last. */
static const oh_option *next_option(const oh_request *request, int *at) {
    if (*at >= request->words.count) return NULL;
    const char *name = request->words.items[*at];
    const oh_option *o = find(name, strlen(name));
    *at += o && oh_option_takes_value(o) ? 2 : 1;
    return o;
}

bool oh_request_gives(const oh_request *request, const char *option) {
    const oh_option *o;
    for (int at = 0; (o = next_option(request, &at));)
        if (oh_equal(o->name, option)) return true;
    return false;
}

void oh_request_select(const oh_request *request, unsigned topics, oh_words *words) {
    const oh_option *o;
    for (int start = 0, at = 0; (o = next_option(request, &at)); start = at)
        if (o->topic & topics) oh_words_add(words, request->words.items + start, at - start);
}

void oh_request_outside(const oh_request *request, oh_option_set set, oh_words *names) {
    for (int i = 0; i < oh_option_count; i++) {
        const oh_option *o = &oh_options[i];
        const bool taken = (o->topic & set.topics) || oh_has_word(set.names, o->name);
        if (!taken && oh_request_gives(request, o->name)) *OH_PUSH(*names) = o->name;
    }
}
