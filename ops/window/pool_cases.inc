/* The cases of pool.c. */

/* Far enough apart that no finite difference changes a window's maximum. */
#define DISTINCT_24 " = 7 19 2 14 23 5 11 0 16 9 21 3 13 6 18 1 22 10 4 15 8 20 12 17"

static const oh_case max_pool_cases[] = {
    {"2x2", "kernel=2 stride=2", .in = {"1x1x2x4 = 1 5 2 0 3 4 8 6"}, .out = {"1x1x1x2 = 5 8"}},
    {"padding never wins", "kernels=[2] pads=[1,1]", .in = {"1x1x2 = -1 -2"},
     .out = {"1x1x3 = -1 -1 -2"}},
    {"Caffe's rule rounds up", "kernels=[2] strides=[2] legacy_pad=3", .in = {"1x1x3 = 1 3 2"},
     .out = {"1x1x2 = 3 2"}},
    {"but not into the pad", "kernels=[2] strides=[2] pads=[1,1] legacy_pad=3",
     .in = {"1x1x3 = 1 3 2"}, .out = {"1x1x2 = 1 3"}},
    {"global NHWC", "global_pooling=1 order=NHWC", .in = {"1x2x1x2 = 1 4 3 2"},
     .out = {"1x1x1x2 = 3 4"}},
    {"any window", "kernel=$k stride=$s pad=$p", .vary = "k=2..3 s=1..3 p=0..1",
     .in = {"2x1x3x4" DISTINCT_24}, .out = {"?"}},
    {"any NHWC window", "kernel=$k stride=$s pad=$p order=NHWC", .vary = "k=2..3 s=1..3 p=0..1",
     .in = {"1x3x4x2" DISTINCT_24}, .out = {"?"}},
    {"no images", "kernel=2", .in = {"0x3x4x4"}, .out = {"0x3x3x3"}},
    {"no kernel", .in = {"1x1x4x4"}, .fails = "kernel is missing"},
    {"large pad", "kernel=2 pad=2", .in = {"1x1x4x4"}, .fails = "smaller than the kernel"},
    {"dilation", "kernel=2 dilation=2", .in = {"1x1x4x4"}, .fails = "without dilation"},
    {"global with a stride", "global_pooling=1 stride=2", .in = {"1x1x4x4"}, .fails = "allows no"},
    {"no image axes", "kernel=1", .in = {"4x4"}, .fails = "must have rank 3 to 5"},
};

static const oh_case max_pool_1d_cases[] = {
    {"one axis", "kernels=[2]", .in = {"1x1x3 = 1 3 2"}, .out = {"1x1x2 = 3 3"}},
};

static const oh_case max_pool_2d_cases[] = {
    {"two axes", "kernel_h=2 kernel_w=1", .in = {"1x1x2x2 = 1 4 3 2"}, .out = {"1x1x1x2 = 3 4"}},
};

static const oh_case max_pool_3d_cases[] = {
    {"three axes", "kernels=[2,3,2] strides=[1,1,2]", .in = {"1x1x2x3x4" DISTINCT_24},
     .out = {"1x1x1x1x2 = 23 21"}},
};

static const oh_case average_pool_cases[] = {
    {"leaves the padding out", "kernels=[2] pads=[1,1]", .in = {"1x1x2 = 2 4"},
     .out = {"1x1x3 = 2 3 4"}},
    {"count_include_pad", "kernels=[2] pads=[1,1] count_include_pad=1", .in = {"1x1x2 = 2 4"},
     .out = {"1x1x3 = 1 3 2"}},
    {"rounding up counts as padding", "kernels=[2] strides=[2] legacy_pad=3 count_include_pad=1",
     .in = {"1x1x3 = 2 4 8"}, .out = {"1x1x2 = 3 4"}},
    {"global overrides the kernel", "kernel=0 global_pooling=1", .in = {"1x2x1x2 = 1 2 3 5"},
     .out = {"1x2x1x1 = 1.5 4"}},
    {"any window", "kernel=$k stride=$s pad=$p count_include_pad=$i",
     .vary = "k=2..3 s=1..3 p=0..1 i=0..1 h=3..5", .in = {"2x2x$hx4"}, .out = {"?"}},
    {"any NHWC window", "kernel=$k stride=$s legacy_pad=$l order=NHWC",
     .vary = "k=2..3 s=1..2 l=0..3", .in = {"2x4x5x3"}, .out = {"?"}},
    {"no images", "kernel=7", .in = {"0x3x7x7"}, .out = {"0x3x1x1"}},
    {"integers", "kernel=1", .in = {"1x1x2x2:int32"}, .fails = "must be a float tensor"},
};

static const oh_case average_pool_1d_cases[] = {
    {"one axis", "kernels=[2]", .in = {"1x1x3 = 1 3 2"}, .out = {"1x1x2 = 2 2.5"}},
};

static const oh_case average_pool_2d_cases[] = {
    {"two axes", "kernel=2", .in = {"1x1x2x2 = 1 4 3 2"}, .out = {"1x1x1x1 = 2.5"}},
};

static const oh_case average_pool_3d_cases[] = {
    {"along the depth", "kernels=[2,1,1]", .in = {"1x1x2x1x2 = 1 2 3 6"},
     .out = {"1x1x1x1x2 = 2 4"}},
    {"any window", "kernels=[2,$k,2] strides=[$s,1,2] pads=[$p,0,1,$p,0,1]",
     .vary = "k=1..3 s=1..2 p=0..1", .in = {"2x2x3x3x3"}, .out = {"?"}},
};

static const oh_case max_pool_with_index_cases[] = {
    {"flat indices within each channel", "kernel=2", .in = {"1x2x2x2 = 1 5 2 0 3 4 8 6"},
     .out = {"1x2x1x1 = 5 8", "2:int32 = 1 2"}},
    {"any window", "kernel=$k stride=$s pad=$p", .vary = "k=2..3 s=1..3 p=0..1",
     .in = {"2x1x3x4" DISTINCT_24}, .out = {"?", "?"}},
    {"NHWC", "kernel=2 order=NHWC", .in = {"1x2x2x2"}, .out = {"?", "?"},
     .fails = "need order NCHW"},
};

static const oh_case onnx_max_pool_cases[] = {
    {"indices run through the tensor", "kernel_shape=[2,2]", .in = {"1x2x2x2 = 1 5 2 0 3 4 8 6"},
     .out = {"1x2x1x1 = 5 8", "1x2x1x1:int64 = 1 6"}},
    {"column-major indices", "kernel_shape=[2,2] storage_order=1",
     .in = {"1x2x2x2 = 1 5 2 0 3 4 8 6"}, .out = {"1x2x1x1 = 5 8", "1x2x1x1:int64 = 2 5"}},
    {"dilation", "kernel_shape=[2] dilations=[2] pads=[1,0]", .in = {"1x1x4 = 4 1 3 2"},
     .out = {"1x1x3 = 1 4 2"}},
    {"ceil_mode", "kernel_shape=[2] strides=[2] ceil_mode=1", .in = {"1x1x3 = 1 3 2"},
     .out = {"1x1x2 = 3 2"}},
    {"no window starts past the input", "kernel_shape=[1] strides=[2] ceil_mode=1",
     .in = {"1x1x2 = 1 3"}, .out = {"1x1x1 = 1"}},
    {"bytes", "kernel_shape=[2]", .in = {"1x1x3:int8 = -5 -7 9"}, .out = {"1x1x2:int8 = -5 9"}},
    {"any window", "kernel_shape=[2,$k] strides=[$s,1] pads=[$p,1,0,$p] dilations=[$d,1]",
     .vary = "k=2..3 s=1..2 p=0..1 d=1..2", .in = {"2x1x3x4" DISTINCT_24}, .out = {"?"}},
    {"three axes", "kernel_shape=[2,2,2] storage_order=$o", .vary = "o=0..1",
     .in = {"1x1x2x3x4" DISTINCT_24}, .out = {"1x1x1x2x3", "1x1x1x2x3:int64"}},
    {"no kernel", .in = {"1x1x4"}, .fails = "kernel_shape is missing"},
};

static const oh_case global_max_pool_cases[] = {
    {"each channel", .in = {"2x2x2x3" DISTINCT_24}, .out = {"2x2x1x1 = 23 21 22 20"}},
    {"empty channels", .in = {"1x2x0x3"}, .fails = "nothing to pool"},
};

static const oh_case onnx_average_pool_cases[] = {
    {"rounding up is not padding",
     "kernel_shape=[3] strides=[2] pads=[1,1] ceil_mode=1 "
     "count_include_pad=1",
     .in = {"1x1x4 = 3 6 9 12"}, .out = {"1x1x3 = 3 9 6"}},
    {"dilation", "kernel_shape=[2] dilations=[2]", .in = {"1x1x4 = 1 2 5 8"},
     .out = {"1x1x2 = 3 5"}},
    {"SAME_LOWER", "kernel_shape=[2] auto_pad=SAME_LOWER", .in = {"1x1x2 = 2 4"},
     .out = {"1x1x2 = 2 3"}},
    {"any window",
     "kernel_shape=[$k,2] strides=[$s,2] pads=[$p,0,$p,0] ceil_mode=$c count_include_pad=$i",
     .vary = "k=2..3 s=1..3 p=0..1 c=0..1 i=0..1", .in = {"2x2x4x5"}, .out = {"?"}},
};

static const oh_case global_average_pool_cases[] = {
    {"each channel", .in = {"1x2x1x2 = 1 2 3 5"}, .out = {"1x2x1x1 = 1.5 4"}},
    {"three axes", .vary = "n=1..2 c=1..3 d=1..3", .in = {"$nx$cx$dx2x3"}, .out = {"$nx$cx1x1x1"}},
};

static const oh_case adaptive_average_pool_cases[] = {
    {"cells overlap", "output_size=[1,3]", .in = {"1x1x1x5 = 1 3 5 10 20"},
     .out = {"1x1x1x3 = 2 6 15"}},
    {"more cells than inputs", "output_size=[3]", .in = {"1x1x2 = 2 4"}, .out = {"1x1x3 = 2 3 4"}},
    {"one cell", "output_size=[1,1]", .in = {"1x1x2x2 = 1 4 3 2"}, .out = {"1x1x1x1 = 2.5"}},
    {"any grid", "output_size=[$p,$q]", .vary = "h=1..6 w=1..6 p=1..4 q=1..4", .in = {"2x2x$hx$w"},
     .out = {"2x2x$px$q"}},
    {"too few sizes", "output_size=[2]", .in = {"1x1x4x4"}, .fails = "must list 2 sizes"},
};
