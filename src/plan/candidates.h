/* Best-first search over the layouts of some meshes. For use inside src/plan. */
#ifndef SC_CANDIDATES_H
#define SC_CANDIDATES_H
#include "plan/searcher.h"

/* Offers the searcher every layout of theirs that can enter its ranking. It sorts the meshes. */
void sc_candidates_search(sc_searcher *searcher, sc_mesh *meshes, int count);

#endif
