/* Rank 0's record of a profiling job: who takes part, results as they arrive, saving and progress.
 * On the other ranks, these only note the phase. For use inside mpi/. */
#ifndef SC_MPI_LEDGER_H
#define SC_MPI_LEDGER_H
#include "mpi/job.h"

sc_status sc_ledger_open(sc_profiling_job *job, sc_error *err); /* Collective. */
sc_status sc_ledger_close(sc_profiling_job *job, sc_error *err);
void sc_ledger_note_health(sc_profiling_job *job);
void sc_ledger_begin_phase(sc_profiling_job *job, const char *phase, int steps, double effort);
void sc_ledger_step(sc_profiling_job *job, double effort);

#endif
