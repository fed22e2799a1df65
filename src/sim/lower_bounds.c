/* Lower bounds on a step, by which the cutter chooses cuts. This file gathers a layout's times;
 * schedule/lower_bounds.c has each schedule's formula. */
#include "sim/lower_bounds.h"

#include "sim/paths.h"
#include "sim/sums.h"
#include "sim/timeline.h"

#include <math.h>

static double passes_s(const sc_sums *sums)
{
    return sums->forward_s + sums->backward_s + sums->weights_s;
}

double sc_sim_work_s(const sc_sim *sim, int stage, int first, int end)
{
    const sc_sums sums = sc_sim_stage(sim, stage, first, end);
    return passes_s(&sums) + sums.recompute_s;
}

static double kernels_s(const sc_layer_cost *layer)
{
    return layer->pass_s[SC_FORWARD] + layer->pass_s[SC_INPUT_GRAD] +
           layer->pass_s[SC_WEIGHT_GRAD] - layer->traffic_s[0] - layer->traffic_s[1] -
           layer->host_s;
}

static double of_blocks(const sc_kind_state *kind, const sc_shard_cost *cost,
                        double (*figure)(const sc_layer_cost *layer))
{
    double sum = 0;
    for (int i = 0; i < kind->costs->n_layers; i++)
        if (cost->layers[i]->is_block)
            sum += kind->costs->uses[i] * figure(cost->layers[i]);
    return sum;
}

/* Of one variant for all, so that they are cut from one family. */
static double usual_kernels_s(const sc_sim *sim, const sc_kind_state *kind)
{
    sc_layout usual = sim->layout;
    usual.variant = (sc_variant){.cp_kind = SC_CP_RING,
                                 .dispatcher = SC_DISPATCH_ALLTOALL,
                                 .tp_overlap = SC_SWITCH_NO,
                                 .ep_overlap = SC_SWITCH_NO};
    const sc_shard_cost *cost = sc_layout_cost(kind->costs, &usual);
    return of_blocks(kind, cost->coverage == SC_COVERED ? cost : kind->cost, kernels_s);
}

double sc_sim_kernels_s(const sc_sim *sim, int rank)
{
    return sim->ranks[rank].slow.compute * sim->ranks[rank].kind->kernels_s;
}

static double flops(const sc_layer_cost *layer)
{
    return layer->flops;
}

double sc_sim_head_blocks(const sc_sim *sim)
{
    const sc_kind_state *kind = sim->spans[0];
    double (*const figure)(const sc_layer_cost *) = kind->costs->sources.model ? flops : kernels_s;
    const double all = of_blocks(kind, kind->cost, figure);
    return all > 0 ? figure(kind->cost->layers[sim->layer_of[sim->n_cutpoints - 1]]) / all *
                         sim->blocks_before[sim->n_cutpoints]
                   : 1;
}

/* A transfer's time is concave in its size, so it lies above the chord from nothing to the largest.
 * Measured links can also slow down, as when a message outgrows a cache. There the line has the
 * best rate of any size down to a layer's, with a margin for the sizes between. */
static void add_line(const sc_sim *sim, const sc_kind_state *kind, sc_collective operation,
                     sc_group group, double parameters, double bytes_each, sc_line *line)
{
    if (group.ranks == 1 || bytes_each == 0)
        return;
    sc_links *links = sc_kind_links(kind);
    const double bytes = parameters * bytes_each;
    double all_s = sc_links_price(links, operation, group, bytes).s;
    const double fixed_s =
        sc_kind_has_measured_links(kind) ? 0 : sc_links_price(links, operation, group, 1e-9).s;
    for (int parts = 4; sc_kind_has_measured_links(kind) && parts < 8 * sim->n_cutpoints;
         parts *= 4)
        all_s = fmin(all_s, 0.9 * parts * sc_links_price(links, operation, group, bytes / parts).s);
    line->fixed_s += fixed_s;
    line->each_s += (all_s - fixed_s) / parameters;
}

void sc_sim_bound_transfers(const sc_sim *sim, const sc_kind_state *kind, double parameters,
                            sc_class_state *own)
{
    if (own->whole.gradients == 0)
        return;
    const double gradients = own->sent_gradient_bytes;
    add_line(sim, kind, SC_ALL_REDUCE, own->replicas, parameters, gradients / own->shards.ranks,
             &own->reduce);
    if (!sim->sharding.reduces_layers)
        add_line(sim, kind, SC_REDUCE_SCATTER, own->shards, parameters, gradients, &own->reduce);
    if (!sim->sharding.gathers_layers)
        add_line(sim, kind, SC_ALL_GATHER, own->gathers, parameters, own->whole.weights,
                 &own->gather);
}

static double exposed_s(const sc_sim *sim, const sc_kind_state *kind, sc_line line, double behind_s)
{
    const double all_s = line.fixed_s + line.each_s;
    return sim->hides_gradients && all_s > 0
               ? sc_links_exposed(sc_kind_links(kind), (sc_price){.s = all_s}, behind_s).s
               : all_s;
}

/* One microbatch on the critical path through cutpoints 0 up to end, whatever their stages. */
static double there_and_back_s(const sc_sim *sim, int end)
{
    const sc_sums *sums = &sim->least[end];
    const double rerun_s = sim->layout.recompute.kind == SC_RECOMPUTE_BLOCK ? 0 : sums->recompute_s;
    return passes_s(sums) + rerun_s - (sim->schedule.defers_weights ? sums->weights_s : 0);
}

/* The balancer needs a stage's bound never to fall when it starts sooner. Under block:K it could,
 * where a light block then takes the place of a dear one among those that are recomputed. Gives the
 * least that recomputing a block takes if so, and else 0. */
static double recompute_alike_s(const sc_sim *sim)
{
    double least_s = INFINITY;
    bool could_fall = false;
    for (int span = 0; span < sim->n_spans; span++) {
        const sc_kind_state *kind = sim->spans[span];
        double most_s = 0, added_s = INFINITY;
        for (int i = 0; i < kind->costs->n_layers; i++) {
            const sc_sums *own = &kind->layers[i].sums;
            if (!kind->cost->layers[i]->is_block)
                continue;
            least_s = sc_smaller(least_s, own->recompute_s);
            most_s = sc_larger(most_s, own->recompute_s);
            added_s = sc_smaller(
                added_s, own->recompute_s + own->backward_s * (1 - 1.0 / sim->layout.microbatches));
        }
        could_fall |= most_s > added_s;
    }
    return could_fall ? least_s : 0;
}

void sc_sim_prepare_bounds(sc_sim *sim)
{
    const int pp = sim->layout.mesh.pp;
    double overhead_s = INFINITY;
    for (int span = 0; span < sim->n_spans; span++) {
        sc_kind_state *kind = sim->spans[span];
        overhead_s = SC_MIN(overhead_s, sc_kind_factor(kind, SC_FACTOR_STEP));
        kind->kernels_s =
            sim->n_spans > 1 && sim->layout.chunks > 1 ? usual_kernels_s(sim, kind) : 1;
    }
    sim->hides_gradients = sc_sim_hides_gradients(sim);
    sim->mean_update_s = sim->least[sim->n_cutpoints].update_s / pp + overhead_s;
    const sc_layer_cost *head = sim->spans[0]->cost->layers[sim->layer_of[sim->n_cutpoints - 1]];
    sim->least_tied_s = sc_sim_least_tied_s(sim, sim->rank_of[sc_layout_stages(&sim->layout) - 1],
                                            (double)head->footprint.tied_parameters);
    if (sim->layout.chunks > 1)
        return;
    sim->recompute_alike_s =
        sim->layout.recompute.kind == SC_RECOMPUTE_BLOCK ? recompute_alike_s(sim) : 0;
    const int64_t bytes = sim->spans[0]->cost->least_output_bytes;
    sim->ranks[0].sends_before_s = 0;
    for (int rank = 1; rank < pp; rank++)
        sim->ranks[rank].sends_before_s =
            sim->ranks[rank - 1].sends_before_s + sc_sim_price_hop(sim, rank - 1, rank, bytes).s;
    sim->round_trip_s =
        there_and_back_s(sim, sim->n_cutpoints) + 2 * sim->ranks[pp - 1].sends_before_s;
    sim->stage_bound = sc_schedule_stage_bound(sim->layout.schedule);
}

/* The schedule's own chains; or the stage runs all its passes, and then reduces its gradients. */
double sc_sim_stage_lower_bound_s(const sc_sim *sim, int stage, int first, int end)
{
    const sc_rank_state *rank = &sim->ranks[stage];
    const sc_sums sums = sc_sim_sum(sim, rank->before, stage, first, end);
    const double m = sim->layout.microbatches, sends_s = rank->sends_before_s,
                 back_s = stage > 0 ? sends_s - rank[-1].sends_before_s : 0,
                 onward_s = stage < sim->layout.mesh.pp - 1 ? rank[1].sends_before_s - sends_s : 0;
    const double recompute_s = sim->recompute_alike_s > 0
                                   ? sim->recompute_alike_s *
                                         SC_MIN(sim->layout.recompute.blocks,
                                                sim->blocks_before[end] - sim->blocks_before[first])
                                   : sums.recompute_s,
                 backward_s = sums.backward_s + recompute_s + sums.weights_s;
    const sc_stage_path path = {.f = sums.forward_s + onward_s,
                                .b = backward_s + back_s,
                                .w = sums.weights_s,
                                .fill_s = sim->least[first].forward_s + sends_s,
                                .before_s = there_and_back_s(sim, first) + 2 * sends_s - back_s,
                                .all_s = sim->round_trip_s};
    sc_line reduce, gather;
    sc_sim_least_transfers(rank->kind, sums.parameters, &reduce, &gather);
    const double reduced_s = (sim->schedule.no_flush ? 0 : path.fill_s) + m * (path.f + path.b) +
                             exposed_s(sim, rank->kind, reduce,
                                       sim->schedule.defers_weights ? sums.weights_s : backward_s);
    /* One microbatch's way is as long under any cut, so a stage that grew to hide more of its
     * gather would lower the bound. */
    const double update_s = sums.update_s + sc_kind_factor(rank->kind, SC_FACTOR_STEP) +
                            exposed_s(sim, rank->kind, gather, m > 1 ? sums.forward_s : INFINITY);
    return sc_larger(sim->stage_bound(&path, m, rank->in_flight, rank->deferred), reduced_s) +
           sim->least_tied_s + sc_larger(sim->mean_update_s, update_s);
}

/* The rank waits for its first input, runs all its chunks, and its last gradient travels back.
 * Deferred weight gradients may hide that way back. */
double sc_sim_rank_passes_s(const sc_sim *sim, const int *cut, int rank)
{
    double work_s = 0;
    for (int chunk = 0; chunk < sim->layout.chunks; chunk++) {
        const int s = sc_sim_stage_at(sim, rank, chunk);
        const sc_sums sums = sc_sim_sum(sim, sim->ranks[rank].before, s, cut[s], cut[s + 1]);
        work_s += passes_s(&sums) + sums.recompute_s;
    }
    const int first = cut[sc_sim_stage_at(sim, rank, 0)];
    return (sim->schedule.defers_weights ? sim->least[first].forward_s
                                         : there_and_back_s(sim, first)) +
           sim->layout.microbatches * work_s;
}

double sc_sim_rank_lower_bound_s(const sc_sim *sim, const int *cut, int rank)
{
    return sc_sim_rank_passes_s(sim, cut, rank) + sim->least_tied_s + sim->mean_update_s;
}

/* No rank works longer than the step, so neither does any weighted mean of them. Here a rank weighs
 * its speed, and each cutpoint goes to the kind on which it adds least to that mean. */
static double mixed_even_work_s(const sc_sim *sim)
{
    const bool all_recompute = sim->layout.recompute.kind != SC_RECOMPUTE_BLOCK;
    double speeds[SC_MAX_KINDS], all_speed = 0, share = 0;
    for (int span = 0; span < sim->n_spans; span++) {
        speeds[span] = 1 / passes_s(&sim->spans[span]->before[sim->n_cutpoints]);
        all_speed += sim->spans[span]->topology.mesh.pp * speeds[span];
    }
    for (int i = 0; i < sim->n_cutpoints; i = sim->run_end[i]) {
        double least = INFINITY;
        for (int span = 0; span < sim->n_spans; span++) {
            const sc_sums *own = &sim->spans[span]->layers[sim->layer_of[i]].sums;
            least = sc_smaller(least,
                               speeds[span] * (passes_s(own) + all_recompute * own->recompute_s));
        }
        share += (sim->run_end[i] - i) * least;
    }
    return share / all_speed;
}

double sc_sim_even_step_s(const sc_sim *sim)
{
    if (sim->n_spans > 1)
        return sim->layout.microbatches * mixed_even_work_s(sim);
    const sc_sums all = sc_sim_sum(sim, sim->least, 0, 0, sim->n_cutpoints);
    return sim->layout.microbatches * (passes_s(&all) + all.recompute_s) / sim->layout.mesh.pp;
}

static double latest_s(const sc_sim *sim)
{
    double end_s = 0;
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++)
        end_s = sc_larger(end_s, sim->ends_s[rank]);
    return end_s + sim->least_tied_s + sim->mean_update_s;
}

double sc_sim_cut_lower_bound_s(sc_sim *sim, const int *cut, double enough_s)
{
    sc_sim_update_durations(sim, cut);
    sc_schedule_bound_ends(sc_layout_pipeline(&sim->layout), sim->durations, sim->ends_s);
    if (latest_s(sim) > enough_s)
        return latest_s(sim);
    const sc_step_tail first =
        sc_sim_tail(sim, cut, 0, NULL); /* The first rank mostly ends last. */
    const double tail_s =
        first.reduce_s + sim->least_tied_s + sc_larger(first.update_s, sim->mean_update_s);
    if (sim->ends_s[0] + tail_s <= enough_s)
        sc_sim_follow_paths(sim);
    if (sim->ends_s[0] + tail_s > enough_s)
        return sim->ends_s[0] + tail_s;
    return latest_s(sim) <= enough_s ? sc_sim_finish_s(sim, cut) : latest_s(sim);
}
