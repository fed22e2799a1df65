#include "base/alloc.h"
#include "base/limits.h"
#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "cli/pipedream/commands.h"
#include "cli/plan/flags.h"
#include "cli/plan/source.h"
#include "cli/plan/text.h"
#include "io/plan_request.h"
#include "plan/reply.h"

#include <math.h>

/* Frees the plan. */
static sc_status show(const sc_args *args, const sc_planner *p, sc_plan *plan, sc_error *err)
{
    const sc_plan_list list = {.plans = plan, .count = 1};
    const sc_status status = sc_pictures_write(args, p, &list, err);
    if (status == SC_OK && sc_args_has(args, "json")) {
        sc_print_json(sc_plan_json(plan, p, true));
    } else if (status == SC_OK) {
        sc_planner_print_heading(p, sc_plan_list_gpus(&list).text);
        sc_print_explanation(plan, p);
    }
    sc_plan_free(plan);
    return status;
}

static sc_status explain_flags(const sc_args *args, sc_planner *p, sc_error *err)
{
    sc_plan plan;
    SC_TRY(sc_planner_from_flags(args, sc_args_operand(args, 0), 0, p, err));
    SC_TRY(sc_planner_explain(p, &plan, err));
    return show(args, p, &plan, err);
}

static sc_status price_stored(sc_stored_plan *stored, sc_planner *p, sc_plan *out, sc_error *err)
{
    SC_TRY(sc_planner_reopen(stored, p, err));
    sc_ints *split = &p->request.options.choices.split;
    for (int s = 0; s < sc_layout_stages(&stored->layout); s++)
        SC_APPEND(split->values, split->count, stored->cut[s + 1] - stored->cut[s]);
    const json_int_t gpus = json_integer_value(json_object_get(stored->json, "gpus_available"));
    SC_TRY(sc_planner_price(p, stored->layout, (int)gpus, out, err));
    if (fabs(out->step_s - stored->step_s) > 1e-6 * out->step_s)
        sc_notes_add(&p->notes,
                     "the file says %s a step; it, its profile or stagecut has changed since",
                     sc_label_seconds(stored->step_s).text);
    return SC_OK;
}

/* The planner borrows from `stored`. */
static sc_status explain_stored(const sc_args *args, sc_stored_plan *stored, sc_planner *p,
                                sc_error *err)
{
    static const sc_flag_group *const settled[] = {&sc_source_flags, &sc_cluster_flags,
                                                   &sc_job_flags, &sc_layout_flags};
    const char *path = sc_args_operand(args, 0);
    int pick = 1;
    sc_plan plan;
    for (int i = 0; i < SC_COUNT(settled); i++)
        for (const sc_flag *flag = settled[i]->flags; flag->name; flag++)
            if (sc_args_has(args, flag->name))
                return sc_fail(err, SC_ERR_INPUT,
                               "a saved plan is explained as it is; leave out --%s, or give a "
                               "model or a profile in place of %s",
                               flag->name, path);
    SC_TRY(sc_args_int(args, "pick", 1, SC_MAX_GPUS, &pick, err));
    SC_TRY(sc_plan_read(path, pick, stored, err));
    const sc_status status = price_stored(stored, p, &plan, err);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", path);
    return status == SC_OK ? show(args, p, &plan, err) : status;
}

static sc_status run(const sc_args *args, sc_error *err)
{
    if (sc_args_has(args, "conf"))
        return sc_graph_command_conf(args, err);
    if (sc_args_has(args, "minibatches"))
        return sc_fail(err, SC_ERR_INPUT, "--minibatches is checked against a --conf; give both");
    const bool is_plan = sc_args_has(args, "pick") || sc_source_is_plan(sc_args_operand(args, 0));
    if (!is_plan && sc_source_is_graph(args, sc_args_operand(args, 0)))
        return sc_graph_command_plan(args, true, err);
    sc_planner planner = {0};
    sc_stored_plan stored = {0};
    const sc_status status =
        is_plan ? explain_stored(args, &stored, &planner, err) : explain_flags(args, &planner, err);
    sc_print_notes(&planner.notes);
    sc_planner_close(&planner);
    sc_stored_plan_free(&stored);
    return status;
}

static const sc_flag_group stored_flags = {
    "A saved plan as SOURCE (what 'stagecut plan --json' printed)",
    (const sc_flag[]){{"pick", "N", "the plan's number in the table (1)", 0}, {0}}};

const sc_command sc_command_explain = {
    .name = "explain",
    .summary = "Shows one layout's time and memory, part by part and stage by stage.",
    .operand = "SOURCE",
    .instead = "conf",
    .example = "stagecut explain profiles/gpt2.h5 --gpus 8 --global-batch 64 --pp 4 --microbatch 2",
    .groups = {&sc_source_flags, &sc_cluster_flags, &sc_job_flags, &sc_layout_flags, &stored_flags,
               &sc_picture_flags, &sc_conf_flags},
    .run = run};
