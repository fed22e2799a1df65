#include "plan/sizes.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/refine.h"
#include "sim/sieve.h"

#include <limits.h>

enum { MOST_GROUPS = 4 }; /* plain or looped; deferring; in a V; rerunning */

/* Microbatch sizes: the first that is ruled out, and the last that was found not to be. */
typedef struct {
    int first_out, last_in;
} reach;

typedef struct {
    int shard_size;
    sc_sieve sieve;
} sharding;

/* Schedules that are alike share their candidates until those get a shape. */
typedef struct {
    sc_schedule_kind first;
    sc_sieve_terms loose, terms; /* for any size; for the one at hand */
    bool varies;                 /* with the size */
    reach *reaches;              /* for each recomputation */
} group;

typedef struct {
    sc_queue *queue;
    sc_searcher *searcher;
    group groups[MOST_GROUPS];
    int n_groups;
    reach *reaches; /* of them all */
    sc_ints sizes;
    int first; /* the place of the first that is not too busy under every ZeRO stage */
    sc_sieve_terms any_terms; /* with the quickest sends of any group */

    /* Of the ZeRO stage at hand. */
    sharding *shardings; /* those whose state fits, the largest first */
    int n_shardings, room;
    bool can_sift;
    sc_sieve any, bare; /* for all of them; the same without traffic */
} lister;

static sc_schedule_traits best_traits(const sc_space *space, const group *g, int ranks,
                                      int microbatches)
{
    return sc_schedule_best_traits(space->alike[g->first],
                                   (sc_pipeline){.ranks = ranks, .microbatches = microbatches},
                                   space->facts.n_cutpoints);
}

static void set_groups(lister *l, const sc_layout *layout)
{
    const sc_space *space = &l->searcher->space;
    const int pp = layout->mesh.pp, count = sc_space_has_one_schedule(space, layout->mesh)
                                                ? 1
                                                : space->values.schedule.count;
    const double bar_s = sc_queue_bar_s(l->queue, layout->mesh),
                 sends_s[] = {sc_sieve_send_s(l->searcher->sim, layout, false),
                              sc_sieve_send_s(l->searcher->sim, layout, true)};
    l->any_terms = (sc_sieve_terms){.send_s = sends_s[false], .bar_s = bar_s};
    for (int i = 0; i < count; i++) {
        const sc_schedule_kind kind = (sc_schedule_kind)space->values.schedule.values[i];
        const sc_schedule_traits own = sc_schedule_traits_of(kind);
        const bool is_open = !own.defers_weights && !own.reruns_stages;
        const bool is_first = !(space->alike[kind] & (SC_BIT(kind) - 1));
        if (!is_first || (!is_open && pp * (1 + own.has_chunks) > space->facts.n_cutpoints))
            continue;
        group *g = &l->groups[l->n_groups++];
        g->first = kind;
        g->reaches = l->reaches + (ptrdiff_t)(l->n_groups - 1) * space->n_recomputations;
        const sc_schedule_traits best = best_traits(space, g, pp, 2 * pp);
        g->varies = is_open && best.has_chunks;
        g->terms = g->loose = (sc_sieve_terms){best, sends_s[best.has_chunks], bar_s};
        l->any_terms.send_s = sc_smaller(l->any_terms.send_s, g->terms.send_s);
    }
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
        if (l->n_shardings == l->room) {
            l->room += 8;
            l->shardings = sc_or_abort(realloc(l->shardings, (size_t)l->room * sizeof(sharding)));
        }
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

static const sc_outline *outlines_of(const lister *l, const sc_layout *layout,
                                     sc_outline_grade grade)
{
    return l->can_sift ? sc_searcher_outlines(l->searcher, layout, &grade) : NULL;
}

/* Leaves the candidate the shard sizes from the first that passes to the last. It is too full if
 * any that it loses is. */
static sc_sifted narrow(const lister *l, const sc_sieve_terms *terms, sc_candidate *c,
                        bool *is_left)
{
    sc_searcher *s = l->searcher;
    const sc_outline *outlines = outlines_of(l, &c->layout, SC_OUTLINE_AT_HAND);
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

static void recompute_as(const lister *l, sc_candidate *c, int place)
{
    const sc_recomputation how = l->searcher->space.recomputations[place];
    sc_layout_recompute_as(&c->layout, how);
    c->savings = SC_OFFER_VARIANTS | SC_OFFER_CHUNKED_LOSS |
                 (how.recompute.kind == SC_RECOMPUTE_NONE ? SC_OFFER_RECOMPUTATIONS : 0);
}

/* By the rough outline a larger microbatch or a lower ZeRO stage takes more memory, and saves only
 * the traffic of parameters. So what fails even without that traffic fails for all of those. */
static sc_sifted look_onwards(lister *l, group *g, const sc_layout *layout, int place)
{
    sc_searcher *s = l->searcher;
    const sc_outline *outlines = outlines_of(l, layout, SC_OUTLINE_ROUGH);
    const sc_sifted sifted =
        outlines ? sc_sieve_test(&l->bare, s->sim, &g->loose, layout, outlines) : SC_SIEVE_PASSED;
    if (sifted == SC_SIEVE_PASSED) {
        g->reaches[place].last_in = layout->microbatch;
        return sifted;
    }
    const bool ends_all =
        sifted != SC_SIEVE_TOO_FULL && layout->recompute.kind == SC_RECOMPUTE_NONE;
    for (int i = place; i < (ends_all ? s->space.n_recomputations : place + 1); i++)
        g->reaches[i].first_out = SC_MIN(g->reaches[i].first_out, layout->microbatch);
    return sifted;
}

static void count_rejection(const lister *l, sc_sifted sifted)
{
    if (sifted == SC_SIEVE_TOO_FULL || sifted == SC_SIEVE_FAR_TOO_FULL)
        sc_searcher_reject_memory(l->searcher);
}

/* Pushes the recomputation that has that place in the space's list. */
static sc_sifted push_recomputation(lister *l, group *g, sc_candidate *c, int place)
{
    sc_queue *q = l->queue;
    bool is_left;
    if (g->varies)
        g->terms.traits =
            best_traits(&l->searcher->space, g, c->layout.mesh.pp, c->layout.microbatches);
    sc_sifted sifted = narrow(l, &g->terms, c, &is_left);
    if (!is_left) {
        count_rejection(l, sifted);
        if (sifted != SC_SIEVE_TOO_SLOW || c->layout.microbatch > g->reaches[place].last_in)
            look_onwards(l, g, &c->layout, place);
        return sifted;
    }
    sc_candidate own = *c;
    own.layout.schedule = g->first;
    own.next = SC_TO_SKETCH;
    if (sc_refine_outline(q, &own) || sc_queue_tries_all(q))
        sifted = SC_SIEVE_TOO_FULL;
    own.savings &= sifted == SC_SIEVE_TOO_FULL ? ~(unsigned)SC_OFFER_RECOMPUTATIONS : ~0U;
    sc_queue_push(q, &own);
    return sifted == SC_SIEVE_PASSED && sc_queue_is_out(q, &own) ? SC_SIEVE_TOO_SLOW : sifted;
}

static bool is_too_busy(const lister *l, const sc_sieve *sieve, const sc_layout *layout)
{
    const sc_outline *outlines = outlines_of(l, layout, SC_OUTLINE_AT_HAND);
    return outlines &&
           sc_sieve_is_too_busy(sieve, l->searcher->sim, &l->any_terms, layout, outlines);
}

/* Recomputation is listed only where memory holds back the layout without it. Gives whether any is
 * left for a larger size. */
static bool list_group(lister *l, group *g, sc_candidate *c)
{
    const int size = c->layout.microbatch;
    bool is_left = false, needs_more = true;
    for (int i = 0; i < l->searcher->space.n_recomputations; i++) {
        const reach *r = &g->reaches[i];
        if (needs_more && size < r->first_out) {
            recompute_as(l, c, i);
            sc_sifted sifted = SC_SIEVE_TOO_SLOW;
            if (g->loose.traits.reruns_stages || !is_too_busy(l, &l->any, &c->layout))
                sifted = push_recomputation(l, g, c, i);
            else if (size >= 2 * r->last_in)
                look_onwards(l, g, &c->layout, i);
            needs_more = sifted == SC_SIEVE_TOO_FULL || !(c->savings & SC_OFFER_RECOMPUTATIONS);
        }
        is_left |= size < r->first_out;
    }
    return is_left;
}

/* Most are ruled out at once, at the first size. A schedule that reruns stages counts as full
 * recomputation. */
static void open_reaches(lister *l, sc_candidate *c)
{
    const sc_space *space = &l->searcher->space;
    for (group *g = l->groups; g < l->groups + l->n_groups; g++) {
        for (int i = 0; i < space->n_recomputations; i++) {
            const bool is_taken = !g->loose.traits.reruns_stages ||
                                  space->recomputations[i].recompute.kind == SC_RECOMPUTE_FULL;
            g->reaches[i] = (reach){is_taken ? INT_MAX : 0, 0};
        }
        for (int i = 0; i < space->n_recomputations; i++) {
            recompute_as(l, c, i);
            if (c->layout.microbatch < g->reaches[i].first_out)
                count_rejection(l, look_onwards(l, g, &c->layout, i));
            if (g->reaches[i].last_in && c->savings & SC_OFFER_RECOMPUTATIONS)
                break; /* Then the others may never be needed. */
        }
    }
}

static void set_size(const lister *l, sc_layout *layout, int place)
{
    layout->microbatch = l->sizes.values[place];
    layout->microbatches =
        l->searcher->space.facts.global_batch / layout->mesh.dp / layout->microbatch;
    sc_layout_recompute_as(layout, (sc_recomputation){0});
}

/* The place of the first size from `first` on that is not too busy. It sets that size. */
static int skip_busy_sizes(const lister *l, const sc_sieve *sieve, sc_layout *layout, int first,
                           int first_out)
{
    for (; first < l->sizes.count && l->sizes.values[first] < first_out; first++) {
        set_size(l, layout, first);
        if (!is_too_busy(l, sieve, layout))
            return first;
    }
    return l->sizes.count;
}

static int first_out(const lister *l)
{
    int size = 0;
    for (const group *g = l->groups; g < l->groups + l->n_groups; g++)
        for (int i = 0; i < l->searcher->space.n_recomputations; i++)
            size = SC_MAX(size, g->reaches[i].first_out);
    return size;
}

/* Gives whether a lower ZeRO stage is worth a look. */
static bool list_stage(lister *l, sc_candidate *c, bool is_leanest)
{
    set_size(l, &c->layout, l->first);
    set_shardings(l, c->layout);
    if (l->n_shardings == 0)
        return false;
    if (is_leanest) {
        if ((l->first = skip_busy_sizes(l, &l->bare, &c->layout, l->first, INT_MAX)) ==
            l->sizes.count)
            return false;
        open_reaches(l, c);
    }
    const int first = c->layout.zero > 1
                          ? skip_busy_sizes(l, &l->any, &c->layout, l->first, first_out(l))
                          : l->first;
    for (group *g = l->groups; g < l->groups + l->n_groups; g++)
        for (int i = first; i < l->sizes.count; i++) {
            set_size(l, &c->layout, i);
            if (!list_group(l, g, c))
                break;
        }
    return l->sizes.values[l->first] < first_out(l);
}

void sc_sizes_list(sc_queue *q, sc_candidate c)
{
    const sc_space *space = &q->searcher->space;
    const bool any_is_leanest = space->facts.framework->shards_in_pipelines; /* even its stage 0 */
    lister l = {
        .queue = q, .searcher = q->searcher, .sizes = sc_space_sizes(space, c.layout.mesh.dp)};
    l.reaches = sc_alloc((int64_t)MOST_GROUPS * space->n_recomputations, sizeof(reach));
    set_groups(&l, &c.layout);
    c.layout.zero = -1;
    for (bool is_first = true; l.first < l.sizes.count && sc_space_next_zero(space, &c.layout) &&
                               sc_space_has_groups(space, &c.layout);
         is_first = false)
        if (!list_stage(&l, &c, is_first || any_is_leanest) && !any_is_leanest)
            break;
    free(l.reaches);
    free(l.shardings);
    free(l.sizes.values);
}
