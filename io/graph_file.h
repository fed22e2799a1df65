/* PipeDream's graph.txt, and its place in a profile. */
#ifndef SC_GRAPH_FILE_H
#define SC_GRAPH_FILE_H
#include "pipedream/graph.h"
#include "profile/profile.h"

bool sc_graph_recognise(const char *text);

/* Drops the unused elements of tuples, as PipeDream does. The caller frees *out, which is empty on
 * failure. An error names the line. */
sc_status sc_graph_parse(const char *text, sc_graph *out, sc_error *err);

/* As a graph.txt; a node without text is a relay. The caller frees it. */
char *sc_graph_format(const sc_graph *graph, bool with_stages);

/* A graph is stored as a model whose definition is the file's text, with a job that ties it to the
 * run that imported it. */
sc_status sc_graph_store(sc_profile *profile, sc_id run, const char *name, const char *text,
                         sc_error *err);
bool sc_graph_is_stored_in(const sc_model_row *row);
sc_status sc_graph_restore(const sc_model_row *row, sc_graph *out, sc_error *err);

#endif
