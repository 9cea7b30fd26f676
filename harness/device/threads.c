#include "harness/device/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "harness/base/size.h"

/* Kernels follow each other within microseconds, so a worker polls for a while before it sleeps. */
enum { MOST_THREADS = 64, POLLS = 200 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool started;
    oh_range_work work;
    const void *args;
    int64_t count, parts;
    atomic_int_fast64_t unclaimed, unfinished;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

int oh_thread_count(void) {
    static int count;
    if (count) return count;
    cpu_set_t cores;
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t wanted = asked ? strtol(asked, NULL, 10) : 0;
    if (wanted < 1) wanted = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
    count = (int)oh_min(wanted, MOST_THREADS);
    return count;
}

static void take_parts(void) {
    int_fast64_t left = atomic_load(&pool.unclaimed);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) continue;
        const int64_t step = oh_ceil_div(pool.count, pool.parts),
                      begin = (pool.parts - left) * step;
        if (begin < pool.count) pool.work(begin, oh_min(begin + step, pool.count), pool.args);
        atomic_fetch_sub(&pool.unfinished, 1);
        left = atomic_load(&pool.unclaimed);
    }
}

static void *serve(void *unused) {
    for (;;) {
        for (int i = 0; i < POLLS && !atomic_load(&pool.unclaimed); i++) sched_yield();
        pthread_mutex_lock(&pool.lock);
        while (!atomic_load(&pool.unclaimed)) pthread_cond_wait(&pool.wake, &pool.lock);
        pthread_mutex_unlock(&pool.lock);
        take_parts();
    }
    return unused;
}

/* A thread that cannot be started only costs time. Signals are left to the main thread. */
static void start(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t thread;
    for (int i = 1; i < oh_thread_count(); i++)
        if (pthread_create(&thread, NULL, serve, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pool.started = true;
}

void oh_threads_run(oh_range_work work, int64_t count, int64_t parts, const void *args) {
    if (parts <= 1 || oh_thread_count() == 1) {
        work(0, count, args);
        return;
    }
    if (!pool.started) start();
    pool.work = work;
    pool.args = args;
    pool.count = count;
    pool.parts = parts;
    atomic_store(&pool.unfinished, parts);
    pthread_mutex_lock(&pool.lock);
    atomic_store(&pool.unclaimed, parts);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
    take_parts();
    while (atomic_load(&pool.unfinished)) sched_yield();
}
