/* What the costs remember, and the pricing of one layer. For use inside src/cost. */
#ifndef SC_COST_STORE_H
#define SC_COST_STORE_H
#include "base/map.h"
#include "cost/layers.h"
#include "profile/timing.h"

struct sc_cost_store {
    sc_timings *timings;
    sc_shard_cost **shards;
    int n_shards;
    sc_map shard_at, table_row_at;
    bool met_noise;
    int noise_lean;
};

static inline sc_id sc_shard_key(sc_shard shard, int other)
{
    const int numbers[] = {shard.microbatch, shard.tp, shard.cp, shard.ep, other};
    return sc_hash_bytes(SC_HASH_START, numbers, sizeof numbers);
}

/* Its groups lie among `gpus` ranks. Unless it is covered, `err` says why. */
sc_coverage sc_cost_price_layer(const sc_costs *costs, int layer, sc_shard shard, int gpus,
                                sc_layer_cost *out, sc_error *err);

#endif
