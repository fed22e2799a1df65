/* Bisects on the time of the slowest stage, with the probes of graph_tails.h: first hopeful ones,
 * whose plan is usually valid, and otherwise a lower bound; then frugal ones, for a valid plan;
 * then thorough ones, ever wider, until none has missed a plan or their budget is spent.
 *
 * A launcher fills the nodes from the first GPU on, so a tail's place in its nodes depends on where
 * the plan ends. With two tiers, the bisection therefore runs for each end within the last node. */
#include "base/alloc.h"
#include "base/arith.h"
#include "pipedream/graph_tails.h"
#include "sim/margins.h"

#include <math.h>

enum { BUDGET = 20000000, EXHAUSTIVE_BUDGET = 1000000000 }; /* some tenths of a second, and 20 s */
enum { FIRST_WIDTH = 2, WIDENING = 16, WIDEST = 1 << 20 };

typedef struct {
    const sc_graph *graph;
    const sc_graph_problem *problem;
    sc_graph_tails *tails;
    sc_graph_probe probe;
    double lower_bound_s;
    bool irregular; /* the hopeful plan needed too many minibatches */
} search;

static bool probe(search *s, double limit_s, sc_graph_plan *best)
{
    return sc_graph_tails_probe(s->tails, &s->probe, limit_s, best);
}

/* No plan is slower. */
static double slowest_s(const search *s)
{
    const sc_graph_load all = sc_graph_total(s->graph);
    const double *rates = s->problem->bytes_per_s;
    return all.compute_s + 2 * (all.parameter_bytes + all.activation_bytes) /
                               SC_MIN(rates[SC_TIER_NODE], rates[SC_TIER_NETWORK]);
}

/* Improves on *best. If that is empty, looks for a plan within the ceiling. */
static void bisect(search *s, double ceiling_s, sc_graph_plan *best)
{
    /* Tight limits are the quick ones to try, so the search climbs until it has a plan. */
    double lower_bound_s = s->lower_bound_s, rise = 1.03;
    while (!best->n_stages && lower_bound_s < ceiling_s) {
        const double limit_s = SC_MIN(lower_bound_s * rise, ceiling_s);
        if (!probe(s, limit_s, best))
            lower_bound_s = limit_s;
        rise *= rise;
    }
    /* Times are discrete: near the end, ask outright whether anything beats the best. */
    while (best->n_stages && best->step_s > lower_bound_s * SC_TIE * SC_TIE) {
        if (best->step_s < lower_bound_s * 1.01 && !probe(s, best->step_s / SC_TIE, best))
            break;
        const double middle_s = sqrt(lower_bound_s * best->step_s);
        if (!probe(s, middle_s, best))
            lower_bound_s = middle_s;
    }
}

/* The same for each end. Most ends take one probe, which shows that they cannot match the best. */
static void improve(search *s, sc_graph_plan *best)
{
    const int all = s->problem->gpus, fewest = SC_MAX(all - sc_graph_node_gpus(s->problem), 0) + 1;
    for (s->probe.gpus = all; s->probe.gpus >= fewest; s->probe.gpus--) {
        const double ceiling_s = SC_TIE * (best->n_stages ? best->step_s : slowest_s(s));
        /* A frugal plan may be far from the best, and a thorough probe of its time is slow. */
        const bool climbs =
            !best->n_stages || (s->probe.width == FIRST_WIDTH && s->probe.gpus == all);
        sc_graph_plan own = {0};
        if (climbs || (probe(s, ceiling_s, &own) && probe(s, own.step_s / SC_TIE, &own)))
            bisect(s, ceiling_s, &own);
        const bool better = own.n_stages && (!best->n_stages || own.gpus < best->gpus ||
                                             own.step_s * SC_TIE < best->step_s);
        sc_graph_plan_free(better ? best : &own);
        if (better)
            *best = own;
    }
}

/* Given any counts, a frugal probe lets the last stages use up the multiple of minibatches. Powers
 * of two seldom do, so those are tried first, with all the GPUs as one stage. */
static void improve_frugally(search *s, sc_graph_plan *best)
{
    s->probe = (sc_graph_probe){.method = SC_GRAPH_FRUGAL};
    if (s->irregular && s->problem->replicas.count == 0) {
        sc_ints *counts = &s->probe.replicas;
        for (int replicas = 1; replicas < s->problem->gpus; replicas *= 2)
            SC_APPEND(counts->values, counts->count, replicas);
        SC_APPEND(counts->values, counts->count, s->problem->gpus);
        improve(s, best);
        free(counts->values);
    }
    s->probe.replicas = s->problem->replicas;
    improve(s, best);
}

/* True if no plan over the cuts is faster than *best, afterwards. */
static bool improve_thoroughly(search *s, sc_graph_plan *best)
{
    s->probe = (sc_graph_probe){.method = SC_GRAPH_THOROUGH,
                                .replicas = s->problem->replicas,
                                .width = FIRST_WIDTH,
                                .budget = s->problem->exhaustive ? EXHAUSTIVE_BUDGET : BUDGET};
    for (; s->probe.budget >= 0 && s->probe.width <= WIDEST; s->probe.width *= WIDENING) {
        s->probe.missed = false;
        improve(s, best);
        if (!s->probe.missed && s->probe.budget >= 0)
            return true;
    }
    return false;
}

static double step_or_infinity_s(const sc_graph_plan *plan)
{
    return plan->n_stages ? plan->step_s : INFINITY;
}

sc_graph_result sc_graph_search(const sc_graph *graph, const sc_graph_cuts *cuts,
                                const sc_graph_problem *problem)
{
    const double even_s = sc_graph_total(graph).compute_s / problem->gpus;
    search s = {.graph = graph,
                .problem = problem,
                .tails = sc_graph_tails_create(graph, cuts, problem),
                .probe = {.method = SC_GRAPH_HOPEFUL, .replicas = problem->replicas},
                .lower_bound_s = even_s};
    sc_graph_plan plan = {0};
    improve(&s, &plan);
    double lower_bound_s = step_or_infinity_s(&plan);
    s.irregular = !sc_graph_plan_is_regular(problem, &plan);
    const double irregular_s = s.irregular ? plan.step_s : 0;
    if (plan.n_stages && (!plan.fits || s.irregular)) {
        sc_graph_plan_free(&plan);
        s.lower_bound_s = lower_bound_s / SC_TIE;
        improve_frugally(&s, &plan);
        if (improve_thoroughly(&s, &plan))
            lower_bound_s = step_or_infinity_s(&plan);
    }
    sc_graph_tails_free(s.tails);
    return (sc_graph_result){.plan = plan,
                             .lower_bound_s = cuts->complete ? lower_bound_s : 0,
                             .irregular_s = irregular_s};
}
