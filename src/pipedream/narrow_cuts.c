/* Seeded random walks (Metropolis et al., 1953). Each starts at a cut along the nodes' order, and
 * moves nearby nodes across it, seldom accepting a move after which much more crosses. */
#include "pipedream/narrow_cuts.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hash.h"
#include "pipedream/node_set.h"

#include <math.h>
#include <string.h>

/* Chosen on PipeDream's Inception-v3 and NASNets, whose modules have up to about 50 nodes. */
enum { MOST_WALKS = 1500, MOVES = 3000, REACH = 50 };
#define HEAT 0.15 /* a move that sends this share more is often taken */

typedef struct {
    const sc_graph *graph;
    const uint64_t *costless;
    int n_words;
    sc_graph_load all;
    uint64_t seed;
    int *uses; /* of each node's output */

    uint64_t *members;
    int *uses_after; /* those that lie beyond the cut */
    double compute_s, crossing_bytes;

    uint64_t *narrowest;
    double least_bytes[SC_NARROW_CUTS];
} walker;

/* An output that cannot be sent counts for more than any that can. */
static double output_bytes(const walker *w, int node)
{
    const sc_graph_node *own = &w->graph->nodes[node];
    const bool is_stuck = own->output == SC_OUTPUT_LOCAL && !sc_set_has(w->costless, node);
    return is_stuck ? w->all.activation_bytes : own->load.activation_bytes;
}

/* To its other side. A second move undoes it. */
static void move(walker *w, int node)
{
    const sc_graph_node *own = &w->graph->nodes[node];
    const int sign = sc_set_has(w->members, node) ? -1 : 1;
    sc_set_flip(w->members, node);
    w->compute_s += sign * own->load.compute_s;
    w->crossing_bytes += w->uses[node] ? sign * output_bytes(w, node) : 0;
    for (int e = 0; e < own->from.count; e++) {
        const int from = own->from.values[e], crossed = w->uses_after[from] > 0;
        w->uses_after[from] -= sign;
        w->crossing_bytes += ((w->uses_after[from] > 0) - crossed) * output_bytes(w, from);
    }
}

static void start_before(walker *w, int first_after)
{
    memset(w->members, 0, (size_t)w->n_words * sizeof *w->members);
    memcpy(w->uses_after, w->uses, (size_t)w->graph->n_nodes * sizeof *w->uses);
    w->compute_s = w->crossing_bytes = 0;
    for (int node = 0; node < w->graph->n_nodes; node++)
        if (node < first_after || sc_set_has(w->costless, node))
            move(w, node);
}

static bool can_move(const walker *w, int node)
{
    if (node < 0 || node >= w->graph->n_nodes || sc_set_has(w->costless, node))
        return false;
    return sc_set_has(w->members, node) ? w->uses_after[node] == w->uses[node]
                                        : sc_set_can_join(w->graph, w->members, node);
}

static void keep_if_narrowest(walker *w)
{
    const double share = w->compute_s > 0 ? w->compute_s / w->all.compute_s : 0;
    const ptrdiff_t place = SC_MIN((int)(share * SC_NARROW_CUTS), SC_NARROW_CUTS - 1);
    if (w->crossing_bytes < w->least_bytes[place]) {
        w->least_bytes[place] = w->crossing_bytes;
        memcpy(&w->narrowest[place * w->n_words], w->members,
               (size_t)w->n_words * sizeof *w->members);
    }
}

static void walk_around(walker *w, int centre)
{
    start_before(w, centre);
    for (int i = 0; i < MOVES; i++) {
        const int node = centre - REACH + (int)sc_random_below(&w->seed, REACH + REACH);
        if (!can_move(w, node))
            continue;
        const double bar_bytes = w->crossing_bytes * (1 - HEAT * log(1 - sc_random_unit(&w->seed)));
        move(w, node);
        if (w->crossing_bytes > bar_bytes)
            move(w, node);
        else
            keep_if_narrowest(w);
    }
}

uint64_t *sc_narrow_cuts(const sc_graph *graph, const uint64_t *costless, int n_words)
{
    const int n = graph->n_nodes;
    walker w = {.graph = graph,
                .costless = costless,
                .n_words = n_words,
                .all = sc_graph_total(graph),
                .uses = sc_alloc(n, sizeof(int)),
                .members = sc_alloc(n_words, sizeof(uint64_t)),
                .uses_after = sc_alloc(n, sizeof(int)),
                .narrowest = sc_alloc((int64_t)SC_NARROW_CUTS * n_words, sizeof(uint64_t))};
    for (int node = 0; node < n; node++)
        for (int e = 0; e < graph->nodes[node].from.count; e++)
            w.uses[graph->nodes[node].from.values[e]]++;
    for (ptrdiff_t place = 0; place < SC_NARROW_CUTS; place++) {
        w.least_bytes[place] = INFINITY;
        memcpy(&w.narrowest[place * n_words], costless, (size_t)n_words * sizeof *costless);
    }
    for (int centre = 0; centre < n; centre += (int)sc_ceil_div(n, MOST_WALKS))
        walk_around(&w, centre);
    free(w.uses_after);
    free(w.members);
    free(w.uses);
    return w.narrowest;
}
