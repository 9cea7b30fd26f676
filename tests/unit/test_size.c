#include <math.h>

#include "harness/base/size.h"
#include "tests/unit/unit.h"

static void overflow_sticks(void **state) {
    (void)state;
    const int64_t huge = oh_size_mul(INT64_C(1) << 32, INT64_C(1) << 31);
    assert_int_equal(huge, OH_SIZE_OVERFLOW);
    assert_int_equal(oh_size_add(huge, 1), OH_SIZE_OVERFLOW);
    assert_int_equal(oh_round_up(huge, 512), OH_SIZE_OVERFLOW);
    assert_int_equal(oh_size_from_double(NAN), OH_SIZE_OVERFLOW);
    assert_int_equal(oh_size_mul(65536, 65536), 4294967296);
}

static void sizes_are_read_in_powers_of_1024(void **state) {
    (void)state;
    int64_t bytes;
    oh_error err;
    assert_int_equal(oh_size_parse("1.5 GB", &bytes, &err), OH_OK);
    assert_int_equal(bytes, 1610612736);
    static const char *const wrong[] = {"", "GB", "-1G", "11 apples", "1e30G", "nan", "1,5G"};
    for (int i = 0; i < OH_COUNT(wrong); i++)
        assert_int_equal(oh_size_parse(wrong[i], &bytes, &err), OH_INVALID);
}

static void sizes_are_shown_as_nvidia_smi_counts(void **state) {
    (void)state;
    assert_string_equal(oh_size_text(13926400).text, "13.3 MiB");
    assert_string_equal(oh_size_text(1023).text, "1023 B");
    assert_string_equal(oh_grouped_text(-1234567).text, "-1,234,567");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overflow_sticks),
        cmocka_unit_test(sizes_are_read_in_powers_of_1024),
        cmocka_unit_test(sizes_are_shown_as_nvidia_smi_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
