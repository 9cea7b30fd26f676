/* The devices' memory: what is charged for it, and the addresses that stand for it. */
#pragma once

#include "vgpu/ranges.h"

#define OH_MEMORY_PAGE (2 * OH_MIB)

/* Each gives NULL or false if there is no room. */
void *oh_memory_alloc(int device, size_t bytes);
void *oh_memory_reserve(int device, size_t bytes);
void *oh_memory_alloc_host(oh_range_kind kind, size_t bytes);
bool oh_memory_register(void *address, size_t bytes);
/* Undoes any of those. False if no range starts here. */
bool oh_memory_free(void *address);
oh_range oh_memory_find(const void *address);
bool oh_memory_is_device(const void *address);
/* A device's addresses are read-only zeros until this is called, since the host charges for what is
 * writable, touched or not, under `ulimit -d` or strict overcommit. Others are left as they are. */
void oh_memory_make_writable(void *address, size_t bytes);

/* Physical memory with no address, for expandable segments. */
bool oh_memory_charge(int device, size_t bytes);
void oh_memory_refund(int device, size_t bytes);
/* A library's own buffers; negative to give them back. This never fails, so that a full card shows
 * in the peak and in PyTorch's next allocation, which say who needed what. The most that was ever
 * in use stays charged: a run is measured at its end, after it has closed its communicators. */
void oh_memory_charge_library(int device, int64_t bytes);

int64_t oh_memory_free_bytes(int device);
/* The allocations alone, now and at most. */
int64_t oh_memory_allocated(int device, bool peak);
