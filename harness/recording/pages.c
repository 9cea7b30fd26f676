#include "harness/recording/pages.h"

#include <stdlib.h>

/* An address from which on pages are mapped once more, or once less. */
typedef struct oh_page_edge {
    uint64_t address;
    int change;
    uint16_t stream;
    bool small;
} edge;

void oh_page_sum_add(oh_page_sum *sum, const oh_span *pages, int times) {
    edge side = {
        .address = pages->address, .change = times, .stream = pages->stream, .small = pages->small};
    *OH_PUSH(*sum) = side;
    side.address += (uint64_t)pages->bytes;
    side.change = -times;
    *OH_PUSH(*sum) = side;
}

static int by_address(const void *left, const void *right) {
    const uint64_t a = ((const edge *)left)->address, b = ((const edge *)right)->address;
    return (a > b) - (a < b);
}

void oh_page_sum_finish(oh_page_sum *sum, int device, oh_spans *runs) {
    if (sum->count) qsort(sum->items, sum->count, sizeof(edge), by_address);
    oh_span run = {0};
    for (int i = 0, times_mapped = 0; i < sum->count;) {
        const bool was_mapped = times_mapped > 0;
        const uint64_t address = sum->items[i].address;
        if (!was_mapped)
            run = (oh_span){.address = address,
                            .stream = sum->items[i].stream,
                            .device = (uint8_t)device,
                            .expandable = true};
        for (; i < sum->count && sum->items[i].address == address; i++) {
            times_mapped += sum->items[i].change;
            run.small |= sum->items[i].small;
        }
        if (!was_mapped || times_mapped > 0 || address - run.address > OH_SIZE_LIMIT) continue;
        run.bytes = (int64_t)(address - run.address);
        *OH_PUSH(*runs) = run;
    }
    free(sum->items);
    *sum = (oh_page_sum){0};
}
