/* A profiled graph of layers, as PipeDream records it. */
#ifndef SC_GRAPH_H
#define SC_GRAPH_H
#include "base/units.h"

enum { SC_MAX_GRAPH_NODES = 1 << 14 };

/* Of one node, or summed over several; for one minibatch. */
typedef struct {
    double compute_s; /* forward and backward */
    double parameter_bytes, activation_bytes;
} sc_graph_load;

typedef enum {
    SC_OUTPUT_TENSOR,
    SC_OUTPUT_LOCAL, /* a tuple or a size, which the runtime cannot send */
    SC_OUTPUT_NONE,  /* an empty initial state, which each stage makes for itself */
} sc_graph_output;

typedef struct {
    char *id;
    char *text;         /* its line in the file, without a stage */
    sc_graph_load load; /* nothing for an input, whose time is the data loader's */
    bool is_input;
    sc_graph_output output;
    int stage;    /* that the file gives it, or -1 */
    sc_ints from; /* the nodes whose outputs it takes, in the order of its arguments */
} sc_graph_node;

/* Every node comes after those that it takes from. */
typedef struct {
    sc_graph_node *nodes;
    int n_nodes;
} sc_graph;

void sc_graph_free(sc_graph *graph);

static inline sc_graph_load sc_graph_load_add(sc_graph_load a, sc_graph_load b, double sign)
{
    return (sc_graph_load){a.compute_s + sign * b.compute_s,
                           a.parameter_bytes + sign * b.parameter_bytes,
                           a.activation_bytes + sign * b.activation_bytes};
}

sc_graph_load sc_graph_total(const sc_graph *graph);

/* SC_ERR_INPUT: a node's stage is negative, or earlier than that of one that it takes from. */
sc_status sc_graph_check_stages(const sc_graph *graph, const int *stage_of, sc_error *err);

/* For each node, the last stage that takes its output, or else its own. The caller frees it. */
int *sc_graph_last_uses(const sc_graph *graph, const int *stage_of);

/* The outputs of stages up to `stage` that later stages take. Each travels once. */
double sc_graph_crossing_bytes(const sc_graph *graph, const int *stage_of, int stage);

#endif
