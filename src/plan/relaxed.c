#include "plan/relaxed.h"

#include "cost/least.h"

#include <string.h>

typedef struct {
    sc_variant variants[SC_MAX_VARIANTS];
    int count;
} legal_variants;

static bool is_among(const legal_variants *legal, sc_variant variant)
{
    variant.recompute_modules = legal->variants->recompute_modules;
    for (int i = 0; i < legal->count; i++)
        if (memcmp(&legal->variants[i], &variant, sizeof variant) == 0)
            return true;
    return false;
}

/* Only the quickest, its rivals and the leanest are priced. NULL if none can be. */
static const sc_shard_cost *least_cost(sc_shards *shards, sc_layout layout,
                                       const legal_variants *legal)
{
    const sc_shard_facts *facts = sc_shard_facts_of(shards, layout.mesh, layout.microbatch);
    sc_ranked_variant own[SC_MAX_VARIANTS];
    int count = 0;
    for (int i = 0; i < facts->n_variants; i++)
        if (is_among(legal, facts->variants[i].variant))
            own[count++] = facts->variants[i];
    const sc_shard_cost *least = NULL;
    for (int i = 0; i < count; i++) {
        if (least && !sc_variant_is_rival(&own[i], own, legal->variants->recompute_modules) &&
            !sc_variant_has_leanest_layers(own, count, i))
            continue;
        layout.variant = own[i].variant;
        layout.variant.recompute_modules = legal->variants->recompute_modules;
        const sc_shard_cost *cost = sc_layout_cost(shards->costs, &layout);
        if (cost->coverage == SC_COVERED)
            least = least ? sc_costs_least_of(shards->costs, least, cost) : cost;
    }
    return least;
}

bool sc_relaxed_costs(sc_searcher *s, sc_layout *layout, int variant, sc_relaxed *out)
{
    legal_variants legal = {{layout->variant}, 1};
    const sc_rule *unused = NULL;
    sc_variant *lean = &layout->variant;
    for (sc_layout other = *layout;
         (variant = sc_searcher_take_variant(s, &other, variant + 1, &unused)) >= 0;) {
        legal.variants[legal.count++] = other.variant;
        /* These take buffers that are no layer's. */
        if (other.variant.tp_overlap != SC_SWITCH_YES)
            lean->tp_overlap = other.variant.tp_overlap;
        if (other.variant.ep_overlap != SC_SWITCH_YES)
            lean->ep_overlap = other.variant.ep_overlap;
        if (lean->dispatcher >= SC_DISPATCH_DEEPEP && other.variant.dispatcher < SC_DISPATCH_DEEPEP)
            lean->dispatcher = other.variant.dispatcher;
    }
    for (int i = 0; i == 0 || i < sc_placement_spans(&layout->placement); i++)
        if (!(out->costs[i] =
                  least_cost(&s->shards[layout->placement.spans[i].kind], *layout, &legal)))
            return false;
    return true;
}
