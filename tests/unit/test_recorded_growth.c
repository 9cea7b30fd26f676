/* Small training and inference loops, built by hand; each expected figure follows from the sizes.
 */
#include "harness/recording/findings.h"
#include "harness/recording/replay.h"
#include "tests/unit/recorded.h"
#include "tests/unit/unit.h"

#define WEIGHTS (100 * OH_MIB)
#define HIDDEN (40 * OH_MIB)
#define OUTPUT (10 * OH_MIB)
enum { STEPS = 8 };

typedef struct {
    oh_recording recording;
    oh_trace trace;
} run;

static int start(void **state) {
    run *r = *state = test_calloc(1, sizeof *r);
    r->recording.ended = OH_ENDED_SETTLED;
    take(&r->recording, (oh_origin){.type = "to"}, OH_KIND_PARAMETER, WEIGHTS);
    return 0;
}

static int finish(void **state) {
    run *r = *state;
    oh_trace_free(&r->trace);
    oh_recording_free(&r->recording);
    test_free(r);
    return 0;
}

static const oh_trace *replay(run *r, int64_t room) {
    oh_error err;
    oh_trace_free(&r->trace);
    const oh_replay options = {.context = 300 * OH_MIB, .room = room, .details = true};
    assert_int_equal(oh_recording_trace(&r->recording, &options, &r->trace, &err), OH_OK);
    return &r->trace;
}

/* Gives the output. Its peak is HIDDEN + OUTPUT above where it starts. */
static int forward(run *r, int64_t scale, unsigned flags) {
    const int hidden =
        take(&r->recording, at_line(10, "addmm", "fc1", flags), OH_KIND_ACTIVATION, scale * HIDDEN);
    const int output =
        take(&r->recording, at_line(11, "addmm", "fc2", flags), OH_KIND_ACTIVATION, scale * OUTPUT);
    drop(&r->recording, hidden);
    return output;
}

static void end_turn(run *r, oh_mark_cause cause, int loop) {
    oh_recording_mark(&r->recording, &(oh_mark){.cause = cause, .loop = loop});
}

static void cut(run *r, int64_t skipped) {
    oh_mark *last = &r->recording.marks.items[r->recording.marks.count - 1];
    last->cut = true;
    last->skipped = skipped;
}

/* Each output lives for `history` further steps. */
static void train(run *r, int steps, int history) {
    int outputs[64];
    for (int step = 0; step < steps; step++) {
        outputs[step] = forward(r, 1, OH_ORIGIN_GRAD);
        if (step >= history) drop(&r->recording, outputs[step - history]);
        end_turn(r, OH_MARK_OPTIMIZER, 0);
    }
}

static void a_clean_loop_has_no_leak(void **state) {
    train(*state, STEPS, 0);
    const oh_trace *trace = replay(*state, OH_GIB);
    assert_int_equal(trace->growth.trend, OH_STEADY);
    assert_false(trace->failure.happened);
    assert_int_equal(oh_trace_peak(trace)->device, WEIGHTS + HIDDEN + OUTPUT + 300 * OH_MIB);
    assert_int_equal(trace->holders.items[1].site.line, 10);
    assert_int_equal(trace->holders.items[1].bytes, HIDDEN);
    assert_int_equal(trace->iterations.count, STEPS);
}

static void a_history_of_fixed_length_is_warm_up(void **state) {
    train(*state, STEPS, 5);
    const oh_trace *trace = replay(*state, OH_GIB);
    assert_int_equal(trace->growth.trend, OH_WARM_UP);
    assert_int_equal(trace->growth.level_from, 5);
    assert_int_equal(trace->growth.late.bytes[OH_KIND_ACTIVATION], 5 * OUTPUT);
}

static void a_kept_output_fills_the_card(void **state) {
    train(*state, STEPS, STEPS);
    const oh_trace *trace = replay(*state, 1005 * OH_MIB);
    assert_int_equal(trace->growth.trend, OH_LEAK);
    assert_int_equal(trace->findings->rising->rise.cause, OH_RISE_GRAPH);
    assert_int_equal(trace->growth.bytes, OUTPUT);
    assert_int_equal(trace->growth.holder.line, 11);
    /* Step n needs 150 + 10 n MiB. */
    assert_int_equal(trace->growth.full_iteration, 86);
    assert_true(trace->failure.happened && trace->failure.extrapolated);
    assert_int_equal(trace->failure.holders.items[0].bytes, 87 * OUTPUT);
}

static void a_leak_in_a_run_that_ended_is_a_warning(void **state) {
    run *r = *state;
    train(r, STEPS, STEPS);
    r->recording.ended = OH_ENDED_FINISHED;
    const oh_trace *trace = replay(r, 1005 * OH_MIB);
    assert_int_equal(trace->growth.full_iteration, 86);
    assert_false(trace->failure.happened);
    assert_int_equal(trace->warnings.lines.count, 1);
}

static void kept_numbers_do_not_fill_a_card(void **state) {
    run *r = *state;
    for (int step = 0; step < STEPS; step++) {
        drop(&r->recording, forward(r, 1, OH_ORIGIN_GRAD));
        take(&r->recording, at_line(12, "mean", NULL, 0), OH_KIND_ACTIVATION, 4);
        end_turn(r, OH_MARK_OPTIMIZER, 0);
    }
    const oh_trace *trace = replay(r, 8 * OH_GIB);
    assert_int_equal(trace->growth.bytes, 4);
    assert_int_equal(trace->growth.allocated_bytes, 512);
    assert_false(trace->failure.happened);
}

static void a_leak_every_few_steps_is_found(void **state) {
    run *r = *state;
    for (int step = 0; step < 18; step++) {
        const int output = forward(r, 1, OH_ORIGIN_GRAD);
        if (step % 5) drop(&r->recording, output);
        end_turn(r, OH_MARK_OPTIMIZER, 0);
    }
    assert_int_equal(replay(r, 0)->growth.bytes, OUTPUT / 5);
}

static void a_list_that_is_emptied_is_no_leak(void **state) {
    run *r = *state;
    int kept[6];
    for (int step = 0; step < 17; step++) {
        kept[step % 6] = forward(r, 1, OH_ORIGIN_GRAD);
        for (int i = 0; i < 6 && step % 6 == 5; i++) drop(&r->recording, kept[i]);
        end_turn(r, OH_MARK_OPTIMIZER, 0);
    }
    assert_int_not_equal(replay(r, 0)->growth.trend, OH_LEAK);
}

static void a_leak_is_found_over_short_epochs(void **state) {
    run *r = *state;
    for (int step = 0; step < STEPS; step++) {
        forward(r, 1, OH_ORIGIN_ON_CTX);
        end_turn(r, OH_MARK_OPTIMIZER, step / 2);
    }
    const oh_trace *trace = replay(r, 1005 * OH_MIB);
    assert_int_equal(trace->findings->rising->rise.cause, OH_RISE_CTX);
    assert_int_equal(trace->growth.full_iteration, 86);
}

static void evaluation_is_carried_on_to_the_end_of_its_pass(void **state) {
    run *r = *state;
    train(r, STEPS, 0);
    for (int batch = 0; batch < 5; batch++) {
        forward(r, 1, OH_ORIGIN_GRAD);
        end_turn(r, OH_MARK_BATCH, 1);
    }
    cut(r, 45);
    const oh_trace *trace = replay(r, OH_GIB);
    assert_int_equal(trace->findings->rising->rise.cause, OH_RISE_NO_GRAD);
    assert_int_equal(oh_trace_peak(trace)->allocated, WEIGHTS + HIDDEN + 50 * OUTPUT);
    assert_int_equal(trace->holders.items[0].bytes, 50 * OUTPUT);
    assert_false(trace->failure.happened);
    trace = replay(r, 405 * OH_MIB);
    assert_true(trace->failure.extrapolated);
    assert_int_equal(trace->failure.iteration, 26);
}

static void larger_inputs_are_no_leak(void **state) {
    run *r = *state;
    int output = OH_NO_INDEX;
    for (int step = 0; step < STEPS; step++) {
        const int previous = output;
        output = forward(r, step + 1, OH_ORIGIN_GRAD);
        drop(&r->recording, previous);
        end_turn(r, OH_MARK_OPTIMIZER, 0);
    }
    const oh_trace *trace = replay(r, OH_GIB);
    assert_int_equal(trace->growth.trend, OH_FOLLOWS_INPUT);
    assert_false(trace->failure.happened);
}

static void concatenate(run *r, const char *module, oh_mark_cause cause) {
    int whole = OH_NO_INDEX;
    for (int step = 0; step < STEPS; step++) {
        const int output = forward(r, 1, 0), shorter = whole;
        whole = take(&r->recording, at_line(20, "cat", module, 0), OH_KIND_ACTIVATION,
                     (step + 1) * OUTPUT);
        drop(&r->recording, shorter);
        drop(&r->recording, output);
        end_turn(r, cause, 0);
    }
}

static void a_growing_cache_is_no_leak(void **state) {
    concatenate(*state, "attention", OH_MARK_FORWARD);
    const oh_trace *trace = replay(*state, OH_GIB);
    assert_int_equal(trace->growth.trend, OH_FOLLOWS_INPUT);
    assert_int_equal(trace->findings->rising->rise.cause, OH_RISE_CACHE);
    assert_int_equal(trace->growth.bytes, OUTPUT);
    assert_false(trace->failure.happened);
}

static void gathered_outputs_exist_twice_at_the_end(void **state) {
    concatenate(*state, NULL, OH_MARK_BATCH);
    cut(*state, 100 - STEPS);
    const oh_trace *trace = replay(*state, 0);
    assert_int_equal(trace->findings->rising->rise.cause, OH_RISE_GATHERED);
    assert_int_equal(oh_trace_peak(trace)->allocated, WEIGHTS + (1 + 99 + 100) * OUTPUT);
}

static void only_a_refusal_that_is_not_survived_is_the_failure(void **state) {
    run *r = *state;
    const oh_origin origin = at_line(30, "conv2d", "head", 0);
    const oh_allocation request = {.bytes = OH_GIB,
                                   .origin = oh_recording_origin(&r->recording, &origin),
                                   .form = OH_NO_INDEX};
    oh_recording_refuse(&r->recording, &request)->survived = true;
    train(r, 2, 0);
    assert_false(replay(r, 0)->failure.happened);
    forward(r, 1, 0);
    oh_recording_refuse(&r->recording, &request);
    const oh_trace *trace = replay(r, 0);
    assert_int_equal(trace->failure.iteration, 2);
    assert_int_equal(trace->failure.usage.tensor, WEIGHTS + OUTPUT);
    assert_int_equal(trace->rows.count, 3);
    assert_string_equal(trace->rows.items[trace->failure.op].site.type, "conv2d");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_clean_loop_has_no_leak),
        TEST(a_history_of_fixed_length_is_warm_up),
        TEST(a_kept_output_fills_the_card),
        TEST(a_leak_in_a_run_that_ended_is_a_warning),
        TEST(kept_numbers_do_not_fill_a_card),
        TEST(a_leak_every_few_steps_is_found),
        TEST(a_list_that_is_emptied_is_no_leak),
        TEST(a_leak_is_found_over_short_epochs),
        TEST(evaluation_is_carried_on_to_the_end_of_its_pass),
        TEST(larger_inputs_are_no_leak),
        TEST(a_growing_cache_is_no_leak),
        TEST(gathered_outputs_exist_twice_at_the_end),
        TEST(only_a_refusal_that_is_not_survived_is_the_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
