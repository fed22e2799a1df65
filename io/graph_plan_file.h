/* A graph's plan as JSON, which carries the graph so that `export` needs nothing else. */
#ifndef SC_GRAPH_PLAN_FILE_H
#define SC_GRAPH_PLAN_FILE_H
#include "io/plan_format.h"
#include "pipedream/graph_plan.h"
#include "profile/profile.h"

/* The caller owns what these give. */
json_t *sc_graph_json(const char *name, const sc_graph *graph); /* its totals */
json_t *sc_stored_graphs_json(const sc_profile *profile);       /* those of each readable one */
json_t *sc_graph_plan_json(const char *name, const sc_graph *graph, const sc_graph_problem *problem,
                           const sc_graph_plan *plan);

/* Reads the graph, the stage of each node, and each stage's replicas, warm-up and GPUs. The caller
 * frees both, also on failure. */
sc_status sc_graph_plan_from_json(const json_t *object, sc_graph *graph, sc_graph_plan *plan,
                                  sc_error *err);

#endif
