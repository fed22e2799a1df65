/* A graph's plan as the files that PipeDream's converter and runtime take. */
#ifndef SC_EXPORT_PIPEDREAM_H
#define SC_EXPORT_PIPEDREAM_H
#include "base/text.h"

#include <jansson.h>

#define SC_GRAPH_NAME "graph.txt"
#define SC_CONF_NAME "conf.json"

typedef struct {
    sc_text graph, conf;
    sc_text ranks_map; /* "0:3,1:1", for convert_graph_to_model.py */
    int gpus;
    int64_t minibatch_multiple, minibatch_minimum;
    sc_notes notes;
} sc_graph_export;

/* The caller frees *out, also on failure. SC_ERR_INPUT: the plan is damaged, or would hang. */
sc_status sc_export_graph_plan(const json_t *plan, sc_graph_export *out, sc_error *err);
void sc_graph_export_free(sc_graph_export *export);

#endif
