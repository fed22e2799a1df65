#include "schedule/schedule.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "schedule/alternating.h"
#include "schedule/v_shape.h"

#include <stddef.h>
#include <string.h>

const char *const sc_schedule_names[] = {"1f1b", "gpipe", "interleaved", "zero-bubble", "varuna",
                                         "2bw",  "zb-2p", "zb-v",        "dualpipe-v",  NULL};

const char *const sc_action_names[] = {"forward", "backward", "weights", "recompute", NULL};

/* Where stages run. `stage` is the inverse of `rank` and `chunk`. */
typedef struct {
    int (*stage)(int ranks, int rank, int chunk);
    int (*rank)(int ranks, int stage), (*chunk)(int ranks, int stage);
    int (*way)(int ranks, int stage);
} placement;

static int looped_stage(int ranks, int rank, int chunk)
{
    return chunk * ranks + rank;
}

static int looped_rank(int ranks, int stage)
{
    return stage % ranks;
}

static int looped_chunk(int ranks, int stage)
{
    return stage / ranks;
}

static int looped_way(int ranks, int stage)
{
    (void)ranks, (void)stage;
    return 1;
}

/* Stages are dealt out to the ranks in turn, so a microbatch goes round once for each chunk. */
static const placement looped = {looped_stage, looped_rank, looped_chunk, looped_way};

static int v_stage(int ranks, int rank, int chunk)
{
    return chunk ? 2 * ranks - 1 - rank : rank;
}

static int v_rank(int ranks, int stage)
{
    return SC_MIN(stage, 2 * ranks - 1 - stage);
}

static int v_way(int ranks, int stage)
{
    return (stage < ranks - 1) - (stage > ranks - 1);
}

static const placement v_shape = {v_stage, v_rank, looped_chunk, v_way};

/* One forward pass for each later rank, after which the first gradient is on its way back. */
static int64_t warmup_1f1b(sc_pipeline shape, int rank)
{
    return shape.ranks - 1 - rank;
}

/* Megatron-LM's count: all chunks but the last for one group, and twice 1F1B's. */
static int64_t warmup_interleaved(sc_pipeline shape, int rank)
{
    return (int64_t)(shape.chunks - 1) * shape.ranks + 2 * warmup_1f1b(shape, rank);
}

static int64_t warmup_all(sc_pipeline shape, int rank)
{
    (void)rank;
    return shape.microbatches;
}

/* For the three ticks of each later stage, until a gradient is back. */
static int64_t warmup_varuna(sc_pipeline shape, int rank)
{
    return 3 * warmup_1f1b(shape, rank);
}

/* Twice 1F1B's, which fills all the time until the first gradient is back. */
static int64_t warmup_zb_2p(sc_pipeline shape, int rank)
{
    return 2 * warmup_1f1b(shape, rank);
}

/* In a V, the passes in flight but one. A short step leaves the stage on the way out with fewer. */
static int64_t warmup_zb_v(sc_pipeline shape, int rank)
{
    const int m = shape.microbatches;
    return SC_MIN(2 * shape.ranks - 1 - rank, m) + SC_MIN(rank + 1, m) - 1;
}

static int64_t warmup_dualpipe_v(sc_pipeline shape, int rank)
{
    (void)rank;
    return 2 * (int64_t)shape.ranks;
}

/* Deferred weight gradients. A backward pass has two halves: the input's gradient, which the stage
 * before is waiting for, and the weights' gradient, which nothing needs until the optimizer's step.
 * ZB-H1 (Qi et al., 2024, "Zero Bubble Pipeline Parallelism") sends the first on at once, and rank
 * r runs the second r backward passes later. The halves that are left at the end fill the time in
 * which 1F1B's rank r would idle. With p equal stages the bubble falls from (p - 1)(F + B + W) to
 * (p - 1)(F + B - W). The price is memory: each deferred half keeps its operands. */
static int defer_by_rank(int rank)
{
    return rank;
}

/* ZB-H2, the order that the paper's ZB-2p comes to with equal passes. A rank then idles only before
 * its first forward pass, which post-validation hides (sc_runtime). */
static int defer_zb_2p(int rank)
{
    return 2 * rank;
}

static int defer_dualpipe_v(int rank)
{
    return rank + 1;
}

static void emit_alternating(sc_schedule *schedule);
static void emit_varuna(sc_schedule *schedule);

static double peak_of_one_chunk(sc_pipeline shape, int rank, const double *stage_bytes);
static double peak_interleaved(sc_pipeline shape, int rank, const double *stage_bytes);

/* clang-format off */
static const struct {
    sc_schedule_traits traits;
    const placement *placement;
    void (*emit)(sc_schedule *schedule);
    int64_t (*warmup)(sc_pipeline shape, int rank); /* forward passes before a rank alternates */
    double (*peak_bytes)(sc_pipeline shape, int rank, const double *stage_bytes);
    sc_step_bound *step_bound;
    sc_stage_bound *stage_bound;
    int (*deferred)(int rank); /* NULL unless it defers weights */
} kinds[SC_N_SCHEDULES] = {
    [SC_1F1B] = {{0},
        &looped, emit_alternating, warmup_1f1b, peak_of_one_chunk,
        sc_step_bound_1f1b, sc_stage_bound_1f1b, NULL},
    [SC_GPIPE] = {{0},
        &looped, emit_alternating, warmup_all, peak_of_one_chunk,
        sc_step_bound_gpipe, sc_stage_bound_gpipe, NULL},
    [SC_INTERLEAVED] = {{.has_chunks = true},
        &looped, emit_alternating, warmup_interleaved, peak_interleaved,
        sc_step_bound_busy, sc_stage_bound_flushed, NULL},
    [SC_ZERO_BUBBLE] = {{.defers_weights = true},
        &looped, emit_alternating, warmup_1f1b, peak_of_one_chunk,
        sc_step_bound_busy, sc_stage_bound_zero_bubble, defer_by_rank},
    [SC_VARUNA] = {{.reruns_stages = true},
        &looped, emit_varuna, warmup_varuna, peak_of_one_chunk,
        sc_step_bound_busy, sc_stage_bound_flushed, NULL},
    /* Its gradients are a step late. */
    [SC_2BW] = {{.no_flush = true, .on_request = true},
        &looped, emit_alternating, warmup_1f1b, peak_of_one_chunk,
        sc_step_bound_busy, sc_stage_bound_busy, NULL},
    [SC_ZB_2P] = {{.defers_weights = true},
        &looped, emit_alternating, warmup_zb_2p, peak_of_one_chunk,
        sc_step_bound_busy, sc_stage_bound_zero_bubble, defer_zb_2p},
    [SC_ZB_V] = {{.has_chunks = true, .defers_weights = true},
        &v_shape, sc_emit_zb_v, warmup_zb_v, sc_peak_zb_v,
        sc_step_bound_busy, sc_stage_bound_busy, defer_by_rank},
    [SC_DUALPIPE_V] = {{.has_chunks = true, .defers_weights = true},
        &v_shape, sc_emit_dualpipe_v, warmup_dualpipe_v, sc_peak_dualpipe_v,
        sc_step_bound_busy, sc_stage_bound_busy, defer_dualpipe_v},
};
/* clang-format on */

sc_schedule_traits sc_schedule_traits_of(sc_schedule_kind kind)
{
    return kinds[kind].traits;
}

sc_schedule_kind sc_schedule_for_chunks(sc_schedule_kind kind, int chunks)
{
    if (kind != SC_1F1B && kind != SC_INTERLEAVED)
        return kind;
    return chunks > 1 ? SC_INTERLEAVED : SC_1F1B;
}

bool sc_schedule_takes_chunks(sc_schedule_kind kind, int chunks)
{
    return kinds[kind].placement == &v_shape ? chunks == 2
                                             : (chunks > 1) == kinds[kind].traits.has_chunks;
}

bool sc_pipeline_is_valid(sc_pipeline shape)
{
    return sc_schedule_takes_chunks(shape.kind, shape.chunks) &&
           (shape.kind != SC_INTERLEAVED || shape.microbatches % shape.ranks == 0) &&
           (shape.kind != SC_DUALPIPE_V || shape.microbatches >= 2 * (int64_t)shape.ranks);
}

unsigned sc_schedules_like(sc_schedule_kind kind)
{
    const sc_schedule_traits own = kinds[kind].traits;
    unsigned alike = 0;
    for (sc_schedule_kind other = 0; other < SC_N_SCHEDULES; other++)
        if (kinds[other].placement == kinds[kind].placement &&
            kinds[other].traits.defers_weights == own.defers_weights &&
            kinds[other].traits.reruns_stages == own.reruns_stages)
            alike |= 1U << other;
    return alike;
}

sc_schedule_traits sc_schedule_best_traits(unsigned schedules, sc_pipeline shape, int most_stages)
{
    sc_schedule_traits best = {0};
    for (; schedules; schedules &= schedules - 1) {
        shape.kind = (sc_schedule_kind)__builtin_ctz(schedules);
        const sc_schedule_traits own = kinds[shape.kind].traits;
        shape.chunks = 1 + own.has_chunks;
        if (shape.ranks * shape.chunks > most_stages || !sc_pipeline_is_valid(shape))
            continue;
        best.has_chunks |= own.has_chunks;
        best.defers_weights |= own.defers_weights;
        best.reruns_stages |= own.reruns_stages;
        best.no_flush |= own.no_flush;
    }
    return best;
}

int sc_pipeline_stage(sc_pipeline shape, int rank, int chunk)
{
    return kinds[shape.kind].placement->stage(shape.ranks, rank, chunk);
}

int sc_pipeline_rank(sc_pipeline shape, int stage)
{
    return kinds[shape.kind].placement->rank(shape.ranks, stage);
}

int sc_pipeline_chunk(sc_pipeline shape, int stage)
{
    return kinds[shape.kind].placement->chunk(shape.ranks, stage);
}

int sc_pipeline_neighbour(sc_pipeline shape, int rank, int way)
{
    return (rank + way + shape.ranks) % shape.ranks;
}

int sc_pipeline_way(sc_pipeline shape, int stage)
{
    return kinds[shape.kind].placement->way(shape.ranks, stage);
}

int sc_schedule_deferred(sc_pipeline shape, int rank)
{
    if (!kinds[shape.kind].deferred)
        return 0;
    /* With one chunk, the last backward pass leaves nothing else to run before its weights. */
    return SC_MIN(kinds[shape.kind].deferred(rank), shape.microbatches - (shape.chunks == 1));
}

/* A V defers only as it drains. */
int sc_schedule_deferred_beside(sc_pipeline shape, int rank)
{
    if (kinds[shape.kind].placement == &v_shape)
        return 0;
    return SC_MIN(sc_schedule_deferred(shape, rank),
                  shape.microbatches * shape.chunks - sc_schedule_in_flight(shape, rank));
}

static sc_turns turns_of(sc_pipeline shape, int rank)
{
    return (sc_turns){(int)kinds[shape.kind].warmup(shape, rank),
                      kinds[shape.kind].deferred ? sc_schedule_deferred(shape, rank) : -1};
}

static void emit_alternating(sc_schedule *schedule)
{
    for (int rank = 0; rank < schedule->shape.ranks; rank++)
        sc_turns_emit(schedule->shape, rank, turns_of(schedule->shape, rank),
                      schedule->instructions + schedule->first[rank]);
}

bool sc_schedule_replay_once(sc_pipeline shape, const sc_duration *durations, double *rank_end_s)
{
    if (kinds[shape.kind].emit != emit_alternating || kinds[shape.kind].warmup == warmup_all)
        return false;
    sc_turns *turns = sc_alloc(shape.ranks, sizeof *turns);
    for (int rank = 0; rank < shape.ranks; rank++)
        turns[rank] = turns_of(shape, rank);
    sc_turns_replay(shape, turns, durations, rank_end_s);
    free(turns);
    return true;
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
    const int64_t warmup = kinds[shape.kind].warmup(shape, rank);
    return (int)SC_MIN(warmup + 1, (int64_t)shape.microbatches * shape.chunks);
}

static double peak_of_one_chunk(sc_pipeline shape, int rank, const double *stage_bytes)
{
    return sc_schedule_in_flight(shape, rank) * stage_bytes[sc_pipeline_stage(shape, rank, 0)];
}

/* After the warm-up each forward pass is followed by a backward pass, so the count in flight stays,
 * but its mix of chunks changes, and chunks differ in size. One round of all chunks repeats, and
 * the holding turns only where a group of forward or of backward passes ends. */
static double peak_interleaved(sc_pipeline shape, int rank, const double *stage_bytes)
{
    const int in_flight = sc_schedule_in_flight(shape, rank), p = shape.ranks, v = shape.chunks;
    const int started = in_flight % p; /* of the group that the warm-up ends in */
    const double *own = stage_bytes + rank;
    double held = 0;
    ptrdiff_t ahead = 0; /* the chunk of the next forward pass */
    for (int left = in_flight; left >= p; left -= p, ahead = ahead + 1 < v ? ahead + 1 : 0)
        held += p * own[ahead * p];
    held += started * own[ahead * p];

    double peak = held;
    int64_t left = (int64_t)shape.microbatches * v - in_flight;
    for (ptrdiff_t behind = v - 1; behind >= 0 && left > 0; behind--, left -= p) {
        held += (p - started) * (own[ahead * p] - own[behind * p]);
        peak = SC_MAX(peak, held);
        ahead = ahead + 1 < v ? ahead + 1 : 0;
        if (left >= p)
            held += started * (own[ahead * p] - own[behind * p]);
        peak = SC_MAX(peak, held);
    }
    return peak;
}

double sc_schedule_peak_bytes(sc_pipeline shape, int rank, const double *stage_bytes)
{
    return kinds[shape.kind].peak_bytes(shape, rank, stage_bytes);
}

double sc_schedule_lower_bound_s(sc_pipeline shape, double work_s, double busiest_s)
{
    return kinds[shape.kind].step_bound(shape.ranks, shape.microbatches, work_s, busiest_s);
}

sc_stage_bound *sc_schedule_stage_bound(sc_schedule_kind kind)
{
    return kinds[kind].stage_bound;
}

/* Interleaving has run whole groups through all chunks but the last by the end of its warm-up. */
int sc_schedule_least_in_flight(sc_pipeline shape, int rank)
{
    const int in_flight = sc_schedule_in_flight(shape, rank);
    if (kinds[shape.kind].placement == &v_shape)
        return SC_MIN(rank + 1, shape.microbatches);
    return shape.chunks == 1 ? in_flight
                             : SC_MIN(shape.ranks, in_flight - (shape.chunks - 1) * shape.ranks);
}

void sc_schedule_bound_ends(sc_pipeline shape, const sc_duration *durations, double *ends_s)
{
    if (shape.kind == SC_INTERLEAVED)
        sc_bound_interleaved_ends(shape, durations, ends_s);
    else if (kinds[shape.kind].placement == &v_shape)
        sc_bound_v_ends(shape, durations, ends_s);
    else
        memset(ends_s, 0, (size_t)shape.ranks * sizeof *ends_s);
}
