/* The most balanced cut is often not the fastest, so the simulator has the last word: on every cut
 * of a small model, and otherwise on those that moving one cutpoint at a time leads to. */
#include "plan/cut.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/balance.h"
#include "sim/margins.h"

#include <math.h>
#include <string.h>

enum {
    FEW_CUTS = 2000, /* so many are all tried */
    FEW_CUTPOINTS = 24,
    CLIMB_EFFORT = 400000, /* instructions replayed for one layout; about a millisecond */
    CLIMB_MOVES = 600,
};

/* What climbing may be hoped to gain. A first cut that is slower by more is left as it is. */
#define HOPE_PLAIN 1.15
#define HOPE_INTERLEAVED 1.02
#define HOPE_IRREGULAR 1.3

typedef struct {
    const sc_cut_request *request;
    sc_sim *sim;
    int n_stages;
    bool interleaved;
    int *best, *trial;
    sc_cut_result result;
} cutter;

static void copy_cut(const cutter *c, int *to, const int *from)
{
    memcpy(to, from, (size_t)(c->n_stages + 1) * sizeof *to);
}

/* Few trials are faster, so memory is checked last. */
static bool improves(cutter *c)
{
    const double step_s = sc_sim_step_s(c->sim, c->trial);
    c->result.simulated = true;
    if (step_s * SC_TIE >= c->result.step_s || !sc_sim_fits(c->sim, c->trial))
        return false;
    c->result.step_s = step_s;
    copy_cut(c, c->best, c->trial);
    return true;
}

static double bar_s(const cutter *c)
{
    return fmin(c->result.step_s / SC_TIE, c->request->to_beat_s * SC_TIE);
}

/* No longer stage is any better. A chunk shares its rank, so only the whole cut can be judged. */
static bool is_hopeless(const cutter *c, int stage, int first, int end)
{
    return !c->interleaved && (sc_sim_stage_lower_bound_s(c->sim, stage, first, end) > bar_s(c) ||
                               !sc_sim_stage_fits(c->sim, stage, first, end));
}

static void try_every_cut(cutter *c)
{
    const int n = c->request->n_cutpoints;
    int *trial = c->trial, stage = 0;
    trial[0] = trial[1] = 0;
    while (stage >= 0) {
        const int first = trial[stage], latest = n - (c->n_stages - 1 - stage);
        const int end = trial[stage + 1] =
            stage == c->n_stages - 1 && trial[stage + 1] < n ? n : trial[stage + 1] + 1;
        if (end > latest || is_hopeless(c, stage, first, end))
            stage--;
        else if (stage < c->n_stages - 1)
            trial[++stage + 1] = end;
        else if (!c->interleaved || (sc_sim_cut_lower_bound_s(c->sim, c->trial) <= bar_s(c) &&
                                     sc_sim_fits(c->sim, c->trial)))
            improves(c);
    }
    c->result.lower_bound_s = c->result.step_s;
}

static bool has_few_cuts(int n_cutpoints, int n_stages)
{
    double count = 1;
    for (int i = 1; i < SC_MIN(n_stages, n_cutpoints - n_stages + 1); i++)
        count = count * (n_cutpoints - i) / i;
    return n_stages == 1 || (n_cutpoints <= FEW_CUTPOINTS && count <= FEW_CUTS);
}

/* Stage `from` gives up a cutpoint and `to` gains one. False if that would empty a stage. */
static bool shift(cutter *c, int from, int to)
{
    if (to < 0 || to >= c->n_stages || c->best[from + 1] - c->best[from] == 1)
        return false;
    copy_cut(c, c->trial, c->best);
    for (int bound = SC_MIN(from, to) + 1; bound <= SC_MAX(from, to); bound++)
        c->trial[bound] += from < to ? -1 : 1;
    return true;
}

static void climb(cutter *c)
{
    const int64_t stop = sc_sim_effort(c->sim) + CLIMB_EFFORT;
    int moves = 0;
    for (int reach = 1; reach < c->n_stages; reach++)
        for (int i = 0; i < 2 * c->n_stages; i++) {
            if (c->result.step_s <= c->result.lower_bound_s * SC_TIE ||
                sc_sim_effort(c->sim) > stop || moves > CLIMB_MOVES)
                return;
            if (!shift(c, i / 2, i / 2 + (i % 2 ? reach : -reach)))
                continue;
            moves++;
            if (sc_sim_cut_lower_bound_s(c->sim, c->trial) * SC_TIE < c->result.step_s &&
                improves(c)) {
                reach = 1;
                i = -1;
            }
        }
}

static void cut_plain(cutter *c)
{
    const sc_cut_request *r = c->request;
    const bool few = has_few_cuts(r->n_cutpoints, c->n_stages);
    const double enough_s = r->simulate_all ? INFINITY : r->to_beat_s * SC_TIE;
    const double lower_bound_s = sc_balance_stages(
        c->sim, r->n_cutpoints, c->n_stages, sc_sim_stage_lower_bound_s, true, enough_s, c->trial);
    c->result.lower_bound_s = lower_bound_s;
    if (lower_bound_s <= enough_s && lower_bound_s < INFINITY)
        improves(c);
    if (few) {
        try_every_cut(c);
    } else if (lower_bound_s <= r->to_beat_s * SC_TIE &&
               c->result.step_s < r->to_beat_s * HOPE_PLAIN) {
        climb(c);
    }
    if (lower_bound_s == INFINITY && c->result.step_s == INFINITY)
        c->result.outcome = SC_CUT_TOO_LARGE;
}

/* The trial is the first cut. */
static void cut_from_trial(cutter *c, bool may_move)
{
    const sc_cut_request *r = c->request;
    const double hope = !may_move                     ? SC_TIE
                        : sc_sim_is_irregular(c->sim) ? HOPE_IRREGULAR
                                                      : HOPE_INTERLEAVED;
    if (!r->simulate_all && sc_sim_cut_lower_bound_s(c->sim, c->trial) > r->to_beat_s * hope)
        return;
    const bool fits = sc_sim_fits(c->sim, c->trial);
    if (fits)
        improves(c);
    const bool hopeful = !fits || c->result.step_s < r->to_beat_s * hope;
    if (!may_move)
        c->result.lower_bound_s = c->result.step_s;
    else if (hopeful && has_few_cuts(r->n_cutpoints, c->n_stages))
        try_every_cut(c);
    else if (hopeful && fits)
        climb(c);
    if (c->result.step_s == INFINITY)
        c->result.outcome = SC_CUT_TOO_LARGE;
}

static void first_cut(const sc_cut_request *r, const sc_layout *layout, sc_stage_score *score,
                      int *cut)
{
    if (r->given)
        memcpy(cut, r->given, (size_t)(sc_layout_stages(layout) + 1) * sizeof *cut);
    else if (layout->chunks > 1)
        sc_balance_chunks(r->sim, r->n_cutpoints, sc_layout_pipeline(layout), cut);
    else
        sc_balance_stages(r->sim, r->n_cutpoints, layout->mesh.pp, score, false, INFINITY, cut);
}

/* Irregular layers leave many cuts that no single move improves, so there is a second start. */
static void start_again(cutter *c, const sc_layout *layout)
{
    cutter other = *c;
    other.best = sc_alloc(c->n_stages + 1, sizeof *other.best);
    other.result.step_s = INFINITY;
    first_cut(c->request, layout, NULL, other.trial);
    sc_balance_follow_work(c->sim, c->request->n_cutpoints, c->n_stages, other.trial);
    cut_from_trial(&other, true);
    c->result.simulated = other.result.simulated;
    if (other.result.step_s * SC_TIE < c->result.step_s) {
        c->result = other.result;
        copy_cut(c, c->best, other.best);
    }
    free(other.best);
}

static bool fits_with(const sc_cut_request *r, sc_layout *layout, int blocks, const int *cut)
{
    layout->recompute.blocks = blocks;
    sc_sim_set_layout(r->sim, layout);
    return sc_sim_fits(r->sim, cut);
}

/* The fewest recomputed blocks with which the balanced cut fits. None at all, and all of them, are
 * other layouts. */
static sc_cut_outcome count_blocks(const sc_cut_request *r, sc_layout *layout, int *cut)
{
    sc_layout plain = *layout;
    plain.recompute.kind = SC_RECOMPUTE_NONE;
    sc_sim_set_layout(r->sim, &plain);
    const double enough_s = r->simulate_all ? INFINITY : r->to_beat_s * HOPE_INTERLEAVED;
    if (r->given || layout->chunks > 1)
        first_cut(r, layout, NULL, cut);
    else if (sc_balance_stages(r->sim, r->n_cutpoints, layout->mesh.pp, sc_sim_stage_lower_bound_s,
                               false, enough_s, cut) > enough_s)
        return SC_CUT_TOO_SLOW;
    if (sc_sim_cut_lower_bound_s(r->sim, cut) > enough_s || sc_sim_fits(r->sim, cut))
        return SC_CUT_TOO_SLOW;
    int too_few = 0, enough = 0;
    for (int s = 0; s < sc_layout_stages(layout); s++)
        enough = SC_MAX(enough, cut[s + 1] - cut[s] - 1);
    if (enough == 0 || !fits_with(r, layout, enough, cut))
        return SC_CUT_TOO_LARGE;
    while (enough - too_few > 1) {
        const int middle = (too_few + enough) / 2;
        *(fits_with(r, layout, middle, cut) ? &enough : &too_few) = middle;
    }
    layout->recompute.blocks = enough;
    return SC_CUT_FOUND;
}

sc_cut_result sc_cut_fastest(const sc_cut_request *request, sc_layout *layout, int *cut)
{
    if (layout->recompute.kind == SC_RECOMPUTE_BLOCK && layout->recompute.blocks == 0) {
        const sc_cut_outcome outcome = count_blocks(request, layout, cut);
        if (outcome != SC_CUT_FOUND)
            return (sc_cut_result){.outcome = outcome};
    }
    sc_sim_set_layout(request->sim, layout);
    cutter c = {.request = request,
                .sim = request->sim,
                .n_stages = sc_layout_stages(layout),
                .interleaved = layout->chunks > 1,
                .best = cut,
                .result = {.outcome = SC_CUT_TOO_SLOW, .step_s = INFINITY}};
    c.trial = sc_alloc(c.n_stages + 1, sizeof *c.trial);
    if (request->given || layout->chunks > 1) {
        c.result.lower_bound_s =
            layout->microbatches * sc_sim_work_s(c.sim, 0, request->n_cutpoints) / layout->mesh.pp;
        first_cut(request, layout, NULL, c.trial);
        cut_from_trial(&c, !request->given);
        if (!request->given && sc_sim_is_irregular(c.sim) &&
            c.result.lower_bound_s < c.result.step_s)
            start_again(&c, layout);
    } else {
        cut_plain(&c);
    }
    free(c.trial);
    if (c.result.step_s < INFINITY && c.result.step_s <= request->to_beat_s * SC_TIE)
        c.result.outcome = SC_CUT_FOUND;
    c.result.lower_bound_s = fmin(c.result.lower_bound_s, c.result.step_s);
    return c.result;
}

double sc_cut_smallest(const sc_cut_request *request, sc_layout *layout, int *cut)
{
    if (layout->recompute.kind == SC_RECOMPUTE_BLOCK && layout->recompute.blocks == 0)
        layout->recompute.kind = SC_RECOMPUTE_FULL;
    sc_sim_set_layout(request->sim, layout);
    first_cut(request, layout, sc_sim_stage_bytes, cut);
    return sc_sim_peak_bytes(request->sim, cut);
}
