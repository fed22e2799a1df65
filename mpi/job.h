/* What the phases of a profiling job share. For use inside mpi/. */
#ifndef SC_MPI_JOB_H
#define SC_MPI_JOB_H
#include "cluster/rounds.h"
#include "kernels/joules.h"
#include "kernels/sample.h"
#include "mpi/profiling.h"
#include "mpi/world.h"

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

#endif
