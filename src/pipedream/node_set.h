/* Sets of a graph's nodes, with a bit for each. For use inside src/pipedream. */
#ifndef SC_NODE_SET_H
#define SC_NODE_SET_H
#include "pipedream/graph.h"

static inline bool sc_set_has(const uint64_t *members, int node)
{
    return members[node / 64] >> node % 64 & 1;
}

static inline void sc_set_flip(uint64_t *members, int node)
{
    members[node / 64] ^= UINT64_C(1) << node % 64;
}

/* It is no member yet, and all that it takes from are. */
static inline bool sc_set_can_join(const sc_graph *graph, const uint64_t *members, int node)
{
    const sc_ints *from = &graph->nodes[node].from;
    for (int e = 0; e < from->count; e++)
        if (!sc_set_has(members, from->values[e]))
            return false;
    return !sc_set_has(members, node);
}

#endif
