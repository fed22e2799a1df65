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

/* Schedules that are alike share their candidates until those get a shape. */
typedef struct {
    sc_schedule_kind first;
    sc_sieve_terms loose, terms; /* for any size; for the one at hand */
    bool varies;                 /* with the size */
    bool needs_more;             /* recomputation, at the size at hand */
    reach *reaches;              /* for each recomputation */
} group;

typedef struct {
    sc_queue *queue;
    sc_searcher *searcher;
    group groups[SC_N_SCHEDULES];
    int n_groups;
    bool *were_busy;          /* for each recomputation */
    int first_out;            /* of all their reaches */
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
        if (space->alike[kind] & (SC_BIT(kind) - 1) ||
            (!is_open && pp * (1 + own.has_chunks) > space->facts.n_cutpoints))
            continue;
        group *g = &l->groups[l->n_groups++];
        g->first = kind;
        g->reaches = sc_alloc(space->n_recomputations, sizeof(reach));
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
        if (l->n_shardings == l->room)
            SC_APPEND(l->shardings, l->room, (sharding){0});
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

/* By the rough outline a larger microbatch or a lower ZeRO stage takes more memory, and saves only
 * the traffic of parameters. So what fails even without that traffic fails for all of those. */
static void look_onwards(const lister *l, group *g, const sc_candidate *c, int place)
{
    sc_searcher *s = l->searcher;
    const sc_outline *outlines = outlines_of(l, &c->layout, SC_OUTLINE_ROUGH);
    const sc_sifted sifted = outlines
                                 ? sc_sieve_test(&l->bare, s->sim, &g->loose, &c->layout, outlines)
                                 : SC_SIEVE_PASSED;
    const int size = c->layout.microbatch;
    reach *r = &g->reaches[place];
    *(sifted == SC_SIEVE_PASSED ? &r->last_in : &r->first_out) = size;
    const bool is_quickest = c->savings & SC_OFFER_RECOMPUTATIONS;
    for (int i = 0; sifted > SC_SIEVE_TOO_FULL && is_quickest && i < s->space.n_recomputations; i++)
        g->reaches[i].first_out = SC_MIN(g->reaches[i].first_out, size);
}

/* Pushes the recomputation that has that place in the space's list. */
static sc_sifted push_recomputation(const lister *l, group *g, sc_candidate *c, int place)
{
    sc_queue *q = l->queue;
    bool is_left;
    sc_sifted sifted = narrow(l, &g->terms, c, &is_left);
    if (is_left) {
        sc_candidate own = *c;
        own.next = SC_TO_SKETCH;
        if (sc_refine_outline(q, &own) || sc_queue_tries_all(q))
            sifted = SC_SIEVE_TOO_FULL;
        own.savings &= sifted == SC_SIEVE_TOO_FULL ? ~(unsigned)SC_OFFER_RECOMPUTATIONS : ~0U;
        sc_queue_push(q, &own);
        return sifted == SC_SIEVE_PASSED && sc_queue_is_out(q, &own) ? SC_SIEVE_TOO_SLOW : sifted;
    }
    if (sifted != SC_SIEVE_TOO_SLOW)
        sc_searcher_reject_memory(l->searcher);
    if (sifted != SC_SIEVE_TOO_SLOW || c->layout.microbatch > g->reaches[place].last_in)
        look_onwards(l, g, c, place);
    return sifted;
}

static bool is_too_busy(const lister *l, const sc_layout *layout)
{
    const sc_outline *outlines = outlines_of(l, layout, SC_OUTLINE_AT_HAND);
    return outlines &&
           sc_sieve_is_too_busy(&l->any, l->searcher->sim, &l->any_terms, layout, outlines);
}

/* By the rough outline and without traffic, a recomputation is too busy at all sizes or at none. */
static bool is_too_busy_with(lister *l, const sc_layout *layout, int place)
{
    if (!is_too_busy(l, layout))
        return false;
    const sc_outline *rough = l->were_busy[place] ? NULL : outlines_of(l, layout, SC_OUTLINE_ROUGH);
    l->were_busy[place] = true;
    if (rough && sc_sieve_is_too_busy(&l->bare, l->searcher->sim, &l->any_terms, layout, rough))
        for (group *g = l->groups; g < l->groups + l->n_groups; g++)
            if (!g->terms.traits.reruns_stages)
                g->reaches[place].first_out = 0;
    return true;
}

static bool wants(const group *g, int place, int size)
{
    return g->needs_more && size < g->reaches[place].first_out;
}

/* Recomputation is listed only where memory holds back the layout without it. */
static void list_recomputation(lister *l, sc_candidate *c, int place)
{
    const sc_space *space = &l->searcher->space;
    const bool is_none = space->recomputations[place].recompute.kind == SC_RECOMPUTE_NONE;
    int is_busy = is_none ? false : -1; /* -1: not yet known */
    sc_layout_recompute_as(&c->layout, space->recomputations[place]);
    c->savings =
        SC_OFFER_VARIANTS | SC_OFFER_CHUNKED_LOSS | (is_none ? SC_OFFER_RECOMPUTATIONS : 0);
    for (group *g = l->groups; g < l->groups + l->n_groups; g++) {
        if (!wants(g, place, c->layout.microbatch))
            continue;
        c->layout.schedule = g->first;
        if (!g->terms.traits.reruns_stages &&
            (is_busy = is_busy < 0 ? is_too_busy_with(l, &c->layout, place) : is_busy))
            continue;
        if (g->varies)
            g->terms.traits = best_traits(space, g, c->layout.mesh.pp, c->layout.microbatches);
        g->needs_more = push_recomputation(l, g, c, place) == SC_SIEVE_TOO_FULL || !is_none;
    }
}

static int first_out(const lister *l)
{
    int size = 0;
    for (const group *g = l->groups; g < l->groups + l->n_groups; g++)
        for (int i = 0; i < l->searcher->space.n_recomputations; i++)
            size = SC_MAX(size, g->reaches[i].first_out);
    return size;
}

static void list_size(lister *l, sc_candidate *c)
{
    sc_layout_recompute_as(&c->layout, (sc_recomputation){0});
    if (is_too_busy(l, &c->layout))
        return;
    for (group *g = l->groups; g < l->groups + l->n_groups; g++)
        g->needs_more = true;
    for (int i = 0; i < l->searcher->space.n_recomputations; i++)
        list_recomputation(l, c, i);
    l->first_out = first_out(l);
}

/* A schedule that reruns stages counts as full recomputation. */
static void open_reaches(lister *l)
{
    const sc_space *space = &l->searcher->space;
    for (group *g = l->groups; g < l->groups + l->n_groups; g++)
        for (int i = 0; i < space->n_recomputations; i++) {
            const bool is_taken = !g->loose.traits.reruns_stages ||
                                  space->recomputations[i].recompute.kind == SC_RECOMPUTE_FULL;
            g->reaches[i] = (reach){is_taken ? INT_MAX : 0, 0};
        }
    l->first_out = INT_MAX;
}

static void set_size(const sc_space *space, sc_layout *layout, int size)
{
    layout->microbatch = size;
    layout->microbatches = space->facts.global_batch / layout->mesh.dp / size;
}

static void list_sizes(lister *l, sc_candidate c, const sc_ints *sizes)
{
    set_size(&l->searcher->space, &c.layout, sizes->values[0]);
    set_shardings(l, c.layout);
    for (int i = 0; i < sizes->count && sizes->values[i] < l->first_out && l->n_shardings > 0;
         i++) {
        set_size(&l->searcher->space, &c.layout, sizes->values[i]);
        list_size(l, &c);
    }
}

void sc_sizes_list(sc_queue *q, sc_candidate c)
{
    const sc_space *space = &q->searcher->space;
    const sc_ints sizes = sc_space_sizes(space, c.layout.mesh.dp);
    lister l = {.queue = q,
                .searcher = q->searcher,
                .were_busy = sc_alloc(space->n_recomputations, sizeof(bool))};
    set_groups(&l, &c.layout);
    open_reaches(&l);
    c.layout.zero = -1;
    while (sizes.count > 0 && sc_space_next_zero(space, &c.layout) &&
           sc_space_has_groups(space, &c.layout)) {
        if (space->facts.framework->shards_in_pipelines) /* Its stage 0 may be the leaner. */
            open_reaches(&l);
        list_sizes(&l, c, &sizes);
    }
    for (int i = 0; i < l.n_groups; i++)
        free(l.groups[i].reaches);
    free(l.were_busy);
    free(l.shardings);
    free(sizes.values);
}
