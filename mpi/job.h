/* What the phases of a profiling job share. For use inside mpi/. */
#ifndef SC_MPI_JOB_H
#define SC_MPI_JOB_H
#include "cluster/rounds.h"
#include "kernels/joules.h"
#include "kernels/sample.h"
#include "mpi/profiler.h"
#include "mpi/subgroup.h"

typedef struct {
    sc_world *world;
    sc_engine *engine;
    const sc_profiling *request;
    int rank;
    sc_seating seating;
    sc_work *probe;
    double probe_s;      /* this rank's forward pass, with the links quiet */
    double settled_at_s; /* as in sc_sampling */

    /* On rank 0. */
    sc_ledger *ledger;
    sc_id *class_of; /* by rank */
    bool unsaved;
    double next_save_s;
    const char *phase;
    double phase_start_s, effort_done, effort_total;
    int steps_done, steps_total;
} sc_profiling_job;

/* What ranks post. */
enum { SC_POST_SAMPLE, SC_POST_SWEEP, SC_POST_OVERHEAD, SC_POST_ENERGY };

typedef struct {
    int rank, task; /* -1 for the probe */
    int attempt;
    sc_load load;
    sc_sample sample;
} sc_sample_post;

enum { SC_MAX_SIZES = 14 };

typedef struct {
    char transport[16];
    /* Without its run, class, transport, size and time. A collective's `to` is its leader. */
    sc_transfer_row row;
    int n_sizes;
    struct {
        int64_t bytes;
        sc_stats stats;
    } sizes[SC_MAX_SIZES];
} sc_sweep_post;

typedef struct {
    int rank;
    int64_t bytes;
} sc_overhead_post;

typedef struct {
    int rank, task, mhz; /* task -1 is the wait */
    sc_joules passes[SC_N_PASSES];
} sc_energy_post;

/* ledger.c: rank 0's books. All but the first do nothing elsewhere. */
sc_status sc_ledger_open(sc_profiling_job *job, sc_error *err); /* Collective. */
sc_status sc_ledger_close(sc_profiling_job *job, sc_error *err);
void sc_ledger_note_health(sc_profiling_job *job);
void sc_ledger_begin_phase(sc_profiling_job *job, const char *phase, int steps, double effort);
void sc_ledger_step(sc_profiling_job *job, double effort);

/* compute.c. The phases are collective. */
sc_work *sc_probe_create(const sc_device_info *device);
sc_status sc_phase_probe(sc_profiling_job *job, sc_error *err);
sc_sampling sc_job_sampling(const sc_profiling_job *job); /* It keeps up the world's pulse. */
sc_status sc_phase_compute(sc_profiling_job *job, sc_error *err);

/* energy.c */
sc_status sc_phase_energy(sc_profiling_job *job, sc_error *err);
void sc_ledger_note_energy(sc_profiling_job *job, const sc_energy_post *post);

/* links.c */
sc_status sc_phase_links(sc_profiling_job *job, sc_error *err);

/* sweep.c: a channel, and timed messages on it. A failure there ends the job. */
typedef struct {
    sc_profiling_job *job;
    const sc_transport_api *api;
    sc_channel *channel;
    int64_t capacity_bytes;
} sc_wire;

/* Collective in `subgroup`, as are the next two. The time of one repeat on the slowest member, or
 * -1 if the job is stopping. */
double sc_wire_time(const sc_wire *wire, const sc_subgroup *subgroup, const sc_message *message);

/* Sizes from small to large. `thin` keeps just the two ends. False if the job is stopping. */
bool sc_wire_sweep(const sc_wire *wire, const sc_subgroup *subgroup, sc_message message, bool thin,
                   sc_sweep_post *out);

/* Times the probe and an all-reduce, each under the other, and posts the results. */
sc_status sc_wire_overlap(const sc_wire *wire, const sc_subgroup *subgroup, sc_error *err);

#endif
