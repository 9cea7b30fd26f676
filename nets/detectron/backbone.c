/* ResNet, ResNeXt and VGG-16 bodies, CBNet's pair of them, and the feature pyramid. */
#include "nets/detectron/model.h"

enum { FIRST_STAGE = 2, LAST_STAGE = 5 };

oh_layer oh_model_conv(oh_model *m, oh_layer in, const char *name, oh_conv_spec spec,
                       bool group_norm) {
    oh_builder *b = &m->net;
    spec.no_bias |= group_norm;
    const oh_layer x = oh_net_conv(b, in, name, spec);
    if (!group_norm) return x;
    const char *owner = spec.weights ? spec.weights : name, *out = OH_NAME(b, "%s_gn", name);
    const char *scale = oh_net_parameter(b, OH_NAME(b, "%s_gn_s", owner), "ConstantFill value=1.0",
                                         OH_SHAPE(x.channels));
    const char *bias =
        oh_net_parameter(b, OH_NAME(b, "%s_gn_b", owner), "ConstantFill", OH_SHAPE(x.channels));
    oh_net_op(b, "GroupNorm", OH_NAME(b, "%s %s %s", x.name, scale, bias),
              OH_NAME(b, "%s %s_mean %s_std", out, out, out));
    const int64_t width = OH_KEY_INT(m, "GROUP_NORM.DIM_PER_GP");
    OH_ARGS(b, "group=%" PRId64,
            oh_max(1, width > 0 ? x.channels / width : OH_KEY_INT(m, "GROUP_NORM.NUM_GROUPS")));
    return (oh_layer){out, x.channels};
}

static oh_layer normed_conv(oh_model *m, oh_layer in, const char *name, oh_conv_spec spec,
                            bool group_norm, bool in_place) {
    spec.no_bias = true;
    const oh_layer x = oh_model_conv(m, in, name, spec, group_norm);
    return group_norm ? x : oh_net_affine(&m->net, x, OH_NAME(&m->net, "%s_bn", name), in_place);
}

typedef struct {
    int blocks;
    int64_t channels, inner, dilation, stride;
} stage_spec;

static oh_layer add_block(oh_model *m, oh_layer in, const char *prefix, stage_spec stage,
                          bool last) {
    oh_builder *b = &m->net;
    const bool gn = oh_model_function(m, "RESNETS.TRANS_FUNC",
                                      "bottleneck_transformation bottleneck_gn_transformation");
    const bool gn_shortcut =
        oh_model_function(m, "RESNETS.SHORTCUT_FUNC", "basic_bn_shortcut basic_gn_shortcut");
    const bool widens = in.channels != stage.channels, early = OH_KEY_ON(m, "RESNETS.STRIDE_1X1");
    const int64_t stride = widens && stage.dilation == 1 ? stage.stride : 1;
    const oh_conv_spec middle = {stage.inner,        3,
                                 early ? 1 : stride, stage.dilation,
                                 stage.dilation,     OH_KEY_INT(m, "RESNETS.NUM_GROUPS")};
    oh_layer x = normed_conv(m, in, OH_NAME(b, "%s_branch2a", prefix),
                             (oh_conv_spec){stage.inner, 1, early ? stride : 1}, gn, true);
    x = normed_conv(m, oh_net_relu(b, x), OH_NAME(b, "%s_branch2b", prefix), middle, gn, true);
    x = normed_conv(m, oh_net_relu(b, x), OH_NAME(b, "%s_branch2c", prefix),
                    (oh_conv_spec){stage.channels, 1}, gn, false);
    if (widens)
        in = normed_conv(m, in, OH_NAME(b, "%s_branch1", prefix),
                         (oh_conv_spec){stage.channels, 1, stride}, gn_shortcut, false);
    return oh_net_relu(b, oh_net_sum(b, x, in, last ? OH_NAME(b, "%s_sum", prefix) : x.name));
}

static oh_layer add_stage(oh_model *m, oh_layer x, const char *prefix, stage_spec stage) {
    for (int i = 0; i < stage.blocks; i++)
        x = add_block(m, x, OH_NAME(&m->net, "%s_%d", prefix, i), stage, i == stage.blocks - 1);
    return x;
}

oh_layer oh_model_roi_stage(oh_model *m, oh_layer in, const char *prefix, int64_t inner,
                            int64_t dilation, int64_t resolution) {
    return add_stage(m, in, prefix, (stage_spec){3, 2048, inner, dilation, resolution / 7});
}

static oh_layer add_stem(oh_model *m, const char *prefix) {
    oh_builder *b = &m->net;
    const bool gn = oh_model_function(m, "RESNETS.STEM_FUNC", "basic_bn_stem basic_gn_stem");
    oh_layer x = oh_model_conv(m, (oh_layer){"data", 3}, OH_NAME(b, "%sconv1", prefix),
                               (oh_conv_spec){64, 7, 2, 3, .no_bias = true}, gn);
    if (!gn) x = oh_net_affine(b, x, OH_NAME(b, "%sres_conv1_bn", prefix), true);
    x = oh_net_apply(b, "MaxPool", oh_net_relu(b, x), OH_NAME(b, "%spool1", prefix));
    OH_ARGS(b, "kernel=3 pad=1 stride=2");
    return x;
}

static oh_layer upsample(oh_model *m, oh_layer x, const char *name) {
    x = oh_net_apply(&m->net, "UpsampleNearest", x, name);
    OH_ARGS(&m->net, "scale=2");
    return x;
}

/* CBNet adds each stage of the first backbone to the input of that stage of the second. */
static oh_layer compose(oh_model *m, oh_layer x, oh_layer assistant, int stage) {
    oh_builder *b = &m->net;
    oh_layer extra =
        oh_net_conv(b, assistant, OH_NAME(b, "tmp1_res%d", stage), (oh_conv_spec){x.channels, 1});
    if (stage > FIRST_STAGE) extra = upsample(m, extra, OH_NAME(b, "tmp2_res%d", stage));
    return oh_net_sum(b, x, extra, OH_NAME(b, "tmp3_res%d", stage));
}

/* `stages` gets each stage's output; with `composed` it starts as the first backbone's. */
static void add_resnet(oh_model *m, const char *prefix, const int *blocks, int last_stage,
                       bool composed, oh_layer *stages) {
    oh_layer x = add_stem(m, prefix);
    const int64_t inner =
        oh_size_mul(OH_KEY_INT(m, "RESNETS.NUM_GROUPS"), OH_KEY_INT(m, "RESNETS.WIDTH_PER_GROUP"));
    for (int stage = FIRST_STAGE; stage <= last_stage; stage++) {
        const int64_t widening = INT64_C(1) << (stage - FIRST_STAGE);
        if (composed) x = compose(m, x, stages[stage], stage);
        x = stages[stage] = add_stage(
            m, x, OH_NAME(&m->net, "%sres%d", prefix, stage),
            (stage_spec){blocks[stage - FIRST_STAGE], 256 * widening, oh_size_mul(inner, widening),
                         stage == LAST_STAGE ? OH_KEY_INT(m, "RESNETS.RES5_DILATION") : 1,
                         stage > FIRST_STAGE ? 2 : 1});
        if (OH_KEY_INT(m, "TRAIN.FREEZE_AT") == stage)
            oh_net_apply(&m->net, "StopGradient", x, x.name);
    }
}

static oh_layer add_vgg16(oh_model *m) {
    oh_builder *b = &m->net;
    oh_layer x = {"data", 3};
    for (int stage = 1; stage <= LAST_STAGE; stage++) {
        for (int i = 1; i <= (stage <= 2 ? 2 : 3); i++)
            x = oh_net_relu(b, oh_net_conv(b, x, OH_NAME(b, "conv%d_%d", stage, i),
                                           (oh_conv_spec){oh_min(32 << stage, 512), 3, .pad = 1}));
        if (stage == LAST_STAGE) break;
        x = oh_net_apply(b, "MaxPool", x, OH_NAME(b, "pool%d", stage));
        OH_ARGS(b, "kernel=2 stride=2");
        if (stage == 2) oh_net_apply(b, "StopGradient", x, x.name);
    }
    return x;
}

static void add_coarse_levels(oh_model *m, oh_layer x, int last_level) {
    oh_builder *b = &m->net;
    if (!OH_KEY_ON(m, "FPN.EXTRA_CONV_LEVELS") && last_level == LAST_STAGE + 1) {
        x = m->features[LAST_STAGE];
        m->features[last_level] =
            oh_net_apply(b, "MaxPool", x, OH_NAME(b, "%s_subsampled_2x", x.name));
        OH_ARGS(b, "kernel=1 stride=2");
    }
    for (int level = LAST_STAGE + 1; level <= last_level && OH_KEY_ON(m, "FPN.EXTRA_CONV_LEVELS");
         level++) {
        if (level > LAST_STAGE + 1) x = oh_net_apply(b, "Relu", x, OH_NAME(b, "%s_relu", x.name));
        x = m->features[level] = oh_net_conv(b, x, OH_NAME(b, "fpn_%d", level),
                                             (oh_conv_spec){OH_KEY_INT(m, "FPN.DIM"), 3, 2, 1});
    }
}

static void add_pyramid(oh_model *m, const oh_layer *stages) {
    oh_builder *b = &m->net;
    const bool rpn = OH_KEY_ON(m, "FPN.MULTILEVEL_RPN"), rois = OH_KEY_ON(m, "FPN.MULTILEVEL_ROIS"),
               gn = OH_KEY_ON(m, "FPN.USE_GN");
    const int first = rpn || rois
                          ? (int)oh_min(rpn ? OH_KEY_INT(m, "FPN.RPN_MIN_LEVEL") : LAST_STAGE,
                                        rois ? OH_KEY_INT(m, "FPN.ROI_MIN_LEVEL") : LAST_STAGE)
                          : FIRST_STAGE;
    const int last = (int)oh_max(rpn ? OH_KEY_INT(m, "FPN.RPN_MAX_LEVEL") : 0,
                                 rois ? OH_KEY_INT(m, "FPN.ROI_MAX_LEVEL") : 0);
    const int64_t channels = OH_KEY_INT(m, "FPN.DIM");
    oh_layer inner[LAST_STAGE + 1] = {0};
    for (int level = LAST_STAGE; level >= first; level--) {
        const char *name = OH_NAME(b, "fpn_inner_%s", stages[level].name);
        inner[level] = oh_model_conv(m, stages[level],
                                     level == LAST_STAGE ? name : OH_NAME(b, "%s_lateral", name),
                                     (oh_conv_spec){channels, 1}, gn);
        if (level < LAST_STAGE)
            inner[level] =
                oh_net_sum(b, inner[level],
                           upsample(m, inner[level + 1], OH_NAME(b, "%s_topdown", name)), name);
    }
    for (int level = LAST_STAGE; level >= first; level--)
        m->features[level] =
            oh_model_conv(m, inner[level], OH_NAME(b, "fpn_%s", stages[level].name),
                          (oh_conv_spec){channels, 3, .pad = 1}, gn);
    add_coarse_levels(m, stages[LAST_STAGE], last);
    m->top_level = first;
    for (int level = first; level <= last; level++)
        if (!m->features[level].name)
            oh_model_fail(m, "FPN level %d needs FPN.EXTRA_CONV_LEVELS True", level);
}

void oh_model_add_body(oh_model *m) {
    static const int blocks[][4] = {{3, 4, 6, 3}, {3, 4, 23, 3}, {3, 8, 36, 3}};
    enum { PYRAMID, FINEST_ONLY, CONV5, CONV4, VGG };
    const int body = oh_model_function(
        m, "MODEL.CONV_BODY",
        "add_fpn_ResNet50_conv5_body add_fpn_ResNet101_conv5_body add_fpn_ResNet152_conv5_body "
        "add_fpn_ResNet50_conv5_P2only_body add_fpn_ResNet101_conv5_P2only_body "
        "add_fpn_ResNet152_conv5_P2only_body "
        "add_ResNet50_conv5_body add_ResNet101_conv5_body add_ResNet152_conv5_body "
        "add_ResNet50_conv4_body add_ResNet101_conv4_body add_ResNet152_conv4_body "
        "add_VGG16_conv5_body");
    const int form = body / OH_COUNT(blocks),
              last_stage = form >= CONV4 ? LAST_STAGE - 1 : LAST_STAGE;
    const bool dual = OH_KEY_INT(m, "OPHUNT.BACKBONES") == 2;
    if (form == PYRAMID && !OH_KEY_ON(m, "FPN.FPN_ON"))
        oh_model_fail(m, "an FPN body needs FPN.FPN_ON True");
    oh_layer stages[LAST_STAGE + 1] = {0};
    if (form == VGG) stages[last_stage] = add_vgg16(m);
    if (form != VGG && dual)
        add_resnet(m, "old_", blocks[body % OH_COUNT(blocks)], last_stage, false, stages);
    if (form != VGG) add_resnet(m, "", blocks[body % OH_COUNT(blocks)], last_stage, dual, stages);
    m->multilevel = form == PYRAMID;
    if (form <= FINEST_ONLY) {
        add_pyramid(m, stages);
    } else {
        m->top_level = form == CONV5 && OH_KEY_INT(m, "RESNETS.RES5_DILATION") > 1 ? LAST_STAGE - 1
                                                                                   : last_stage;
        m->features[m->top_level] = stages[last_stage];
    }
    for (int level = OH_LEVELS - 1; level > 0 && OH_KEY_ON(m, "TRAIN.FREEZE_CONV_BODY"); level--)
        if (m->features[level].name)
            oh_net_apply(&m->net, "StopGradient", m->features[level], m->features[level].name);
}
