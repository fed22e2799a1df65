/* Reading a device's joules and locking its clock. A clock that is locked through here is given
 * back however the process ends (kernels/watchdog.h). */
#ifndef SC_METER_H
#define SC_METER_H
#include "kernels/loader.h"

/* Plain data, so that it can be sent between ranks. */
typedef struct {
    int mhz[SC_MAX_DEVICE_CLOCKS]; /* the highest first */
    int count;
} sc_device_clocks;

/* Starts as {0}. The engine outlives it. */
typedef struct {
    const sc_meter_api *api;
    sc_counter *counter; /* NULL until it is open */
    const char *uuid;
} sc_meter;

/* SC_ERR_INPUT says why energy cannot be read here. */
sc_status sc_meter_open(sc_engine *engine, sc_meter *out, sc_error *err);
void sc_meter_close(sc_meter *meter); /* Gives the clock back. Accepts one that is not open. */

sc_status sc_meter_read(const sc_meter *meter, double *energy_j, sc_error *err);

/* Lists the clocks, and tries the highest for a moment. SC_ERR_INPUT: they cannot be locked. */
sc_status sc_meter_try_clocks(const sc_meter *meter, sc_device_clocks *out, sc_error *err);

/* One meter of a process may hold a lock. SC_STOPPED: a signal has taken the clock back for good,
 * so whatever was measured since the last call is void. */
sc_status sc_meter_lock(const sc_meter *meter, int mhz, sc_error *err);

/* Gives back the clock, if one is locked. For any path that ends the process, handlers included. */
void sc_meter_unlock(void);

#endif
