#include "harness/session/options.h"

#include <errno.h>
#include <stdlib.h>

#include "harness/base/limits.h"
#include "harness/base/suggest.h"

typedef enum { SET, CLEAR, STRING, LIST, SIZE, COUNT, CHOICE, SCALE } value_kind;

typedef struct {
    const char *name;
    const char *value; /* as --help shows it; for a choice, the choices */
    value_kind kind;
    size_t offset;
    oh_option_topic topic;
    const char *help;
    int64_t least, most;
} option;

#define AT(member) offsetof(oh_options, member)
#define NET OH_ABOUT_NET

static const option known[] = {
    {"--card", "NAME", STRING, AT(card), OH_ABOUT_LIMIT, "the card to fit; see `ophunt cards`"},
    {"--memory", "SIZE", SIZE, AT(memory), OH_ABOUT_LIMIT, "the memory to fit, as 11GiB"},
    {"--context", "SIZE", SIZE, AT(context), OH_ABOUT_LIMIT, "the CUDA context, if you know it"},
    {"--others", "SIZE", SIZE, AT(others), OH_ABOUT_LIMIT, "what other processes hold"},
    {"--gpu", "N[,M...]", STRING, AT(gpu), OH_ABOUT_DEVICE, "execute and measure on these GPUs"},
    {"--cpu", NULL, SET, AT(cpu), OH_ABOUT_DEVICE, "execute and measure on the host"},
    {"--input", "[NAME=]SHAPE[:TYPE]", LIST, AT(inputs), NET, "an input's shape, as 2x3x800x1344"},
    {"--data", "FILE", STRING, AT(data), OH_ABOUT_FILES, "real inputs, as Caffe2 TensorProtos"},
    {"--config", "FILE", STRING, AT(config), OH_ABOUT_FILES, "the Detectron config of a NetDef"},
    {"--set", "KEY=VALUE", LIST, AT(sets), NET, "override a config key"},
    {"--infer", NULL, SET, AT(infer), NET, "inference in place of training"},
    {"--batch", "N", COUNT, AT(batch), NET, "the batch on each GPU", 1, INT32_MAX},
    {"--scale", "F|LO:HI", SCALE, 0, NET, "a factor on height and width, or a range"},
    {"--dim", "NAME=N", LIST, AT(dims), NET, "a named ONNX dimension"},
    {"--train", NULL, SET, AT(train), NET, "add a loss, the backward pass and the update"},
    {"--optimizer", "momentum|sgd|adam", CHOICE, AT(optimizer), NET, "for --train"},
    {"--freeze", "GLOB", LIST, AT(freezes), NET, "parameters that do not train"},
    {"--accumulate", "N", COUNT, AT(accumulate), NET, "iterations for each update", 1,
     OH_MAX_ITERATIONS},
    {"--loss-at", "output|input", CHOICE, AT(loss_at), NET, "the size at which a loss is added"},
    {"--keep-grads", NULL, SET, AT(keep_grads), NET, "zero_grad(set_to_none=False)"},
    {"--rebuild-optimizer", NULL, SET, AT(rebuild_optimizer), NET,
     "momentum lasts for one step only"},
    {"--attention", "math|fused", CHOICE, AT(attention), NET, "whether attention scores are kept"},
    {"--runtime", "caffe2|pytorch|pytorch-0.4|pytorch-0.3", CHOICE, AT(runtime), NET,
     "whose memory rules apply"},
    {"--iters", "N", COUNT, AT(iterations), NET, "default: until memory settles", 1,
     OH_MAX_ITERATIONS},
    {"--seed", "N", COUNT, AT(seed), NET, "for stand-in data and random scales", 0, INT64_MAX},
    {"--gpus", "N", COUNT, AT(gpus), NET, "replicate for data parallelism", 1, OH_MAX_GPUS},
    {"--pool", "none|cub|thc", CHOICE, AT(pool), NET, "Caffe2's allocator"},
    {"--memonger", NULL, SET, AT(memonger), NET, "share gradient blobs"},
    {"--free-dead", NULL, SET, AT(free_dead), NET, "free each blob after its last reader"},
    {"--cudnn", NULL, CLEAR, AT(no_cudnn), NET, "convolve with cuDNN (the default)"},
    {"--no-cudnn", NULL, SET, AT(no_cudnn), NET, "convolve with column buffers"},
    {"--cudnn-benchmark", NULL, SET, AT(cudnn_benchmark), NET, "cuDNN times its algorithms"},
    {"--workspace", "SIZE", SIZE, AT(workspace), NET, "the limit on cuDNN's workspace"},
    {"--ignore-arg", "NAME", LIST, AT(ignored_args), NET, "accept an unknown operator argument"},
    {"--net", "NET", STRING, AT(net), OH_ABOUT_FILES, "explain: the net that the log is from"},
    {"--op", "TYPE", STRING, AT(only_op), OH_ABOUT_FILES, "test: only this operator's cases"},
    {"--format", "table|json|csv|markdown|html", CHOICE, AT(format), OH_ABOUT_OUTPUT,
     "of the result"},
    {"--all", NULL, SET, AT(all), OH_ABOUT_OUTPUT, "show every row"},
    {"--no-remedies", NULL, SET, AT(no_remedies), OH_ABOUT_OUTPUT, "skip the search for remedies"},
    {"--report", "FILE.zip", STRING, AT(report), OH_ABOUT_OUTPUT, "write a bug-report attachment"},
    {"-o", "FILE", STRING, AT(output), OH_ABOUT_OUTPUT, "write the result to a file"},
    {"--help", NULL, SET, AT(help), OH_ABOUT_OUTPUT, "show this"},
    {"--version", NULL, SET, AT(version), OH_ABOUT_OUTPUT, "show the version"},
};

static const option *find(const char *word, size_t length) {
    if (oh_equal(word, "-h")) return find("--help", strlen("--help"));
    for (int i = 0; i < OH_COUNT(known); i++)
        if (strlen(known[i].name) == length && !strncmp(known[i].name, word, length))
            return &known[i];
    return NULL;
}

static oh_status read_count(const option *o, const char *value, int64_t *count, oh_error *err) {
    char *end;
    errno = 0;
    *count = strtoll(value, &end, 10);
    if (end > value && !*end && !errno && *count >= o->least && *count <= o->most) return OH_OK;
    return oh_fail(err, OH_INVALID, "'%s' is not a whole number from %" PRId64 " to %" PRId64,
                   value, o->least, o->most);
}

static oh_status read_choice(const option *o, const char *value, int64_t *choice, oh_error *err) {
    const char *at = o->value;
    for (*choice = 0; *at; ++*choice) {
        const size_t length = strcspn(at, "|");
        if (strlen(value) == length && !strncasecmp(value, at, length)) return OH_OK;
        at += length + (at[length] != 0);
    }
    return oh_fail(err, OH_INVALID, "'%s' is not one of %s", value, o->value);
}

static oh_status read_scale(const char *value, oh_options *options, oh_error *err) {
    char *end;
    options->scale_low = options->scale_high = strtod(value, &end);
    if (*end == ':') options->scale_high = strtod(end + 1, &end);
    if (!*end && options->scale_low > 0 && options->scale_low <= options->scale_high &&
        options->scale_high <= 1000)
        return OH_OK;
    return oh_fail(err, OH_INVALID,
                   "'%s' is not a factor above 0 and up to 1000, as 0.8, or a range, as 0.5:1.3",
                   value);
}

static oh_status apply(const option *o, const char *value, oh_options *options, oh_error *err) {
    void *member = (char *)options + o->offset;
    switch (o->kind) {
    case SET:
    case CLEAR: *(bool *)member = o->kind == SET; return OH_OK;
    case STRING: *(const char **)member = value; return OH_OK;
    case LIST: *OH_PUSH(*(oh_words *)member) = value; return OH_OK;
    case SIZE: return oh_size_parse(value, member, err);
    case COUNT: return read_count(o, value, member, err);
    case CHOICE: return read_choice(o, value, member, err);
    default: return read_scale(value, options, err);
    }
}

static oh_status refuse_unknown(const char *word, oh_error *err) {
    char name[64] = "";
    memcpy(name, word, (size_t)oh_min((int64_t)strcspn(word, "="), sizeof name - 1));
    oh_suggestion near = {.word = name};
    for (int i = 0; i < OH_COUNT(known); i++) oh_suggest_offer(&near, known[i].name);
    return oh_fail(err, OH_INVALID, "there is no option %s%s", name,
                   near.best ? oh_suggest_phrase(&near) : "; see --help");
}

oh_status oh_options_parse(const char *const *words, int count, oh_options *options,
                           oh_error *err) {
    *options = (oh_options){0};
    for (int i = 0; i < OH_COUNT(known); i++)
        if (known[i].kind == SIZE || known[i].kind == COUNT || known[i].kind == CHOICE)
            *(int64_t *)((char *)options + known[i].offset) = OH_NOT_GIVEN;
    for (int i = 0; i < count; i++) {
        const char *word = words[i];
        if (oh_equal(word, "--")) {
            oh_words_add(&options->operands, words + i + 1, count - i - 1);
            break;
        }
        if (word[0] != '-' || !word[1]) {
            *OH_PUSH(options->operands) = word;
            continue;
        }
        const size_t length = strcspn(word, "=");
        const option *o = find(word, length);
        if (!o) return refuse_unknown(word, err);
        const char *value = word[length] ? word + length + 1 : NULL;
        if (value && !o->value) return oh_fail(err, OH_INVALID, "%s takes no value", o->name);
        if (!value && o->value && ++i == count)
            return oh_fail(err, OH_INVALID, "%s needs a value: %s", o->name, o->value);
        if (!value) value = o->value ? words[i] : "";
        if (apply(o, value, options, err) != OH_OK) return oh_wrap(err, OH_INVALID, "%s", o->name);
        oh_words_add(&options->words, (const char *[]){o->name, value}, o->value ? 2 : 1);
    }
    return OH_OK;
}

void oh_options_free(oh_options *options) {
    for (int i = 0; i < OH_COUNT(known); i++)
        if (known[i].kind == LIST) free(((oh_words *)((char *)options + known[i].offset))->items);
    free(options->operands.items);
    free(options->words.items);
    *options = (oh_options){0};
}

void oh_words_add(oh_words *words, const char *const *more, int count) {
    for (int i = 0; i < count; i++) *OH_PUSH(*words) = more[i];
}

void oh_options_select(const oh_options *options, unsigned topics, oh_words *words) {
    for (int i = 0, length; i < options->words.count; i += length) {
        const char *const *word = &options->words.items[i];
        const option *o = find(*word, strlen(*word));
        length = o && o->value ? 2 : 1;
        if (o && (o->topic & topics)) oh_words_add(words, word, length);
    }
}

void oh_options_describe(oh_text *text) {
    enum { COLUMN = 32 };
    for (int i = 0; i < OH_COUNT(known); i++) {
        const size_t start = text->length;
        oh_text_printf(text, "  %s %s", known[i].name, known[i].value ? known[i].value : "");
        const int width = (int)(text->length - start);
        oh_text_printf(text, "%s%*s%s\n", width < COLUMN ? "" : "\n",
                       width < COLUMN ? COLUMN - width : COLUMN, "", known[i].help);
    }
}

void oh_words_quote(const oh_words *words, oh_text *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
    for (int i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const bool quoted = !*word || word[strspn(word, plain)];
        oh_text_puts(text, quoted ? " '" : " ");
        for (; *word; word++) oh_text_printf(text, *word == '\'' ? "'\\%c'" : "%c", *word);
        if (quoted) oh_text_putc(text, '\'');
    }
}
