/* When each pipeline rank is through its passes: from a cached tape, or two short ones. */
#include "sim/state.h"

#include "base/alloc.h"

#include <assert.h>

enum {
    MAX_CACHED_ENTRIES = 4 << 20, /* of all tapes: 64 MB */
    LONG_TAPE = 8192,             /* beyond this, a pipeline in its steady state is extrapolated */
};

void sc_sim_drop_tapes(sc_sim *sim)
{
    for (int i = 0; i < sim->n_tapes; i++)
        sc_tape_free(sim->tapes[i]);
    free(sim->tapes);
    sc_map_free(&sim->tape_at);
    sim->tapes = NULL;
    sim->n_tapes = 0;
    sim->tape_entries = 0;
}

static void replay(sc_sim *sim, int microbatches, double *ends_s)
{
    sc_pipeline shape = sc_layout_pipeline(&sim->layout);
    shape.microbatches = microbatches;
    const sc_id key = (sc_id)shape.kind << 60 | (sc_id)shape.ranks << 45 |
                      (sc_id)shape.chunks << 30 | (sc_id)microbatches;
    int64_t at = sc_map_get(&sim->tape_at, key);
    if (at < 0) {
        if (sim->tape_entries > MAX_CACHED_ENTRIES)
            sc_sim_drop_tapes(sim);
        sc_schedule *schedule = sc_schedule_create(shape);
        sc_tape *tape = sc_tape_create(schedule);
        sc_schedule_free(schedule);
        assert(tape);
        sc_map_put(&sim->tape_at, key, at = sim->n_tapes++);
        sim->tapes = sc_grow(sim->tapes, at, sizeof(sc_tape *));
        sim->tapes[at] = tape;
        sim->tape_entries += sc_tape_length(tape);
    }
    sc_tape_replay(sim->tapes[at], sim->durations, ends_s);
    sim->effort += sc_tape_length(sim->tapes[at]);
}

/* A rank's time for one microbatch. */
static double rank_busy_s(const sc_sim *sim, int rank)
{
    double busy_s = 0;
    for (int s = rank; s < sc_layout_stages(&sim->layout); s += sim->layout.mesh.pp)
        for (int action = 0; action < SC_N_ACTIONS; action++)
            busy_s += sim->durations[s * SC_N_ACTIONS + action].busy_s;
    return busy_s;
}

/* Once a pipeline is full, each further round of microbatches adds the same time. */
void sc_sim_run_pipeline(sc_sim *sim)
{
    const int pp = sim->layout.mesh.pp, m = sim->layout.microbatches,
              n_stages = sc_layout_stages(&sim->layout);
    if (sim->schedule.no_flush) { /* Narayanan et al., 2021 */
        for (int rank = 0; rank < pp; rank++)
            sim->ends_s[rank] = m * rank_busy_s(sim, rank);
        sim->effort += pp;
        return;
    }
    /* Varuna's order goes in bursts, which only a longer round evens out. */
    const int round = pp * (int)sc_ceil_div(LONG_TAPE / 8, (int64_t)pp * n_stages) *
                      (sim->schedule.reruns_stages ? 3 : 1);
    const int shorter = 2 * round + m % round, longer = shorter + round;
    if (m <= shorter + longer) {
        replay(sim, m, sim->ends_s);
        return;
    }
    replay(sim, shorter, sim->shorter_ends_s);
    replay(sim, longer, sim->ends_s);
    double period_s = 0; /* for each microbatch; a slightly slower rank may not yet have shown */
    for (int rank = 0; rank < pp; rank++) {
        const double busy_s = rank_busy_s(sim, rank);
        period_s = sc_larger(
            period_s, sc_larger(busy_s, (sim->ends_s[rank] - sim->shorter_ends_s[rank]) / round));
    }
    for (int rank = 0; rank < pp; rank++)
        sim->ends_s[rank] += (m - longer) * period_s;
}
