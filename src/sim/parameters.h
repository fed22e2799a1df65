/* How each class of parameter is held. Nothing else in the simulator or the rehearsal reads the
 * ZeRO stage (Rajbhandari et al., 2020, "ZeRO").
 *
 * A class's state is split over its shard group, and the ranks of a replica group hold the same
 * shard. Gradients are reduce-scattered over the first and all-reduced over the second, and new
 * weights are gathered over the first. Without ZeRO the shard group is the rank itself. With it,
 * the replica group is, unless a shard size leaves several copies. */
#ifndef SC_SIM_PARAMETERS_H
#define SC_SIM_PARAMETERS_H
#include "base/arith.h"
#include "framework/layout.h"
#include "model/parameter_class.h"

typedef struct {
    sc_group_kind shards, replicas;
    int n_shards, n_replicas;
    sc_group_kind gathers; /* of the weights: the shards, or under hpZ a part of them */
} sc_parameter_groups;

typedef struct {
    sc_parameter_groups groups[SC_N_PARAMETER_CLASSES];
    bool splits_gradients, splits_weights; /* The optimizer's state is always split. */
    bool reduces_layers;                   /* in each backward pass, and not once a step */
    bool gathers_layers;                   /* for each pass, and not once a step */
} sc_sharding;

sc_sharding sc_sharding_of(const sc_layout *layout, const sc_runtime *runtime);

/* For each parameter of that class, before any sharding. */
sc_state_bytes sc_parameter_bytes(sc_parameter_class c, const sc_job *job);

/* What one rank holds of those. */
static inline sc_state_bytes sc_sharding_share(const sc_sharding *sharding, sc_parameter_class c,
                                               sc_state_bytes whole)
{
    const int n = sharding->groups[c].n_shards;
    return (sc_state_bytes){.weights = whole.weights / (sharding->splits_weights ? n : 1),
                            .gradients = whole.gradients / (sharding->splits_gradients ? n : 1),
                            .optimizer = whole.optimizer / n};
}

/* What ZeRO sends of some parameters for each microbatch: two gathers and a scatter, or less. */
typedef struct {
    double gather_s, scatter_s;
} sc_transfers;

static inline sc_transfers sc_transfers_least(sc_transfers a, sc_transfers b)
{
    return (sc_transfers){sc_smaller(a.gather_s, b.gather_s), sc_smaller(a.scatter_s, b.scatter_s)};
}

#endif
