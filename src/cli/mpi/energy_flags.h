/* `profile --energy`: what can be read and locked, found out before anything is measured. */
#ifndef SC_ENERGY_FLAGS_H
#define SC_ENERGY_FLAGS_H
#include "cli/options.h"
#include "mpi/profiler.h"

/* Collective, after a meeting. For a failure that does not end the job, as one brought to a meeting
 * would: rank 0 prints the warning with the first cause. */
bool sc_all_succeed(sc_world *world, sc_status own, const sc_error *cause, const char *warning);

/* Collective. Opens the meter on all ranks or, with that warning, on none. */
sc_status sc_meter_open_on_all(sc_world *world, sc_engine *engine, const char *warning,
                               sc_meter *out, sc_error *err);

/* Collective. The meter stays closed if no energy is to be measured. The caller closes it, also on
 * failure. */
sc_status sc_energy_request_open(const sc_args *args, bool has_layers, sc_world *world,
                                 sc_engine *engine, sc_energy_request *out, sc_error *err);

#endif
