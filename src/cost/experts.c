#include "cost/experts.h"

#include "base/alloc.h"
#include "cost/estimate.h"
#include "cost/store.h"
#include "model/lower.h"

static sc_op_times routed_s(const sc_costs *costs, const sc_work *work)
{
    sc_op_times sum = {0};
    bool is_routed = false;
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++) {
        is_routed |= op->kind == SC_OP_DISPATCH;
        for (sc_pass pass = SC_FORWARD; is_routed && pass < SC_UPDATE; pass++)
            sum.of[pass] +=
                sc_estimate_op(costs->sources.hardware, &costs->factors, work, op, pass);
        is_routed &= op->kind != SC_OP_COMBINE;
    }
    return sum;
}

/* They follow from the tokens alone, so many shards have the same. */
bool sc_cost_expert_kernels(const sc_costs *costs, sc_shard shard, int etp, sc_op_times *out)
{
    sc_cost_store *store = costs->store;
    const double sizes[] = {sc_lower_stream_sequences(&costs->sources.job, shard), shard.ep, etp};
    const sc_id key = sc_key_add(0, sizes, sizeof sizes);
    const int64_t at = sc_map_get(&store->experts_at, key);
    if (at >= 0) {
        *out = store->experts[at];
        return true;
    }
    sc_job job = costs->sources.job;
    sc_work *work;
    sc_error ignored;
    job.etp = etp;
    if (sc_lower(costs->sources.model, costs->expert_layer, &job, shard, &work, &ignored) != SC_OK)
        return false;
    *out = routed_s(costs, work);
    sc_work_free(work);
    sc_map_put(&store->experts_at, key, store->n_experts);
    SC_APPEND(store->experts, store->n_experts, *out);
    return true;
}
