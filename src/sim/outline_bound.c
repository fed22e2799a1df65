/* The bounds of outline.h: from a layout's outline to each rank's limits, for capacity.c. */
#include "base/arith.h"
#include "sim/margins.h"
#include "sim/outlined.h"
#include "sim/timeline.h"

#include <math.h>

enum { FEW_BANDS = 5, MANY_BANDS = 24, SHAPED_BANDS = 32 };

void sc_sim_set_outline(sc_sim *sim, const sc_layout *layout, int down_to,
                        const sc_outline *outline)
{
    sc_sim_set_sharding(sim, layout, down_to, outline->all_parameters, outline);
}

static void set_shape(const sc_sim *sim, const sc_outlined *what, sc_outlined_pipeline *p)
{
    const sc_layout *layout = what->layout;
    const int pp = layout->mesh.pp, chunks = layout->chunks;
    p->n_spans = sim->n_spans;
    p->blocks = what->outlines->count;
    p->light_end = what->outlines->light_end;
    p->shape = sc_layout_pipeline(layout);
    p->traits = chunks ? sc_schedule_traits_of(layout->schedule)
                       : sc_schedule_best_traits(what->schedules, p->shape, sim->n_cutpoints);
    p->reruns = p->traits.reruns_stages;
    p->head_rank = chunks ? sc_pipeline_rank(p->shape, pp * chunks - 1) : pp - 1;
    p->is_even = what->has_even_chunks;
    p->has_open_count = layout->recompute.kind == SC_RECOMPUTE_BLOCK && !p->reruns;
    p->capacity = (sc_capacity){.chunks = chunks,
                                .is_even = p->is_even && chunks > 1,
                                .n_light = what->outlines->n_light,
                                .light_share = sim->n_spans > 1 ? 0 : what->outlines->light_share,
                                .end_blocks = chunks > 1 ? SC_MOST_FOR_EMBEDDING : 0};
    const int given = layout->recompute.blocks;
    if (p->has_open_count &&
        (chunks || (p->is_even && pp > 2))) /* Else K holds no rank to anything. */
        p->capacity.counts =
            (sc_counts){SC_MAX(given, 1), given && chunks ? given : sim->n_cutpoints};
}

static void set_memory(const sc_sim *sim, const sc_outlined *what, double extra_bytes,
                       sc_outlined_pipeline *p)
{
    const sc_layout *layout = what->layout;
    double room_bytes = 0, least_bytes = INFINITY;
    for (int i = 0; i < sim->n_spans; i++) {
        const sc_kind_state *kind = sim->spans[i];
        const sc_outline *o = &what->outlines[i];
        const sc_block_state state = sc_block_state_of(sim, kind, layout, o, extra_bytes);
        const sc_block_activations a = sc_block_activations_of(sim, kind, layout, o, p->reruns);
        sc_outlined_span *s = &p->spans[i];
        *s = (sc_outlined_span){
            .first = kind->first_rank,
            .end = kind->first_rank + kind->topology.mesh.pp,
            .block_s = 1,
            .room_bytes = state.room_bytes - state.buffer_bytes - a.running_bytes,
            .head_bytes = o->head_parameters * state.dense_bytes,
            .embedding_bytes = layout->chunks ? o->embedding_parameters * state.dense_bytes : 0,
            .state_bytes = state.bytes,
            .most_by_state = state.most,
            .kept_bytes = a.kept_bytes,
            .dropped_bytes = a.dropped_bytes,
            .deferred_bytes = p->traits.defers_weights ? a.deferred_bytes : 0};
        room_bytes += (s->end - s->first) * state.room_bytes;
        least_bytes = SC_MIN(least_bytes, state.all_bytes);
        /* Each kind chose its own blocks to count. */
        p->blocks = o->counted == what->outlines->counted ? p->blocks : 0;
    }
    p->fits = least_bytes <= room_bytes;
}

/* A rank with n blocks holds at least n x `each` - `less` microbatches of one block. */
typedef struct {
    double each, less;
} in_flight;

/* The most that it can have, since each stage before its first has a cutpoint. */
static int light_blocks_on(const sc_outlined_pipeline *p, int rank)
{
    return SC_MAX(SC_MIN(p->capacity.n_light, p->light_end - rank), 0);
}

static in_flight in_flight_on(const sc_outlined_pipeline *p, int rank)
{
    const sc_pipeline shape = p->shape;
    if (p->reruns) /* It keeps a stage's inputs, and runs one microbatch again. */
        return (in_flight){1, 0};
    if (shape.chunks == 0) /* 1F1B holds the fewest. */
        return (in_flight){SC_MIN(shape.ranks - rank, shape.microbatches), 0};
    const int least = sc_schedule_least_in_flight(shape, rank);
    if (!p->capacity.is_even)
        return (in_flight){least, 0};
    /* The odd blocks may lie in the chunks that hold fewer than the mean: the last, or all but one.
     */
    const double mean = (double)sc_schedule_in_flight(shape, rank) / shape.chunks;
    const in_flight even = {
        mean, (mean - least) * (least < shape.ranks ? 1 : shape.chunks - 1) *
                  (1 + light_blocks_on(p, rank) + (rank == 0 ? SC_MOST_FOR_EMBEDDING : 0))};
    return (mean - least) * p->blocks > even.less * shape.ranks ? even : (in_flight){least, 0};
}

/* A layout with its chunks left open is taken to have one, so its K counts a rank's blocks. Nothing
 * then holds the end ranks to that count, since their end stages may be short. */
static int stages_with_blocks(const sc_outlined_pipeline *p, int rank)
{
    const int ends = (rank == 0) + (rank == p->head_rank);
    if (p->shape.chunks == 0)
        return p->is_even && rank > 0 && rank < p->shape.ranks - 1;
    return p->is_even && p->shape.chunks > 1 ? p->shape.chunks - ends : 1;
}

static int fewest_blocks(const sc_outlined_pipeline *p, int rank)
{
    const int ends = (rank == 0) + (rank == p->head_rank);
    return p->blocks ? SC_MAX(p->shape.chunks, 1) - ends - light_blocks_on(p, rank) : 0;
}

/* As deferred_weights_bytes in memory.c. Gives a block's bytes if it is recomputed. */
static double add_deferred(const sc_outlined_pipeline *p, const sc_outlined_span *s,
                           sc_rank_limits *r)
{
    const double lean_bytes = r->block_bytes - r->dropped_bytes;
    if (s->deferred_bytes == 0)
        return lean_bytes;
    const int beside = sc_schedule_deferred_beside(p->shape, r->rank),
              instead = SC_MIN(sc_schedule_deferred(p->shape, r->rank) - beside + 1,
                               sc_schedule_least_in_flight(
                                   p->shape, r->rank + (p->head_rank ? r->count - 1 : 0)));
    const double beyond_bytes = s->deferred_bytes - s->kept_bytes;
    r->block_bytes += beside * s->deferred_bytes + instead * sc_larger(beyond_bytes, 0);
    return lean_bytes + beside * s->deferred_bytes +
           instead * sc_larger(beyond_bytes + s->dropped_bytes, 0);
}

/* Of each microbatch's sends from a rank, those that surely leave its node or domain. */
static int far_sends(const sc_outlined_pipeline *p, int rank)
{
    const int last = p->shape.ranks - 1, chunks = SC_MAX(p->shape.chunks, 1);
    const bool loops = p->head_rank > 0 && (rank == 0 || rank == last);
    return chunks * (sc_far_hops_to(&p->far, SC_MIN(rank + 1, last)) -
                     sc_far_hops_to(&p->far, rank - 1)) +
           loops * (chunks - 1);
}

static sc_rank_limits limits_of(const sc_outlined_pipeline *p, const sc_outlined_span *s, int rank,
                                int count)
{
    const int last = p->shape.ranks - 1, chunks = p->shape.chunks;
    /* The later a rank, the less it holds, but in a V. */
    const in_flight held = in_flight_on(p, p->head_rank == 0 ? rank : rank + count - 1);
    sc_rank_limits r = {.rank = rank,
                        .count = count,
                        .fixed_s = s->overhead_s + (rank == p->head_rank ? s->head_s : 0),
                        .block_s = s->block_s + (p->reruns && rank < last ? s->rerun_s : 0),
                        .reduce_s = s->reduce.each_s,
                        .rerun_s = p->has_open_count ? s->rerun_s : 0,
                        .stages = stages_with_blocks(p, rank),
                        .fewest = fewest_blocks(p, rank),
                        .spared = light_blocks_on(p, rank) + (rank ? 0 : p->capacity.end_blocks),
                        .room_bytes = s->room_bytes + held.less * s->kept_bytes -
                                      (rank == p->head_rank ? s->head_bytes : 0) -
                                      (rank == 0 ? s->embedding_bytes : 0),
                        .block_bytes = s->state_bytes + held.each * s->kept_bytes,
                        .dropped_bytes = held.each * s->dropped_bytes};
    const int sends =
        2 * SC_MAX(chunks, 1) - (rank == 0 || rank == last ? 1 + (p->head_rank == 0) : 0);
    r.fixed_s += rank * p->hop_in_s + sends * p->sends_s;
    r.back_s = SC_MAX(rank - 1, 0) * p->hop_back_s + p->last_s - s->reduce.fixed_s;
    if (p->far.box_gpus) {
        r.fixed_s += sc_far_hops_to(&p->far, rank) * p->far.in_s +
                     (count == 1 ? far_sends(p, rank) * p->far.sends_s : 0);
        r.back_s += sc_far_hops_to(&p->far, rank - 1) * p->far.back_s;
    }
    /* The ways count each block as on the quickest kind, but a slower one has one on each rank. */
    for (const sc_outlined_span *before = p->spans; before <= s && p->n_spans > 1; before++) {
        const int ranks = SC_MIN(before->end, rank) - SC_MAX(before->first, 1),
                  blocks = SC_MAX(ranks - p->capacity.n_light, 0);
        r.fixed_s += blocks * (before->in_s - p->capacity.in_s);
        r.back_s += blocks * (before->back_s - p->capacity.back_s);
    }
    const double lean_bytes = add_deferred(p, s, &r);
    const double lean_room_bytes = r.room_bytes - held.less * s->dropped_bytes,
                 most = lean_room_bytes >= 0 ? lean_room_bytes / lean_bytes : 0,
                 allowed = s->most_by_state < p->blocks ? s->most_by_state : p->blocks;
    r.most = (int)sc_larger(SC_MIN(most, allowed), 0);
    r.freeing_s = r.dropped_bytes > 0 ? r.rerun_s / r.dropped_bytes : 0;
    return r;
}

/* Gives whether the blocks fit, with all of them recomputed that can be. The ranks between the ends
 * go in bands, each as its luckiest rank. */
static bool list_ranks(const sc_sim *sim, sc_outlined_pipeline *p, int n_bands)
{
    const int last = p->shape.ranks - 1,
              width = 1 + last / (p->shape.chunks ? SHAPED_BANDS : n_bands);
    int64_t most = 0;
    p->capacity.ranks = sim->limits;
    p->capacity.blocks = p->blocks;
    p->capacity.light_s = p->spans->light_s;
    p->capacity.is_uniform = p->n_spans == 1 && !p->reruns;
    p->capacity.n_ranks = p->capacity.most = 0;
    if (width > p->shape.microbatches) /* Then taking more could leave less. */
        p->capacity.in_s = p->capacity.back_s = 0;
    for (const sc_outlined_span *s = p->spans; s < p->spans + p->n_spans; s++)
        for (int rank = s->first, count; rank < s->end; rank += count) {
            count = rank == 0 || rank == last ? 1 : SC_MIN(SC_MIN(s->end, last) - rank, width);
            sim->limits[p->capacity.n_ranks] = limits_of(p, s, rank, count);
            p->capacity.most = SC_MAX(p->capacity.most, sim->limits[p->capacity.n_ranks].most);
            if (sim->limits[p->capacity.n_ranks].most < sim->limits[p->capacity.n_ranks].fewest)
                return false;
            most += (int64_t)count * sim->limits[p->capacity.n_ranks++].most;
        }
    sc_counts *k = &p->capacity.counts;
    k->high = SC_MAX(SC_MIN(k->high, p->capacity.most), k->low);
    return p->fits && most >= p->blocks;
}

/* If blocks could be split, and each took its own kind's time on the later ranks' ways. */
static double mixed_fluid_s(const sc_outlined_pipeline *p)
{
    double rate = 0, overhead_s = INFINITY;
    for (const sc_outlined_span *s = p->spans + p->n_spans; s-- > p->spans;) {
        const double block_s = s->block_s - s->reduce.each_s,
                     way_s = p->capacity.is_plain ? s->in_s + s->back_s : 0;
        rate =
            sc_block_raise_rate(rate, s->end - s->first, way_s > 0 ? block_s : s->block_s, way_s);
        overhead_s = sc_smaller(overhead_s, s->overhead_s - s->reduce.fixed_s);
    }
    return p->blocks ? p->blocks / rate + overhead_s : 0;
}

/* The mean rank's, with the light blocks. */
static double mean_rank_s(const sc_outlined_pipeline *p)
{
    const sc_outlined_span *s = p->spans;
    const int pp = p->shape.ranks,
              sends = 2 * (pp * SC_MAX(p->shape.chunks, 1) - 1 - (p->head_rank == 0));
    return s->overhead_s + (pp - 1) / 2.0 * p->hop_in_s +
           (p->blocks * s->block_s + s->light_s + s->head_s + sends * p->sends_s) / pp;
}

/* The bounds that need no look at each rank. */
static double fluid_s(const sc_outlined *what, const sc_outlined_pipeline *p)
{
    const sc_layout *layout = what->layout;
    const sc_outline *o = what->outlines;
    if (p->n_spans > 1)
        return mixed_fluid_s(p);
    /* Either so many ranks take the most blocks, and the last of them starts late, or one takes
     * more. */
    const int most = (int)sc_ceil_div(p->blocks, layout->mesh.pp),
              latest = SC_MAX(p->blocks - (most - 1) * layout->mesh.pp - 1, 0);
    const double late_s =
        latest * p->hop_in_s + SC_MAX(latest - 1 - p->capacity.n_light, 0) * p->capacity.in_s;
    const double blocks_s = p->spans->overhead_s + most * p->spans->block_s +
                            (most ? sc_smaller(late_s, p->spans->block_s) : 0);
    const bool recomputes = layout->recompute.kind == SC_RECOMPUTE_FULL && !p->reruns;
    const double work_s = o->all_s + (recomputes ? o->all_rerun_s : 0),
                 busiest_s = sc_larger(work_s / layout->mesh.pp, o->head_s);
    const double step_s = layout->chunks ? sc_schedule_lower_bound_s(p->shape, work_s, busiest_s)
                                         : layout->microbatches * busiest_s;
    const double sending_s =
        sc_larger(mean_rank_s(p), layout->microbatches * busiest_s +
                                      2 * SC_MAX(layout->chunks - 1, 0) * p->sends_s);
    /* The first microbatch goes to the head, all pass through that, and the last goes back. */
    const bool flushes = layout->chunks && !sc_schedule_traits_of(layout->schedule).no_flush,
               may_defer = !flushes || sc_schedule_traits_of(layout->schedule).defers_weights;
    const int hops =
        flushes ? sc_layout_stages(layout) - 1 - (p->head_rank == 0 && layout->chunks > 1) : 0;
    const int far = flushes * layout->chunks * sc_far_hops_to(&p->far, layout->mesh.pp - 1);
    const double trip_s =
        work_s - (may_defer ? o->all_weights_s : 0) + 2 * (hops * p->hop_in_s + far * p->far.in_s) +
        (flushes ? (layout->microbatches - 1) * (o->head_s - o->head_weights_s) : 0);
    return sc_larger(sc_larger(blocks_s, sending_s), sc_larger(step_s, trip_s + p->last_s));
}

static sc_outline_bound bound_of(const sc_sim *sim, const sc_outlined *what,
                                 sc_outlined_pipeline *p, double enough_s)
{
    const double least_s = fluid_s(what, p), too_slow_s = enough_s * SC_TIE;
    if (least_s > enough_s || (p->blocks == 0 && p->fits))
        return (sc_outline_bound){.step_s = least_s};
    if (!list_ranks(sim, p, what->is_rough ? FEW_BANDS : MANY_BANDS))
        return (sc_outline_bound){.step_s = INFINITY, .memory_binds = true};
    const bool suffices = enough_s == INFINITY || sc_capacity_suffices(&p->capacity, enough_s);
    const double step_s =
        suffices ? sc_capacity_shortest_s(&p->capacity, least_s, enough_s) : too_slow_s;
    return (sc_outline_bound){
        .step_s = step_s,
        .memory_binds =
            what->minds_binding &&
            sc_capacity_has_time(&p->capacity, step_s / SC_TIE / (suffices ? SC_TIE : 1)),
        .fewest_blocks = p->shape.chunks ? p->capacity.counts.low : 0};
}

sc_outline_bound sc_sim_outline_bound(const sc_sim *sim, const sc_outlined *what, double enough_s)
{
    sc_outlined_pipeline p = {0};
    set_shape(sim, what, &p);
    set_memory(sim, what, 0, &p);
    sc_outlined_set_times(sim, what, &p);
    const double tied_s = sc_sim_least_tied_s(sim, p.head_rank, what->outlines->tied_parameters);
    sc_outline_bound bound = bound_of(sim, what, &p, enough_s - tied_s);
    bound.step_s += tied_s;
    return bound;
}

bool sc_sim_outline_fits(const sc_sim *sim, const sc_outlined *what, double extra_bytes)
{
    sc_outlined_pipeline p = {0};
    set_shape(sim, what, &p);
    set_memory(sim, what, extra_bytes, &p);
    return p.fits && list_ranks(sim, &p, FEW_BANDS);
}
