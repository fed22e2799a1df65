/* The `rehearse` command, on every rank. Rank 0 alone reads the plan and prints. */
#ifndef SC_CLI_REHEARSE_H
#define SC_CLI_REHEARSE_H
#include "cli/options.h"
#include "io/plan_file.h"
#include "mpi/rehearse/rehearse.h"

/* Collective. `status` and `err` tell how this rank's command line was read. It leaves the world,
 * and gives the exit status. */
int sc_rehearse_command(const sc_args *args, sc_world *world, sc_status status, sc_error *err);

/* What a rehearsal found. */
typedef struct {
    const sc_stored_plan *plan;
    const sc_device_info *device;
    const double *steps_s;
    const sc_rehearsed *ranks; /* all of the job's */
    int n_steps, n_ranks;
    double step_j; /* of all ranks, in the mean; 0 if it was not read */
} sc_rehearsal_outcome;

void sc_rehearsal_print(const sc_rehearsal_outcome *outcome, bool json);

#endif
