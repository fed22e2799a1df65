/* One layer's price: its kernels, its traffic, and its waits for the host. */
#ifndef SC_COST_ONE_LAYER_H
#define SC_COST_ONE_LAYER_H
#include "cost/costs.h"

/* Its groups lie among `gpus` ranks. Unless it is covered, `err` says why. */
sc_coverage sc_cost_price_layer(const sc_costs *costs, int layer, sc_shard shard, int gpus,
                                sc_layer_cost *out, sc_error *err);

#endif
