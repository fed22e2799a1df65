#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "cli/pipedream/commands.h"
#include "cli/plan/doubts.h"
#include "cli/plan/text.h"
#include "framework/abilities.h"
#include "plan/range.h"

#include <math.h>
#include <string.h>

static sc_status one_of(const sc_ints *list, const char *name, int usual, int *out, sc_error *err)
{
    *out = list->count ? list->values[0] : usual;
    if (list->count > 1)
        return sc_fail(err, SC_ERR_INPUT,
                       "--%s: explain takes one value; 'stagecut plan' compares several", name);
    return SC_OK;
}

/* What is not given is the plainest that agrees with what is. */
static sc_status read_layout(const sc_planner *p, sc_layout *l, sc_error *err)
{
    const sc_choices *asked = &p->flags.choices;
    const bool interleaved = sc_ints_has(&asked->schedule, SC_INTERLEAVED);
    const int n_stages = asked->split.count;
    int schedule;
    SC_TRY(one_of(&asked->tp, "tp", 1, &l->mesh.tp, err));
    SC_TRY(one_of(&asked->cp, "cp", 1, &l->mesh.cp, err));
    SC_TRY(one_of(&asked->ep, "ep", 1, &l->mesh.ep, err));
    SC_TRY(one_of(&asked->microbatch, "microbatch", 1, &l->microbatch, err));
    SC_TRY(one_of(&asked->zero, "zero", 0, &l->zero, err));
    const int per_rank = asked->pp.count ? n_stages / asked->pp.values[0] : 0;
    SC_TRY(
        one_of(&asked->chunks, "chunks", interleaved ? SC_MAX(per_rank, 2) : 1, &l->chunks, err));
    SC_TRY(one_of(&asked->pp, "pp", SC_MAX(n_stages / l->chunks, 1), &l->mesh.pp, err));
    SC_TRY(one_of(&asked->schedule, "schedule",
                  l->chunks > 1 ? SC_INTERLEAVED
                                : (int)sc_framework_usual_schedule(p->source.job.framework),
                  &schedule, err));
    l->schedule = (sc_schedule_kind)schedule;
    if (asked->n_recompute > 1)
        return sc_fail(err, SC_ERR_INPUT,
                       "--recompute: explain takes one value; 'stagecut plan' compares several");
    if (asked->n_recompute)
        l->recompute = asked->recompute[0];
    else if (sc_schedule_traits_of(l->schedule).reruns_stages)
        l->recompute.kind = SC_RECOMPUTE_FULL;
    return SC_OK;
}

static sc_status derive_dp(const sc_planner *p, sc_layout *l, int *gpus, sc_error *err)
{
    const int64_t replica = (int64_t)l->mesh.tp * l->mesh.pp * l->mesh.cp;
    SC_TRY(one_of(&p->flags.choices.dp, "dp", 0, &l->mesh.dp, err));
    SC_TRY(one_of(&p->flags.gpus, "gpus",
                  l->mesh.dp ? (int)SC_MIN(replica * l->mesh.dp, SC_MAX_GPUS) : p->machines.gpus,
                  gpus, err));
    if (*gpus == 0)
        return sc_fail(err, SC_ERR_INPUT, "--gpus is missing; give it, or --dp");
    if (l->mesh.dp == 0 && *gpus % replica != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "tp x pp x cp is %lld, which does not divide %d GPUs; change one of them, "
                       "or give --dp to leave some idle",
                       (long long)replica, *gpus);
    if (l->mesh.dp == 0)
        l->mesh.dp = (int)(*gpus / replica);
    if (replica * l->mesh.dp > *gpus)
        return sc_fail(err, SC_ERR_INPUT,
                       "dp x tp x pp x cp is %lld, which is more than %d GPUs; change one of them",
                       (long long)replica * l->mesh.dp, *gpus);
    l->microbatches = (int)(p->flags.global_batch / sc_mul(l->mesh.dp, l->microbatch));
    return SC_OK;
}

static sc_status price(const sc_planner *p, sc_layout layout, const sc_ints *split, int gpus,
                       sc_plan *out, sc_error *err)
{
    if (sc_plan_explain(&p->problem, layout, split, p->flags.global_batch, out, err) != SC_OK) {
        const sc_shard_cost *cost = sc_layout_cost(p->problem.costs, &layout);
        if (cost->coverage == SC_NOT_MEASURED && strcmp(cost->why, err->message) == 0) {
            char *remedy = sc_planner_remedy(p, &cost->shard, 1);
            sc_error_set(err, "%s; %s", cost->why, remedy);
            free(remedy);
        }
        return SC_ERR_INPUT;
    }
    out->gpus_available = SC_MAX(gpus, sc_mesh_gpus(layout.mesh)); /* A file need not say. */
    return SC_OK;
}

/* Frees the plan. */
static sc_status show(const sc_args *args, const sc_planner *p, sc_plan *plan, sc_error *err)
{
    sc_plans_set_ranges(&p->problem, plan, 1);
    const sc_plan_list list = {.plans = plan, .count = 1};
    const sc_status status = sc_pictures_write(args, p, &list, err);
    if (status == SC_OK && sc_args_has(args, "json")) {
        sc_print_json(sc_plan_json(plan, &p->context, true));
    } else if (status == SC_OK) {
        sc_planner_print_heading(p, sc_plan_list_gpus(&list).text);
        sc_print_explanation(plan, &p->context);
    }
    sc_warn_of_doubts(p, plan);
    sc_plan_free(plan);
    return status;
}

static sc_status explain_flags(const sc_args *args, sc_planner *p, sc_error *err)
{
    sc_layout layout = {0};
    sc_plan plan;
    int gpus;
    SC_TRY(sc_planner_open(args, sc_args_operand(args, 0), 0, p, err));
    SC_TRY(read_layout(p, &layout, err));
    SC_TRY(derive_dp(p, &layout, &gpus, err));
    SC_TRY(price(p, layout, &p->flags.choices.split, gpus, &plan, err));
    return show(args, p, &plan, err);
}

static sc_status price_stored(sc_stored_plan *stored, sc_planner *p, sc_plan *out, sc_error *err)
{
    SC_TRY(sc_planner_reopen(stored, p, err));
    sc_ints *split = &p->flags.choices.split;
    for (int s = 0; s < sc_layout_stages(&stored->layout); s++)
        SC_APPEND(split->values, split->count, stored->cut[s + 1] - stored->cut[s]);
    const json_int_t gpus = json_integer_value(json_object_get(stored->json, "gpus_available"));
    SC_TRY(price(p, stored->layout, split, (int)gpus, out, err));
    if (fabs(out->step_s - stored->step_s) > 1e-6 * out->step_s)
        sc_print_warning("the file says %s a step; it, its profile or stagecut has changed since",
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
