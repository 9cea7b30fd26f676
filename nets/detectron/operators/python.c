/* The operators through which Detectron's Python reaches a net. */
#include "harness/op/plan.h"
#include "nets/detectron/operators/minibatch.h"

enum { USUAL_PROPOSALS = 2000 };

/* The slots of a queue that the init net creates; -1 if other code creates it. */
static int64_t queue_capacity(const oh_call *c) {
    for (int at = 0; c->in_count > 0 && at < c->graph->init.count; at++) {
        const oh_node *node = c->graph->init.items[at];
        if (node->output_count == 1 && node->outputs[0] == c->node->inputs[0] &&
            oh_equal(node->type, "CreateBlobsQueue"))
            return oh_max(0, oh_node_int(node, "capacity", 1));
    }
    return -1;
}

static oh_status dequeue_blobs_plan(oh_call *c) {
    oh_minibatch *batch = oh_minibatch_start(c);
    OH_TRY(oh_minibatch_plan(c, batch, "its queue delivers"));
    if (c->node->gpu == OH_HOST) return OH_OK;
    const int64_t slots = batch->images.count
                              ? oh_config_int(c->env->config, "DATA_LOADER.BLOBS_QUEUE_CAPACITY")
                              : queue_capacity(c);
    if (slots < 0) {
        oh_plan_warn(c, "The net does not create its input queue, so the batches "
                        "that wait there are not counted.");
        return OH_OK;
    }
    /* Batches are swapped through the slots, so in time each holds one, as does the enqueuer. */
    c->queued_copies = (int)oh_min(slots, OH_MANY) + 1;
    oh_notes_add(c->env->assumptions,
                 "The input queue is on the GPU and full: %d batches wait beside the one in use.",
                 c->queued_copies);
    return OH_OK;
}

static bool is_inference(const oh_call *c) {
    return oh_config_bool(c->env->config, "OPHUNT.INFERENCE");
}

/* A limit of zero or less is none. */
static int64_t limited(const oh_call *c, int64_t count, const char *key) {
    const int64_t limit = oh_config_int(c->env->config, key);
    return limit > 0 ? oh_min(count, limit) : count;
}

static void set_role(oh_call *c, oh_minibatch *batch, int index, oh_blob_role role) {
    if (index < c->out_count) batch->blobs[index] = (oh_minibatch_blob){{role}};
}

/* Scores are N x anchors x H x W. */
static oh_status size_proposals(oh_call *c, oh_minibatch *batch) {
    OH_TRY(oh_expect_rank(c, 0, "the scores", 4, 4));
    const oh_shape *scores = &c->in[0].shape;
    const bool test = is_inference(c);
    int64_t kept = oh_shape_span(scores, 1, 4);
    kept = limited(c, kept, test ? "TEST.RPN_PRE_NMS_TOP_N" : "TRAIN.RPN_PRE_NMS_TOP_N");
    kept = limited(c, kept, test ? "TEST.RPN_POST_NMS_TOP_N" : "TRAIN.RPN_POST_NMS_TOP_N");
    batch->images.count = oh_max(1, scores->dim[0]);
    oh_minibatch_set_rois(c, batch, oh_size_mul(scores->dim[0], kept));
    set_role(c, batch, 0, OH_ROLE_ROIS);
    set_role(c, batch, 1, OH_ROLE_ROI_SCORES);
    oh_notes_add(c->env->assumptions, "Every image yields as many proposals as the config allows.");
    return OH_OK;
}

/* The training forms sample a full minibatch of RoIs, and label it. */
static bool makes_labels(const oh_call *c, const oh_minibatch *batch) {
    for (int i = 0; i < c->out_count; i++)
        if (batch->blobs[i].meaning.role == OH_ROLE_LABELS) return true;
    return false;
}

/* The inputs are each level's RoIs, and then each level's scores. */
static oh_status size_collected(oh_call *c, oh_minibatch *batch) {
    int64_t count = 0;
    for (int i = 0; i < oh_max(1, c->in_count / 2); i++) {
        OH_TRY(oh_expect_rank(c, i, "each level's RoIs", 2, 2));
        count = oh_size_add(count, c->in[i].shape.dim[0]);
    }
    oh_minibatch_set_rois(c, batch, limited(c, count, "TEST.RPN_POST_NMS_TOP_N"));
    return OH_OK;
}

static oh_status size_like_rois(oh_call *c, oh_minibatch *batch, int input) {
    OH_TRY(oh_expect_rank(c, input, "the RoIs", 2, 2));
    oh_minibatch_set_rois(c, batch, c->in[input].shape.dim[0]);
    return OH_OK;
}

/* Fast R-CNN is fed proposals from a file, and the mask and keypoint nets the detections. */
static void size_feed(oh_call *c, oh_minibatch *batch) {
    const int64_t limit = oh_config_int(c->env->config, "TEST.PROPOSAL_LIMIT");
    const int64_t proposals = limit > 0 ? limit : USUAL_PROPOSALS;
    const int64_t detections = oh_config_int(c->env->config, "TEST.DETECTIONS_PER_IM");
    oh_minibatch_set_rois(c, batch, oh_size_mul(batch->images.count, proposals));
    batch->rois.foreground_per_image = detections > 0 ? detections : proposals;
    batch->foreground = oh_size_mul(batch->images.count, batch->rois.foreground_per_image);
    for (int i = 0; i < c->out_count; i++) {
        const oh_blob_meaning *meaning = &batch->blobs[i].meaning;
        if (meaning->role != OH_ROLE_ROIS || batch->blobs[i].level_index > 0) continue;
        oh_notes_add(c->env->assumptions, "Each image has %" PRId64 " %s.",
                     meaning->foreground ? batch->rois.foreground_per_image : proposals,
                     meaning->foreground ? "detections" : "precomputed proposals");
    }
}

static oh_status size_by_class(oh_call *c, oh_minibatch *batch, oh_python_class kind) {
    switch (kind) {
    case OH_PYTHON_PROPOSALS: return size_proposals(c, batch);
    case OH_PYTHON_COLLECT: return makes_labels(c, batch) ? OH_OK : size_collected(c, batch);
    case OH_PYTHON_DISTRIBUTE_CASCADE: return size_like_rois(c, batch, 0);
    case OH_PYTHON_DECODE_BOXES:
        set_role(c, batch, 0, OH_ROLE_ROIS);
        return size_like_rois(c, batch, 1);
    case OH_PYTHON_BOX_ACCURACY:
        for (int i = 0; i < c->out_count; i++) set_role(c, batch, i, OH_ROLE_METRIC);
        return OH_OK;
    case OH_PYTHON_FEED: size_feed(c, batch); return OH_OK;
    default: return OH_OK;
    }
}

/* On a GPU, Caffe2 runs the code on host copies and then copies each output to the card. */
static oh_status python_plan(oh_call *c) {
    const oh_python_class kind = oh_python_class_of(c->node);
    oh_minibatch *batch = oh_minibatch_start(c);
    if (kind == OH_PYTHON_UNKNOWN) {
        const oh_images images = batch->images;
        batch->images.count = 0; /* we cannot know how many RoIs other code makes */
        OH_TRY(oh_minibatch_plan(c, batch, "this Python class makes"));
        batch->images = images;
        oh_plan_warn(c,
                     "The Python class '%.*s' takes no GPU memory but for the "
                     "outputs that --input gives.",
                     (int)strcspn(c->node->name, ":"), c->node->name);
        return OH_OK;
    }
    OH_TRY(size_by_class(c, batch, kind));
    return oh_minibatch_plan(c, batch, "this Python class makes");
}

#include "nets/detectron/operators/python_cases.inc"

const oh_op oh_op_dequeue_blobs = {
    .name = "DequeueBlobs",
    .doc = "The next minibatch, sized by Detectron's config or by --input, with stand-in values.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1024),
    .args = "timeout_secs",
    .flags = OH_OP_HOST_CODE | OH_OP_RANDOM | OH_OP_UNSET_INPUTS | OH_OP_READS_DATA,
    .plan = dequeue_blobs_plan,
    .run = oh_minibatch_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(dequeue_blobs_cases),
};

const oh_op oh_op_python = {
    .name = "Python",
    .doc = "Stand-in results for Detectron's Python operators; other classes need --input.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(0, OH_MANY),
    OH_OUTPUTS(0, 1024),
    .args = "token pickled_builder pass_workspace grad_input_indices grad_output_indices "
            "spatial_scale",
    .in_place = "any",
    .flags = OH_OP_HOST_CODE | OH_OP_RANDOM,
    .plan = python_plan,
    .run = oh_minibatch_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(python_cases),
};
