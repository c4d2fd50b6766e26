/* The threads that all kernels share. They need no OpenMP, which Apple's compiler lacks.
 *
 * The caller works too, and each thread claims the next free task, so nobody waits for a thread
 * that has not been given a core. An idle thread yields and soon sleeps, which leaves its core to other runs.
 */
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "common.h"

#define SPIN_NANOSECONDS 400000 /* longer than the Python between two kernels of an update */
#define STACK_BYTES (4 << 20)

typedef struct {
    pthread_mutex_t in_use, sleeping;
    pthread_cond_t started, finished;
    int workers, count;
    Task *task;
    void *job;
    fenv_t rounding; /* the caller's, which may flush denormals */
    atomic_int unclaimed, unfinished;
} Pool;
#define EMPTY_POOL \
    {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER}
static Pool pool = EMPTY_POOL;

static long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int has_tasks(void) { return pool.unclaimed > 0; }
static int is_done(void) { return pool.unfinished == 0; }

static void wait_until(int ready(void), pthread_cond_t *change) {
    for (const long long began = nanoseconds(); nanoseconds() - began < SPIN_NANOSECONDS; sched_yield())
        if (ready()) return;
    pthread_mutex_lock(&pool.sleeping);
    while (!ready()) pthread_cond_wait(change, &pool.sleeping);
    pthread_mutex_unlock(&pool.sleeping);
}

static void wake(pthread_cond_t *change, int sleepers) {
    pthread_mutex_lock(&pool.sleeping); /* so that nobody is between a check and falling asleep */
    pthread_mutex_unlock(&pool.sleeping);
    while (sleepers--) pthread_cond_signal(change);
}

/* The job is read only after a claim, and cannot change until the claimed task is finished. */
static void take_tasks(int is_worker) {
    for (int left; (left = pool.unclaimed) > 0;) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) continue;
        if (is_worker) fesetenv(&pool.rounding);
        pool.task(pool.job, pool.count - left);
        if (--pool.unfinished == 0) wake(&pool.finished, 1);
    }
}

static void *work(void *unused) {
    for (;;) wait_until(has_tasks, &pool.started), take_tasks(1);
    return unused;
}

/* If the system refuses a thread, the others do its share. Signals are left to Python's threads. */
static void start_workers(int count) {
    sigset_t all, before;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (pool.workers < count && !pthread_create(&thread, &attributes, work, 0)) pool.workers++;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

const int lanes = LANES; /* for Python, which lays out the convolutions */

void share_tasks(Task *task, void *job, int count, int threads) {
    const int helpers = (threads < count ? threads : count) - 1;
    if (helpers < 1 || pthread_mutex_trylock(&pool.in_use)) {
        for (int index = 0; index < count; index++) task(job, index);
        return;
    }
    if (pool.workers < helpers) start_workers(helpers);
    fegetenv(&pool.rounding);
    pool.task = task, pool.job = job, pool.count = count, pool.unfinished = count;
    pool.unclaimed = count;
    wake(&pool.started, helpers);
    take_tasks(0);
    wait_until(is_done, &pool.finished);
    pthread_mutex_unlock(&pool.in_use);
}

/* A forked child has none of its parent's threads, and starts its own. */
static void forget_workers(void) { pool = (Pool)EMPTY_POOL; }
__attribute__((constructor)) static void on_load(void) { pthread_atfork(0, 0, forget_workers); }
