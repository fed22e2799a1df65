/* When PipeDream's runtime hangs on stages with unequal numbers of replicas. The conditions come
 * from a model of its message routing, not from running it; docs/switching.md states them.
 * A stage's warm-up is the forward passes that each replica runs before it starts to alternate. */
#ifndef SC_WARMUP_H
#define SC_WARMUP_H
#include "base/text.h"

#include <stdint.h>

enum { SC_MAX_GRAPH_GPUS = 4096 };

/* From the best to the worst. A run that mixes joins tensors of different minibatches. */
typedef enum { SC_RUN_COMPLETES, SC_RUN_MIXES, SC_RUN_HANGS } sc_run_outcome;

/* The runtime's own choice, which keeps the later stages' ranks busy. */
static inline int sc_warmup_default(int replicas, int later_ranks)
{
    return (later_ranks + replicas - 1) / replicas;
}

/* The least with which a stage of `senders` replicas does not starve the stage after it. */
int sc_warmup_needed(int senders, int receivers, int receivers_warmup);

/* Adds a reason for each stage whose warm-up is too short. */
sc_run_outcome sc_warmup_judge(const int *replicas, const int *warmups, int n_stages,
                               sc_notes *reasons);

/* Raises each warm-up to what the next stage needs. */
void sc_warmup_repair(const int *replicas, int n_stages, int *warmups);

/* What comes of a tensor that goes straight from the first of these stages to the last. */
sc_run_outcome sc_skip_outcome(const int *replicas, int n_stages);

/* What the minibatches of a loader, over all ranks, must be a multiple of; INT64_MAX if more. */
int64_t sc_minibatch_multiple(const int *replicas, int n_stages);

/* The fewest such minibatches that cover every warm-up. */
int64_t sc_minibatch_minimum(const int *replicas, const int *warmups, int n_stages);

#endif
