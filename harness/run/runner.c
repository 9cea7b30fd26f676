#include <stdlib.h>

#include "harness/device/devices.h"
#include "harness/op/element.h"
#include "harness/run/state.h"

static void open_places(oh_runner *r) {
    const oh_settings *settings = r->settings;
    r->gpu_count = oh_graph_gpu_count(r->graph);
    for (int i = 0; i < r->graph->feeds.count; i++)
        r->gpu_count = (int)oh_max(r->gpu_count, r->graph->feeds.items[i].gpu + 1);
    r->places = oh_alloc((size_t)r->gpu_count + 1, sizeof *r->places);
    oh_place_of(r, OH_HOST)->ledger = (oh_ledger){
        .pool.driver = {r->real ? oh_cpu_device() : oh_sim_device(), OH_NO_LIMIT},
    };
    for (int gpu = 0; gpu < r->gpu_count; gpu++) {
        oh_device *device = settings->devices[gpu] ? settings->devices[gpu] : oh_sim_device();
        oh_place_of(r, gpu)->ledger = (oh_ledger){
            .pool = {settings->pool,
                     {device, settings->limit,
                      .before_pascal = settings->compute_capability < OH_FIRST_PASCAL}},
            .context = settings->context,
            .context_is_assumed = settings->context_is_assumed,
            .remembers_top = settings->details,
        };
    }
}

static void set_scale(oh_runner *r, double scale) {
    r->scale_is_new = r->iteration == 0 || scale != r->env.scale;
    r->env.scale = scale;
}

oh_runner *oh_runner_new(const oh_workload *workload, const oh_settings *settings,
                         oh_trace *trace) {
    const oh_graph *graph = workload->graph;
    const oh_runtime_rules *runtime = oh_settings_runtime(settings);
    oh_runner *r = oh_alloc(1, sizeof *r);
    *r = (oh_runner){
        .workload = workload,
        .graph = graph,
        .settings = settings,
        .runtime = runtime,
        .trace = trace,
        .env = {.runtime = settings->runtime,
                .cudnn = settings->cudnn,
                .allows_tf32 = runtime->allows_tf32 && !settings->for_checks,
                .cudnn_benchmark = settings->cudnn_benchmark,
                .workspace_limit = settings->workspace_limit,
                .compute_capability = settings->compute_capability,
                .batch = settings->batch,
                .input = settings->input,
                .stride = workload->stride,
                .config = workload->config,
                .assumptions = settings->details ? &trace->assumptions : NULL,
                .warnings = settings->details ? &trace->warnings : NULL},
        .real = oh_settings_are_real(settings),
        .slots = oh_alloc((size_t)graph->blobs.count + 1, sizeof(oh_slot)),
        .node_memory = oh_alloc((size_t)graph->node_count + 1, sizeof(oh_node_memory *)),
        .iteration = -1,
    };
    for (int i = 0; i < graph->nodes.count; i++)
        r->trains |= (graph->nodes.items[i]->flags & OH_NODE_BACKWARD) != 0;
    if (runtime->is_eager || settings->free_dead)
        r->liveness = oh_liveness_of(graph, runtime->is_eager ? OH_EACH_VALUE : OH_EACH_NAME);
    if (settings->timed && settings->details && r->real)
        r->fastest = oh_alloc((size_t)graph->node_count + 1, sizeof *r->fastest);
    open_places(r);
    set_scale(r, settings->scale_high);
    return r;
}

void oh_runner_free(oh_runner *r) {
    if (!r) return;
    oh_free_step_memories(r);
    for (int blob = 0; blob < r->graph->blobs.count; blob++) oh_slot_clear(&r->slots[blob]);
    for (int id = 0; id < r->graph->node_count; id++) {
        if (r->node_memory[id]) free(r->node_memory[id]->queued.items);
        free(r->node_memory[id]);
    }
    for (int place = OH_HOST; place < r->gpu_count; place++)
        oh_ledger_close(&oh_place_of(r, place)->ledger);
    oh_liveness_free(&r->liveness);
    oh_arena_free(&r->call_arena);
    void *const owned[] = {r->places,
                           r->slots,
                           r->node_memory,
                           r->fastest,
                           r->rows.figures.items,
                           r->rows.origins.items,
                           r->planned.in,
                           r->actual.in,
                           r->until_call_ends.items,
                           r->until_graph_dies.items,
                           r->of_previous_graph.items};
    for (int i = 0; i < OH_COUNT(owned); i++) free(owned[i]);
    free(r);
}

static oh_status name_operator(oh_runner *r, const oh_node *node, oh_status status) {
    oh_text inputs = {0};
    for (int i = 0; i < node->input_count && i < 6; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        const oh_tensor *tensor = oh_slot_tensor(&r->slots[node->inputs[i]]);
        oh_text_printf(&inputs, "%s%.200s %s", inputs.length ? ", " : "",
                       oh_graph_name(r->graph, node->inputs[i]),
                       oh_is_set(tensor) ? oh_shape_text(&tensor->shape).text : "unset");
    }
    oh_error_prefix(r->err, "%soperator %d, %s(%s) -> %.200s", r->iteration < 0 ? "init " : "",
                    r->op, node->type, oh_text_string(&inputs),
                    oh_node_output_name(r->graph, node));
    oh_text_free(&inputs);
    return status;
}

static oh_status add_loss(oh_runner *r, const oh_node *node) {
    const int blob = node->outputs[node->op->loss_output];
    if (blob == OH_NO_BLOB || r->slots[blob].planned.shape.rank > 0) return OH_OK;
    oh_tensor loss;
    OH_TRY(oh_runner_read(r, blob, &r->call_arena, &loss, r->err));
    if (loss.data) r->loss += oh_load(loss.data, loss.dtype, 0);
    r->has_loss = true;
    return OH_OK;
}

/* A tensor that is stored on its own autograd node makes a cycle that PyTorch 0.4 never collects.
 * The references are dropped only with the ledger. */
static void leak(oh_runner *r, const oh_node *node) {
    for (int i = 0; i <= node->output_count && node->input_count; i++) {
        const int blob =
            i < node->output_count ? node->outputs[i] : node->inputs[node->input_count - 1];
        if (blob != OH_NO_BLOB) oh_storage_share(r->slots[blob].storage);
    }
}

static void release_dead(oh_runner *r) {
    const int *dying = NULL;
    const int count = oh_liveness_at(&r->liveness, r->op, &dying);
    for (int i = 0; i < count; i++) oh_storage_release(&r->slots[dying[i]].storage);
    r->freed_any |= count > 0;
}

static oh_status run_node(oh_runner *r, const oh_node *node) {
    oh_status status = oh_step(r, node);
    oh_ledger *ledger = &oh_place_of(r, node->gpu)->ledger;
    if (status == OH_OK) status = oh_ledger_measure(ledger, r->err);
    if (status == OH_OK && r->real && r->settings->details && node->op &&
        (node->op->flags & OH_OP_LOSS) && ledger->pool.driver.device->computes)
        status = add_loss(r, node);
    int output = OH_NO_BLOB;
    for (int i = 0; i < node->output_count && output == OH_NO_BLOB; i++) output = node->outputs[i];
    if (status == OH_OK || status == OH_DEVICE_OOM) oh_record_row(r, node, output);
    if (status != OH_OK) return name_operator(r, node, status);

    oh_timing_keep(r, node);
    oh_arena_reset(&r->call_arena);
    oh_storages_release(&r->until_call_ends);
    if (r->runtime->leaks_stored_tensors && (node->flags & OH_NODE_KEEPS_TENSORS) && r->trains)
        leak(r, node);
    if (r->runtime->is_eager && node->forward) oh_release_node_memory(r, node->forward);
    return OH_OK;
}

static oh_status feed_all(oh_runner *r, bool weights) {
    r->op = 0;
    r->rows.figures.count = r->rows.origins.count = 0;
    for (int i = 0; i < r->graph->feeds.count; i++) {
        const oh_feed *feed = &r->graph->feeds.items[i];
        if (feed->is_weight == weights && feed->value.dtype != OH_UNSET)
            OH_TRY(oh_feed_blob(r, feed));
    }
    for (int gpu = 0; gpu < r->gpu_count; gpu++)
        oh_place_of(r, gpu)->last_row_bytes = oh_place_of(r, gpu)->ledger.tensor_bytes;
    return OH_OK;
}

oh_status oh_runner_start(oh_runner *r, oh_error *err) {
    r->err = err;
    for (int gpu = 0; gpu < r->gpu_count; gpu++) {
        OH_TRY(oh_ledger_measure(&oh_place_of(r, gpu)->ledger, err));
        oh_ledger_restart_peak(&oh_place_of(r, gpu)->ledger);
    }
    OH_TRY(feed_all(r, true));
    for (; r->op < r->graph->init.count; r->op++) {
        OH_TRY(run_node(r, r->graph->init.items[r->op]));
        oh_release_node_memory(r, r->graph->init.items[r->op]);
    }
    return OH_OK;
}

/* Updates come in iterations 0, N, 2N and so on; gradients are cleared in the one after. */
static bool is_skipped(const oh_runner *r, const oh_node *node) {
    const int period = r->settings->accumulate;
    if ((node->flags & OH_NODE_UPDATE) && r->iteration % period != 0) return true;
    return (node->flags & OH_NODE_CYCLE_START) && r->iteration > 0 && (r->iteration - 1) % period;
}

oh_status oh_runner_iterate(oh_runner *r, double scale, oh_error *err) {
    r->err = err;
    r->iteration++;
    r->loss = 0;
    r->loop_steps = 0;
    set_scale(r, scale);
    for (int gpu = 0; gpu < r->gpu_count; gpu++) {
        oh_ledger *ledger = &oh_place_of(r, gpu)->ledger;
        /* Without a limit, blocks of earlier sizes would pile up that any real card gives back. */
        if (r->scale_is_new && r->iteration > 0 && r->settings->limit == OH_NO_LIMIT &&
            !ledger->pool.driver.device->measure)
            oh_pool_empty_cache(&ledger->pool);
        if (r->iteration > 0) oh_ledger_restart_peak(ledger);
    }
    for (int i = 0; r->runtime->drops_results && i < r->liveness.results.count; i++)
        oh_storage_release(&r->slots[r->liveness.results.items[i]].storage);
    const oh_storages spare = r->of_previous_graph;
    r->of_previous_graph = r->until_graph_dies;
    r->until_graph_dies = spare;

    OH_TRY(feed_all(r, false));
    for (; r->op < r->graph->nodes.count; r->op++) {
        const oh_node *node = r->graph->nodes.items[r->op];
        /* By now `loss` has been assigned again, which was the last hold on the old graph. */
        if (node->flags & OH_NODE_BACKWARD) oh_storages_release(&r->of_previous_graph);
        if (is_skipped(r, node))
            oh_record_row(r, node, node->output_count ? node->outputs[0] : OH_NO_BLOB);
        else
            OH_TRY(run_node(r, node));
        release_dead(r);
    }
    return OH_OK;
}
