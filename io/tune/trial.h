/* One trial: the user's command with a layout filled in, run, and its log read. */
#ifndef SC_TUNE_TRIAL_H
#define SC_TUNE_TRIAL_H
#include "io/tune/history.h"

typedef struct {
    const char **words;
    int n_words;
    const char *log; /* a file that has the metric, with placeholders; or NULL */
    sc_pattern metric, memory;
} sc_trial_command;

/* SC_ERR_INPUT: no setting would reach the command. Lesser doubts become notes of the study. */
sc_status sc_trial_check(sc_study *study, const sc_trial_command *command, sc_error *err);

typedef struct {
    const char *folder; /* for its log, output.log */
    double limit_s;
    bool final;
} sc_trial_place;

/* Takes trial->option and fills in the rest but the number. A command that fails is a result, not
 * an error. Files that were rewritten are restored on every path. SC_STOPPED: as sc_process_run. */
sc_status sc_trial_run(sc_study *study, const sc_trial_command *command, sc_trial_place place,
                       sc_trial *trial, sc_error *err);

#define SC_NO_METRIC "no metric" /* how such a trial's error starts */

#endif
