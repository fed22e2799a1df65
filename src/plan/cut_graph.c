#include "plan/cut_graph.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/balance.h"

#include <math.h>
#include <string.h>

enum { MOST_EDGES = 3000 };

static bool accepts(const sc_cut_graph *g, int stage, int first, int end)
{
    if (g->has_chunks) /* A chunk shares its rank, so only the whole cut shows whether it fits. */
        return sc_sim_layout(g->sim)->microbatches * sc_sim_work_s(g->sim, stage, first, end) <
               g->best_s;
    return sc_sim_stage_lower_bound_s(g->sim, stage, first, end) * SC_TIE < g->best_s &&
           sc_sim_stage_fits(g->sim, stage, first, end);
}

/* From each end in turn, every stage takes all that it can. False if they cannot meet. */
static bool find_windows(sc_cut_graph *g)
{
    const int n = sc_sim_cutpoints(g->sim), last = g->n_stages;
    g->low[last] = g->high[last] = n;
    if (g->has_chunks)
        for (int bound = 1; bound < last; bound++)
            g->high[bound] = n - (last - bound);
    else if (!sc_balance_within(g->sim, sc_sim_stage_lower_bound_s, true, g->best_s / SC_TIE,
                                g->high))
        return false;
    for (int stage = last - 1; stage > 0; stage--) {
        const int end = g->low[stage + 1];
        int good = end, bad = stage - 1;
        while (good - bad > 1) {
            const int first = (good + bad) / 2;
            *(accepts(g, stage, first, end) ? &good : &bad) = first;
        }
        /* If it cannot take even that one cutpoint, it ends later. */
        g->low[stage] = SC_MIN(good, g->high[stage]);
    }
    return true;
}

bool sc_cut_graph_open(sc_cut_graph *g, sc_sim *sim, double below_s, int *best)
{
    const sc_layout *layout = sc_sim_layout(sim);
    const ptrdiff_t room = sc_layout_stages(layout) + 2;
    int *ints = sc_alloc(3 * room, sizeof *ints);
    *g = (sc_cut_graph){.sim = sim,
                        .n_stages = sc_layout_stages(layout),
                        .has_chunks = layout->chunks > 1,
                        .best_s = below_s,
                        .best = best,
                        .low = ints,
                        .high = ints + room,
                        .first_node = ints + 2 * room};
    return find_windows(g);
}

void sc_cut_graph_free(sc_cut_graph *g)
{
    for (int i = 0; i < g->n_paths; i++)
        free(g->paths[i].length_s);
    void *arrays[] = {g->low, g->first_edge, g->edges, g->terms, g->counts, g->node_s};
    for (int i = 0; i < SC_COUNT(arrays); i++)
        free(arrays[i]);
}

/* Where there are too many edges, bounds stay near those of the first cut. False if they must. */
static bool narrow_windows(sc_cut_graph *g)
{
    for (int radius = sc_sim_cutpoints(g->sim), is_whole = true;; radius = radius * 2 / 3) {
        int64_t edges = 0;
        for (int b = 1; b <= g->n_stages; b++) {
            is_whole &= g->low[b] >= g->best[b] - radius && g->high[b] <= g->best[b] + radius;
            g->low[b] = SC_MAX(g->low[b], SC_MIN(g->best[b] - radius, g->high[b]));
            g->high[b] = SC_MIN(g->high[b], SC_MAX(g->best[b] + radius, g->low[b]));
            edges += (int64_t)(g->high[b - 1] - g->low[b - 1] + 1) *
                     SC_MIN(g->high[b] - g->low[b] + 1, g->best[b] - g->best[b - 1] + 1);
        }
        if (edges <= MOST_EDGES || radius <= 1)
            return is_whole;
    }
}

void sc_cut_graph_list_edges(sc_cut_graph *g)
{
    g->is_whole = g->has_chunks || narrow_windows(g);
    g->counts = sc_alloc(g->n_stages, sizeof *g->counts);
    for (int b = 0; b <= g->n_stages; b++)
        g->first_node[b + 1] = g->first_node[b] + g->high[b] - g->low[b] + 1;
    const int n_nodes = g->first_node[g->n_stages + 1];
    g->edges = sc_alloc_growing(0, sizeof *g->edges);
    g->terms = sc_alloc_growing(0, sizeof *g->terms);
    g->first_edge = sc_alloc(n_nodes + 1, sizeof *g->first_edge);
    g->node_s = sc_alloc(n_nodes, sizeof *g->node_s);
    for (int stage = 0, node = 0; stage < g->n_stages; stage++) {
        int last = g->low[stage + 1] - 1; /* A stage that starts later can end no sooner. */
        for (int first = g->low[stage]; first <= g->high[stage]; first++, node++) {
            last = SC_MAX(last, first);
            while (last < g->high[stage + 1] && accepts(g, stage, first, last + 1))
                last++;
            for (int end = SC_MAX(first + 1, g->low[stage + 1]); end <= last; end++) {
                const int to = g->first_node[stage + 1] + end - g->low[stage + 1];
                g->terms = sc_grow(g->terms, g->n_edges, sizeof *g->terms);
                g->terms[g->n_edges] = sc_sim_stage_terms(g->sim, stage, first, end);
                SC_APPEND(g->edges, g->n_edges, (sc_cut_edge){node, to, end, false});
            }
            g->first_edge[node + 1] = g->n_edges;
            g->widest = SC_MAX(g->widest, g->n_edges - g->first_edge[node]);
        }
    }
    g->first_edge[n_nodes] = g->n_alive = g->alive_when_measured = g->n_edges;
}

int sc_cut_graph_edge(const sc_cut_graph *g, const int *cut, int stage)
{
    if (cut[stage] < g->low[stage] || cut[stage] > g->high[stage])
        return -1;
    const int *first = &g->first_edge[g->first_node[stage] + cut[stage] - g->low[stage]];
    const int at = first[0] < first[1] ? first[0] + cut[stage + 1] - g->edges[first[0]].end : -1;
    return at >= first[0] && at < first[1] ? at : -1;
}

/* Finds the shortest ways on from each node, and then up to it. An edge dies if the shortest walk
 * through it is too slow, which lengthens the other paths' walks too. */
static void measure(sc_cut_graph *g, sc_cut_path *p)
{
    const int goal = g->first_node[g->n_stages];
    double *node_s = g->node_s;
    for (int node = 0; node <= goal; node++)
        node_s[node] = node < goal ? INFINITY : 0;
    for (int i = g->n_edges - 1; i >= 0; i--) {
        const sc_cut_edge *e = &g->edges[i];
        p->detour_s[i] = e->is_dead ? INFINITY : p->length_s[i] + node_s[e->to];
        node_s[e->from] = SC_MIN(node_s[e->from], p->detour_s[i]);
    }
    p->shortest_s = node_s[0];
    g->least_s = sc_larger(g->least_s, p->shortest_s);
    for (int i = 0; i < g->n_edges; i++)
        p->detour_s[i] -= p->detour_s[i] < INFINITY ? node_s[g->edges[i].from] : 0;
    for (int node = 0; node <= goal; node++)
        node_s[node] = node > 0 ? INFINITY : p->shortest_s;
    for (int i = 0; i < g->n_edges; i++) {
        sc_cut_edge *e = &g->edges[i];
        const double through_s = node_s[e->from] + p->detour_s[i];
        node_s[e->to] = SC_MIN(node_s[e->to], through_s);
        if (!e->is_dead && sc_cut_graph_is_too_slow(g, through_s)) {
            e->is_dead = true;
            g->n_alive--;
        }
    }
    g->effort += 3 * (int64_t)g->n_edges;
}

void sc_cut_graph_add_path(sc_cut_graph *g)
{
    sc_cut_path *p = &g->paths[g->paths_so_far++ % SC_MOST_PATHS];
    if (!p->length_s) {
        p->length_s = sc_alloc(2 * (int64_t)g->n_edges, sizeof *p->length_s);
        p->detour_s = p->length_s + g->n_edges;
        g->n_paths++;
    }
    sc_sim_critical_path(g->sim, g->counts);
    for (int stage = 0; stage < g->n_stages; stage++)
        for (int i = g->first_edge[g->first_node[stage]];
             i < g->first_edge[g->first_node[stage + 1]]; i++)
            p->length_s[i] = sc_terms_total_s(&g->counts[stage], &g->terms[i]);
    measure(g, p);
    while (g->n_alive * 8 < g->alive_when_measured * 7) {
        g->alive_when_measured = g->n_alive;
        for (sc_cut_path *other = g->paths; other < g->paths + g->n_paths; other++)
            measure(g, other);
    }
}

double sc_cut_graph_try(sc_cut_graph *g, const int *cut, bool fits)
{
    const double step_s = sc_sim_step_s(g->sim, cut);
    g->effort += 2 * sc_sim_step_effort(g->sim) + 100 * (int64_t)g->n_stages;
    if (fits && !sc_cut_graph_is_too_slow(g, step_s)) {
        g->best_s = step_s;
        g->effort_at_best = g->effort;
        memcpy(g->best, cut, (size_t)(g->n_stages + 1) * sizeof *g->best);
    }
    sc_cut_graph_add_path(g);
    return step_s;
}
