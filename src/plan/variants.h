/* The searched settings that change a layer's price. For use inside src/plan.
 *
 * Their product would multiply the search. But they concern different ops, so they are priced one
 * after another, each beside the quickest values of those before, and the differences add up. A
 * layout takes the quickest variant that keeps its framework's rules, and the next only where
 * memory binds. */
#ifndef SC_VARIANTS_H
#define SC_VARIANTS_H
#include "sim/problem.h"

typedef struct {
    sc_variant variant;
    /* Beyond the defaults; they serve only to compare. */
    double extra_s, extra_forward_s, extra_sent_s;
    double extra_saved_bytes, extra_layer_bytes; /* the last: of the largest layer */
    double extra_unselected_bytes, extra_working_bytes;
} sc_ranked_variant;

/* Whether no layer of `a` takes more memory. The overlaps take some that is no layer's. */
static inline bool sc_variant_is_as_lean(const sc_ranked_variant *a, const sc_ranked_variant *b)
{
    return a->extra_saved_bytes <= b->extra_saved_bytes &&
           a->extra_layer_bytes <= b->extra_layer_bytes &&
           (a->variant.tp_overlap != SC_SWITCH_YES || b->variant.tp_overlap == SC_SWITCH_YES) &&
           (a->variant.ep_overlap != SC_SWITCH_YES || b->variant.ep_overlap == SC_SWITCH_YES);
}

/* Whether no other's layers are as lean; of equal ones, the first. */
bool sc_variant_has_leanest_layers(const sc_ranked_variant *variants, int count, int place);

/* One that is slower in all may still win with a quicker pass, which recomputation and the bubble
 * can make count several times. Modules that run again hide none of their traffic. */
static inline bool sc_variant_is_rival(const sc_ranked_variant *a, const sc_ranked_variant *b,
                                       int modules)
{
    const double forward_s = a->extra_forward_s - b->extra_forward_s,
                 more_s = a->extra_s - b->extra_s;
    return forward_s < 0 || more_s < forward_s ||
           (modules && more_s + a->extra_sent_s < b->extra_sent_s);
}

enum { SC_MAX_VARIANTS = 3 * 2 * 2 * 2 };

/* Those of the layout's shard, the quickest first. The layout has the defaults. Gives their count.
 */
int sc_variants_rank(const sc_problem *problem, sc_costs *costs, const sc_layout *layout,
                     sc_ranked_variant *out);

#endif
