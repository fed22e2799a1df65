#include "sim/block.h"

#include "sim/margins.h"

#include <math.h>

/* Measured links may be quicker for a larger message, so their sends are left to the cutter. */
double sc_block_tier_send_s(const sc_sim *sim, const sc_kind_state *kind, const sc_layout *layout,
                            sc_tier tier, double bytes)
{
    if (sc_kind_has_measured_links(kind))
        return 0;
    if (sim->problem.runtime.scatters_sends && kind->costs->sources.job.no_sequence_parallel)
        bytes /= layout->mesh.tp;
    return sc_links_price(sc_kind_links(kind), SC_SEND, sc_tiers[tier].pair, bytes).s;
}

double sc_block_send_s(const sc_sim *sim, const sc_kind_state *kind, const sc_layout *layout,
                       double bytes)
{
    /* A rank's GPUs send to those so many places on, who may share their node or their domain. */
    const int distance =
        sim->problem.runtime.pipeline_first ? 0 : sc_mesh_gpus(layout->mesh) / layout->mesh.pp;
    const int gpus[SC_N_TIERS] = {[SC_TIER_NODE] = kind->cluster.gpus_per_node,
                                  [SC_TIER_DOMAIN] = kind->cluster.nvlink_domain,
                                  [SC_TIER_NETWORK] = INT32_MAX};
    double send_s = INFINITY;
    for (sc_tier tier = 0; tier < SC_N_TIERS; tier++)
        if (distance < gpus[tier])
            send_s = sc_smaller(send_s, sc_block_tier_send_s(sim, kind, layout, tier, bytes));
    return send_s;
}

/* A framework's record promises only the optimizer's state with the larger of the gradients and the
 * activations, and a block that is being recomputed (framework/holding.h). */
sc_block_state sc_block_state_of(const sc_sim *sim, const sc_kind_state *kind,
                                 const sc_layout *layout, const sc_outline *o, double extra_bytes)
{
    const sc_framework *framework = sc_framework_of(&kind->costs->sources.job);
    const bool shards = layout->mesh.pp > 1 && layout->zero == 0 && framework->shards_in_pipelines;
    const sc_sharding *sharding = &sim->sharding;
    sc_block_state s = {.room_bytes = SC_TIE * sc_fitting_bytes(kind->cluster.memory_bytes) +
                                      extra_bytes - (double)kind->cluster.reserve_bytes};
    double gradients = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_class_state *own = &kind->classes[c];
        if (o->all_parameters[c] == 0)
            continue;
        double always = shards ? own->held.optimizer / layout->mesh.dp : own->held.optimizer;
        const double at_times = sim->hold && !framework->keeps_state ? own->held.gradients : 0;
        if (sim->hold && framework->keeps_state)
            always += own->held.gradients + own->held.weights * (1 - 1.0 / own->shards.ranks);
        if (!sim->hold)
            always += own->held.weights + own->held.gradients;
        if (!sim->hold && own->is_gathered && sharding->reduces_layers)
            s.buffer_bytes +=
                o->parameters[c] *
                (own->whole.gradients + 2 * sharding->gathers_layers * own->whole.weights);
        s.bytes += o->parameters[c] * always;
        gradients += o->parameters[c] * at_times;
        s.all_bytes += o->all_parameters[c] * (always + at_times);
        s.dense_bytes = c == SC_DENSE ? always : s.dense_bytes;
    }
    s.most = s.room_bytes / (s.bytes + gradients);
    return s;
}
