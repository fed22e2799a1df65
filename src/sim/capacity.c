#include "sim/capacity.h"

#include "base/arith.h"
#include "sim/margins.h"

#include <math.h>

#define PRECISION 0.005 /* of a bound; any lower figure is valid too */

/* The blocks in the first stages of the ranks before this one, which have `before` in all. */
static double blocks_on_the_way(const sc_capacity *p, int rank, int before)
{
    const double even = (double)(before - rank * (p->chunks - 1)) / SC_MAX(p->chunks, 1) -
                        p->end_blocks,
                 all = sc_larger(p->is_even ? even : 0, SC_MAX(rank - 1, 0));
    return sc_larger(p->is_plain ? before : 0,
                     all - (1 - p->light_share) * sc_smaller(all, p->n_light));
}

typedef struct {
    double step_s;
    bool minds_memory;
    double next_s; /* set where they fail: the shortest step in which any rank can take more */
    int fewest;    /* set where they do not: no lower K would do */
} trial;

/* The most blocks in `spare_s`, if each takes block_s, and the first `forced` take rerun_s more. */
static inline double within(double spare_s, double block_s, double forced, double rerun_s)
{
    return spare_s >= forced * (block_s + rerun_s) ? (spare_s - forced * rerun_s) / block_s
                                                   : spare_s / (block_s + rerun_s);
}

static double forced_on(const sc_rank_limits *r, sc_counts k)
{
    return SC_MAX(k.low * r->stages - r->spared, 0);
}

/* Whether the ranks together also have time for the light blocks, and for the bubble of looped
 * chunks.
 *
 * Rank r starts chunk c once the first microbatch has been through all earlier stages, and by then
 * has itself run only one group through its earlier chunks. Summed over the p ranks, all cancels
 * but the waits for chunk c itself: rank j's stage of it keeps p - 1 - j ranks waiting. That holds
 * for each chunk, and so for their mean, however they are cut. The backward passes at the step's
 * end are the mirror image. The sum is least if the last ranks take all that they can. */
static bool have_time_in_all(const sc_capacity *p, sc_counts k, trial *t)
{
    const sc_rank_limits *first = p->ranks;
    const double block_s = first->block_s - (p->back_s > 0 ? first->reduce_s : 0);
    double all = 0, most = 1, ranks = 0;
    for (const sc_rank_limits *r = first; r < first + p->n_ranks; r++) {
        const double spare_s = t->step_s * SC_TIE - r->fixed_s - (p->back_s > 0 ? r->back_s : 0),
                     blocks = within(spare_s, block_s, forced_on(r, k), r->rerun_s);
        all += r->count * blocks;
        most = sc_larger(most, blocks);
        ranks += r->count;
    }
    const double full = p->blocks / most, dearest_s = block_s + first->rerun_s,
                 way = p->chunks > 1 && p->back_s > 0
                           ? (p->in_s + p->back_s) / p->chunks / dearest_s / 2
                           : 0,
                 lacking =
                     p->blocks * (1 + way * sc_larger(full - 1, 0)) + p->light_s / dearest_s - all;
    if (lacking > 0)
        t->next_s = sc_smaller(t->next_s, t->step_s * SC_TIE +
                                              lacking * block_s / (ranks + way * full * full));
    return lacking <= 0;
}

/* Whether the ranks can take all blocks, if each in turn takes all that it can.
 *
 * Two chains run through a rank. Its first input arrives, it runs all its passes, and then either
 * it reduces its gradients, or its last gradient travels back. Under block:K it recomputes what K
 * forces it to, or what its memory lacks if that is more. A range of K costs the time of its
 * lowest, and frees the memory of its highest. */
static bool take_all(const sc_capacity *p, sc_counts k, trial *t)
{
    const double step_s = t->step_s * SC_TIE, freed = (double)k.high * SC_MAX(p->chunks, 1);
    double next_s = INFINITY;
    int taken = 0;
    for (const sc_rank_limits *r = p->ranks; r < p->ranks + p->n_ranks; r++) {
        const int rank = r->rank;
        const double way = p->in_s > 0 ? blocks_on_the_way(p, rank, taken) : 0;
        const double fixed_s = r->fixed_s + way * p->in_s, back_s = r->back_s + way * p->back_s,
                     spare_s = step_s - fixed_s, freeing_s = t->minds_memory ? r->freeing_s : 0;
        const double forced = forced_on(r, k);
        double most = t->minds_memory ? r->most : p->blocks,
               blocks = within(spare_s, r->block_s, forced, r->rerun_s);
        if (p->back_s > 0)
            blocks = sc_smaller(
                blocks, within(spare_s - back_s, r->block_s - r->reduce_s, forced, r->rerun_s));
        if (freeing_s > 0) {
            blocks = sc_smaller(blocks, (spare_s + r->room_bytes * freeing_s) /
                                            (r->block_s + r->block_bytes * freeing_s));
            if (r->stages || p->chunks)
                most =
                    sc_smaller(most, (r->room_bytes + freed * r->dropped_bytes) / r->block_bytes);
        }
        const int more = (int)sc_larger(sc_smaller(blocks, most), 0) + 1;
        const bool takes_enough = (p->in_s > 0 ? most : more - 1) >= r->fewest;
        if ((taken += r->count * (more - 1)) >= p->blocks && takes_enough)
            return true;
        const double rerun_s = sc_smaller(forced, more) * r->rerun_s,
                     beyond_s =
                         sc_larger((more * r->block_bytes - r->room_bytes) * freeing_s,
                                   p->back_s > 0 ? rerun_s + back_s - more * r->reduce_s : 0);
        if (more <= most)
            next_s = sc_smaller(next_s, fixed_s + more * r->block_s + sc_larger(rerun_s, beyond_s));
        if (!takes_enough)
            break;
    }
    t->next_s = sc_smaller(t->next_s, next_s);
    return false;
}

/* Halves the range of K wherever its ends together would do. */
static bool can_take_all(const sc_capacity *p, trial *t)
{
    sc_counts left[32] = {p->counts};
    t->next_s = INFINITY;
    for (int n_left = 1; n_left > 0;) {
        const sc_counts k = left[--n_left];
        if ((p->is_uniform && !have_time_in_all(p, k, t)) || !take_all(p, k, t))
            continue;
        t->fewest = k.low;
        if (!t->minds_memory || k.high - k.low <= k.low / 16 ||
            k.low * SC_MAX(p->chunks, 1) >= p->most)
            return true;
        const int middle = SC_MIN((k.low + k.high) / 2, 4 * k.low);
        left[n_left++] = (sc_counts){middle + 1, k.high};
        left[n_left++] = (sc_counts){k.low, middle};
    }
    return false;
}

bool sc_capacity_suffices(sc_capacity *p, double step_s)
{
    trial t = {.step_s = step_s, .minds_memory = true};
    if (!can_take_all(p, &t))
        return false;
    p->counts.low = t.fewest;
    return true;
}

bool sc_capacity_has_time(const sc_capacity *p, double step_s)
{
    return can_take_all(p, &(trial){.step_s = step_s});
}

/* It gallops up, and then bisects. */
double sc_capacity_shortest_s(const sc_capacity *p, double low_s, double high_s)
{
    const double precision = p->chunks ? PRECISION : 3 * PRECISION;
    double stride = 0;
    while (low_s * (1 + precision) < high_s) {
        trial t = {.step_s = SC_MIN(low_s * (1 + stride), (low_s + high_s) / 2),
                   .minds_memory = true};
        stride = 3 * stride + precision;
        if (can_take_all(p, &t))
            high_s = t.step_s;
        else if ((low_s = t.next_s) == INFINITY)
            break;
    }
    return low_s;
}
