/* What the experts of a small microbatch take beyond their share of a large one's time. Each has a
 * kernel of its own, with a last wave that is partly idle, and that is most of what a block with
 * many experts loses on few tokens. Finding it takes a twentieth of the time of pricing a shard. */
#ifndef SC_COST_EXPERTS_H
#define SC_COST_EXPERTS_H
#include "cost/traffic.h"

/* The kernels of the costs' expert_layer from the dispatch to the combine, by the datasheet.
 * False if the shard cannot be lowered. */
bool sc_cost_expert_kernels(const sc_costs *costs, sc_shard shard, int etp, sc_op_times *out);

#endif
