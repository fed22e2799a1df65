/* What the costs remember. For use inside src/cost. */
#ifndef SC_COST_STORE_H
#define SC_COST_STORE_H
#include "base/alloc.h"
#include "base/dates.h"
#include "base/map.h"
#include "cost/traffic.h"
#include "profile/timing.h"

enum { SC_KNOWN_KERNELS = 1024, SC_KNOWN_WORKS = 4 };

struct sc_cost_store {
    sc_timings *timings;
    sc_shard_cost **shards;
    int n_shards;
    sc_map shard_at, table_row_at;
    struct sc_kernel_cost *kernels[SC_KNOWN_KERNELS]; /* by their keys; the newer stays */
    struct {
        sc_id key;
        sc_work *work;
    } works[SC_KNOWN_WORKS]; /* the last with experts that were lowered */
    unsigned n_works;        /* so far */
    sc_op_times *experts;
    int n_experts;
    sc_map experts_at;
    sc_period dates; /* of the layers, once `has_dates` */
    bool has_dates, met_noise;
    int noise_lean;
};

static inline sc_id sc_shard_key(sc_shard shard, int other)
{
    const int numbers[] = {shard.microbatch, shard.tp, shard.cp, shard.ep, other};
    return sc_key_add(0, numbers, sizeof numbers);
}

static inline const sc_shard_cost *sc_store_find(const sc_cost_store *store, sc_id key)
{
    const int64_t at = sc_map_get(&store->shard_at, key);
    return at >= 0 ? store->shards[at] : NULL;
}

/* The store owns it from then on. */
static inline const sc_shard_cost *sc_store_add(sc_cost_store *store, sc_id key,
                                                sc_shard_cost *cost)
{
    sc_map_put(&store->shard_at, key, store->n_shards);
    store->shards = sc_grow(store->shards, store->n_shards, sizeof(sc_shard_cost *));
    return store->shards[store->n_shards++] = cost;
}

#endif
