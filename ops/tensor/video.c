/* The readers of clips: Caffe2's, VMZ's with sound, and that of the Non-local Networks. */
#include "harness/op/plan.h"
#include "ops/tensor/readers.h"

enum {
    COLOURS = 3,
    CORNER_CROPS = 10, /* of multi_crop: four corners and the centre, each also mirrored */
    MEL_FRAMES = 100,
    MEL_FILTERS = 40,
};

/* An argument that has had two names. */
static int64_t either_int(const oh_call *c, const char *name, const char *other, int64_t fallback) {
    return oh_node_int(c->node, name, oh_node_int(c->node, other, fallback));
}

static int64_t videos_in_batch(const oh_call *c) {
    return c->env->batch ? c->env->batch : oh_node_int(c->node, "batch_size", 0);
}

static oh_shape clip_shape(const oh_call *c, int64_t clips, int64_t channels, int64_t frames,
                           int64_t height, int64_t width) {
    return OH_SHAPE(clips, channels, frames, oh_scaled_side(height, c->env->scale, c->env->stride),
                    oh_scaled_side(width, c->env->scale, c->env->stride));
}

/* The next batch waits on the GPU too. */
static oh_status plan_prefetching(oh_call *c, int planned) {
    OH_TRY(oh_reader_plan_given(c, planned));
    for (int i = 0; i < c->out_count; i++)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->out[i]));
    return OH_OK;
}

static int64_t clips_in_batch(const oh_call *c) {
    const int64_t *starts;
    int64_t clips = oh_node_ints(c->node, "clip_start_positions", &starts);
    if (clips < 1) clips = oh_node_int(c->node, "clip_per_video", 1);
    if (oh_node_int(c->node, "image_as_input", 0)) clips = 1;
    const int64_t crops = oh_node_int(c->node, "multi_crop", 0)
                              ? CORNER_CROPS
                              : oh_node_int(c->node, "crop_per_clip", 1);
    return oh_size_mul(videos_in_batch(c), oh_size_mul(clips, crops));
}

/* The flow's two directions, with its magnitude, a grey image or the colours. */
static oh_status flow_channels(oh_call *c, int64_t *channels) {
    static const int by_type[] = {2, 3, 3, 2 + COLOURS};
    const int64_t type = oh_node_int(c->node, "flow_data_type", 0);
    if (type < 0 || type >= OH_COUNT(by_type))
        return oh_plan_fail(c, "flow_data_type is %" PRId64 ", but must be 0 to 3", type);
    *channels = by_type[type];
    return OH_OK;
}

enum { PICTURES_ONLY, WITH_SOUND };

/* The outputs are those that are asked for of: colours, flow, sound, labels, ids, first frames. */
static oh_status video_plan(oh_call *c) {
    const oh_node *node = c->node;
    const bool still = oh_node_int(node, "image_as_input", 0), sound = oh_variant(c) == WITH_SOUND;
    const int64_t clips = clips_in_batch(c), crop = either_int(c, "crop_size", "crop", 0);
    const int64_t height = oh_node_int(node, "crop_height", crop),
                  width = oh_node_int(node, "crop_width", crop);
    const int64_t frames = still ? 1 : either_int(c, "length_rgb", "length", 0);
    const bool colours = still || oh_node_int(node, "get_rgb", !sound),
               flow = !still && !sound && oh_node_int(node, "get_optical_flow", 0);
    if (clips < 1 || ((colours || flow) && (height < 1 || width < 1)) || (colours && frames < 1))
        return plan_prefetching(c, 0);
    int next = 0;
    if (colours)
        oh_plan_output(c, next++, OH_F32, clip_shape(c, clips, COLOURS, frames, height, width));
    if (flow) {
        int64_t channels;
        OH_TRY(flow_channels(c, &channels));
        oh_plan_output(
            c, next++, OH_F32,
            clip_shape(c, clips, channels, oh_node_int(node, "length_of", 0), height, width));
    }
    if (sound && oh_node_int(node, "get_logmels", 0))
        oh_plan_output(c, next++, OH_F32,
                       OH_SHAPE(clips, 1, oh_node_int(node, "logmel_frames", MEL_FRAMES),
                                oh_node_int(node, "logmel_filters", MEL_FILTERS)));
    oh_plan_output(c, next++, OH_I32,
                   either_int(c, "do_multi_label", "multiple_label", 0)
                       ? OH_SHAPE(clips, either_int(c, "num_of_class", "num_of_labels", 0))
                       : OH_SHAPE(clips));
    if (oh_node_int(node, "get_video_id", 0)) oh_plan_output(c, next++, OH_I32, OH_SHAPE(clips));
    if (oh_node_int(node, "get_start_frame", 0)) oh_plan_output(c, next++, OH_I32, OH_SHAPE(clips));
    return plan_prefetching(c, next);
}

/* Without a crop, a clip has its video's proportions, but at most 1.6 times its shorter side. */
static oh_status customized_video_plan(oh_call *c) {
    enum { LEAST_SIDE = 224 };
    if (oh_node_int(c->node, "crop", -1) > 0) return video_plan(c);
    const int64_t clips = videos_in_batch(c), frames = oh_node_int(c->node, "length", 0);
    const bool rescales = oh_node_int(c->node, "use_scale_augmentaiton", 0);
    if (clips < 1 || frames < 1 || !rescales) return plan_prefetching(c, 0);
    const int64_t side = oh_max(LEAST_SIDE, oh_node_int(c->node, "max_size", 480));
    oh_plan_output(c, 0, OH_F32,
                   OH_SHAPE(clips, COLOURS, frames, side, oh_size_mul(side, 16) / 10));
    oh_plan_output(c, 1, OH_I32,
                   oh_node_int(c->node, "multiple_label", 0)
                       ? OH_SHAPE(clips, oh_node_int(c->node, "num_of_labels", 0))
                       : OH_SHAPE(clips));
    if (!c->given[0])
        oh_notes_add(c->env->assumptions,
                     "Clips are not cropped, so each is as wide as the reader allows.");
    return plan_prefetching(c, 2);
}

/* Until January 2018 Caffe2's own reader had these. */
#define FIRST_ARGS                                                                                 \
    "batch_size crop length height width mean std mirror sampling_rate temporal_jitter "           \
    "use_image im_extension multiple_label num_of_labels use_local_file decode_threads "           \
    "no_prefetch "
/* VMZ passes the same to both of its readers. */
#define LATER_ARGS                                                                                 \
    "clip_per_video clip_start_positions crop_per_clip multi_crop crop_size crop_height "          \
    "crop_width scale_h scale_w short_edge height_min width_min min_size jitter_scales "           \
    "video_res_type decode_type num_decode_threads image_as_input input_type random_crop "         \
    "random_mirror random_sampling_rate get_rgb length_rgb channels_rgb sampling_rate_rgb "        \
    "get_optical_flow length_of channels_of sampling_rate_of frame_gap_of flow_data_type "         \
    "flow_alg_type do_flow_aggregation get_logmels get_video_id get_start_frame do_multi_label "   \
    "num_of_class mean_rgb std_rgb mean_of std_of mean_rgb_per_channel std_rgb_per_channel "       \
    "mean_of_per_channel std_of_per_channel color_jitter img_saturation img_brightness "           \
    "img_contrast color_lighting color_lighting_std "

#define VIDEO_OP(id, type, kind, planner, arguments, sentence)                                     \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_CAFFE2,                                            \
                              OH_INPUTS(0, 1),                                                     \
                              OH_OUTPUTS(2, 5),                                                    \
                              .args = arguments,                                                   \
                              .flags = OH_OP_HOST_CODE | OH_OP_READS_DATA | OH_OP_UNSET_INPUTS,    \
                              .variant = kind,                                                     \
                              .plan = planner,                                                     \
                              .run = oh_reader_run,                                                \
                              .gradient = OH_NO_GRADIENT,                                          \
                              OH_CASES(id##_cases)}

static const oh_case video_input_cases[] = {
    {"colours", "batch_size=2 length_rgb=4 crop_size=6", .in = {"1"},
     .out = {"2x3x4x6x6", "2:int32 = 0 0"}},
    {"several clips and crops, with flow and ids",
     "batch_size=1 clip_per_video=2 crop_per_clip=3 length_rgb=4 length_of=2 crop_size=5 "
     "get_optical_flow=1 flow_data_type=3 get_video_id=1 do_multi_label=1 num_of_class=7",
     .in = {"1"}, .out = {"6x3x4x5x5", "6x5x2x5x5", "6x7:int32", "6:int32"}},
    {"the first arguments", "batch_size=2 length=4 crop=6", .in = {"1"},
     .out = {"2x3x4x6x6", "2:int32"}},
    {"no size", "batch_size=2", .in = {"1"}, .fails = "add --input"},
};
VIDEO_OP(video_input, "VideoInput", PICTURES_ONLY, video_plan, FIRST_ARGS LATER_ARGS,
         "A batch of clips, as colours or optical flow, and their labels.");

static const oh_case av_input_cases[] = {
    {"pictures and sound", "batch_size=2 length_rgb=4 crop_size=6 get_rgb=1 get_logmels=1",
     .in = {"1"}, .out = {"2x3x4x6x6", "2x1x100x40", "2:int32"}},
    {"sound alone", "batch_size=2 get_logmels=1 logmel_frames=5", .in = {"1"},
     .out = {"2x1x5x40", "2:int32"}},
};
VIDEO_OP(av_input, "AVInput", WITH_SOUND, video_plan,
         LATER_ARGS "batch_size use_local_file logmel_frames logmel_filters logmel_winsize_ms "
                    "logmel_winstep_ms logmel_audio_sr align_audio audio_length tune_audio_step",
         "A batch of clips, their sound as log-mel spectrograms, and their labels.");

static const oh_case customized_video_input_cases[] = {
    {"cropped", "batch_size=2 length=4 crop=6", .in = {"1"}, .out = {"2x3x4x6x6", "2:int32"}},
    {"whole", "batch_size=1 length=1 use_scale_augmentaiton=1 max_size=250", .in = {"1"},
     .out = {"1x3x1x250x400", "1:int32"}},
};
VIDEO_OP(customized_video_input, "CustomizedVideoInput", PICTURES_ONLY, customized_video_plan,
         FIRST_ARGS "use_bgr min_size max_size use_scale_augmentaiton sample_times use_multi_crop",
         "A batch of clips and their labels, as the Non-local Networks read them.");
