/* Lower bounds on a step, by which the search skips layouts and the cutter chooses cuts.
 * Each is the length of one path through the schedule, with transfers left out. */
#include "sim/state.h"

#include "base/arith.h"

#include <math.h>

double sc_sim_busiest_rank_s(const sc_shard_cost *cost, int pp)
{
    const double most_s = (double)sc_ceil_div(cost->main_layer_uses, pp) * cost->main_layer_s;
    return SC_MAX(SC_MAX(cost->total_s / pp, cost->slowest_layer_s), most_s);
}

double sc_sim_floor_s(const sc_layout *layout, const sc_shard_cost *cost)
{
    const double m = layout->microbatches, pp = layout->mesh.pp;
    const bool again = layout->recompute.kind == SC_RECOMPUTE_FULL && layout->schedule != SC_VARUNA;
    const double work_s = cost->total_s + (again ? cost->blocks_forward_s : 0);
    const double busiest_s = sc_larger(work_s / pp, sc_sim_busiest_rank_s(cost, layout->mesh.pp));
    if (layout->schedule == SC_GPIPE)
        return work_s + (m - 1) * busiest_s;
    if (layout->schedule == SC_1F1B) /* the least that "stages before s, then m times s" can be */
        return sc_larger(work_s / (1 - pow(1 - 1 / m, pp)), m * busiest_s);
    return m * busiest_s;
}

static double passes_s(const sc_sums *sums)
{
    return sums->forward_s + sums->backward_s + sums->weights_s;
}

double sc_sim_work_s(const sc_sim *sim, int first, int end)
{
    const sc_sums sums = sc_sim_stage(sim, 0, first, end);
    return passes_s(&sums) + sums.recompute_s;
}

/* One microbatch on the critical path through cutpoints 0 up to end, whatever their stages. */
static double there_and_back_s(const sc_sim *sim, int end)
{
    const sc_sums *sums = &sim->before[end];
    const double again_s = sim->layout.recompute.kind == SC_RECOMPUTE_BLOCK ? 0 : sums->recompute_s;
    return passes_s(sums) + again_s -
           (sim->layout.schedule == SC_ZERO_BUBBLE ? sums->weights_s : 0);
}

double sc_sim_stage_floor_s(const sc_sim *sim, int stage, int first, int end)
{
    const sc_layout *layout = &sim->layout;
    const sc_sums sums = sc_sim_stage(sim, stage, first, end);
    const double m = layout->microbatches, slow = sim->slow[stage].compute;
    const double f = slow * sums.forward_s, w = slow * sums.weights_s;
    const double b = slow * (sums.backward_s + sums.recompute_s) + w;
    if (layout->schedule == SC_2BW) /* It neither fills nor drains. */
        return m * (f + b) + sim->tail_floor_s;
    const double all_s = there_and_back_s(sim, sim->n_cutpoints);
    const double ahead = sc_schedule_in_flight(sc_layout_pipeline(layout), stage);

    /* The stage waits for its first input, works, and its last gradient travels back. */
    double floor_s = there_and_back_s(sim, first) + m * (f + b);
    if (layout->schedule == SC_ZERO_BUBBLE) {
        const double deferred = sc_schedule_deferred(sc_layout_pipeline(layout), stage);
        const double fill_s = sim->before[first].forward_s;
        floor_s = sc_larger(floor_s - (deferred + 1) * w, fill_s + m * (f + b));
        /* Or it waits for the first microbatch to come back, and then does the rest. */
        floor_s = sc_larger(floor_s, all_s - (there_and_back_s(sim, first) - fill_s) + (m - 1) * b +
                                         w + (m - ahead) * f);
    } else if (layout->schedule == SC_GPIPE) {
        floor_s = sc_larger(floor_s, all_s + (m - 1) * (f + b));
    } else if (layout->schedule ==
               SC_1F1B) { /* Or the first or last microbatch goes all the way. */
        floor_s = sc_larger(floor_s, all_s + (m - ahead) * (f + b) + (ahead - 1) * sc_larger(f, b));
    }
    return floor_s + sim->tail_floor_s;
}

double sc_sim_cut_floor_s(sc_sim *sim, const int *cut)
{
    const int pp = sim->layout.mesh.pp, n_stages = sc_layout_stages(&sim->layout);
    double floor_s = 0;
    for (int rank = 0; rank < pp; rank++) {
        double work_s = 0;
        for (int s = rank; n_stages > pp && s < n_stages; s += pp)
            work_s += sc_sim_work_s(sim, cut[s], cut[s + 1]);
        floor_s = sc_larger(floor_s,
                            n_stages == pp
                                ? sc_sim_stage_floor_s(sim, rank, cut[rank], cut[rank + 1])
                                : there_and_back_s(sim, cut[rank]) +
                                      sim->layout.microbatches * work_s * sim->slow[rank].compute +
                                      sim->tail_floor_s);
    }
    return floor_s;
}
