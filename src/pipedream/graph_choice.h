/* How far a graph is searched, and what a user must know of the plan that is found. */
#ifndef SC_GRAPH_CHOICE_H
#define SC_GRAPH_CHOICE_H
#include "pipedream/graph_plan.h"

/* All of its cuts, or a sample of too many. The caller frees them. */
sc_graph_cuts sc_graph_choose_cuts(const sc_graph *graph, bool exhaustive, sc_notes *notes);

/* `proven`: no plan is faster. The caller frees *out, except on failure. SC_ERR_NO_FIT: none fits.
 */
sc_status sc_graph_choose_plan(const sc_graph *graph, const sc_graph_cuts *cuts,
                               const sc_graph_problem *problem, sc_graph_plan *out, bool *proven,
                               sc_notes *notes, sc_error *err);

#endif
