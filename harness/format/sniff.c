#include <ctype.h>

#include "harness/base/decode.h"
#include "harness/base/limits.h"
#include "harness/format/formats.h"

#define EXPORT_HINT                                                                                \
    "give your program, as in `ophunt -- python train.py`, or export the model with "              \
    "scripts/export_torch.py or torch.onnx.export"
#define PICKLE "a Python pickle (.pkl) of weights, not a graph; for Detectron give the config"
#define BYTES(literal) literal, sizeof(literal) - 1

enum { HEAD_BYTES = 4096 };

static const struct {
    const char *magic;
    size_t length;
    const char *what;
} magic_numbers[] = {
    {BYTES("\x80\x02\x8a\x0a"),
     "a PyTorch checkpoint (.pth), which has weights but no graph; " EXPORT_HINT},
    {BYTES("\x80\x02"), PICKLE},
    {BYTES("\x80\x03"), PICKLE},
    {BYTES("\x80\x04"), PICKLE},
    {BYTES("\x80\x05"), PICKLE},
    {BYTES("(dp"), PICKLE},
    {BYTES("GGUF"),
     "a GGUF file, for llama.cpp. If that ran out of memory, use `ophunt explain LOG`; for the "
     "same model in PyTorch, `ophunt hf:ORG/NAME`"},
    {BYTES("ftrt"), "a TensorRT engine; give the ONNX model that it was built from"},
    {BYTES("\x93NUMPY"), "a NumPy array, not a net"},
    {BYTES("\x1f\x8b"), "a gzip archive; unpack it first"},
    {BYTES("\x89HDF"), "an HDF5 (Keras) file; convert the model to ONNX"},
};

static bool head_has(const oh_file *file, const char *word) {
    return memmem(file->bytes, (size_t)oh_min((int64_t)file->length, HEAD_BYTES), word,
                  strlen(word)) != NULL;
}

static const char *binary_near_miss(const oh_file *file) {
    if (file->length >= 4 && memcmp(file->bytes, "PK\3\4", 4) == 0)
        return head_has(file, ".pkl") ? "a PyTorch checkpoint (.pth), not a graph; " EXPORT_HINT
                                      : "a zip archive; for a report bundle use `ophunt replay`";
    for (int i = 0; i < OH_COUNT(magic_numbers); i++)
        if (file->length >= magic_numbers[i].length &&
            memcmp(file->bytes, magic_numbers[i].magic, magic_numbers[i].length) == 0)
            return magic_numbers[i].what;
    /* Both have four or eight bytes before their mark. */
    if (file->length >= 10 && memcmp(file->bytes + 5, "\0\0\0{\"", 5) == 0)
        return "a safetensors file, which has weights but no graph; give the model's folder, or "
               "your program: ophunt -- python train.py";
    if (file->length >= 8 && memcmp(file->bytes + 4, "TFL3", 4) == 0)
        return "a TensorFlow Lite model; convert it to ONNX with tf2onnx";
    /* A TensorFlow node's operator, and an attribute's key, with their tags and lengths. */
    if (head_has(file, "\x12\x0bPlaceholder") || head_has(file, "\x0a\x05"
                                                                "dtype\x12\x02\x30"))
        return "a TensorFlow graph; convert it to ONNX with tf2onnx";
    if (head_has(file, "\x12\x0b"
                       "Convolution") ||
        head_has(file, "\x12\x0cInnerProduct"))
        return "a Caffe model; convert it with caffe2.python.caffe_translator";
    return NULL;
}

/* Whether `word` stands alone in the text, followed by an opening brace. */
static bool has_block(const char *text, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = strstr(text, word); at; at = strstr(at + length, word)) {
        const char *after = at + length + strspn(at + length, ": \t\n[");
        const bool alone = at == text || !(isalnum((uint8_t)at[-1]) || at[-1] == '_');
        if (alone && (*after == '{' || *after == '<')) return true;
    }
    return false;
}

/* Detectron's keys are in capitals. */
static bool has_config_key(const char *text) {
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line != 0) {
        const char *key = line + strspn(line, " \t{\"'");
        const size_t length = strspn(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
        if (length > 2 && key[length + strspn(key + length, "\"'")] == ':') return true;
    }
    return false;
}

static const char *text_near_miss(const char *text) {
    const char *start = text + strspn(text, " \t\n");
    if (oh_starts_with(start, "version https://git-lfs"))
        return "a Git LFS pointer, not the file itself; run `git lfs pull`";
    if (*start == '<' && (strcasestr(start, "<html") || strcasestr(start, "<!doctype")))
        return "an HTML page; download the raw file instead";
    if (has_block(text, "layer") || has_block(text, "layers"))
        return "a Caffe prototxt, not Caffe2's; convert it with caffe2.python.caffe_translator";
    if (strstr(text, "ir_version:")) return "an ONNX model as text; save it with onnx.save";
    if (has_block(text, "node")) return "a TensorFlow graph; convert it to ONNX with tf2onnx";
    if (strstr(text, "out of memory") || strstr(text, "Traceback"))
        return "a log; use `ophunt explain`";
    return NULL;
}

oh_status oh_sniff(const oh_file *file, oh_format *format, oh_text *text, oh_error *err) {
    if (!file->length) return oh_fail(err, OH_INVALID, "the file is empty; copy it again");
    const char *miss = binary_near_miss(file);
    if (miss) return oh_fail(err, OH_INVALID, "this is %s", miss);
    if (!oh_looks_like_text(file->bytes, file->length)) {
        *format = file->bytes[0] == 0x08 ? OH_ONNX : OH_NETDEF; /* field 1 as a number */
        return OH_OK;
    }
    if (file->length > OH_MAX_TEXT_BYTES)
        return oh_fail(err, OH_INVALID, "a text file may have at most %s; save the net as binary",
                       oh_size_text(OH_MAX_TEXT_BYTES).text);
    oh_decode_text(file->bytes, file->length, text);
    oh_file_drop_pages(file);
    oh_keep_fenced(text);
    const char *string = oh_text_string(text);
    *format = OH_NETDEF_TEXT;
    const bool page = string[strspn(string, " \t\n")] == '<';
    if (!page && has_block(string, "op")) return OH_OK;
    miss = text_near_miss(string);
    if (miss) return oh_fail(err, OH_INVALID, "this is %s", miss);
    if (has_config_key(string)) *format = OH_YAML;
    return OH_OK;
}
