/* The energy phase: joules for every work at the device's own clock, then at locked clocks from the
 * top down. All works go through the same clocks, so that any stage is a sum of rows. */
#ifndef SC_MPI_ENERGY_H
#define SC_MPI_ENERGY_H
#include "mpi/job.h"

sc_status sc_phase_energy(sc_profiling_job *job, sc_error *err); /* Collective. */

#endif
