/* A step's time: its passes with their sends; then the gradients' reduction and the optimizer. */
#include "sim/state.h"

#include "base/arith.h"

#include <math.h>

const char *const sc_time_part_names[] = {"compute",       "recompute", "layer_traffic",
                                          "shard_traffic", "sends",     "idle",
                                          "gradients",     "update",    NULL};

static sc_price price_pair(const sc_sim *sim, sc_collective operation, int from, int to,
                           double bytes)
{
    const sc_group hop = sc_topology_hop(&sim->topology, from, to);
    sc_price price = sc_links_price(sim->problem.costs->sources.links, operation, hop, bytes);
    price.s *= sc_larger(sim->slow[from].links[sc_group_tier(hop)],
                         sim->slow[to].links[sc_group_tier(hop)]);
    return price;
}

static sc_price price_hop(const sc_sim *sim, int rank, double bytes)
{
    const sc_cost_sources *sources = &sim->problem.costs->sources;
    const int next = (rank + 1) % sim->layout.mesh.pp, tp = sim->layout.mesh.tp;
    if (!sim->problem.runtime.scatters_sends || !sources->job.no_sequence_parallel)
        return price_pair(sim, SC_SEND, rank, next, bytes);
    const sc_group group = sc_topology_group(&sim->topology, SC_GROUP_TP);
    sc_price price = price_pair(sim, SC_SEND, rank, next, bytes / tp);
    price.s += sc_links_price(sources->links, SC_ALL_GATHER, group, bytes).s;
    return price;
}

/* Between `stage` and the next, each way. */
static sc_price price_send(const sc_sim *sim, const int *cut, int stage)
{
    if (stage == sc_layout_stages(&sim->layout) - 1)
        return (sc_price){0};
    const int rank = stage % sim->layout.mesh.pp,
              last = sim->problem.costs->layer_of[cut[stage + 1] - 1];
    const int64_t bytes = sim->cost->layers[last].footprint.output_bytes;
    if (sim->sends[rank].bytes != bytes)
        sim->sends[rank] = (sc_known_send){bytes, price_hop(sim, rank, (double)bytes)};
    return sim->sends[rank].price;
}

/* A send occupies its rank, unless the framework overlaps it with the next pass. */
static sc_duration with_send(const sc_sim *sim, double compute_s, sc_price send)
{
    const bool overlaps = sim->layout.chunks > 1 && sim->problem.runtime.overlaps_interleaved_sends;
    const double busy_s =
        overlaps ? sc_links_exposed(sim->problem.costs->sources.links, send, compute_s).s : send.s;
    return (sc_duration){compute_s + busy_s, send.s - busy_s};
}

void sc_sim_set_durations(sc_sim *sim, const int *cut)
{
    sc_price back = {0};
    for (int s = 0; s < sc_layout_stages(&sim->layout); s++) {
        const sc_sums sums = sc_sim_stage(sim, s, cut[s], cut[s + 1]);
        const double weights_s = sim->schedule.defers_weights ? sums.weights_s : 0;
        const double rerun_s = sim->schedule.reruns_stages ? sums.recompute_s : 0;
        const sc_price onward = price_send(sim, cut, s);
        sc_duration *to = &sim->durations[(ptrdiff_t)s * SC_N_ACTIONS];
        to[SC_DO_FORWARD] = with_send(sim, sums.forward_s, onward);
        to[SC_DO_BACKWARD] = with_send(
            sim, sums.backward_s + (sums.weights_s - weights_s) + (sums.recompute_s - rerun_s),
            back);
        to[SC_DO_WEIGHTS] = (sc_duration){weights_s, 0};
        to[SC_DO_RECOMPUTE] = (sc_duration){rerun_s, 0};
        back = onward;
    }
}

/* What a rank does once a step. */
typedef struct {
    double reduce_s, tied_s, update_s;
} tail;

/* Over the replicas. The first cutpoint's gradients come last and its weights are needed first, so
 * only the others' share can hide behind `behind_s`. */
static double replicas_s(const sc_sim *sim, int rank, sc_collective operation,
                         const double *parameters, double bytes_each, double first_share,
                         double behind_s, sc_tally *sources)
{
    sc_links *links = sim->problem.costs->sources.links;
    sc_price all = {0};
    for (int i = 0; i < 2; i++) {
        const sc_price price =
            sc_links_price(links, operation, sim->replicas[i], parameters[i] * bytes_each);
        all = (sc_price){all.s + price.s * sim->slow[rank].links[sc_group_tier(sim->replicas[i])],
                         SC_MAX(all.source, price.source)};
    }
    if (sim->problem.runtime.overlaps_gradients)
        all.s =
            all.s * first_share +
            sc_links_exposed(links, (sc_price){all.s * (1 - first_share), all.source}, behind_s).s;
    return sc_tally_add(sources, all);
}

static tail tail_of(const sc_sim *sim, const int *cut, int rank, sc_tally *sources)
{
    const sc_layout *layout = &sim->layout;
    const sc_sums *first = &sim->layers[sim->problem.costs->layer_of[cut[rank]]].sums;
    double parameters[2] = {0}, maxima[SC_N_MAXIMA] = {0}, forward_s = 0, backward_s = 0,
           update_s = 0;
    for (int s = rank; s < sc_layout_stages(layout); s += layout->mesh.pp) {
        const sc_sums sums = sc_sim_stage(sim, s, cut[s], cut[s + 1]);
        if (rank > 0 && sim->problem.costs->has_tied)
            sc_sim_raise_maxima(sim, cut[s], cut[s + 1], maxima);
        parameters[0] += sums.parameters[0];
        parameters[1] += sums.parameters[1];
        forward_s += sums.forward_s;
        backward_s += sums.weights_s +
                      (sim->schedule.defers_weights ? 0 : sums.backward_s + sums.recompute_s);
        update_s += sums.update_s;
    }
    tail t = {0};
    const double tied = maxima[SC_MAX_OF_TIED], gradient_bytes = fmin(sim->state.gradients, 4);
    if (tied > 0) { /* The copy's step costs what the embedding's does, parameter for parameter. */
        const sc_sums *embedding = &sim->layers[sim->problem.costs->layer_of[0]].sums;
        update_s += sim->slow[rank].compute * embedding->update_s * tied /
                    sc_larger(embedding->parameters[0], tied);
        parameters[0] += tied;
        t.tied_s =
            sc_tally_add(sources, price_pair(sim, SC_ALL_REDUCE, 0, rank, tied * gradient_bytes));
    }
    t.update_s = update_s + sc_tally_add(sources, (sc_price){sc_sim_factor(sim, SC_FACTOR_STEP),
                                                             SC_DATASHEET});
    if (sim->gathers_layers)
        return t;
    const double share =
        (first->parameters[0] + first->parameters[1]) / sc_larger(parameters[0] + parameters[1], 1);
    if (layout->zero != 2)
        t.reduce_s = replicas_s(sim, rank, layout->zero ? SC_REDUCE_SCATTER : SC_ALL_REDUCE,
                                parameters, gradient_bytes, fmin(share, 1), backward_s, sources);
    if (layout->zero > 0)
        t.update_s += replicas_s(sim, rank, SC_ALL_GATHER, parameters, sim->state.weights,
                                 fmin(share, 1), forward_s, sources);
    return t;
}

/* Clipping the gradients' norm makes every rank wait for all reductions before its update. */
double sc_sim_step_s(sc_sim *sim, const int *cut)
{
    sc_sim_set_durations(sim, cut);
    sc_sim_run_pipeline(sim);
    double reduced_s = 0, tied_s = 0, update_s = 0;
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++) {
        const tail t = tail_of(sim, cut, rank, NULL);
        reduced_s = sc_larger(reduced_s, sim->ends_s[rank] + t.reduce_s);
        tied_s += t.tied_s;
        update_s = sc_larger(update_s, t.update_s);
    }
    return reduced_s + tied_s + update_s;
}

void sc_sim_stage_times(sc_sim *sim, const int *cut, sc_stage_times *stages, double *tails_s)
{
    const int pp = sim->layout.mesh.pp;
    const double step_s = sc_sim_step_s(sim, cut);
    double reduced_s = 0;
    for (int rank = 0; rank < pp; rank++) {
        tails_s[rank] = tail_of(sim, cut, rank, NULL).reduce_s;
        reduced_s = sc_larger(reduced_s, sim->ends_s[rank] + tails_s[rank]);
    }
    for (int rank = 0; rank < pp; rank++)
        tails_s[rank] += step_s - reduced_s;
    for (int s = 0; s < sc_layout_stages(&sim->layout); s++) {
        const sc_sums sums = sc_sim_stage(sim, s, cut[s], cut[s + 1]);
        stages[s] = (sc_stage_times){.slow = sim->slow[s % pp].compute,
                                     .recompute_share =
                                         sums.forward_s > 0 ? sums.recompute_s / sums.forward_s : 0,
                                     .update_s = sums.update_s};
        for (int action = 0; action < SC_N_ACTIONS; action++)
            stages[s].durations[action] = sim->durations[s * SC_N_ACTIONS + action];
    }
}

static void report_stage(const sc_sim *sim, const int *cut, int stage, double *times_s,
                         sc_tally *sources)
{
    const double m = sim->layout.microbatches;
    const sc_straggler *slow = &sim->slow[stage % sim->layout.mesh.pp];
    const sc_sums sums = sc_sim_stage(sim, stage, cut[stage], cut[stage + 1]);
    const double recompute_share = sums.forward_s > 0 ? sums.recompute_s / sums.forward_s : 0;
    double traffic_s = 0, compute_s = 0, busy_s = 0;
    for (int i = cut[stage]; i < cut[stage + 1]; i++) {
        const int index = sim->problem.costs->layer_of[i];
        const sc_layer_cost *layer = &sim->cost->layers[index];
        const sc_layer_figures figures = sc_sim_figures(sim, index, slow);
        traffic_s += figures.traffic_s;
        compute_s += figures.compute_s;
        sc_tally_add_all(sources, &layer->tallies[0], m * (1 + recompute_share));
        sc_tally_add_all(sources, &layer->tallies[1], m);
        sc_tally_add_all(sources, &sim->layers[index].shard_traffic, m);
        sc_tally_add(sources, (sc_price){sim->layers[index].sums.update_s, layer->update_source});
    }
    for (int action = 0; action < SC_N_ACTIONS; action++)
        busy_s += sim->durations[stage * SC_N_ACTIONS + action].busy_s;
    const double passes_s = sums.forward_s + sums.backward_s + sums.weights_s;
    const sc_price send = price_send(sim, cut, stage);
    sc_tally_add(sources, (sc_price){2 * m * send.s, send.source});
    times_s[SC_TIME_COMPUTE] += m * compute_s;
    times_s[SC_TIME_RECOMPUTE] += m * sums.recompute_s;
    times_s[SC_TIME_LAYER_TRAFFIC] += m * traffic_s;
    times_s[SC_TIME_SHARD_TRAFFIC] += m * (passes_s - compute_s - traffic_s);
    times_s[SC_TIME_SENDS] += m * (busy_s - (passes_s + sums.recompute_s));
}

void sc_sim_report_times(sc_sim *sim, const int *cut, sc_rank_report *ranks, sc_tally *sources)
{
    const double step_s = sc_sim_step_s(sim, cut);
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++) {
        double *times_s = ranks[rank].times_s, busy_s = 0;
        for (int s = rank; s < sc_layout_stages(&sim->layout); s += sim->layout.mesh.pp)
            report_stage(sim, cut, s, times_s, sources);
        const tail t = tail_of(sim, cut, rank, sources);
        times_s[SC_TIME_GRADIENTS] = t.reduce_s + t.tied_s;
        times_s[SC_TIME_UPDATE] = t.update_s;
        for (int part = 0; part < SC_N_TIME_PARTS; part++)
            busy_s += times_s[part];
        times_s[SC_TIME_IDLE] = step_s - busy_s;
        for (int part = 0; part < SC_N_TIME_PARTS; part++) /* what rounding left of a difference */
            times_s[part] = times_s[part] > 1e-10 * step_s ? times_s[part] : 0;
    }
}
