/* The user's training command, and the placeholders in it. */
#ifndef SC_TUNE_COMMAND_H
#define SC_TUNE_COMMAND_H
#include "io/tune/study.h"

typedef struct {
    const char **words;
    int n_words;
    char **environment; /* as we got it */
    const char *log;    /* a file that has the metric, with placeholders; or NULL */
    sc_pattern metric, memory;
} sc_trial_command;

/* SC_ERR_INPUT: no setting would reach the command. Lesser doubts become notes of the study. */
sc_status sc_trial_check(sc_study *study, const sc_trial_command *command, sc_error *err);

/* With a trial's values filled in. */
typedef struct {
    char **argv; /* ends with NULL */
    char *log;   /* may be empty */
} sc_filled_command;

sc_filled_command sc_command_fill(const sc_trial_command *command, const sc_study *study,
                                  const sc_tune_option *option, const sc_trial_setup *setup);
void sc_filled_command_free(sc_filled_command *command);

#endif
