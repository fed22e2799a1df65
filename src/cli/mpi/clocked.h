/* `rehearse --frequency-server`: each rank fetches its clocks, sets them, and counts its joules. */
#ifndef SC_CLI_CLOCKED_H
#define SC_CLI_CLOCKED_H
#include "io/energy/client.h"
#include "kernels/meter.h"
#include "mpi/rehearse/rehearse.h"

/* Starts as {0}, and stays where it was opened. */
typedef struct {
    sc_world *world;
    sc_frequency_client client;
    sc_clock_list list;
    sc_meter meter;
    bool locks, counts; /* Of ranks that share a counter, the first counts. */
    double start_j, *steps_j;
    sc_rehearsal_hooks hooks;
} sc_clocked_run;

/* Collective. The caller closes it, also on failure. SC_ERR_INPUT: the clocks are not this plan's,
 * or there is no permission to set them. */
sc_status sc_clocked_open(const char *url, sc_world *world, sc_engine *engine,
                          const sc_rehearsal *plan, int n_steps, sc_clocked_run *out,
                          sc_error *err);
void sc_clocked_close(sc_clocked_run *run);

/* Collective. Tells the server, and gives rank 0 all ranks' joules for a mean step, or 0. */
sc_status sc_clocked_finish(sc_clocked_run *run, const double *times_s, int n_steps, double *step_j,
                            sc_error *err);

#endif
