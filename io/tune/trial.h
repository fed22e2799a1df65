/* One trial: the user's command with a layout filled in, run, and its log read. */
#ifndef SC_TUNE_TRIAL_H
#define SC_TUNE_TRIAL_H
#include "io/tune/command.h"
#include "io/tune/history.h"

typedef struct {
    const char *folder; /* for its log, output.log */
    double limit_s;
    bool final; /* the real run: it has no limit, and what it leaves in the background goes on */
} sc_trial_place;

/* Takes trial->option and fills in the rest but the number. A command that fails is a result, not
 * an error. Files that were rewritten are restored on every path. Only after sc_process_detach.
 * SC_STOPPED: we were asked to stop. */
sc_status sc_trial_run(sc_study *study, const sc_trial_command *command, sc_trial_place place,
                       sc_trial *trial, sc_error *err);

#define SC_NO_METRIC "no metric" /* how such a trial's error starts */

#endif
