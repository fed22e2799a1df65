/* Whether a conf.json will hang, why, and the repair. */
#ifndef SC_CONF_VERDICT_H
#define SC_CONF_VERDICT_H
#include "io/conf_file.h"
#include "io/graph_source.h"

typedef struct {
    sc_conf conf;
    int *safe; /* the least warm-ups that complete, and are no less than the file's */
    bool repaired;
    sc_run_outcome outcome, skips; /* in all; of the tensors that skip a stage */
    bool skips_checked;
    int minibatches; /* 0 if not given */
    int64_t multiple, minimum;
    sc_notes reasons;
} sc_verdict;

/* *out comes zeroed but for `minibatches`. The caller frees it, also on failure. */
sc_status sc_verdict_of_conf(const char *path, sc_verdict *out, sc_error *err);
void sc_verdict_free(sc_verdict *verdict);

/* Judges the tensors that skip a stage too, and prices the stages with their safe warm-ups. The
 * caller frees *plan, also on failure. */
sc_status sc_verdict_add_graph(sc_verdict *verdict, sc_graph_source *source, sc_graph_plan *plan,
                               sc_error *err);

#endif
