#include "pipedream/graph.h"

#include "base/alloc.h"
#include "base/arith.h"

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

int *sc_graph_last_uses(const sc_graph *graph, const int *stage_of)
{
    int *last = sc_copy(stage_of, graph->n_nodes, sizeof *last);
    for (int i = 0; i < graph->n_nodes; i++)
        for (int e = 0; e < graph->nodes[i].from.count; e++) {
            int *use = &last[graph->nodes[i].from.values[e]];
            *use = SC_MAX(*use, stage_of[i]);
        }
    return last;
}

double sc_graph_crossing_bytes(const sc_graph *graph, const int *stage_of, int stage)
{
    int *last = sc_graph_last_uses(graph, stage_of);
    double bytes = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        if (stage_of[i] <= stage && stage < last[i])
            bytes += graph->nodes[i].load.activation_bytes;
    free(last);
    return bytes;
}
