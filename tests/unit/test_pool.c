/* The allocators, against recordings from real GPUs and published figures. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/text.h"
#include "harness/device/devices.h"
#include "harness/memory/pool.h"
#include "tests/unit/unit.h"

enum { MOST_IDS = 1 << 15, MOST_HELD = 1 << 12 };

static oh_pool new_pool(oh_pool_kind kind, int64_t limit) {
    return (oh_pool){.kind = kind, .driver = {oh_sim_device(), limit}};
}

static oh_block *take(oh_pool *pool, int64_t bytes) {
    oh_block *block = NULL;
    oh_error err;
    assert_int_equal(oh_pool_alloc(pool, bytes, &block, &err), OH_OK);
    return block;
}

typedef struct {
    oh_pool pool;
    oh_block *blocks[MOST_IDS];
    struct {
        int64_t offset, bytes;
        oh_block *rest; /* the part after the blocks that have been placed in it */
    } segments[MOST_HELD];
    oh_block *gaps[2 * MOST_HELD];
    int segment_count, gap_count;
    int64_t peak;
} replay;

/* A segment that was there before the recording began. It is in use until it has been cut up. */
static void hold_segment(replay *r, int64_t offset, int64_t bytes) {
    const oh_held_segment held = {.bytes = bytes, .small = bytes == 2 * OH_MIB};
    oh_block *block = NULL;
    oh_error err;
    assert_int_equal(oh_pool_adopt(&r->pool, &held, &block, &err), OH_OK);
    r->segments[r->segment_count].offset = offset;
    r->segments[r->segment_count].bytes = bytes;
    r->segments[r->segment_count++].rest = block;
}

static oh_block *cut_front(oh_block **rest, int64_t bytes) {
    oh_block *front = *rest;
    *rest = bytes < front->bytes ? oh_block_cut(front, bytes) : NULL;
    return front;
}

static oh_block *hold_block(replay *r, int64_t offset, int64_t bytes) {
    for (int i = 0; i < r->segment_count; i++) {
        oh_block **rest = &r->segments[i].rest;
        if (offset < r->segments[i].offset ||
            offset >= r->segments[i].offset + r->segments[i].bytes)
            continue;
        const int64_t gap = offset - r->segments[i].offset - (*rest)->offset;
        assert_true(gap >= 0);
        if (gap) r->gaps[r->gap_count++] = cut_front(rest, gap);
        if (!*rest) break;
        return cut_front(rest, oh_round_up(bytes, 512));
    }
    fail_msg("no segment has room at offset %" PRId64, offset);
    return NULL;
}

static void free_gaps(replay *r) {
    for (; r->segment_count; r->segment_count--)
        if (r->segments[r->segment_count - 1].rest)
            r->gaps[r->gap_count++] = r->segments[r->segment_count - 1].rest;
    while (r->gap_count) oh_pool_release(&r->pool, r->gaps[--r->gap_count]);
}

static void replay_line(replay *r, char *line) {
    const char *action = strtok(line, "\t"), *name = strtok(NULL, "\t");
    const int64_t bytes = strtoll(strtok(NULL, "\t"), NULL, 10),
                  offset = strtoll(strtok(NULL, "\t"), NULL, 10);
    const long id = strtol(name + strcspn(name, "0123456789"), NULL, 10);
    assert_in_range(id, 0, MOST_IDS - 1);
    if (!oh_starts_with(action, "held_")) free_gaps(r);
    if (oh_equal(action, "held_segment")) hold_segment(r, offset, bytes);
    if (oh_equal(action, "held_block")) r->blocks[id] = hold_block(r, offset, bytes);
    if (oh_equal(action, "alloc")) r->blocks[id] = take(&r->pool, bytes);
    if (oh_equal(action, "segment_free")) oh_pool_empty_cache(&r->pool);
    if (oh_equal(action, "free")) {
        oh_pool_release(&r->pool, r->blocks[id]);
        r->blocks[id] = NULL;
    }
    r->peak = oh_max(r->peak, r->pool.reserved);
}

static void replay_trace(const char *path) {
    static const char key[] = "# peak_reserved_bytes=";
    replay *r = oh_alloc(1, sizeof *r);
    r->pool = new_pool(OH_POOL_C10, OH_NO_LIMIT);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    int64_t recorded = -1;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        if (oh_starts_with(line, key)) recorded = strtoll(line + strlen(key), NULL, 10);
        if (line[0] != '#' && !oh_starts_with(line, "action")) replay_line(r, line);
    }
    fclose(file);
    if (r->peak != recorded)
        fail_msg("%s: %" PRId64 " reserved, not %" PRId64, path, r->peak, recorded);
    for (int id = 0; id < MOST_IDS; id++)
        if (r->blocks[id]) oh_pool_release(&r->pool, r->blocks[id]);
    oh_pool_close(&r->pool);
    assert_int_equal(r->pool.reserved, 0);
    free(r);
}

static void recorded_traces_reach_their_exact_peaks(void **state) {
    (void)state;
    const char *folder = getenv("OPHUNT_REFERENCE_DIR");
    char pattern[1024];
    snprintf(pattern, sizeof pattern, "%s/pytorch/traces/*.tsv", folder ? folder : "../shared");
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0) {
        print_message("no reference material; set OPHUNT_REFERENCE_DIR\n");
        skip();
    }
    assert_true(found.gl_pathc >= 10);
    for (size_t i = 0; i < found.gl_pathc; i++) replay_trace(found.gl_pathv[i]);
    globfree(&found);
}

/* facebookresearch/maskrcnn-benchmark issue 182: torch.rand(1000, 1000, k) replaces the last. */
static void the_old_allocator_caches_what_was_published(void **state) {
    (void)state;
    static const double cached_mib[] = {4.875,  12.625,  24.125, 39.5,    58.625,
                                        81.625, 108.375, 139.0,  173.375, 211.625};
    oh_pool pool = new_pool(OH_POOL_THC, OH_NO_LIMIT);
    oh_block *small = take(&pool, 4), *last = NULL;
    for (int k = 1; k <= OH_COUNT(cached_mib); k++) {
        oh_block *next = take(&pool, INT64_C(4000000) * k);
        if (last) oh_pool_release(&pool, last);
        last = next;
        assert_int_equal(pool.reserved, (int64_t)(cached_mib[k - 1] * OH_MIB));
    }
    oh_pool_release(&pool, last);
    oh_pool_release(&pool, small);
    oh_pool_close(&pool);
}

static void a_refusal_gives_back_idle_segments_but_not_pinned_ones(void **state) {
    (void)state;
    oh_pool pool = new_pool(OH_POOL_C10, 100 * OH_MIB);
    oh_pool_release(&pool, take(&pool, 60 * OH_MIB));
    oh_pool_release(&pool, take(&pool, 80 * OH_MIB));
    assert_int_equal(pool.reserved, 80 * OH_MIB);
    oh_block *pin = take(&pool, 2 * OH_MIB), *refused = NULL;
    oh_error err;
    assert_int_equal(oh_pool_alloc(&pool, 90 * OH_MIB, &refused, &err), OH_DEVICE_OOM);
    oh_pool_release(&pool, pin);
    oh_pool_close(&pool);
}

static void cub_rounds_to_powers_of_eight(void **state) {
    (void)state;
    oh_pool pool = new_pool(OH_POOL_CUB, OH_NO_LIMIT);
    oh_block *block = take(&pool, 2 * OH_MIB + 1);
    assert_int_equal(pool.allocated, 16 * OH_MIB);
    oh_pool_release(&pool, block);
    oh_pool_close(&pool);
}

static void a_block_of_one_stream_does_not_serve_another(void **state) {
    (void)state;
    oh_pool pool = new_pool(OH_POOL_C10, OH_NO_LIMIT);
    oh_error err;
    for (int turn = 0; turn < 4; turn++) {
        oh_block *block = NULL;
        assert_int_equal(oh_pool_alloc_on(&pool, turn % 2, 50 * OH_MIB, &block, &err), OH_OK);
        oh_pool_release(&pool, block);
    }
    assert_int_equal(pool.reserved, 100 * OH_MIB);
    oh_pool_close(&pool);
}

static void a_block_pins_only_its_own_pages_of_an_expandable_segment(void **state) {
    (void)state;
    oh_pool pool = new_pool(OH_POOL_C10, 100 * OH_MIB);
    pool.options.expandable = true;
    oh_block *first = take(&pool, 70 * OH_MIB), *pin = take(&pool, 2 * OH_MIB);
    assert_int_equal(pool.reserved, 80 * OH_MIB);
    oh_pool_release(&pool, first);
    /* Three pages are unmapped below the pin, and four are mapped above it. */
    oh_block *last = take(&pool, 88 * OH_MIB);
    assert_int_equal(pool.reserved, 100 * OH_MIB);
    assert_int_equal(last->offset, 72 * OH_MIB);
    oh_pool_release(&pool, pin);
    oh_pool_release(&pool, last);
    oh_pool_close(&pool);
    assert_int_equal(pool.reserved, 0);
}

static void adopted_pages_keep_the_holes_between_them(void **state) {
    (void)state;
    oh_pool pool = new_pool(OH_POOL_C10, OH_NO_LIMIT);
    pool.options.expandable = true;
    const oh_held_segment held = {.bytes = 20 * OH_MIB, .hole_before = 40 * OH_MIB};
    oh_block *low = NULL, *high = NULL;
    oh_error err;
    assert_int_equal(oh_pool_adopt(&pool, &held, &low, &err), OH_OK);
    assert_int_equal(oh_pool_adopt(&pool, &held, &high, &err), OH_OK);
    oh_block *too_long = take(&pool, 41 * OH_MIB), *between = take(&pool, 40 * OH_MIB);
    assert_int_equal(between->offset, 20 * OH_MIB);
    assert_int_equal(too_long->offset, 80 * OH_MIB);
    oh_block *blocks[] = {low, high, too_long, between};
    for (int i = 0; i < OH_COUNT(blocks); i++) oh_pool_release(&pool, blocks[i]);
    oh_pool_close(&pool);
    assert_int_equal(pool.reserved, 0);
}

static void an_oversize_block_is_not_split_and_is_the_first_to_go(void **state) {
    (void)state;
    oh_pool pool = new_pool(OH_POOL_C10, 150 * OH_MIB);
    pool.options.max_split_bytes = 64 * OH_MIB;
    oh_pool_release(&pool, take(&pool, 100 * OH_MIB));
    oh_pool_release(&pool, take(&pool, 30 * OH_MIB));
    assert_int_equal(pool.reserved, 130 * OH_MIB);
    oh_block *whole = take(&pool, 90 * OH_MIB);
    assert_int_equal(whole->bytes, 100 * OH_MIB);
    oh_pool_release(&pool, whole);
    oh_pool_release(&pool, take(&pool, 70 * OH_MIB));
    assert_int_equal(pool.reserved, (30 + 70) * OH_MIB);
    oh_pool_close(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recorded_traces_reach_their_exact_peaks),
        cmocka_unit_test(the_old_allocator_caches_what_was_published),
        cmocka_unit_test(a_refusal_gives_back_idle_segments_but_not_pinned_ones),
        cmocka_unit_test(cub_rounds_to_powers_of_eight),
        cmocka_unit_test(a_block_of_one_stream_does_not_serve_another),
        cmocka_unit_test(a_block_pins_only_its_own_pages_of_an_expandable_segment),
        cmocka_unit_test(adopted_pages_keep_the_holes_between_them),
        cmocka_unit_test(an_oversize_block_is_not_split_and_is_the_first_to_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
