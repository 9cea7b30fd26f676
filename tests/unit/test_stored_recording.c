#include <stdlib.h>

#include "harness/recording/granted.h"
#include "harness/recording/private.h"
#include "harness/recording/stored.h"
#include "tests/unit/recorded.h"
#include "tests/unit/unit.h"

static void build(oh_recording *r) {
    *r = (oh_recording){.torch = "2.11.0", .ended = OH_ENDED_OOM, .steps = 12, .device_count = 1};
    r->devices[0] = (oh_recorded_device){.name = "RTX 4090", .context = 400 * OH_MIB};
    take(r, (oh_origin){.type = "to", .file = "/home/alice/net.py"}, OH_KIND_PARAMETER, 4000);
    r->prelude = r->events.count;
    const int output = take(r, at_line(7, "addmm", "fc", OH_ORIGIN_ON_CTX), OH_KIND_ACTIVATION, 24);
    r->allocations.items[output].form = oh_recording_form(r, &(oh_form){"float32", OH_SHAPE(2, 3)});
    oh_recording_event(r, OH_EVENT_FREE_LATER, output);
    oh_recording_event(r, OH_EVENT_REUSABLE, output);
    oh_recording_mark(r, &(oh_mark){.cause = OH_MARK_OPTIMIZER});
    oh_recording_mark(r, &(oh_mark){.leapt = 10, .loop = 1});
    oh_recording_mark(r, &(oh_mark){.cause = OH_MARK_BATCH, .loop = 1, .cut = true, .skipped = 90});
    oh_recording_refuse(r, &(oh_allocation){.bytes = OH_GIB, .form = OH_NO_INDEX});
    oh_notes_add(&r->warnings, "It read '/home/alice/data/x.npy' and/or 1 / 2 of it.");
}

static oh_status read_bytes(const void *bytes, size_t length, oh_recording *r, oh_error *err) {
    oh_file file = oh_file_from_bytes(bytes, length);
    const oh_status status = oh_recording_read(&file, r, err);
    oh_file_close(&file);
    return status;
}

static void what_is_written_is_read_back_without_folders(void **state) {
    (void)state;
    oh_recording written, read;
    oh_text bytes = {0};
    oh_error err;
    build(&written);
    oh_recording_write(&written, &bytes);
    assert_null(memmem(bytes.bytes, bytes.length, "alice", 5));
    assert_int_equal(read_bytes(bytes.bytes, bytes.length, &read, &err), OH_OK);

    assert_int_equal(read.events.count, written.events.count);
    for (int i = 0; i < read.events.count; i++)
        assert_int_equal(read.events.items[i].type, written.events.items[i].type);
    assert_int_equal(read.prelude, 2);
    const oh_allocation *output = &read.allocations.items[1];
    assert_int_equal(output->granted, 512);
    assert_string_equal(oh_shape_text(&read.forms.items[output->form].shape).text, "2x3");
    assert_string_equal(read.origins.items[output->origin].module, "fc");
    assert_int_equal(read.origins.items[output->origin].flags, OH_ORIGIN_ON_CTX);
    assert_string_equal(read.origins.items[read.allocations.items[0].origin].file, "net.py");
    assert_int_equal(read.marks.items[1].leapt, 10);
    assert_int_equal(read.marks.items[2].skipped, 90);
    assert_int_equal(read.allocations.items[oh_recording_fatal(&read)->allocation].bytes, OH_GIB);
    assert_int_equal(read.devices[0].context, 400 * OH_MIB);
    assert_string_equal(read.warnings.lines.items[0], "It read 'x.npy' and/or 1 / 2 of it.");
    oh_text_free(&bytes);
    oh_recording_free(&written);
    oh_recording_free(&read);
}

static void a_block_that_is_freed_twice_is_refused(void **state) {
    (void)state;
    oh_recording written, read;
    oh_text bytes = {0};
    oh_error err;
    build(&written);
    oh_recording_event(&written, OH_EVENT_FREE, 1);
    oh_recording_write(&written, &bytes);
    assert_int_equal(read_bytes(bytes.bytes, bytes.length, &read, &err), OH_INVALID);
    assert_non_null(strstr(err.text, "freed that is not allocated"));
    oh_text_free(&bytes);
    oh_recording_free(&written);
    oh_recording_free(&read);
}

static void any_changed_byte_is_refused_or_leaves_sound_indices(void **state) {
    (void)state;
    oh_recording written, read;
    oh_text bytes = {0};
    oh_error err;
    build(&written);
    oh_recording_write(&written, &bytes);
    int refused = 0;
    for (size_t at = 0; at < bytes.length; at++) {
        bytes.bytes[at] ^= 0x45;
        const oh_status status = read_bytes(bytes.bytes, bytes.length, &read, &err);
        refused += status != OH_OK;
        for (int i = 0; status == OH_OK && i < read.allocations.count; i++) {
            assert_in_range(read.allocations.items[i].origin, 0, read.origins.count - 1);
            assert_true(read.allocations.items[i].form < read.forms.count);
            assert_in_range(read.allocations.items[i].granted, 0, OH_SIZE_LIMIT);
        }
        oh_recording_free(&read);
        bytes.bytes[at] ^= 0x45;
    }
    assert_true(refused > 0);
    oh_text_free(&bytes);
    oh_recording_free(&written);
}

static int put_at(oh_recording *r, int64_t address, int64_t bytes) {
    return oh_recording_allocate(r, &(oh_allocation){.bytes = bytes, .address = (uint64_t)address});
}

/* PyTorch splits a large block only if more than 1 MiB is left. */
static void a_tail_that_is_not_split_off_is_granted(void **state) {
    (void)state;
    oh_recording r = {0};
    oh_recording_span(&r, OH_EVENT_RESERVE, &(oh_span){.address = OH_GIB, .bytes = 20 * OH_MIB});
    const int first = put_at(&r, OH_GIB, 8 * OH_MIB + 1);
    const int to_the_end = put_at(&r, OH_GIB + 8 * OH_MIB + 512, 11 * OH_MIB);
    oh_recording_event(&r, OH_EVENT_FREE, first);
    const int to_a_neighbour = put_at(&r, OH_GIB, 7 * OH_MIB + 512);
    oh_recording_event(&r, OH_EVENT_FREE, to_a_neighbour);
    const int split = put_at(&r, OH_GIB, 7 * OH_MIB);
    oh_recording_grant(&r);
    assert_int_equal(r.allocations.items[first].granted, 8 * OH_MIB + 512);
    assert_int_equal(r.allocations.items[to_the_end].granted, 12 * OH_MIB - 512);
    assert_int_equal(r.allocations.items[to_a_neighbour].granted, 8 * OH_MIB + 512);
    assert_int_equal(r.allocations.items[split].granted, 7 * OH_MIB);
    oh_recording_free(&r);
}

static void only_paths_within_the_working_folder_keep_their_folders(void **state) {
    (void)state;
    assert_string_equal(oh_public_path("models/net.py"), "models/net.py");
    assert_string_equal(oh_public_path("C:\\Users\\bob\\net.py"), "net.py");
    assert_string_equal(oh_public_path("../bob/net.py"), "net.py");
    assert_string_equal(oh_public_path("home/bob/net.py"), "net.py");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_back_without_folders),
        cmocka_unit_test(a_block_that_is_freed_twice_is_refused),
        cmocka_unit_test(any_changed_byte_is_refused_or_leaves_sound_indices),
        cmocka_unit_test(a_tail_that_is_not_split_off_is_granted),
        cmocka_unit_test(only_paths_within_the_working_folder_keep_their_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
