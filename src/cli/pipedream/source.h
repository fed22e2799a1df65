/* A PipeDream graph and the cluster to plan it for, from SOURCE and the flags. */
#ifndef SC_GRAPH_SOURCE_H
#define SC_GRAPH_SOURCE_H
#include "cli/plan/flags.h"
#include "cost/price.h"
#include "pipedream/graph_plan.h"

typedef struct {
    char *name;
    sc_graph graph;
    sc_plan_options flags;
    sc_graph_problem problem; /* for the most GPUs that the flags name */
    sc_source link_source;
} sc_graph_source;

bool sc_file_is_graph(const char *path);

/* Whether SOURCE is a graph.txt, or a profile of which a graph is meant. */
bool sc_source_is_graph(const sc_args *args, const char *name);

/* Both: the caller frees *out, also on failure. The first reads only the graph. */
sc_status sc_graph_source_read(const char *path, sc_graph_source *out, sc_error *err);
sc_status sc_graph_source_open(const sc_args *args, const char *name, sc_graph_source *out,
                               sc_error *err);
void sc_graph_source_free(sc_graph_source *source);

#endif
