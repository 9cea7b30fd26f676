#include "harness/format/redact.h"

#include <stdlib.h>

#include "harness/base/text.h"
#include "harness/graph/args.h"
#include "harness/graph/recurrence.h"
#include "harness/graph/values.h"

enum { MOST_KEPT = 64 /* elements */ };

typedef struct {
    oh_graph *graph;
    oh_values values;
} redactor;

/* A float is a weight unless all its readers use it to work out a shape, or as a plain number. */
static bool is_learnt(const redactor *r, int blob) {
    static const char readers_of_numbers[] =
        "Resize Upsample Reshape Range Cast Clip Concat Slice Pad Dropout Pow Tile Expand Gather "
        "Unsqueeze Squeeze ConstantOfShape Mul Div Add Sub Where Equal Less Greater Mod Split TopK "
        "ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 CumSum Trilu OneHot Sqrt Identity If "
        "ResizeGradient CastLike ResizeNearest UpsampleBilinear ConstantFill Max Min Neg Floor "
        "Ceil ResizeNearestGradient UpsampleBilinearGradient";
    if (!oh_blob_first_read(&r->values, blob)) return false;
    const char *name = oh_graph_name(r->graph, blob);
    if (strstr(name, "weight") || strstr(name, "bias") || oh_ends_with(name, "_w") ||
        oh_ends_with(name, "_b"))
        return true;
    for (int v = blob; v != OH_NO_VALUE; v = r->values.items[v].next) {
        const oh_value *value = &r->values.items[v];
        for (const oh_use *use = value->uses; use < value->uses + value->use_count; use++)
            if (use->kind == OH_USE_INPUT && !oh_has_word(readers_of_numbers, use->node->type))
                return true;
    }
    return false;
}

/* Only what shapes may depend on is kept: a few integers, or scales. */
static bool keeps_values(const redactor *r, const oh_constant *tensor, int blob) {
    const int64_t count = oh_shape_count(&tensor->shape);
    if (!oh_dtype_is_float(tensor->dtype)) return count <= MOST_KEPT;
    return tensor->shape.rank <= 1 && count <= 2 * OH_MAX_RANK && !is_learnt(r, blob);
}

static oh_constant without_values(const oh_constant *tensor) {
    return (oh_constant){.dtype = tensor->dtype, .shape = tensor->shape};
}

static bool may_be_path(const char *text) {
    return strpbrk(text, "/\\") != NULL;
}

static bool names_blobs(const oh_node *node, const oh_arg *arg) {
    if (!oh_is_recurrent(node) && !oh_is_recurrent_gradient(node)) return false;
    return arg->type == OH_ARG_STRINGS || oh_equal(arg->name, "timestep") ||
           oh_ends_with(arg->name, ".rename");
}

static bool is_private(const redactor *r, const oh_node *node, const oh_arg *arg, int blob) {
    oh_constant values;
    if (oh_equal(arg->name, "values") && oh_node_constant(node, "values", &values))
        return arg->type == OH_ARG_TENSOR || !keeps_values(r, &values, blob);
    if (oh_equal(arg->name, "pickled_builder")) return true;
    if (oh_equal(arg->name, "equation") || names_blobs(node, arg)) return false;
    for (int i = 0; arg->type == OH_ARG_STRINGS && i < arg->count; i++)
        if (may_be_path(arg->strings[i])) return true;
    return arg->type == OH_ARG_STRING && may_be_path(arg->s);
}

/* Makes a new array, because clones and gradient nodes share the old one. */
static oh_status redact_node(oh_node *node, void *context) {
    const redactor *r = context;
    oh_arena *arena = &r->graph->arena;
    const int blob = node->output_count ? node->outputs[0] : OH_NO_BLOB;
    oh_arg *kept = oh_arena_alloc(arena, (size_t)node->arg_count, sizeof *kept);
    int count = 0;
    for (int i = 0; i < node->arg_count; i++) {
        if (is_private(r, node, &node->args[i], blob)) continue;
        oh_arg *arg = &kept[count++];
        *arg = node->args[i];
        arg->original = NULL;
        if (arg->type != OH_ARG_TENSOR || keeps_values(r, arg->tensor, blob)) continue;
        const oh_constant outline = without_values(arg->tensor);
        arg->tensor = oh_arena_copy(arena, &outline, sizeof outline);
    }
    node->args = kept;
    node->arg_count = count;
    node->original = NULL;
    return OH_OK;
}

void oh_redact(oh_graph *graph) {
    redactor r = {graph, oh_values_of(graph, &graph->nodes)};
    graph->name = oh_path_name(graph->name);
    graph->original = NULL;
    oh_nodes_visit(graph->init.items, graph->init.count, redact_node, &r);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, redact_node, &r);
    for (int i = 0; i < graph->feeds.count; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        if (!feed->is_weight || !keeps_values(&r, &feed->value, feed->blob))
            feed->value = without_values(&feed->value);
    }
    oh_values_free(&r.values);
}
