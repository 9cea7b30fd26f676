/* Shapes worked out from Detectron's roi_data and ops packages. */
#define SMALL_IMAGES "TRAIN.SCALES=(40,) TRAIN.MAX_SIZE=70 TRAIN.IMS_PER_BATCH=2 "
#define SMALL_HEAD SMALL_IMAGES "TRAIN.BATCH_SIZE_PER_IM=4 MODEL.NUM_CLASSES=2 "

static const oh_case dequeue_blobs_cases[] = {
    {"an RPN without FPN", .config = SMALL_IMAGES, .in = {"1"},
     .names = "queue -> data im_info rpn_labels_int32_wide rpn_bbox_targets_wide",
     .out = {"2x3x40x70", "2x3 = 40 70 1 40 70 1", "2x12x6x6:int32", "2x48x6x6"}},
    {"FPN pads the image", .config = SMALL_IMAGES "FPN.FPN_ON=True", .in = {"1"},
     .names = "queue -> gpu_0/data gpu_0/rpn_labels_int32_wide_fpn2 "
              "gpu_0/rpn_bbox_outside_weights_wide_fpn6",
     .out = {"2x3x64x96", "2x3x24x24:int32", "2x12x2x2"}},
    {"mixed orientations", .config = SMALL_IMAGES "TRAIN.ASPECT_GROUPING=False", .in = {"1"},
     .names = "queue -> data", .out = {"2x3x70x70"}},
    {"sampled RoIs", .config = SMALL_HEAD "MRCNN.RESOLUTION=3", .in = {"1"},
     .names = "queue -> rois labels_int32 bbox_targets mask_rois roi_has_mask_int32 masks_int32",
     .out = {"8x5", "8:int32 = 1 0 0 0 1 0 0 0", "8x8", "2x5", "8:int32 = 1 0 0 0 1 0 0 0",
             "2x18:int32"}},
    {"keypoints", .config = SMALL_HEAD "KRCNN.NUM_KEYPOINTS=3", .in = {"1"},
     .names = "queue -> keypoint_rois keypoint_locations_int32 keypoint_weights "
              "keypoint_loss_normalizer",
     .out = {"2x5", "6:int32", "6 = 1 1 1 1 1 1", "scalar = 1"}},
    {"RetinaNet", .config = SMALL_IMAGES "FPN.FPN_ON=True FPN.COARSEST_STRIDE=128", .in = {"1"},
     .names = "queue -> retnet_fg_num retnet_cls_labels_fpn3 retnet_roi_fg_bbox_locs_fpn3 "
              "retnet_roi_bbox_targets_fpn7 retnet_roi_fg_bbox_locs_fpn7",
     .out = {"1", "2x9x16x16:int32", "128x4", "18x4", "18x4"}},
    {"a blob without a rule", .config = SMALL_IMAGES, .in = {"1"},
     .names = "queue -> gpu_0/data gpu_0/depth", .out = {"?", "?"},
     .fails = "add --input depth=SHAPE"},
    {"outside Detectron", .in = {"1"}, .names = "queue -> data label", .out = {"?", "?"},
     .fails = "--input data=SHAPE --input label=SHAPE:int32"},
};

static const oh_case python_cases[] = {
    {"proposals, limited by the anchors", .node_name = "GenerateProposalsOp:a,b,c",
     .config = SMALL_IMAGES, .in = {"2x3x4x5", "2x12x4x5", "2x3"}, .out = {"120x5", "120x1"}},
    {"proposals, limited by the config", .node_name = "GenerateProposalsOp:a,b,c",
     .config = "OPHUNT.INFERENCE=True TEST.RPN_POST_NMS_TOP_N=7",
     .in = {"1x3x4x5", "1x12x4x5", "1x3"}, .out = {"7x5", "7x1"}},
    {"the class in the token", .args = "token=ops.GenerateProposalLabelsOp.forward",
     .config = SMALL_HEAD, .in = {"30x5", "9", "2x3"},
     .names = "a b c -> rois labels_int32 bbox_inside_weights", .out = {"8x5", "8:int32", "8x8"}},
    {"levels for training", .node_name = "CollectAndDistributeFpnRpnProposalsOp:",
     .config = SMALL_HEAD, .in = {"30x5", "30x1", "9", "2x3"},
     .names = "a b c d -> rois labels_int32 rois_fpn2 rois_fpn3 rois_fpn4 rois_idx_restore_int32",
     .out = {"8x5", "8:int32", "3x5", "3x5", "2x5", "8:int32 = 0 3 6 1 4 7 2 5"}},
    {"levels for inference", .node_name = "CollectAndDistributeFpnRpnProposalsOp:",
     .config = "OPHUNT.INFERENCE=True TEST.RPN_POST_NMS_TOP_N=5",
     .in = {"4x5", "3x5", "4x1", "3x1"},
     .names = "a b c d -> rois rois_fpn2 rois_fpn3 rois_idx_restore_int32",
     .out = {"5x5", "3x5", "2x5", "5:int32 = 0 3 1 4 2"}},
    {"a cascade stage", .node_name = "DistributeCascadeProposalsOp:",
     .config = SMALL_IMAGES "MODEL.CLS_AGNOSTIC_BBOX_REG=True", .in = {"16x5", "9", "2x3"},
     .names = "a b c -> rois_2 labels_int32_2 bbox_targets_2 mapped_gt_boxes_2 rois_2_fpn2 "
              "rois_2_fpn3 mask_rois_fpn2 mask_rois_fpn3 mask_rois_idx_restore_int32",
     .out = {"16x5", "16:int32", "16x8", "16x5", "8x5", "8x5", "2x5", "2x5", "4:int32 = 0 2 1 3"}},
    {"decoded boxes", .node_name = "DecodeBBoxesOp:", .config = SMALL_IMAGES,
     .in = {"6x8", "6x5"}, .out = {"6x5"}},
    {"box accuracy", .node_name = "BBoxAccuracyOp:", .config = SMALL_IMAGES,
     .in = {"6x8", "6x5", "6:int32", "6x5"}, .out = {"1", "1"}},
    {"what the test code feeds", .node_name = "Feed",
     .config = "OPHUNT.INFERENCE=True TEST.SCALE=20 TEST.MAX_SIZE=30 TEST.PROPOSAL_LIMIT=9 "
               "TEST.DETECTIONS_PER_IM=3 TEST.BBOX_AUG.ENABLED=True TEST.BBOX_AUG.SCALES=(10,24) "
               "TEST.BBOX_AUG.MAX_SIZE=40",
     .names = "-> data im_info rois mask_rois_fpn2 mask_rois_fpn3 mask_rois_idx_restore_int32",
     .out = {"1x3x24x40", "1x3 = 24 40 1", "9x5", "2x5", "1x5", "3:int32 = 0 2 1"}},
    {"an unknown class", .node_name = "MyOp:x", .config = SMALL_IMAGES, .in = {"3"},
     .names = "x -> gpu_0/y", .out = {"?"}, .fails = "add --input y=SHAPE"},
};
