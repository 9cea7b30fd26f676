#include "harness/net/resolver.h"

enum { MOST_LISTED = 8, MOST_TYPES = 100 };

typedef struct {
    oh_resolver *r;
    oh_notes types, fixes;
    oh_notes arguments, waivers;
} unknowns;

static bool is_waived(const oh_words *ignored, const char *name) {
    for (int i = 0; i < ignored->count; i++)
        if (oh_has_word(ignored->items[i], name)) return true;
    return false;
}

/* A derived node has the arguments of its forward node, which were checked there. */
static void list_arguments(unknowns *found, const oh_node *node) {
    for (int i = 0; node->op && !node->forward && i < node->arg_count; i++) {
        const char *name = node->args[i].name;
        if (oh_op_takes_arg(node->op, name) ||
            is_waived(&found->r->job->options.ignored_args, name) ||
            found->arguments.lines.count == MOST_TYPES)
            continue;
        oh_notes_add(&found->arguments, "'%s' of %s", name, node->type);
        oh_notes_add(&found->waivers, "--ignore-arg %s", name);
    }
}

static oh_status list_unknown(oh_node *node, void *context) {
    unknowns *found = context;
    list_arguments(found, node);
    for (int i = 0; !node->op && i < node->output_count; i++) {
        const int blob = node->outputs[i];
        bool in_place = false;
        for (int j = 0; j < node->input_count; j++) in_place |= node->inputs[j] == blob;
        if (blob == OH_NO_BLOB || found->r->uses[blob].given) continue;
        /* The user vouches for an operator by giving its first output. */
        if (i > 0 && (in_place || found->r->uses[oh_max(node->outputs[0], 0)].given)) continue;
        if (found->types.lines.count < MOST_TYPES) oh_notes_add(&found->types, "%s", node->type);
        if (found->fixes.lines.count <= MOST_LISTED)
            oh_notes_add(&found->fixes, "--input %s=SHAPE",
                         oh_graph_name(found->r->job->graph, blob));
    }
    return OH_OK;
}

static void join(const oh_notes *notes, const char *separator, int most, oh_text *text) {
    for (int i = 0; i < notes->lines.count; i++)
        oh_text_printf(text, "%s%s", i ? separator : "", i < most ? notes->lines.items[i] : "...");
}

static void describe(const unknowns *found, oh_text *message) {
    if (found->types.lines.count) {
        oh_text_puts(message, "unknown operators: ");
        join(&found->types, ", ", INT32_MAX, message);
        oh_text_puts(message, ". To go on, give their outputs: ");
        join(&found->fixes, " ", MOST_LISTED, message);
        oh_text_printf(
            message,
            ". Or name a known one that is alike (--like %s=TYPE), or load yours (--plugin)",
            found->types.lines.items[0]);
    }
    if (!found->arguments.lines.count) return;
    const bool several = found->arguments.lines.count > 1;
    oh_text_printf(message, "%sargument%s ", message->length ? ". Also, " : "", several ? "s" : "");
    join(&found->arguments, ", ", INT32_MAX, message);
    oh_text_puts(message, several ? " are not supported; if they change nothing, add "
                                  : " is not supported; if it changes nothing, add ");
    join(&found->waivers, " ", INT32_MAX, message);
}

oh_status oh_refuse_unknown(oh_resolver *r) {
    unknowns found = {r};
    const oh_graph *graph = r->job->graph;
    oh_nodes_visit(graph->init.items, graph->init.count, list_unknown, &found);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, list_unknown, &found);
    oh_text message = {0};
    describe(&found, &message);
    const bool lacks = message.length > 0;
    if (lacks && oh_refuse_missing(r) != OH_OK)
        oh_text_printf(&message, ". Also, %s", r->err->text);
    if (lacks) oh_error_set(r->err, "%s", message.bytes);
    oh_text_free(&message);
    oh_notes_free(&found.types);
    oh_notes_free(&found.fixes);
    oh_notes_free(&found.arguments);
    oh_notes_free(&found.waivers);
    return lacks ? OH_UNSUPPORTED : OH_OK;
}

oh_status oh_refuse_missing(oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    oh_notes fixes = {0};
    const char *weight = NULL;
    for (int i = 0; i < r->read_order.count; i++) {
        const int blob = r->read_order.items[i];
        const oh_blob_use *use = &r->uses[blob];
        if (!oh_is_open(use) && !(use->feed && !graph->feeds.items[use->feed - 1].value.dtype))
            continue;
        if (!weight && use->reader->inputs[0] != blob &&
            oh_has_word("Conv FC", oh_node_acts_as(use->reader)))
            weight = oh_graph_name(graph, blob);
        if (fixes.lines.count <= MOST_LISTED)
            oh_notes_add(&fixes, "--input %s=SHAPE", oh_graph_name(graph, blob));
    }
    oh_text list = {0};
    join(&fixes, " ", MOST_LISTED, &list);
    oh_status status = OH_OK;
    if (weight)
        status = oh_fail(r->err, OH_INVALID,
                         "nothing gives the shape of weights such as %s; name the init net "
                         "(param_init_net or init_net) after NET, or add %s",
                         weight, list.bytes);
    else if (list.length)
        status = oh_fail(r->err, OH_INVALID, "an input has no shape; add %s", list.bytes);
    oh_text_free(&list);
    oh_notes_free(&fixes);
    return status;
}
