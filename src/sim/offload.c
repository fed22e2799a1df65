#include "sim/offload.h"

#include "base/arith.h"

/* The CPU's Adam wants fp32 gradients, and fp32 weights even where there is no master. */
double sc_offload_host_bytes(const sc_sim *sim, sc_parameter_class c, sc_state_bytes held)
{
    const bool steps = sim->offload & SC_OFFLOAD_OPTIMIZER && held.gradients > 0;
    const double gradients = 4.0 / sim->sharding.groups[c].n_shards;
    return (steps ? held.optimizer + gradients : 0) +
           (sim->offload & SC_OFFLOAD_WEIGHTS ? held.weights : 0);
}

static double exposed_s(const sc_kind_state *kind, double bytes, double behind_s, sc_tally *sources)
{
    const sc_price copy = {bytes / kind->host.bytes_per_s, kind->host.source};
    return sc_tally_add(sources, sc_links_exposed(sc_kind_links(kind), copy, behind_s));
}

/* A node's ranks share its CPUs. The copies do not overlap the step. */
double sc_offload_update_s(const sc_sim *sim, const sc_kind_state *kind, const double *parameters)
{
    const int sharers = sc_kind_sharers(kind);
    double update_s = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_class_state *own = &kind->classes[c];
        const double bytes = (sim->sharding.splits_gradients ? 0 : own->sent_gradient_bytes) +
                             (sim->offload & SC_OFFLOAD_WEIGHTS ? 0 : own->whole.weights);
        if (own->whole.gradients > 0)
            update_s +=
                parameters[c] / own->shards.ranks *
                (sharers / kind->host.update_parameters_per_s + bytes / kind->host.bytes_per_s);
    }
    return update_s;
}

void sc_offload_layer(const sc_sim *sim, const sc_kind_state *kind, const sc_layer_cost *cost,
                      sc_layer_figures *figures)
{
    sc_sums *sums = &figures->sums;
    double weights = 0, gradients = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_class_state *own = &kind->classes[c];
        const double count = sc_parameters_in(&cost->footprint, c, true),
                     shard = count / own->shards.ranks;
        const bool fetches = sim->offload & SC_OFFLOAD_WEIGHTS,
                   sends = sim->offload & SC_OFFLOAD_OPTIMIZER && sim->sharding.splits_gradients;
        weights += fetches ? shard * own->whole.weights : 0;
        gradients += sends ? shard * own->sent_gradient_bytes : 0;
        if (own->shards.ranks == 1) /* With more, they pass through ZeRO's buffers. */
            figures->maxima[SC_MAX_OF_GATHERED] +=
                count * (2 * fetches * own->whole.weights + sends * own->whole.gradients);
    }
    if (sim->offload & SC_OFFLOAD_ACTIVATIONS && cost->is_block) {
        /* Under block:K, it is what a block keeps whether it is recomputed or not. */
        sums->hosted_bytes = sums->saved_bytes - sums->dropped_bytes;
        sums->saved_bytes = sums->dropped_bytes;
        figures->maxima[SC_MAX_OF_WORKING] += 2 * sums->hosted_bytes; /* its own, and the next */
    }
    /* The link's two ways run side by side. */
    const double forward_s = exposed_s(kind, sc_larger(weights, sums->hosted_bytes),
                                       sums->forward_s, &figures->shard_traffic),
                 backward_s =
                     exposed_s(kind, sc_larger(weights + sums->hosted_bytes, gradients),
                               sums->backward_s + sums->weights_s, &figures->shard_traffic);
    sums->forward_s += forward_s;
    sums->backward_s += backward_s;
    figures->offload_s = forward_s + backward_s;
    if (sim->offload & SC_OFFLOAD_OPTIMIZER)
        sums->update_s = sc_offload_update_s(sim, kind, sums->parameters);
}
