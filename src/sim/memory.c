/* What a pipeline rank holds at its fullest: during a backward pass, with every microbatch in
 * flight. Gradient buffers last the whole step, so the optimizer's phase is never the fuller. */
#include "sim/state.h"

#include "base/arith.h"

#include <math.h>

const char *const sc_memory_part_names[] = {"weights", "gradients", "optimizer", "activations",
                                            "working", "buffers",   "reserve",   NULL};

static sc_state_bytes held_of(const sc_sim *sim, const sc_layout *layout, int replicas)
{
    const int zero = layout->zero;
    const int versions = sc_schedule_traits_of(layout->schedule).no_flush ? 2 : 1;
    sc_state_bytes own = sim->state;
    own.gradients *= sc_sim_factor(sim, SC_FACTOR_GRADIENTS);
    own.optimizer *= sc_sim_factor(sim, SC_FACTOR_OPTIMIZER);
    const double stated = sim->problem.bytes_per_parameter;
    const double scale = stated > 0 ? stated / (own.weights + own.gradients + own.optimizer) : 1;
    return (sc_state_bytes){.weights = versions * scale * own.weights / (zero >= 3 ? replicas : 1),
                            .gradients = scale * own.gradients / (zero >= 2 ? replicas : 1),
                            .optimizer = scale * own.optimizer / (zero >= 1 ? replicas : 1)};
}

void sc_sim_set_state(sc_sim *sim)
{
    for (int i = 0; i < 2; i++)
        sim->held[i] = held_of(sim, &sim->layout, sim->replicas[i].ranks);
}

double sc_sim_lower_bound_bytes(const sc_sim *sim, const sc_layout *layout,
                                const sc_shard_cost *cost)
{
    const sc_mesh mesh = layout->mesh;
    const sc_state_bytes dense = held_of(sim, layout, mesh.dp * mesh.cp);
    const sc_state_bytes expert = held_of(sim, layout, mesh.dp * mesh.cp * mesh.tp / mesh.ep);
    const double state =
        cost->dense_parameters * (dense.weights + dense.gradients + dense.optimizer) +
        cost->expert_parameters * (expert.weights + expert.gradients + expert.optimizer);
    const double kept = sc_sim_factor(sim, SC_FACTOR_ACTIVATIONS);
    const double layer =
        cost->largest_layer_bytes * fmin(fmin(kept, 1), sc_sim_factor(sim, SC_FACTOR_WORKING));
    const double mean =
        (state + (layout->recompute.kind == SC_RECOMPUTE_NONE ? kept * cost->saved_bytes : 0)) /
        mesh.pp;
    return sc_larger(mean, layer) + (double)sim->problem.cluster.reserve_bytes;
}

/* A rank's stages together. */
typedef struct {
    double parameters[2], maxima[SC_N_MAXIMA];
    double activations, messages;
} holding;

/* What deferred weight passes add to the microbatches in flight. Once a step has no more to start,
 * each that is put off is one less in flight. The running backward pass keeps its own too. */
static double deferred_weights_bytes(const sc_sim *sim, int stage, double kept, double deferred)
{
    const sc_pipeline shape = sc_layout_pipeline(&sim->layout);
    const int n_deferred = sc_schedule_deferred(shape, stage);
    const int beside = SC_MIN(n_deferred, shape.microbatches - sc_schedule_in_flight(shape, stage));
    return beside * deferred + (n_deferred - beside + 1) * sc_larger(deferred - kept, 0);
}

/* Gives what one microbatch in flight holds there. */
static double add_stage(const sc_sim *sim, int stage, int first, int end, holding *h)
{
    const sc_sums sums = sc_sim_stage(sim, stage, first, end);
    sc_sim_raise_maxima(sim, first, end, h->maxima);
    for (int i = 0; i < 2; i++)
        h->parameters[i] += sums.parameters[i];
    if (sim->schedule.reruns_stages)
        h->activations += sums.dropped_bytes;
    if (sim->schedule.defers_weights)
        h->activations += deferred_weights_bytes(sim, stage, sums.saved_bytes - sums.dropped_bytes,
                                                 sums.deferred_bytes);
    if (sim->layout.mesh.pp > 1) /* one message on its way in, and one on its way out */
        h->messages = 2 * sim->cost->largest_output_bytes;
    return sums.saved_bytes - sums.dropped_bytes;
}

static double add_up(const sc_sim *sim, int rank, const holding *h, double *parts)
{
    /* A tied matrix belongs to the first rank, and any other that uses it holds a copy. */
    const double dense = h->parameters[0] + (rank > 0 ? h->maxima[SC_MAX_OF_TIED] : 0),
                 experts = h->parameters[1];
    const double kept_gathered = sim->layout.zero == 3 && !sim->gathers_layers
                                     ? sc_sim_replicated(sim, (double[]){dense, experts})
                                     : 0;
    parts[SC_MEMORY_WEIGHTS] = dense * sim->held[0].weights + experts * sim->held[1].weights;
    parts[SC_MEMORY_GRADIENTS] = dense * sim->held[0].gradients + experts * sim->held[1].gradients;
    parts[SC_MEMORY_OPTIMIZER] = dense * sim->held[0].optimizer + experts * sim->held[1].optimizer;
    parts[SC_MEMORY_ACTIVATIONS] = h->activations + h->maxima[SC_MAX_OF_TABLES];
    parts[SC_MEMORY_WORKING] = h->maxima[SC_MAX_OF_WORKING];
    parts[SC_MEMORY_BUFFERS] = h->messages + h->maxima[SC_MAX_OF_GATHERED] +
                               kept_gathered * (sim->state.weights + sim->state.gradients);
    parts[SC_MEMORY_RESERVE] = (double)sim->problem.cluster.reserve_bytes;
    double sum = 0;
    for (int i = 0; i < SC_N_MEMORY_PARTS; i++)
        sum += parts[i];
    return sum;
}

double sc_sim_stage_bytes(const sc_sim *sim, int stage, int first, int end)
{
    holding h = {0};
    double parts[SC_N_MEMORY_PARTS];
    const double each = add_stage(sim, stage, first, end, &h);
    h.activations += each * sc_schedule_in_flight(sc_layout_pipeline(&sim->layout), stage);
    return add_up(sim, stage, &h, parts);
}

double sc_sim_rank_bytes(sc_sim *sim, const int *cut, int rank, double *parts)
{
    holding h = {0};
    for (int s = rank; s < sc_layout_stages(&sim->layout); s += sim->layout.mesh.pp)
        sim->stage_bytes[s] = add_stage(sim, s, cut[s], cut[s + 1], &h);
    h.activations +=
        sc_schedule_peak_bytes(sc_layout_pipeline(&sim->layout), rank, sim->stage_bytes);
    return add_up(sim, rank, &h, parts);
}

double sc_sim_peak_bytes(sc_sim *sim, const int *cut)
{
    double peak = 0, parts[SC_N_MEMORY_PARTS];
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++)
        peak = sc_larger(peak, sc_sim_rank_bytes(sim, cut, rank, parts));
    return peak;
}
