#include "plan/survey.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <math.h>

enum { CUT_EFFORT = 20, PRICING_EFFORT = 200 };

/* Gives it the first variant that keeps the rules, and that variant's place; or -1. */
static int make_legal(sc_searcher *s, sc_layout *layout)
{
    const sc_rule *broken = sc_common_rule_broken(&s->space.facts, layout);
    const int variant = broken ? -1 : sc_searcher_take_variant(s, layout, 0, &broken);
    if (variant < 0)
        sc_searcher_reject(s, broken->name, broken->reason);
    return variant;
}

static bool is_moot(const sc_searcher *s, const sc_layout *layout)
{
    return sc_schedule_traits_of(layout->schedule).reruns_stages &&
           layout->recompute.kind != SC_RECOMPUTE_FULL && !s->query->choices->n_recompute;
}

/* ZeRO, recomputation and the shape seldom decide together, so one legal layout settles a size. */
static bool survey_size(sc_searcher *s, sc_layout l)
{
    const sc_space *space = &s->space;
    sc_cut_request unused;
    for (l.zero = -1; sc_space_next_sharding(space, &l);)
        for (int i = 0; i < space->n_recomputations; i++)
            for (l.chunks = 0; sc_space_next_shape(space, &l);) {
                sc_layout_recompute_as(&l, space->recomputations[i]);
                if (is_moot(s, &l) || make_legal(s, &l) < 0)
                    continue;
                if (sc_searcher_request(s, &l, INFINITY, &unused))
                    return true;
                if (sc_layout_uncovered(s->query->problem, &l))
                    return false;
            }
    return false;
}

static bool is_worth_a_look(const sc_searcher *s, const sc_layout *layout)
{
    return sc_space_keeps_batch(&s->space, layout) || s->query->choices->microbatch.count ||
           layout->microbatch == s->space.values.microbatch.values[0];
}

bool sc_survey_mesh(sc_searcher *s, sc_mesh mesh)
{
    int count;
    sc_placement *placements = sc_space_placements(&s->space, mesh, &count);
    bool is_legal = false;
    for (int i = 0; i < count && !is_legal; i++) {
        sc_layout l = {.mesh = mesh, .loss = s->space.loss, .placement = placements[i]};
        while (!is_legal && sc_space_next_size(&s->space, &l)) {
            is_legal = is_worth_a_look(s, &l) && survey_size(s, l);
            if (sc_space_keeps_batch(&s->space, &l) &&
                sc_searcher_facts(s, &l)->cost->coverage == SC_INDIVISIBLE)
                break; /* So is every other size. */
        }
    }
    free(placements);
    return is_legal;
}

/* sc_sim_peak_bytes counts from the largest memory. */
static double extra_bytes(const sc_searcher *s, double limit_bytes)
{
    const sc_problem *problem = s->query->problem;
    int64_t most = problem->cluster.memory_bytes;
    for (int kind = 0; kind < problem->n_kinds; kind++)
        most = SC_MAX(most, problem->kinds[kind].cluster.memory_bytes);
    return limit_bytes - (double)most;
}

static bool may_be_smaller(sc_searcher *s, const sc_layout *l, bool rough, sc_smallest *best)
{
    sc_outline_grade grade = rough ? SC_OUTLINE_ROUGH : SC_OUTLINE_EXACT;
    const int priced = s->shards[l->placement.spans[0].kind].count;
    const sc_outline *outlines = sc_searcher_outlines(s, l, &grade);
    best->effort += 1 + PRICING_EFFORT * (s->shards[l->placement.spans[0].kind].count - priced);
    if (!outlines || best->limit_bytes == INFINITY)
        return outlines || rough;
    sc_sim_set_outline(s->sim, l, 0, outlines);
    return sc_sim_outline_fits(s->sim,
                               &(sc_outlined){.layout = l,
                                              .outlines = outlines,
                                              .has_even_chunks = sc_searcher_evens_chunks(s, l)},
                               extra_bytes(s, best->limit_bytes));
}

static void shrink_to(sc_searcher *s, sc_layout layout, sc_smallest *best)
{
    sc_cut_request request;
    if (!sc_searcher_request(s, &layout, INFINITY, &request))
        return;
    const double bytes = sc_cut_smallest(&request, &layout, s->cut);
    best->effort += CUT_EFFORT;
    if (bytes < best->limit_bytes) {
        sc_plan_free(&best->plan);
        best->plan = sc_plan_copy(&(sc_plan){.layout = layout, .cut = s->cut});
        best->limit_bytes = bytes;
    }
}

/* Gives whether any is legal. */
static bool shrink_shapes(sc_searcher *s, sc_layout l, sc_smallest *best)
{
    bool any = false;
    for (l.chunks = 0; sc_space_next_shape(&s->space, &l);) {
        sc_layout lean = l;
        const int variant = is_moot(s, &l) ? -1 : make_legal(s, &lean);
        any |= variant >= 0;
        if (variant < 0 || !may_be_smaller(s, &lean, false, best))
            continue;
        sc_searcher_take_leanest(s, &lean, variant);
        sc_searcher_chunk_loss(s, &lean);
        shrink_to(s, lean, best);
        if (lean.loss != l.loss && s->space.facts.framework->hold) { /* It may hold more. */
            lean.loss = l.loss;
            shrink_to(s, lean, best);
        }
    }
    return any;
}

static bool may_any_shape_be_smaller(sc_searcher *s, sc_layout l, sc_smallest *best)
{
    l.recompute.kind = SC_RECOMPUTE_FULL;
    l.chunks = 0;
    l.schedule = SC_1F1B;
    if (may_be_smaller(s, &l, true, best))
        return true;
    l.schedule = SC_VARUNA;
    return sc_ints_has(&s->space.values.schedule, SC_VARUNA) && may_be_smaller(s, &l, true, best);
}

/* Larger microbatches and less recomputation only add to the memory, so each is tried only if the
 * rules or the profile leave nothing else. */
static void shrink_sizes(sc_searcher *s, sc_layout l, sc_smallest *best)
{
    const sc_space *space = &s->space;
    bool is_done = false;
    while (!is_done && sc_space_next_size(space, &l) && l.microbatches > 0) {
        if (!sc_space_keeps_batch(space, &l))
            continue;
        if (!may_any_shape_be_smaller(s, l, best))
            return;
        const sc_coverage coverage = sc_searcher_facts(s, &l)->cost->coverage;
        for (int full = 1; full >= 0 && !is_done && coverage == SC_COVERED; full--)
            for (int i = 0; i < space->n_recomputations; i++) {
                sc_layout own = l;
                sc_layout_recompute_as(&own, space->recomputations[i]);
                if ((own.recompute.kind == SC_RECOMPUTE_FULL) == full)
                    is_done |= shrink_shapes(s, own, best);
            }
        is_done |= coverage == SC_INDIVISIBLE;
    }
}

void sc_survey_shrink(sc_searcher *s, sc_mesh mesh, sc_smallest *best)
{
    int count;
    sc_placement *placements = sc_space_placements(&s->space, mesh, &count);
    for (int i = 0; i < count; i++) {
        sc_layout l = {.mesh = mesh, .zero = -1, .loss = s->space.loss, .placement = placements[i]};
        while (sc_space_next_zero(&s->space, &l) && sc_space_has_groups(&s->space, &l))
            shrink_sizes(s, l, best); /* A smaller shard size holds more. */
    }
    free(placements);
}
