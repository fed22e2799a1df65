#include "plan/graph.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"

#include <string.h>

void sc_graph_free(sc_graph *graph)
{
    for (int i = 0; i < graph->n_nodes; i++) {
        free(graph->nodes[i].id);
        free(graph->nodes[i].text);
        free(graph->nodes[i].from.values);
    }
    free(graph->nodes);
    *graph = (sc_graph){0};
}

sc_graph_load sc_graph_total(const sc_graph *graph)
{
    sc_graph_load total = {0};
    for (int i = 0; i < graph->n_nodes; i++)
        total = sc_graph_load_add(total, graph->nodes[i].load, 1);
    return total;
}

sc_status sc_graph_check_stages(const sc_graph *graph, const int *stage_of, sc_error *err)
{
    for (int i = 0; i < graph->n_nodes; i++) {
        const sc_graph_node *node = &graph->nodes[i];
        if (stage_of[i] < 0)
            return sc_fail(err, SC_ERR_INPUT, "%.80s is in no stage; give it one", node->id);
        for (int e = 0; e < node->from.count; e++)
            if (stage_of[node->from.values[e]] > stage_of[i])
                return sc_fail(
                    err, SC_ERR_INPUT,
                    "%.80s takes from %.80s, which is in a later stage; move one of them", node->id,
                    graph->nodes[node->from.values[e]].id);
    }
    return SC_OK;
}

double sc_graph_crossing_bytes(const sc_graph *graph, const int *stage_of, int stage)
{
    bool *crosses = sc_alloc(graph->n_nodes, sizeof *crosses);
    double bytes = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        for (int e = 0; stage_of[i] > stage && e < graph->nodes[i].from.count; e++) {
            const int from = graph->nodes[i].from.values[e];
            if (stage_of[from] <= stage && !crosses[from]) {
                crosses[from] = true;
                bytes += graph->nodes[from].load.activation_bytes;
            }
        }
    free(crosses);
    return bytes;
}

static bool has(const uint64_t *members, int node)
{
    return members[node / 64] >> node % 64 & 1;
}

static void put(uint64_t *members, int node)
{
    members[node / 64] |= UINT64_C(1) << node % 64;
}

static bool can_join(const sc_graph *graph, const uint64_t *members, int node)
{
    const sc_ints *from = &graph->nodes[node].from;
    for (int e = 0; e < from->count; e++)
        if (!has(members, from->values[e]))
            return false;
    return !has(members, node);
}

typedef struct {
    const sc_graph *graph;
    sc_graph_cuts found;
    sc_map cut_at;
} collector;

/* Inputs and empty initial states cost nothing in any stage, so the first cut holds them all. That
 * leaves GNMT-16 a tenth of its cuts. */
static collector begin(const sc_graph *graph)
{
    collector c = {.graph = graph, .found.n_words = (int)sc_ceil_div(graph->n_nodes, 64)};
    sc_graph_cut first = {.members = sc_alloc(c.found.n_words, sizeof(uint64_t))};
    for (int i = 0; i < graph->n_nodes; i++) {
        const sc_graph_load *load = &graph->nodes[i].load;
        if (load->compute_s + load->parameter_bytes + load->activation_bytes == 0 &&
            can_join(graph, first.members, i))
            put(first.members, i);
    }
    SC_APPEND(c.found.cuts, c.found.count, first);
    return c;
}

/* Gives the cut that is cut `at` with one more node. */
static int extend(collector *c, int at, int node)
{
    sc_graph_cut cut = c->found.cuts[at];
    const size_t bytes = (size_t)c->found.n_words * sizeof(uint64_t);
    cut.members = sc_copy(cut.members, 1, bytes);
    put(cut.members, node);
    const sc_id key = sc_hash_bytes(SC_HASH_START, cut.members, bytes);
    const int64_t known = sc_map_get(&c->cut_at, key);
    if (known >= 0 && memcmp(c->found.cuts[known].members, cut.members, bytes) == 0) {
        free(cut.members);
        return (int)known;
    }
    cut.size++;
    cut.before = sc_graph_load_add(cut.before, c->graph->nodes[node].load, 1);
    sc_map_put(&c->cut_at, key, c->found.count);
    SC_APPEND(c->found.cuts, c->found.count, cut);
    return c->found.count - 1;
}

static sc_graph_cuts every_cut(const sc_graph *graph, int most)
{
    collector c = begin(graph);
    for (int at = 0; at < c.found.count && c.found.count <= most; at++)
        for (int node = 0; node < graph->n_nodes; node++)
            if (can_join(graph, c.found.cuts[at].members, node))
                extend(&c, at, node);
    c.found.complete = c.found.count <= most;
    sc_map_free(&c.cut_at);
    return c.found;
}

/* The cuts along the order in which the nodes ran. */
static sc_graph_cuts cuts_in_order(const sc_graph *graph)
{
    collector c = begin(graph);
    for (int node = 0, at = 0; node < graph->n_nodes; node++)
        if (!has(c.found.cuts[at].members, node))
            at = extend(&c, at, node);
    sc_map_free(&c.cut_at);
    return c.found;
}

static void measure_crossings(const sc_graph *graph, sc_graph_cuts *cuts)
{
    int *side = sc_alloc(graph->n_nodes, sizeof *side);
    for (sc_graph_cut *cut = cuts->cuts; cut < cuts->cuts + cuts->count; cut++) {
        for (int i = 0; i < graph->n_nodes; i++)
            side[i] = !has(cut->members, i);
        cut->crossing_bytes = sc_graph_crossing_bytes(graph, side, 0);
    }
    free(side);
}

/* Keeps both ends, and of each run of neighbours between them the one that sends least. */
static void thin(sc_graph_cuts *cuts, int most)
{
    const int run = (int)sc_ceil_div(SC_MAX(cuts->count - 2, 1), most - 2), last = cuts->count - 1;
    int kept = 1;
    for (int first = 1; first < last; first += run) {
        sc_graph_cut best = cuts->cuts[first];
        for (int i = first + 1; i < SC_MIN(first + run, last); i++) {
            const bool better = cuts->cuts[i].crossing_bytes < best.crossing_bytes;
            free(better ? best.members : cuts->cuts[i].members);
            best = better ? cuts->cuts[i] : best;
        }
        cuts->cuts[kept++] = best;
    }
    cuts->cuts[kept] = cuts->cuts[last];
    cuts->count = kept + 1;
}

sc_graph_cuts sc_graph_cuts_of(const sc_graph *graph, int most, int sample)
{
    sc_graph_cuts cuts = every_cut(graph, most);
    if (!cuts.complete) {
        sc_graph_cuts_free(&cuts);
        cuts = cuts_in_order(graph);
    }
    measure_crossings(graph, &cuts);
    if (!cuts.complete)
        thin(&cuts, sample);
    return cuts;
}

void sc_graph_cuts_free(sc_graph_cuts *cuts)
{
    for (int i = 0; i < cuts->count; i++)
        free(cuts->cuts[i].members);
    free(cuts->cuts);
    *cuts = (sc_graph_cuts){0};
}

bool sc_graph_cut_within(const sc_graph_cuts *cuts, int inner, int outer)
{
    for (int word = 0; word < cuts->n_words; word++)
        if (cuts->cuts[inner].members[word] & ~cuts->cuts[outer].members[word])
            return false;
    return true;
}

void sc_graph_assign(const sc_graph *graph, const sc_graph_cuts *cuts, const int *ends,
                     int n_stages, int *stage_of)
{
    const uint64_t *costless = cuts->cuts[0].members;
    for (int i = 0; i < graph->n_nodes; i++) {
        stage_of[i] = 0;
        while (!has(cuts->cuts[ends[stage_of[i]]].members, i))
            stage_of[i]++;
        if (has(costless, i) && !graph->nodes[i].is_input)
            stage_of[i] = n_stages - 1;
    }
    /* What costs nothing goes with its first user, and is not passed through earlier stages. */
    for (int i = graph->n_nodes - 1; i >= 0; i--)
        for (int e = 0; e < graph->nodes[i].from.count; e++) {
            int *earlier = &stage_of[graph->nodes[i].from.values[e]];
            *earlier = SC_MIN(*earlier, stage_of[i]);
        }
}
