/* Timing work with the links quiet. For use inside mpi/. */
#ifndef SC_MPI_COMPUTE_H
#define SC_MPI_COMPUTE_H
#include "mpi/job.h"

/* The probe is one small work that every rank times. Layers are dealt out, so each is timed on few
 * devices; only the probe can tell a slow device from a slow layer. */
sc_work *sc_probe_create(const sc_device_info *device);
sc_sampling sc_job_sampling(const sc_profiling_job *job); /* It keeps up the world's pulse. */

/* Collective. */
sc_status sc_phase_probe(sc_profiling_job *job, sc_error *err);
sc_status sc_phase_compute(sc_profiling_job *job, sc_error *err);

#endif
