/* Simulated annealing (Kirkpatrick et al., 1983) among the walks of a cut graph. A walk's time is
 * taken to be its longest known path, which a move changes in a few edges. So only a cut that may
 * beat the best is simulated, and if it does not, its path shows why. */
#include "plan/cut_graph.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/annealing.h"

#include <math.h>
#include <string.h>

#define FIRST_HEAT 0.002   /* a move that loses this share is often taken */
enum { MOVE_EFFORT = 30 }; /* of drawing one */

typedef struct {
    int *cut, *edges;
    double lengths_s[SC_MOST_PATHS], longest_s; /* of the known paths */
} point;

/* False if one of those stages is not in the graph. */
static bool find_edges(const sc_cut_graph *g, point *p, int first, int last)
{
    for (int stage = first; stage <= last; stage++)
        if ((p->edges[stage] = sc_cut_graph_edge(g, p->cut, stage)) < 0)
            return false;
    return true;
}

static void measure(sc_cut_graph *g, point *p)
{
    p->longest_s = 0;
    for (int i = 0; i < g->n_paths; i++) {
        p->lengths_s[i] = 0;
        for (int stage = 0; stage < g->n_stages; stage++)
            p->lengths_s[i] += g->paths[i].length_s[p->edges[stage]];
        p->longest_s = sc_larger(p->longest_s, p->lengths_s[i]);
    }
    g->effort += (int64_t)g->n_paths * g->n_stages;
}

/* Sets `next` to a neighbour of `now`. False if it is no walk, or a path passes the bar. */
static bool move(sc_cut_graph *g, const point *now, double bar_s, uint64_t *seed, point *next)
{
    const int from = (int)sc_random_below(seed, g->n_stages),
              to = sc_anneal_partner(seed, from, g->n_stages),
              cutpoints = sc_random_below(seed, 4) ? 1 : 2;
    const int first = SC_MIN(from, to), last = SC_MAX(from, to);
    memcpy(next->cut, now->cut, (size_t)(g->n_stages + 1) * sizeof *next->cut);
    memcpy(next->edges, now->edges, (size_t)g->n_stages * sizeof *next->edges);
    for (int bound = first + 1; bound <= last; bound++)
        next->cut[bound] += from < to ? -cutpoints : cutpoints;
    g->effort += MOVE_EFFORT;
    if (!find_edges(g, next, first, last))
        return false;
    next->longest_s = 0;
    for (int i = 0; i < g->n_paths && next->longest_s <= bar_s; i++) {
        const double *length_s = g->paths[i].length_s;
        next->lengths_s[i] = now->lengths_s[i];
        for (int stage = first; stage <= last; stage++)
            next->lengths_s[i] += length_s[next->edges[stage]] - length_s[now->edges[stage]];
        next->longest_s = sc_larger(next->longest_s, next->lengths_s[i]);
        g->effort += last - first + 3;
    }
    return next->longest_s <= bar_s;
}

static void cool(sc_cut_graph *g, int64_t effort, point *now, point *next)
{
    const int64_t end = g->effort + effort;
    uint64_t seed = (uint64_t)end;
    measure(g, now);
    while (g->effort < end) {
        const double heat = FIRST_HEAT * (double)(end - g->effort) / (double)effort,
                     bar_s = now->longest_s * (1 - heat * log(1 - sc_random_unit(&seed)));
        if (!move(g, now, bar_s, &seed, next))
            continue;
        const bool may_win = !sc_cut_graph_is_too_slow(g, next->longest_s);
        if (!may_win || sc_cut_graph_try(g, next->cut, true) <= bar_s) {
            point *const left = now;
            now = next;
            next = left;
        }
        if (may_win)
            measure(g, now);
    }
}

void sc_cut_graph_anneal(sc_cut_graph *g, int64_t effort)
{
    const ptrdiff_t room = g->n_stages + 1;
    int *ints = sc_alloc(4 * room, sizeof *ints);
    point now = {.cut = ints, .edges = ints + room},
          next = {.cut = ints + 2 * room, .edges = ints + 3 * room};
    memcpy(now.cut, g->best, (size_t)room * sizeof *ints);
    if (g->n_stages > 1 && find_edges(g, &now, 0, g->n_stages - 1))
        cool(g, effort, &now, &next);
    free(ints);
}
