/* A search by trials: where it keeps its files, how it resumes, and when it ends. Warnings go to
 * the study's notes. */
#ifndef SC_TUNE_SEARCH_H
#define SC_TUNE_SEARCH_H
#include "io/plan_request.h"
#include "io/tune/trial.h"

/* Candidate i is the study's option i. It points into itself, so it stays where it was opened. */
typedef struct {
    sc_study study;
    sc_stored_plan plan; /* the first, where the candidates are plans */
    sc_planner planner;
    sc_planner without_sp; /* the same with no sequence parallelism; it borrows the request */
    sc_pricer *pricers[2]; /* of those two; the second may be NULL */
    sc_tuner tuner;
    sc_trial_command command;
    sc_history history;
    char *history_path, *folder; /* the second is that of the latest run */
    int lock;                    /* a descriptor, or -1 */
    double start_s;              /* of this search's first trial, or 0 */
} sc_tuning;

/* `folder` is NULL for the one of the file's own tool. The caller closes *out, also on failure. */
sc_status sc_tuning_open(const char *path, const char *folder, sc_tuning *out, sc_error *err);
void sc_tuning_close(sc_tuning *tuning);

/* The metric's own words say whether more is better, else the file. SC_ERR_INPUT, if `strict`: the
 * file contradicts those words, and would name the slowest layout best. */
sc_status sc_tuning_settle_direction(sc_study *study, bool strict, sc_error *err);

/* Two tuners would overwrite each other's history. The lock lasts until closing. */
sc_status sc_tuning_lock(sc_tuning *tuning, sc_error *err);

sc_status sc_tuning_resume(sc_tuning *tuning, bool retry, sc_error *err); /* once it is priced */

/* The trials that the limit has room for. The caller frees the values. */
sc_ints sc_tuning_order(const sc_tuning *tuning);

const char *sc_tuning_ending(const sc_tuning *tuning); /* why; NULL while it should go on */

/* Adds a trial to the history, which stays there even if saving fails. */
sc_status sc_tuning_try_next(sc_tuning *tuning, sc_error *err);

/* Sets `folder` to the first free KIND_NUMBER beside the history, and gives that number. */
int sc_tuning_new_folder(sc_tuning *tuning, const char *kind, int number);
char *sc_tuning_path(const sc_tuning *tuning, const char *name); /* beside it; the caller frees */

sc_status sc_tuning_run_best(sc_tuning *tuning, sc_error *err); /* in `folder` */

#endif
