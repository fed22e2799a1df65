/* Runs the user's command: as an argument list, in a process group of its own. */
#ifndef SC_PROCESS_H
#define SC_PROCESS_H
#include "base/error.h"

#include <stdbool.h>

/* From here on, Ctrl-C and the other signals that ask us to stop wait until one of the two
 * functions below takes them, so that the caller always gets to clean up. */
void sc_process_hold_signals(void);
bool sc_process_asked_to_stop(void);

typedef struct {
    bool timed_out;
    int exit_status, signal; /* 0 and 0 for success */
    double elapsed_s;
} sc_ending;

/* `argv` ends with NULL, and both outputs go to `log`. When it returns, the group has ended.
 * SC_ERR_INPUT: it cannot be started. SC_STOPPED: we were asked to stop. */
sc_status sc_process_run(char *const *argv, const char *log, double limit_s, sc_ending *out,
                         sc_error *err);

#endif
