#include "mpi/energy.h"

#include "base/alloc.h"
#include "mpi/ledger.h"
#include "profile/power.h"
#include "profile/timing.h"

#include <math.h>

#define CLOCK_STEP 0.02 /* at least, as a share of the top clock */
enum { RISES_TO_STOP = 5, WAITING = -1 };

typedef struct {
    sc_profiling_job *job;
    sc_metering metering;
    int mhz;
} meter_run;

/* Rank 0's progress down the clocks of one device class. */
typedef struct {
    sc_id class_id;
    sc_ints ranks; /* that may measure at once */
    const sc_device_clocks *clocks;
    int mhz, rises; /* 0 MHz: not locked; -1: the descent is over */
    double last_j;
} descent;

static sc_id work_of(const sc_profiling_job *job, int task)
{
    return task == WAITING ? 0 : job->request->wanted->tasks[task].id;
}

static sc_status hold_clock(const meter_run *run, sc_error *err)
{
    return run->mhz ? sc_meter_lock(run->metering.meter, run->mhz, err) : SC_OK;
}

/* Rank 0 must not save here: the device would idle inside the window that is being metered. */
static sc_status between_batches(void *context, sc_error *err)
{
    const meter_run *run = context;
    err->message[0] = '\0';
    return sc_world_pulse(run->job->world, false) ? SC_STOPPED : hold_clock(run, err);
}

static sc_status measure(const meter_run *run, int task, sc_error *err)
{
    sc_profiling_job *job = run->job;
    sc_energy_post post = {.rank = job->rank, .task = task, .mhz = run->mhz};
    SC_TRY(hold_clock(run, err));
    const sc_status status =
        task == WAITING ? sc_joules_of_waiting(&run->metering, post.passes, err)
                        : sc_joules_of_work(&run->metering, job->request->wanted->tasks[task].work,
                                            post.passes, err);
    if (status != SC_OK)
        return status == SC_ERR_MEMORY ? SC_OK : status;
    SC_TRY(hold_clock(run, err));
    sc_world_post(job->world, SC_POST_ENERGY, &post, sizeof post);
    sc_world_pulse(job->world, true);
    return SC_OK;
}

/* Over all of a work's passes; 0 if it was not measured. */
static double stored_j(const sc_profiling_job *job, const descent *d, sc_id work)
{
    double sum_j = 0;
    for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES; pass++) {
        const sc_energy_row *row =
            sc_profile_energy(job->ledger->profile, d->class_id, work, pass, d->mhz);
        sum_j += row ? row->energy_j : 0;
    }
    return sum_j;
}

/* Deals out the works whose energy at this clock the profile lacks. Only layers are measured at
 * locked clocks, since a plan chooses no clock for an optimizer step or a wait. */
static sc_assignment *deal_round(const sc_profiling_job *job, const descent *d, int *count)
{
    const sc_wanted *wanted = job->request->wanted;
    sc_assignment *deal = NULL;
    sc_timings *timings = sc_timings_create(job->ledger->profile);
    for (int task = WAITING; task < wanted->n_tasks; task++) {
        const bool is_layer = task != WAITING && wanted->tasks[task].work->output;
        if ((d->mhz > 0 && !is_layer) ||
            sc_timings_find(timings, d->class_id, work_of(job, task)).out_of_memory)
            continue;
        if (job->ledger->remeasure || stored_j(job, d, work_of(job, task)) == 0)
            SC_APPEND(deal, *count,
                      (sc_assignment){task, d->ranks.values[*count % d->ranks.count]});
    }
    sc_timings_free(timings);
    return deal;
}

/* The next clock down, or -1 once the model's energy has kept rising. */
static int next_clock(const sc_profiling_job *job, descent *d)
{
    const sc_wanted *wanted = job->request->wanted;
    double model_j = 0;
    for (const sc_layer_row *row = wanted->rows; row < wanted->rows + wanted->n_rows; row++)
        model_j += (row->last - row->first + 1) * stored_j(job, d, row->work);
    d->rises = model_j > d->last_j ? d->rises + 1 : 0;
    d->last_j = d->mhz ? model_j : INFINITY;
    for (int i = 0; i < d->clocks->count && d->rises < RISES_TO_STOP; i++)
        if (d->mhz == 0 || d->clocks->mhz[i] <= d->mhz - CLOCK_STEP * d->clocks->mhz[0])
            return d->clocks->mhz[i];
    return -1;
}

/* Collective. `d` is NULL beyond rank 0. */
static sc_status run_rounds(meter_run *run, descent *d, sc_error *err)
{
    sc_profiling_job *job = run->job;
    for (;;) {
        run->mhz = d ? d->mhz : 0;
        sc_world_share(job->world, &run->mhz, sizeof run->mhz);
        if (run->mhz < 0)
            return SC_OK;
        int count = 0;
        sc_assignment *deal = d ? deal_round(job, d, &count) : NULL;
        deal = sc_world_share_array(job->world, deal, &count, sizeof *deal);
        sc_status status = SC_OK;
        sc_ledger_begin_phase(job, run->mhz > 0 ? "clocks" : "energy", count, count);
        for (int i = 0; i < count && status == SC_OK; i++)
            if (deal[i].rank == job->rank)
                status = measure(run, deal[i].task, err);
        sc_meter_unlock();
        free(deal);
        SC_TRY(sc_world_meet(job->world, status, err));
        if (d)
            d->mhz = next_clock(job, d);
    }
}

/* Ranks that share a counter cannot measure at once, so the first of each host does. */
static descent descent_of(const sc_profiling_job *job, int first, const sc_device_clocks *clocks)
{
    descent d = {.class_id = job->class_of[first], .clocks = &clocks[first], .last_j = INFINITY};
    SC_APPEND(d.ranks.values, d.ranks.count, first);
    for (int rank = first + 1; rank < job->seating.n_ranks; rank++)
        if (job->class_of[rank] == d.class_id &&
            (!job->engine->info.shares_memory || sc_world_first_on_host(job->world, rank) == rank))
            SC_APPEND(d.ranks.values, d.ranks.count, rank);
    return d;
}

static sc_ints first_rank_of_each_class(const sc_profiling_job *job)
{
    sc_ints firsts = {0};
    for (int rank = 0; job->ledger && rank < job->seating.n_ranks; rank++) {
        int i = 0;
        while (i < firsts.count && job->class_of[firsts.values[i]] != job->class_of[rank])
            i++;
        if (i == firsts.count)
            SC_APPEND(firsts.values, firsts.count, rank);
    }
    return firsts;
}

sc_status sc_phase_energy(sc_profiling_job *job, sc_error *err)
{
    const sc_energy_request *request = job->request->energy;
    meter_run run = {.job = job,
                     .metering = {job->engine, &request->meter, request->window_s,
                                  sc_world_timeout_s(job->world), between_batches, &run}};
    sc_device_clocks *clocks = sc_alloc(job->ledger ? job->seating.n_ranks : 0, sizeof *clocks);
    sc_world_gather(job->world, &request->clocks, sizeof *clocks, clocks);
    const sc_ints firsts = first_rank_of_each_class(job);
    int n_classes = firsts.count;
    sc_world_share(job->world, &n_classes, sizeof n_classes);
    sc_status status = sc_world_meet(job->world, SC_OK, err);
    for (int i = 0; i < n_classes && status == SC_OK; i++) {
        descent d = i < firsts.count ? descent_of(job, firsts.values[i], clocks) : (descent){0};
        status = run_rounds(&run, i < firsts.count ? &d : NULL, err);
        free(d.ranks.values);
    }
    free(firsts.values);
    free(clocks);
    return status;
}
