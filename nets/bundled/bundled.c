#include "nets/bundled/bundled.h"

#include "nets/detectron/detectron.h"
#include "nets/load.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* clang-format off */
static const char *const cbnet[] = {
    "OPHUNT.BACKBONES", "2",
    "NUM_GPUS", "1",
    "MODEL.TYPE", "generalized_rcnn",
    "MODEL.CONV_BODY", "FPN.add_fpn_ResNet152_conv5_body",
    "MODEL.NUM_CLASSES", "81",
    "MODEL.FASTER_RCNN", "True",
    "MODEL.MASK_ON", "True",
    "MODEL.CASCADE_ON", "True",
    "MODEL.CLS_AGNOSTIC_BBOX_REG", "True",
    "RESNETS.NUM_GROUPS", "32",
    "RESNETS.WIDTH_PER_GROUP", "8",
    "RESNETS.STRIDE_1X1", "False",
    "FPN.FPN_ON", "True",
    "FPN.MULTILEVEL_ROIS", "True",
    "FPN.MULTILEVEL_RPN", "True",
    "FAST_RCNN.ROI_BOX_HEAD", "fast_rcnn_heads.add_roi_2mlp_head",
    "FAST_RCNN.ROI_XFORM_METHOD", "RoIAlign",
    "FAST_RCNN.ROI_XFORM_RESOLUTION", "7",
    "FAST_RCNN.ROI_XFORM_SAMPLING_RATIO", "2",
    "CASCADE_RCNN.ROI_BOX_HEAD", "cascade_rcnn_heads.add_roi_2mlp_head",
    "MRCNN.ROI_MASK_HEAD", "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs",
    "MRCNN.RESOLUTION", "28",
    "MRCNN.ROI_XFORM_RESOLUTION", "14",
    "MRCNN.ROI_XFORM_SAMPLING_RATIO", "2",
    "MRCNN.DILATION", "1",
    "MRCNN.AT_STAGE", "3",
    "SOLVER.BASE_LR", "0.005",
    "SOLVER.WEIGHT_DECAY", "0.0001",
    "TRAIN.SCALES", "(640, 672, 704, 736, 768, 800)",
    "TRAIN.MAX_SIZE", "1333",
    "TRAIN.IMS_PER_BATCH", "1",
    "TRAIN.BATCH_SIZE_PER_IM", "512",
    "TRAIN.RPN_PRE_NMS_TOP_N", "2000",
    "TEST.SCALE", "800",
    "TEST.MAX_SIZE", "1333",
    "TEST.RPN_PRE_NMS_TOP_N", "1000",
    "TEST.RPN_POST_NMS_TOP_N", "1000",
    NULL,
};
/* clang-format on */

#define RFCN_CAVEAT "Every iteration samples 300 regions, the most that the code allows."

typedef struct {
    oh_listing listing;
    const char *caveat; /* listed as an assumption; or NULL */
    void (*build)(oh_graph *graph);
    const char *const *config; /* without `build`: Detectron's keys and values, ended by NULL */
} bundled_net;

static const bundled_net nets[] = {
    {{"small-convnet", "A small Caffe2 classifier with Conv, SpatialBN and AffineChannel",
      WORDS(NULL)},
     .build = oh_build_small_convnet},
    {{"cbnet-dual-x152", "Cascade Mask R-CNN on two X-152 backbones (VDIGPKU/CBNet_caffe issue 5)",
      WORDS(NULL)},
     .config = cbnet},
    {{"deeplab-resnet", "DeepLab v2 with random scales (isht7/pytorch-deeplab-resnet issue 2)",
      WORDS("--train", "--runtime", "pytorch-0.3", "--no-cudnn", "--scale", "0.5:1.3",
            "--accumulate", "10", "--rebuild-optimizer")},
     .build = oh_build_deeplab},
    {{"rfcn-leak", "R-FCN whose PSRoIPool leaks (xingmimfl/pytorch_RFCN issue 5)",
      WORDS("--train", "--runtime", "pytorch-0.4")},
     .caveat = RFCN_CAVEAT,
     .build = oh_build_leaking_rfcn},
    {{"rfcn", "The same R-FCN, with save_for_backward in PSRoIPool",
      WORDS("--train", "--runtime", "pytorch-0.4")},
     .caveat = RFCN_CAVEAT,
     .build = oh_build_rfcn},
    {{"ce2p", "Human parsing at 473x473, batch 8 on each GPU (liutinglt/CE2P issue 8)",
      WORDS("--train", "--runtime", "pytorch-0.3", "--loss-at", "input", "--cudnn-benchmark")},
     .caveat =
         "Ordinary BatchNorm stands in for CE2P's in-place layer; it keeps five more feature maps.",
     .build = oh_build_ce2p},
    {{"fcn-segmentation", "A stand-in for the PyTorch forum's segmentation net, which is unknown",
      WORDS("--train", "--runtime", "pytorch-0.3")},
     .caveat = "The forum report does not give its net; this FCN on ResNet-50 is a stand-in.",
     .build = oh_build_fcn},
};

static const oh_listing *listing(int index) {
    return index < OH_COUNT(nets) ? &nets[index].listing : NULL;
}

static const bundled_net *net_named(const char *name) {
    for (int i = 0; i < OH_COUNT(nets); i++)
        if (oh_equal(nets[i].listing.name, name)) return &nets[i];
    return NULL;
}

static bool recognises(const oh_opening *opening) {
    return !opening->exists && net_named(opening->name);
}

static oh_status open_net(const oh_opening *opening, oh_source **source, oh_error *err) {
    const bundled_net *net = net_named(opening->name);
    oh_job *job = oh_job_new(opening);
    *source = &job->source;
    for (const char *const *word = net->listing.options; *word; word++)
        *OH_PUSH(job->extras.options) = *word;
    job->is_bundled = true;
    job->graph->name = net->listing.name;
    if (net->caveat) oh_notes_add(&job->source.assumptions, "%s", net->caveat);
    if (net->build) {
        net->build(job->graph);
    } else {
        for (const char *const *pair = net->config; *pair; pair += 2)
            oh_config_set(&job->config, pair[0], pair[1]);
        job->config.from_file = true;
        OH_TRY(oh_detectron_load(job, err));
    }
    OH_TRY(oh_refuse_companions(job, err));
    return oh_finish_loading(job, err);
}

const oh_frontend oh_bundled_frontend = {
    .recognises = recognises, .open = open_net, .listing = listing};
