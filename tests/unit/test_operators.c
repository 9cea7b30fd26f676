/* Each operator's own cases, on the CPU. */
#include <stdlib.h>

#include "harness/check/check.h"
#include "nets/frontends.h"
#include "ops/ops.h"
#include "tests/unit/unit.h"

enum { SEEDS = 3 };

typedef struct {
    const oh_registry *registry;
    const oh_op *op;
    const oh_case *spec;
} trial;

static void passes_its_checks(void **state) {
    const trial *t = *state;
    for (int seed = 0; seed < SEEDS; seed++) {
        oh_error err;
        if (oh_test_case(t->registry, t->op, t->spec, NULL, (uint64_t)seed, &err) != OH_OK)
            fail_msg("%s\n  ophunt test --op %s --seed %d", err.text, t->op->name, seed);
    }
}

static oh_status refuse_to_derive(oh_grad *grad) {
    (void)grad;
    return OH_INVALID;
}

static void a_gradient_that_cannot_be_derived_fails_the_check(void **state) {
    oh_op broken = *oh_registry_find(*state, "Relu", OH_CAFFE2_OPSET);
    broken.derive = refuse_to_derive;
    oh_registry registry = {0};
    oh_ops_register(&registry);
    oh_registry_add(&registry, &broken);
    const oh_case spec = {.name = "any", .in = {"2x3"}, .out = {"2x3"}};
    oh_error err = {0};
    assert_int_equal(oh_test_case(&registry, &broken, &spec, NULL, 0, &err), OH_INVALID);
    assert_non_null(strstr(err.text, "while deriving"));
    oh_registry_free(&registry);
}

int main(void) {
    oh_context context = {0};
    oh_ops_register(&context.registry);
    oh_frontends_register(&context);
    oh_arena arena = {0};
    OH_VECTOR(struct CMUnitTest) tests = {0};
    *OH_PUSH(tests) = (struct CMUnitTest)cmocka_unit_test_prestate(
        a_gradient_that_cannot_be_derived_fails_the_check, &context.registry);
    for (int i = 0; i < context.registry.ops.count; i++) {
        const oh_op *op = context.registry.ops.items[i];
        for (int j = 0; j < op->case_count; j++) {
            const oh_case *spec = &op->cases[j];
            trial *t = oh_arena_alloc(&arena, 1, sizeof *t);
            *t = (trial){.registry = &context.registry, .op = op, .spec = spec};
            *OH_PUSH(tests) =
                (struct CMUnitTest){.name = oh_arena_printf(&arena, "%s, %s", op->name, spec->name),
                                    .test_func = passes_its_checks,
                                    .initial_state = t};
        }
    }
    /* The macro of this name takes only an array whose size is known when it is compiled. */
    const int failed =
        _cmocka_run_group_tests("operators", tests.items, (size_t)tests.count, NULL, NULL);
    free(tests.items);
    oh_arena_free(&arena);
    oh_context_free(&context);
    return failed != 0;
}
