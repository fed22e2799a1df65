/* What the traffic inside a layer adds to its passes. */
#ifndef SC_TRAFFIC_H
#define SC_TRAFFIC_H
#include "cost/costs.h"

/* Of a layer's kernels, those that can run beside its experts' traffic under ep overlap: the two
 * microbatches still wait for each other at times. It fits the recent runs of docs/evidence.md. */
#define SC_EP_OVERLAP_SHARE 0.7

typedef struct {
    double of[SC_UPDATE]; /* seconds of each pass */
} sc_op_times;

/* Takes the times of the kernels in `out`, and adds the traffic that they do not hide and what
 * selective recomputation runs again. `op_s` has a place for each op. Unless `estimated` says that
 * those add up to the kernels' times already, it is scratch. */
void sc_traffic_add(const sc_costs *costs, const sc_work *work, sc_shard shard, int gpus,
                    sc_op_times *op_s, bool estimated, sc_layer_cost *out);

#endif
