#include <stdlib.h>

#include "harness/device/devices.h"
#include "harness/memory/ledger.h"
#include "tests/unit/unit.h"

static oh_ledger new_ledger(int64_t limit) {
    return (oh_ledger){.pool = {.kind = OH_POOL_NONE, .driver = {oh_sim_device(), limit}},
                       .context = 100 * OH_MIB,
                       .remembers_top = true};
}

static oh_storage *take(oh_ledger *ledger, int64_t mib, oh_kind kind, int blob) {
    oh_storage *storage = NULL;
    oh_error err;
    const oh_owner owner = {.kind = kind, .blob = blob};
    assert_int_equal(oh_ledger_take(ledger, mib * OH_MIB, owner, &storage, &err), OH_OK);
    return storage;
}

static void figures_nest(void **state) {
    (void)state;
    oh_ledger ledger = new_ledger(OH_NO_LIMIT);
    take(&ledger, 3, OH_KIND_ACTIVATION, 0);
    take(&ledger, 5, OH_KIND_WORKSPACE, 1);
    const oh_usage usage = oh_ledger_usage(&ledger);
    assert_int_equal(usage.live, 3 * OH_MIB);
    assert_int_equal(usage.tensor, 8 * OH_MIB);
    assert_int_equal(usage.driver, (4 + 6) * OH_MIB); /* whole pages of 2 MiB */
    assert_int_equal(usage.device, 110 * OH_MIB);
    oh_ledger_close(&ledger);
}

static void a_shared_storage_goes_with_its_last_reference(void **state) {
    (void)state;
    oh_ledger ledger = new_ledger(OH_NO_LIMIT);
    oh_storage *first = take(&ledger, 2, OH_KIND_ACTIVATION, 0), *second = oh_storage_share(first);
    oh_storage_release(&first);
    assert_null(first);
    assert_int_equal(ledger.tensor_bytes, 2 * OH_MIB);
    oh_storage_release(&second);
    assert_int_equal(ledger.tensor_bytes, 0);
    assert_int_equal(ledger.peak.tensor, 2 * OH_MIB);
    oh_ledger_close(&ledger);
}

static void a_refusal_changes_nothing(void **state) {
    (void)state;
    oh_ledger ledger = new_ledger(10 * OH_MIB);
    take(&ledger, 8, OH_KIND_PARAMETER, 0);
    oh_storage *storage = NULL;
    oh_error err;
    assert_int_equal(oh_ledger_take(&ledger, 3 * OH_MIB, (oh_owner){0}, &storage, &err),
                     OH_DEVICE_OOM);
    assert_int_equal(oh_ledger_usage(&ledger).driver, 8 * OH_MIB);
    assert_int_equal(ledger.peak.tensor, 8 * OH_MIB);
    take(&ledger, 2, OH_KIND_PARAMETER, 1);
    oh_ledger_close(&ledger);
}

static void the_holders_of_the_peak_are_known_after_they_have_gone(void **state) {
    (void)state;
    oh_ledger ledger = new_ledger(OH_NO_LIMIT);
    oh_storage *before = take(&ledger, 4, OH_KIND_ACTIVATION, 0);
    take(&ledger, 2, OH_KIND_PARAMETER, 1);
    oh_storage_release(&before);
    oh_storage *at = take(&ledger, 8, OH_KIND_GRADIENT, 2);
    oh_storage_release(&at);
    oh_ledger_restart_peak(&ledger);
    oh_storage *after = take(&ledger, 6, OH_KIND_ACTIVATION, 3);
    oh_storage_release(&after);
    take(&ledger, 1, OH_KIND_ACTIVATION, 4);

    const oh_holdings top = oh_ledger_holdings_at_top(&ledger);
    int64_t mib_by_blob[5] = {0};
    for (int i = 0; i < top.count; i++)
        mib_by_blob[top.items[i].owner.blob] += top.items[i].bytes / OH_MIB;
    assert_memory_equal(mib_by_blob, ((int64_t[]){0, 2, 8, 0, 0}), sizeof mib_by_blob);
    assert_int_equal(ledger.peak.tensor, 8 * OH_MIB); /* since the restart */
    free(top.items);
    oh_ledger_close(&ledger);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_nest),
        cmocka_unit_test(a_shared_storage_goes_with_its_last_reference),
        cmocka_unit_test(a_refusal_changes_nothing),
        cmocka_unit_test(the_holders_of_the_peak_are_known_after_they_have_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
