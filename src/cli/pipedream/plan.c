#include "cli/pipedream/commands.h"

#include "base/arith.h"
#include "base/limits.h"
#include "cli/output.h"

#include <math.h>

/* A search takes time in the square of the cuts. */
enum { ALL_CUTS = 2000, SAMPLED_CUTS = 1300, SAMPLED_FOR_TWO_TIERS = 480, EXHAUSTIVE_CUTS = 8000 };

static sc_status refuse(const sc_graph_source *source, bool certain, sc_error *err)
{
    const sc_graph_problem *problem = &source->problem;
    if (problem->replicas.count && problem->replicas.values[0] > problem->gpus)
        return sc_fail(err, SC_ERR_INPUT, "--dp asks for more replicas than %d GPUs; lower it",
                       problem->gpus);
    const double whole = sc_graph_stage_bytes(problem, sc_graph_total(&source->graph), 0);
    return sc_fail(err, SC_ERR_NO_FIT,
                   "no plan %s in %d x %s, with a version of the weights and the activations for "
                   "each minibatch in flight; one stage would need %s, so use more --memory, or "
                   "profile a smaller minibatch",
                   certain ? "fits" : "was found that fits", problem->gpus,
                   sc_label_bytes(problem->memory_bytes).text,
                   sc_label_bytes(sc_whole(whole)).text);
}

/* Adds the best plan for the source's setting to `plans`, or prints it if that is NULL. Of
 * several counts of GPUs, the largest gets the page. */
static sc_status plan_one(const sc_args *args, const sc_graph_source *source,
                          const sc_graph_cuts *cuts, json_t *plans, sc_notes *notes, sc_error *err)
{
    sc_graph_result result = sc_graph_search(&source->graph, cuts, &source->problem);
    sc_graph_plan *plan = &result.plan;
    if (plan->n_stages == 0)
        return refuse(source, isinf(result.lower_bound_s), err);
    const bool proven = plan->step_s <= result.lower_bound_s * (1 + 1e-8);
    if (!proven && result.regular)
        sc_notes_add(notes,
                     "on %d GPUs, the fastest plan needs more minibatches than an epoch has, so "
                     "replicas come in powers of two; --dp lists other counts",
                     source->problem.gpus);
    else if (!proven && cuts->complete)
        sc_notes_add(notes,
                     "on %d GPUs, memory limits the warm-ups and the search was cut short; a plan "
                     "up to %.1f%% faster may exist",
                     source->problem.gpus, 100 * (1 - result.lower_bound_s / plan->step_s));
    sc_graph_plan_add_notes(plan, notes);
    const sc_ints *counts = &source->flags.gpus;
    const sc_status status = source->problem.gpus == counts->values[counts->count - 1]
                                 ? sc_graph_report_page(args, source, plan, err)
                                 : SC_OK;
    if (plans) {
        json_t *object = sc_graph_report_json(source, plan);
        json_object_set_new(object, "optimal", json_boolean(proven));
        json_array_append_new(plans, object);
    } else if (status == SC_OK) {
        sc_graph_report_print(source, plan);
        sc_print_minibatch_rule(plan->minibatch_multiple, plan->minibatch_minimum);
    }
    sc_graph_plan_free(plan);
    return status;
}

static sc_status plan_all(const sc_args *args, sc_graph_source *source, bool explain, sc_error *err)
{
    const sc_ints *counts = &source->flags.gpus;
    if (counts->count == 0 || (explain && counts->count > 1))
        return sc_fail(err, SC_ERR_INPUT, "--gpus %s; give the number of devices to plan for",
                       counts->count ? "has several values" : "is missing");
    const bool exhaustive = sc_args_has(args, "exhaustive");
    const int most = exhaustive ? EXHAUSTIVE_CUTS : ALL_CUTS;
    const double *rates = source->problem.bytes_per_s;
    const int sample = rates[0] == rates[1] ? SAMPLED_CUTS : SAMPLED_FOR_TWO_TIERS;
    sc_graph_cuts cuts = sc_graph_cuts_of(&source->graph, most, exhaustive ? most : sample);
    sc_notes notes = {0};
    if (!cuts.complete)
        sc_notes_add(
            &notes,
            "the graph has too many cuts to search them all (over %d); %d along the order in which "
            "its nodes ran were searched, and then those near the best, so a faster plan may exist",
            most, cuts.count - 2);
    json_t *plans = sc_args_has(args, "json") ? json_array() : NULL;
    sc_status status = SC_OK;
    for (int i = 0, found = 0; i < counts->count; i++) {
        if (found && !plans)
            printf("\n");
        source->problem.gpus = counts->values[i];
        status = plan_one(args, source, &cuts, plans, &notes, err);
        found += status == SC_OK;
        if (status != SC_OK && i < counts->count - 1)
            sc_notes_add(&notes, "nothing fits on %d GPUs", counts->values[i]);
    }
    if (plans && explain && status == SC_OK)
        sc_print_json(json_incref(json_array_get(plans, 0)));
    else if (plans && !explain && status != SC_ERR_INPUT)
        sc_print_json(json_pack("{sO s{si si sb}}", "plans", plans, "searched", "candidates",
                                cuts.count - 2, "simulated", 0, "complete", cuts.complete));
    sc_print_notes(&notes);
    sc_notes_free(&notes);
    json_decref(plans);
    sc_graph_cuts_free(&cuts);
    return status;
}

sc_status sc_graph_command_plan(const sc_args *args, bool explain, sc_error *err)
{
    sc_graph_source source;
    sc_status status = sc_graph_source_open(args, sc_args_operand(args, 0), &source, err);
    if (status == SC_OK)
        status = plan_all(args, &source, explain, err);
    sc_graph_source_free(&source);
    return status;
}
