/* A layer without its traffic and its host: its passes as measured, interpolated or estimated, its
 * update and its bytes. For use inside src/cost. */
#ifndef SC_COST_KERNELS_H
#define SC_COST_KERNELS_H
#include "cost/traffic.h"

typedef struct sc_kernel_cost {
    sc_id key, memory_key; /* the store's: of its ops, and of what else its footprint is for */
    sc_coverage coverage;
    bool from_profile;
    sc_layer_cost cost;
    sc_op_times op_s[];
} sc_kernel_cost;

/* Of a model's layer, with the work that it was lowered to. The caller frees it. */
sc_kernel_cost *sc_cost_price_kernels(const sc_costs *costs, int layer, sc_shard shard,
                                      const sc_work *work);

/* Of a layer table, whose rows hold all that is known. */
sc_coverage sc_cost_price_row(const sc_costs *costs, int cutpoint, sc_shard shard,
                              sc_layer_cost *out);

static inline void sc_cost_add_estimate(sc_layer_cost *out, sc_pass pass, double time_s)
{
    out->pass_s[pass] +=
        sc_tally_add(&out->tallies[pass != SC_FORWARD], (sc_price){time_s, SC_DATASHEET});
}

#endif
