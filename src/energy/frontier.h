/* The time-energy frontier of a step: which clock each instruction gets, for every deadline.
 * The problem is that of Perseus (Chung et al., 2024). Every point is a replay of the table. */
#ifndef SC_ENERGY_FRONTIER_H
#define SC_ENERGY_FRONTIER_H
#include "energy/clocks.h"
#include "energy/graph.h"

enum { SC_MAX_ENERGY_INSTRUCTIONS = 1 << 17 }; /* of one pipeline's step */

typedef struct {
    sc_step_cost outcome;
    sc_pick *picks;
} sc_frontier_point;

/* Joules are those of all the table's pipelines, waiting included. */
typedef struct {
    sc_step_cost baseline;     /* every instruction at its maximum clock */
    sc_frontier_point *points; /* each slower than the one before, and cheaper */
    int n_points, chosen;      /* the cheapest within the slowdown */
    double bound_j;            /* no clocks do better within the slowdown, even if they are mixed */
    sc_energy_graph graph;
} sc_frontier;

/* `slowdown` is a share of the baseline's time. The caller frees *out, also on failure.
 * SC_ERR_INPUT: the step is too long, or the table lacks one of the schedule's instructions. */
sc_status sc_frontier_find(const sc_energy_table *table, sc_pipeline shape, double slowdown,
                           sc_frontier *out, sc_error *err);
void sc_frontier_free(sc_frontier *frontier);

sc_clock_lists sc_frontier_clocks(const sc_frontier *frontier, int point); /* The caller frees. */

#endif
