/* The places where a graph can be cut. Each branch multiplies their number. */
#ifndef SC_GRAPH_CUTS_H
#define SC_GRAPH_CUTS_H
#include "pipedream/graph.h"

/* A cut is a set of nodes that holds everything that its members take from, and from which
 * only tensors leave. */
typedef struct {
    uint64_t *members, *senders; /* a bit for each node; the second: its output crosses */
    int size, number;            /* the second only breaks ties */
    sc_graph_load before;
    double crossing_bytes;
} sc_graph_cut;

/* Smaller cuts come first: the first is before all work, and the last after it. */
typedef struct {
    sc_graph_cut *cuts;
    int count, n_words;
    bool complete; /* no cut was left out */
} sc_graph_cuts;

/* All cuts if there are at most `most`. Otherwise up to `sample`, of those along the nodes' order
 * and those that send least. They follow from the graph alone, so that no job with more GPUs,
 * memory or bandwidth lacks a cut that another had. */
sc_graph_cuts sc_graph_cuts_of(const sc_graph *graph, int most, int sample);
void sc_graph_cuts_free(sc_graph_cuts *cuts);

bool sc_graph_cut_within(const sc_graph_cuts *cuts, int inner, int outer);

/* What the stage between two cuts relays: the outputs that cross both. */
double sc_graph_relayed_bytes(const sc_graph *graph, const sc_graph_cuts *cuts, int inner,
                              int outer);

/* Stage s ends at cut ends[s]. Fills one entry for each node. */
void sc_graph_assign(const sc_graph *graph, const sc_graph_cuts *cuts, const int *ends,
                     int n_stages, int *stage_of);

#endif
