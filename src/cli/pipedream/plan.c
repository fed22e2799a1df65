#include "cli/pipedream/commands.h"

#include "cli/output.h"
#include "pipedream/graph_choice.h"

/* Adds the best plan for the source's setting to `plans`, or prints it if that is NULL. Of
 * several counts of GPUs, the largest gets the page. */
static sc_status plan_one(const sc_args *args, const sc_graph_source *source,
                          const sc_graph_cuts *cuts, json_t *plans, sc_notes *notes, sc_error *err)
{
    sc_graph_plan plan;
    bool proven;
    SC_TRY(
        sc_graph_choose_plan(&source->graph, cuts, &source->problem, &plan, &proven, notes, err));
    const sc_ints *counts = &source->options.gpus;
    const sc_status status = source->problem.gpus == counts->values[counts->count - 1]
                                 ? sc_graph_report_page(args, source, &plan, err)
                                 : SC_OK;
    if (plans) {
        json_t *object = sc_graph_report_json(source, &plan);
        json_object_set_new(object, "optimal", json_boolean(proven));
        json_array_append_new(plans, object);
    } else if (status == SC_OK) {
        sc_graph_report_print(source, &plan);
        sc_print_minibatch_rule(plan.minibatch_multiple, plan.minibatch_minimum);
    }
    sc_graph_plan_free(&plan);
    return status;
}

static sc_status plan_all(const sc_args *args, sc_graph_source *source, bool explain, sc_error *err)
{
    const sc_ints *counts = &source->options.gpus;
    if (counts->count == 0 || (explain && counts->count > 1))
        return sc_fail(err, SC_ERR_INPUT, "--gpus %s; give the number of devices to plan for",
                       counts->count ? "has several values" : "is missing");
    SC_TRY(sc_args_int(args, "minibatches", 1, INT32_MAX, &source->problem.most_minibatches, err));
    source->problem.exhaustive = source->options.exhaustive;
    sc_notes notes = {0};
    sc_graph_cuts cuts = sc_graph_choose_cuts(&source->graph, source->options.exhaustive, &notes);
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
