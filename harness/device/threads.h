/* A pool of one thread for each core, started at first use. */
#pragma once

#include <stdint.h>

typedef void (*oh_range_work)(int64_t begin, int64_t end, const void *args);

/* OMP_NUM_THREADS, or else the cores that the process may use. */
int oh_thread_count(void);
/* Splits 0..count into `parts` ranges, and returns when all are done. For one caller at a time. */
void oh_threads_run(oh_range_work work, int64_t count, int64_t parts, const void *args);
