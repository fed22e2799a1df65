#include "pipedream/graph_skips.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"

/* `known` has the outcomes so far, by their two stages. */
static sc_run_outcome route_outcome(const int *replicas, int from, int to, sc_map *known)
{
    const sc_id key = (sc_id)from << 32 | (sc_id)to;
    if (sc_map_get(known, key) < 0)
        sc_map_put(known, key, sc_skip_outcome(replicas + from, to - from + 1));
    return (sc_run_outcome)sc_map_get(known, key);
}

/* An output of stage `from` that stage `to` takes, and that stage `last` is the last to take. */
static sc_run_outcome judge_edge(const sc_graph_node *source, int from, int to, int last,
                                 const int *replicas, sc_map *known, sc_notes *reasons)
{
    if (source->output == SC_OUTPUT_LOCAL) {
        sc_notes_add(reasons, "the output of %.80s is no tensor, so it cannot leave stage %d",
                     source->id, from);
        return SC_RUN_HANGS;
    }
    if (to < last) {
        sc_notes_add(reasons, "stage %d waits for the output of %.80s, which goes only to stage %d",
                     to, source->id, last);
        return SC_RUN_HANGS;
    }
    const sc_run_outcome outcome =
        to > from + 1 ? route_outcome(replicas, from, to, known) : SC_RUN_COMPLETES;
    if (outcome != SC_RUN_COMPLETES)
        sc_notes_add(reasons, "the output of %.80s skips from stage %d to %d, %s", source->id, from,
                     to,
                     outcome == SC_RUN_HANGS ? "over replicas that expect other counts of messages"
                                             : "and meets other minibatches there");
    return outcome;
}

sc_run_outcome sc_graph_judge_skips(const sc_graph *graph, const int *stage_of, const int *replicas,
                                    sc_notes *reasons)
{
    sc_run_outcome worst = SC_RUN_COMPLETES;
    int *last = sc_graph_last_uses(graph, stage_of);
    sc_map known = {0};
    for (int i = 0; i < graph->n_nodes; i++)
        for (int e = 0; e < graph->nodes[i].from.count; e++) {
            const int source = graph->nodes[i].from.values[e];
            if (stage_of[source] == stage_of[i] || graph->nodes[source].output == SC_OUTPUT_NONE)
                continue;
            const sc_run_outcome outcome =
                judge_edge(&graph->nodes[source], stage_of[source], stage_of[i], last[source],
                           replicas, &known, reasons);
            worst = SC_MAX(worst, outcome);
        }
    sc_map_free(&known);
    free(last);
    return worst;
}

static int relays_of(const sc_graph_node *node, int stage, int last_use)
{
    return node->output == SC_OUTPUT_TENSOR ? SC_MAX(last_use - stage - 1, 0) : 0;
}

/* "node26_in_7", made longer while it is taken. The caller frees it. */
static char *relay_id(const char *source, int stage, sc_map *taken)
{
    sc_text id = {0};
    sc_text_add(&id, "%s_in_%d", source, stage);
    while (sc_map_get(taken, sc_hash_text(id.data)) >= 0)
        sc_text_add(&id, "_");
    sc_map_put(taken, sc_hash_text(id.data), 0);
    return sc_text_take(&id);
}

/* Each node is followed by its relays, so the one in stage s is at place[node] + s - its stage. */
static sc_graph with_relays(const sc_graph *graph, const int *stage_of, const int *last,
                            const int *place, int count)
{
    const sc_graph out = {sc_alloc(count, sizeof(sc_graph_node)), count};
    sc_map taken = {0};
    for (int i = 0; i < graph->n_nodes; i++)
        sc_map_put(&taken, sc_hash_text(graph->nodes[i].id), 0);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sc_graph_node *node = &graph->nodes[i];
        sc_graph_node *copy = &out.nodes[place[i]];
        *copy = (sc_graph_node){.id = sc_strdup(node->id),
                                .text = sc_strdup(node->text),
                                .load = node->load,
                                .is_input = node->is_input,
                                .output = node->output,
                                .stage = stage_of[i]};
        for (const int *from = node->from.values; from < node->from.values + node->from.count;
             from++)
            SC_APPEND(copy->from.values, copy->from.count,
                      place[*from] + relays_of(&graph->nodes[*from], stage_of[*from], stage_of[i]));
        for (int r = 1; r <= relays_of(node, stage_of[i], last[i]); r++) {
            copy[r] = (sc_graph_node){.id = relay_id(node->id, stage_of[i] + r, &taken),
                                      .load.activation_bytes = node->load.activation_bytes,
                                      .stage = stage_of[i] + r};
            SC_APPEND(copy[r].from.values, copy[r].from.count, place[i] + r - 1);
        }
    }
    sc_map_free(&taken);
    return out;
}

sc_status sc_graph_add_relays(const sc_graph *graph, const int *stage_of, sc_graph *out,
                              sc_error *err)
{
    int *last = sc_graph_last_uses(graph, stage_of);
    int *place = sc_alloc(graph->n_nodes, sizeof *place), count = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        place[i] = count;
        count += 1 + relays_of(&graph->nodes[i], stage_of[i], last[i]);
    }
    const bool fits = count <= SC_MAX_GRAPH_NODES;
    *out = fits ? with_relays(graph, stage_of, last, place, count) : (sc_graph){0};
    free(place);
    free(last);
    return fits ? SC_OK
                : sc_fail(err, SC_ERR_INPUT,
                          "with its relays the graph has over %d nodes; plan for fewer --gpus",
                          SC_MAX_GRAPH_NODES);
}
