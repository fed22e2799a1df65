/* For lower bounds that hold for several variants of a shard. */
#ifndef SC_COST_LEAST_H
#define SC_COST_LEAST_H
#include "cost/costs.h"

/* Each layer has each pass of whichever is quicker there, and the fewer bytes of each kind. Both
 * are covered, and of these costs. Its sums are those of `a`. Worked out once, and borrowed. */
const sc_shard_cost *sc_costs_least_of(sc_costs *costs, const sc_shard_cost *a,
                                       const sc_shard_cost *b);

#endif
