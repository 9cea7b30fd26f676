/* Puts back together what PyTorch runs as one kernel and its exporters spell out. */
#include <math.h>

#include "nets/onnx/pattern.h"
#include "nets/onnx/torch.h"
#include "ops/fused/attention.h"

/* x * gate(x): SiLU, HardSwish and Mish. */
static bool fuse_gate(oh_matcher *m, oh_node *product) {
    for (int side = 0; side < 2; side++) {
        const int x = product->inputs[side];
        const oh_node *gate = oh_inner_node(m, product->inputs[!side], "Sigmoid HardSigmoid Tanh");
        if (gate && oh_equal(gate->type, "Tanh"))
            gate = oh_inner_node(m, gate->inputs[0], "Softplus");
        if (!gate || gate->inputs[0] != x) continue;
        const bool hard = oh_equal(gate->type, "HardSigmoid");
        if (hard && (fabsf(oh_node_float(gate, "alpha", 0) - 1.0f / 6) > 1e-6f ||
                     oh_node_float(gate, "beta", 0.5f) != 0.5f))
            continue;
        oh_replace_node(m, product,
                        hard                              ? "HardSwish"
                        : oh_equal(gate->type, "Sigmoid") ? "Silu"
                                                          : "Mish",
                        OH_IDS(x));
        return true;
    }
    return false;
}

/* The x of erf(x / sqrt(2)), or of tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)). */
static int gelu_argument(const oh_matcher *m, const oh_node *curve) {
    if (!curve) return OH_NO_BLOB;
    const oh_node *scaled = oh_inner_node(m, curve->inputs[0], "Mul Div");
    if (oh_equal(curve->type, "Erf"))
        return oh_input_beside(m, scaled,
                               scaled && oh_equal(scaled->type, "Div") ? M_SQRT2 : M_SQRT1_2);
    const oh_node *sum = oh_inner_node(m, oh_input_beside(m, scaled, sqrt(2 / M_PI)), "Add");
    for (int side = 0; sum && side < 2; side++) {
        const int x = sum->inputs[side];
        const oh_node *term = oh_inner_node(m, sum->inputs[!side], "Mul");
        const oh_node *cube = oh_inner_node(m, oh_input_beside(m, term, 0.044715), "Mul");
        if (oh_other_input(oh_inner_node(m, oh_other_input(cube, x), "Mul"), x) == x) return x;
    }
    return OH_NO_BLOB;
}

/* The product of x, 0.5 and (1 + curve(x)), in any order. */
static bool fuse_gelu(oh_matcher *m, oh_node *product) {
    for (int side = 0; side < 2; side++) {
        const oh_node *inner = oh_inner_node(m, product->inputs[side], "Mul");
        if (!inner) continue;
        const int factors[] = {inner->inputs[0], inner->inputs[1], product->inputs[!side]};
        for (int i = 0; i < 3; i++) {
            const oh_node *sum = oh_inner_node(m, factors[i], "Add");
            const oh_node *curve = oh_inner_node(m, oh_input_beside(m, sum, 1), "Erf Tanh");
            const int x = gelu_argument(m, curve), next = factors[(i + 1) % 3],
                      last = factors[(i + 2) % 3];
            double half;
            if (x == OH_NO_BLOB || (next != x && last != x) ||
                !oh_scalar_value(m, next == x ? last : next, &half) || half != 0.5)
                continue;
            oh_replace_node(m, product, "Gelu", OH_IDS(x));
            if (oh_equal(curve->type, "Tanh")) oh_node_setf(m->graph, product, "approximate=tanh");
            return true;
        }
    }
    return false;
}

/* (x - mean) / sqrt(mean((x - mean)^2) + epsilon) * scale + bias, before operator set 17. */
static bool fuse_layer_norm(oh_matcher *m, oh_node *sum) {
    const oh_node *scaled = oh_inner_node(m, sum->inputs[0], "Mul");
    const oh_node *ratio = oh_inner_node(m, oh_input_of(scaled, 0), "Div");
    const oh_node *centred = oh_writer_of(m, oh_input_of(ratio, 0), "Sub");
    const oh_node *root = oh_inner_node(m, oh_input_of(ratio, 1), "Sqrt");
    const oh_node *padded = oh_inner_node(m, oh_input_of(root, 0), "Add");
    const oh_node *variance = oh_inner_node(m, oh_input_of(padded, 0), "ReduceMean");
    const oh_node *square = oh_inner_node(m, oh_input_of(variance, 0), "Pow");
    const oh_node *mean = oh_inner_node(m, oh_input_of(centred, 1), "ReduceMean");
    const int64_t *axes;
    double epsilon;
    if (!square || !mean || mean->inputs[0] != centred->inputs[0] ||
        oh_input_beside(m, square, 2) != centred->outputs[0] ||
        !oh_scalar_value(m, padded->inputs[1], &epsilon))
        return false;
    const int rank = oh_node_ints(mean, "axes", &axes);
    if (rank < 1 || axes[0] != -rank || oh_shape_of(m, scaled->inputs[1]).rank != rank ||
        !oh_is_parameter(m, scaled->inputs[1]) || !oh_is_parameter(m, sum->inputs[1]))
        return false;
    oh_replace_node(m, sum, "LayerNormalization",
                    OH_IDS(mean->inputs[0], scaled->inputs[1], sum->inputs[1]));
    oh_node_set_int(m->graph, sum, "axis", -rank);
    oh_node_set_float(m->graph, sum, "epsilon", (float)epsilon);
    return true;
}

/* An instance norm over channels that are reshaped into groups, then a scale and a bias. */
static bool fuse_group_norm(oh_matcher *m, oh_node *sum) {
    const oh_node *scaled = oh_inner_node(m, sum->inputs[0], "Mul");
    const oh_node *back = oh_inner_node(m, oh_input_of(scaled, 0), "Reshape");
    const oh_node *norm = oh_inner_node(m, oh_input_of(back, 0), "InstanceNormalization");
    const oh_node *grouped = oh_inner_node(m, oh_input_of(norm, 0), "Reshape");
    if (!grouped) return false;
    const oh_shape x = oh_shape_of(m, grouped->inputs[0]), y = oh_shape_of(m, sum->outputs[0]);
    int affine[] = {scaled->inputs[1], sum->inputs[1]};
    for (int i = 0; i < 2; i++) {
        const oh_node *widened = oh_writer_of(m, affine[i], "Unsqueeze Reshape");
        if (widened) affine[i] = widened->inputs[0];
        const oh_shape shape = oh_shape_of(m, affine[i]);
        if (!oh_is_parameter(m, affine[i]) || shape.dim[0] != x.dim[1] ||
            oh_shape_count(&shape) != x.dim[1])
            return false;
    }
    if (!oh_shape_equal(&x, &y) || oh_shape_of(m, affine[0]).rank != 1) return false;
    oh_replace_node(m, sum, "GroupNormalization", OH_IDS(grouped->inputs[0], affine[0], affine[1]));
    oh_node_set_int(m->graph, sum, "num_groups", oh_shape_of(m, norm->inputs[0]).dim[1]);
    oh_node_set_float(m->graph, sum, "epsilon", oh_node_float(norm, "epsilon", 1e-5f));
    return true;
}

static bool fuse_linear(oh_matcher *m, oh_node *sum) {
    for (int side = 0; side < 2; side++) {
        const oh_node *product = oh_inner_node(m, sum->inputs[side], "MatMul");
        const int bias = sum->inputs[!side];
        const oh_shape weights = oh_shape_of(m, oh_input_of(product, 1)),
                       shape = oh_shape_of(m, bias);
        if (!product || weights.rank != 2 || !oh_is_parameter(m, bias) || shape.rank != 1 ||
            shape.dim[0] != weights.dim[1])
            continue;
        oh_replace_node(m, sum, "Linear", OH_IDS(product->inputs[0], product->inputs[1], bias));
        return true;
    }
    return false;
}

/* Moves `*blob` back past a product with, or a division by, one number; gives that node. */
static const oh_node *skip_scaling(const oh_matcher *m, int *blob, const char *types, int *factor) {
    const oh_node *node = oh_inner_node(m, *blob, types);
    const oh_shape shape = oh_shape_of(m, oh_input_of(node, 1));
    if (!node || shape.rank < 0 || oh_shape_count(&shape) != 1) return NULL;
    *factor = node->inputs[1];
    *blob = node->inputs[0];
    return node;
}

/* dropout(softmax(Q K * scale + mask)) V. */
static bool fuse_attention(oh_matcher *m, oh_node *product, bool replaces) {
    int at = product->inputs[0], mask = OH_NO_BLOB,
        factors[] = {OH_NO_BLOB, OH_NO_BLOB, OH_NO_BLOB};
    const oh_node *dropout = oh_inner_node(m, at, "Dropout");
    if (dropout) at = dropout->inputs[0];
    const oh_node *guard = oh_inner_node(m, at, "Where"); /* against rows that are wholly masked */
    if (guard && oh_writer_of(m, guard->inputs[0], "IsNaN")) at = guard->inputs[2];
    const oh_node *softmax = (guard ? oh_writer_of : oh_inner_node)(m, at, "Softmax");
    if (!softmax) return false;
    const int rank = oh_shape_of(m, at).rank;
    const int64_t axis = oh_node_int(softmax, "axis", softmax->opset < 13 ? 1 : -1);
    at = softmax->inputs[0];
    const oh_node *masked = oh_inner_node(m, at, "Add");
    if (masked) at = masked->inputs[0], mask = masked->inputs[1];
    const oh_node *scaling = skip_scaling(m, &at, "Mul Div", &factors[0]);
    const oh_node *scores = oh_inner_node(m, at, "MatMul");
    if (!scores || rank < 3 || (axis != -1 && axis != rank - 1)) return false;
    int query = scores->inputs[0], key = scores->inputs[1];
    skip_scaling(m, &query, "Mul", &factors[1]);
    skip_scaling(m, &key, "Mul", &factors[2]);
    const oh_shape q = oh_shape_of(m, query), k = oh_shape_of(m, key),
                   v = oh_shape_of(m, product->inputs[1]);
    if (q.rank != rank || k.rank != rank || v.rank != rank ||
        memcmp(q.dim, k.dim, (rank - 2) * sizeof *q.dim) != 0 ||
        memcmp(q.dim, v.dim, (rank - 2) * sizeof *q.dim) != 0)
        return false;
    if (!replaces) return true;
    oh_replace_node(
        m, product, "FusedAttention",
        OH_IDS(query, key, product->inputs[1], mask, factors[0], factors[1], factors[2]));
    if (scaling && oh_equal(scaling->type, "Div")) oh_node_setf(m->graph, product, "divides=1");
    return true;
}

/* The fused kernels write their result with the heads inside, so moving them there is free. */
static void fuse_head_transpose(oh_matcher *m, oh_node *transpose) {
    const oh_node *attention = oh_inner_node(m, transpose->inputs[0], "FusedAttention Attention");
    const int64_t *perm;
    const int rank = oh_node_ints(transpose, "perm", &perm);
    if (!attention || attention->output_count > 1 || oh_node_arg(attention, "perm") ||
        !oh_attention_takes_perm(perm, rank))
        return;
    oh_replace_node(m, transpose, attention->type, attention->inputs, attention->input_count);
    for (int i = 0; i < attention->arg_count; i++)
        oh_node_set(m->graph, transpose, attention->args[i]);
    oh_node_set_ints(m->graph, transpose, "perm", perm, rank);
}

/* In eval mode, or with p = 0, dropout hands back its input. */
static void drop_idle_dropout(oh_matcher *m, oh_node *node, bool trains) {
    /* The export of scaled_dot_product_attention gives no mode, but a ratio only in training. */
    const bool has_mode = oh_input_of(node, 2) != OH_NO_BLOB;
    double ratio = oh_node_float(node, "ratio", 0.5f), training = 1;
    oh_scalar_value(m, oh_input_of(node, 1), &ratio);
    if (has_mode && !oh_scalar_value(m, node->inputs[2], &training)) training = 1;
    if (node->output_count > 1 && oh_is_read(m, node->outputs[1])) return;
    if (trains && training != 0 && ratio > 0) {
        if (!has_mode) oh_node_set_int(m->graph, node, "is_test", 0);
        return;
    }
    oh_replace_node(m, node, "Identity", OH_IDS(node->inputs[0]));
    node->output_count = 1;
}

bool oh_torch_fuse(oh_graph *graph, const oh_blob_state *shapes, oh_torch_rules rules) {
    oh_matcher m = oh_matcher_new(graph, shapes);
    bool has_attention = false;
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (!node->op || node->opset == OH_CAFFE2_OPSET || node->input_count != 2) continue;
        if (oh_equal(node->type, "Mul"))
            (void)(fuse_gate(&m, node) || fuse_gelu(&m, node));
        else if (oh_equal(node->type, "Add"))
            (void)(fuse_layer_norm(&m, node) || fuse_group_norm(&m, node) || fuse_linear(&m, node));
        else if (oh_equal(node->type, "MatMul"))
            has_attention |= fuse_attention(&m, node, rules.fuses_attention);
    }
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (oh_equal(node->type, "Dropout")) drop_idle_dropout(&m, node, rules.trains);
        if (oh_equal(node->type, "Transpose")) fuse_head_transpose(&m, node);
    }
    oh_matcher_finish(&m);
    return has_attention;
}
