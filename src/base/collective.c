#include "base/collective.h"

#include <stddef.h>

const char *const sc_collective_names[] = {
    "send",      "all_reduce", "all_gather",     "reduce_scatter", "all_to_all",
    "broadcast", "reduce",     "host_to_device", "device_to_host", NULL};

double sc_collective_bus_factor(sc_collective operation, int n_ranks)
{
    const double others = (n_ranks - 1.0) / n_ranks;
    switch (operation) {
    case SC_ALL_REDUCE:
        return 2 * others;
    case SC_ALL_GATHER:
    case SC_REDUCE_SCATTER:
    case SC_ALL_TO_ALL:
        return others;
    default:
        return 1;
    }
}
