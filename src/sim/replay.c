#include "sim/replay.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <assert.h>

enum {
    MAX_CACHED_ENTRIES = 4 << 20, /* of all tapes: 64 MB */
    ROUND_VISITS = 1024,          /* a round has at least so many microbatches x stages */
};

void sc_replayer_drop_tapes(sc_replayer *r)
{
    for (int i = 0; i < r->n_tapes; i++)
        sc_tape_free(r->tapes[i]);
    free(r->tapes);
    sc_map_free(&r->tape_at);
    *r = (sc_replayer){.effort = r->effort};
}

static void replay(sc_replayer *r, sc_pipeline shape, int microbatches,
                   const sc_duration *durations, double *ends_s)
{
    shape.microbatches = microbatches;
    const sc_id key = (sc_id)shape.kind << 60 | (sc_id)shape.ranks << 45 |
                      (sc_id)shape.chunks << 30 | (sc_id)microbatches;
    int64_t at = sc_map_get(&r->tape_at, key);
    if (at < 0) {
        if (r->entries > MAX_CACHED_ENTRIES)
            sc_replayer_drop_tapes(r);
        sc_schedule *schedule = sc_schedule_create(shape);
        sc_tape *tape = sc_tape_create(schedule);
        sc_schedule_free(schedule);
        assert(tape);
        sc_map_put(&r->tape_at, key, at = r->n_tapes++);
        r->tapes = sc_grow(r->tapes, at, sizeof(sc_tape *));
        r->tapes[at] = tape;
        r->entries += sc_tape_length(tape);
    }
    sc_tape_replay(r->tapes[at], durations, ends_s);
    r->effort += sc_tape_length(r->tapes[at]);
}

/* A rank's time for one microbatch. */
static double rank_busy_s(sc_pipeline shape, const sc_duration *durations, int rank)
{
    double busy_s = 0;
    for (int chunk = 0; chunk < shape.chunks; chunk++) {
        const int stage = sc_pipeline_stage(shape, rank, chunk);
        for (int action = 0; action < SC_N_ACTIONS; action++)
            busy_s += durations[stage * SC_N_ACTIONS + action].busy_s;
    }
    return busy_s;
}

/* Steady-state extrapolation. Between filling and draining, a schedule repeats one pattern of
 * instructions, and their ends follow a recurrence of maxima and sums. Such a recurrence becomes
 * periodic: each round adds the same time (Baccelli et al., 1992, "Synchronization and Linearity").
 * So a long step is timed from two short ones that differ by one round, and have its remainder of
 * microbatches, so that they drain as it does. Their difference is the period. A rank that is only
 * slightly the slowest may not set the pace yet in so few rounds, but it will, so the period is at
 * least each rank's own work. */
void sc_replay(sc_replayer *r, sc_pipeline shape, const sc_duration *durations, double *ends_s)
{
    const sc_schedule_traits traits = sc_schedule_traits_of(shape.kind);
    const int ranks = shape.ranks, m = shape.microbatches;
    if (traits.no_flush) { /* It is always in its steady state (Narayanan et al., 2021). */
        for (int rank = 0; rank < ranks; rank++)
            ends_s[rank] = m * rank_busy_s(shape, durations, rank);
        r->effort += ranks;
        return;
    }
    /* Varuna's order goes in bursts, which only a longer round evens out. */
    const int round = ranks *
                      (int)sc_ceil_div(ROUND_VISITS, (int64_t)ranks * ranks * shape.chunks) *
                      (traits.reruns_stages ? 3 : 1);
    const int shorter = 2 * round + m % round, longer = shorter + round;
    if (m <= shorter + longer) {
        replay(r, shape, m, durations, ends_s);
        return;
    }
    double *shorter_ends_s = sc_alloc(ranks, sizeof *shorter_ends_s);
    replay(r, shape, shorter, durations, shorter_ends_s);
    replay(r, shape, longer, durations, ends_s);
    double period_s = 0; /* for each microbatch */
    for (int rank = 0; rank < ranks; rank++)
        period_s = sc_larger(period_s, sc_larger(rank_busy_s(shape, durations, rank),
                                                 (ends_s[rank] - shorter_ends_s[rank]) / round));
    for (int rank = 0; rank < ranks; rank++)
        ends_s[rank] += (m - longer) * period_s;
    free(shorter_ends_s);
}
