/* The most balanced cut is often not the fastest, so the simulator has the last word. With one
 * chunk, and with several where the cuts are few, exact.c finds the fastest of all. Otherwise it is
 * the fastest of a fixed family.
 *
 * A layout's cut never depends on the time to beat, or a narrower search could find what a wider
 * one passed over. That time only ends the work where a bound shows that it is in vain. */
#include "plan/cut.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/balance.h"
#include "plan/exact.h"
#include "sim/paths.h"

#include <assert.h>
#include <math.h>

enum { FEW_CUTS = 7000, FEW_CUTPOINTS = 24 }; /* so all cuts of up to 16 cutpoints are tried */

static sc_cut_result cut_as_given(const sc_cut_request *r, bool simulates, int *cut)
{
    const sc_layout *layout = sc_sim_layout(r->sim);
    const sc_overflows before = sc_sim_overflows(r->sim);
    sc_cut_copy(r->sim, cut, r->given);
    double step_s =
        layout->chunks > 1 ? sc_sim_cut_lower_bound_s(r->sim, cut, sc_cut_enough_s(r)) : 0;
    for (int s = 0; layout->chunks == 1 && s < layout->mesh.pp; s++)
        step_s = sc_larger(step_s, sc_sim_stage_lower_bound_s(r->sim, s, cut[s], cut[s + 1]));
    if (step_s <= sc_cut_enough_s(r))
        step_s = !sc_sim_fits(r->sim, cut) ? INFINITY
                 : simulates               ? sc_sim_step_s(r->sim, cut)
                                           : step_s;
    return sc_cut_result_of(r, step_s, sc_shortage_since(r->sim, before));
}

static sc_exact_result exact_cut(const sc_cut_request *r, sc_exact_goal goal, int *cut)
{
    const sc_exact_result result = sc_exact_cut(r->sim, goal, cut);
    if (r->effort)
        *r->effort += result.effort;
    return result;
}

/* Few cuts come near a tight bar, so this is far quicker than finding the fastest. `cut` was just
 * simulated, and is so again unless all are too slow. */
static bool are_all_too_slow(const sc_cut_request *r, const int *cut)
{
    const double below_s = sc_cut_enough_s(r) * SC_TIE;
    int *other = sc_copy(cut, sc_layout_stages(sc_sim_layout(r->sim)) + 1, sizeof *cut);
    const sc_exact_result found =
        exact_cut(r, (sc_exact_goal){below_s, INFINITY, true, true}, other);
    free(other);
    if (found.least_s == below_s)
        return true;
    sc_sim_step_s(r->sim, cut);
    return false;
}

static sc_cut_result cut_plain(const sc_cut_request *r, bool simulates, int *cut)
{
    sc_stage_score *const score = sc_sim_stage_lower_bound_s;
    const double cap_s = sc_cut_enough_s(r);
    if (cap_s < INFINITY && !sc_balance_within(r->sim, score, false, cap_s, cut))
        return sc_cut_result_of(r, INFINITY, (sc_shortage){0});
    sc_overflows before = sc_sim_overflows(r->sim);
    const double bound_s = sc_balance_stages(r->sim, score, true, cap_s, cut);
    sc_shortage shortage = sc_shortage_since(r->sim, before);
    if (bound_s > cap_s || bound_s == INFINITY)
        return sc_cut_result_of(r, INFINITY, shortage);
    if (!simulates) {
        const bool binds =
            shortage.any && sc_balance_within(r->sim, score, false, bound_s / SC_TIE, cut);
        return sc_cut_result_of(r, bound_s, binds ? shortage : (sc_shortage){0});
    }
    /* The balancer's own way to the cut depends on the cap. */
    const bool has_cut = sc_balance_within(r->sim, score, true, bound_s * SC_TIE, cut);
    assert(has_cut);
    const bool is_final = !sc_exact_can_improve(r->sim);
    if (is_final && sc_sim_cut_lower_bound_s(r->sim, cut, cap_s) > cap_s)
        return sc_cut_result_of(r, cap_s * SC_TIE, shortage);
    const double first_s = sc_sim_step_s(r->sim, cut);
    if (is_final)
        sc_sim_remember_path(r->sim);
    before = sc_sim_overflows(r->sim);
    if (first_s > cap_s * SC_TIE && !is_final && are_all_too_slow(r, cut))
        return sc_cut_result_of(r, first_s, sc_shortage_since(r->sim, before));
    const sc_exact_result best =
        exact_cut(r, (sc_exact_goal){first_s, cap_s, false, r->is_brief}, cut);
    sc_cut_result result = sc_cut_result_of(r, best.step_s, sc_shortage_since(r->sim, before));
    result.lower_bound_s = sc_larger(best.least_s, bound_s);
    result.gave_up = best.gave_up;
    return result;
}

/* Of equally fast cuts, which is found depends on the time to beat. So a find is made again. */
static sc_cut_result cut_few(const sc_cut_request *r, bool simulates, int *cut)
{
    if (!simulates)
        return sc_cut_result_of(r, 0, (sc_shortage){0});
    const sc_overflows before = sc_sim_overflows(r->sim);
    const sc_exact_goal goal = {sc_cut_enough_s(r) * SC_TIE, INFINITY, false, false};
    double step_s = exact_cut(r, goal, cut).step_s;
    const sc_shortage shortage = sc_shortage_since(r->sim, before);
    if (step_s < INFINITY && r->to_beat_s < INFINITY)
        step_s = exact_cut(r, (sc_exact_goal){INFINITY, INFINITY, false, false}, cut).step_s;
    return sc_cut_result_of(r, step_s, shortage);
}

static bool has_few_cuts(int n_cutpoints, int n_stages)
{
    double count = 1;
    for (int i = 1; i < SC_MIN(n_stages, n_cutpoints - n_stages + 1) && count <= FEW_CUTS; i++)
        count = count * (n_cutpoints - i) / i;
    return n_cutpoints <= FEW_CUTPOINTS && count <= FEW_CUTS;
}

static bool takes_family(const sc_cut_request *r)
{
    const sc_layout *layout = sc_sim_layout(r->sim);
    return !r->given && layout->chunks > 1 &&
           !has_few_cuts(sc_sim_cutpoints(r->sim), sc_layout_stages(layout));
}

static sc_cut_result cut_layout(const sc_cut_request *r, bool simulates, int *cut)
{
    sc_cutter *const way = takes_family(r)                      ? sc_cut_from_family
                           : r->given                           ? cut_as_given
                           : sc_sim_layout(r->sim)->chunks == 1 ? cut_plain
                                                                : cut_few;
    const int64_t effort = sc_sim_effort(r->sim);
    sc_cut_result result = way(r, simulates, cut);
    result.simulated = sc_sim_effort(r->sim) > effort;
    return result;
}

/* block:K with K left open. More blocks are never faster under one cut, so counts are tried from
 * the fewest that can fit, until a higher one would mend no shortage. */
typedef struct {
    sc_cut_request request;
    sc_cut_result best;
    int blocks; /* of the best */
    int fewest, most;
} counter;

static counter counter_of(const sc_cut_request *r, int *cut)
{
    const sc_layout *layout = sc_sim_layout(r->sim);
    const int most = sc_sim_cutpoints(r->sim) - sc_layout_stages(layout) + 1;
    const sc_overflows before = sc_sim_overflows(r->sim);
    const int fewest = SC_MIN(SC_MAX(r->fewest_blocks, 1), most);
    int too_few = fewest - 1, enough = r->given || layout->chunks == 1 ? most : fewest;
    while (enough - too_few > 1) {
        const int middle = SC_MIN((too_few + enough) / 2, 2 * too_few + 2 - fewest);
        sc_sim_set_recomputed_blocks(r->sim, middle);
        const bool fit = r->given ? sc_sim_fits(r->sim, r->given) : sc_balance_can_fit(r->sim, cut);
        *(fit ? &enough : &too_few) = middle;
    }
    const sc_shortage shortage =
        enough > fewest ? sc_shortage_since(r->sim, before) : (sc_shortage){0};
    return (counter){*r, sc_cut_result_of(r, INFINITY, shortage), enough, enough, most};
}

/* Gives whether a higher count may be faster. */
static bool try_count(counter *c, int blocks, bool simulates, int *trial, int *cut)
{
    sc_sim_set_recomputed_blocks(c->request.sim, blocks);
    sc_cut_result result = cut_layout(&c->request, simulates, trial);
    const bool goes_on = result.shortage.curable;
    const double least_s = sc_smaller(result.lower_bound_s, c->best.lower_bound_s);
    result.simulated |= c->best.simulated;
    result.gave_up |= c->best.gave_up;
    result.shortage = sc_shortage_either(result.shortage, c->best.shortage);
    if (result.outcome == SC_CUT_FOUND &&
        (result.step_s * SC_TIE < c->best.step_s || blocks < c->blocks)) {
        c->best = result;
        c->blocks = blocks;
        c->request.to_beat_s = SC_MIN(c->request.to_beat_s, result.step_s);
        if (simulates)
            sc_cut_copy(c->request.sim, cut, trial);
    }
    if (c->best.outcome != SC_CUT_FOUND)
        c->best = sc_cut_result_of(&c->request, INFINITY, result.shortage);
    c->best.simulated = result.simulated;
    c->best.gave_up = result.gave_up;
    c->best.shortage = result.shortage;
    c->best.lower_bound_s = least_s;
    return goes_on;
}

static counter bound_counts(counter c, int *trial)
{
    for (int blocks = c.fewest; blocks <= c.most && try_count(&c, blocks, false, trial, NULL);
         blocks++)
        continue;
    return c;
}

/* The count with the lowest bound goes first, so that most others need no replay. */
static sc_cut_result cut_with_best_count(const sc_cut_request *r, int *cut)
{
    int *trial = sc_alloc(sc_layout_stages(sc_sim_layout(r->sim)) + 1, sizeof *trial);
    counter c = counter_of(r, trial);
    const int likeliest = bound_counts(c, trial).blocks;
    const bool goes_on = try_count(&c, likeliest, true, trial, cut);
    for (int blocks = c.fewest; blocks <= c.most; blocks++)
        if (!(blocks == likeliest ? goes_on : try_count(&c, blocks, true, trial, cut)) &&
            blocks >= likeliest)
            break;
    free(trial);
    sc_sim_set_recomputed_blocks(r->sim, c.blocks);
    return c.best;
}

static bool needs_counter(const sc_cut_request *r)
{
    return sc_cut_count_is_open(sc_sim_layout(r->sim)->recompute) && !takes_family(r);
}

static sc_cut_result cut_best(const sc_cut_request *request, sc_layout *layout, int *cut)
{
    const sc_cut_result result =
        needs_counter(request) ? cut_with_best_count(request, cut) : cut_layout(request, true, cut);
    layout->recompute = sc_sim_layout(request->sim)->recompute;
    return result;
}

sc_cut_result sc_cut_fastest(const sc_cut_request *request, sc_layout *layout, int *cut)
{
    sc_sim_set_layout(request->sim, layout);
    return cut_best(request, layout, cut);
}

bool sc_cut_evens_chunks(const sc_sim *sim, int n_stages)
{
    return !sc_sim_is_irregular(sim) && (n_stages ? !has_few_cuts(sc_sim_cutpoints(sim), n_stages)
                                                  : sc_sim_cutpoints(sim) > FEW_CUTPOINTS);
}

sc_cut_result sc_cut_bound(const sc_cut_request *request, const sc_layout *layout,
                           const sc_relaxed *relaxed, int *cut)
{
    sc_sim_relax_layout(request->sim, layout, relaxed);
    return needs_counter(request) ? bound_counts(counter_of(request, cut), cut).best
                                  : cut_layout(request, false, cut);
}

/* A stage's bound takes the stages before it to be of the quickest kind, and knows nothing of the
 * bursts in Varuna's order. */
bool sc_cut_bound_is_loose(const sc_sim *sim)
{
    const sc_layout *layout = sc_sim_layout(sim);
    return layout->chunks == 1 && sc_exact_can_improve(sim) &&
           (sc_placement_spans(&layout->placement) > 1 ||
            sc_schedule_traits_of(layout->schedule).reruns_stages);
}

sc_cut_result sc_cut_close_bound(const sc_cut_request *request, const sc_layout *layout,
                                 const sc_relaxed *relaxed, int *cut)
{
    sc_layout own = *layout;
    sc_sim_relax_layout(request->sim, layout, relaxed);
    sc_cut_request brief = *request;
    brief.is_brief = true;
    const sc_cut_result best = cut_best(&brief, &own, cut);
    return sc_cut_result_of(request, best.lower_bound_s, best.shortage);
}

double sc_cut_smallest(const sc_cut_request *request, sc_layout *layout, int *cut)
{
    sc_sim *sim = request->sim;
    if (sc_cut_count_is_open(layout->recompute))
        layout->recompute.kind = SC_RECOMPUTE_FULL;
    sc_sim_set_layout(sim, layout);
    if (request->given) {
        sc_cut_copy(sim, cut, request->given);
    } else if (layout->chunks == 1) {
        sc_balance_stages(sim, sc_sim_stage_bytes, false, INFINITY, cut);
    } else {
        const sc_family *family = sc_family_of(request->families, sim);
        double least = INFINITY;
        for (sc_member *m = family->members; m < family->members + family->count; m++) {
            const double bytes = sc_sim_peak_below(sim, m->cut, least, &m->full_rank);
            if (bytes < least)
                sc_cut_copy(sim, cut, m->cut);
            least = SC_MIN(least, bytes);
        }
    }
    return sc_sim_peak_bytes(sim, cut);
}
