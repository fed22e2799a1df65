#include "cost/traffic.h"

#include "cost/estimate.h"
#include "model/traits.h"

#include <math.h>

/* These fit the recent runs of docs/evidence.md. DeepEP's kernels also sort and sum the tokens, on
 * a few multiprocessors; HybridEP's fill NVLink all the same. And the ranks that split an expert
 * gather parts of unequal size, and sum them in the router's fp32 (combine_preprocess in
 * Megatron-LM's token_dispatcher.py).
 */
#define DEEPEP_SLOWDOWN 1.2
#define ETP_SLOWDOWN 2.0

typedef struct {
    const sc_costs *costs;
    const sc_work *work;
    sc_topology topology;
    sc_group groups[SC_AXIS_ETP + 1]; /* once they are known */
    sc_op_times *op_s;                /* each op's part of each pass */
} layer;

/* Only whole passes are timed, so an op's part of one is judged by the work that it does. */
static double op_weight(const sc_costs *costs, const sc_work *work, const sc_op *op, sc_pass pass)
{
    const double flops_per_byte = 100; /* about where GPUs turn from memory-bound to matrix-bound */
    return costs->sources.hardware
               ? sc_estimate_op(costs->sources.hardware, &costs->factors, work, op, pass)
               : sc_op_flops(work, op, pass) + flops_per_byte * sc_op_bytes(work, op, pass);
}

static void share_out(const layer *l, sc_pass pass, double pass_s)
{
    double all = 0;
    for (int o = 0; o < l->work->n_ops; o++)
        all += l->op_s[o].of[pass] = op_weight(l->costs, l->work, &l->work->ops[o], pass);
    for (int o = 0; all > 0 && o < l->work->n_ops; o++)
        l->op_s[o].of[pass] *= pass_s / all;
}

/* Every other dense GEMM of a block: attention's output projection, and the second of the two that
 * feed a gate, which our lists run as one. */
static double every_other_gemm_share(const sc_work *work, const sc_op *op)
{
    for (const sc_op *other = work->ops; other < work->ops + work->n_ops; other++) {
        if (other->kind == SC_OP_ATTENTION && other->out[0] == op->in[0].tensor)
            return 1;
        if (other->kind == SC_OP_GLU && other->in[0].tensor == op->out[0])
            return 0.5;
    }
    return 0;
}

/* How much of an op selective recomputation runs again. It takes the modules that the job names, or
 * else attention's core, or a block's ops between its GEMMs. */
static double rerun_share(const layer *l, const sc_op *op)
{
    const sc_job *job = &l->costs->sources.job;
    const sc_framework_traits *framework = sc_job_traits(job);
    if (job->recompute_modules)
        return l->work->tensors[op->out[0]].rerun;
    if (!framework->reruns_between_gemms)
        return op->selective;
    if (framework->reruns_every_other_gemm && op->kind == SC_OP_LINEAR &&
        !l->work->tensors[op->in[1].tensor].expert)
        return every_other_gemm_share(l->work, op);
    const uint64_t kept = 1ULL << SC_OP_LINEAR | 1ULL << SC_OP_ATTENTION | 1ULL << SC_OP_EMBEDDING |
                          1ULL << SC_OP_REMOTE | 1ULL << SC_OP_DISPATCH | 1ULL << SC_OP_COMBINE |
                          1ULL << SC_OP_DELTA_RULE;
    return !l->work->logits && !(kept >> op->kind & 1);
}

/* A GEMM that runs again needs its input gathered again. */
static bool is_rerun(const layer *l, const sc_exchange *e)
{
    const bool gathers = e->axis == SC_AXIS_TP && e->operation == SC_ALL_GATHER && !l->work->logits;
    return !e->backward &&
           (e->rerun ||
            (gathers && sc_job_traits(&l->costs->sources.job)->reruns_every_other_gemm));
}

/* Of a token's k copies, the share that remains if those for one of n places travel as one. */
static double distinct_share(int k, int n)
{
    return n * (1 - pow(1 - 1.0 / n, k)) / k;
}

/* DeepEP and HybridEP send a token once to each node that has any of its experts, and there once to
 * each such GPU. The two legs are pipelined, so the slower decides. */
static sc_price deduplicated(const layer *l, const sc_exchange *e, sc_group group, double bytes)
{
    sc_links *links = l->costs->sources.links;
    if (l->costs->sources.job.dispatcher == SC_DISPATCH_DEEPEP ||
        sc_group_tier(group) == SC_TIER_NETWORK)
        bytes *= DEEPEP_SLOWDOWN;
    const double to_ranks = bytes * distinct_share(e->top_k, group.ranks);
    if (sc_group_tier(group) != SC_TIER_NETWORK)
        return sc_links_price(links, e->operation, group, to_ranks);
    const int nodes = sc_group_as_priced(group).nodes;
    const sc_price across =
        sc_links_price(links, e->operation, group, bytes * distinct_share(e->top_k, nodes));
    const sc_price within = sc_links_price(
        links, e->operation, (sc_group){.ranks = group.ranks / nodes, .nodes = 1}, to_ranks);
    return across.s > within.s ? across : within;
}

/* The compute that runs beside an exchange. With ep overlap, one microbatch's forward pass runs
 * with another's backward pass, and each computes while the other's tokens travel. */
static double beside_s(const layer *l, const sc_exchange *e, double kernels_s)
{
    if (e->behind_op >= 0) {
        const int repeats = l->work->ops[e->behind_op].repeats;
        return l->op_s[e->behind_op].of[e->behind_pass] *
               (repeats > 1 ? (double)e->count / repeats : 1);
    }
    if (l->costs->sources.job.ep_overlap != SC_SWITCH_YES || e->axis != SC_AXIS_EP)
        return 0;
    int sharing = 0;
    for (int i = 0; i < l->work->n_exchanges; i++)
        sharing += l->work->exchanges[i].axis == SC_AXIS_EP;
    return SC_EP_OVERLAP_SHARE * kernels_s / sharing;
}

/* Rows arrive by sender, and are copied into the order of the experts. HybridEP writes them there.
 */
static double sorting_s(const layer *l, const sc_exchange *e)
{
    const sc_cost_sources *sources = &l->costs->sources;
    if (e->top_k == 0 || sources->job.dispatcher == SC_DISPATCH_HYBRIDEP || sources->profile ||
        !sources->hardware)
        return 0;
    return sc_estimate_copy_s(sources->hardware, (double)e->bytes);
}

static void add_exchange(layer *l, const sc_exchange *e, double kernels_s, sc_layer_cost *out)
{
    static const sc_group_kind groups[] = {[SC_AXIS_TP] = SC_GROUP_TP,
                                           [SC_AXIS_CP] = SC_GROUP_CP,
                                           [SC_AXIS_EP] = SC_GROUP_EP,
                                           [SC_AXIS_ETP] = SC_GROUP_ETP};
    const sc_cost_sources *sources = &l->costs->sources;
    if (l->groups[e->axis].ranks == 0)
        l->groups[e->axis] = sc_topology_group(&l->topology, groups[e->axis]);
    sc_group group = l->groups[e->axis];
    if (e->operation == SC_SEND)
        group = sc_group_pair(group);
    const double bytes = (double)e->bytes * (e->axis == SC_AXIS_ETP ? ETP_SLOWDOWN : 1);
    sc_price price = e->top_k > 0 && sources->job.dispatcher >= SC_DISPATCH_DEEPEP
                         ? deduplicated(l, e, group, bytes)
                         : sc_links_price(sources->links, e->operation, group, bytes);
    price.s *= e->count;
    out->sent_s += e->backward ? 0 : price.s;
    if (is_rerun(l, e))
        out->selective_s += price.s;
    price = sc_links_exposed(sources->links, price, beside_s(l, e, kernels_s));
    price.s += sorting_s(l, e);

    const sc_axis shown = e->axis == SC_AXIS_ETP ? SC_AXIS_EP : e->axis;
    out->traffic_s[e->backward] += sc_tally_add(&out->tallies[e->backward], price);
    out->tier_s[e->backward][sc_group_tier(group)] += price.s;
    out->axes[shown].s += price.s;
    if (sc_group_tier(group) > out->axes[shown].tier)
        out->axes[shown].tier = sc_group_tier(group);
}

void sc_traffic_add(const sc_costs *costs, const sc_work *work, sc_shard shard, int gpus,
                    sc_op_times *op_s, bool estimated, sc_layer_cost *out)
{
    const sc_cost_sources *sources = &costs->sources;
    layer l = {.costs = costs,
               .work = work,
               .topology = {.mesh = {.dp = 1,
                                     .tp = shard.tp,
                                     .pp = 1,
                                     .cp = shard.cp,
                                     .ep = shard.ep,
                                     .etp = sources->job.etp},
                            .gpus = gpus,
                            .gpus_per_node = sources->gpus_per_node,
                            .nvlink_domain = sources->nvlink_domain},
               .op_s = op_s};
    double kernels_s = 0;
    for (sc_pass pass = SC_FORWARD; pass < (work->n_exchanges ? SC_UPDATE : SC_INPUT_GRAD);
         pass++) {
        if (!estimated)
            share_out(&l, pass, out->pass_s[pass]);
        kernels_s += out->pass_s[pass];
    }
    for (int o = 0; o < work->n_ops; o++)
        out->selective_s += rerun_share(&l, &work->ops[o]) * op_s[o].of[SC_FORWARD];
    for (int i = 0; i < work->n_exchanges; i++)
        add_exchange(&l, &work->exchanges[i], kernels_s, out);
    out->pass_s[SC_FORWARD] += out->traffic_s[0];
    out->pass_s[SC_INPUT_GRAD] += out->traffic_s[1];
}
