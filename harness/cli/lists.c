/* `ophunt cards`, `devices`, `ops` and `nets`. */
#include <stdlib.h>

#include "harness/cli/cli.h"

/* A size at the end gets a hyphen, which --card ignores: "1060-3gb". */
static void add_key(oh_document *doc, const oh_card *card) {
    const char *size = oh_ends_with(card->name, "GB") ? strrchr(card->name, ' ') + 1 : "";
    const int length = (int)strcspn(card->keys, " "), tail = (int)strlen(size);
    const bool has_size =
        tail && length > tail && !strncasecmp(card->keys + length - tail, size, tail);
    if (has_size)
        oh_document_cell(doc, "%.*s-%.*s", length - tail, card->keys, tail,
                         card->keys + length - tail);
    else
        oh_document_cell(doc, "%.*s", length, card->keys);
}

oh_status oh_command_cards(oh_command *command) {
    oh_document doc = {0};
    const bool raw = oh_cli_format(command) == OH_JSON || oh_cli_format(command) == OH_CSV;
    const int64_t unit = raw ? 1 : OH_MIB;
    oh_document_grid(
        &doc, raw ? "name|key|generation|capability|>bytes|>usable_bytes|>caffe2_context_bytes|>"
                    "pytorch_context_bytes"
                  : "Card|--card|Generation|>MiB|>Usable|>Context: Caffe2|>PyTorch 2");
    for (const oh_card *card = oh_cards; card < oh_cards + oh_card_count; card++) {
        oh_document_cell(&doc, "%s", card->name);
        add_key(&doc, card);
        oh_document_cell(&doc, "%s", oh_generation_name(card->compute_capability));
        if (raw)
            oh_document_cell(&doc, "%d.%d", card->compute_capability / 10,
                             card->compute_capability % 10);
        oh_document_cell(&doc, "%" PRId64, card->total_mib * OH_MIB / unit);
        oh_document_cell(&doc, "%s%" PRId64, !raw && oh_card_capacity_is_estimated(card) ? "~" : "",
                         oh_card_capacity(card) / unit);
        oh_document_cell(&doc, "%" PRId64,
                         oh_context_bytes(card->compute_capability,
                                          oh_runtimes[OH_CAFFE2].loads_kernels_lazily) /
                             unit);
        oh_document_cell(&doc, "%" PRId64,
                         oh_context_bytes(card->compute_capability,
                                          oh_runtimes[OH_PYTORCH].loads_kernels_lazily) /
                             unit);
    }
    oh_document_add(
        &doc, OH_LINE,
        "Usable is what CUDA gets, context included; ~ marks an estimate from similar cards.");
    return oh_cli_emit_document(command, &doc, NULL, "cards");
}

static void add_links(oh_document *doc, const oh_cuda_module *cuda, int count, json_t *data) {
    const char *titles = "GPU";
    for (int i = 0; i < count; i++) titles = oh_arena_printf(&doc->arena, "%s|%d", titles, i);
    oh_document_add(doc, OH_HEADING, "Links");
    oh_document_grid(doc, titles);
    json_t *links = json_array(), *row;
    for (int i = 0; i < count; i++) {
        oh_document_cell(doc, "%d", i);
        json_array_append_new(links, row = json_array());
        for (int j = 0; j < count; j++) {
            const char *name = i == j ? "X" : oh_link_name(cuda->link(i, j));
            oh_document_cell(doc, "%s", name);
            json_array_append_new(row, json_string(name));
        }
    }
    json_object_set_new(data, "links", links);
}

static void add_sets(oh_document *doc, const oh_cuda_module *cuda, int count, json_t *data) {
    if (cuda->link(0, 1) == OH_LINK_UNKNOWN) {
        oh_document_add(doc, OH_LINE, "The links are unknown without NVML (libnvidia-ml.so.1).");
        return;
    }
    oh_document_add(doc, OH_HEADING, "Sets that belong together (NVLink, or one PCIe switch)");
    bool placed[OH_MAX_GPUS] = {0};
    json_t *sets = json_array(), *set;
    for (int first = 0; first < count; first++) {
        if (placed[first]) continue;
        const char *list = "";
        json_array_append_new(sets, set = json_array());
        for (int i = first; i < count; i++) {
            const oh_link link = i > first ? cuda->link(first, i) : OH_LINK_PIX;
            if (placed[i] || (link != OH_LINK_NV && link != OH_LINK_PIX)) continue;
            placed[i] = true;
            list = oh_arena_printf(&doc->arena, "%s%s%d", list, i > first ? "," : "", i);
            json_array_append_new(set, json_integer(i));
        }
        oh_document_add(doc, OH_DETAIL, "--gpu %s", list);
    }
    json_object_set_new(data, "sets", sets);
}

oh_status oh_command_devices(oh_command *command) {
    const oh_cuda_module *cuda;
    int count;
    if (oh_cuda_load(&cuda, &count, &command->err) != OH_OK)
        return oh_wrap(&command->err, OH_DEVICE_FAILED,
                       "no GPU to list (`ophunt cards` lists those that can be predicted)");
    count = (int)oh_min(count, OH_MAX_GPUS);
    oh_gpu_facts facts[OH_MAX_GPUS];
    for (int i = 0; i < count; i++) OH_TRY(cuda->describe(i, &facts[i], &command->err));
    oh_document doc = {0};
    const bool raw = oh_cli_format(command) == OH_JSON || oh_cli_format(command) == OH_CSV;
    oh_document_grid(&doc, raw ? ">gpu|name|capability|>bytes|>others_bytes"
                               : ">GPU|Name|Capability|>MiB|>Held by others");
    for (int i = 0; i < count; i++) {
        oh_document_cell(&doc, "%d", i);
        oh_document_cell(&doc, "%s", facts[i].name);
        oh_document_cell(&doc, "%d.%d", facts[i].compute_capability / 10,
                         facts[i].compute_capability % 10);
        oh_document_cell(&doc, "%" PRId64, facts[i].total_bytes / (raw ? 1 : OH_MIB));
        if (facts[i].others_bytes < 0)
            oh_document_cell(&doc, "unknown");
        else
            oh_document_cell(&doc, "%" PRId64, facts[i].others_bytes / (raw ? 1 : OH_MIB));
    }
    json_t *data = oh_json_of_grid(&doc, "devices");
    if (count > 1) add_links(&doc, cuda, count, data);
    if (count > 1) add_sets(&doc, cuda, count, data);
    return oh_cli_emit_document(command, &doc, data, NULL);
}

static int by_name(const void *first, const void *second) {
    const oh_op *a = *(const oh_op *const *)first, *b = *(const oh_op *const *)second;
    const int order = strcmp(a->name, b->name);
    return order ? order : (int)a->dialects - (int)b->dialects;
}

oh_status oh_command_ops(oh_command *command) {
    static const char *const dialects[] = {"", "caffe2", "onnx", "both"};
    oh_document doc = {0};
    const int count = command->context->registry.ops.count;
    const oh_op **sorted =
        oh_arena_copy(&doc.arena, command->context->registry.ops.items, count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, by_name);
    oh_document_grid(&doc, "Name|Format|Gradient|>Cases|Description");
    for (int i = 0; i < count; i++) {
        const oh_op *op = sorted[i];
        oh_document_cell(&doc, "%s", op->name);
        oh_document_cell(&doc, "%s", dialects[op->dialects]);
        oh_document_cell(&doc, "%s", op->derive || (op->gradient && *op->gradient) ? "yes" : "no");
        oh_document_cell(&doc, "%d", op->case_count);
        oh_document_cell(&doc, "%s", op->doc);
    }
    return oh_cli_emit_document(command, &doc, NULL, "ops");
}

static oh_status write_net(oh_command *command) {
    const char *path = command->request.output;
    if (!path)
        return oh_fail(&command->err, OH_INVALID,
                       "name the file to write: -o net.pb, -o net.pbtxt for text, or -o FILE.py "
                       "for a program");
    oh_text text = {0};
    oh_status status =
        oh_source_save(command->context, &command->request, path, &text, &command->err);
    if (status == OH_OK) status = oh_cli_emit(command, &text);
    oh_text_free(&text);
    return status;
}

static void add_listings(oh_document *doc, const oh_context *context, bool programs) {
    oh_document_grid(doc, "Name|Description|Defaults");
    const oh_listing *net;
    for (int i = 0; (net = oh_context_listing(context, i)); i++) {
        if (net->is_program != programs) continue;
        const char *defaults = "";
        for (const char *const *word = net->options; *word; word++)
            defaults =
                oh_arena_printf(&doc->arena, "%s%s%s", defaults, *defaults ? " " : "", *word);
        oh_document_cell(doc, "%s", net->name);
        oh_document_cell(doc, "%s", net->about);
        oh_document_cell(doc, "%s", defaults);
    }
}

oh_status oh_command_nets(oh_command *command) {
    if (command->request.operands.count) return write_net(command);
    oh_cli_warn_of_others(command, (oh_option_set){0}, "the list of nets");
    oh_document doc = {0}, programs = {0};
    add_listings(&doc, command->context, false);
    add_listings(&programs, command->context, true);
    json_t *data = oh_json_of_grid(&doc, "nets");
    json_object_update_new(data, oh_json_of_grid(&programs, "programs"));
    oh_document_free(&programs);
    oh_document_add(&doc, OH_HEADING, "Programs, which need PyTorch and torchvision");
    add_listings(&doc, command->context, true);
    return oh_cli_emit_document(command, &doc, data, NULL);
}
