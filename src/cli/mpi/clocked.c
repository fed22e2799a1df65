#include "cli/mpi/clocked.h"

#include "base/alloc.h"
#include "cli/mpi/energy_flags.h"
#include "cli/output.h"

#define SHORT_STEP_S 1.0 /* ten updates of NVML's counter */

static sc_status set_clock(void *context, int instruction, sc_error *err)
{
    const sc_clocked_run *run = context;
    const int mhz = run->list.items[instruction].mhz;
    return run->locks && mhz ? sc_meter_lock(&run->meter, mhz, err) : SC_OK;
}

static sc_status count_joules(void *context, int step, bool ended, sc_error *err)
{
    sc_clocked_run *run = context;
    double now_j;
    if (!run->counts)
        return SC_OK;
    SC_TRY(sc_meter_read(&run->meter, &now_j, err));
    if (ended)
        run->steps_j[step] = now_j - run->start_j;
    run->start_j = now_j;
    return SC_OK;
}

/* The protocol has no axis for context parallelism, so it counts as data parallelism. */
static sc_job_axes place_of(const sc_rehearsal *plan, int rank)
{
    const sc_coordinates at = sc_rehearsal_coordinates(plan, rank);
    const int tp = plan->layout.mesh.tp;
    return (sc_job_axes){.dp = at.place / tp, .pp = at.pipeline, .tp = at.place % tp};
}

static sc_status fetch(sc_clocked_run *run, const sc_rehearsal *plan, int pipeline_rank,
                       sc_error *err)
{
    SC_TRY(sc_client_fetch(&run->client, &run->list, err));
    sc_schedule *schedule = sc_schedule_create(sc_layout_pipeline(&plan->layout));
    const int first = schedule->first[pipeline_rank],
              count = schedule->first[pipeline_rank + 1] - first;
    bool same = count == run->list.count;
    for (int i = 0; same && i < count; i++)
        same = schedule->instructions[first + i].action == run->list.items[i].action;
    sc_schedule_free(schedule);
    return same
               ? SC_OK
               : sc_fail(err, SC_ERR_INPUT,
                         "the server's %d instructions for pipeline rank %d are not the plan's %d; "
                         "serve clocks for %d microbatches under %s, with --all-instructions",
                         run->list.count, pipeline_rank, count, plan->layout.microbatches,
                         sc_schedule_names[plan->layout.schedule]);
}

/* Collective. */
static sc_status open_meter(sc_clocked_run *run, sc_engine *engine, sc_device_clocks *clocks,
                            sc_error *err)
{
    const int rank = sc_world_rank(run->world);
    run->locks = engine->backend->meter && engine->backend->meter->lock;
    if (!run->locks && rank == 0)
        sc_print_warning("only a GPU's clock can be locked, so the clocks are fetched but not set");
    if (run->locks) {
        const sc_status status = sc_meter_open(engine, &run->meter, err);
        SC_TRY(sc_world_meet(
            run->world, status == SC_OK ? sc_meter_try_clocks(&run->meter, clocks, err) : status,
            err));
    } else {
        SC_TRY(sc_meter_open_on_all(run->world, engine,
                                    "energy cannot be read, so no joules will be reported",
                                    &run->meter, err));
    }
    run->counts = run->meter.counter &&
                  (!engine->info.shares_memory || sc_world_first_on_host(run->world, rank) == rank);
    return SC_OK;
}

/* The ranks meet after each request, or one that failed would leave the others waiting on HTTP. */
sc_status sc_clocked_open(const char *url, sc_world *world, sc_engine *engine,
                          const sc_rehearsal *plan, int n_steps, sc_clocked_run *out, sc_error *err)
{
    const sc_mesh mesh = plan->layout.mesh;
    const int rank = sc_world_rank(world);
    const sc_job_axes place = place_of(plan, rank), degrees = {mesh.dp * mesh.cp, mesh.pp, mesh.tp};
    sc_device_clocks clocks = {0};
    *out = (sc_clocked_run){
        .world = world,
        .client = {.url = url, .timeout_s = sc_world_timeout_s(world) / 2, .rank = rank},
        .steps_j = sc_alloc(n_steps, sizeof(double)),
        .hooks = {set_clock, count_joules, out}};
    sc_world_set_phase(world, "fetching clocks");
    SC_TRY(open_meter(out, engine, &clocks, err));
    SC_TRY(sc_world_meet(
        world, rank == 0 ? sc_client_register_job(&out->client, degrees, err) : SC_OK, err));
    sc_world_share(world, out->client.job_id, sizeof out->client.job_id);
    SC_TRY(sc_world_meet(
        world, sc_client_register_rank(&out->client, place, clocks.mhz, clocks.count, err), err));
    return sc_world_meet(world, fetch(out, plan, place.pp, err), err);
}

void sc_clocked_close(sc_clocked_run *run)
{
    sc_meter_close(&run->meter);
    free(run->list.items);
    free(run->steps_j);
}

sc_status sc_clocked_finish(sc_clocked_run *run, const double *times_s, int n_steps, double *step_j,
                            sc_error *err)
{
    const int n_ranks = sc_world_size(run->world);
    double own_j = 0, *all_j = sc_alloc(n_ranks, sizeof *all_j);
    sc_meter_unlock();
    for (int step = 0; step < n_steps; step++)
        own_j += run->steps_j[step] / n_steps;
    sc_world_gather(run->world, &own_j, sizeof own_j, all_j);
    *step_j = 0;
    for (int rank = 0; rank < n_ranks; rank++)
        *step_j += all_j[rank];
    free(all_j);

    const bool leads = sc_world_rank(run->world) == 0;
    if (leads && run->locks && times_s[0] < SHORT_STEP_S)
        sc_print_warning("steps this short have rough joules, as the counter may update only every "
                         "100 ms; more --steps even that out");
    sc_error cause = {""};
    const sc_status own =
        sc_client_report(&run->client, times_s, run->counts ? run->steps_j : NULL, n_steps, &cause);
    SC_TRY(sc_world_meet(run->world, SC_OK, err));
    sc_all_succeed(run->world, own, &cause, "the server did not get the results");
    return sc_world_meet(run->world, SC_OK, err);
}
