/* Which inputs follow --batch, and which of their axes follow --scale. */
#include "harness/net/resolver.h"

static bool is_state_of(const oh_node *optimizer, int blob) {
    for (int i = 0; i < optimizer->input_count && i < 32; i++)
        if (optimizer->inputs[i] == blob && (optimizer->op->state_inputs >> i & 1)) return true;
    return false;
}

bool oh_reads_as_weight(const oh_node *node, int blob) {
    static const char layers[] =
        "Conv Conv1D Conv2D Conv3D ConvTranspose FC FCTransposed SpatialBN AffineChannel "
        "GroupNorm InstanceNorm LayerNorm PRelu";
    if (node->op && (node->op->flags & OH_OP_OPTIMIZER)) return is_state_of(node, blob);
    if (oh_starts_with(oh_node_acts_as(node), "Sparse") && node->op && node->op->index_inputs)
        return node->inputs[0] == blob;
    if (oh_equal(oh_node_acts_as(node), "DeformConv"))
        return node->inputs[0] != blob && node->inputs[1] != blob;
    return node->inputs[0] != blob && oh_has_word(layers, oh_node_acts_as(node));
}

int64_t oh_reader_side(const oh_node *node) {
    if (!node->op || !(node->op->flags & OH_OP_READS_DATA)) return 0;
    return oh_node_int(node, "crop_height",
                       oh_node_int(node, "crop_size", oh_node_int(node, "crop", 0)));
}

/* It could be a weight or data: a table to look up in, the right side of a product, a broadcast
 * bias. Either way its first axis is no batch. */
static bool has_no_batch_axis(const oh_node *reader, const oh_feed *feed) {
    if (!reader) return false;
    if (reader->inputs[0] == feed->blob) return oh_equal(oh_node_acts_as(reader), "Gather");
    if (oh_equal(oh_node_acts_as(reader), "BatchGather")) return true;
    if (oh_has_word("MatMul BatchMatMul", oh_node_acts_as(reader)))
        return feed->value.shape.rank <= 2;
    return oh_node_int(reader, "broadcast", 0) && oh_node_int(reader, "axis", -1) != 0;
}

/* Lists differ in length, so their items need be no multiple of the batch. */
static bool lists_items(const oh_resolver *r, const oh_feed *feed) {
    const oh_blob_use *use = &r->uses[feed->blob];
    if (use->given && use->writer->op && use->writer->op->index_inputs) return true;
    const oh_node *reader = use->reader;
    if (!reader || !reader->op || use->holds_lengths) return false;
    return use->holds_items || strstr(reader->op->name, "Lengths");
}

static bool is_dense_table(const oh_blob_use *use) {
    return use->given && oh_equal(use->writer->type, "SparseToDense");
}

static bool follows_batch(const oh_job *job, const oh_feed *feed) {
    const int64_t rows = feed->value.shape.dim[feed->batch_axis];
    if (job->graph->opset == OH_CAFFE2_OPSET) return rows % job->workload.batch == 0;
    return rows == job->workload.batch && (feed->dim_names[0] || job->fixed_batch);
}

static bool has_channels_last(const oh_node *reader, const oh_shape *shape) {
    return reader && (oh_equal(oh_node_string(reader, "order", ""), "NHWC") ||
                      oh_equal(oh_node_acts_as(reader), "NHWC2NCHW") ||
                      (reader->opset != OH_CAFFE2_OPSET &&
                       oh_equal(oh_node_acts_as(reader), "Transpose") && shape->dim[3] <= 4));
}

/* A clip has far fewer frames than pixels on a side, and keeps them at any scale. */
static int scaled_sides(const oh_shape *shape, int height_axis) {
    const int64_t *side = &shape->dim[height_axis];
    return shape->rank == 5 && 2 * side[-1] >= oh_min(side[0], side[1]) ? 3 : 2;
}

/* Labels have the sides of the image, without its channels. */
static bool labels(const oh_shape *shape, const oh_feed *image) {
    return image->scaled_axes && shape->rank == image->scaled_axes + 1 &&
           !memcmp(&shape->dim[1], &image->value.shape.dim[image->image_axis],
                   image->scaled_axes * sizeof(int64_t));
}

/* `image` is the first input that has height and width. */
static void mark(oh_resolver *r, oh_feed *feed, oh_feed *image) {
    oh_job *job = r->job;
    const oh_shape *shape = &feed->value.shape;
    const oh_node *reader = r->uses[feed->blob].reader;
    if (feed->is_weight || !shape->rank || shape->dim[0] < 1) return;
    if (job->graph->opset == OH_CAFFE2_OPSET && has_no_batch_axis(reader, feed)) return;
    if (shape->dim[feed->batch_axis] < 1 || is_dense_table(&r->uses[feed->blob])) return;
    if (!job->workload.batch) job->workload.batch = shape->dim[feed->batch_axis];
    feed->batched = follows_batch(job, feed) || lists_items(r, feed);
    if (labels(shape, image)) {
        feed->image_axis = 1;
        feed->scaled_axes = image->scaled_axes;
    } else if (shape->rank >= 4) {
        const int height_axis = shape->rank - 2 - has_channels_last(reader, shape);
        feed->scaled_axes = scaled_sides(shape, height_axis);
        feed->image_axis = height_axis + 2 - feed->scaled_axes;
    }
    if (feed->scaled_axes && !image->scaled_axes) *image = *feed;
    job->source.has_batch |= feed->batched;
    job->source.has_images |= feed->scaled_axes != 0;
}

/* Where sequences or lists show the batch, whichever input is the first; else 0. */
static int64_t batch_of_lists(const oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    int64_t batch = 0;
    for (int blob = 0; blob < graph->blobs.count; blob++) {
        const oh_feed *feed = oh_shape_given_to(r, blob);
        if (!feed || !feed->value.shape.rank) continue;
        const int64_t rows = feed->value.shape.dim[feed->batch_axis];
        if (feed->batch_axis) return rows;
        if (r->uses[blob].holds_lengths) batch = batch ? oh_min(batch, rows) : rows;
    }
    /* A table on one GPU may be looked up for the batches of all. */
    for (int i = 0; batch > 0 && i < graph->feeds.count; i++) {
        const oh_feed *feed = &graph->feeds.items[i];
        const oh_node *reader = r->uses[feed->blob].reader;
        const int64_t rows = feed->value.shape.rank == 2 ? feed->value.shape.dim[0] : 0;
        if (!feed->is_weight && reader && oh_equal(oh_node_acts_as(reader), "FC") && rows > 0 &&
            batch % rows == 0)
            return rows;
    }
    return batch;
}

/* In a net of lists, the input that describes a run is one that shows the batch; else NULL. */
static const char *input_with_batch(const oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    bool has_lists = false;
    const char *name = NULL;
    for (int index = 0; index < graph->feeds.count; index++) {
        const oh_feed *feed = &graph->feeds.items[index];
        has_lists |= r->uses[feed->blob].holds_items;
        if (!name && feed->batched && !r->uses[feed->blob].holds_lengths &&
            feed->value.shape.dim[feed->batch_axis] == r->job->workload.batch)
            name = oh_graph_name(graph, feed->blob);
    }
    return has_lists ? name : NULL;
}

void oh_mark_resizable(oh_resolver *r, int first) {
    oh_job *job = r->job;
    oh_graph *graph = job->graph;
    oh_feed image = {0};
    if (!job->workload.batch) job->workload.batch = batch_of_lists(r);
    if (first != OH_NO_BLOB && r->uses[first].feed)
        mark(r, &graph->feeds.items[r->uses[first].feed - 1], &image);
    for (int i = 0; i < graph->feeds.count; i++) mark(r, &graph->feeds.items[i], &image);
    for (int i = 0; i < job->given_shapes.count && !job->rules->main_input; i++)
        mark(r, job->given_shapes.items[i], &image);
    if (!job->workload.main_input) job->workload.main_input = input_with_batch(r);
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (!node->op || !(node->op->flags & OH_OP_READS_DATA)) continue;
        if (!job->workload.batch)
            job->workload.batch = oh_max(0, oh_node_int(node, "batch_size", 0));
        job->source.has_batch |= oh_node_arg(node, "batch_size") != NULL;
        job->source.has_images |= oh_reader_side(node) > 0;
    }
}
