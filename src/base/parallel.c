#include "base/parallel.h"

#include "base/arith.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    MOST_CPUS = 8192,      /* that Linux can be built for; it refuses a mask that is too short */
    STACK_BYTES = 8 << 20, /* a main thread's; under `ulimit -s unlimited` others get only 2 MiB */
};

typedef struct {
    sc_task *task;
    void *context;
    int count;
    atomic_int next_index, next_worker;
} task_queue;

static _Thread_local bool shares_cores;

static int usable_cores(void)
{
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
}

static void *work(void *shared)
{
    task_queue *queue = shared;
    const int worker = queue->next_worker++;
    const bool shared_before = shares_cores;
    shares_cores |= queue->count > 1;
    for (int index; (index = queue->next_index++) < queue->count;)
        queue->task(queue->context, index, worker);
    shares_cores = shared_before;
    return NULL;
}

bool sc_parallel_has_siblings(void)
{
    return shares_cores;
}

/* The caller works too, so all gets done even if the system grants no thread. */
void sc_parallel_for(int count, sc_task *task, void *context)
{
    task_queue queue = {.task = task, .context = context, .count = count};
    const int cores = shares_cores ? 1 : usable_cores();
    const int workers = SC_MIN(SC_MIN(count, cores), SC_MOST_WORKERS);
    pthread_t threads[SC_MOST_WORKERS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int started = 0;
    while (started < workers - 1 &&
           pthread_create(&threads[started], &attributes, work, &queue) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    work(&queue);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
