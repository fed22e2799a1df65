/* A depth-first search through the graph of cuts (plan/cut_graph.h). Under each known critical
 * path, the shortest way on from a node is a bound for all cuts that pass through it, and the
 * search turns back wherever such a bound reaches the best step so far. This is Benders
 * decomposition. Few cuts get as far as the simulator, since those that tie with an earlier one
 * mostly share its path.
 *
 * In a long pipeline it can get lost below a poor choice for the first stages. So whenever the
 * effort has grown by a third, annealing improves the best cut and the search starts again, with
 * the paths and the dead edges that it has. */
#include "plan/exact.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/cut_graph.h"

#include <math.h>

/* In the graph's units of effort, of about 2 ns. The last is for a single replay. */
enum {
    FIRST_ROUND_EFFORT = 300000,
    BRIEF_EFFORT = 2000000,
    MOST_EFFORT = 30000000,
    DEAREST_REPLAY = 62500
};

typedef struct {
    int edge;
    double bound_s;
} branch;

typedef struct {
    sc_cut_graph graph;
    sc_exact_goal goal;
    /* The walk so far: for each stage its edge, each path's bound before it, and the edges left. */
    int *taken, *trial, *n_left;
    double (*bounds_s)[SC_MOST_PATHS];
    branch *left;
    int full_rank;
    bool gave_up;
} searcher;

/* Takes that edge as the stage, and gives the highest bound. */
static double take(searcher *s, int stage, int edge_at)
{
    double most_s = s->graph.edges[edge_at].is_dead ? INFINITY : 0;
    for (int i = 0; i < s->graph.n_paths; i++) {
        const double bound_s = s->bounds_s[stage][i] + s->graph.paths[i].detour_s[edge_at];
        s->bounds_s[stage + 1][i] = bound_s;
        most_s = sc_larger(most_s, bound_s);
    }
    s->taken[stage] = edge_at;
    s->trial[stage + 1] = s->graph.edges[edge_at].end;
    s->graph.effort += s->graph.n_paths + 4;
    return most_s;
}

/* Walks the first stages again under the paths as they are now. Gives the first that is too slow,
 * or their count. */
static int retrace(searcher *s, int n_stages)
{
    for (int i = 0; i < s->graph.n_paths; i++)
        s->bounds_s[0][i] = s->graph.paths[i].shortest_s;
    int stage = 0;
    while (stage < n_stages &&
           !sc_cut_graph_is_too_slow(&s->graph, take(s, stage, s->taken[stage])))
        stage++;
    return stage;
}

/* The most promising comes last, and is taken first. */
static void list_branches(searcher *s, int stage, int node)
{
    branch *left = &s->left[(ptrdiff_t)stage * s->graph.widest];
    int count = 0;
    for (int i = s->graph.first_edge[node]; i < s->graph.first_edge[node + 1]; i++) {
        const double bound_s = s->graph.edges[i].is_dead ? INFINITY : take(s, stage, i);
        if (sc_cut_graph_is_too_slow(&s->graph, bound_s))
            continue;
        int at = count++;
        for (; at > 0 && left[at - 1].bound_s < bound_s; at--)
            left[at] = left[at - 1];
        left[at] = (branch){i, bound_s};
    }
    s->n_left[stage] = count;
}

/* The rank that was too full last time most likely is again. */
static bool chunks_fit(searcher *s)
{
    const int pp = sc_sim_layout(s->graph.sim)->mesh.pp;
    for (int i = 0; i < pp; i++, s->full_rank = (s->full_rank + 1) % pp)
        if (!sc_sim_rank_fits(s->graph.sim, s->trial, s->full_rank))
            return false;
    return true;
}

/* Gives the stage at which the search goes on. */
static int try_cut(searcher *s)
{
    sc_cut_graph *g = &s->graph;
    if (g->has_chunks && g->n_paths > 0 &&
        (!chunks_fit(s) ||
         sc_cut_graph_is_too_slow(g, sc_sim_cut_lower_bound_s(g->sim, s->trial, g->best_s))))
        return g->n_stages - 1;
    sc_cut_graph_try(g, s->trial, !g->has_chunks || g->n_paths > 0 || chunks_fit(s));
    return retrace(s, g->n_stages - 1);
}

static bool is_settled(const searcher *s)
{
    return s->graph.least_s > s->goal.enough_s ||
           (s->goal.wants_any && s->graph.best_s < s->goal.below_s);
}

/* True if it has seen every walk, before the goal was settled or the effort passed that. */
static bool walk(searcher *s, int64_t last_effort)
{
    const sc_cut_graph *g = &s->graph;
    retrace(s, 0);
    list_branches(s, 0, 0);
    for (int stage = 0; stage >= 0;) {
        if (s->n_left[stage] == 0) {
            stage--;
            continue;
        }
        const int edge_at = s->left[(ptrdiff_t)stage * g->widest + --s->n_left[stage]].edge;
        if (sc_cut_graph_is_too_slow(g, take(s, stage, edge_at)))
            continue;
        if (g->effort > last_effort || is_settled(s))
            return false;
        if (stage == g->n_stages - 1)
            stage = try_cut(s);
        else
            list_branches(s, ++stage, g->edges[edge_at].to);
    }
    return true;
}

/* It ends sooner once gains have stopped. */
static int64_t most_effort(const searcher *s)
{
    return s->goal.is_brief ? BRIEF_EFFORT
                            : SC_MIN(MOST_EFFORT, 6 * (BRIEF_EFFORT + s->graph.effort_at_best));
}

static bool walk_in_rounds(searcher *s)
{
    sc_cut_graph *g = &s->graph;
    sc_cut_graph_add_path(g);
    while (!walk(s, g->effort + SC_MAX(g->effort / 3, FIRST_ROUND_EFFORT))) {
        if (is_settled(s))
            return false;
        s->gave_up = 2 * g->effort > most_effort(s); /* The next round nearly doubles it. */
        if (s->gave_up)
            return false;
        sc_cut_graph_anneal(g, g->effort / 3);
    }
    return true;
}

/* Gives a bound for all cuts of the graph, which is the best step unless it gave up. */
static double search(searcher *s)
{
    sc_cut_graph *g = &s->graph;
    const ptrdiff_t room = g->n_stages + 1;
    s->taken = sc_alloc(3 * room, sizeof *s->taken);
    s->trial = s->taken + room;
    s->n_left = s->trial + room;
    s->bounds_s = sc_alloc(room, sizeof *s->bounds_s);
    s->left = sc_alloc((int64_t)g->n_stages * g->widest, sizeof *s->left);
    const bool saw_all = g->has_chunks ? walk(s, INT64_MAX) : walk_in_rounds(s);
    free(s->left);
    free(s->bounds_s);
    free(s->taken);
    return saw_all ? g->best_s : sc_smaller(g->least_s, g->best_s);
}

bool sc_exact_can_improve(const sc_sim *sim)
{
    return sc_sim_step_effort(sim) < DEAREST_REPLAY;
}

sc_exact_result sc_exact_cut(sc_sim *sim, sc_exact_goal goal, int *cut)
{
    searcher s = {.goal = goal};
    sc_cut_graph *g = &s.graph;
    const bool has_rivals = sc_cut_graph_open(g, sim, goal.below_s, cut);
    double least_s = has_rivals ? 0 : goal.below_s;
    if (has_rivals && (g->has_chunks || sc_exact_can_improve(sim))) {
        sc_cut_graph_list_edges(g);
        const double bound_s = search(&s);
        least_s = g->is_whole ? bound_s : 0;
    }
    sc_cut_graph_free(g);
    return (sc_exact_result){g->has_chunks && g->best_s == goal.below_s ? INFINITY : g->best_s,
                             least_s, g->effort / 1000, s.gave_up};
}
