/* nvidia-smi's table and its topology matrix. */
#include <ctype.h>
#include <stdlib.h>

#include "harness/base/size.h"
#include "harness/explain/log.h"

enum { MOST_GPUS = 64, ROW_REACH = 240 };

/* The cell that starts a GPU's entry: "|0GeForceGTX108...Off|". */
static const char *heading_before(const char *text, const char *at) {
    for (const char *cell = at - 1; cell >= text && at - cell < ROW_REACH; cell--) {
        const size_t digits = strspn(cell + 1, "0123456789"), length = strcspn(cell + 1, "|");
        const bool switched =
            length > 4 &&
            (!strncmp(cell + length - 1, "On", 2) || !strncmp(cell + length - 2, "Off", 3) ||
             !strncmp(cell + length - 3, "WDDM", 4) || !strncmp(cell + length - 2, "TCC", 3));
        if (*cell == '|' && digits && digits <= 2 && isalpha((uint8_t)cell[1 + digits]) &&
            switched && !memchr(cell, ':', length))
            return cell + 1;
    }
    return NULL;
}

/* CUDA counts only the devices in CUDA_VISIBLE_DEVICES. Gives nvidia-smi's index, or -1. */
static int64_t wanted_row(const oh_paste *paste, oh_log *log) {
    const int64_t gpu = log->number[OH_SAYS_GPU];
    oh_match list;
    if (!oh_find_any(paste, oh_paste_whole(paste),
                     "CUDA_VISIBLE_DEVICES={gpu}|CUDA_VISIBLE_DEVICES=\"{gpu}|"
                     "CUDA_VISIBLE_DEVICES='{gpu}|CUDA_VISIBLE_DEVICES:{gpu}",
                     &list))
        return gpu;
    char *at = paste->packed.bytes + list.span.end;
    int64_t row = list.number[OH_SAYS_GPU];
    for (int64_t position = 0; position < gpu; position++) {
        if (*at != ',' || !isdigit((uint8_t)at[1])) return gpu;
        row = strtoll(at + 1, &at, 10);
    }
    if (gpu < 0 && *at == ',') return -1;
    if (row != oh_max(gpu, 0)) log->signs |= OH_SIGN_RENUMBERED;
    return row;
}

static void read_table(const char *packed, int64_t wanted, oh_log *log) {
    const char *slices = strstr(packed, "MIGdevices:");
    int64_t first = -1, used, total, seen = 0;
    bool several = false;
    for (const char *slash = strstr(packed, "B/"); slash && seen < 100 * MOST_GPUS;
         slash = strstr(slash + 1, "B/")) {
        const char *cell = slash;
        while (cell > packed && cell[-1] != '|' && slash - cell < 16) cell--;
        if (cell == packed || oh_log_size(cell, &used) != slash + 1 ||
            !oh_log_size(slash + 2, &total) || total < 64 * OH_MIB)
            continue;
        const bool slice = slices && cell > slices;
        const char *heading = slice ? NULL : heading_before(packed, cell - 1);
        const int64_t index = heading ? strtol(heading, NULL, 10) : seen;
        if (!seen++) first = index;
        several |= index != first && !slice;
        if (index != (wanted >= 0 ? wanted : first) && !slice) continue;
        log->smi_gpu = index;
        log->number[OH_SAYS_SMI_USED] = used;
        log->number[OH_SAYS_SMI_TOTAL] = total;
        if (slice) break;
    }
    if (wanted < 0 && !several) log->number[OH_SAYS_GPU] = first;
    const char *list = strstr(packed, "Processes:"), *rule = list ? strstr(list, "==|") : NULL;
    if (rule && (rule[3] == '+' || oh_starts_with(rule + 3, "|Norunning")))
        log->signs |= OH_SIGN_NOBODY_LISTED;
}

/* From the nearest to the farthest; -1 for anything else. */
static int link_at(const char **at) {
    static const char *const names[] = {"X", "NV", "PIX", "PXB", "PHB", "NODE", "SYS", "SOC"};
    for (int i = 0; i < OH_COUNT(names); i++) {
        if (!oh_starts_with(*at, names[i])) continue;
        *at += strlen(names[i]);
        if (i == 1) *at += strspn(*at, "0123456789");
        return i;
    }
    return -1;
}

static void read_topology(const char *packed, oh_log *log) {
    const char *at = strstr(packed, "GPU0GPU1");
    int count = 0, nearest = INT32_MAX, farthest = 0, links[MOST_GPUS][MOST_GPUS];
    for (;
         at && oh_starts_with(at, "GPU") && count < MOST_GPUS && strtol(at + 3, NULL, 10) == count;
         count++)
        at += 3 + strspn(at + 3, "0123456789");
    for (int row = 0; row < count; row++) {
        if (!(at = strstr(at, oh_arena_printf(&log->arena, "GPU%d", row)))) return;
        at += 3 + strspn(at + 3, "0123456789");
        for (int column = 0; column < count; column++) {
            if ((links[row][column] = link_at(&at)) < 0) return;
            if (row != column) nearest = (int)oh_min(nearest, links[row][column]);
            farthest = (int)oh_max(farthest, links[row][column]);
        }
    }
    bool placed[MOST_GPUS] = {0};
    for (int row = 0; row < count && nearest < farthest; row++) {
        const char *set = "";
        for (int column = row + 1; column < count && !placed[row]; column++) {
            if (links[row][column] != nearest) continue;
            set = oh_arena_printf(&log->arena, "%s,%d", set, column);
            placed[column] = true;
        }
        if (*set)
            log->near_sets =
                oh_arena_printf(&log->arena, "%s%s%d%s", log->near_sets ? log->near_sets : "",
                                log->near_sets ? " or " : "", row, set);
    }
}

void oh_log_read_smi(const oh_paste *paste, oh_log *log) {
    read_table(oh_text_string(&paste->packed), wanted_row(paste, log), log);
    read_topology(oh_text_string(&paste->packed), log);
}
