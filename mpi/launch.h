/* Starting and ending MPI, and the signals that ask a job to stop. */
#ifndef SC_LAUNCH_H
#define SC_LAUNCH_H
#include "base/error.h"

#include <stdbool.h>

/* A process that no launcher started runs alone, without MPI's slow start-up.
 * SC_ERR_INPUT: it is one of several tasks that cannot find each other. */
sc_status sc_launch_start(double timeout_s, sc_error *err);
void sc_launch_finish(double timeout_s);

bool sc_launch_has_mpi(void);
char *sc_launch_library(void); /* "Open MPI v4.1.4", or empty. The caller frees it. */

/* SIGTERM, SIGINT or SIGUSR1 has come, once or more: its number, else 0. */
int sc_launch_signal(void);

/* With nothing to save, the first two end the process again, and the warning is ignored. */
void sc_launch_release_signals(void);

/* Some MPI calls have no form that can time out. Between these two, the process exits with status 1
 * once timeout_s has passed. The first two ranks say what they were `doing`, unless it is NULL. */
void sc_launch_guard(double timeout_s, const char *doing);
void sc_launch_guard_end(double timeout_s); /* the same, once all results are saved */
void sc_launch_unguard(void);

/* Prints the message and ends every rank, with status 1. */
void sc_launch_abort(const char *message) __attribute__((noreturn));

#endif
