#include "vgpu/ranges.h"

#include <stdlib.h>
#include <string.h>

static oh_range *ranges;
static size_t count, room;

/* How many ranges start at the address or below it. */
static size_t count_up_to(const void *address) {
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if ((uintptr_t)ranges[middle].start <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool oh_ranges_add(oh_range range) {
    if (count == room) {
        oh_range *larger = realloc(ranges, (2 * room + 64) * sizeof *ranges);
        if (!larger) return false;
        ranges = larger;
        room = 2 * room + 64;
    }
    const size_t at = count_up_to(range.start);
    memmove(ranges + at + 1, ranges + at, (count++ - at) * sizeof *ranges);
    ranges[at] = range;
    return true;
}

oh_range oh_ranges_find(const void *address) {
    const size_t after = count_up_to(address);
    if (!after) return (oh_range){0};
    const oh_range below = ranges[after - 1];
    const bool holds = (uintptr_t)address - (uintptr_t)below.start < (uintptr_t)below.bytes;
    return holds ? below : (oh_range){0};
}

void oh_ranges_remove(const void *start) {
    const size_t after = count_up_to(start);
    memmove(ranges + after - 1, ranges + after, (count-- - after) * sizeof *ranges);
}

char *oh_ranges_highest_gap(const char *low, char *high, int64_t bytes, int64_t alignment) {
    const size_t first = count_up_to(low - 1);
    uintptr_t ceiling = (uintptr_t)high;
    for (size_t above = count_up_to(high - 1);; above--) {
        const oh_range *below = above > first ? &ranges[above - 1] : NULL;
        const uintptr_t floor = (uintptr_t)(below ? below->start + below->bytes : low);
        const uintptr_t start = (ceiling - bytes) / alignment * alignment;
        if (ceiling - floor >= (uintptr_t)bytes && start >= floor) return (char *)start;
        if (!below) return NULL;
        ceiling = (uintptr_t)below->start;
    }
}
