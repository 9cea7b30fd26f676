/* The searches, on a source that is no graph: its need is a formula. */
#include "harness/base/bisect.h"
#include "harness/search/answer.h"
#include "harness/search/fit.h"
#include "tests/unit/unit.h"

enum { FIXED_MIB = 100, SAMPLE_MIB = 30, CARD_MIB = 1000 };

typedef struct {
    oh_source source;
    int64_t unlucky_batch; /* fails although larger ones fit, as through fragmentation */
} formula;

static oh_status run(oh_source *source, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err) {
    (void)target, (void)err;
    const int64_t batch = settings->batch ? settings->batch : source->batch;
    const double area = settings->scale_high * settings->scale_high;
    const int64_t bytes =
        FIXED_MIB * OH_MIB + llround((double)(batch * SAMPLE_MIB * OH_MIB) * area);
    const bool unlucky =
        batch == ((formula *)source)->unlucky_batch && settings->limit != OH_NO_LIMIT;
    *trace = (oh_trace){.gpu_count = 1};
    trace->gpus[0].peak =
        (oh_usage){.live = bytes, .tensor = bytes, .driver = bytes, .device = bytes};
    trace->failure.happened = bytes > settings->limit || unlucky;
    trace->failure.asker.site.type = oh_arena_string(&trace->arena, "Formula");
    return OH_OK;
}

static const oh_source_type formula_type = {.run = run};
static const oh_target card = {
    .limited = true, .capacity = CARD_MIB * OH_MIB, .context_is_given = true};

static formula new_formula(int64_t batch) {
    static const oh_request no_options;
    return (formula){{.type = &formula_type,
                      .request = &no_options,
                      .settings = oh_default_settings(),
                      .batch = batch,
                      .has_batch = true,
                      .has_images = true}};
}

static oh_verdict verdict_at(int64_t batch) {
    formula f = new_formula(batch);
    oh_answer answer;
    oh_error err;
    assert_int_equal(oh_answer_find(&answer, &f.source, &card, &err), OH_OK);
    const oh_verdict verdict = answer.verdict;
    assert_int_equal(oh_trace_peak(answer.need)->device, (FIXED_MIB + batch * SAMPLE_MIB) * OH_MIB);
    oh_answer_free(&answer);
    oh_arena_free(&f.source.arena);
    return verdict;
}

static void the_last_tenth_of_a_card_is_tight(void **state) {
    (void)state;
    assert_int_equal(verdict_at(26), OH_FITS);  /* 880 MiB */
    assert_int_equal(verdict_at(27), OH_TIGHT); /* 910 */
    assert_int_equal(verdict_at(30), OH_TIGHT); /* 1,000 */
    assert_int_equal(verdict_at(31), OH_OOM);
}

static void fit_finds_both_boundaries(void **state) {
    (void)state;
    formula f = new_formula(10);
    oh_fit fit;
    oh_error err;
    assert_int_equal(oh_fit_find(&fit, &f.source, &card, NULL, &err), OH_OK);
    assert_int_equal(fit.batch.largest, 30);
    assert_int_equal(fit.scale.largest, 173); /* the square root of 3 */
    assert_string_equal(fit.batch.beyond.failure.asker.site.type, "Formula");
    oh_fit_free(&fit);
    oh_arena_free(&f.source.arena);
}

static void a_boundary_is_below_a_value_that_fails_just_under_it(void **state) {
    (void)state;
    formula f = new_formula(1);
    f.unlucky_batch = 27;
    f.source.settings.pool = OH_POOL_C10;
    const oh_settings settings = oh_target_settings(&card, &f.source.settings);
    oh_boundary boundary = {.axis = OH_OVER_BATCH, .most = 1000};
    oh_error err;
    assert_int_equal(oh_find_boundary(&f.source, &card, &settings, &boundary, &err), OH_OK);
    assert_int_equal(boundary.largest, 26);
    assert_int_equal(boundary.beyond.verdict, OH_OOM);
    oh_arena_free(&f.source.arena);
}

static oh_status is_at_most(void *context, int64_t value, bool *holds) {
    assert_in_range(value, 1, 99);
    *holds = value <= *(const int64_t *)context;
    return OH_OK;
}

static int64_t wild_guess(void *context, int64_t low, int64_t high) {
    (void)context;
    return (low + high) % 2 ? INT64_MIN : INT64_MAX;
}

static void bisection_ends_at_the_boundary_whatever_is_guessed(void **state) {
    (void)state;
    for (int64_t last = 0; last < 100; last++) {
        oh_bisection range = {.high = 100,
                              .test = is_at_most,
                              .guess = last % 2 ? wild_guess : NULL,
                              .context = &last};
        assert_int_equal(oh_bisect(&range), OH_OK);
        assert_int_equal(range.low, last);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_tenth_of_a_card_is_tight),
        cmocka_unit_test(fit_finds_both_boundaries),
        cmocka_unit_test(a_boundary_is_below_a_value_that_fails_just_under_it),
        cmocka_unit_test(bisection_ends_at_the_boundary_whatever_is_guessed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
