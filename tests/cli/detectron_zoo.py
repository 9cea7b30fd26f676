"""The nets of Detectron's zoo, by name: their files are not distributed with the project."""

from program import GIB

# The training memory that Detectron publishes for each.
ZOO = {
    "rpn_R-50-C4_1x": 4.3 * GIB,
    "rpn_X-101-64x4d-FPN_1x": 11.5 * GIB,
    "fast_rcnn_R-50-FPN_1x": 6.0 * GIB,
    "mask_rcnn_R-50-C4_1x": 6.4 * GIB,
    "mask_rcnn_R-101-FPN_1x": 9.6 * GIB,
    "e2e_faster_rcnn_R-50-C4_1x": 6.3 * GIB,
    "e2e_faster_rcnn_R-50-FPN_1x": 7.2 * GIB,
    "e2e_faster_rcnn_X-101-32x8d-FPN_1x": 7.0 * GIB,
    "e2e_mask_rcnn_R-50-FPN_1x": 8.6 * GIB,
    "retinanet_R-50-FPN_1x": 6.8 * GIB,
    "keypoint_rcnn_R-50-FPN_1x": 7.7 * GIB,
    "e2e_keypoint_rcnn_R-50-FPN_1x": 9.0 * GIB,
    "e2e_mask_rcnn_X-152-32x8d-FPN-IN5k_1.44x": 9.6 * GIB,
    "e2e_mask_rcnn_R-50-FPN_2x_gn": 10.5 * GIB,
}
