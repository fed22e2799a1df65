/* Executes a plan: the schedule's own instructions, on stand-in layers, with real transfers.
 *
 * Each rank first writes its whole step down as a script of launches and messages, and places every
 * tensor as a caching allocator would. It then plays that script once for each step. */
#ifndef SC_REHEARSE_H
#define SC_REHEARSE_H
#include "framework/layout.h"
#include "kernels/loader.h"
#include "model/model.h"
#include "mpi/world.h"

/* Calls out of a step, with the device at rest. A failure ends the job. */
typedef struct {
    sc_status (*before_instruction)(void *context, int index, sc_error *err); /* among the rank's */
    sc_status (*at_step)(void *context, int step, bool ended, sc_error *err); /* of those timed */
    void *context;
} sc_rehearsal_hooks;

/* The same on all ranks. The layout keeps the planner's rules, and has a GPU for each rank. */
typedef struct {
    const sc_model *model;
    sc_job job;
    sc_layout layout;
    const int *cut;
    sc_runtime runtime;
    const sc_rehearsal_hooks *hooks; /* May be NULL. */
} sc_rehearsal;

/* A rank's pipeline rank, and its place among the GPUs of that: tp counts fastest, then cp. */
typedef struct {
    int pipeline, place;
} sc_seat;

sc_seat sc_rehearsal_seat(const sc_rehearsal *plan, int rank);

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
