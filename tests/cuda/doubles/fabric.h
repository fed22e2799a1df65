/* The wires between the mock GPUs, which NCCL and the runtime's copies share. GPUs go by their
 * number on the bus.
 *
 * DOUBLE_GPUS_PER_NODE=4   GPUs 0-3 are one node, 4-7 the next, and so on; unset, all are one
 * DOUBLE_SLOW_NVLINK=2,5   the NVLink between those two has half its rate; "2": all of that GPU's
 * DOUBLE_SEED=7   wires differ by up to 2%, timings have 1% of noise, and ranks start out of step
 */
#ifndef SC_TEST_FABRIC_H
#define SC_TEST_FABRIC_H
#include <stdbool.h>

/* Bytes a second, one way. */
#define DOUBLE_NVLINK_RATE 360e9
#define DOUBLE_NIC_RATE 40e9 /* Each GPU has its own. */

extern int double_own_gpu; /* the one that this process has chosen */

bool double_same_node(int gpu, int other);
double double_wire_rate(int from, int to);

/* Without a seed, 1 and 0. */
double double_jitter(void);
double double_skew_s(void); /* how long a span's first transfer waits for the peers to start it */

#endif
