/* What the commands do when they are given PipeDream's files. */
#ifndef SC_GRAPH_COMMANDS_H
#define SC_GRAPH_COMMANDS_H
#include "cli/options.h"
#include "io/graph_source.h"

#include <jansson.h>

extern const sc_flag_group sc_conf_flags;

/* Whether SOURCE is a graph.txt, or a profile of which a graph is meant. */
bool sc_source_is_graph(const sc_args *args, const char *name);

/* The caller frees *out, also on failure. */
sc_status sc_graph_source_open(const sc_args *args, const char *name, sc_graph_source *out,
                               sc_error *err);

/* `plan`, and with `explain` the same search for one count of GPUs, as one PLAN. */
sc_status sc_graph_command_plan(const sc_args *args, bool explain, sc_error *err);
sc_status sc_graph_command_conf(const sc_args *args, sc_error *err); /* explain --conf */
sc_status sc_graph_command_export(const sc_args *args, const json_t *plan, sc_error *err);
sc_status sc_graph_command_show(const sc_args *args, const char *path, sc_error *err);

void sc_print_graph(const json_t *totals); /* as sc_graph_json gives them */

/* A plan for the source's own setting. The caller owns the JSON. */
json_t *sc_graph_report_json(const sc_graph_source *source, const sc_graph_plan *plan);
void sc_graph_report_print(const sc_graph_source *source, const sc_graph_plan *plan);
sc_status sc_graph_report_page(const sc_args *args, const sc_graph_source *source,
                               const sc_graph_plan *plan, sc_error *err); /* if --report asks */

/* The sentence that says how many minibatches a loader may have. */
void sc_print_minibatch_rule(int64_t multiple, int64_t minimum);

#endif
