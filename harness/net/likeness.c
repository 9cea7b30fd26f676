/* --like: an operator that behaves as a known one. */
#include "harness/base/suggest.h"
#include "harness/net/job.h"
#include "harness/op/plugin.h"

typedef struct {
    oh_suggestion near;
    bool found;
} type_search;

static oh_status look_for_type(oh_node *node, void *context) {
    type_search *search = context;
    search->found |= oh_equal(node->type, search->near.word);
    oh_suggest_offer(&search->near, node->type);
    return OH_OK;
}

/* Its nodes keep their own type, and may have arguments of their own. */
static void add_alias(oh_job *job, const char *name, const oh_op *known) {
    oh_op *alias =
        oh_arena_copy(&job->graph->arena, known,
                      known->plan == oh_plugin_plan ? sizeof(oh_plugin_op) : sizeof *known);
    alias->dialects = OH_IN_BOTH;
    alias->flags |= OH_OP_ANY_ARGS;
    oh_registry_add_as(&job->registry, name, alias);
}

static oh_status add_likeness(oh_job *job, const char *word, oh_error *err) {
    oh_graph *graph = job->graph;
    const oh_registry *registry = &job->source.context->registry;
    const char *equals = strchr(word, '=');
    if (!equals || equals == word)
        return oh_fail(err, OH_INVALID, "write it as MyOp=AffineChannel");
    const char *name = oh_arena_copy(&graph->arena, word, (size_t)(equals - word));
    const oh_op *known = oh_registry_find_either(registry, equals + 1, graph->opset);
    if (!known) return oh_registry_refuse(registry, equals + 1, err);
    type_search search = {.near.word = name};
    oh_nodes_visit(graph->init.items, graph->init.count, look_for_type, &search);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, look_for_type, &search);
    if (!search.found)
        return oh_fail(err, OH_INVALID, "the net has no operator %s%s", name,
                       oh_suggest_phrase(&search.near));
    add_alias(job, name, known);
    const oh_op *gradient = oh_registry_find_either(
        registry, oh_arena_printf(&graph->arena, "%sGradient", known->name), graph->opset);
    if (gradient) add_alias(job, oh_arena_printf(&graph->arena, "%sGradient", name), gradient);
    oh_source_warn(&job->source,
                   "%s takes the memory of %s, and its other arguments change nothing.", name,
                   known->name);
    return OH_OK;
}

oh_status oh_job_add_likenesses(oh_job *job, oh_error *err) {
    const oh_words *likes = &job->options.likes;
    const oh_registry *registry = &job->source.context->registry;
    for (int i = 0; likes->count && i < registry->ops.count; i++)
        oh_registry_add(&job->registry, registry->ops.items[i]);
    for (int i = 0; i < likes->count; i++)
        if (add_likeness(job, likes->items[i], err) != OH_OK)
            return oh_wrap(err, OH_INVALID, "--like %s", likes->items[i]);
    return OH_OK;
}

const oh_registry *oh_job_registry(const oh_job *job) {
    return job->registry.ops.count ? &job->registry : &job->source.context->registry;
}
