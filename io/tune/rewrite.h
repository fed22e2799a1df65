/* The user's JSON and YAML files, with the settings of one trial in them.
 *
 * The changed text of params.json is written beside it, as params.stagecut-trial.json. If the
 * command names the file, it is given that copy, and the file is never touched. Otherwise the copy
 * takes the file's place for the trial, and the original waits as params.json.stagecut-original, to
 * come back with its bytes, mode and time. These two files are all that restoring needs, so a later
 * run can do it for one that was killed. */
#ifndef SC_TUNE_REWRITE_H
#define SC_TUNE_REWRITE_H
#include "base/text.h"
#include "io/json.h"

/* Starts as {0}. */
typedef struct {
    struct sc_rewrite *files;
    int count;
} sc_rewrites;

/* `edits` maps paths to objects of dotted keys and their values. Words of `argv`, which ends with
 * NULL, may be replaced. */
sc_status sc_rewrites_apply(sc_rewrites *rewrites, json_t *edits, char **argv, sc_notes *notes,
                            sc_error *err);

/* Due after that, whether it failed or not. What the user has edited meanwhile stays. */
sc_status sc_rewrites_restore(sc_rewrites *rewrites, sc_notes *notes, sc_error *err);

/* Restores what a killed run left of those files. */
sc_status sc_rewrites_recover(json_t *edits, sc_notes *notes, sc_error *err);

#endif
