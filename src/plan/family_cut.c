/* Finds the fastest member of a family that fits. The quickest tests come first, and each begins
 * with the rank that failed it last time. */
#include "base/alloc.h"
#include "base/arith.h"
#include "plan/cutter.h"
#include "sim/paths.h"

typedef struct {
    double bound_s;       /* INFINITY once it is out */
    int blocks;           /* K of block:K */
    sc_shortage shortage; /* if memory put it out, or raised K */
} standing;

typedef struct {
    const sc_cut_request *request;
    sc_sim *sim;
    const sc_family *family;
    standing *standings;
    int pp;
    bool defers_weights;
    bool is_open; /* K */
    int fewest;   /* of K */
} contest;

static int next_rank(const contest *c, int rank)
{
    return rank + 1 < c->pp ? rank + 1 : 0;
}

static bool is_too_slow(const contest *c, sc_member *member, double bar_s)
{
    for (int i = 0; i < c->pp && bar_s < INFINITY; i++) {
        member->slow_rank = i > 0 ? next_rank(c, member->slow_rank) : member->slow_rank;
        if (sc_sim_rank_lower_bound_s(c->sim, member->cut, member->slow_rank) > bar_s)
            return true;
    }
    return false;
}

static double bound_of(const contest *c, sc_member *member, double bar_s)
{
    return is_too_slow(c, member, bar_s) ? INFINITY
                                         : sc_sim_cut_lower_bound_s(c->sim, member->cut, bar_s);
}

/* The highest K that is worth a try. One that recomputes all blocks is full recomputation. */
static int most_count(const contest *c, const sc_member *member)
{
    const bool is_full_apart =
        c->request->has_full && sc_sim_layout(c->sim)->recompute.kind == SC_RECOMPUTE_BLOCK;
    const int most =
        is_full_apart ? member->most_blocks - 1 : SC_MAX(member->most_blocks, c->fewest);
    return c->is_open ? most : SC_MIN(most, c->fewest);
}

static bool fits_with(const contest *c, const sc_member *member, int blocks)
{
    sc_sim_set_recomputed_blocks(c->sim, blocks);
    return sc_sim_rank_fits(c->sim, member->cut, member->full_rank);
}

/* Raises K until the member's full_rank fits. More blocks take less memory, except that a deferred
 * weight pass may then hold more. */
static bool make_rank_fit(const contest *c, const sc_member *member, int *blocks)
{
    const int most = most_count(c, member);
    if (c->defers_weights) {
        while (*blocks <= most && !fits_with(c, member, *blocks))
            ++*blocks;
        return *blocks <= most;
    }
    const bool is_first =
        *blocks == c->fewest && *blocks < most; /* Then most members fail at the most. */
    if (is_first && !fits_with(c, member, most))
        return false;
    if (fits_with(c, member, *blocks))
        return true;
    if (*blocks >= most || !fits_with(c, member, most))
        return false;
    int too_few = *blocks;
    for (*blocks = most; *blocks - too_few > 1;) {
        const int middle = (too_few + *blocks) / 2;
        *(fits_with(c, member, middle) ? blocks : &too_few) = middle;
    }
    sc_sim_set_recomputed_blocks(c->sim, *blocks);
    return true;
}

/* Its bound at the lowest K that fits, or INFINITY if that is above the bar. */
static double fit_and_bound_s(const contest *c, sc_member *member, double bar_s, int *blocks)
{
    for (int fitting = 0; fitting < c->pp; fitting++) {
        const int before = *blocks;
        member->full_rank = fitting > 0 ? next_rank(c, member->full_rank) : member->full_rank;
        if (!make_rank_fit(c, member, blocks))
            return INFINITY;
        fitting = *blocks > before ? 0 : fitting;
        if (*blocks > before && is_too_slow(c, member, bar_s))
            return INFINITY;
    }
    const double bound_s = sc_sim_cut_lower_bound_s(c->sim, member->cut, bar_s);
    return bound_s <= bar_s ? bound_s : INFINITY;
}

/* Of equally fast members, the one with the lowest K is taken, and then the first. */
static bool wins_ties(const contest *c, int a, int b)
{
    const int more = c->standings[a].blocks - c->standings[b].blocks;
    return more < 0 || (more == 0 && a < b);
}

/* The member with the lowest bound that is not above the bar, or -1. */
static int likeliest(const contest *c, double bar_s)
{
    int best = -1;
    for (int i = 0; i < c->family->count; i++) {
        const double bound_s = c->standings[i].bound_s;
        if (bound_s < INFINITY && bound_s <= bar_s &&
            (best < 0 || bound_s < bar_s || wins_ties(c, i, best)))
            bar_s = c->standings[best = i].bound_s;
    }
    return best;
}

/* With `all`, each member that is within the bar gets its bound, and otherwise only those that
 * lower the best. */
static void screen(const contest *c, bool all)
{
    double bar_s = sc_cut_enough_s(c->request);
    for (int i = 0; i < c->family->count; i++) {
        sc_member *member = &c->family->members[i];
        standing *own = &c->standings[i];
        *own = (standing){.bound_s = INFINITY, .blocks = c->fewest};
        sc_sim_set_recomputed_blocks(c->sim, c->fewest);
        if (most_count(c, member) < c->fewest || is_too_slow(c, member, bar_s))
            continue;
        const sc_overflows before = sc_sim_overflows(c->sim);
        own->bound_s = fit_and_bound_s(c, member, bar_s, &own->blocks);
        own->shortage = sc_shortage_since(c->sim, before);
        bar_s = all ? bar_s : sc_smaller(bar_s, own->bound_s);
    }
}

/* The likeliest first, since each replay leaves a path that may rule others out. `*best` is that
 * one, and then the fastest. */
static double simulate(const contest *c, int *best)
{
    const double enough_s = sc_cut_enough_s(c->request);
    const bool is_dear = sc_sim_step_effort(c->sim) > SC_DEAR_STEP;
    double best_s = INFINITY;
    for (int next = *best; next >= 0; next = likeliest(c, SC_MIN(enough_s, best_s * SC_TIE))) {
        const int *cut = c->family->members[next].cut;
        const double tie_s = wins_ties(c, next, *best) ? best_s * SC_TIE : best_s / SC_TIE,
                     bar_s = SC_MIN(enough_s, tie_s);
        c->standings[next].bound_s = INFINITY;
        sc_sim_set_recomputed_blocks(c->sim, c->standings[next].blocks);
        if (best_s < INFINITY && sc_sim_cut_lower_bound_s(c->sim, cut, bar_s) > bar_s)
            continue;
        const double step_s = sc_sim_step_s(c->sim, cut);
        if (is_dear)
            return step_s;
        sc_sim_remember_path(c->sim);
        if (step_s <= tie_s) {
            best_s = step_s;
            *best = next;
        }
    }
    return best_s;
}

/* That of the members that might have been within the bar with more memory. */
static sc_shortage find_shortage(const contest *c, double bar_s)
{
    sc_shortage shortage = {0};
    sc_sim_set_recomputed_blocks(c->sim, c->fewest);
    for (int i = 0; i < c->family->count; i++) {
        const sc_shortage own = c->standings[i].shortage;
        if ((own.any > shortage.any || own.head > shortage.head) &&
            (bar_s == INFINITY || c->request->ignores_shortage ||
             bound_of(c, &c->family->members[i], bar_s) <= bar_s))
            shortage = sc_shortage_either(shortage, own);
    }
    return shortage;
}

sc_cut_result sc_cut_from_family(const sc_cut_request *r, bool simulates, int *cut)
{
    const sc_layout *layout = sc_sim_layout(r->sim);
    contest c = {.request = r,
                 .sim = r->sim,
                 .pp = layout->mesh.pp,
                 .defers_weights = sc_schedule_traits_of(layout->schedule).defers_weights,
                 .is_open = sc_cut_count_is_open(layout->recompute)};
    c.fewest = c.is_open ? SC_MAX(r->fewest_blocks, 1) : layout->recompute.blocks;
    sc_sim_set_recomputed_blocks(r->sim, c.fewest);
    const double even_s = sc_sim_even_step_s(r->sim);
    if (even_s > sc_cut_enough_s(r))
        return sc_cut_result_of(r, INFINITY, (sc_shortage){0});
    c.family = sc_family_of(r->families, r->sim);
    c.standings = sc_alloc(c.family->count, sizeof *c.standings);
    screen(&c, simulates);
    int best = likeliest(&c, INFINITY);
    const double step_s = best < 0    ? INFINITY
                          : simulates ? simulate(&c, &best)
                                      : c.standings[best].bound_s;
    sc_cut_result result =
        sc_cut_result_of(r, step_s, find_shortage(&c, SC_MIN(step_s, sc_cut_enough_s(r))));
    result.lower_bound_s = SC_MIN(step_s, even_s);
    if (best >= 0) {
        sc_cut_copy(r->sim, cut, c.family->members[best].cut);
        sc_sim_set_recomputed_blocks(r->sim, c.standings[best].blocks);
    }
    free(c.standings);
    return result;
}
