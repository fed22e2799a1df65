#include "cost/least.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cost/store.h"

static void take_pass(sc_layer_cost *to, const sc_layer_cost *from, bool backward)
{
    const sc_pass pass = backward ? SC_INPUT_GRAD : SC_FORWARD;
    if (from->pass_s[pass] >= to->pass_s[pass])
        return;
    to->pass_s[pass] = from->pass_s[pass];
    to->traffic_s[backward] = from->traffic_s[backward];
    memcpy(to->tier_s[backward], from->tier_s[backward], sizeof to->tier_s[backward]);
}

static void take_bytes(sc_footprint *to, const sc_footprint *from)
{
    const int64_t unselected =
        SC_MIN(to->saved_bytes - to->selective_bytes, from->saved_bytes - from->selective_bytes);
    to->saved_bytes = SC_MIN(to->saved_bytes, from->saved_bytes);
    to->selective_bytes = to->saved_bytes - unselected;
    to->deferred_bytes = SC_MIN(to->deferred_bytes, from->deferred_bytes);
    to->working_bytes = SC_MIN(to->working_bytes, from->working_bytes);
    to->deferring_bytes = SC_MIN(to->deferring_bytes, from->deferring_bytes);
    to->table_bytes = SC_MIN(to->table_bytes, from->table_bytes);
}

const sc_shard_cost *sc_costs_least_of(sc_costs *costs, const sc_shard_cost *a,
                                       const sc_shard_cost *b)
{
    const uintptr_t pair[] = {(uintptr_t)a, (uintptr_t)b};
    const sc_id key = sc_key_add(1, pair, sizeof pair);
    const sc_shard_cost *known = sc_store_find(costs->store, key);
    if (known)
        return known;
    sc_shard_cost *least = sc_copy(a, 1, sizeof *a);
    least->own = sc_alloc(costs->n_layers, sizeof *least->own);
    least->layers = sc_alloc(costs->n_layers, sizeof(sc_layer_cost *));
    for (int i = 0; i < costs->n_layers; i++) {
        sc_layer_cost *layer = &least->own[i];
        const sc_layer_cost *other = b->layers[i];
        *layer = *a->layers[i];
        take_pass(layer, other, false);
        take_pass(layer, other, true);
        layer->pass_s[SC_WEIGHT_GRAD] =
            sc_smaller(layer->pass_s[SC_WEIGHT_GRAD], other->pass_s[SC_WEIGHT_GRAD]);
        layer->selective_s = sc_smaller(layer->selective_s, other->selective_s);
        take_bytes(&layer->footprint, &other->footprint);
        least->layers[i] = layer;
    }
    return sc_store_add(costs->store, key, least);
}
