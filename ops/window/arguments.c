#include "ops/window/arguments.h"

#include "harness/op/plan.h"

/* Caffe2's legacy_pad. */
enum { LEGACY_NONE, LEGACY_VALID, LEGACY_SAME, LEGACY_CAFFE };

typedef enum { KERNEL, STRIDE, DILATION, PAD, ADJ, SETTINGS } setting;

static const struct {
    const char *stem;
    size_t length;
    int64_t least, fallback;
} settings[SETTINGS] = {
    [KERNEL] = {"kernel", 6, 1, 0},     [STRIDE] = {"stride", 6, 1, 1},
    [DILATION] = {"dilation", 8, 1, 1}, [PAD] = {"pad", 3, 0, 0},
    [ADJ] = {"adj", 3, 0, 0},
};

/* The ways to spell one setting: `pads`, `pad`, or `pad_t pad_l pad_b pad_r`. */
typedef struct {
    const oh_arg *list, *scalar, *side[4];
} spellings;

static void note_spelling(spellings *found, const oh_arg *arg, const char *suffix) {
    if (!suffix[0]) {
        found->scalar = arg;
    } else if (oh_equal(suffix, "s") || oh_equal(suffix, "_shape")) {
        found->list = arg;
    } else if (suffix[0] == '_' && suffix[1] && !suffix[2]) {
        static const char sides[] = "tlbrhw";
        const char *side = strchr(sides, suffix[1]);
        if (side) found->side[(side - sides) % 4] = arg;
    }
}

/* One pass over the arguments, because looking up all 24 names would dominate a search. */
static void find_spellings(const oh_node *node, spellings found[SETTINGS]) {
    memset(found, 0, SETTINGS * sizeof *found);
    for (const oh_arg *arg = node->args; arg != NULL && arg < node->args + node->arg_count; arg++) {
        for (int s = 0; s < SETTINGS; s++)
            if (arg->name[0] == settings[s].stem[0] &&
                strncmp(arg->name, settings[s].stem, settings[s].length) == 0)
                note_spelling(&found[s], arg, arg->name + settings[s].length);
        if (oh_equal(arg->name, "output_padding")) found[ADJ].list = arg;
    }
}

static oh_status take_value(oh_call *c, const oh_arg *arg, int64_t given, int64_t least,
                            int64_t *value) {
    *value = given;
    if (given >= least && given <= INT32_MAX) return OH_OK;
    return oh_plan_fail(c, "%s must be from %" PRId64 " to %d, but is %" PRId64, arg->name, least,
                        INT32_MAX, given);
}

static oh_status take_scalar(oh_call *c, const oh_arg *arg, int64_t least, int64_t *value) {
    if (arg->type == OH_ARG_INT) return take_value(c, arg, arg->i, least, value);
    return oh_plan_fail(c, "%s must be one integer", arg->name);
}

/* Fills one value for each axis; for pads, the starts and then the ends. As in Caffe2, the names
 * for single sides count only if all of them are there. */
static oh_status read_setting(oh_call *c, const spellings *found, setting which, int rank,
                              int64_t values[2 * OH_WINDOW_AXES]) {
    const spellings *s = &found[which];
    const int count = which == PAD ? 2 * rank : rank;
    const int64_t least = settings[which].least;
    if (s->list && s->list->type != OH_ARG_INTS)
        return oh_plan_fail(c, "%s must be a list of integers", s->list->name);
    const bool listed = s->list && s->list->count > 0;
    if (listed && s->list->count != count)
        return oh_plan_fail(c, "%s has %d values, but a %d-D window needs %d", s->list->name,
                            s->list->count, rank, count);
    const bool sided = s->side[0] && s->side[1] && (which != PAD || (s->side[2] && s->side[3]));
    if (sided && rank != 2)
        return oh_plan_fail(c, "%s is for 2-D windows, but this one is %d-D", s->side[0]->name,
                            rank);
    for (int i = 0; i < count; i++) {
        values[i] = settings[which].fallback;
        if (listed)
            OH_TRY(take_value(c, s->list, s->list->ints[i], least, &values[i]));
        else if (s->scalar || sided)
            OH_TRY(take_scalar(c, s->scalar ? s->scalar : s->side[i], least, &values[i]));
    }
    return OH_OK;
}

static oh_status read_padding(oh_call *c, oh_padding *rule) {
    if (oh_is_onnx(c)) {
        static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
        const char *name = oh_node_string(c->node, "auto_pad", "");
        for (*rule = PAD_GIVEN; *rule <= PAD_SAME_LOWER; (*rule)++)
            if (!*name || oh_equal(name, names[*rule])) return OH_OK;
        return oh_plan_fail(
            c, "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, but is '%s'", name);
    }
    const int64_t legacy = oh_node_int(c->node, "legacy_pad", LEGACY_NONE);
    switch (legacy) {
    case LEGACY_NONE: *rule = PAD_GIVEN; return OH_OK;
    case LEGACY_VALID: *rule = PAD_NONE; return OH_OK;
    case LEGACY_SAME: *rule = PAD_SAME_UPPER; return OH_OK;
    case LEGACY_CAFFE: *rule = PAD_CAFFE; return OH_OK;
    default: return oh_plan_fail(c, "legacy_pad must be from 0 to 3, but is %" PRId64, legacy);
    }
}

oh_status oh_window_read_arguments(oh_call *c, bool global, oh_window *window,
                                   oh_window_extras *extra) {
    spellings found[SETTINGS];
    find_spellings(c->node, found);
    if (global) found[KERNEL] = (spellings){0};
    int64_t values[SETTINGS][2 * OH_WINDOW_AXES] = {0};
    for (int s = 0; s < SETTINGS; s++) OH_TRY(read_setting(c, found, s, window->rank, values[s]));
    memcpy(extra->adj, values[ADJ], sizeof extra->adj);
    OH_TRY(read_padding(c, &extra->rule));
    for (int i = 0; i < window->rank; i++) {
        oh_window_axis *axis = &oh_real_axes(window)[i];
        axis->kernel = values[KERNEL][i];
        axis->stride = values[STRIDE][i];
        axis->dilation = values[DILATION][i];
        axis->pad = values[PAD][i];
        axis->pad_end = values[PAD][window->rank + i];
        const bool padded = axis->pad || axis->pad_end;
        if (padded && extra->rule != PAD_GIVEN && extra->rule != PAD_CAFFE)
            return oh_plan_fail(c, "pads cannot be given together with %s",
                                oh_is_onnx(c) ? "auto_pad" : "legacy_pad 1 or 2");
        if (global && (padded || axis->stride != 1 || axis->dilation != 1))
            return oh_plan_fail(c, "global_pooling allows no pad, stride or dilation");
    }
    return OH_OK;
}
