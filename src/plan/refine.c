#include "plan/refine.h"

#include "base/arith.h"
#include "plan/relaxed.h"

#include <math.h>
#include <string.h>

bool sc_candidate_make_legal(sc_queue *q, sc_candidate *c)
{
    const sc_rule *broken = sc_common_rule_broken(&q->searcher->space.facts, &c->layout);
    if (!broken &&
        (c->variant = sc_searcher_take_variant(q->searcher, &c->layout, 0, &broken)) >= 0) {
        q->searcher->ranking.candidates++;
        return true;
    }
    sc_searcher_reject(q->searcher, broken->name, broken->reason);
    return false;
}

static void set_outline(sc_queue *q, const sc_candidate *c, const sc_outline *outline)
{
    const sc_layout *l = &c->layout;
    sc_layout *set = &q->outlined.layout;
    if (memcmp(&set->mesh, &l->mesh, sizeof l->mesh) != 0 || set->zero != l->zero ||
        memcmp(&set->placement, &l->placement, sizeof l->placement) != 0 ||
        q->outlined.down_to != c->down_to || q->counted != outline->counted) {
        q->counted = outline->counted;
        q->outlined = *c;
        set->schedule = SC_1F1B; /* which holds the fewest weights */
        sc_sim_set_outline(q->searcher->sim, set, c->down_to, outline);
    }
}

/* 0 if there is no such outline. */
static sc_outline_bound bound_by_outline(sc_queue *q, const sc_candidate *c,
                                         sc_outline_grade *grade)
{
    sc_searcher *s = q->searcher;
    const sc_outline *outlines = s->exhaustive ? NULL : sc_searcher_outlines(s, &c->layout, grade);
    if (!outlines)
        return (sc_outline_bound){0};
    set_outline(q, c, outlines);
    s->ranking.outlines++;
    sc_layout layout = c->layout;
    const sc_schedule_traits traits = sc_schedule_traits_of(layout.schedule);
    /* Such schedules take one count of chunks, and the first of them holds least. */
    if (!layout.chunks && (traits.defers_weights || traits.reruns_stages))
        layout.chunks = 1 + traits.has_chunks;
    const sc_outlined what = {.layout = &layout,
                              .outlines = outlines,
                              .has_even_chunks = sc_searcher_evens_chunks(s, &layout),
                              .minds_binding = c->savings & SC_OFFER_RECOMPUTATIONS,
                              .is_rough = *grade != SC_OUTLINE_EXACT,
                              .schedules = s->space.alike[layout.schedule]};
    return sc_sim_outline_bound(s->sim, &what, sc_queue_bar_s(q, c->layout.mesh));
}

bool sc_refine_outline(sc_queue *q, sc_candidate *c)
{
    sc_outline_grade grade = c->next == SC_TO_SKETCH ? SC_OUTLINE_AT_HAND : SC_OUTLINE_EXACT;
    const sc_outline_bound bound = bound_by_outline(q, c, &grade);
    c->next = grade != SC_OUTLINE_EXACT                                     ? SC_TO_OUTLINE
              : c->layout.chunks                                            ? SC_TO_RELAX
              : c->down_to && (c->layout.zero > 1 || sc_queue_tries_all(q)) ? SC_TO_SIZE
                                                                            : SC_TO_SHAPE;
    if (bound.step_s == INFINITY)
        sc_searcher_reject_memory(q->searcher);
    c->fewest_blocks = c->layout.chunks ? bound.fewest_blocks : 0;
    const bool binds = bound.memory_binds && bound.step_s > c->bound_s;
    c->bound_s = sc_larger(c->bound_s, bound.step_s);
    return binds;
}

/* Its first step prices nothing that others do not share, so it is taken at once. */
static void push_sketched(sc_queue *q, sc_candidate c)
{
    c.next = SC_TO_SKETCH;
    sc_refine_outline(q, &c);
    sc_queue_push(q, &c);
}

/* `c` has the bound from before memory held it back. */
static void offer_recomputations(sc_queue *q, sc_candidate c)
{
    const sc_space *space = &q->searcher->space;
    c.savings &= ~(unsigned)SC_OFFER_RECOMPUTATIONS;
    c.savings |= SC_OFFER_VARIANTS | SC_OFFER_CHUNKED_LOSS;
    for (int i = 1; i < space->n_recomputations; i++) {
        sc_layout_recompute_as(&c.layout, space->recomputations[i]);
        if (c.layout.chunks == 0 || sc_candidate_make_legal(q, &c))
            push_sketched(q, c);
    }
}

static void offer_variant(sc_queue *q, sc_candidate c)
{
    const sc_rule *unused = NULL;
    c.variant = sc_searcher_take_variant(q->searcher, &c.layout, c.variant + 1, &unused);
    c.savings = SC_OFFER_VARIANTS | SC_OFFER_CHUNKED_LOSS;
    c.next = SC_TO_BOUND;
    if (c.variant >= 0) {
        q->searcher->ranking.candidates++;
        sc_queue_push(q, &c);
    }
}

static void offer_chunked_loss(sc_queue *q, sc_candidate c)
{
    c.savings = 0;
    c.next = SC_TO_BOUND;
    if (sc_searcher_chunk_loss(q->searcher, &c.layout)) {
        q->searcher->ranking.candidates++;
        sc_queue_push(q, &c);
    }
}

/* Each saving once, and in one order, so that no layout is reached twice. */
void sc_refine_offer_savings(sc_queue *q, sc_candidate *c, double bound_s, unsigned wanted)
{
    sc_candidate before = *c;
    before.bound_s = bound_s;
    before.was_simulated = false;
    wanted &= c->savings;
    c->savings &= ~wanted;
    if (wanted & SC_OFFER_RECOMPUTATIONS)
        offer_recomputations(q, before);
    if (wanted & SC_OFFER_VARIANTS)
        offer_variant(q, before);
    if (wanted & SC_OFFER_CHUNKED_LOSS)
        offer_chunked_loss(q, before);
}

void sc_refine_by_outline(sc_queue *q, sc_candidate *c)
{
    const double before_s = c->bound_s;
    if (sc_refine_outline(q, c) || sc_queue_tries_all(q))
        sc_refine_offer_savings(q, c, before_s, SC_OFFER_RECOMPUTATIONS);
}

/* One bound serves all variants and both losses, so that most are never offered. */
void sc_refine_relaxed(sc_queue *q, sc_candidate *c)
{
    sc_searcher *s = q->searcher;
    sc_layout lean = c->layout;
    sc_cut_request request;
    const bool proves = c->next == SC_TO_PROVE;
    c->next = c->down_to ? SC_TO_SIZE : SC_TO_BOUND;
    if (s->exhaustive || sc_layout_uncovered(s->query->problem, &c->layout) ||
        !sc_searcher_request(s, &c->layout, sc_searcher_mesh_bar_s(s, lean.mesh), &request))
        return;
    sc_relaxed relaxed = {.down_to = c->down_to};
    const bool has_others = sc_searcher_chunk_loss(s, &lean) || c->down_to ||
                            c->variant + 1 < sc_searcher_facts(s, &lean)->n_variants;
    if (!has_others || !sc_relaxed_costs(s, &lean, c->variant, &relaxed))
        return;
    q->outlined.layout.mesh.pp = 0;
    request.fewest_blocks = c->fewest_blocks;
    request.ignores_shortage = !(c->savings & SC_OFFER_RECOMPUTATIONS);
    const sc_cut_result result =
        (proves ? sc_cut_close_bound : sc_cut_bound)(&request, &lean, &relaxed, s->cut);
    if (!proves && sc_cut_bound_is_loose(s->sim))
        c->next = SC_TO_PROVE;
    s->ranking.cuts++;
    q->cuts++;
    s->ranking.simulated += !proves;
    c->was_simulated = true;
    if (result.outcome == SC_CUT_TOO_LARGE)
        sc_searcher_reject_memory(s);
    if (result.shortage.any)
        sc_refine_offer_savings(q, c, c->bound_s, SC_OFFER_RECOMPUTATIONS);
    c->bound_s = result.outcome == SC_CUT_FOUND ? sc_larger(c->bound_s, result.step_s) : INFINITY;
}

void sc_refine_by_cutter(sc_queue *q, sc_candidate *c)
{
    sc_searcher *s = q->searcher;
    const bool simulates = c->next >= SC_TO_CUT;
    const double before_s = c->bound_s;
    sc_cut_result result = {0};
    const bool is_quickest = sc_searcher_is_quickest(s, &c->layout, c->variant);
    unsigned wanted =
        (is_quickest ? 0 : SC_OFFER_VARIANTS) | (s->query->variants ? SC_OFFER_CHUNKED_LOSS : 0);
    sc_cut_request request;
    sc_plan plan = {.layout = c->layout, .cut = s->cut};
    c->bound_s = INFINITY;
    q->outlined.layout.mesh.pp = 0;
    if (sc_searcher_request(s, &c->layout, sc_searcher_mesh_bar_s(s, c->layout.mesh), &request)) {
        request.fewest_blocks = c->fewest_blocks;
        /* A list of variants would have the layout twice. */
        request.is_brief = c->next == SC_TO_CUT && !s->query->variants;
        result = simulates ? sc_cut_fastest(&request, &plan.layout, plan.cut)
                           : sc_cut_bound(&request, &plan.layout, NULL, plan.cut);
        s->ranking.cuts++;
        q->cuts++;
        s->ranking.replayed += result.simulated;
        s->ranking.simulated += !c->was_simulated;
        c->was_simulated = true;
        if (simulates && result.outcome == SC_CUT_FOUND)
            s->ranking.worst_bound = sc_larger(s->ranking.worst_bound, before_s / result.step_s);
        plan.step_s = result.step_s;
        plan.lower_bound_s = result.lower_bound_s;
        if (result.outcome == SC_CUT_TOO_LARGE)
            sc_searcher_reject_memory(s);
        else if (result.outcome == SC_CUT_FOUND && simulates)
            sc_searcher_offer(s, &plan, c->variant);
        else if (result.outcome == SC_CUT_FOUND)
            c->bound_s = sc_larger(before_s, result.step_s);
        wanted |= (result.shortage.any ? SC_OFFER_RECOMPUTATIONS | SC_OFFER_VARIANTS : 0) |
                  (result.shortage.head ? SC_OFFER_CHUNKED_LOSS : 0);
    }
    const bool is_unfinished = result.gave_up && request.is_brief;
    c->next = SC_TO_CUT;
    sc_refine_offer_savings(q, c, before_s, wanted);
    if (is_unfinished) {
        sc_candidate again = *c;
        again.bound_s = sc_larger(before_s, result.lower_bound_s);
        sc_queue_push_unfinished(q, again, result.step_s);
    }
}
