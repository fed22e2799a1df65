#include "plan/searcher.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "sim/margins.h"

#include <math.h>
#include <string.h>

enum { LONG_EFFORT = 500000 }; /* about a second */

void sc_searcher_begin(sc_searcher *s, const sc_query *query)
{
    const int n = query->problem->costs->n_cutpoints;
    *s =
        (sc_searcher){.query = query,
                      .space = sc_space_create(query->problem, query->choices, query->global_batch),
                      .sim = sc_sim_create(query->problem),
                      .cut = sc_alloc(n + 1, sizeof(int)),
                      .given = sc_alloc(n + 1, sizeof(int)),
                      .room = 1,
                      .limit_s = INFINITY,
                      .spread = INFINITY};
    for (int kind = 0; kind < sc_problem_kinds(query->problem); kind++)
        s->shards[kind] = sc_shards_create(&s->space, kind);
}

sc_ranking sc_searcher_end(sc_searcher *s)
{
    for (int kind = 0; kind < sc_problem_kinds(s->query->problem); kind++) {
        sc_shards_free(&s->shards[kind]);
        sc_known_work_free(&s->work[kind]);
    }
    sc_families_clear(&s->families);
    sc_sim_free(s->sim);
    sc_space_free(&s->space);
    free(s->variants);
    free(s->given);
    free(s->cut);
    return s->ranking;
}

bool sc_searcher_gives_up(const sc_searcher *s)
{
    return s->query->most_effort > 0 && sc_ranking_effort(&s->ranking) > s->query->most_effort;
}

/* A team could not pool a list of variants, in which no plan has a rival. */
bool sc_searcher_is_long(const sc_searcher *s)
{
    const int64_t effort = s->query->long_effort ? s->query->long_effort : LONG_EFFORT;
    return !s->query->variants && sc_ranking_effort(&s->ranking) > effort;
}

int64_t sc_searcher_priced_layers(const sc_searcher *s)
{
    int64_t layers = 0;
    for (int kind = 0; kind < sc_problem_kinds(s->query->problem); kind++)
        layers += sc_costs_priced_layers(s->shards[kind].costs);
    return layers;
}

void sc_searcher_forget_shards(sc_searcher *s)
{
    for (int kind = 0; kind < sc_problem_kinds(s->query->problem); kind++) {
        sc_shards_free(&s->shards[kind]);
        s->shards[kind] = sc_shards_create(&s->space, kind);
        sc_costs_forget(s->shards[kind].costs);
    }
    sc_sim_free(s->sim);
    s->sim = sc_sim_create(s->query->problem);
}

double sc_searcher_bar_s(const sc_searcher *s)
{
    const sc_ranking *r = &s->ranking;
    const double last_s = r->n_plans == s->room ? r->plans[r->n_plans - 1].step_s : INFINITY;
    const double near_s = r->n_plans > 0 ? s->spread * r->plans->step_s : INFINITY;
    return sc_smaller(s->limit_s, sc_smaller(last_s, near_s));
}

/* The place of the plan that one of this mesh would replace, or -1. */
static int rival_of(const sc_searcher *s, sc_mesh mesh)
{
    for (int i = 0; i < s->ranking.n_plans && !s->query->variants; i++) {
        const sc_mesh *own = &s->ranking.plans[i].layout.mesh;
        if (own->pp == mesh.pp && own->dp == mesh.dp && own->tp == mesh.tp && own->cp == mesh.cp &&
            own->ep == mesh.ep)
            return i;
    }
    return -1;
}

double sc_searcher_mesh_bar_s(const sc_searcher *s, sc_mesh mesh)
{
    const int rival = rival_of(s, mesh);
    const double bar_s = sc_searcher_bar_s(s);
    return rival < 0 ? bar_s : SC_MIN(s->ranking.plans[rival].step_s, bar_s);
}

/* Fewer GPUs come first. Within a mesh, whatever saves memory comes after the lack of it, since the
 * search tries it only where memory binds. Gives the sign of a - b. */
static int compare_layouts(const sc_layout *a, int variant_a, const sc_layout *b, int variant_b)
{
#define BY(field) ((int)a->field - (int)b->field)
    const int differences[] = {sc_mesh_gpus(a->mesh) - sc_mesh_gpus(b->mesh),
                               BY(mesh.pp),
                               BY(mesh.tp),
                               BY(mesh.cp),
                               BY(mesh.ep),
                               BY(mesh.etp),
                               memcmp(&a->placement, &b->placement, sizeof a->placement),
                               BY(microbatch),
                               BY(schedule),
                               BY(chunks),
                               BY(recompute.kind),
                               BY(recompute.blocks),
                               BY(variant.recompute_modules),
                               BY(zero),
                               sc_mesh_replicas(a->mesh) - sc_mesh_replicas(b->mesh),
                               variant_a - variant_b,
                               BY(loss)};
    for (int i = 0; i < SC_COUNT(differences); i++)
        if (differences[i])
            return differences[i];
    return 0;
}

static bool is_ahead(const sc_searcher *s, const sc_plan *plan, int variant, int place)
{
    const sc_plan *other = &s->ranking.plans[place];
    if (plan->step_s * SC_TIE < other->step_s || plan->step_s > other->step_s * SC_TIE)
        return plan->step_s < other->step_s;
    const int order = compare_layouts(&plan->layout, variant, &other->layout, s->variants[place]);
    /* A layout that was cut again may have a closer bound. */
    return order ? order < 0 : plan->lower_bound_s > other->lower_bound_s;
}

void sc_searcher_offer(sc_searcher *s, const sc_plan *plan, int variant)
{
    sc_ranking *r = &s->ranking;
    int at = rival_of(s, plan->layout.mesh);
    at = at < 0 && r->n_plans == s->room ? r->n_plans - 1 : at;
    if (plan->step_s * SC_TIE >= s->limit_s || (at >= 0 && !is_ahead(s, plan, variant, at)))
        return;
    if (at >= 0) {
        sc_plan_free(&r->plans[at]);
    } else {
        at = r->n_plans;
        s->variants = sc_grow(s->variants, at, sizeof *s->variants);
        SC_APPEND(r->plans, r->n_plans, *plan);
    }
    for (; at > 0 && is_ahead(s, plan, variant, at - 1); at--) {
        r->plans[at] = r->plans[at - 1];
        s->variants[at] = s->variants[at - 1];
    }
    r->plans[at] = sc_plan_copy(plan);
    s->variants[at] = variant;
}

static void offer_all(sc_searcher *s, const sc_searcher *other)
{
    for (int i = 0; i < other->ranking.n_plans; i++)
        sc_searcher_offer(s, &other->ranking.plans[i], other->variants[i]);
}

void sc_searcher_follow(sc_searcher *s, const sc_searcher *leader)
{
    sc_ranking_free(&s->ranking);
    s->room = leader->room;
    s->spread = leader->spread;
    s->counting = leader->counting;
    s->exhaustive = leader->exhaustive;
    s->limit_s = INFINITY; /* The leader's own plans may be from before its limit. */
    offer_all(s, leader);
    s->limit_s = leader->limit_s;
}

void sc_searcher_absorb(sc_searcher *s, const sc_searcher *helper)
{
    offer_all(s, helper);
    sc_ranking_add_counts(&s->ranking, &helper->ranking);
}

void sc_searcher_reject(sc_searcher *s, const char *name, const char *reason)
{
    if (s->counting)
        sc_ranking_reject(&s->ranking, name, reason, 1);
}

void sc_searcher_reject_memory(sc_searcher *s)
{
    sc_searcher_reject(s, "memory", "a stage does not fit");
}

void sc_searcher_reject_cost(sc_searcher *s, const sc_shard_cost *cost)
{
    static const char *const names[] = {[SC_NOT_MEASURED] = "not-measured",
                                        [SC_OUT_OF_MEMORY] = "out-of-memory",
                                        [SC_INDIVISIBLE] = "shapes"};
    sc_searcher_reject(s, names[cost->coverage], cost->why);
    if (cost->coverage == SC_NOT_MEASURED)
        sc_ranking_add_gap(&s->ranking, cost->shard);
}

const sc_shard_facts *sc_searcher_facts(sc_searcher *s, const sc_layout *layout)
{
    return sc_shard_facts_of(&s->shards[layout->placement.spans[0].kind], layout->mesh,
                             layout->microbatch);
}

int sc_searcher_take_variant(sc_searcher *s, sc_layout *layout, int first, const sc_rule **broken)
{
    const sc_shard_facts *facts = sc_searcher_facts(s, layout);
    const int modules = layout->variant.recompute_modules;
    for (int i = first; i < facts->n_variants; i++) {
        layout->variant = facts->variants[i].variant;
        layout->variant.recompute_modules = modules;
        const sc_rule *own = sc_own_rule_broken(&s->space.facts, layout);
        if (!own)
            return i;
        if (!*broken || facts->variants[i].extra_s == 0) /* The defaults say best why. */
            *broken = own;
    }
    return -1;
}

bool sc_searcher_is_quickest(sc_searcher *s, const sc_layout *layout, int variant)
{
    const sc_shard_facts *first = sc_searcher_facts(s, layout);
    for (int span = 0; span == 0 || span < sc_placement_spans(&layout->placement); span++) {
        const sc_shard_facts *own = sc_shard_facts_of(
            &s->shards[layout->placement.spans[span].kind], layout->mesh, layout->microbatch);
        for (int v = 0; v < own->n_variants; v++)
            if (v <= variant ? memcmp(&own->variants[v].variant, &first->variants[v].variant,
                                      sizeof(sc_variant)) != 0
                             : sc_variant_is_rival(&own->variants[v], &own->variants[variant],
                                                   layout->variant.recompute_modules))
                return false;
    }
    return true;
}

void sc_searcher_take_leanest(sc_searcher *s, sc_layout *layout, int variant)
{
    const sc_shard_facts *facts = sc_searcher_facts(s, layout);
    const sc_rule *unused = NULL;
    const sc_ranked_variant *leanest = &facts->variants[variant];
    for (sc_layout other = *layout;
         (variant = sc_searcher_take_variant(s, &other, variant + 1, &unused)) >= 0;)
        if (sc_variant_is_as_lean(&facts->variants[variant], leanest) &&
            !sc_variant_is_as_lean(leanest, &facts->variants[variant])) {
            leanest = &facts->variants[variant];
            *layout = other;
        }
}

bool sc_searcher_chunk_loss(const sc_searcher *s, sc_layout *layout)
{
    sc_layout chunked = *layout;
    chunked.loss = SC_LOSS_CHUNKED;
    if (!s->space.may_chunk || sc_own_rule_broken(&s->space.facts, &chunked))
        return false;
    *layout = chunked;
    return true;
}

bool sc_searcher_evens_chunks(const sc_searcher *s, const sc_layout *layout)
{
    return layout->chunks != 1 && !s->query->choices->split.count &&
           !s->space.facts.framework->own_cut && !s->query->problem->even_split &&
           sc_cut_evens_chunks(s->sim, sc_layout_stages(layout));
}

const sc_outline *sc_searcher_outlines(sc_searcher *s, const sc_layout *layout,
                                       sc_outline_grade *grade)
{
    const sc_kind_span *spans = layout->placement.spans;
    if (spans[1].ranks == 0)
        return sc_shard_outline(&s->shards[spans->kind], layout, grade);
    const sc_outline_grade wanted = *grade;
    for (int i = 0; i < sc_placement_spans(&layout->placement); i++) {
        sc_outline_grade own = wanted;
        const sc_outline *outline = sc_shard_outline(&s->shards[spans[i].kind], layout, &own);
        if (!outline)
            return NULL;
        s->outlines[i] = *outline;
        *grade = i == 0 ? own : SC_MIN(own, *grade);
    }
    return s->outlines;
}

bool sc_searcher_request(sc_searcher *s, const sc_layout *layout, double to_beat_s,
                         sc_cut_request *out)
{
    const sc_problem *problem = s->query->problem;
    const sc_shard_cost *uncovered = sc_layout_uncovered(problem, layout);
    if (uncovered) {
        sc_searcher_reject_cost(s, uncovered);
        return false;
    }
    const bool dictated = sc_plan_dictated_cut(problem, &s->query->choices->split,
                                               sc_layout_stages(layout), s->given);
    *out = (sc_cut_request){.sim = s->sim,
                            .families = &s->families,
                            .given = dictated ? s->given : NULL,
                            .to_beat_s = to_beat_s,
                            .has_full = s->space.has_full,
                            .effort = &s->ranking.cutting};
    if (!dictated || !sc_cut_has_empty_stage(s->given, sc_layout_stages(layout)))
        return true;
    sc_searcher_reject(s, "empty-stage", "the framework's own split leaves a stage empty");
    return false;
}
