/* The cases of conv.c. Filters of 1, 10, 100 show in each digit which input a tap read. */

static const oh_case conv_cases[] = {
    {"2x2 with a bias", "kernel=2", .in = {"1x1x2x3 = 1 2 3 4 5 6", "1x1x2x2 = 1 2 3 4", "1 = 0.5"},
     .out = {"1x1x1x2 = 37.5 47.5"}},
    {"unequal pads", "kernels=[2] pads=[0,2]", .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10"},
     .out = {"1x1x4 = 21 32 3 0"}},
    {"dilation", "kernels=[2] dilations=[2] pads=[1,1]", .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10"},
     .out = {"1x1x3 = 20 31 2"}},
    {"SAME pads the end first", "kernels=[3] strides=[2] legacy_pad=2",
     .in = {"1x1x4 = 1 2 3 4", "1x1x3 = 0.01 0.1 1"}, .out = {"1x1x2 = 3.21 0.43"}},
    {"SAME crops where the stride is long", "kernels=[1] strides=[4] legacy_pad=2",
     .in = {"1x1x4 = 1 2 3 4", "1x1x1 = 1"}, .out = {"1x1x1 = 2"}},
    {"Caffe's rule rounds up", "kernels=[2] strides=[2] legacy_pad=3",
     .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10"}, .out = {"1x1x2 = 21 3"}},
    {"groups", "kernel=1 group=2", .in = {"1x4x1x1 = 1 2 3 4", "2x2x1x1 = 1 10 1 10"},
     .out = {"1x2x1x1 = 21 43"}},
    {"NHWC groups", "kernel_h=1 kernel_w=2 group=2 order=NHWC",
     .in = {"1x1x2x2 = 1 2 3 4", "2x1x2x1 = 1 10 1 10", "2 = 0.5 0.25"},
     .out = {"1x1x1x2 = 31.5 42.25"}},
    {"any image", "kernel=3 pad=$d dilation=$d",
     .vary = "n=1..2 c=1..3 m=1..3 h=1..5 w=1..5 d=1..2", .in = {"$nx$cx$hx$w", "$mx$cx3x3", "$m"},
     .out = {"$nx$mx$hx$w"}},
    {"any window", "kernels=[$k,$l] strides=[$s,$t] pads=[$p,$q,$q,$p] group=2",
     .vary = "k=1..3 l=1..3 s=1..3 t=1..3 p=0..2 q=0..2", .in = {"2x4x4x5", "6x2x$kx$l", "6"},
     .out = {"?"}},
    {"any NHWC window", "kernel=$k stride=$s pad=$p group=2 order=NHWC",
     .vary = "k=1..3 s=1..2 p=0..1", .in = {"2x4x5x4", "6x$kx$kx2", "6"}, .out = {"?"}},
    {"pointwise", "kernel=1", .vary = "n=1..3 c=1..4 m=1..4", .in = {"$nx$cx2x3", "$mx$cx1x1"},
     .out = {"$nx$mx2x3"}},
    {"pointwise NHWC", "kernel=1 group=2 order=NHWC", .in = {"2x2x3x4", "6x1x1x2", "6"},
     .out = {"2x2x3x6"}},
    {"depthwise", "kernel=3 pad=1 stride=$s group=3", .vary = "s=1..2",
     .in = {"2x3x5x4", "6x1x3x3"}, .out = {"?"}},
    {"no images", "kernel=3", .in = {"0x2x4x4", "3x2x3x3", "3"}, .out = {"0x3x2x2"}},
    {"wrong channels", "kernel=1", .in = {"1x3x2x2", "4x2x1x1"}, .fails = "has 3 channels"},
    {"wrong kernel", "kernel=3", .in = {"1x1x4x4", "1x1x2x2"}, .fails = "the kernel is 3"},
    {"wrong bias", "kernel=1", .in = {"1x1x2x2", "4x1x1x1", "3"}, .fails = "must have 4 elements"},
    {"uneven groups", "kernel=1 group=2", .in = {"1x2x2x2", "3x1x1x1"}, .fails = "does not divide"},
    {"small image", "kernel=3", .in = {"1x1x2x4", "1x1x3x3"}, .fails = "does not fit a side of 2"},
    {"stride 0", "kernel=1 stride=0", .in = {"1x1x2x2", "1x1x1x1"}, .fails = "stride must be from"},
    {"short list", "kernel=1 pads=[1,1]", .in = {"1x1x2x2", "1x1x1x1"}, .fails = "pads has 2"},
    {"two kinds of pad", "kernel=3 pad=1 legacy_pad=2", .in = {"1x1x4x4", "1x1x3x3"},
     .fails = "together with legacy_pad"},
};

static const oh_case conv_1d_cases[] = {
    {"one axis", "kernels=[2]", .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10"}, .out = {"1x1x2 = 21 32"}},
};

static const oh_case conv_2d_cases[] = {
    {"two axes", "kernel=2", .in = {"1x1x2x2 = 1 2 3 4", "1x1x2x2 = 4 3 2 1"},
     .out = {"1x1x1x1 = 20"}},
};

static const oh_case conv_3d_cases[] = {
    {"along the depth", "kernels=[2,1,1]", .in = {"1x1x2x1x2 = 1 2 3 4", "1x1x2x1x1 = 1 10"},
     .out = {"1x1x1x1x2 = 31 42"}},
    {"any window", "kernels=[$k,2,$l] strides=[$s,1,2] pads=[$p,0,1,$p,0,1]",
     .vary = "k=1..3 l=1..3 s=1..2 p=0..1", .in = {"2x2x3x3x4", "2x2x$kx2x$l", "2"}, .out = {"?"}},
    {"channels last", "kernels=[2,2,2] pads=[1,0,1,1,0,1] order=NHWC",
     .in = {"2x2x3x2x3", "2x2x2x2x3", "2"}, .out = {"2x3x2x3x2"}},
};

static const oh_case conv_transpose_cases[] = {
    {"overlapping windows", "kernels=[1,3] strides=[1,2]",
     .in = {"1x1x1x2 = 1 10", "1x1x1x3 = 1 2 3", "1 = 0.5"},
     .out = {"1x1x1x5 = 1.5 2.5 13.5 20.5 30.5"}},
    {"pads crop and adj extends", "kernels=[1,3] strides=[1,2] pads=[0,1,0,0] adjs=[0,1]",
     .in = {"1x1x1x2 = 1 10", "1x1x1x3 = 1 2 3"}, .out = {"1x1x1x5 = 2 13 20 30 0"}},
    {"any window", "kernel=$k stride=2 pad=$p adj=$a group=2", .vary = "k=2..4 p=0..1 a=0..2",
     .in = {"2x4x2x3", "4x3x$kx$k", "6"}, .out = {"?"}},
    {"NHWC", "kernel=$k stride=$s order=NHWC", .vary = "k=1..3 s=1..2",
     .in = {"2x2x3x3", "3x$kx$kx2", "2"}, .out = {"?"}},
    {"no images", "kernel=2 stride=2", .in = {"0x2x3x3", "2x4x2x2", "4"}, .out = {"0x4x6x6"}},
    {"large adj", "kernel=2 stride=2 adj=3", .in = {"1x1x2x2", "1x1x2x2"}, .fails = "at most 2"},
    {"nothing left", "kernel=1 pad=1", .in = {"1x1x2x2", "1x1x1x1"}, .fails = "a side of 0"},
};

static const oh_case onnx_conv_cases[] = {
    {"the filter gives the kernel", .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10", "1 = 0.5"},
     .out = {"1x1x2 = 21.5 32.5"}},
    {"SAME_UPPER", "auto_pad=SAME_UPPER", .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10"},
     .out = {"1x1x3 = 21 32 3"}},
    {"SAME_LOWER", "auto_pad=SAME_LOWER", .in = {"1x1x3 = 1 2 3", "1x1x2 = 1 10"},
     .out = {"1x1x3 = 10 21 32"}},
    {"SAME never crops", "auto_pad=SAME_UPPER strides=[4]", .in = {"1x1x4 = 1 2 3 4", "1x1x1 = 1"},
     .out = {"1x1x1 = 1"}},
    {"any window", "kernel_shape=[$k,2] strides=[$s,1] dilations=[1,$d] pads=[$p,1,$p,1] group=2",
     .vary = "k=1..3 s=1..2 d=1..3 p=0..2", .in = {"2x4x4x4", "4x2x$kx2", "4"}, .out = {"?"}},
    {"depthwise", "pads=[1,1,1,1] group=3", .in = {"2x3x3x4", "3x1x3x3"}, .out = {"2x3x3x4"}},
    {"unknown auto_pad", "auto_pad=FULL", .in = {"1x1x3", "1x1x2"}, .fails = "but is 'FULL'"},
    {"mixed types", .in = {"1x1x3", "1x1x2:float16"}, .fails = "the filter must be float32"},
};

static const oh_case onnx_conv_transpose_cases[] = {
    {"dilation", "dilations=[2]", .in = {"1x1x2 = 1 10", "1x1x2 = 1 2"},
     .out = {"1x1x4 = 1 10 2 20"}},
    {"output_shape crops the start first", "strides=[2] output_shape=[4]",
     .in = {"1x1x2 = 1 10", "1x1x3 = 1 2 3"}, .out = {"1x1x4 = 2 13 20 30"}},
    {"SAME_UPPER crops the end first", "strides=[2] auto_pad=SAME_UPPER",
     .in = {"1x1x2 = 1 10", "1x1x3 = 1 2 3"}, .out = {"1x1x4 = 1 2 13 20"}},
    {"any window", "strides=[2,$s] dilations=[$d,1] pads=[$p,0,$p,0] output_padding=[$a,0] group=2",
     .vary = "s=1..3 d=1..2 p=0..1 a=0..1", .in = {"2x2x2x3", "2x2x3x2", "4"}, .out = {"?"}},
    {"three axes", "strides=[2,1,2]", .in = {"1x2x2x2x2", "2x1x2x2x1"}, .out = {"1x1x4x3x3"}},
    {"large output_padding", "output_padding=[1]", .in = {"1x1x2", "1x1x2"}, .fails = "at most 0"},
};
