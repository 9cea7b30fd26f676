/* The operators that feed Caffe2's training nets. A real run gets zeros for labels, and noise. */
#include "ops/tensor/readers.h"

#include "harness/op/random.h"
#include "ops/tensor/common.h"
#include "ops/tensor/elements.h"

static oh_status handle_plan(oh_call *c) {
    for (int i = 0; i < c->out_count; i++) oh_plan_output(c, i, OH_OPAQUE, OH_SCALAR);
    return OH_OK;
}

#define HANDLE_OP(id, type, arguments, sentence)                                                   \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_CAFFE2,                                            \
                              OH_INPUTS(0, 1),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .flags = OH_OP_UNSET_INPUTS,                                         \
                              .plan = handle_plan,                                                 \
                              .gradient = OH_NO_GRADIENT}

HANDLE_OP(create_db, "CreateDB", "db db_type num_shards shard_id",
          "A database reader; ophunt opens no database.");
HANDLE_OP(create_blobs_queue, "CreateBlobsQueue",
          "capacity num_blobs enforce_unique_name field_names", "A queue of batches.");

oh_status oh_reader_plan_given(oh_call *c, int first) {
    for (int i = 0; i < c->out_count; i++) {
        const oh_constant *given = c->given[i];
        if (given)
            oh_plan_output(c, i, given->dtype ? given->dtype : i ? OH_I32 : OH_F32, given->shape);
        if (!given && i >= first && oh_wants_output(c, i))
            return oh_plan_fail(c, "only its database knows this shape; add --input %s=SHAPE",
                                oh_graph_name(c->graph, c->node->outputs[i]));
    }
    return OH_OK;
}

static oh_status protos_plan(oh_call *c) {
    return oh_reader_plan_given(c, 0);
}

/* With the transform on the GPU the image arrives as NCHW, after a copy as bytes; else as NHWC. */
static oh_status image_plan(oh_call *c) {
    enum { SPARSE_LABELS = 1, DENSE_LABELS = 2, WEIGHTED_LABELS = 3, EMBEDDING = 5 };
    const int64_t batch = c->env->batch ? c->env->batch : oh_node_int(c->node, "batch_size", 0),
                  crop = oh_node_int(c->node, "crop", 0);
    const int64_t side = oh_size_from_double((double)crop * c->env->scale + 1e-6),
                  channels = oh_node_int(c->node, "color", 1) ? 3 : 1;
    const int64_t label_type = oh_node_int(c->node, "label_type", 0);
    const bool on_gpu = oh_node_int(c->node, "use_gpu_transform", 0);
    if (batch < 1 || crop < 1) return oh_reader_plan_given(c, 0);
    oh_plan_output(
        c, 0, oh_equal(oh_node_string(c->node, "output_type", ""), "float16") ? OH_F16 : OH_F32,
        on_gpu ? OH_SHAPE(batch, channels, side, side) : OH_SHAPE(batch, side, side, channels));
    const bool vectors =
        (label_type >= SPARSE_LABELS && label_type <= WEIGHTED_LABELS) || label_type == EMBEDDING;
    oh_plan_output(c, 1, vectors ? OH_F32 : OH_I32,
                   vectors ? OH_SHAPE(batch, oh_node_int(c->node, "num_labels", 0))
                           : OH_SHAPE(batch));
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                    on_gpu ? oh_tensor_count(&c->out[0])
                           : oh_tensor_bytes(&c->out[0])); /* the prefetched batch */
    return oh_reader_plan_given(c, 2);
}

void oh_reader_run(oh_call *c) {
    const uint64_t seed = oh_call_seed(c);
    for (const oh_tensor *y = c->out; y < c->out + c->out_count; y++)
        for (int64_t i = 0; i < oh_tensor_count(y); i++)
            oh_store(y->data, y->dtype, i,
                     tensor_is_real(y->dtype) ? oh_random_uniform(seed, i) : 0);
}

static const oh_case image_cases[] = {
    {"on the host", "batch_size=2 crop=4", .in = {"1"}, .out = {"2x4x4x3", "2:int32 = 0 0"}},
    {"transformed on the GPU", "batch_size=2 crop=4 color=0 use_gpu_transform=1", .in = {"1"},
     .out = {"2x1x4x4", "2:int32"}},
};

const oh_op oh_op_image_input = {
    .name = "ImageInput",
    .doc = "A batch of cropped images and their labels.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(0, 1),
    OH_OUTPUTS(2, OH_MANY),
    .args = "batch_size crop color scale minsize mirror mean std mean_per_channel std_per_channel "
            "use_caffe_datum warp decode_threads output_type "
            "db db_type label_type num_labels color_jitter img_saturation img_brightness "
            "img_contrast color_lighting color_lighting_std "
            "scale_jitter_type random_scale output_sizes bounding_ymin bounding_xmin "
            "bounding_height bounding_width no_prefetch",
    .flags = OH_OP_HOST_CODE | OH_OP_READS_DATA | OH_OP_UNSET_INPUTS,
    .plan = image_plan,
    .run = oh_reader_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(image_cases),
};

static const oh_case protos_cases[] = {
    {"no shapes", "batch_size=2", .in = {"1"}, .fails = "add --input"}};

const oh_op oh_op_tensor_protos_db_input = {
    .name = "TensorProtosDBInput",
    .doc = "A batch of tensors, whose shapes --input gives.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, OH_MANY),
    .args = "batch_size no_prefetch",
    .flags = OH_OP_HOST_CODE | OH_OP_READS_DATA | OH_OP_UNSET_INPUTS,
    .plan = protos_plan,
    .run = oh_reader_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(protos_cases),
};
