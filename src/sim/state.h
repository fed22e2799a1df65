/* Inside the simulator: a layout's figures as running sums over the cutpoints, so that any stage
 * costs two look-ups. For use inside src/sim. */
#ifndef SC_SIM_STATE_H
#define SC_SIM_STATE_H
#include "base/arith.h"
#include "base/map.h"
#include "schedule/tape.h"
#include "sim/sim.h"

/* Of one cutpoint, or summed over several. */
typedef struct {
    double forward_s, backward_s, weights_s, update_s;
    double recompute_s;                /* if it is recomputed */
    double saved_bytes, dropped_bytes; /* the second: what recomputing it saves */
    double deferred_bytes;
    double parameters[2]; /* dense without tied ones, and of experts */
} sc_sums;

/* Of one layer: what is not summed, since a rank pays only for its largest. */
typedef enum {
    SC_MAX_OF_WORKING,
    SC_MAX_OF_GATHERED,
    SC_MAX_OF_TABLES,
    SC_MAX_OF_TIED,
    SC_N_MAXIMA
} sc_maximum;

typedef struct {
    sc_sums sums;
    double maxima[SC_N_MAXIMA];
    double compute_s, traffic_s; /* the rest of its passes is ZeRO's traffic */
    sc_tally shard_traffic;
} sc_layer_figures;

/* The last send that was priced from a pipeline rank. Most cuts of a layout share it. */
typedef struct {
    int64_t bytes; /* -1: none yet */
    sc_price price;
} sc_known_send;

struct sc_sim {
    sc_problem problem;
    sc_state_bytes state;
    int n_cutpoints;
    int *blocks_before, *block_at; /* for each bound; the cutpoint of each block, then the end */
    int *run_end;                  /* where each cutpoint's run of equal layers ends */

    sc_layout layout;
    sc_schedule_traits schedule;
    const sc_shard_cost *cost;
    sc_topology topology;
    sc_group replicas[2];
    sc_state_bytes held[2]; /* bytes for each dense and expert parameter, after sharding */
    bool gathers_layers;    /* ZeRO-3's traffic is part of every pass */
    sc_layer_figures *layers;
    sc_sums *before;           /* for each bound, on healthy hardware */
    const sc_sums **before_on; /* for each stage: `before`, or its slow rank's own */
    sc_sums *slow_before;      /* holds those */
    sc_straggler *slow;        /* for each pipeline rank */
    sc_known_send *sends;      /* likewise */
    double tail_lower_bound_s; /* after the last backward pass */

    sc_tape **tapes;
    int n_tapes;
    sc_map tape_at;
    int64_t tape_entries, effort;
    sc_duration *durations; /* scratch, as are the next three */
    double *ends_s, *shorter_ends_s, *stage_bytes;
};

static inline double sc_sim_factor(const sc_sim *sim, sc_factor factor)
{
    return sim->problem.costs->factors.of[factor];
}

/* Of some dense and some expert parameters, those that have replicas to be sharded over. */
static inline double sc_sim_replicated(const sc_sim *sim, const double *parameters)
{
    return (sim->replicas[0].ranks > 1) * parameters[0] +
           (sim->replicas[1].ranks > 1) * parameters[1];
}

static inline sc_sums sc_sums_combine(const sc_sums *a, const sc_sums *b, double sign)
{
    return (sc_sums){
        a->forward_s + sign * b->forward_s,
        a->backward_s + sign * b->backward_s,
        a->weights_s + sign * b->weights_s,
        a->update_s + sign * b->update_s,
        a->recompute_s + sign * b->recompute_s,
        a->saved_bytes + sign * b->saved_bytes,
        a->dropped_bytes + sign * b->dropped_bytes,
        a->deferred_bytes + sign * b->deferred_bytes,
        {a->parameters[0] + sign * b->parameters[0], a->parameters[1] + sign * b->parameters[1]}};
}

/* Recomputation is applied: recompute_s is spent and dropped_bytes are not held. It is inline so
 * that a caller pays only for the sums that it reads. */
__attribute__((always_inline)) static inline sc_sums
sc_sim_sum(const sc_sim *sim, const sc_sums *before, int stage, int first, int end)
{
    sc_sums sums = sc_sums_combine(&before[end], &before[first], -1);
    if (sim->layout.recompute.kind == SC_RECOMPUTE_BLOCK) {
        const int block = sim->blocks_before[first] + sim->layout.recompute.blocks;
        const int stop = block < sim->blocks_before[end] ? sim->block_at[block] : end;
        sums.recompute_s = before[stop].recompute_s - before[first].recompute_s;
        sums.dropped_bytes = before[stop].dropped_bytes - before[first].dropped_bytes;
    }
    if (sim->schedule.reruns_stages && stage < sim->layout.mesh.pp - 1) {
        const sc_layer_cost *entry = &sim->cost->layers[sim->problem.costs->layer_of[first]];
        sums.recompute_s = sums.forward_s;
        sums.dropped_bytes = SC_MAX(sums.saved_bytes - (double)entry->footprint.input_bytes, 0);
    }
    return sums;
}

/* On that stage's own hardware. */
__attribute__((always_inline)) static inline sc_sums sc_sim_stage(const sc_sim *sim, int stage,
                                                                  int first, int end)
{
    return sc_sim_sum(sim, sim->before_on[stage], stage, first, end);
}

sc_layer_figures sc_sim_figures(const sc_sim *sim, int layer, const sc_straggler *slow);

/* Raises each of `tops` to that of any cutpoint from first up to end. */
void sc_sim_raise_maxima(const sc_sim *sim, int first, int end, double *maxima);

void sc_sim_set_state(sc_sim *sim); /* `held` */
void sc_sim_set_durations(sc_sim *sim, const int *cut);
void sc_sim_run_pipeline(sc_sim *sim); /* from `durations` to `ends_s` */
void sc_sim_report_times(sc_sim *sim, const int *cut, sc_rank_report *ranks, sc_tally *sources);
void sc_sim_drop_tapes(sc_sim *sim);

#endif
