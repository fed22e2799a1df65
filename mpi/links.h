/* The link phase: runs its steps one after another on all ranks, and then measures again the links
 * that looked slow. */
#ifndef SC_MPI_LINKS_H
#define SC_MPI_LINKS_H
#include "mpi/job.h"

sc_status sc_phase_links(sc_profiling_job *job, sc_error *err); /* Collective. */

#endif
