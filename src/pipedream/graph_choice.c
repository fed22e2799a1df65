#include "pipedream/graph_choice.h"

#include "base/arith.h"

#include <math.h>

/* A search takes time in the square of the cuts. */
enum { ALL_CUTS = 2000, SAMPLED_CUTS = 640, EXHAUSTIVE_CUTS = 8000 };

/* A smaller gain is not worth a word. */
static const double NOTABLE_GAIN = 0.1;

static sc_status refuse(const sc_graph *graph, const sc_graph_problem *problem, bool certain,
                        sc_error *err)
{
    if (problem->replicas.count && problem->replicas.values[0] > problem->gpus)
        return sc_fail(err, SC_ERR_INPUT, "--dp asks for more replicas than %d GPUs; lower it",
                       problem->gpus);
    const double whole = sc_graph_stage_bytes(problem, sc_graph_total(graph), 0);
    return sc_fail(err, SC_ERR_NO_FIT,
                   "no plan %s in %d x %s, with a version of the weights and the activations for "
                   "each minibatch in flight; one stage would need %s, so use more --memory, or "
                   "profile a smaller minibatch",
                   certain ? "fits" : "was found that fits", problem->gpus,
                   sc_label_bytes(problem->memory_bytes).text,
                   sc_label_bytes(sc_whole(whole)).text);
}

sc_graph_cuts sc_graph_choose_cuts(const sc_graph *graph, bool exhaustive, sc_notes *notes)
{
    const int most = exhaustive ? EXHAUSTIVE_CUTS : ALL_CUTS;
    sc_graph_cuts cuts = sc_graph_cuts_of(graph, most, exhaustive ? most : SAMPLED_CUTS);
    if (!cuts.complete)
        sc_notes_add(
            notes,
            "the graph has too many cuts to search them all (over %d); %d that send little "
            "were searched, so a faster plan may exist",
            most, cuts.count - 2);
    return cuts;
}

sc_status sc_graph_choose_plan(const sc_graph *graph, const sc_graph_cuts *cuts,
                               const sc_graph_problem *problem, sc_graph_plan *out, bool *proven,
                               sc_notes *notes, sc_error *err)
{
    const sc_graph_result result = sc_graph_search(graph, cuts, problem);
    *out = result.plan;
    if (out->n_stages == 0 && result.irregular_s > 0)
        return sc_fail(
            err, SC_ERR_NO_FIT,
            "no plan was found that fits and needs a multiple of at most %d minibatches; "
            "give more --minibatches if an epoch has them, more --memory or another --dp",
            sc_graph_most_minibatches(problem));
    if (out->n_stages == 0)
        return refuse(graph, problem, isinf(result.lower_bound_s), err);
    *proven = out->step_s <= result.lower_bound_s * (1 + 1e-8);
    if (!*proven && cuts->complete)
        sc_notes_add(notes,
                     "on %d GPUs, %s and the search was cut short; a plan up to %.1f%% faster may "
                     "exist%s",
                     problem->gpus,
                     result.irregular_s > 0 ? "an epoch's minibatches limit the counts of replicas"
                                            : "memory limits the warm-ups",
                     100 * (1 - result.lower_bound_s / out->step_s),
                     problem->exhaustive ? "" : ", and --exhaustive searches longer");
    if (result.irregular_s > 0 && result.irregular_s < out->step_s * (1 - NOTABLE_GAIN))
        sc_notes_add(
            notes,
            "on %d GPUs, a plan may need a multiple of at most %d minibatches; if an epoch "
            "has more, --minibatches may save up to %.0f%% of the time",
            problem->gpus, sc_graph_most_minibatches(problem),
            100 * (1 - result.irregular_s / out->step_s));
    if (!problem->most_minibatches) /* Otherwise the user has said what a loader has. */
        sc_graph_plan_add_notes(out, notes);
    return SC_OK;
}
