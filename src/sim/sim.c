/* Turns a layout's layer costs into running sums. */
#include "sim/state.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <math.h>

enum { FEW_LAYERS = 8 }; /* no model family has more */

static bool is_block(const sc_costs *costs, int cutpoint)
{
    return !costs->sources.model ||
           costs->sources.model->layers[costs->layer_of[cutpoint]].is_block;
}

sc_sim *sc_sim_create(const sc_problem *problem)
{
    const sc_costs *costs = problem->costs;
    const int n = costs->n_cutpoints;
    sc_sim *sim = sc_alloc(1, sizeof *sim);
    *sim = (sc_sim){.problem = *problem,
                    .state = sc_job_state_bytes(&costs->sources.job),
                    .n_cutpoints = n,
                    .blocks_before = sc_alloc(n + 1, sizeof(int)),
                    .block_at = sc_alloc(n + 1, sizeof(int)),
                    .run_end = sc_alloc(n, sizeof(int)),
                    .layers = sc_alloc(costs->n_layers, sizeof(sc_layer_figures)),
                    .before = sc_alloc(n + 1, sizeof(sc_sums)),
                    .before_on = sc_alloc(n, sizeof(sc_sums *)),
                    .slow = sc_alloc(n, sizeof(sc_straggler)),
                    .sends = sc_alloc(n, sizeof(sc_known_send)),
                    .durations = sc_alloc((int64_t)n * SC_N_ACTIONS, sizeof(sc_duration)),
                    .ends_s = sc_alloc(n, sizeof(double)),
                    .shorter_ends_s = sc_alloc(n, sizeof(double)),
                    .stage_bytes = sc_alloc(n, sizeof(double))};
    for (int i = 0; i < n; i++) {
        sim->block_at[sim->blocks_before[i]] = i;
        sim->blocks_before[i + 1] = sim->blocks_before[i] + is_block(costs, i);
    }
    sim->block_at[sim->blocks_before[n]] = n;
    for (int i = n - 1; i >= 0; i--)
        sim->run_end[i] =
            i + 1 < n && costs->layer_of[i + 1] == costs->layer_of[i] ? sim->run_end[i + 1] : i + 1;
    return sim;
}

void sc_sim_free(sc_sim *sim)
{
    if (!sim)
        return;
    sc_sim_drop_tapes(sim);
    void *arrays[] = {sim->blocks_before, sim->block_at,
                      sim->run_end,       sim->layers,
                      sim->before,        sim->slow,
                      sim->sends,         sim->durations,
                      sim->ends_s,        sim->shorter_ends_s,
                      sim->stage_bytes,   (void *)sim->before_on,
                      sim->slow_before,   sim};
    for (int i = 0; i < SC_COUNT(arrays); i++)
        free(arrays[i]);
}

/* ZeRO-2 reduces a layer's gradients in every backward pass, and ZeRO-3 also gathers its weights
 * for both passes. Each runs beside a neighbouring layer, for which this one stands. */
static void add_shard_traffic(const sc_sim *sim, const sc_layer_cost *cost,
                              const sc_straggler *slow, sc_layer_figures *out)
{
    sc_links *links = sim->problem.costs->sources.links;
    const double counts[] = {
        (double)(cost->footprint.parameters - cost->footprint.expert_parameters),
        (double)cost->footprint.expert_parameters};
    sc_price gather = {0}, backward = {0};
    for (int i = 0; i < 2; i++) {
        const sc_price reduce = sc_links_price(links, SC_REDUCE_SCATTER, sim->replicas[i],
                                               counts[i] * fmin(sim->state.gradients, 4));
        const double factor = slow->links[sc_group_tier(sim->replicas[i])];
        backward =
            (sc_price){backward.s + factor * reduce.s, SC_MAX(backward.source, reduce.source)};
        if (sim->gathers_layers)
            gather.s += factor * sc_links_price(links, SC_ALL_GATHER, sim->replicas[i],
                                                counts[i] * sim->state.weights)
                                     .s;
    }
    gather.source = backward.source;
    backward.s += gather.s;
    sc_sums *sums = &out->sums;
    sums->forward_s +=
        sc_tally_add(&out->shard_traffic, sc_links_exposed(links, gather, sums->forward_s));
    sums->backward_s += sc_tally_add(
        &out->shard_traffic, sc_links_exposed(links, backward, sums->backward_s + sums->weights_s));
    /* The running layer and the next are gathered, and one layer's gradients wait to be reduced. */
    out->maxima[SC_MAX_OF_GATHERED] =
        sc_sim_replicated(sim, counts) *
        (sim->state.gradients + (sim->gathers_layers ? 2 * sim->state.weights : 0));
}

static double traffic_s(const sc_layer_cost *cost, bool backward, const sc_straggler *slow)
{
    double sum_s = 0;
    for (sc_tier tier = 0; tier < SC_N_TIERS; tier++)
        sum_s += slow->links[tier] * cost->tier_s[backward][tier];
    return sum_s;
}

sc_layer_figures sc_sim_figures(const sc_sim *sim, int layer, const sc_straggler *slow)
{
    const sc_layer_cost *cost = &sim->cost->layers[layer];
    const sc_footprint *f = &cost->footprint;
    const sc_layout *layout = &sim->layout;
    const double kept = sc_sim_factor(sim, SC_FACTOR_ACTIVATIONS);
    const double forward_s = slow->compute * (cost->pass_s[SC_FORWARD] - cost->traffic_s[0]),
                 backward_s = slow->compute * (cost->pass_s[SC_INPUT_GRAD] - cost->traffic_s[1]),
                 weights_s = slow->compute * cost->pass_s[SC_WEIGHT_GRAD],
                 update_s = slow->compute * cost->pass_s[SC_UPDATE];
    sc_layer_figures out = {
        .compute_s = forward_s + backward_s + weights_s,
        .traffic_s = traffic_s(cost, false, slow) + traffic_s(cost, true, slow),
        .sums = {.forward_s = forward_s + traffic_s(cost, false, slow),
                 .backward_s = backward_s + traffic_s(cost, true, slow),
                 .weights_s = weights_s,
                 .saved_bytes =
                     kept * (double)(f->saved_bytes - f->table_bytes) +
                     cost->is_block * sc_sim_factor(sim, SC_FACTOR_STREAM) * (double)f->input_bytes,
                 .deferred_bytes = kept * (double)f->deferred_bytes,
                 .parameters = {(double)(f->parameters - f->expert_parameters - f->tied_parameters),
                                (double)f->expert_parameters}},
        .maxima = {[SC_MAX_OF_TABLES] = (double)f->table_bytes,
                   [SC_MAX_OF_TIED] = (double)f->tied_parameters}};
    sc_sums *sums = &out.sums;
    for (int i = 0; i < 2 && f->parameters > 0; i++)
        sums->update_s += update_s * sums->parameters[i] / (double)f->parameters /
                          (layout->zero ? sim->replicas[i].ranks : 1);
    if (f->parameters == 0)
        sums->update_s = update_s;

    if (layout->recompute.kind == SC_RECOMPUTE_SELECTIVE) {
        sums->recompute_s = slow->compute * cost->selective_s;
        sums->dropped_bytes = kept * (double)f->selective_bytes;
    } else if (layout->recompute.kind != SC_RECOMPUTE_NONE && cost->is_block &&
               !sim->schedule.reruns_stages) {
        sums->recompute_s = sums->forward_s;
        sums->dropped_bytes = sc_larger(sums->saved_bytes - (double)f->input_bytes, 0);
    }
    const int64_t working = sim->schedule.defers_weights ? f->deferring_bytes : f->working_bytes;
    out.maxima[SC_MAX_OF_WORKING] = sc_sim_factor(sim, SC_FACTOR_WORKING) * (double)working +
                                    sc_sim_factor(sim, SC_FACTOR_LOGITS) * cost->remote_logits +
                                    sums->dropped_bytes;
    if (layout->zero == 2 || sim->gathers_layers)
        add_shard_traffic(sim, cost, slow, &out);
    return out;
}

static void add_up(const sc_sim *sim, const sc_straggler *slow, sc_layer_figures *layers,
                   sc_sums *before)
{
    const sc_costs *costs = sim->problem.costs;
    for (int i = 0; i < costs->n_layers; i++)
        layers[i] = sc_sim_figures(sim, i, slow);
    for (int i = 0; i < sim->n_cutpoints; i++)
        before[i + 1] = sc_sums_combine(&before[i], &layers[costs->layer_of[i]].sums, 1);
}

/* A slow device stretches only what it computes, and a slow link only what crosses it. */
static void add_up_slow_ranks(sc_sim *sim)
{
    const int pp = sim->layout.mesh.pp, n_bounds = sim->n_cutpoints + 1;
    int n_slow = 0;
    for (int rank = 0; rank < pp; rank++)
        n_slow += sc_straggler_is_slow(&sim->slow[rank]);
    free(sim->slow_before);
    sc_sums *next = sim->slow_before =
        n_slow ? sc_alloc((int64_t)n_slow * n_bounds, sizeof *next) : NULL;
    for (int rank = 0; rank < pp; rank++) {
        const sc_sums *before = sim->before;
        if (sc_straggler_is_slow(&sim->slow[rank])) {
            add_up(sim, &sim->slow[rank], sim->layers, next);
            before = next;
            next += n_bounds;
        }
        for (int s = rank; s < SC_MIN(sc_layout_stages(&sim->layout), sim->n_cutpoints); s += pp)
            sim->before_on[s] = before;
    }
}

static void place_stragglers(sc_sim *sim)
{
    const sc_cluster *cluster = &sim->problem.cluster;
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++)
        sim->slow[rank] = sc_straggler_healthy(rank);
    for (int i = 0; i < cluster->n_stragglers; i++) {
        const sc_straggler *straggler = &cluster->stragglers[i];
        if (straggler->rank >= sc_mesh_gpus(sim->layout.mesh))
            continue;
        sc_straggler *slow =
            &sim->slow[sc_topology_coordinates(&sim->topology, straggler->rank).pipeline];
        slow->compute = sc_larger(slow->compute, straggler->compute);
        for (sc_tier tier = 0; tier < SC_N_TIERS; tier++)
            slow->links[tier] = sc_larger(slow->links[tier], straggler->links[tier]);
    }
}

void sc_sim_set_layout(sc_sim *sim, const sc_layout *layout)
{
    sc_costs *costs = sim->problem.costs;
    sim->layout = *layout;
    sim->schedule = sc_schedule_traits_of(layout->schedule);
    sim->cost = sc_layout_cost(costs, layout);
    sim->topology = sc_problem_topology(&sim->problem, layout->mesh);
    sim->replicas[0] = sc_topology_group(&sim->topology, SC_GROUP_DP);
    sim->replicas[1] = sim->cost->expert_parameters > 0
                           ? sc_topology_group(&sim->topology, SC_GROUP_EXPERT_DP)
                           : (sc_group){1, 1};
    sim->gathers_layers =
        layout->zero == 3 && !(sim->problem.runtime.keeps_gathered && layout->mesh.pp > 1);
    sc_sim_set_state(sim);
    place_stragglers(sim);
    for (int rank = 0; rank < layout->mesh.pp; rank++)
        sim->sends[rank].bytes = -1;
    add_up_slow_ranks(sim); /* first, since it uses `layers` as scratch */
    const sc_straggler healthy = sc_straggler_healthy(0);
    add_up(sim, &healthy, sim->layers, sim->before);
    sim->tail_lower_bound_s = sim->before[sim->n_cutpoints].update_s / layout->mesh.pp;
}

void sc_sim_raise_maxima(const sc_sim *sim, int first, int end, double *maxima)
{
    for (int i = first; i < end; i = sim->run_end[i]) {
        const double *layer = sim->layers[sim->problem.costs->layer_of[i]].maxima;
        for (int which = 0; which < SC_N_MAXIMA; which++)
            maxima[which] = SC_MAX(maxima[which], layer[which]);
    }
}

bool sc_sim_is_irregular(const sc_sim *sim)
{
    return sim->problem.costs->n_layers > FEW_LAYERS;
}

int64_t sc_sim_effort(const sc_sim *sim)
{
    return sim->effort;
}

void sc_sim_report(sc_sim *sim, const int *cut, sc_rank_report *ranks, sc_tally *sources)
{
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++) {
        ranks[rank] = (sc_rank_report){
            .in_flight = sc_schedule_in_flight(sc_layout_pipeline(&sim->layout), rank)};
        ranks[rank].peak_bytes = sc_sim_rank_bytes(sim, cut, rank, ranks[rank].bytes);
    }
    sc_sim_report_times(sim, cut, ranks, sources);
}
