/* What the search knows of each shard on one kind of GPU. For use inside src/plan.
 *
 * Pricing a shard lowers and times every layer, which takes as long as bounding a hundred layouts.
 * So most shards are only bounded: a sequence never takes less time or memory than it does in a
 * huge microbatch, where launches, latencies and idle waves count for nothing. */
#ifndef SC_SHARDS_H
#define SC_SHARDS_H
#include "base/map.h"
#include "plan/space.h"
#include "plan/variants.h"
#include "sim/outline.h"

#define SC_HUGE_MARGIN 0.999 /* Even a huge microbatch has a last wave. */

typedef struct {
    sc_layout plain;
    const sc_shard_cost *cost; /* of the quickest variant */
    int n_variants;
    sc_ranked_variant variants[]; /* the quickest first */
} sc_shard_facts;

typedef struct sc_shard_class sc_shard_class;

enum { SC_MOST_MODULE_SETS = SC_MAX_MODULE_SETS + 2 }; /* with none, and the job's own */

typedef struct {
    const sc_space *space;
    sc_costs *costs;
    sc_ints sizes; /* of the microbatch: the space's, and those that bounds take */
    int module_sets[SC_MOST_MODULE_SETS], n_module_sets;
    sc_shard_class **classes;
    int n_classes;
    sc_map at;
    int count; /* of the shards that were priced */
    /* Of the last call. */
    sc_shard_class *last;
    int place;
} sc_shards;

sc_shards sc_shards_create(const sc_space *space, int kind);
void sc_shards_free(sc_shards *shards);
int sc_shards_huge_microbatch(const sc_shards *shards);

static inline bool sc_shard_is_of(sc_shard shard, sc_mesh mesh)
{
    return shard.tp == mesh.tp && shard.cp == mesh.cp && shard.ep == mesh.ep;
}

/* It lives as long as the store. */
const sc_shard_facts *sc_shard_facts_of(sc_shards *shards, sc_mesh mesh, int microbatch);

typedef enum {
    SC_OUTLINE_ROUGH,   /* scaled down from a huge microbatch */
    SC_OUTLINE_AT_HAND, /* the best that prices no shard of its own */
    SC_OUTLINE_EXACT,
} sc_outline_grade;

/* No variant of the layout's shard is quicker or leaner. NULL if there is none of that grade. One
 * at hand may turn out to be exact. It lives until the next call. */
const sc_outline *sc_shard_outline(sc_shards *shards, const sc_layout *layout,
                                   sc_outline_grade *grade);

#endif
