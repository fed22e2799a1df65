/* Executes a plan: the schedule's own instructions, on stand-in layers, with real transfers.
 *
 * Each rank first writes its whole step down as a script of launches and messages, and places every
 * tensor as a caching allocator would. It then plays that script once for each step. */
#ifndef SC_REHEARSE_H
#define SC_REHEARSE_H

#include "kernels/loader.h"
#include "mpi/rehearse/plan.h"
#include "mpi/world.h"

/* Of one rank. Plain data, so that it can be sent between ranks. */
typedef struct {
    int pipeline_rank;
    double busy_s;           /* the median step, less its waits for other stages */
    int64_t peak_bytes;      /* the most that its tensors and workspace held at one time */
    int64_t allocated_bytes; /* what it took from the device for them */
} sc_rehearsed;

typedef struct {
    int count;       /* to time, after one that warms up */
    double *times_s; /* receives them, on every rank */
    void (*progress)(void *context, int done, int total, double left_s); /* May be NULL. */
    void *context;
} sc_rehearsal_steps;

/* Collective. SC_ERR_RUN: a rank has too little memory. A failure once messages are under way ends
 * the job. */
sc_status sc_rehearse(sc_world *world, sc_engine *engine, const sc_rehearsal *plan,
                      const sc_rehearsal_steps *steps, sc_rehearsed *out, sc_error *err);

#endif
