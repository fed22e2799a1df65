/* What a history's trials were trials of: the metric, the model, the job and the cluster.
 *
 * Paddle's and FlagScale's columns have no room for these, so they lie beside the history, in
 * HISTORY.stagecut. A history without that file is judged by its own columns alone. */
#ifndef SC_TUNE_SUBJECT_H
#define SC_TUNE_SUBJECT_H
#include "io/json.h"

#define SC_SUBJECT_ENDING ".stagecut"
#define SC_SUBJECT_START "{\n  \"format\": \"stagecut-history\""

#define SC_SUBJECT_UNIT "unit_ns" /* of the metric, once a log has named one */

/* SC_ERR_INPUT: a key that both the file and `subject` have differs. The metric may change for as
 * long as no trial has given one. After that, `subject` takes the recorded unit. */
sc_status sc_subject_check(const char *path, json_t *subject, bool has_metrics, sc_error *err);

char *sc_subject_text(json_t *subject); /* The caller frees it. */

#endif
