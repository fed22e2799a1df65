/* Runs the user's command as an argument list, and ends every process that it started.
 *
 * A process cannot clean up after its own SIGKILL, so `tune` is two. The one that the user started
 * only waits. Its child, in a session of its own, runs the search, and takes the parent's death as
 * a request to stop. Both adopt orphans (PR_SET_CHILD_SUBREAPER), so a worker stays their
 * descendant even if it starts a session of its own, as Paddle's do. */
#ifndef SC_PROCESS_H
#define SC_PROCESS_H
#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Forks, and gives true in the child. There, Ctrl-C and its like only make
 * sc_process_asked_to_stop true. The parent gets false once the child has ended, and its exit
 * status. If the child was killed, its trial has been ended, and `err` says so. */
bool sc_process_detach(sc_status *status, sc_error *err);
bool sc_process_asked_to_stop(void);

typedef struct {
    pid_t pid;
    bool ended;
    int exit_status, signal; /* 0 and 0 for success */
} sc_process;

/* Both lists end with NULL, and both outputs go to `log`. SC_ERR_INPUT: it cannot be started. */
sc_status sc_process_start(char *const *argv, char *const *environment, int log, sc_process *out,
                           sc_error *err);

/* Sleeps for a moment, and notes whether it has ended. True while it or anything that it started
 * is alive. */
bool sc_process_poll(sc_process *process);

/* Sends every descendant SIGTERM, and later SIGKILL. SC_ERR_RUN: one outlives that too. */
sc_status sc_process_end_all(sc_error *err);

#endif
