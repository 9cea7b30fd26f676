#include "vgpu/memory.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "harness/memory/driver.h"
#include "vgpu/card.h"
#include "vgpu/notes.h"

#define ARENA_BYTES (16 * OH_VGPU_ROOMY)
#define SMALL_ALIGNMENT 512

typedef struct {
    oh_driver driver;
    int64_t library_in_use, library_bytes; /* the second is the most of the first, and is charged */
    int64_t peak_bytes, peak_allocated;
} account;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static account accounts[OH_VGPU_MAX_DEVICES];
static int64_t moved_limit; /* 0: the card's capacity */
static char *arena, *arena_end;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

/* A DataLoader's worker must not inherit a lock that another thread holds. */
__attribute__((constructor)) static void guard_forks(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* Untouched pages cost nothing. Huge ones would make 2 MiB resident for each scalar. */
static char *map_pages(int64_t bytes, int access) {
    char *start = mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return NULL;
    madvise(start, bytes, MADV_NOHUGEPAGE);
    madvise(start, bytes, MADV_DONTDUMP);
    return start;
}

/* To the program, this looks like a full card. */
static void *refuse_addresses(void) {
    oh_notes_add(OH_VGPU_PROBLEM,
                 "The host refused the address space that stands for the GPU's memory. Lift "
                 "`ulimit -v`.");
    return NULL;
}

static bool open_arena(void) {
    for (int64_t bytes = ARENA_BYTES; !arena && bytes >= OH_GIB; bytes /= 2)
        if ((arena = map_pages(bytes, PROT_READ))) arena_end = arena + bytes;
    return arena;
}

/* PyTorch's allocator breaks ties by address. Linux, and so CUDA, maps from the top down; in an
 * arena of our own that order also repeats from run to run. */
static void *place(oh_range_kind kind, int device, int64_t bytes) {
    const int64_t alignment = bytes > OH_MIB ? OH_MEMORY_PAGE : SMALL_ALIGNMENT;
    char *start = open_arena() ? oh_ranges_highest_gap(arena, arena_end, bytes, alignment) : NULL;
    const oh_range range = {.kind = kind, .start = start, .bytes = bytes, .device = device};
    if (start && oh_ranges_add(range)) return start;
    return refuse_addresses();
}

/* The driver's model only counts; addresses are placed afterwards. */
static oh_status grant(oh_device *device, int64_t bytes, void **address, oh_error *err) {
    *address = NULL;
    return OH_OK;
}

static void take_back(oh_device *device, void *address) {}

static oh_device counting_device = {.alloc = grant, .release = take_back};

static int64_t used_bytes(int device) {
    const account *of = &accounts[device];
    const int64_t context = oh_twin_started(device) ? oh_twin_card()->context : 0;
    return context + of->library_bytes + oh_driver_bytes(&of->driver);
}

static void note_peak(int device) {
    account *of = &accounts[device];
    of->peak_bytes = oh_max(of->peak_bytes, used_bytes(device));
    of->peak_allocated = oh_max(of->peak_allocated, oh_driver_bytes(&of->driver));
}

static bool charge(int device, size_t bytes) {
    const oh_twin *card = oh_twin_card();
    oh_driver *driver = &accounts[device].driver;
    oh_twin_start(device);
    driver->device = &counting_device;
    driver->before_pascal = card->capability < OH_FIRST_PASCAL;
    driver->limit = (moved_limit ? moved_limit : card->capacity) - card->context - card->others -
                    accounts[device].library_bytes;
    void *unused;
    oh_error err;
    if (bytes > OH_SIZE_LIMIT || oh_driver_alloc(driver, bytes, &unused, &err) != OH_OK)
        return false;
    note_peak(device);
    return true;
}

bool oh_memory_charge(int device, size_t bytes) {
    take_lock();
    const bool fits = charge(device, bytes);
    drop_lock();
    return fits;
}

void oh_memory_refund(int device, size_t bytes) {
    take_lock();
    oh_driver_release(&accounts[device].driver, NULL, bytes);
    drop_lock();
}

void oh_memory_charge_library(int device, int64_t bytes) {
    take_lock();
    account *of = &accounts[device];
    of->library_in_use += bytes;
    of->library_bytes = oh_max(of->library_bytes, of->library_in_use);
    note_peak(device);
    drop_lock();
}

void *oh_memory_alloc(int device, size_t bytes) {
    void *address = NULL;
    take_lock();
    if (charge(device, bytes) && !(address = place(OH_RANGE_DEVICE, device, bytes)))
        oh_driver_release(&accounts[device].driver, NULL, bytes);
    drop_lock();
    return address;
}

static bool add_range(oh_range range) {
    take_lock();
    const bool added = oh_ranges_add(range);
    drop_lock();
    return added;
}

/* Outside the arena: each stream's expandable segment reserves more than the whole card. */
void *oh_memory_reserve(int device, size_t bytes) {
    if (bytes > OH_SIZE_LIMIT) return NULL;
    char *mapped = map_pages(bytes + OH_MEMORY_PAGE, PROT_READ);
    if (!mapped) return refuse_addresses();
    const size_t skipped = -(uintptr_t)mapped % OH_MEMORY_PAGE;
    char *start = mapped + skipped;
    if (skipped) munmap(mapped, skipped);
    munmap(start + bytes, OH_MEMORY_PAGE - skipped);
    const oh_range range = {
        .kind = OH_RANGE_RESERVED, .start = start, .bytes = bytes, .device = device};
    if (add_range(range)) return start;
    munmap(start, bytes);
    return NULL;
}

void *oh_memory_alloc_host(oh_range_kind kind, size_t bytes) {
    char *start = bytes <= OH_SIZE_LIMIT ? map_pages(bytes, PROT_READ | PROT_WRITE) : NULL;
    if (!start) return NULL;
    const oh_range range = {
        .kind = kind, .start = start, .bytes = bytes, .device = oh_twin_current()};
    if (add_range(range)) return start;
    munmap(start, bytes);
    return NULL;
}

bool oh_memory_register(void *address, size_t bytes) {
    return add_range((oh_range){.kind = OH_RANGE_REGISTERED,
                                .start = address,
                                .bytes = bytes,
                                .device = oh_twin_current()});
}

bool oh_memory_free(void *address) {
    take_lock();
    const oh_range range = oh_ranges_find(address);
    const bool found = range.kind != OH_RANGE_NONE && range.start == address;
    if (found) oh_ranges_remove(address);
    if (found && range.kind == OH_RANGE_DEVICE) {
        oh_vgpu_zero(address, range.bytes);
        oh_driver_release(&accounts[range.device].driver, NULL, range.bytes);
    } else if (found && range.kind != OH_RANGE_REGISTERED) {
        munmap(address, range.bytes);
    }
    drop_lock();
    return found;
}

oh_range oh_memory_find(const void *address) {
    take_lock();
    const oh_range range = oh_ranges_find(address);
    drop_lock();
    return range;
}

bool oh_memory_is_device(const void *address) {
    const oh_range_kind kind = oh_memory_find(address).kind;
    return kind == OH_RANGE_DEVICE || kind == OH_RANGE_RESERVED;
}

/* In large pieces, since each can become a mapping, of which Linux allows 65,530. */
void oh_memory_make_writable(void *address, size_t bytes) {
    const oh_range range = oh_memory_find(address);
    if (range.kind != OH_RANGE_DEVICE && range.kind != OH_RANGE_RESERVED) return;
    const bool in_arena = range.kind == OH_RANGE_DEVICE;
    const char *lowest = in_arena ? arena : range.start;
    const char *highest = in_arena ? arena_end : range.start + range.bytes;
    char *start = address, *end = start + bytes;
    start -= oh_min((int64_t)((uintptr_t)start % OH_MEMORY_PAGE), start - lowest);
    end += oh_min((int64_t)(-(uintptr_t)end % OH_MEMORY_PAGE), highest - end);
    if (mprotect(start, end - start, PROT_READ | PROT_WRITE) == 0) return;
    fputs("ophunt: the host has no memory left for the virtual GPU; raise `ulimit -d`\n", stderr);
    abort();
}

int64_t oh_memory_free_bytes(int device) {
    const oh_twin *card = oh_twin_card();
    return oh_max(0, card->capacity - card->others - oh_vgpu_used_bytes(device));
}

int64_t oh_memory_allocated(int device, bool peak) {
    take_lock();
    const account *of = &accounts[device];
    const int64_t bytes = peak ? of->peak_allocated : oh_driver_bytes(&of->driver);
    drop_lock();
    return bytes;
}

void oh_vgpu_set_limit(int64_t capacity) {
    take_lock();
    moved_limit = capacity;
    drop_lock();
}

int64_t oh_vgpu_used_bytes(int device) {
    take_lock();
    const int64_t bytes = oh_twin_has_device(device) ? used_bytes(device) : 0;
    drop_lock();
    return bytes;
}

int64_t oh_vgpu_peak_bytes(int device) {
    if (!oh_twin_has_device(device)) return 0;
    take_lock();
    note_peak(device);
    const int64_t bytes = accounts[device].peak_bytes;
    drop_lock();
    return bytes;
}

int64_t oh_vgpu_library_bytes(int device) {
    take_lock();
    const int64_t bytes = oh_twin_has_device(device) ? accounts[device].library_bytes : 0;
    drop_lock();
    return bytes;
}
