/* The least that a block of an outline takes in a step, and adds to other ranks' waits. */
#include "base/arith.h"
#include "sim/offload.h"
#include "sim/outlined.h"
#include "sim/sums.h"
#include "sim/timeline.h"

#include <math.h>

/* What is exposed of a transfer is convex in the transfer and the compute beside it, so it lies
 * above its tangent, which is taken at a rank with `blocks`. `behind_s` is for each block. */
static sc_line exposed_line(const sc_kind_state *kind, sc_line line, double behind_s, double blocks)
{
    const double all_s = line.fixed_s + blocks * line.each_s;
    if (all_s == 0 || blocks == 0)
        return (sc_line){0};
    const double own_s = sc_block_exposed_s(kind, all_s, blocks * behind_s),
                 less_s = sc_block_exposed_s(kind, all_s * 0.999, blocks * behind_s);
    const double fixed_s = (own_s - less_s) / (all_s * 0.001) * line.fixed_s;
    return (sc_line){fixed_s, (own_s - fixed_s) / blocks};
}

static double least_update_s(const sc_sim *sim, const sc_kind_state *kind, const sc_outline *o)
{
    if (sim->offload & SC_OFFLOAD_OPTIMIZER)
        return sc_offload_update_s(sim, kind, o->parameters);
    double update_s = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        if (o->parameters[c] > 0 && kind->classes[c].whole.gradients > 0)
            update_s += o->update_s * o->parameters[c] / kind->classes[c].shards.ranks;
    return update_s;
}

static void set_span(const sc_sim *sim, const sc_kind_state *kind, const sc_layout *layout,
                     const sc_outline *o, bool reruns, sc_outlined_span *s)
{
    const double m = layout->microbatches, pp = layout->mesh.pp;
    const sc_block_passes passes =
        sc_block_add_traffic(kind, sc_block_passes_of(kind, layout, o, reruns), kind->block);
    const double forward_s = passes.forward_s, backward_s = passes.backward_s;
    const bool defers = layout->chunks && sc_schedule_traits_of(layout->schedule).defers_weights;
    const double times = sim->problem.runtime.reduces_each_microbatch && pp == 1 ? m : 1,
                 hiding = !sim->problem.runtime.overlaps_gradients ? 0
                          : layout->chunks                         ? sc_sim_hiding_passes(layout)
                          : layout->zero && m >= pp                ? pp
                                                                   : 1;
    sc_line reduce, gather;
    sc_sim_least_transfers(kind, o->parameters, &reduce, &gather);
    const double all_s =
        times * (reduce.fixed_s + gather.fixed_s + o->count * (reduce.each_s + gather.each_s));
    /* The passes of the head and of light blocks may hide some of their ranks' transfers. */
    s->light_s = m * passes.light_s - SC_MIN(hiding * times * passes.light_s, all_s);
    s->head_s = m * o->head_s - SC_MIN(hiding * times * o->head_s, all_s);
    reduce =
        exposed_line(kind, reduce, hiding * (defers ? o->weights_s : backward_s), o->count / pp);
    gather = exposed_line(kind, gather, hiding * forward_s, o->count / pp);
    s->reduce = (sc_line){times * reduce.fixed_s, times * reduce.each_s};
    s->rerun_s = m * passes.open_s;
    s->block_s = m * (forward_s + backward_s) - s->rerun_s + s->reduce.each_s + gather.each_s +
                 least_update_s(sim, kind, o);
    s->overhead_s = sc_kind_factor(kind, SC_FACTOR_STEP) + s->reduce.fixed_s + gather.fixed_s;
}

static sc_far_hops far_hops(const sc_sim *sim, const sc_outlined *what,
                            const sc_outlined_pipeline *p, double near_s)
{
    const sc_kind_state *kind = sim->spans[0];
    const int rank_gpus = sc_mesh_gpus(what->layout->mesh) / p->shape.ranks,
              box_gpus = SC_MAX(kind->topology.gpus_per_node, sc_topology_segment(&kind->topology));
    if (sim->n_spans > 1 || sim->problem.runtime.pipeline_first ||
        (p->shape.ranks - 1) * rank_gpus < box_gpus ||
        rank_gpus >= SC_MAX(box_gpus, kind->cluster.nvlink_domain))
        return (sc_far_hops){0};
    const double send_s = sc_block_tier_send_s(sim, kind, what->layout, SC_TIER_NETWORK,
                                               what->outlines->output_bytes),
                 busy_s = sc_block_busy_s(sim, kind, send_s, p->traits.has_chunks),
                 way_s = p->traits.no_flush ? 0 : send_s - near_s;
    return (sc_far_hops){SC_MIN(rank_gpus, box_gpus), box_gpus, way_s,
                         p->traits.defers_weights ? 0 : way_s,
                         p->shape.microbatches * busy_s - p->sends_s};
}

static void set_ways(const sc_sim *sim, const sc_outlined *what, sc_outlined_pipeline *p)
{
    const sc_schedule_traits traits = p->traits;
    double in_s = INFINITY, back_s = INFINITY, send_s = INFINITY, busy_s = INFINITY;
    for (int i = 0; i < sim->n_spans; i++) {
        const sc_kind_state *kind = sim->spans[i];
        const sc_outline *o = &what->outlines[i];
        const double own_s = sc_block_send_s(sim, kind, what->layout, o->output_bytes);
        sc_outlined_span *s = &p->spans[i];
        s->in_s = sc_block_in_s(traits, o);
        s->back_s = sc_block_back_s(traits, what->layout, o);
        in_s = sc_smaller(in_s, s->in_s);
        back_s = sc_smaller(back_s, s->back_s);
        send_s = sc_smaller(send_s, own_s);
        busy_s = sc_smaller(busy_s, sc_block_busy_s(sim, kind, own_s, traits.has_chunks));
    }
    p->sends_s = p->shape.microbatches * busy_s;
    p->far = far_hops(sim, what, p, send_s);
    p->capacity.is_plain = !traits.has_chunks;
    if (traits.no_flush)
        return;
    p->capacity.in_s = in_s;
    p->hop_in_s = send_s;
    p->capacity.back_s = back_s;
    p->hop_back_s = traits.defers_weights ? 0 : send_s;
    double rate_s = INFINITY; /* The simulator gives it its share of the rank's whole reduction. */
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        if (what->outlines->all_parameters[c] > 0)
            rate_s = sc_smaller(rate_s, sim->spans[0]->classes[c].reduce.each_s);
    p->last_s = rate_s < INFINITY ? what->outlines->embedding_parameters * rate_s : 0;
}

void sc_outlined_set_times(const sc_sim *sim, const sc_outlined *what, sc_outlined_pipeline *p)
{
    for (int i = 0; i < sim->n_spans; i++) {
        const sc_outline *o = &what->outlines[i];
        set_span(sim, sim->spans[i], what->layout, o, p->reruns, &p->spans[i]);
        p->blocks = o->forward_s + o->backward_s + o->weights_s > 0 ? p->blocks : 0;
    }
    if (p->shape.ranks > 1)
        set_ways(sim, what, p);
}
