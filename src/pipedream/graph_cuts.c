#include "pipedream/graph_cuts.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"
#include "pipedream/narrow_cuts.h"
#include "pipedream/node_set.h"

#include <string.h>

typedef struct {
    const sc_graph *graph;
    sc_graph_cuts found;
    sc_map cut_at;
} collector;

/* Takes the members, which hold those of the first cut. Gives the cut's number. */
static int collect(collector *c, uint64_t *members)
{
    const size_t bytes = (size_t)c->found.n_words * sizeof(uint64_t);
    const sc_id key = sc_hash_bytes(SC_HASH_START, members, bytes);
    const int64_t known = sc_map_get(&c->cut_at, key);
    if (known >= 0 && memcmp(c->found.cuts[known].members, members, bytes) == 0) {
        free(members);
        return (int)known;
    }
    sc_map_put(&c->cut_at, key, c->found.count);
    SC_APPEND(c->found.cuts, c->found.count, (sc_graph_cut){.members = members});
    return c->found.count - 1;
}

/* Inputs and empty initial states cost nothing in any stage, so the first cut holds them all. That
 * leaves GNMT-16 a tenth of its cuts. */
static collector begin(const sc_graph *graph)
{
    collector c = {.graph = graph, .found.n_words = (int)sc_ceil_div(graph->n_nodes, 64)};
    c.found.cuts = sc_alloc_growing(0, sizeof(sc_graph_cut));
    uint64_t *members = sc_alloc(c.found.n_words, sizeof *members);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sc_graph_load *load = &graph->nodes[i].load;
        if (load->compute_s + load->parameter_bytes + load->activation_bytes == 0 &&
            sc_set_can_join(graph, members, i))
            sc_set_flip(members, i);
    }
    collect(&c, members);
    return c;
}

/* Gives the cut that is cut `at` with the node on its other side. */
static int move(collector *c, int at, int node)
{
    uint64_t *members = sc_copy(c->found.cuts[at].members, c->found.n_words, sizeof *members);
    sc_set_flip(members, node);
    return collect(c, members);
}

static void grow(collector *c, int at)
{
    for (int node = 0; node < c->graph->n_nodes; node++)
        if (sc_set_can_join(c->graph, c->found.cuts[at].members, node))
            move(c, at, node);
}

static int smallest_first(const void *left, const void *right)
{
    const sc_graph_cut *a = left, *b = right;
    return a->size != b->size ? a->size - b->size : a->number - b->number;
}

/* False if an output that is no tensor would cross it. Those of the first cut move to their user.
 */
static bool measure(const collector *c, sc_graph_cut *cut, int *side)
{
    const sc_graph *graph = c->graph;
    bool possible = true;
    for (int i = 0; i < graph->n_nodes; i++)
        side[i] = !sc_set_has(cut->members, i);
    int *last = sc_graph_last_uses(graph, side);
    cut->senders = sc_alloc(c->found.n_words, sizeof *cut->senders);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sc_graph_node *node = &graph->nodes[i];
        cut->size += !side[i];
        cut->before = sc_graph_load_add(cut->before, node->load, !side[i]);
        if (last[i] > side[i]) {
            sc_set_flip(cut->senders, i);
            cut->crossing_bytes += node->load.activation_bytes;
            possible &= node->output != SC_OUTPUT_LOCAL || sc_set_has(c->found.cuts[0].members, i);
        }
    }
    free(last);
    return possible;
}

static void free_cut(sc_graph_cut cut)
{
    free(cut.members);
    free(cut.senders);
}

/* Measures and sorts what was collected. */
static sc_graph_cuts finish(collector *c)
{
    int *side = sc_alloc(c->graph->n_nodes, sizeof *side), kept = 0;
    for (int at = 0; at < c->found.count; at++) {
        sc_graph_cut cut = c->found.cuts[at];
        cut.number = at;
        if (measure(c, &cut, side))
            c->found.cuts[kept++] = cut;
        else
            free_cut(cut);
    }
    c->found.count = kept;
    free(side);
    sc_map_free(&c->cut_at);
    qsort(c->found.cuts, (size_t)kept, sizeof(sc_graph_cut), smallest_first);
    return c->found;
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
            free_cut(better ? best : cuts->cuts[i]);
            best = better ? cuts->cuts[i] : best;
        }
        cuts->cuts[kept++] = best;
    }
    cuts->cuts[kept] = cuts->cuts[last];
    cuts->count = kept + 1;
}

sc_graph_cuts sc_graph_cuts_of(const sc_graph *graph, int most, int sample)
{
    collector c = begin(graph);
    for (int at = 0; at < c.found.count && c.found.count <= most; at++)
        grow(&c, at);
    c.found.complete = c.found.count <= most;
    if (c.found.complete)
        return finish(&c);
    sc_map_free(&c.cut_at);
    sc_graph_cuts_free(&c.found);

    c = begin(graph);
    for (int node = 0, at = 0; node < graph->n_nodes; node++)
        if (!sc_set_has(c.found.cuts[at].members, node))
            at = move(&c, at, node);
    const int n_words = c.found.n_words;
    uint64_t *narrow = sc_narrow_cuts(graph, c.found.cuts[0].members, n_words);
    for (ptrdiff_t i = 0; i < SC_NARROW_CUTS; i++)
        collect(&c, sc_copy(&narrow[i * n_words], n_words, sizeof *narrow));
    free(narrow);
    sc_graph_cuts cuts = finish(&c);
    thin(&cuts, sample);
    return cuts;
}

void sc_graph_cuts_free(sc_graph_cuts *cuts)
{
    for (int i = 0; i < cuts->count; i++)
        free_cut(cuts->cuts[i]);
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

double sc_graph_relayed_bytes(const sc_graph *graph, const sc_graph_cuts *cuts, int inner,
                              int outer)
{
    double bytes = 0;
    for (int word = 0; word < cuts->n_words; word++)
        for (uint64_t both = cuts->cuts[inner].senders[word] & cuts->cuts[outer].senders[word];
             both; both &= both - 1)
            bytes += graph->nodes[word * 64 + __builtin_ctzll(both)].load.activation_bytes;
    return bytes;
}

void sc_graph_assign(const sc_graph *graph, const sc_graph_cuts *cuts, const int *ends,
                     int n_stages, int *stage_of)
{
    const uint64_t *costless = cuts->cuts[0].members;
    for (int i = 0; i < graph->n_nodes; i++) {
        stage_of[i] = 0;
        while (!sc_set_has(cuts->cuts[ends[stage_of[i]]].members, i))
            stage_of[i]++;
        if (sc_set_has(costless, i) && !graph->nodes[i].is_input)
            stage_of[i] = n_stages - 1;
    }
    /* What costs nothing goes with its first user, and is not passed through earlier stages. */
    for (int i = graph->n_nodes - 1; i >= 0; i--)
        for (int e = 0; e < graph->nodes[i].from.count; e++) {
            int *earlier = &stage_of[graph->nodes[i].from.values[e]];
            *earlier = SC_MIN(*earlier, stage_of[i]);
        }
}
