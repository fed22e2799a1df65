/* The energy of a pass, from a counter that may update only every 100 ms.
 *
 * The pass runs over and over in short batches. A window opens when the counter has just moved and
 * closes when it has just moved again, so it is off by one batch at most, not by one update. */
#ifndef SC_JOULES_H
#define SC_JOULES_H
#include "kernels/meter.h"
#include "kernels/program.h"

typedef struct {
    sc_engine *engine;
    const sc_meter *meter;
    double window_s;  /* at least, in the device's time */
    double timeout_s; /* for any one batch */
    /* Called between batches. Anything but SC_OK ends the measuring with that status. */
    sc_status (*between)(void *context, sc_error *err);
    void *context;
} sc_metering;

/* Of one pass, or of one second's wait. */
typedef struct {
    double time_s, energy_j;
    double window_s; /* 0 for a pass that the work does not have */
} sc_joules;

/* Sets SC_N_PASSES results. SC_ERR_RUN: the counter stands still, among other faults. */
sc_status sc_joules_of_work(const sc_metering *metering, const sc_work *work, sc_joules *passes,
                            sc_error *err);
sc_status sc_joules_of_waiting(const sc_metering *metering, sc_joules *out, sc_error *err);

#endif
