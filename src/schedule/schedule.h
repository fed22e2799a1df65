/* Pipeline schedules as data: what each rank runs, and in which order. No times live here.
 * A model is cut into ranks x chunks stages, and stage s runs on rank s % ranks. */
#ifndef SC_SCHEDULE_H
#define SC_SCHEDULE_H
#include <stdbool.h>
#include <stdint.h>

/* The simplest first: ties go to it. */
typedef enum {
    SC_1F1B,
    SC_GPIPE,
    SC_INTERLEAVED,
    SC_ZERO_BUBBLE,
    SC_VARUNA,
    SC_2BW,
    SC_N_SCHEDULES
} sc_schedule_kind;

extern const char *const sc_schedule_names[];

/* What the rest of the program must know of a schedule, beside its order. */
typedef struct {
    bool defers_weights; /* weight gradients are instructions of their own, and are put off */
    bool reruns_stages;  /* all stages but the last keep only their input, and run again */
    bool no_flush;   /* the next step fills it while this one drains, on a second set of weights */
    bool on_request; /* tried only if a flag names it, or the framework has no other */
} sc_schedule_traits;

sc_schedule_traits sc_schedule_traits_of(sc_schedule_kind kind);

/* Only an interleaved pipeline has several chunks, and its ranks divide its microbatches. */
typedef struct {
    sc_schedule_kind kind;
    int ranks, chunks, microbatches;
} sc_pipeline;

/* A backward includes the weight gradients, and any recomputation, unless the schedule has
 * instructions for those. */
typedef enum {
    SC_DO_FORWARD,
    SC_DO_BACKWARD,
    SC_DO_WEIGHTS,
    SC_DO_RECOMPUTE,
    SC_N_ACTIONS
} sc_action;

extern const char *const sc_action_names[]; /* also those of Zeus's protocol and Perseus's table */

typedef struct {
    sc_action action;
    int stage, microbatch;
} sc_instruction;

typedef struct {
    sc_pipeline shape;
    sc_instruction *instructions; /* rank by rank */
    int *first;                   /* rank r has those from first[r] up to first[r + 1] */
} sc_schedule;

sc_schedule *sc_schedule_create(sc_pipeline shape);
void sc_schedule_free(sc_schedule *schedule); /* Accepts NULL. */

/* The most forward passes whose backward a rank has not yet run. For Varuna's, a bound. */
int sc_schedule_in_flight(sc_pipeline shape, int rank);

/* The most backward passes whose weight gradients wait while the rank runs something else. */
int sc_schedule_deferred(sc_pipeline shape, int rank);

/* The most that a rank holds, if a microbatch in flight in stage s holds stage_bytes[s]. */
double sc_schedule_peak_bytes(sc_pipeline shape, int rank, const double *stage_bytes);

#endif
