#include "plan/sizes.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/refine.h"
#include "sim/sieve.h"

#include <limits.h>
#include <string.h>

/* Microbatch sizes: the first that is ruled out, and the last that was found not to be. */
typedef struct {
    int first_out, last_in;
} reach;

typedef struct {
    int shard_size;
    sc_sieve sieve;
} sharding;

typedef struct {
    sc_queue *queue;
    sc_searcher *searcher;
    reach *reaches; /* for each recomputation, and then for a schedule that reruns */
    sc_sieve_terms loose, terms, rerunning; /* for any size; for the one at hand; likewise */
    bool traits_vary;                       /* with the size */

    /* Of the ZeRO stage at hand. */
    sharding *shardings; /* those whose state fits, the largest first */
    int n_shardings;
    bool can_sift;
    sc_sieve any, bare; /* for all of them; the same without traffic */
} lister;

static sc_schedule_traits best_traits(const lister *l, int ranks, int microbatches)
{
    const sc_space *space = &l->searcher->space;
    return sc_schedule_best_traits(space->schedules,
                                   (sc_pipeline){.ranks = ranks, .microbatches = microbatches},
                                   space->facts.n_cutpoints);
}

static void set_terms(lister *l, const sc_layout *layout)
{
    const sc_sim *sim = l->searcher->sim;
    const int pp = layout->mesh.pp;
    const sc_schedule_traits best = best_traits(l, pp, 2 * pp), worst = best_traits(l, pp, 1);
    l->traits_vary = memcmp(&best, &worst, sizeof best) != 0;
    l->terms = l->loose = (sc_sieve_terms){best, sc_sieve_send_s(sim, layout, best.has_chunks),
                                           sc_queue_bar_s(l->queue, layout->mesh)};
    l->rerunning = (sc_sieve_terms){sc_schedule_traits_of(SC_VARUNA),
                                    sc_sieve_send_s(sim, layout, false), l->terms.bar_s};
}

static void set_shardings(lister *l, sc_layout layout)
{
    sc_searcher *s = l->searcher;
    const sc_outline *outlines =
        s->exhaustive ? NULL
                      : sc_searcher_outlines(s, &layout, &(sc_outline_grade){SC_OUTLINE_AT_HAND});
    l->can_sift = outlines;
    l->n_shardings = 0;
    l->queue->outlined.layout.mesh.pp = 0;
    do {
        l->shardings = sc_grow(l->shardings, l->n_shardings, sizeof *l->shardings);
        sharding *next = &l->shardings[l->n_shardings];
        next->shard_size = layout.mesh.shard_size;
        if (outlines && !sc_sieve_set(&next->sieve, s->sim, &layout, outlines))
            break;
        if (outlines && l->n_shardings == 0)
            l->any = next->sieve;
        else if (outlines)
            sc_sieve_widen(&l->any, &next->sieve);
        l->n_shardings++;
    } while ((layout.mesh.shard_size = sc_space_smaller_shard_size(&s->space, &layout)));
    if (l->n_shardings == 0)
        sc_searcher_reject_memory(s);
    else if (outlines)
        l->bare = sc_sieve_without_traffic(&l->any);
}

/* Leaves the candidate the shard sizes from the first that passes to the last. It is too full if
 * any that it loses is. */
static sc_sifted narrow(const lister *l, const sc_sieve_terms *terms, sc_candidate *c,
                        bool *is_left)
{
    sc_searcher *s = l->searcher;
    const sc_outline *outlines =
        l->can_sift ? sc_searcher_outlines(s, &c->layout, &(sc_outline_grade){SC_OUTLINE_AT_HAND})
                    : NULL;
    sc_sifted worst =
        outlines ? sc_sieve_test(&l->any, s->sim, terms, &c->layout, outlines) : SC_SIEVE_PASSED;
    *is_left = false;
    if (worst != SC_SIEVE_PASSED)
        return worst;
    const sharding *first = l->shardings, *last = first + l->n_shardings - 1;
    for (int end = 0; end < 2 && outlines && l->n_shardings > 1; end++)
        while (first + end <= last) {
            const sc_sifted own =
                sc_sieve_test(&(end ? last : first)->sieve, s->sim, terms, &c->layout, outlines);
            if (own == SC_SIEVE_PASSED)
                break;
            worst = own == SC_SIEVE_TOO_FULL ? own : worst;
            end ? last-- : first++;
        }
    if (first > last)
        return worst == SC_SIEVE_TOO_FULL ? worst : SC_SIEVE_TOO_SLOW;
    *is_left = true;
    c->layout.mesh.shard_size = first->shard_size;
    c->down_to = last > first ? last->shard_size : 0;
    return worst;
}

/* By the rough outline a larger microbatch or a lower ZeRO stage takes more memory, and saves only
 * the traffic of parameters. So what fails even without that traffic fails for all of those. */
static sc_sifted sift_onwards(const lister *l, const sc_layout *layout, bool reruns)
{
    sc_searcher *s = l->searcher;
    const sc_outline *outlines =
        l->can_sift ? sc_searcher_outlines(s, layout, &(sc_outline_grade){SC_OUTLINE_ROUGH}) : NULL;
    return outlines ? sc_sieve_test(&l->bare, s->sim, reruns ? &l->rerunning : &l->loose, layout,
                                    outlines)
                    : SC_SIEVE_PASSED;
}

/* Pushes the recomputation that has that place among the reaches. */
static sc_sifted push_recomputation(const lister *l, sc_candidate *c, int place)
{
    sc_queue *q = l->queue;
    reach *r = &l->reaches[place];
    const int size = c->layout.microbatch, count = l->searcher->space.n_recomputations;
    if (size >= r->first_out)
        return SC_SIEVE_TOO_FULL;
    bool is_left;
    sc_sifted sifted = narrow(l, place == count ? &l->rerunning : &l->terms, c, &is_left);
    if (is_left) {
        sc_candidate own = *c;
        own.next = SC_TO_SKETCH;
        if (sc_refine_outline(q, &own) || sc_queue_tries_all(q))
            sifted = SC_SIEVE_TOO_FULL;
        own.savings &= sifted == SC_SIEVE_TOO_FULL ? ~(unsigned)SC_OFFER_RECOMPUTATIONS : ~0U;
        sc_queue_push(q, &own);
        return sifted == SC_SIEVE_PASSED && sc_queue_is_out(q, &own) ? SC_SIEVE_TOO_SLOW : sifted;
    }
    if (sifted == SC_SIEVE_TOO_FULL)
        sc_searcher_reject_memory(l->searcher);
    if (sifted == SC_SIEVE_TOO_SLOW && size <= r->last_in)
        return sifted;
    const sc_sifted onwards = sift_onwards(l, &c->layout, place == count);
    *(onwards == SC_SIEVE_PASSED ? &r->last_in : &r->first_out) = size;
    for (int i = 0;
         onwards == SC_SIEVE_TOO_SLOW && c->savings & SC_OFFER_RECOMPUTATIONS && i <= count; i++)
        l->reaches[i].first_out = SC_MIN(l->reaches[i].first_out, size);
    return sifted;
}

/* A schedule that reruns stages counts as one more recomputation. Gives whether any is left. */
static bool list_size(lister *l, sc_candidate c)
{
    const sc_space *space = &l->searcher->space;
    const int size = c.layout.microbatch, count = space->n_recomputations;
    const bool has_none = space->recomputations->recompute.kind == SC_RECOMPUTE_NONE;
    bool is_left = false;
    for (int i = 0; i <= count; i++)
        is_left |= size < l->reaches[i].first_out;
    if (is_left && l->traits_vary)
        l->terms.traits = best_traits(l, c.layout.mesh.pp, c.layout.microbatches);
    sc_sifted without = SC_SIEVE_TOO_FULL; /* recomputation */
    for (int i = 0; i < count && is_left && without != SC_SIEVE_TOO_SLOW; i++) {
        sc_layout_recompute_as(&c.layout, space->recomputations[i]);
        const bool is_none = has_none && i == 0;
        c.savings =
            SC_OFFER_VARIANTS | SC_OFFER_CHUNKED_LOSS | (is_none ? SC_OFFER_RECOMPUTATIONS : 0);
        c.layout.schedule = SC_1F1B;
        if (without == SC_SIEVE_TOO_FULL) {
            const sc_sifted own = push_recomputation(l, &c, i);
            without = is_none ? own : without;
        }
        c.layout.schedule = SC_VARUNA;
        if (c.layout.recompute.kind == SC_RECOMPUTE_FULL)
            push_recomputation(l, &c, count);
    }
    return is_left;
}

/* For the recomputations that some schedule takes. */
static void open_reaches(const lister *l)
{
    const sc_space *space = &l->searcher->space;
    const int count = space->n_recomputations;
    for (int i = 0; i < space->values.schedule.count; i++) {
        const bool reruns =
            sc_schedule_traits_of((sc_schedule_kind)space->values.schedule.values[i]).reruns_stages;
        for (int r = 0; r < count; r++)
            if (!reruns || space->recomputations[r].recompute.kind == SC_RECOMPUTE_FULL)
                l->reaches[reruns ? count : r] = (reach){INT_MAX, 0};
    }
}

static void set_size(const sc_space *space, sc_layout *layout, int size)
{
    layout->microbatch = size;
    layout->microbatches = space->facts.global_batch / layout->mesh.dp / size;
}

void sc_sizes_list(sc_queue *q, sc_candidate c)
{
    const sc_space *space = &q->searcher->space;
    const sc_ints sizes = sc_space_sizes(space, c.layout.mesh.dp);
    lister l = {.queue = q,
                .searcher = q->searcher,
                .reaches = sc_alloc(space->n_recomputations + 1, sizeof(reach))};
    set_terms(&l, &c.layout);
    open_reaches(&l);
    c.layout.zero = -1;
    while (sizes.count > 0 && sc_space_next_zero(space, &c.layout) &&
           sc_space_has_groups(space, &c.layout)) {
        if (space->facts.framework->shards_in_pipelines) /* Its stage 0 may be the leaner. */
            open_reaches(&l);
        set_size(space, &c.layout, sizes.values[0]);
        set_shardings(&l, c.layout);
        for (int i = 0; i < sizes.count && l.n_shardings > 0; i++) {
            set_size(space, &c.layout, sizes.values[i]);
            if (!list_size(&l, c))
                break;
        }
    }
    free(l.shardings);
    free(l.reaches);
    free(sizes.values);
}
