/* After each transfer, all members take the slowest one's time. So they all make the same
 * choices about repeats and sizes, and none waits for a message that the others have skipped. */
#include "mpi/sweep.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "mpi/compute.h"
#include "mpi/transport.h"

#include <math.h>
#include <stdio.h>

enum { MAX_SAMPLES = 7, MAX_REPEATS = 50 };

#define BATCH_S 0.5e-3  /* short messages repeat for this long, to outlast the ranks' skew */
#define BUDGET_S 0.03   /* for one size, once it has three samples */
#define LONGEST_S 0.125 /* beyond this, the next size would take over half a second */
#define FALLING 0.97    /* of the last size's rate; any less is more than noise */
#define AGREEING 0.1    /* the share by which two samples of a long transfer may differ */

static void start(const sc_wire *wire, const sc_message *message)
{
    sc_error err;
    if (wire->api->start(wire->channel, message, &err) != SC_OK)
        sc_world_abort(wire->job->world, err.message);
}

static bool is_done(const sc_wire *wire, double *elapsed_s)
{
    sc_error err;
    bool done = false;
    if (wire->api->poll(wire->channel, &done, elapsed_s, &err) != SC_OK)
        sc_world_abort(wire->job->world, err.message);
    return done;
}

/* The largest of the members' times, or -1 if any has learned that the job is stopping. */
static double agree(const sc_subgroup *subgroup, double time_s)
{
    double values[] = {time_s, sc_world_pulse(subgroup->world, false)};
    sc_subgroup_max(subgroup, values, SC_COUNT(values));
    return values[1] > 0 ? -1 : fmax(values[0], 1e-9);
}

double sc_wire_time(const sc_wire *wire, const sc_subgroup *subgroup, const sc_message *message)
{
    double elapsed_s = 0;
    start(wire, message);
    for (const double since_s = sc_clock_now_s(); !is_done(wire, &elapsed_s);)
        sc_world_keep_waiting(subgroup->world, since_s,
                              subgroup->count == 2 ? subgroup->members[1 - subgroup->place] : -1);
    return agree(subgroup, elapsed_s / message->repeats);
}

static int repeats_for(double time_s)
{
    return (int)fmin(ceil(BATCH_S / time_s), MAX_REPEATS);
}

/* Times one size. The first transfer may be slow, since NCCL connects to a peer and sets up an
 * algorithm when it first needs them, which may be at any size. So it counts only for long
 * transfers, where samples are costly, and only if the second agrees with it.
 *
 * The time of one short message is mostly the skew between the ranks' starts. So a sample is a
 * batch that lasts BATCH_S, and each sample sizes the next batch. */
static bool sample(const sc_wire *wire, const sc_subgroup *subgroup, sc_message message,
                   sc_stats *out)
{
    message.repeats = 1;
    const double first_s = sc_wire_time(wire, subgroup, &message);
    const double second_s = first_s < 0 ? -1 : sc_wire_time(wire, subgroup, &message);
    if (second_s < 0)
        return false;
    message.repeats = repeats_for(second_s);
    const bool is_long = second_s > LONGEST_S && message.bytes >= 1 << 20;
    double times_s[MAX_SAMPLES] = {second_s, first_s};
    int count = (message.repeats == 1) + (is_long && fabs(first_s / second_s - 1) < AGREEING);
    double spent_s = count * second_s;
    for (; count < (is_long ? 2 : 3) || (count < MAX_SAMPLES && spent_s < BUDGET_S); count++) {
        times_s[count] = sc_wire_time(wire, subgroup, &message);
        if (times_s[count] < 0)
            return false;
        spent_s += times_s[count] * message.repeats;
        message.repeats = repeats_for(times_s[count]);
    }
    *out = sc_stats_of(times_s, count);
    return true;
}

/* Only time ends a sweep before the buffer does. A rate that has levelled out may rise again, as
 * when NCCL gives a larger send more channels. Larger sizes are priced from the last one, which
 * errs while the rate is still falling, as after a shaper's burst; then it takes one size more. */
static bool is_far_enough(int64_t size, double time_s, bool rate_falls)
{
    return size > 1024 && time_s > (rate_falls ? 4 : 1) * LONGEST_S;
}

bool sc_wire_sweep(const sc_wire *wire, const sc_subgroup *subgroup, sc_message message, bool thin,
                   sc_sweep_post *out)
{
    const int64_t unit = 16 * (int64_t)(message.operation == SC_SEND ? 1 : subgroup->count);
    double before = 0;
    out->n_sizes = 0;
    snprintf(out->transport, sizeof out->transport, "%s", wire->api->name);
    for (int64_t size = 16; size <= wire->capacity_bytes; size *= size < 1024 ? 64 : 4) {
        const int64_t bytes = SC_MAX(size / unit, 1) * unit;
        if (bytes > wire->capacity_bytes || (out->n_sizes > 0 && bytes == message.bytes))
            continue;
        const int at = thin ? SC_MIN(out->n_sizes, 1) : out->n_sizes;
        out->sizes[at].bytes = message.bytes = bytes;
        if (!sample(wire, subgroup, message, &out->sizes[at].stats))
            return false;
        out->n_sizes = at + 1;
        const double time_s = out->sizes[at].stats.min_s, rate = (double)bytes / time_s;
        if (is_far_enough(size, time_s, rate < FALLING * before))
            break;
        before = rate;
    }
    return true;
}

/* Chooses the all-reduce that runs beside the probe: its size and repeats make it outlast four
 * of the probe's passes. *quiet gets the time of one, with the device idle. */
static bool choose_reference(const sc_wire *wire, const sc_subgroup *subgroup, sc_message *message,
                             sc_stats *quiet)
{
    const int64_t unit = 16 * (int64_t)subgroup->count;
    const double wanted_s = 4 * agree(subgroup, wire->job->probe_s);
    for (int64_t size = 1 << 18; wanted_s > 0; size *= 4) {
        message->bytes = SC_MAX(size / unit, 1) * unit;
        if (!sample(wire, subgroup, *message, quiet))
            return false;
        if (quiet->median_s >= wanted_s || 4 * size > wire->capacity_bytes) {
            message->repeats = (int)fmin(ceil(wanted_s / quiet->median_s), MAX_REPEATS);
            return true;
        }
    }
    return false;
}

typedef struct {
    double *passes_s;
    int n_passes;
} record;

/* The quiet probe ran on a warm GPU, and a cool one would hide what the transfer costs it. */
static bool settle(const sc_wire *wire, const sc_subgroup *subgroup, sc_program *probe)
{
    const sc_sampling sampling = sc_job_sampling(wire->job);
    sc_error err;
    const sc_status status = sc_sample_settle(wire->job->engine, probe, &sampling, &err);
    if (status != SC_OK && status != SC_STOPPED)
        sc_world_abort(subgroup->world, err.message);
    return agree(subgroup, 0) > 0;
}

/* Runs the probe over and over during the transfer, and gives the transfer's time. MPI moves
 * data only while it is polled, on the core that computes, so that time is added to the probe's. */
static double run_both(const sc_wire *wire, const sc_subgroup *subgroup, const sc_message *message,
                       sc_program *probe, record *busy)
{
    const bool polls_on_device = wire->api == &sc_mpi_transport;
    const double since_s = sc_clock_now_s();
    double elapsed_s = 0, sum_s = 0;
    int count = 0;
    sc_error err;
    start(wire, message);
    for (bool done = false; !done; count++) {
        double pass_s;
        if (sc_program_time(probe, SC_FORWARD, sc_world_timeout_s(subgroup->world), &pass_s,
                            &err) != SC_OK)
            sc_world_abort(subgroup->world, err.message);
        const double polled_s = sc_clock_now_s();
        done = is_done(wire, &elapsed_s);
        sum_s += pass_s + (polls_on_device ? sc_clock_now_s() - polled_s : 0);
        sc_world_keep_waiting(subgroup->world, since_s, -1);
    }
    SC_APPEND(busy->passes_s, busy->n_passes, sum_s / count);
    return agree(subgroup, elapsed_s / message->repeats);
}

static void post_reference(const sc_wire *wire, sc_load load, int64_t bytes, sc_stats stats)
{
    const sc_seating *seating = &wire->job->seating;
    sc_sweep_post post = {.row = {.operation = SC_ALL_REDUCE,
                                  .from = -1,
                                  .group = -1,
                                  .ranks = seating->n_ranks,
                                  .nodes = seating->n_nodes,
                                  .load = load,
                                  .attempt = 1},
                          .n_sizes = 1,
                          .sizes = {{bytes, stats}}};
    snprintf(post.transport, sizeof post.transport, "%s", wire->api->name);
    if (wire->job->rank == 0)
        sc_world_post(wire->job->world, SC_POST_SWEEP, &post, sizeof post);
}

sc_status sc_wire_overlap(const sc_wire *wire, const sc_subgroup *subgroup, sc_error *err)
{
    sc_profiling_job *job = wire->job;
    sc_message message = {.operation = SC_ALL_REDUCE, .to = -1, .from = -1};
    sc_program *probe;
    const sc_status status =
        sc_program_create(job->engine, job->probe, (sc_program_options){0}, &probe, err);
    double failed = status != SC_OK, transfers_s[3], spent_s = 0;
    sc_subgroup_max(subgroup, &failed, 1);

    sc_stats quiet;
    record busy = {0};
    int count = 0;
    bool going = failed == 0 && choose_reference(wire, subgroup, &message, &quiet) &&
                 settle(wire, subgroup, probe);
    for (; going && count < SC_COUNT(transfers_s) && spent_s < 1; count++) {
        transfers_s[count] = run_both(wire, subgroup, &message, probe, &busy);
        going = transfers_s[count] > 0;
        spent_s += transfers_s[count] * message.repeats;
    }
    if (going) {
        sc_sample_post post = {.rank = job->rank, .task = -1, .load = SC_LOAD_BUSY};
        post.sample.passes[SC_FORWARD] = sc_stats_of(busy.passes_s, busy.n_passes);
        sc_world_post(job->world, SC_POST_SAMPLE, &post, sizeof post);
        post_reference(wire, SC_LOAD_QUIET, message.bytes, quiet);
        post_reference(wire, SC_LOAD_BUSY, message.bytes, sc_stats_of(transfers_s, count));
    }
    free(busy.passes_s);
    sc_program_free(probe);
    return status == SC_ERR_MEMORY ? SC_OK : status;
}
