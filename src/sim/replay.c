#include "sim/replay.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <assert.h>
#include <string.h>

enum {
    MAX_CACHED_ENTRIES = 2 << 20, /* of all tapes: 32 MB */
    MOST_TAPED_VISITS = 1 << 17,  /* A longer step is seldom replayed twice. */
    ROUND_VISITS = 1024,          /* a round has at least so many microbatches x stages */
};

void sc_replayer_clear(sc_replayer *r)
{
    for (int i = 0; i < r->n_tapes; i++)
        sc_tape_free(r->tapes[i]);
    free(r->tapes);
    sc_map_free(&r->tape_at);
    *r = (sc_replayer){.effort = r->effort, .others = r->others};
}

static int64_t visits(sc_pipeline shape, int microbatches)
{
    return (int64_t)shape.ranks * shape.chunks * microbatches;
}

static void replay(sc_replayer *r, sc_pipeline shape, int microbatches,
                   const sc_duration *durations, double *ends_s)
{
    shape.microbatches = microbatches;
    if (visits(shape, microbatches) > MOST_TAPED_VISITS &&
        sc_schedule_replay_once(shape, durations, ends_s)) {
        r->last = NULL;
        r->effort += 2 * visits(shape, microbatches);
        return;
    }
    const sc_id key = (sc_id)shape.kind << 60 | (sc_id)shape.ranks << 45 |
                      (sc_id)shape.chunks << 30 | (sc_id)microbatches;
    int64_t at = sc_map_get(&r->tape_at, key);
    if (at < 0) {
        if (r->entries + 3 * visits(shape, microbatches) > MAX_CACHED_ENTRIES / (1 + r->others))
            sc_replayer_clear(r);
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
    r->last = r->tapes[at];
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

/* In microbatches. Varuna's order goes in bursts, which only a longer round evens out. */
static int round_of(sc_pipeline shape)
{
    return shape.ranks * (int)sc_ceil_div(ROUND_VISITS, visits(shape, shape.ranks)) *
           (sc_schedule_traits_of(shape.kind).reruns_stages ? 3 : 1);
}

int64_t sc_replay_effort(sc_pipeline shape)
{
    return 2 * visits(shape, SC_MIN(shape.microbatches, 6 * round_of(shape)));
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
    const int ranks = shape.ranks, m = shape.microbatches;
    r->last = NULL;
    r->extrapolated = 0;
    /* Without a flush it is always in its steady state (Narayanan et al., 2021). */
    if (sc_schedule_traits_of(shape.kind).no_flush) {
        for (int rank = 0; rank < ranks; rank++)
            ends_s[rank] = m * rank_busy_s(shape, durations, rank);
        r->effort += ranks;
        return;
    }
    const int round = round_of(shape);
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
    r->extrapolated = m - longer;
    free(shorter_ends_s);
}

static void add_microbatches(sc_pipeline shape, int rank, int count, sc_duration *counts)
{
    for (int chunk = 0; chunk < shape.chunks; chunk++)
        for (int action = 0; action < SC_N_ACTIONS; action++)
            counts[sc_pipeline_stage(shape, rank, chunk) * SC_N_ACTIONS + action].busy_s += count;
}

/* The extrapolated microbatches count on the busiest rank, since a period is never shorter. */
void sc_replay_critical_path(const sc_replayer *r, sc_pipeline shape, const sc_duration *durations,
                             int rank, sc_duration *counts)
{
    memset(counts, 0, (size_t)visits(shape, 1) * SC_N_ACTIONS * sizeof *counts);
    if (!r->last) {
        add_microbatches(shape, rank, shape.microbatches, counts);
        return;
    }
    sc_tape_critical_path(r->last, durations, rank, counts);
    int busiest = 0;
    for (int other = 1; r->extrapolated > 0 && other < shape.ranks; other++)
        if (rank_busy_s(shape, durations, other) > rank_busy_s(shape, durations, busiest))
            busiest = other;
    add_microbatches(shape, busiest, r->extrapolated, counts);
}
