#include "cli/mpi/rehearse.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "cli/job_flags.h"
#include "cli/mpi/clocked.h"
#include "cli/mpi/progress.h"
#include "cli/mpi/ranks.h"
#include "cli/output.h"
#include "framework/framework.h"
#include "framework/rules.h"
#include "mpi/launch.h"

enum { MAX_STEPS = 10000 };

typedef struct {
    const sc_args *args;
    sc_world *world;
    bool leads;
    int n_steps;
    sc_stored_plan plan; /* beyond rank 0, only what a rehearsal needs */
    sc_engine engine;
} command_state;

static sc_status check_plan(const sc_stored_plan *plan, int n_ranks, sc_error *err)
{
    const sc_mesh m = plan->layout.mesh;
    if (!plan->model)
        return sc_fail(err, SC_ERR_INPUT,
                       "it was planned from a layer table, which has no ops to run; plan from a "
                       "model or from its profile");
    if (sc_schedule_traits_of(plan->layout.schedule).no_flush)
        return sc_fail(err, SC_ERR_INPUT,
                       "a rehearsal flushes every step, and %s never does; rehearse the layout "
                       "with --schedule 1f1b",
                       sc_schedule_names[plan->layout.schedule]);
    const sc_rule_facts facts =
        sc_rule_facts_of(plan->model, &plan->job, plan->n_cutpoints, plan->global_batch);
    SC_TRY(sc_rules_check(&facts, &plan->layout, err));
    if (plan->step_s <= 0)
        return sc_fail(err, SC_ERR_INPUT, "it has no prediction to compare with; plan again");
    if (sc_mesh_gpus(m) != n_ranks)
        return sc_fail(err, SC_ERR_INPUT,
                       "it needs %d rank%s (dp %d x tp %d x pp %d x cp %d), and this job has %d; "
                       "launch with 'mpirun -np %d', or plan with --gpus %d",
                       sc_mesh_gpus(m), sc_mesh_gpus(m) > 1 ? "s" : "", m.dp, m.tp, m.pp, m.cp,
                       n_ranks, sc_mesh_gpus(m), n_ranks);
    return SC_OK;
}

static sc_status read_plan(command_state *s, int pick, sc_error *err)
{
    const char *path = sc_args_operand(s->args, 0);
    SC_TRY(sc_plan_read(path, pick, &s->plan, err));
    const sc_status status = check_plan(&s->plan, sc_world_size(s->world), err);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", path);
    return status;
}

static sc_status set_up(command_state *s, sc_error *err)
{
    int pick = 1;
    SC_TRY(sc_args_int(s->args, "pick", 1, SC_MAX_GPUS, &pick, err));
    SC_TRY(sc_args_int(s->args, "steps", 1, MAX_STEPS, &s->n_steps, err));
    return s->leads ? read_plan(s, pick, err) : SC_OK;
}

/* Collective. */
static sc_status share_plan(command_state *s, sc_error *err)
{
    sc_stored_plan *plan = &s->plan;
    sc_ranks_share_job(s->world, &plan->job);
    sc_world_share(s->world, &plan->layout, sizeof plan->layout);
    int n_bounds = sc_layout_stages(&plan->layout) + 1;
    plan->cut = sc_world_share_array(s->world, plan->cut, &n_bounds, sizeof *plan->cut);
    return sc_world_meet(s->world, sc_ranks_share_model(s->world, &plan->model, err), err);
}

/* Collective. */
static sc_status check_devices(command_state *s, sc_error *err)
{
    const sc_stored_plan *plan = &s->plan;
    const sc_shard shard = sc_layout_shard(&plan->layout);
    sc_wanted ops;
    sc_status status = sc_world_meet(
        s->world, sc_wanted_create(plan->model, &plan->job, &shard, 1, &(sc_ints){0}, &ops, err),
        err);
    if (status == SC_OK)
        status = sc_ranks_check_devices(s->world, &s->engine, plan->job.precision, &ops, err);
    sc_wanted_free(&ops);
    return status;
}

static void introduce(const command_state *s)
{
    const sc_device_info *device = &s->engine.info;
    if (s->engine.choice[0])
        fprintf(stderr, "device: %s\n", s->engine.choice);
    if (device->fp32_only && s->plan.job.precision != SC_FP32)
        sc_print_warning(
            "the CPU keeps every tensor in fp32, so it holds more than this plan for %s",
            sc_precision_names[s->plan.job.precision]);
    else if (s->plan.job.precision == SC_FP8)
        sc_print_warning("the fp8 copies that each kernel keeps are not counted, and may not fit");
    if (s->plan.estimated_share >= 0.005)
        sc_print_warning(
            "%.0f%% of the predicted time is estimated or stated, and not from a profile",
            100 * s->plan.estimated_share);
    if (device->synthetic)
        sc_print_warning("this device is a mock, so none of its times is a measurement");
}

static void show_progress(void *context, int done, int total, double left_s)
{
    sc_progress_show(context, "steps", done, total, left_s);
}

/* Collective. */
static sc_status rehearse(command_state *s, sc_error *err)
{
    const sc_stored_plan *plan = &s->plan;
    const char *server = sc_args_text(s->args, "frequency-server");
    sc_clocked_run clocked = {0};
    double step_j = 0;
    const sc_rehearsal rehearsal = {plan->model,
                                    plan->job,
                                    plan->layout,
                                    plan->cut,
                                    sc_framework_of(&plan->job)->runtime,
                                    server ? &clocked.hooks : NULL};
    sc_progress progress = {0};
    const sc_rehearsal_steps steps = {s->n_steps, sc_alloc(s->n_steps, sizeof(double)),
                                      s->leads ? show_progress : NULL, &progress};
    const int n_ranks = sc_world_size(s->world);
    sc_rehearsed mine, *all = sc_alloc(n_ranks, sizeof *all);
    if (s->leads)
        introduce(s);
    sc_status status = server ? sc_clocked_open(server, s->world, &s->engine, &rehearsal,
                                                s->n_steps, &clocked, err)
                              : SC_OK;
    if (status == SC_OK)
        status = sc_rehearse(s->world, &s->engine, &rehearsal, &steps, &mine, err);
    sc_progress_end(&progress);
    if (status == SC_OK && server)
        status = sc_clocked_finish(&clocked, steps.times_s, s->n_steps, &step_j, err);
    sc_clocked_close(&clocked);
    if (status == SC_OK)
        sc_world_gather(s->world, &mine, sizeof mine, all);
    if (status == SC_OK && s->leads)
        sc_rehearsal_print(&(sc_rehearsal_outcome){plan, &s->engine.info, steps.times_s, all,
                                                   s->n_steps, n_ranks, step_j},
                           sc_args_has(s->args, "json"));
    free(all);
    free(steps.times_s);
    return status;
}

/* Collective. */
static sc_status run(command_state *s, sc_status status, sc_error *err)
{
    status = status == SC_OK ? set_up(s, err) : status;
    SC_TRY(sc_ranks_open_device(s->args, s->world, status, &s->engine, err));
    SC_TRY(sc_ranks_agree(s->args, s->world, err));
    SC_TRY(share_plan(s, err));
    SC_TRY(check_devices(s, err));
    return rehearse(s, err);
}

int sc_rehearse_command(const sc_args *args, sc_world *world, sc_status status, sc_error *err)
{
    command_state s = {
        .args = args, .world = world, .leads = sc_world_rank(world) == 0, .n_steps = 5};
    sc_launch_release_signals();
    status = run(&s, status, err);
    if (s.leads && status == SC_STOPPED)
        sc_error_set(err, "stopped at the start, as a signal came; run the command again");
    sc_ranks_close_device(world, &s.engine, status);
    sc_stored_plan_free(&s.plan);
    return sc_ranks_leave(world, status, err);
}
