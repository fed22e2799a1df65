#include "schedule/schedule.h"

#include "base/alloc.h"
#include "base/arith.h"

const char *const sc_schedule_names[] = {"1f1b",   "gpipe", "interleaved", "zero-bubble",
                                         "varuna", "2bw",   NULL};

const char *const sc_action_names[] = {"forward", "backward", "weights", "recompute", NULL};

/* The interleaved count is Megatron-LM's. */
static int64_t ahead_to_fill(sc_pipeline shape, int rank)
{
    const int later = shape.ranks - 1 - rank;
    return shape.chunks > 1 ? 2 * later + (shape.chunks - 1) * shape.ranks : later;
}

static int64_t ahead_all(sc_pipeline shape, int rank)
{
    (void)rank;
    return (int64_t)shape.microbatches * shape.chunks;
}

/* For the three ticks of each later stage, until a gradient is back. */
static int64_t ahead_varuna(sc_pipeline shape, int rank)
{
    return 3 * (shape.ranks - 1 - rank);
}

static void emit_alternating(sc_schedule *schedule);
static void emit_varuna(sc_schedule *schedule);

static const struct {
    int64_t (*ahead)(sc_pipeline shape, int rank); /* forward passes before a rank alternates */
    void (*emit)(sc_schedule *schedule);
    sc_schedule_traits traits;
} kinds[SC_N_SCHEDULES] = {
    [SC_1F1B] = {ahead_to_fill, emit_alternating, {0}},
    [SC_GPIPE] = {ahead_all, emit_alternating, {0}},
    [SC_INTERLEAVED] = {ahead_to_fill, emit_alternating, {0}},
    [SC_ZERO_BUBBLE] = {ahead_to_fill, emit_alternating, {.defers_weights = true}},
    /* It is meant for slow, jittery networks. */
    [SC_VARUNA] = {ahead_varuna, emit_varuna, {.reruns_stages = true, .on_request = true}},
    /* Its gradients are a step late. */
    [SC_2BW] = {ahead_to_fill, emit_alternating, {.no_flush = true, .on_request = true}},
};

sc_schedule_traits sc_schedule_traits_of(sc_schedule_kind kind)
{
    return kinds[kind].traits;
}

/* A rank's i-th forward or backward: microbatches go through the chunks in groups of `ranks`. */
static sc_instruction nth(sc_pipeline shape, int rank, sc_action action, int i)
{
    const int group = i / shape.ranks, turn = group % shape.chunks;
    const int chunk = action == SC_DO_FORWARD ? turn : shape.chunks - 1 - turn;
    return (sc_instruction){action, chunk * shape.ranks + rank,
                            group / shape.chunks * shape.ranks + i % shape.ranks};
}

/* ZB-H1 (Qi et al., 2024): rank r puts each weight gradient off by r backward passes. */
int sc_schedule_deferred(sc_pipeline shape, int rank)
{
    return kinds[shape.kind].traits.defers_weights ? SC_MIN(rank, shape.microbatches - 1) : 0;
}

/* GPipe, 1F1B and their kin differ only in the warm-up and in what they put off. */
static void emit_alternating(sc_schedule *schedule)
{
    const sc_pipeline shape = schedule->shape;
    const int count = shape.microbatches * shape.chunks;
    for (int rank = 0; rank < shape.ranks; rank++) {
        sc_instruction *next = schedule->instructions + schedule->first[rank];
        const int ahead = (int)SC_MIN(kinds[shape.kind].ahead(shape, rank), count);
        const int behind = sc_schedule_deferred(shape, rank);
        for (int i = -ahead; i < count + behind; i++) {
            if (i + ahead < count)
                *next++ = nth(shape, rank, SC_DO_FORWARD, i + ahead);
            if (i >= 0 && i < count)
                *next++ = nth(shape, rank, SC_DO_BACKWARD, i);
            if (kinds[shape.kind].traits.defers_weights && i >= behind)
                *next++ = nth(shape, rank, SC_DO_WEIGHTS, i - behind);
        }
    }
}

typedef struct {
    int started[SC_N_ACTIONS];
    int forwards_done, backwards_half_done, backwards_done;
    int written;
    bool in_backward;
} varuna_stage;

/* SC_N_ACTIONS if nothing is ready. */
static sc_action varuna_choice(const varuna_stage *stages, sc_pipeline shape, int rank)
{
    const varuna_stage *stage = &stages[rank];
    const int *started = stage->started;
    if (rank == shape.ranks - 1) {
        if (started[SC_DO_BACKWARD] < started[SC_DO_FORWARD])
            return SC_DO_BACKWARD;
    } else if (started[SC_DO_BACKWARD] < started[SC_DO_RECOMPUTE]) {
        return started[SC_DO_BACKWARD] < stage[1].backwards_done ? SC_DO_BACKWARD : SC_N_ACTIONS;
    } else if (started[SC_DO_RECOMPUTE] < stage[1].backwards_half_done) {
        return SC_DO_RECOMPUTE;
    }
    const int arrived = rank == 0 ? shape.microbatches : stage[-1].forwards_done;
    return started[SC_DO_FORWARD] < arrived ? SC_DO_FORWARD : SC_N_ACTIONS;
}

/* Varuna (Athlur et al., 2022) derives its order from ticks: a backward takes two, the rest one. */
static void emit_varuna(sc_schedule *schedule)
{
    const sc_pipeline shape = schedule->shape;
    varuna_stage *stages = sc_alloc(shape.ranks, sizeof *stages);
    while (stages[0].backwards_done < shape.microbatches) {
        for (int rank = 0; rank < shape.ranks; rank++) {
            varuna_stage *stage = &stages[rank];
            const sc_action action =
                stage->in_backward ? SC_N_ACTIONS : varuna_choice(stages, shape, rank);
            stage->in_backward = action == SC_DO_BACKWARD;
            if (action != SC_N_ACTIONS)
                schedule->instructions[schedule->first[rank] + stage->written++] =
                    (sc_instruction){action, rank, stage->started[action]++};
        }
        for (varuna_stage *stage = stages; stage < stages + shape.ranks; stage++) {
            stage->forwards_done = stage->started[SC_DO_FORWARD];
            stage->backwards_half_done = stage->started[SC_DO_BACKWARD];
            stage->backwards_done = stage->started[SC_DO_BACKWARD] - stage->in_backward;
        }
    }
    free(stages);
}

sc_schedule *sc_schedule_create(sc_pipeline shape)
{
    const sc_schedule_traits traits = kinds[shape.kind].traits;
    sc_schedule *schedule = sc_alloc(1, sizeof *schedule);
    schedule->shape = shape;
    schedule->first = sc_alloc(shape.ranks + 1, sizeof *schedule->first);
    for (int rank = 0; rank < shape.ranks; rank++) {
        const bool third =
            traits.defers_weights || (traits.reruns_stages && rank < shape.ranks - 1);
        schedule->first[rank + 1] =
            schedule->first[rank] + (2 + third) * shape.microbatches * shape.chunks;
    }
    schedule->instructions = sc_alloc(schedule->first[shape.ranks], sizeof(sc_instruction));
    kinds[shape.kind].emit(schedule);
    return schedule;
}

void sc_schedule_free(sc_schedule *schedule)
{
    if (!schedule)
        return;
    free(schedule->instructions);
    free(schedule->first);
    free(schedule);
}

int sc_schedule_in_flight(sc_pipeline shape, int rank)
{
    const int64_t ahead = kinds[shape.kind].ahead(shape, rank);
    return (int)SC_MIN(ahead + 1, (int64_t)shape.microbatches * shape.chunks);
}

double sc_schedule_peak_bytes(sc_pipeline shape, int rank, const double *stage_bytes)
{
    const int in_flight = sc_schedule_in_flight(shape, rank), ranks = shape.ranks;
    if (shape.chunks == 1)
        return in_flight * stage_bytes[rank];
    double held = 0;
    for (int i = 0; i < in_flight; i += ranks)
        held +=
            SC_MIN(ranks, in_flight - i) * stage_bytes[nth(shape, rank, SC_DO_FORWARD, i).stage];

    /* One round of all chunks repeats, and the holding turns only where a group ends. */
    const int end =
        (int)SC_MIN((int64_t)shape.microbatches * shape.chunks - in_flight, ranks * shape.chunks);
    double peak = held;
    for (int i = 0, run; i < end; i += run) {
        run = SC_MIN(SC_MIN(ranks - i % ranks, ranks - (i + in_flight) % ranks), end - i);
        held += run * (stage_bytes[nth(shape, rank, SC_DO_FORWARD, i + in_flight).stage] -
                       stage_bytes[nth(shape, rank, SC_DO_BACKWARD, i).stage]);
        peak = SC_MAX(peak, held);
    }
    return peak;
}
