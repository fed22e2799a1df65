/* The trials so far, as a CSV file in the dialect's columns, best first. */
#ifndef SC_TUNE_HISTORY_H
#define SC_TUNE_HISTORY_H
#include "io/tune/study.h"

typedef struct {
    int number;
    int option;       /* -1 for a row that is none of this study's; it is kept, and not used */
    json_t *settings; /* by the dialect's names */
    sc_trial_outcome outcome;
    double elapsed_s;
    char *error; /* may be empty */
} sc_trial;

/* Starts as {0}. It owns what its trials point to. */
typedef struct {
    sc_trial *trials; /* in the order in which they ran */
    int count;
    char *text; /* as we last read or wrote it. A file that says more is kept when we save. */
} sc_history;

/* A missing file is an empty history. The caller frees *out, also on failure.
 * SC_ERR_INPUT: it is no history, or one of another subject than the study's. */
sc_status sc_history_read(const sc_study *study, const char *path, sc_history *out, sc_error *err);
sc_status sc_history_check_writable(const char *path, sc_error *err);
sc_status sc_history_save(sc_study *study, sc_history *history, const char *path, sc_error *err);

/* Drops the trials that gave no metric and did not run out of memory. */
void sc_history_forget_failures(sc_history *history);
void sc_history_free(sc_history *history);

/* The settings alone of those options. For Paddle, that is what its `customize` mode runs. */
sc_status sc_history_save_order(sc_study *study, const sc_ints *options, const char *path,
                                sc_error *err);

#endif
