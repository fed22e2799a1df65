/* What the search knows of each shard on one kind of GPU. For use inside src/plan.
 *
 * Pricing a shard lowers and times every layer, which takes as long as bounding a hundred layouts.
 * So most shards are only bounded, by two facts. A sequence never takes less time or memory than
 * it does in a huge microbatch, where launches, latencies and idle waves count for nothing. And
 * there, splitting a layer further only adds traffic. */
#ifndef SC_SHARDS_H
#define SC_SHARDS_H
#include "base/map.h"
#include "plan/space.h"
#include "plan/variants.h"
#include "sim/outline.h"

typedef struct {
    sc_layout plain;
    const sc_shard_cost *cost; /* of the quickest variant */
    int n_variants;
    sc_ranked_variant variants[]; /* the quickest first */
} sc_shard_facts;

/* The least GPU-seconds of one sequence: in all, and in each of so many blocks. */
typedef struct {
    double all_s, block_s;
    int blocks;
} sc_least_work;

typedef struct {
    sc_least_work work;
    bool is_priced;
} sc_class_bound;

typedef enum {
    SC_OUTLINE_ROUGH,   /* scaled down from a huge microbatch */
    SC_OUTLINE_AT_HAND, /* the best that prices no shard of its own */
    SC_OUTLINE_EXACT,
} sc_outline_grade;

typedef struct sc_shard_class sc_shard_class;

typedef struct {
    const sc_space *space;
    sc_costs *costs;
    sc_ints sizes; /* of the microbatch: the space's, and those that bounds take */
    int module_sets[SC_MAX_MODULE_SETS + 2], n_module_sets;
    sc_shard_class **splits, *last; /* the second: that of the last call */
    int n_splits, place;
    sc_map at;
    int count;                  /* of the shards that were priced */
    sc_class_bound *classes[2]; /* for jobs of several nodes, and of one */
} sc_shards;

sc_shards sc_shards_create(const sc_space *space, int kind);
void sc_shards_free(sc_shards *shards);

/* It lives as long as the store. */
const sc_shard_facts *sc_shard_facts_of(sc_shards *shards, sc_mesh mesh, int microbatch);

/* No variant of the layout's shard is quicker or leaner. NULL if there is none of that grade. One
 * at hand may turn out to be exact. It lives until the next call. */
const sc_outline *sc_shard_outline(sc_shards *shards, const sc_layout *layout,
                                   sc_outline_grade *grade);

/* On a mesh of that tp, cp, ep and etp, and of at least `gpus`. all_s is INFINITY if none can be
 * priced. It may stop at any figures whose all_s is above `enough_s`. */
sc_least_work sc_shard_least_work(sc_shards *shards, sc_mesh mesh, int gpus, double enough_s);

#endif
