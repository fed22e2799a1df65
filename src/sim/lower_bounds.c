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

double sc_sim_lower_bound_s(const sc_layout *layout, const sc_shard_cost *cost)
{
    const double m = layout->microbatches, pp = layout->mesh.pp;
    const bool recompute_share = layout->recompute.kind == SC_RECOMPUTE_FULL &&
                                 !sc_schedule_traits_of(layout->schedule).reruns_stages;
    const double work_s = cost->total_s + (recompute_share ? cost->blocks_forward_s : 0);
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

double sc_sim_passes_s(const sc_sim *sim, int first, int end)
{
    return passes_s(&sim->before[end]) - passes_s(&sim->before[first]);
}

double sc_sim_work_s(const sc_sim *sim, int first, int end)
{
    const sc_sums sums = sc_sim_sum(sim, sim->before, 0, first, end);
    return passes_s(&sums) + sums.recompute_s;
}

/* One microbatch on the critical path through cutpoints 0 up to end, whatever their stages. */
static double there_and_back_s(const sc_sim *sim, int end)
{
    const sc_sums *sums = &sim->before[end];
    const double rerun_s = sim->layout.recompute.kind == SC_RECOMPUTE_BLOCK ? 0 : sums->recompute_s;
    return passes_s(sums) + rerun_s - (sim->schedule.defers_weights ? sums->weights_s : 0);
}

/* One stage in its pipeline. */
typedef struct {
    double m, ahead, deferred; /* microbatches: all, in flight, and with weight gradients put off */
    double f, b, w;            /* its own passes; b includes w */
    double fill_s, before_s;   /* through the stages before it: forwards, and there and back */
    double all_s;              /* there and back through all */
} stage_view;

/* The stage waits for its first input, works, and its last gradient travels back. */
static double any_lower_bound_s(const stage_view *s)
{
    return s->before_s + s->m * (s->f + s->b);
}

static double gpipe_lower_bound_s(const stage_view *s)
{
    return sc_larger(any_lower_bound_s(s), s->all_s + (s->m - 1) * (s->f + s->b));
}

/* Or the first or the last microbatch goes all the way. */
static double alternating_lower_bound_s(const stage_view *s)
{
    const double steady_s = (s->m - s->ahead) * (s->f + s->b);
    return sc_larger(any_lower_bound_s(s),
                     s->all_s + steady_s + (s->ahead - 1) * sc_larger(s->f, s->b));
}

static double zero_bubble_lower_bound_s(const stage_view *s)
{
    const double own_s = sc_larger(any_lower_bound_s(s) - (s->deferred + 1) * s->w,
                                   s->fill_s + s->m * (s->f + s->b));
    /* Or it waits for the first microbatch to come back, and then does the rest. */
    const double back_s = s->all_s - (s->before_s - s->fill_s);
    return sc_larger(own_s, back_s + (s->m - 1) * s->b + s->w + (s->m - s->ahead) * s->f);
}

static double full_lower_bound_s(const stage_view *s)
{
    return s->m * (s->f + s->b);
}

static double (*const stage_lower_bounds[SC_N_SCHEDULES])(const stage_view *) = {
    [SC_1F1B] = alternating_lower_bound_s, [SC_GPIPE] = gpipe_lower_bound_s,
    [SC_INTERLEAVED] = any_lower_bound_s,  [SC_ZERO_BUBBLE] = zero_bubble_lower_bound_s,
    [SC_VARUNA] = any_lower_bound_s,       [SC_2BW] = full_lower_bound_s,
};

double sc_sim_stage_lower_bound_s(const sc_sim *sim, int stage, int first, int end)
{
    const sc_pipeline shape = sc_layout_pipeline(&sim->layout);
    const sc_sums sums = sc_sim_stage(sim, stage, first, end);
    const stage_view view = {.m = shape.microbatches,
                             .ahead = sc_schedule_in_flight(shape, stage),
                             .deferred = sc_schedule_deferred(shape, stage),
                             .f = sums.forward_s,
                             .b = sums.backward_s + sums.recompute_s + sums.weights_s,
                             .w = sums.weights_s,
                             .fill_s = sim->before[first].forward_s,
                             .before_s = there_and_back_s(sim, first),
                             .all_s = there_and_back_s(sim, sim->n_cutpoints)};
    return stage_lower_bounds[shape.kind](&view) + sim->tail_lower_bound_s;
}

double sc_sim_cut_lower_bound_s(sc_sim *sim, const int *cut)
{
    const int pp = sim->layout.mesh.pp, n_stages = sc_layout_stages(&sim->layout);
    double lower_bound_s = 0;
    for (int rank = 0; rank < pp; rank++) {
        double work_s = 0;
        for (int s = rank; n_stages > pp && s < n_stages; s += pp) {
            const sc_sums sums = sc_sim_stage(sim, s, cut[s], cut[s + 1]);
            work_s += passes_s(&sums) + sums.recompute_s;
        }
        lower_bound_s = sc_larger(
            lower_bound_s, n_stages == pp
                               ? sc_sim_stage_lower_bound_s(sim, rank, cut[rank], cut[rank + 1])
                               : there_and_back_s(sim, cut[rank]) +
                                     sim->layout.microbatches * work_s + sim->tail_lower_bound_s);
    }
    return lower_bound_s;
}
