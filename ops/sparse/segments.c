/* Caffe2's reductions over segments of rows. The Sparse forms first look the rows up in a table. */
#include "harness/op/gradient.h"
#include "ops/sparse/segments_kernels.h"
#include "ops/tensor/common.h"

typedef enum { LENGTHS, SORTED, UNSORTED } grouping;
typedef enum { SUM, MEAN, MAX } reducer;

/* `inputs` has a letter for each: x the data, w a weight for each row, i the rows' indices in the
 * data, s the segments' lengths or each row's segment, y the result, and g its gradient. */
typedef struct {
    grouping grouping;
    reducer reducer;
    const char *inputs, *gradient;
} form;

enum {
#define REDUCTION(id, ...) FORM_##id,
#define GRADIENT REDUCTION
#include "ops/sparse/segments.inc"
#undef REDUCTION
#undef GRADIENT
};

#define XS_LETTERS "xs"
#define XWS_LETTERS "xws"
#define XIS_LETTERS "xis"
#define XWIS_LETTERS "xwis"

static const form forms[] = {
#define REDUCTION(id, type, by, how, given, result, recipe)                                        \
    {.grouping = by, .reducer = how, .inputs = given##_LETTERS, .gradient = recipe},
#define GRADIENT(id, type, by, how, letters) {.grouping = by, .reducer = how, .inputs = letters},
#include "ops/sparse/segments.inc"
#undef REDUCTION
#undef GRADIENT
};

/* Past the last input, where tensors are unset, if the operator has no such input. */
static int position_of(const oh_node *node, char letter) {
    return (int)strcspn(forms[node->op->variant].inputs, (char[]){letter, 0});
}

static const oh_tensor *input(const oh_call *c, char letter) {
    return &c->in[position_of(c->node, letter)];
}

static oh_status check_lengths(oh_call *c, int64_t rows) {
    const oh_tensor *lengths = input(c, 's');
    if (!lengths->known) return OH_OK;
    int64_t total = 0;
    for (int64_t i = 0; i < oh_tensor_count(lengths); i++) {
        const int64_t length = oh_load_int(lengths->known, lengths->dtype, i);
        if (length < 0) return oh_plan_fail(c, "a length is %" PRId64 ", below zero", length);
        total = oh_size_add(total, length);
    }
    if (total == rows) return OH_OK;
    return oh_plan_fail(c, "the lengths add up to %" PRId64 ", but there are %" PRId64 " rows",
                        total, rows);
}

static oh_status check_types(oh_call *c) {
    for (int i = 0; i < c->in_count; i++) {
        const char letter = forms[oh_variant(c)].inputs[i];
        const bool integers = letter == 's' || letter == 'i';
        const char *what = letter == 's'   ? "the segments"
                           : letter == 'i' ? "the indices"
                           : letter == 'w' ? "the weights"
                                           : "the data";
        OH_TRY(integers ? oh_expect_index(c, i, what) : oh_expect_float(c, i, what));
        OH_TRY(oh_expect_rank(c, i, what, 1, integers || letter == 'w' ? 1 : OH_MAX_RANK));
    }
    return OH_OK;
}

/* All but the number of segments. `like` is an input whose rows are as wide as any. */
static oh_status lay_out(oh_call *c, const oh_tensor *like, segment_layout *l) {
    const form *f = &forms[oh_variant(c)];
    const oh_tensor *x = input(c, 'x'), *indices = input(c, 'i'), *weights = input(c, 'w');
    const oh_tensor *segments = input(c, 's');
    OH_TRY(check_types(c));
    const oh_tensor *one_for_each_row = oh_is_set(indices)   ? indices
                                        : oh_is_set(x)       ? x
                                        : oh_is_set(weights) ? weights
                                                             : segments;
    *l = (segment_layout){.rows = one_for_each_row->shape.dim[0],
                          .columns = oh_shape_span(&like->shape, 1, like->shape.rank),
                          .table_rows = x->shape.dim[0],
                          .segment_type = segments->dtype,
                          .index_type = indices->dtype,
                          .by_lengths = f->grouping == LENGTHS,
                          .averages = f->reducer == MEAN};
    if (oh_is_set(weights))
        OH_TRY(oh_expect_count(c, position_of(c->node, 'w'), "the weights", l->rows));
    if (!l->by_lengths)
        return oh_expect_count(c, position_of(c->node, 's'), "the segments", l->rows);
    if (c->env->runtime == OH_CAFFE2) /* the lengths' running sum */
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_count(segments) * sizeof(int32_t));
    return check_lengths(c, l->rows);
}

static int64_t segments_named(const void *ids, oh_dtype dtype, int64_t rows) {
    int64_t last = -1;
    for (int64_t row = 0; row < rows; row++) last = oh_max(last, oh_load_int(ids, dtype, row));
    return oh_size_add(last, 1);
}

static bool is_sized_by_data(const oh_call *c) {
    return forms[oh_variant(c)].grouping != LENGTHS && oh_node_int(c->node, "num_segments", -1) < 0;
}

/* Unsorted numbers may leave gaps, so --input can also give more segments than rows. */
static int64_t count_segments(oh_call *c, const segment_layout *l) {
    const oh_tensor *segments = input(c, 's');
    const oh_constant *given = c->given[0];
    if (l->by_lengths) return oh_tensor_count(segments);
    if (!is_sized_by_data(c)) return oh_node_int(c->node, "num_segments", 0);
    if (segments->known && !given) return segments_named(segments->known, segments->dtype, l->rows);
    return oh_plan_bounded(c, 0, 0, oh_max(l->rows, given ? given->shape.dim[0] : 0));
}

static oh_status reduction_plan(oh_call *c) {
    segment_layout *l = oh_plan_state(c, sizeof *l);
    OH_TRY(lay_out(c, &c->in[0], l));
    if (c->given[0] && !is_sized_by_data(c))
        return oh_plan_fail(c, "num_segments sets its size; leave out that --input");
    oh_shape shape = c->in[0].shape;
    shape.dim[0] = l->segments = count_segments(c, l);
    /* A table may be kept in half precision, but its sums are not. */
    const bool widens = c->in[0].dtype == OH_F16 && oh_is_set(input(c, 'i')) && l->by_lengths;
    oh_plan_output(c, 0, widens ? OH_F32 : c->in[0].dtype, shape);
    return OH_OK;
}

typedef struct {
    int64_t *segment_of, *sizes;
} assignment;

static assignment assign(oh_call *c, const segment_layout *l) {
    const assignment made = {oh_run_temp(c, (l->rows + 1) * sizeof(int64_t)),
                             oh_run_temp(c, (l->segments + 1) * sizeof(int64_t))};
    oh_run_zero(c, made.sizes, l->segments * sizeof(int64_t));
    OH_LAUNCH(c, assign_segments, 1, input(c, 's')->data, made.segment_of, made.sizes, *l);
    return made;
}

static void shrink_to_segments(oh_call *c, segment_layout *l) {
    const oh_tensor *ids = input(c, 's');
    void *host = oh_arena_alloc(c->arena, (size_t)oh_tensor_bytes(ids) + 1, 1);
    oh_run_copy(c, host, ids->data, oh_tensor_bytes(ids), OH_TO_HOST);
    const int64_t named = segments_named(host, ids->dtype, l->rows);
    if (named > l->segments)
        oh_run_fail(c, "its data has %" PRId64 " segments; give its output that many with --input",
                    named);
    else
        c->out[0].shape.dim[0] = l->segments = named;
}

static void reduction_run(oh_call *c) {
    segment_layout *l = c->state;
    if (is_sized_by_data(c)) shrink_to_segments(c, l);
    const assignment made = assign(c, l);
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    if (forms[oh_variant(c)].reducer == MAX)
        OH_LAUNCH_COSTLY(c, segment_maxima, l->columns, l->rows, c->in[0].data, made.segment_of,
                         c->out[0].data, *l);
    else
        OH_LAUNCH(c, add_to_segments, l->rows * l->columns, c->in[0].data, input(c, 'w')->data,
                  input(c, 'i')->data, made.segment_of, made.sizes, c->out[0].data, *l);
}

/* The gradient has a row for each row that was read, and not for each row of a table. */
static oh_status gradient_plan(oh_call *c) {
    segment_layout *l = oh_plan_state(c, sizeof *l);
    const oh_tensor *dy = input(c, 'g'), *x = input(c, 'x');
    OH_TRY(lay_out(c, dy, l));
    oh_shape shape = dy->shape;
    l->segments = shape.dim[0];
    if (l->by_lengths)
        OH_TRY(oh_expect_count(c, position_of(c->node, 's'), "the lengths", l->segments));
    if (oh_is_set(input(c, 'y')))
        OH_TRY(oh_expect_shape(c, position_of(c->node, 'y'), "the result", shape));
    shape.dim[0] = l->table_rows;
    if (oh_is_set(x)) OH_TRY(oh_expect_shape(c, position_of(c->node, 'x'), "the data", shape));
    shape.dim[0] = l->rows;
    oh_plan_output(c, 0, dy->dtype, shape);
    if (!oh_wants_output(c, 1)) return OH_OK;
    if (!oh_is_set(x) || !oh_is_set(input(c, 'w')))
        return oh_plan_fail(c, "only the WithMainInput forms give the weights' gradient");
    oh_plan_like(c, 1, position_of(c->node, 'w'));
    return OH_OK;
}

static void gradient_run(oh_call *c) {
    const segment_layout *l = c->state;
    const assignment made = assign(c, l);
    const float *dy = input(c, 'g')->data, *x = input(c, 'x')->data;
    const float *y = forms[oh_variant(c)].reducer == MAX ? input(c, 'y')->data : NULL;
    OH_LAUNCH(c, spread_from_segments, oh_tensor_count(&c->out[0]), dy, input(c, 'w')->data, x, y,
              made.segment_of, made.sizes, c->out[0].data, *l);
    OH_LAUNCH_COSTLY(c, segment_weight_gradient, oh_tensor_count(&c->out[1]), l->columns, dy, x,
                     input(c, 'i')->data, made.segment_of, c->out[1].data, *l);
}

/* --train has only dense gradients, so a table gets one of its whole size. */
static oh_status derive_reduction(oh_grad *g) {
    const form *f = &forms[g->node->op->variant];
    const bool sparse = strchr(f->inputs, 'i'), weighted = strchr(f->inputs, 'w');
    if (!weighted || f->grouping != LENGTHS || !oh_node_int(g->node, "grad_on_weights", 0))
        oh_grad_emit(g, f->gradient);
    else
        oh_grad_emit(g, sparse ? "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient("
                                 "I1 G0 I3 I0 I2) -> T0 D1"
                               : "LengthsWeightedSumWithMainInputGradient(I1 G0 I2 I0) -> D0 D1");
    if (sparse)
        oh_grad_emit(g, weighted ? "!SparseToDense(I2 T0 S0) -> D0"
                                 : "!SparseToDense(I1 T0 S0) -> D0");
    return OH_OK;
}

/* Every case has three rows, of which two form a segment. */
#define DATA "3x2 = 1 2 3 4 5 6"
#define WEIGHTS "3 = 2 -1 3"
#define INDICES "3:int64 = 2 0 2"
#define XS_CASE DATA
#define XWS_CASE DATA, WEIGHTS
#define XIS_CASE DATA, INDICES
#define XWIS_CASE DATA, WEIGHTS, INDICES
#define LENGTHS_CASE "2:int32 = 2 1"
#define SORTED_CASE "3:int32 = 0 0 1"
#define UNSORTED_CASE "3:int32 = 1 0 1"

#define LENGTHS_DOC "each run of rows that a length gives."
#define SORTED_DOC "each run of rows with one segment number."
#define UNSORTED_DOC "the rows of each segment number."
#define SUM_DOC "The sum of "
#define MEAN_DOC "The mean of "
#define MAX_DOC "The maximum of "

#define COUNT_OF(letters) ((int)sizeof(letters) - 1)
#define LAST_BIT(given) (1u << (COUNT_OF(given##_LETTERS) - 1))
#define XS_INDEX_BIT 0
#define XWS_INDEX_BIT 0
#define XIS_INDEX_BIT (1u << 1)
#define XWIS_INDEX_BIT (1u << 2)
#define ARGUMENTS "num_segments grad_on_weights"

#define REDUCTION(id, type, by, how, given, result, recipe)                                        \
    static const oh_case id##_cases[] = {{"three rows", "grad_on_weights=1",                       \
                                          .in = {given##_CASE, by##_CASE},                         \
                                          .out = {"2x2 = " result}}};                              \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = how##_DOC by##_DOC,                                                                 \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(COUNT_OF(given##_LETTERS), COUNT_OF(given##_LETTERS)),                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = ARGUMENTS,                                                                         \
        .flags = OH_OP_FLOAT32 | ((by) == LENGTHS ? 0 : OH_OP_SIZED_BY_DATA),                      \
        .length_inputs = (by) == LENGTHS ? LAST_BIT(given) : 0,                                    \
        .index_inputs = given##_INDEX_BIT | ((by) == LENGTHS ? 0 : LAST_BIT(given)),               \
        .variant = FORM_##id,                                                                      \
        .plan = reduction_plan,                                                                    \
        .run = reduction_run,                                                                      \
        .derive = derive_reduction,                                                                \
        OH_CASES(id##_cases)};
#define GRADIENT(id, type, by, how, letters)                                                       \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = "Gives each row its share of its segment's gradient.",        \
                              .dialects = OH_IN_CAFFE2,                                            \
                              OH_INPUTS(COUNT_OF(letters), COUNT_OF(letters)),                     \
                              OH_OUTPUTS(1, 2),                                                    \
                              .args = ARGUMENTS,                                                   \
                              .flags = OH_OP_FLOAT32,                                              \
                              .variant = FORM_##id,                                                \
                              .plan = gradient_plan,                                               \
                              .run = gradient_run};
#include "ops/sparse/segments.inc"
