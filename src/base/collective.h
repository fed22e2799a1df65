/* The ways in which ranks exchange data. `bytes` always counts as nccl-tests does: the whole array
 * of an all-gather or reduce-scatter, and all that one rank sends in an all-to-all. */
#ifndef SC_COLLECTIVE_H
#define SC_COLLECTIVE_H

typedef enum {
    SC_SEND,
    SC_ALL_REDUCE,
    SC_ALL_GATHER,
    SC_REDUCE_SCATTER,
    SC_ALL_TO_ALL,
    SC_BROADCAST,
    SC_REDUCE,
    SC_HOST_TO_DEVICE,
    SC_DEVICE_TO_HOST,
    SC_N_COLLECTIVES
} sc_collective;

extern const char *const sc_collective_names[];

/* busbw / algbw: the share of `bytes` that crosses each rank's link. */
double sc_collective_bus_factor(sc_collective operation, int n_ranks);

#endif
