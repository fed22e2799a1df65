#include "cost/one_layer.h"

#include "base/arith.h"
#include "cost/estimate.h"
#include "cost/kernels.h"
#include "cost/overhead.h"
#include "cost/store.h"
#include "model/lower.h"

static void add_host_waits(const sc_costs *costs, const sc_work *work, bool from_profile,
                           sc_layer_cost *out)
{
    for (int backward = 0; backward < 2; backward++) {
        const sc_pass pass = backward ? SC_INPUT_GRAD : SC_FORWARD;
        const double device_s = out->pass_s[pass] + (backward ? out->pass_s[SC_WEIGHT_GRAD] : 0);
        const double wait_s =
            from_profile
                ? sc_overhead_host_s(costs, work, backward, device_s)
                : sc_estimate_host_wait(sc_overhead_issue_s(costs, work, backward), device_s);
        sc_cost_add_estimate(out, pass, wait_s);
        out->host_s += wait_s;
    }
}

/* All that changes a footprint, but no op. */
static sc_id memory_key_of(const sc_job *job, const sc_work *work)
{
    const sc_work *held = work->longest ? work->longest : work;
    const int64_t figures[] = {job->recompute_modules, held->extra_saved_bytes,
                               held->extra_working_bytes, held->extra_selective_bytes,
                               held->least_working_bytes};
    return sc_key_add(0, figures, sizeof figures);
}

/* Of a variant's settings only cp_kind and etp change the ops, so the others share these. The
 * dispatcher may add or drop a copy, which shows in their count. */
static sc_kernel_cost *kernels_of(const sc_costs *costs, int layer, sc_shard shard,
                                  const sc_work *work)
{
    const sc_job *job = &costs->sources.job;
    const int settings[] = {(int)job->cp_kind, job->etp, work->n_ops};
    const sc_id key = sc_key_add(sc_shard_key(shard, layer), settings, sizeof settings);
    sc_kernel_cost **known = &costs->store->kernels[key % SC_KNOWN_KERNELS];
    if (!*known || (*known)->key != key) {
        free(*known);
        *known = sc_cost_price_kernels(costs, layer, shard, work);
        (*known)->key = key;
        (*known)->memory_key = memory_key_of(job, work);
    }
    return *known;
}

static sc_coverage price_work(const sc_costs *costs, int layer, sc_shard shard, int gpus,
                              const sc_work *work, sc_layer_cost *out)
{
    sc_kernel_cost *k = kernels_of(costs, layer, shard, work);
    if (k->coverage != SC_COVERED)
        return k->coverage;
    const sc_id memory_key = memory_key_of(&costs->sources.job, work);
    if (k->memory_key != memory_key)
        k->cost.footprint = sc_footprint_of(work);
    k->memory_key = memory_key;
    *out = k->cost;
    sc_traffic_add(costs, work, shard, gpus, k->op_s, !k->from_profile, out);
    add_host_waits(costs, work, k->from_profile, out);
    return SC_COVERED;
}

/* The overlap of tp writes straight into its peers' memory, so it gains only within NVLink. */
static sc_job job_as_it_runs(const sc_cost_sources *sources, int tp)
{
    const sc_hardware *hardware = sources->hardware;
    sc_job job = sources->job;
    if (hardware && (!sc_hardware_has_nvlink(hardware) ||
                     tp > SC_MAX(sources->gpus_per_node, sources->nvlink_domain)))
        job.tp_overlap = SC_SWITCH_NO;
    return job;
}

static bool sends_to_experts(const sc_work *work)
{
    bool found = false;
    for (int i = 0; i < work->n_exchanges; i++)
        found |= work->exchanges[i].axis == SC_AXIS_EP;
    return found;
}

/* Lowering reads no ep_overlap, and of the dispatcher only whether it gathers. The search prices
 * those variants one after another, so the last few works are kept. */
static sc_coverage price_model_layer(const sc_costs *costs, int layer, sc_shard shard, int gpus,
                                     sc_layer_cost *out, sc_error *err)
{
    sc_cost_store *store = costs->store;
    const sc_job job = job_as_it_runs(&costs->sources, shard.tp);
    const int settings[] = {(int)job.cp_kind, job.etp, (int)job.tp_overlap, job.recompute_modules,
                            job.dispatcher == SC_DISPATCH_ALLGATHER};
    const sc_id key = sc_key_add(sc_shard_key(shard, layer), settings, sizeof settings);
    for (int i = 0; i < SC_KNOWN_WORKS; i++)
        if (store->works[i].work && store->works[i].key == key)
            return price_work(costs, layer, shard, gpus, store->works[i].work, out);
    sc_work *work;
    if (sc_lower(costs->sources.model, layer, &job, shard, &work, err) != SC_OK)
        return SC_INDIVISIBLE;
    const sc_coverage coverage = price_work(costs, layer, shard, gpus, work, out);
    if (sends_to_experts(work)) {
        const unsigned oldest = store->n_works++ % SC_KNOWN_WORKS;
        sc_work *dropped = store->works[oldest].work;
        store->works[oldest].key = key;
        store->works[oldest].work = work;
        work = dropped;
    }
    sc_work_free(work);
    return coverage;
}

sc_coverage sc_cost_price_layer(const sc_costs *costs, int layer, sc_shard shard, int gpus,
                                sc_layer_cost *out, sc_error *err)
{
    const sc_coverage coverage = costs->sources.model
                                     ? price_model_layer(costs, layer, shard, gpus, out, err)
                                     : sc_cost_price_row(costs, layer, shard, out);
    if (coverage == SC_COVERED || coverage == SC_INDIVISIBLE)
        return coverage;
    int cutpoint = 0;
    while (costs->layer_of[cutpoint] != layer)
        cutpoint++;
    sc_error_set(err, "cutpoint %d %s at microbatch %d, tp %d, cp %d and ep %d", cutpoint,
                 coverage == SC_OUT_OF_MEMORY ? "ran out of memory" : "was not measured",
                 shard.microbatch, shard.tp, shard.cp, shard.ep);
    return coverage;
}
