/* The cuts that send little, of a graph that has too many to list. */
#ifndef SC_NARROW_CUTS_H
#define SC_NARROW_CUTS_H
#include "pipedream/graph.h"

enum { SC_NARROW_CUTS = 1000 };

/* For each thousandth of the graph's compute, the members of the narrowest cut that was found
 * there, in n_words each; or else `costless`, which every cut holds. The caller frees them. */
uint64_t *sc_narrow_cuts(const sc_graph *graph, const uint64_t *costless, int n_words);

#endif
