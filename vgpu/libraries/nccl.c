/* NCCL, with no peers: every other rank is taken to hold what this one holds. Only they could say
 * how a communicator splits, so python/ophunt/distributed.py keeps PyTorch from asking. */
#include <stdlib.h>
#include <string.h>

#include "vgpu/card.h"
#include "vgpu/contents.h"
#include "vgpu/memory.h"
#include "vgpu/notes.h"

/* A connection holds a buffer of 10 MiB and one of 2 MiB, and an H100 has 32 channels (NVIDIA/nccl
 * issue 1685). Each channel connects a ring and a tree, to four peers at most. That makes 1.5 GiB,
 * where issue 864 reports 1.6 GB. Channels follow the bandwidth: two for each NVLink of a V100 or
 * an A100, and at most four over PCI Express. */
#define CONNECTION_BYTES (12 * OH_MIB)
enum { MOST_CONNECTIONS = 4, CHANNELS_WITHOUT_NVLINK = 4 };
/* Larger buffers hold weights and gradients, whose values steer nothing. */
#define LARGEST_EXCHANGE (256 * OH_KIB)

static const struct {
    int capability, channels;
} with_nvlink[] = {{70, 12}, {80, 24}, {90, 32}, {100, 32}, {103, 32}};

typedef struct {
    char bytes[128];
} unique_id;

typedef struct {
    int ranks, rank, device;
    bool in_one_process;
    int64_t buffer_bytes; /* 0 until the first collective, when NCCL connects */
} communicator;

typedef struct {
    const void *address;
    size_t bytes;
} message;

/* Within one group of calls: what a peer would send in turn, and what the root broadcasts. */
static _Thread_local message last_sent, last_broadcast;

static size_t type_bytes(int type) {
    switch (type) {
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32: return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64: return 8;
    case ncclFloat16:
    case ncclBfloat16: return 2;
    default: return 1;
    }
}

static void connect_peers(communicator *group) {
    if (group->buffer_bytes || group->ranks == 1) return;
    int channels = CHANNELS_WITHOUT_NVLINK;
    for (int i = 0; i < OH_COUNT(with_nvlink); i++)
        if (with_nvlink[i].capability == oh_twin_card()->capability)
            channels = with_nvlink[i].channels;
    group->buffer_bytes = channels * oh_min(group->ranks, MOST_CONNECTIONS) * CONNECTION_BYTES;
    oh_memory_charge_library(group->device, group->buffer_bytes);
    oh_notes_add(OH_VGPU_ASSUMPTION,
                 "NCCL's own buffers take %" PRId64 " MiB for a group of %d GPUs: %d channels%s.",
                 group->buffer_bytes / OH_MIB, group->ranks, channels,
                 channels == CHANNELS_WITHOUT_NVLINK ? "" : ", as with NVLink");
}

/* Whether the values were delivered. */
static bool deliver(communicator *group, void *to, const void *from, size_t bytes) {
    connect_peers(group);
    if (!to || !from || bytes > LARGEST_EXCHANGE) return false;
    oh_contents_copy(to, from, bytes);
    if (to != from) oh_contents_mark_received(to);
    return true;
}

static void add_up(void *values, size_t count, int type, int operation, int ranks) {
    for (size_t i = 0; operation == ncclSum && i < count; i++) switch (type) {
        case ncclInt32:
        case ncclUint32: ((uint32_t *)values)[i] *= ranks; break;
        case ncclInt64:
        case ncclUint64: ((uint64_t *)values)[i] *= ranks; break;
        case ncclFloat32: ((float *)values)[i] *= (float)ranks; break;
        case ncclFloat64: ((double *)values)[i] *= ranks; break;
        default: return;
        }
}

static int create(communicator **out, communicator group) {
    if (!(*out = malloc(sizeof **out))) return ncclSystemError;
    **out = group;
    return SUCCESS;
}

int ncclGetUniqueId(unique_id *id) {
    memset(id, 1, sizeof *id);
    return SUCCESS;
}

int ncclCommInitRankScalable(communicator **out, int ranks, int rank) {
    return create(out, (communicator){.ranks = ranks, .rank = rank, .device = oh_twin_current()});
}

int ncclCommInitRank(communicator **out, int ranks, unique_id id, int rank) {
    return ncclCommInitRankScalable(out, ranks, rank);
}

int ncclCommInitAll(communicator **out, int count, const int *devices) {
    int status = SUCCESS;
    for (int i = 0; i < count && status == SUCCESS; i++)
        status = create(&out[i], (communicator){.ranks = count,
                                                .rank = i,
                                                .device = devices ? devices[i] : i,
                                                .in_one_process = true});
    return status;
}

int ncclCommDestroy(communicator *group) {
    if (group) oh_memory_charge_library(group->device, -group->buffer_bytes);
    free(group);
    return SUCCESS;
}

int ncclCommCount(const communicator *group, int *ranks) {
    *ranks = group->ranks;
    return SUCCESS;
}

int ncclCommUserRank(const communicator *group, int *rank) {
    *rank = group->rank;
    return SUCCESS;
}

int ncclCommCuDevice(const communicator *group, int *device) {
    *device = group->device;
    return SUCCESS;
}

int ncclCommGetAsyncError(const communicator *group, int *error) {
    *error = SUCCESS;
    return SUCCESS;
}

const char *ncclGetLastError(const communicator *group) {
    return "";
}

int ncclCommRegister(const communicator *group, void *buffer, size_t bytes, void **handle) {
    *handle = oh_api_token();
    return SUCCESS;
}

int ncclRedOpCreatePreMulSum(int *operation) {
    *operation = ncclNumOps;
    return SUCCESS;
}

int ncclMemAlloc(void **address, size_t bytes) {
    *address = oh_memory_alloc(oh_twin_current(), bytes);
    return *address ? SUCCESS : ncclUnhandledCudaError;
}

int ncclMemFree(void *address) {
    return oh_memory_free(address) ? SUCCESS : ncclInvalidUsage;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int operation,
                  communicator *group) {
    const size_t bytes = count * type_bytes(type);
    if (!deliver(group, to, from, bytes)) return SUCCESS;
    oh_memory_make_writable(to, bytes);
    add_up(to, count, type, operation, group->ranks);
    return SUCCESS;
}

int ncclReduce(const void *from, void *to, size_t count, int type, int operation, int root,
               communicator *group) {
    return ncclAllReduce(from, group->rank == root ? to : NULL, count, type, operation, group);
}

int ncclReduceScatter(const char *from, void *to, size_t count, int type, int operation,
                      communicator *group) {
    const char *own = from + group->rank * count * type_bytes(type);
    return ncclAllReduce(own, to, count, type, operation, group);
}

int ncclAllGather(const void *from, char *to, size_t count, int type, communicator *group) {
    const size_t bytes = count * type_bytes(type);
    if (!deliver(group, to, from, bytes)) return SUCCESS;
    for (int rank = 1; rank < group->ranks; rank++)
        oh_contents_copy(to + rank * bytes, from, bytes);
    oh_contents_mark_received(to);
    return SUCCESS;
}

int ncclAlltoAll(const char *from, char *to, size_t count, int type, communicator *group) {
    return ncclAllGather(from + group->rank * count * type_bytes(type), to, count, type, group);
}

int ncclBroadcast(const void *from, void *to, size_t count, int type, int root,
                  communicator *group) {
    const size_t bytes = count * type_bytes(type);
    if (group->rank == root) last_broadcast = (message){from, bytes};
    const bool root_is_here = group->rank == root || group->in_one_process;
    const bool is_known = root_is_here && last_broadcast.bytes == bytes;
    deliver(group, to, is_known ? last_broadcast.address : NULL, bytes);
    return SUCCESS;
}

int ncclBcast(void *buffer, size_t count, int type, int root, communicator *group) {
    return ncclBroadcast(buffer, buffer, count, type, root, group);
}

int ncclSend(const void *from, size_t count, int type, int peer, communicator *group) {
    connect_peers(group);
    last_sent = (message){from, count * type_bytes(type)};
    return SUCCESS;
}

int ncclRecv(void *to, size_t count, int type, int peer, communicator *group) {
    const size_t bytes = count * type_bytes(type);
    const bool is_mirrored = last_sent.bytes == bytes && oh_memory_is_device(last_sent.address);
    if (!deliver(group, to, is_mirrored ? last_sent.address : NULL, bytes)) oh_vgpu_zero(to, bytes);
    return SUCCESS;
}

ALIAS(ncclCommAbort, ncclCommDestroy)
ALIAS(ncclCommInitRankConfig, ncclCommInitRank)
NO_EFFECT(ncclCommDeregister)
NO_EFFECT(ncclCommFinalize)
NO_EFFECT(ncclGroupEnd)
NO_EFFECT(ncclGroupStart)
NO_EFFECT(ncclRedOpDestroy)
