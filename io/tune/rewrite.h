/* The user's files that tuning changes for one trial.
 *
 * While FILE is changed, the original lies beside it as FILE.stagecut-original. So it comes back
 * with its bytes, mode and time, and is not lost even if we are killed. */
#ifndef SC_TUNE_REWRITE_H
#define SC_TUNE_REWRITE_H
#include "base/text.h"
#include "io/json.h"

/* Starts as {0}. */
typedef struct {
    struct sc_rewrite *files;
    int count;
    sc_notes notes;
} sc_rewrites;

/* Takes the value, for a dotted key of a JSON or YAML file. Nothing is written yet. */
sc_status sc_rewrites_set(sc_rewrites *rewrites, const char *path, const char *key, json_t *value,
                          sc_error *err);
sc_status sc_rewrites_apply(sc_rewrites *rewrites, sc_error *err);

/* Due after any of the above, whether it failed or not. Frees all but the notes. */
void sc_rewrites_restore(sc_rewrites *rewrites);

#endif
