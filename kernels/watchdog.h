/* A process that resets a GPU's clock once the rank that locked it is gone, however that ended.
 *
 * The driver keeps a lock after its process has died, and SIGKILL runs no handler. So a rank starts
 * this program again, in a session of its own, and holds one end of a socket to it. The kernel
 * closes that end when the rank dies. */
#ifndef SC_WATCHDOG_H
#define SC_WATCHDOG_H
#include "base/error.h"

#include <stdbool.h>

/* A program that locks clocks hands `PROGRAM --reset-clock-after-rank UUID` to sc_watchdog_main. */
#define SC_WATCHDOG_FLAG "--reset-clock-after-rank"
int sc_watchdog_main(const char *uuid);

/* Returns once the watchdog has found the GPU. The caller closes the socket. */
sc_status sc_watchdog_start(const char *uuid, int *socket, sc_error *err);

/* Says whether the clock may be locked from now on. False if the watchdog has died. */
bool sc_watchdog_tell(int socket, bool locked);

/* Acts as the rank's death, and waits. True if the clock is free. Safe in a signal handler. */
bool sc_watchdog_trigger(int socket);

#endif
