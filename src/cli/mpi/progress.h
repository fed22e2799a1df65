/* A job's progress on standard error: one line that changes on a terminal, plain lines elsewhere.
 */
#ifndef SC_PROGRESS_H
#define SC_PROGRESS_H
#include <stdbool.h>

/* Starts as {0}. */
typedef struct {
    double started_s, printed_s;
    bool line_is_open;
} sc_progress;

/* left_s is negative while it is not known. */
void sc_progress_show(sc_progress *progress, const char *phase, int done, int total, double left_s);
void sc_progress_end(sc_progress *progress);

#endif
