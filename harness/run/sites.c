#include "harness/run/state.h"

static oh_phase phase_of(const oh_owner *owner) {
    const unsigned flags = owner->node ? owner->node->flags : 0;
    if (owner->iteration < 0) return OH_PHASE_SETUP;
    if (flags & (OH_NODE_UPDATE | OH_NODE_CYCLE_START)) return OH_PHASE_UPDATE;
    return flags & OH_NODE_BACKWARD ? OH_PHASE_BACKWARD : OH_PHASE_FORWARD;
}

/* PyTorch's exporter names a node after its module: "/layer1/layer1.0/conv1/Conv". */
static const char *module_of(const oh_node *node, oh_arena *arena) {
    if (!node || node->name[0] != '/') return NULL;
    const char *start = node->name + 1, *end = strrchr(start, '/');
    return end && end > start ? oh_arena_copy(arena, start, (size_t)(end - start)) : NULL;
}

/* Its module is in `arena`, and its other strings are the graph's. */
static oh_holder borrowing_holder(const oh_runner *r, const oh_owner *owner, int64_t bytes,
                                  oh_arena *arena) {
    const oh_node *node = owner->node;
    const char *output = owner->blob == OH_NO_BLOB && node ? oh_node_output_name(r->graph, node)
                                                           : oh_graph_name(r->graph, owner->blob);
    return (oh_holder){.site = {.type = node ? node->type : "Input",
                                .output = output,
                                .module = module_of(node, arena),
                                .phase = phase_of(owner)},
                       .kind = owner->kind,
                       .is_extra = owner->blob == OH_NO_BLOB,
                       .bytes = bytes,
                       .count = 1};
}

oh_holder oh_holder_of(const oh_runner *r, const oh_owner *owner, int64_t bytes) {
    oh_arena *arena = &r->trace->arena;
    oh_holder holder = borrowing_holder(r, owner, bytes, arena);
    holder.site.type = oh_arena_string(arena, holder.site.type);
    holder.site.output = oh_arena_string(arena, holder.site.output);
    return holder;
}

oh_site oh_site_of(const oh_runner *r, const oh_owner *owner) {
    return oh_holder_of(r, owner, 0).site;
}

/* Thousands of blocks have a few dozen holders, so strings are copied after the merge. */
oh_holders oh_merged_holders_of(const oh_runner *r, const oh_holdings *holdings) {
    oh_arena passing = {0}, *lasting = &r->trace->arena;
    oh_holders holders = {oh_arena_alloc(&passing, (size_t)holdings->count, sizeof(oh_holder)),
                          holdings->count};
    for (int i = 0; i < holdings->count; i++) {
        const oh_holding *holding = &holdings->items[i];
        holders.items[i] = borrowing_holder(r, &holding->owner, holding->bytes, &passing);
    }
    oh_holders_merge(&holders);
    holders.items = oh_arena_copy(lasting, holders.items, holders.count * sizeof(oh_holder));
    for (int i = 0; i < holders.count; i++)
        holders.items[i].site = oh_site_copy(&holders.items[i].site, lasting);
    oh_arena_free(&passing);
    return holders;
}

/* The outermost module, or the first word of a Caffe2 blob: res4, fpn, mask. */
const char *oh_stage_of(const oh_runner *r, const oh_site *site) {
    oh_arena *arena = &r->trace->arena;
    if (site->phase == OH_PHASE_UPDATE) return "optimizer";
    if (site->phase == OH_PHASE_BACKWARD) return "backward";
    if (site->module) return oh_arena_copy(arena, site->module, strcspn(site->module, "/"));
    const char *name = oh_name_without_gpu(site->output);
    name += strspn(name, "_[/");
    return oh_arena_copy(arena, name, strcspn(name, "_/"));
}
