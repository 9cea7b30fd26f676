#include "vgpu/contents.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vgpu/memory.h"
#include "vgpu/vgpu.h"

/* Below this many pages, writing is cheaper than asking the kernel. */
enum { FEWEST_PAGES_TO_DROP = 8, NO_ANSWER = -1, RECEIVED_KEPT = 32 };
#define SMALLEST_CHECKED_COPY (64 * OH_KIB)

static _Atomic int64_t copy_limit = 4 * OH_MIB;
static _Thread_local int64_t answer = NO_ANSWER;
static _Atomic(const void *) received[RECEIVED_KEPT];
static atomic_uint received_count;

void oh_vgpu_set_copy_limit(int64_t bytes) {
    copy_limit = bytes;
}

bool oh_contents_are_kept(size_t bytes) {
    return bytes <= (size_t)copy_limit;
}

void oh_vgpu_answer(int64_t count) {
    answer = count;
}

static bool is_all_zeros(const char *bytes, size_t count) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* A page that holds anything else than zeros is writable. */
static void clear(char *start, size_t bytes, size_t page) {
    for (size_t part; bytes; start += part, bytes -= part) {
        part = oh_min((int64_t)bytes, (int64_t)(page - (uintptr_t)start % page));
        if (!is_all_zeros(start, part)) memset(start, 0, part);
    }
}

/* `is_ours`: the pages are known to be private and anonymous, the only kind that reads as zeros
 * once dropped. MADV_FREE refuses every other kind. */
static void zero(char *start, size_t bytes, bool is_ours) {
    const size_t page = sysconf(_SC_PAGESIZE);
    if (bytes >= FEWEST_PAGES_TO_DROP * page) {
        const size_t head = -(uintptr_t)start % page, whole = (bytes - head) / page * page;
        if ((is_ours || madvise(start + head, whole, MADV_FREE) == 0) &&
            madvise(start + head, whole, MADV_DONTNEED) == 0) {
            clear(start, head, page);
            clear(start + head + whole, bytes - head - whole, page);
            return;
        }
    }
    clear(start, bytes, page);
}

void oh_vgpu_zero(void *address, int64_t bytes) {
    if (bytes > 0) zero(address, bytes, true);
}

static bool gives_answer(void *to, const void *from, size_t bytes) {
    const bool is_count = bytes == sizeof(int32_t) || bytes == sizeof(int64_t);
    if (answer < 0 || !is_count || !oh_memory_is_device(from) || oh_memory_is_device(to))
        return false;
    const int32_t narrow = (int32_t)answer;
    memcpy(to, bytes == sizeof narrow ? (const void *)&narrow : (const void *)&answer, bytes);
    answer = NO_ANSWER;
    return true;
}

void oh_contents_copy(void *to, const void *from, size_t bytes) {
    if (!bytes || to == from || gives_answer(to, from, bytes)) return;
    if (bytes >= SMALLEST_CHECKED_COPY) {
        const bool to_device = oh_memory_is_device(to);
        const bool stays_on_host = !to_device && !oh_memory_is_device(from);
        if (!stays_on_host && (!oh_contents_are_kept(bytes) || is_all_zeros(from, bytes))) {
            zero(to, bytes, to_device);
            return;
        }
    }
    if (memcmp(to, from, bytes) == 0) return;
    oh_memory_make_writable(to, bytes);
    memmove(to, from, bytes);
}

void oh_contents_fill(void *to, uint32_t pattern, size_t width, size_t count) {
    if (!count) return;
    const bool is_device = oh_memory_is_device(to);
    if (!pattern || (is_device && !oh_contents_are_kept(width * count))) {
        zero(to, width * count, is_device);
        return;
    }
    oh_memory_make_writable(to, width * count);
    if (width == 1)
        memset(to, (int)pattern, count);
    else
        for (size_t i = 0; i < count; i++) memcpy((char *)to + i * width, &pattern, width);
}

void oh_contents_mark_received(const void *address) {
    received[atomic_fetch_add(&received_count, 1) % RECEIVED_KEPT] = address;
}

int oh_vgpu_take_received(const void *address) {
    bool found = false;
    for (int i = 0; address && i < RECEIVED_KEPT; i++) {
        const void *expected = address;
        found |=
            received[i] == address && atomic_compare_exchange_strong(&received[i], &expected, NULL);
    }
    return found;
}
