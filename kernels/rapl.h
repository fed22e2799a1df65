/* The CPU's meter: the RAPL counters of all of a host's packages, through Linux's powercap files.
 * STAGECUT_POWERCAP names their folder where it is not /sys/class/powercap, as in a container. */
#ifndef SC_RAPL_H
#define SC_RAPL_H
#include "kernels/backend.h"

extern const sc_meter_api sc_rapl_meter;

#endif
