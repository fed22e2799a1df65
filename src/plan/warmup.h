/* When PipeDream's runtime hangs on stages with unequal numbers of replicas. The conditions come
 * from a model of its message routing, not from running it; docs/switching.md states them.
 * A stage's warm-up is the forward passes that each replica runs before it starts to alternate. */
#ifndef SC_WARMUP_H
#define SC_WARMUP_H
#include <stdint.h>

enum { SC_MAX_GRAPH_GPUS = 4096 };

/* The runtime's own choice, which keeps the later stages' ranks busy. */
static inline int sc_warmup_default(int replicas, int later_ranks)
{
    return (later_ranks + replicas - 1) / replicas;
}

/* The least with which a stage of `senders` replicas does not starve the stage after it. */
int sc_warmup_needed(int senders, int receivers, int receivers_warmup);

/* Raises each warm-up to what the next stage needs. */
void sc_warmup_repair(const int *replicas, int n_stages, int *warmups);

/* What the minibatches of a loader, over all ranks, must be a multiple of; INT64_MAX if more. */
int64_t sc_minibatch_multiple(const int *replicas, int n_stages);

/* The fewest such minibatches that cover every warm-up. */
int64_t sc_minibatch_minimum(const int *replicas, const int *warmups, int n_stages);

#endif
