/* Independent tasks side by side, on the cores that the process may use. */
#ifndef SC_PARALLEL_H
#define SC_PARALLEL_H
#include <stdbool.h>

/* The largest searches take 40 MB each, and a plan is to stay under 200 MB. */
enum { SC_MOST_WORKERS = 4 };

/* Tasks that run at the same time have different workers, each below SC_MOST_WORKERS. Which one a
 * task gets is chance, so its result must not depend on that. */
typedef void sc_task(void *context, int index, int worker);

/* Calls the task once for each index below `count`, and returns when all have ended. The affinity
 * mask bounds the threads. A call from within a task starts none. */
void sc_parallel_for(int count, sc_task *task, void *context);

/* Whether the caller is one of several tasks, however many cores there are. */
bool sc_parallel_has_siblings(void);

#endif
