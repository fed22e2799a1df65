/* One profiling job: compute with the links quiet, links with compute quiet, then both at once. */
#ifndef SC_PROFILER_H
#define SC_PROFILER_H
#include "mpi/profiling.h"
#include "mpi/world.h"

/* Collective. Whatever the status, all that was measured has been saved if it could be. */
sc_status sc_profiler_run(sc_world *world, sc_engine *engine, const sc_profiling *request,
                          sc_error *err);

#endif
