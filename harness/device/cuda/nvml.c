/* The few calls that we need are declared here, as nvml.h is in a package of its own. */
#include <dlfcn.h>
#include <unistd.h>

#include "harness/device/cuda/cuda_device.h"

typedef struct {
    unsigned pid;
    unsigned long long bytes; /* all ones where the driver does not tell */
    unsigned gpu_instance, compute_instance;
} nvml_process;

typedef int process_lister(void *gpu, unsigned *count, nvml_process *processes);

enum { MOST_PROCESSES = 256 };

static struct {
    bool tried, ready;
    int (*by_bus_id)(const char *bus_id, void **gpu);
    int (*common_ancestor)(void *first, void *second, int *level);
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
                 initialise() == 0;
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

/* Called before our own context exists: in a container our PID may not be the one listed. */
void oh_nvml_others(int index, int64_t *bytes, int *processes) {
    void *gpu = handle_of(index);
    unsigned seen[2 * MOST_PROCESSES];
    *bytes = gpu ? 0 : -1;
    *processes = 0;
    for (int kind = 0; gpu && kind < OH_COUNT(nvml.listers); kind++) {
        nvml_process listed[MOST_PROCESSES];
        unsigned count = MOST_PROCESSES;
        if (nvml.listers[kind](gpu, &count, listed) != 0) continue;
        for (const nvml_process *process = listed; process < listed + count; process++) {
            bool counts = process->pid != (unsigned)getpid() && process->bytes <= OH_SIZE_LIMIT;
            for (int i = 0; kind && i < *processes; i++) counts &= seen[i] != process->pid;
            if (!counts) continue;
            seen[(*processes)++] = process->pid;
            *bytes += (int64_t)process->bytes;
        }
    }
}

/* NVML's levels go in tens: one board, one switch, several, host bridge, NUMA node, system. */
oh_link oh_nvml_link(int first, int second) {
    void *a = handle_of(first), *b = handle_of(second);
    int level;
    if (!a || !b || nvml.common_ancestor(a, b, &level) != 0) return OH_LINK_UNKNOWN;
    return (oh_link)oh_min(oh_max(level / 10, OH_LINK_PIX), OH_LINK_SYS);
}
