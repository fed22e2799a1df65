/* More members for the family of a model whose layers all differ, as a layer table's may. For use
 * inside src/plan. */
#ifndef SC_ANNEALING_H
#define SC_ANNEALING_H
#include "plan/members.h"
#include "sim/sim.h"

/* Adds cuts that no other that it meets beats in both time and memory. */
void sc_anneal(const sc_sim *like, const sc_layout *layout, sc_family *family);

/* Draws another stage to trade cutpoints with, mostly a near one. */
int sc_anneal_partner(uint64_t *seed, int stage, int n_stages);

#endif
