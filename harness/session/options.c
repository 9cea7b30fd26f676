#include "harness/session/options.h"

#include "harness/base/limits.h"

static const char *const optimizers[] = {
    [OH_MOMENTUM] = "momentum", [OH_SGD] = "sgd", [OH_ADAM] = "adam", NULL};
static const char *const loss_sizes[] = {
    [OH_LOSS_AT_OUTPUT] = "output", [OH_LOSS_AT_INPUT] = "input", NULL};
static const char *const attentions[] = {
    [OH_ATTENTION_MATH] = "math", [OH_ATTENTION_FUSED] = "fused", NULL};
static const char *const pools[] = {
    [OH_POOL_NONE] = "none", [OH_POOL_CUB] = "cub", [OH_POOL_THC] = "thc", NULL};
static const char *const model_types[] = {[OH_MODEL_OWN_TYPE] = "auto",
                                          [OH_MODEL_FLOAT32] = "float32",
                                          [OH_MODEL_FLOAT16] = "float16",
                                          [OH_MODEL_BFLOAT16] = "bfloat16",
                                          NULL};
static const char *const quantizations[] = {[OH_UNQUANTIZED] = "none", [OH_NF4] = "nf4", NULL};
static const char *const formats[] = {
    [OH_TABLE] = "table",       [OH_JSON] = "json", [OH_CSV] = "csv",
    [OH_MARKDOWN] = "markdown", [OH_HTML] = "html", NULL};

#define AT(member) offsetof(oh_request, member)
#define NET OH_ABOUT_NET

const oh_option oh_options[] = {
    {"--card", "NAME", OH_OPTION_STRING, AT(card), OH_ABOUT_LIMIT,
     "the card to fit; see `ophunt cards`"},
    {"--memory", "SIZE", OH_OPTION_SIZE, AT(memory), OH_ABOUT_LIMIT, "the memory to fit, as 11GiB"},
    {"--context", "SIZE", OH_OPTION_SIZE, AT(context), OH_ABOUT_LIMIT,
     "the CUDA context, if you know it"},
    {"--others", "SIZE", OH_OPTION_SIZE, AT(others), OH_ABOUT_LIMIT, "what other processes hold"},
    {"--gpu", "N[,M...]", OH_OPTION_STRING, AT(gpu), OH_ABOUT_DEVICE,
     "execute and measure on these GPUs"},
    {"--cpu", NULL, OH_OPTION_SET, AT(cpu), OH_ABOUT_DEVICE, "execute and measure on the host"},
    {"--input", "[NAME=]SHAPE[:TYPE]", OH_OPTION_LIST, AT(inputs), NET,
     "an input's shape, as 2x3x800x1344"},
    {"--data", "FILE", OH_OPTION_STRING, AT(data), OH_ABOUT_FILES,
     "real inputs, as Caffe2 TensorProtos"},
    {"--config", "FILE", OH_OPTION_STRING, AT(config), OH_ABOUT_FILES,
     "the Detectron config of a NetDef"},
    {"--set", "KEY=VALUE", OH_OPTION_LIST, AT(sets), NET, "override a config key"},
    {"--infer", NULL, OH_OPTION_SET, AT(infer), NET, "inference in place of training"},
    {"--batch", "N", OH_OPTION_COUNT, AT(batch), NET, "the batch on each GPU", 1, INT32_MAX},
    {"--scale", "F|LO:HI", OH_OPTION_SCALE, 0, NET, "a factor on height and width, or a range"},
    {"--dim", "NAME=N", OH_OPTION_LIST, AT(dims), NET, "a named dimension, or {NAME} in a COMMAND"},
    {"--train", NULL, OH_OPTION_SET, AT(train), NET,
     "add a loss, the backward pass and the update"},
    {"--optimizer", NULL, OH_OPTION_CHOICE, AT(optimizer), NET, "for --train",
     .choices = optimizers},
    {"--freeze", "GLOB", OH_OPTION_LIST, AT(freezes), NET, "parameters that do not train"},
    {"--accumulate", "N", OH_OPTION_COUNT, AT(accumulate), NET, "iterations for each update", 1,
     OH_MAX_ITERATIONS},
    {"--loss-at", NULL, OH_OPTION_CHOICE, AT(loss_at), NET, "the size at which a loss is added",
     .choices = loss_sizes},
    {"--keep-grads", NULL, OH_OPTION_SET, AT(keep_grads), NET, "zero_grad(set_to_none=False)"},
    {"--rebuild-optimizer", NULL, OH_OPTION_SET, AT(rebuild_optimizer), NET,
     "momentum lasts for one step only"},
    {"--weight-decay", NULL, OH_OPTION_SET, AT(weight_decay), NET,
     "SGD or Adam, not AdamW, has weight_decay"},
    {"--no-in-place", NULL, OH_OPTION_SET, AT(no_in_place), NET,
     "an ONNX model has no inplace=True or +="},
    {"--attention", NULL, OH_OPTION_CHOICE, AT(attention), NET, "whether attention scores are kept",
     .choices = attentions},
    {"--runtime", NULL, OH_OPTION_RUNTIME, AT(runtime), NET, "whose memory rules apply"},
    {"--iters", "N|all", OH_OPTION_ITERATIONS, AT(iterations), NET, "default: until memory settles",
     1, OH_MAX_ITERATIONS},
    {"--seed", "N", OH_OPTION_COUNT, AT(seed), NET, "for stand-in data and random scales", 0,
     INT64_MAX},
    {"--gpus", "N", OH_OPTION_COUNT, AT(gpus), NET, "replicate for data parallelism", 1,
     OH_MAX_GPUS},
    {"--pool", NULL, OH_OPTION_CHOICE, AT(pool), NET, "Caffe2's allocator", .choices = pools},
    {"--memonger", NULL, OH_OPTION_SET, AT(memonger), NET, "share gradient blobs"},
    {"--free-dead", NULL, OH_OPTION_SET, AT(free_dead), NET,
     "free each blob after its last reader"},
    {"--shrink", NULL, OH_OPTION_SET, AT(shrink), NET,
     "as `shrink` would rewrite it; ONNX: checkpointed"},
    {"--cudnn", NULL, OH_OPTION_CLEAR, AT(no_cudnn), NET, "convolve with cuDNN (the default)"},
    {"--no-cudnn", NULL, OH_OPTION_SET, AT(no_cudnn), NET, "convolve with column buffers"},
    {"--cudnn-benchmark", NULL, OH_OPTION_SET, AT(cudnn_benchmark), NET,
     "cuDNN times its algorithms"},
    {"--workspace", "SIZE", OH_OPTION_SIZE, AT(workspace), NET, "the limit on cuDNN's workspace"},
    {"--ignore-arg", "NAME", OH_OPTION_LIST, AT(ignored_args), NET,
     "accept an unknown operator argument"},
    {"--like", "OP=KNOWN", OH_OPTION_LIST, AT(likes), NET, "an operator behaves as a known one"},
    {"--plugin", "FILE.so", OH_OPTION_LIST, AT(plugins), OH_ABOUT_FILES, "your own operators"},
    {"--time", NULL, OH_OPTION_SET, AT(time), OH_ABOUT_COMMAND,
     "time each operator on --gpu or --cpu"},
    {"--with", "CHANGE", OH_OPTION_LIST, AT(changes), OH_ABOUT_PROGRAM,
     "a change to try in a program"},
    {"--timeout", "SECONDS", OH_OPTION_COUNT, AT(timeout), OH_ABOUT_PROGRAM,
     "for each run of a program; default 600, 0 for none", 0, INT32_MAX},
    {"--network", NULL, OH_OPTION_SET, AT(network), OH_ABOUT_PROGRAM,
     "let the program use the network"},
    {"--allow-writes", NULL, OH_OPTION_SET, AT(allow_writes), OH_ABOUT_PROGRAM,
     "let the program really change files"},
    {"--dtype", NULL, OH_OPTION_CHOICE, AT(dtype), OH_ABOUT_MODEL,
     "of a Hugging Face model's weights", .choices = model_types},
    {"--lora", "RANK", OH_OPTION_COUNT, AT(lora), OH_ABOUT_MODEL,
     "train LoRA adapters of this rank", 1, INT32_MAX},
    {"--quantize", NULL, OH_OPTION_CHOICE, AT(quantize), OH_ABOUT_MODEL,
     "a Hugging Face model's weights", .choices = quantizations},
    {"--over", "NAME", OH_OPTION_STRING, AT(over), OH_ABOUT_COMMAND,
     "fit: the dimension to search"},
    {"--step", "N", OH_OPTION_COUNT, AT(step), OH_ABOUT_COMMAND, "fit: try only multiples of N", 1,
     OH_MAX_BATCH},
    {"--keep", "GLOB", OH_OPTION_LIST, AT(keeps), OH_ABOUT_COMMAND,
     "shrink: blobs that must survive"},
    {"--tolerance", "N%|SIZE", OH_OPTION_STRING, AT(tolerance), OH_ABOUT_COMMAND,
     "diff: how much the peak may grow; default 2%"},
    {"--arg", "NAME=VALUE", OH_OPTION_LIST, AT(arguments), OH_ABOUT_COMMAND, "op: an argument"},
    {"--sweep", "batch|scale|ARG=LO:HI", OH_OPTION_STRING, AT(sweep), OH_ABOUT_COMMAND,
     "op: a table over these values"},
    {"--net", "NET", OH_OPTION_STRING, AT(net), OH_ABOUT_COMMAND,
     "explain: the net that the log is from"},
    {"--op", "TYPE", OH_OPTION_STRING, AT(only_op), OH_ABOUT_COMMAND,
     "test: only this operator's cases"},
    {"--format", NULL, OH_OPTION_CHOICE, AT(format), OH_ABOUT_OUTPUT, "of the result",
     .choices = formats},
    {"--all", NULL, OH_OPTION_SET, AT(all), OH_ABOUT_OUTPUT, "show every row"},
    {"--no-remedies", NULL, OH_OPTION_SET, AT(no_remedies), OH_ABOUT_OUTPUT,
     "skip the search for remedies"},
    {"--report", "FILE.zip", OH_OPTION_STRING, AT(report), OH_ABOUT_OUTPUT,
     "write a bug-report attachment"},
    {"-o", "FILE", OH_OPTION_STRING, AT(output), OH_ABOUT_OUTPUT, "write the result to a file"},
    {"--help", NULL, OH_OPTION_SET, AT(help), OH_ABOUT_OUTPUT, "show this"},
    {"--version", NULL, OH_OPTION_SET, AT(version), OH_ABOUT_OUTPUT, "show the version"},
};
const int oh_option_count = OH_COUNT(oh_options);

const char *oh_option_choice(const oh_option *option, int value) {
    if (option->kind == OH_OPTION_RUNTIME)
        return value < OH_RUNTIME_COUNT ? oh_runtimes[value].name : NULL;
    return option->choices ? option->choices[value] : NULL;
}

void oh_option_describe_value(const oh_option *option, oh_text *text) {
    oh_text_puts(text, option->value ? option->value : "");
    for (int value = 0; oh_option_choice(option, value); value++)
        oh_text_printf(text, "%s%s", value ? "|" : "", oh_option_choice(option, value));
}

void oh_request_describe(oh_text *text) {
    enum { COLUMN = 32 };
    for (int i = 0; i < oh_option_count; i++) {
        const size_t start = text->length;
        oh_text_printf(text, "  %s ", oh_options[i].name);
        oh_option_describe_value(&oh_options[i], text);
        const int width = (int)(text->length - start);
        oh_text_printf(text, "%s%*s%s\n", width < COLUMN ? "" : "\n",
                       width < COLUMN ? COLUMN - width : COLUMN, "", oh_options[i].help);
    }
}
