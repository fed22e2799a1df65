/* The layouts that a search looks at. */
#ifndef SC_SPACE_H
#define SC_SPACE_H
#include "framework/rules.h"
#include "sim/sim.h"

/* A dimension that the user listed has exactly those values; an empty list is left to us. */
typedef struct {
    sc_ints dp, tp, pp, cp, ep, microbatch, chunks, zero, schedule;
    sc_recompute *recompute;
    int n_recompute;
    sc_ints split;          /* cutpoints in each stage */
    sc_placement placement; /* on a mixed cluster; all zero if it is left to us */
} sc_choices;

void sc_choices_free(sc_choices *choices);

enum { SC_MAX_MODULE_SETS = 4 };

typedef struct {
    sc_recompute recompute;
    int modules; /* of selective recomputation; 0 is the plain kind */
} sc_recomputation;

static inline void sc_layout_recompute_as(sc_layout *layout, sc_recomputation how)
{
    layout->recompute = how.recompute;
    layout->variant.recompute_modules = how.modules;
}

/* Borrows the problem and the choices. */
typedef struct {
    const sc_problem *problem;
    const sc_choices *asked;
    sc_rule_facts facts;
    sc_choices values; /* every list is filled, but pp, chunks, recompute and split */
    bool may_chunk;    /* Layouts have a whole loss, and a chunked one is there to be tried. */
    sc_loss loss;
    unsigned alike[SC_N_SCHEDULES]; /* for each, as bits: the values that are like it */
    sc_ints etp;
    sc_recomputation *recomputations; /* None comes first, if it is there. */
    int n_recomputations;
    bool has_full; /* among them */
} sc_space;

sc_space sc_space_create(const sc_problem *problem, const sc_choices *asked, int global_batch);
void sc_space_free(sc_space *space);

/* It is asked first of each tp, cp, ep and etp, with a dp and pp of 0, and then of their meshes. */
typedef bool sc_mesh_filter(void *context, sc_mesh mesh);

/* The meshes of min_gpus to max_gpus GPUs that `keeps`, unless that is NULL; fewest first. The
 * caller frees them. */
sc_mesh *sc_space_meshes(const sc_space *space, int min_gpus, int max_gpus, sc_mesh_filter *keeps,
                         void *context, int *count);

/* The caller frees them. */
sc_placement *sc_space_placements(const sc_space *space, sc_mesh mesh, int *count);

/* The microbatch sizes that keep the batch, smallest first. The caller frees them. */
sc_ints sc_space_sizes(const sc_space *space, int dp);

/* The rest step a layout of one mesh through its other choices, the simplest first, and give false
 * after the last. They may break rules. */

/* Its ZeRO stage, the leanest first, with the largest shard size or with each. Start from -1. */
bool sc_space_next_zero(const sc_space *space, sc_layout *layout);
bool sc_space_next_sharding(const sc_space *space, sc_layout *layout);
int sc_space_smaller_shard_size(const sc_space *space, const sc_layout *layout); /* or 0 */

/* Whether its groups divide its GPUs and each rank can have a cutpoint, as the rules demand and the
 * simulator needs. */
bool sc_space_has_groups(const sc_space *space, const sc_layout *layout);

/* Its microbatch size, whether or not that divides the batch. Start from 0. */
bool sc_space_next_size(const sc_space *space, sc_layout *layout);
bool sc_space_keeps_batch(const sc_space *space, const sc_layout *layout);

/* Without a pipeline the schedules do not differ, so only the first is tried. */
bool sc_space_has_one_schedule(const sc_space *space, sc_mesh mesh);

/* Its schedule and chunks. Start from 0 chunks. */
bool sc_space_next_shape(const sc_space *space, sc_layout *layout);

#endif
