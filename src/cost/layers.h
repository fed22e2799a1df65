/* What each layer of a model takes on one device: seconds with their source, and bytes. */
#ifndef SC_LAYERS_H
#define SC_LAYERS_H
#include "cost/costs.h"
#include "model/variant.h"

sc_costs *sc_costs_create(const sc_cost_sources *sources);
void sc_costs_free(sc_costs *costs); /* Accepts NULL. */

/* The same costs for another thread, with links of their own. `costs` outlives them. */
sc_costs *sc_costs_fork(const sc_costs *costs);
void sc_costs_free_fork(sc_costs *fork);

/* Those of all the shards that it keeps, until it forgets them. Borrowed ones then become invalid.
 */
int64_t sc_costs_priced_layers(const sc_costs *costs);
void sc_costs_forget(sc_costs *costs);

/* Replaces the hardware's factors, for the links too. Shards that were borrowed become invalid. */
void sc_costs_set_factors(sc_costs *costs, const sc_factors *factors);

/* Whether anything that was priced so far has that doubt. */
bool sc_costs_has_doubt(const sc_costs *costs, sc_doubt doubt);

/* Prices what has that doubt at its least (-1), its likeliest (0) or its most (1). Shards that were
 * borrowed become invalid. */
void sc_costs_lean(sc_costs *costs, sc_doubt doubt, int lean);

/* In a job of that many GPUs. Worked out once, and borrowed. */
const sc_shard_cost *sc_costs_of(sc_costs *costs, sc_shard shard, int gpus);

/* The same with the variant's settings in place of the job's. None of them is left at 0. */
const sc_shard_cost *sc_costs_of_variant(sc_costs *costs, sc_shard shard, sc_variant variant,
                                         int gpus);

#endif
