/* Data parallelism. */
#include <assert.h>
#include <stdlib.h>

#include "harness/base/limits.h"
#include "harness/rewrite/rewrite.h"

typedef struct {
    oh_graph *graph;
    int gpus, blob_count;
    int *twins; /* gpus x blob_count; 0: not made yet */
} replicator;

static int twin(replicator *r, int blob, int gpu) {
    if (blob == OH_NO_BLOB || gpu == 0) return blob;
    int *made = &r->twins[(size_t)gpu * r->blob_count + blob];
    if (*made) return *made;
    oh_graph *graph = r->graph;
    const oh_blob original = graph->blobs.items[blob];
    const bool split = oh_starts_with(original.name, "_gpu_"); /* a part of a gradient */
    *made = oh_graph_fresh_blob(graph,
                                oh_arena_printf(&graph->arena, "%sgpu_%d/%s", split ? "_" : "", gpu,
                                                oh_name_without_gpu(original.name + split)));
    graph->blobs.items[*made].frozen = original.frozen;
    return *made;
}

static void move_all(replicator *r, int *blobs, int count, int gpu) {
    for (int i = 0; i < count; i++) blobs[i] = twin(r, blobs[i], gpu);
}

static oh_node *twin_node(replicator *r, oh_node *node, int gpu) {
    if (gpu == 0) return node;
    oh_node *copy = oh_node_clone(r->graph, node);
    move_all(r, copy->inputs, copy->input_count, gpu);
    move_all(r, copy->outputs, copy->output_count, gpu);
    move_all(r, copy->holds, copy->hold_count, gpu);
    move_all(r, copy->controls, copy->control_count, gpu);
    if (copy->gpu != OH_HOST) copy->gpu = gpu;
    return copy;
}

static oh_status refuse_branch(oh_node *node, void *err) {
    for (int i = 0; i < node->arg_count; i++)
        if (node->args[i].type == OH_ARG_NET)
            return oh_fail((oh_error *)err, OH_INVALID, "--gpus cannot replicate %s", node->type);
    return OH_OK;
}

static oh_status start(replicator *r, oh_graph *graph, int gpus, oh_error *err) {
    if (oh_graph_gpu_count(graph) > 1)
        return oh_fail(err, OH_INVALID, "the net is already for %d GPUs; leave out --gpus",
                       oh_graph_gpu_count(graph));
    if ((int64_t)(graph->nodes.count + graph->init.count) * gpus > 2 * OH_MAX_OPERATORS)
        return oh_fail(err, OH_INVALID, "on %d GPUs the net has over %d operators; use fewer", gpus,
                       2 * OH_MAX_OPERATORS);
    OH_TRY(oh_nodes_visit(graph->nodes.items, graph->nodes.count, refuse_branch, err));
    *r = (replicator){.graph = graph,
                      .gpus = gpus,
                      .blob_count = graph->blobs.count,
                      .twins = oh_alloc((size_t)gpus * graph->blobs.count + 1, sizeof(int))};
    return OH_OK;
}

static oh_node *add_on(oh_graph *graph, const char *type, int gpu, const int *inputs, int count,
                       int output) {
    oh_node *node = oh_graph_add_node(graph, &graph->nodes, type, inputs, count, OH_IDS(output));
    node->gpu = gpu;
    return node;
}

/* As caffe2.python.muji does: GPUs add each other's blobs in place, in pairs. Beyond four GPUs (or
 * two, if they lack peer access, which we must assume) the last sum needs a copy on GPU 0. */
static void add_allreduce(replicator *r, int gradient, bool nccl) {
    oh_graph *graph = r->graph;
    const int first = graph->nodes.count;
    int parts[OH_MAX_GPUS] = {0};
    for (int gpu = 0; gpu < r->gpus; gpu++) parts[gpu] = twin(r, gradient, gpu);
    if (nccl)
        oh_graph_add_node(graph, &graph->nodes, "NCCLAllreduce", parts, r->gpus, parts, r->gpus);
    for (int step = 1; step < r->gpus && !nccl; step *= 2) {
        for (int gpu = 0; gpu + step < r->gpus; gpu += 2 * step) {
            int other = parts[gpu + step];
            if (step > 1 && 2 * step >= r->gpus) {
                const int copy = oh_graph_blobf(graph, "%s_copy", oh_graph_name(graph, other));
                other = add_on(graph, "Copy", gpu, OH_IDS(other), copy)->outputs[0];
            }
            add_on(graph, "Add", gpu, OH_IDS(parts[gpu], other), parts[gpu]);
        }
    }
    for (int gpu = 1; gpu < r->gpus && !nccl; gpu++)
        add_on(graph, "Copy", gpu, OH_IDS(parts[0]), parts[gpu]);
    for (int at = first; at < graph->nodes.count; at++) {
        graph->nodes.items[at]->opset = OH_CAFFE2_OPSET;
        graph->nodes.items[at]->flags = OH_NODE_BACKWARD;
    }
}

static void add_twins(replicator *r, const oh_nodes *from, unsigned update, oh_nodes *to) {
    for (int gpu = 0; gpu < r->gpus; gpu++)
        for (int at = 0; at < from->count; at++)
            if ((from->items[at]->flags & OH_NODE_UPDATE) == update)
                *OH_PUSH(*to) = twin_node(r, from->items[at], gpu);
}

static oh_feed *copy_feed(oh_graph *graph, int index, int blob) {
    const oh_feed original = graph->feeds.items[index];
    oh_feed *copy = oh_graph_add_feed(graph, blob);
    *copy = original;
    copy->blob = blob;
    return copy;
}

oh_status oh_replicate(oh_graph *graph, int gpus, bool nccl, oh_error *err) {
    replicator r;
    OH_TRY(start(&r, graph, gpus, err));
    const oh_nodes init = graph->init, nodes = graph->nodes;
    graph->init = graph->nodes = (oh_nodes){0};
    add_twins(&r, &init, 0, &graph->init);
    add_twins(&r, &nodes, 0, &graph->nodes);
    bool *reduced = oh_alloc((size_t)r.blob_count + 1, sizeof *reduced);
    for (int at = 0; at < nodes.count; at++) {
        const oh_node *node = nodes.items[at];
        for (int i = 0; i < node->input_count && (node->flags & OH_NODE_UPDATE); i++) {
            const int blob = node->inputs[i];
            if (blob == OH_NO_BLOB || graph->blobs.items[blob].kind != OH_KIND_GRADIENT) continue;
            if (!reduced[blob]) add_allreduce(&r, blob, nccl);
            reduced[blob] = true;
        }
    }
    add_twins(&r, &nodes, OH_NODE_UPDATE, &graph->nodes);
    const int feeds = graph->feeds.count, outputs = graph->outputs.count;
    for (int gpu = 1; gpu < gpus; gpu++) {
        for (int i = 0; i < feeds; i++)
            copy_feed(graph, i, twin(&r, graph->feeds.items[i].blob, gpu))->gpu = gpu;
        for (int i = 0; i < outputs; i++) {
            const int output = twin(&r, graph->outputs.items[i], gpu);
            *OH_PUSH(graph->outputs) = output;
        }
    }
    free(reduced);
    free(init.items);
    free(nodes.items);
    free(r.twins);
    return OH_OK;
}

static void add_transfer(oh_graph *graph, int from, int from_gpu, int to, int to_gpu) {
    oh_node *node = add_on(graph, "Transfer", to_gpu, OH_IDS(from), to);
    node->name = "/DataParallel/";
    oh_node_set_int(graph, node, "from", from_gpu);
}

static int fresh_with_suffix(oh_graph *graph, int blob, const char *suffix) {
    return oh_graph_fresh_blob(
        graph, oh_arena_printf(&graph->arena, "%s%s", oh_graph_name(graph, blob), suffix));
}

/* GPU 0 holds the whole batch, and the weights that the others copy in every iteration. */
static void scatter(replicator *r, int gpu, int feed_count, oh_blob_ids *replicas) {
    oh_graph *graph = r->graph;
    for (int at = 0; at < graph->init.count; at++) {
        const oh_node *fill = graph->init.items[at];
        for (int i = 0; i < fill->output_count && fill->outputs[i] != OH_NO_BLOB; i++) {
            *OH_PUSH(*replicas) = twin(r, fill->outputs[i], gpu);
            add_transfer(graph, fill->outputs[i], 0, twin(r, fill->outputs[i], gpu), gpu);
        }
    }
    for (int i = 0; i < feed_count; i++) {
        int source = graph->feeds.items[i].blob;
        const int replica = *OH_PUSH(*replicas) = twin(r, source, gpu);
        if (!graph->feeds.items[i].is_weight)
            source = copy_feed(graph, i, fresh_with_suffix(graph, replica, "_on_gpu_0"))->blob;
        add_transfer(graph, source, 0, replica, gpu);
    }
}

/* Scalars, such as each GPU's loss, are stacked into a vector. */
static int as_vector(oh_graph *graph, int scalar) {
    enum { OPSET_WITH_AXES_ARGUMENT = 11 };
    oh_node *node =
        add_on(graph, "Unsqueeze", 0, OH_IDS(scalar), fresh_with_suffix(graph, scalar, "_row"));
    node->opset = OPSET_WITH_AXES_ARGUMENT;
    node->name = "/DataParallel/";
    oh_node_setf(graph, node, "axes=[0]");
    return node->outputs[0];
}

static int gather(replicator *r, int output, bool is_scalar) {
    oh_graph *graph = r->graph;
    int parts[OH_MAX_GPUS] = {output};
    for (int gpu = 1; gpu < r->gpus; gpu++) {
        parts[gpu] = fresh_with_suffix(graph, twin(r, output, gpu), "_on_gpu_0");
        add_transfer(graph, twin(r, output, gpu), gpu, parts[gpu], 0);
    }
    for (int gpu = 0; gpu < r->gpus && is_scalar; gpu++) parts[gpu] = as_vector(graph, parts[gpu]);
    oh_node *node =
        add_on(graph, "Concat", 0, parts, r->gpus, fresh_with_suffix(graph, output, "_gathered"));
    node->opset = OH_NEWEST_OPSET;
    node->name = "/DataParallel/";
    oh_node_set_int(graph, node, "axis", 0);
    return node->outputs[0];
}

oh_status oh_data_parallel(oh_graph *graph, const oh_blob_state *shapes, int gpus, oh_error *err) {
    replicator r;
    OH_TRY(start(&r, graph, gpus, err));
    const oh_nodes nodes = graph->nodes;
    const int feeds = graph->feeds.count;
    oh_blob_ids replicas = {0};
    graph->nodes = (oh_nodes){0};
    for (int gpu = 1; gpu < gpus; gpu++) scatter(&r, gpu, feeds, &replicas);
    add_twins(&r, &nodes, 0, &graph->nodes);
    assert(graph->nodes.items);
    oh_node *last = graph->nodes.items[graph->nodes.count - 1];
    for (int i = 0; i < last->hold_count; i++) *OH_PUSH(replicas) = last->holds[i];
    last->holds = oh_arena_copy(&graph->arena, replicas.items, replicas.count * sizeof(int));
    last->hold_count = replicas.count;
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i] =
            gather(&r, graph->outputs.items[i], shapes[graph->outputs.items[i]].shape.rank == 0);
    free(replicas.items);
    free(nodes.items);
    free(r.twins);
    return OH_OK;
}
