/* The cuts of one layout as walks through a graph. For use inside src/plan.
 *
 * Its nodes are the places where each bound may lie, and an edge is a stage that fits and is not
 * too slow by itself. Each cut that is simulated leaves its critical path behind (sim/paths.h),
 * which gives every edge a length: no cut is faster than the sum along its walk. */
#ifndef SC_CUT_GRAPH_H
#define SC_CUT_GRAPH_H
#include "sim/margins.h"
#include "sim/paths.h"

enum { SC_MOST_PATHS = 48 };

typedef struct {
    int from, to; /* nodes */
    int end;      /* the cutpoint at which its stage ends */
    bool is_dead; /* No cut that is faster than the best has it. */
} sc_cut_edge;

typedef struct {
    double *length_s, *detour_s; /* of each edge; the second: beyond the shortest way on */
    double shortest_s;
} sc_cut_path;

typedef struct {
    sc_sim *sim;
    int n_stages;
    bool has_chunks;
    double best_s;
    int *best;      /* borrowed */
    int64_t effort; /* instructions replayed, and lengths looked up */
    int64_t effort_at_best;

    int *low, *high;    /* where each bound may lie */
    bool is_whole;      /* Those windows leave out no faster cut. */
    int *first_node;    /* of each bound, and then their count */
    int *first_edge;    /* of each node, likewise */
    sc_cut_edge *edges; /* by node and then by end, so each leads to a later one */
    sc_stage_terms *terms;
    int n_edges, n_alive, alive_when_measured;
    int widest; /* the most edges of one node */

    sc_cut_path paths[SC_MOST_PATHS];
    int n_paths, paths_so_far;
    double least_s; /* No walk is faster, unless the best is. */
    sc_stage_terms *counts;
    double *node_s;
} sc_cut_graph;

/* Finds the windows for cuts of the simulator's layout that are faster than `below_s`. False if
 * there are none. The caller frees it either way. */
bool sc_cut_graph_open(sc_cut_graph *graph, sc_sim *sim, double below_s, int *best);
void sc_cut_graph_free(sc_cut_graph *graph);

/* With one chunk and too many edges, it first narrows the windows around the best cut. */
void sc_cut_graph_list_edges(sc_cut_graph *graph);

/* The edge of that stage in the cut, or -1. */
int sc_cut_graph_edge(const sc_cut_graph *graph, const int *cut, int stage);

/* Adds the path of the last simulated step. The oldest gives way to it. */
void sc_cut_graph_add_path(sc_cut_graph *graph);

/* Simulates the cut, adds its path and gives its step. It is the new best if it fits and is. */
double sc_cut_graph_try(sc_cut_graph *graph, const int *cut, bool fits);

static inline bool sc_cut_graph_is_too_slow(const sc_cut_graph *graph, double bound_s)
{
    return bound_s * SC_TIE >= graph->best_s;
}

/* Spends about that effort on small changes to the best cut, which has one chunk. */
void sc_cut_graph_anneal(sc_cut_graph *graph, int64_t effort);

#endif
