/* The pieces of a step's time. For use inside src/sim. */
#ifndef SC_SIM_TIMELINE_H
#define SC_SIM_TIMELINE_H
#include "sim/state.h"

/* The worst of the pairs that join two pipeline ranks. */
sc_group sc_sim_hop(const sc_sim *sim, int from, int to);

/* A microbatch's activations, or their gradient, between two neighbours in the ring. */
sc_price sc_sim_price_hop(const sc_sim *sim, int from, int to, int64_t bytes);

/* Between `stage`, which ends at that bound, and the next; each way. */
sc_price sc_sim_price_send(const sc_sim *sim, int stage, int end);

/* The least that every cut takes to sum the gradients of so many parameters, which the head on that
 * rank shares with the embedding. Sharding must be set, but no ranks need be. */
double sc_sim_least_tied_s(const sc_sim *sim, int head_rank, double parameters);

/* Sets SC_N_ACTIONS of them. */
void sc_sim_stage_durations(const sc_sim *sim, int stage, int first, int end, sc_duration *out);
void sc_sim_set_durations(sc_sim *sim, const int *cut);

/* The same but for rounding, from those of the last cut. That is quicker where few stages differ.
 */
void sc_sim_update_durations(sc_sim *sim, const int *cut);

/* In place of a reduce-scatter, which takes half as long. */
static inline bool sc_sim_all_reduces_shards(const sc_sim *sim)
{
    return sim->problem.runtime.all_reduces_shards && sim->layout.zero > 0;
}

static inline bool sc_sim_hides_gradients(const sc_sim *sim)
{
    return sim->problem.runtime.overlaps_gradients && !sc_sim_all_reduces_shards(sim) &&
           !sc_sim_splits_in_pytorch(sim);
}

/* The microbatches whose passes can hide a rank's reduction and its gather. Under interleaving a
 * chunk's gradients are final after its last group, so the other chunks' whole groups follow. Only
 * the published runs with a distributed optimizer show that. */
static inline double sc_sim_hiding_passes(const sc_layout *layout)
{
    return layout->schedule == SC_INTERLEAVED && layout->zero > 0
               ? 1 + (layout->mesh.pp - 1) * (1 - 1.0 / layout->chunks)
               : 1;
}

/* What a rank does once a step. */
typedef struct {
    double reduce_s, tied_s, update_s;
    double gather_s; /* the part of update_s in which the new weights are gathered */
} sc_step_tail;

sc_step_tail sc_sim_tail(const sc_sim *sim, const int *cut, int rank, sc_tally *sources);

/* The step, if the ranks are through their passes at `ends_s`. */
double sc_sim_finish_s(sc_sim *sim, const int *cut);

#endif
