/* The few calls that we need are declared here, as nvml.h is in a package of its own. */
#include <dlfcn.h>

#include "harness/device/cuda/cuda_device.h"

typedef struct {
    unsigned pid;
    unsigned long long bytes; /* all ones where the driver does not tell */
    unsigned gpu_instance, compute_instance;
} nvml_process;

/* nvmlMemory_v2_t. Unlike the first version's, its `used` leaves out what the driver reserves. */
typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvml_memory;

typedef int process_lister(void *gpu, unsigned *count, nvml_process *processes);

enum { MOST_PROCESSES = 256, MEMORY_VERSION = 2 << 24 | sizeof(nvml_memory), P2P_OVER_NVLINK = 2 };
#define IDLE_BYTES (8 * OH_MIB) /* a card that nobody uses shows a few */

static struct {
    bool tried, ready;
    int (*by_bus_id)(const char *bus_id, void **gpu);
    int (*common_ancestor)(void *first, void *second, int *level);
    int (*peer_status)(void *first, void *second, int capability, int *status);
    int (*memory)(void *gpu, nvml_memory *memory);
    process_lister *listers[2];
} nvml;

static bool find(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static void load(void) {
    nvml.tried = true;
    void *library = dlopen(oh_nvml_library, RTLD_NOW | RTLD_LOCAL);
    int (*initialise)(void);
    nvml.ready = library && find(library, "nvmlInit_v2", &initialise) &&
                 find(library, "nvmlDeviceGetHandleByPciBusId_v2", &nvml.by_bus_id) &&
                 find(library, "nvmlDeviceGetTopologyCommonAncestor", &nvml.common_ancestor) &&
                 find(library, "nvmlDeviceGetComputeRunningProcesses_v3", &nvml.listers[0]) &&
                 find(library, "nvmlDeviceGetGraphicsRunningProcesses_v3", &nvml.listers[1]) &&
                 find(library, "nvmlDeviceGetP2PStatus", &nvml.peer_status) &&
                 find(library, "nvmlDeviceGetMemoryInfo_v2", &nvml.memory) && initialise() == 0;
}

/* By bus, because NVML and CUDA number the GPUs differently. */
static void *handle_of(int index) {
    char bus_id[32];
    void *gpu = NULL;
    if (!nvml.tried) load();
    if (!nvml.ready || cudaDeviceGetPCIBusId(bus_id, sizeof bus_id, index) != cudaSuccess)
        return NULL;
    return nvml.by_bus_id(bus_id, &gpu) == 0 ? gpu : NULL;
}

/* Those that are listed: none in a container, which sees only its own. */
static int count_processes(void *gpu) {
    unsigned seen[2 * MOST_PROCESSES];
    int processes = 0;
    for (int kind = 0; kind < OH_COUNT(nvml.listers); kind++) {
        nvml_process listed[MOST_PROCESSES];
        unsigned count = MOST_PROCESSES;
        if (nvml.listers[kind](gpu, &count, listed) != 0) continue;
        for (const nvml_process *process = listed; process < listed + count; process++) {
            bool is_new = true;
            for (int i = 0; i < processes; i++) is_new &= seen[i] != process->pid;
            if (is_new) seen[processes++] = process->pid;
        }
    }
    return processes;
}

/* Called before our own context exists, so all that is in use is another's. The list of processes
 * would not do: it is empty in a container, and has no sizes in WSL. */
void oh_nvml_others(int index, int64_t *bytes, int *processes) {
    void *gpu = handle_of(index);
    nvml_memory memory = {.version = MEMORY_VERSION};
    struct cudaDeviceProp properties;
    *bytes = -1;
    *processes = 0;
    if (!gpu || nvml.memory(gpu, &memory) != 0 ||
        cudaGetDeviceProperties(&properties, index) != cudaSuccess)
        return;
    /* Under MIG, NVML speaks of the whole card and CUDA of a slice, which is at most half of it. */
    if (properties.totalGlobalMem < memory.total / 4 * 3) return;
    *bytes = memory.used > IDLE_BYTES ? (int64_t)memory.used : 0;
    *processes = count_processes(gpu);
}

/* NVML's levels go in tens: one board, one switch, several, host bridge, NUMA node, system. */
oh_link oh_nvml_link(int first, int second) {
    void *a = handle_of(first), *b = handle_of(second);
    int level;
    if (!a || !b) return OH_LINK_UNKNOWN;
    int status;
    if (nvml.peer_status(a, b, P2P_OVER_NVLINK, &status) == 0 && status == 0) return OH_LINK_NV;
    if (nvml.common_ancestor(a, b, &level) != 0) return OH_LINK_UNKNOWN;
    return (oh_link)oh_min(OH_LINK_PIX + oh_max(level / 10 - 1, 0), OH_LINK_SYS);
}
