/* Pipeline schedules as data: what each rank runs, and in which order.
 * A model is cut into ranks x chunks stages. Each schedule is a row in schedule.c, which says where
 * a stage runs, what the order is, how much is in flight, and how short a step can be. */
#ifndef SC_SCHEDULE_H
#define SC_SCHEDULE_H
#include "schedule/instructions.h"
#include "schedule/lower_bounds.h"

#include <stdbool.h>
#include <stdint.h>

extern const char *const sc_schedule_names[];

/* What the rest of the program must know of a schedule, beside its order. */
typedef struct {
    bool has_chunks;     /* a rank holds two stages or more; otherwise exactly one */
    bool defers_weights; /* weight gradients are instructions of their own, and are deferred */
    bool reruns_stages;  /* all stages but the last keep only their input, and run again */
    bool no_flush;   /* the next step fills it while this one drains, on a second set of weights */
    bool on_request; /* It changes what is trained, so it is tried only if there is no other. */
} sc_schedule_traits;

sc_schedule_traits sc_schedule_traits_of(sc_schedule_kind kind);

/* The form of `kind` that runs that many chunks on a rank: 1F1B with several is the interleaved
 * schedule, and the other way round. A kind without such a form stays as it is. */
sc_schedule_kind sc_schedule_for_chunks(sc_schedule_kind kind, int chunks);
bool sc_schedule_takes_chunks(sc_schedule_kind kind, int chunks);

/* Whether its schedule takes its chunks and its microbatches: interleaving needs a multiple of the
 * ranks, and DualPipeV twice the ranks or more. Everything below needs that. */
bool sc_pipeline_is_valid(sc_pipeline shape);

/* Where stages run. A rank's chunks count from 0, in the order of their stages. */
int sc_pipeline_stage(sc_pipeline shape, int rank, int chunk);
int sc_pipeline_rank(sc_pipeline shape, int stage);
int sc_pipeline_chunk(sc_pipeline shape, int stage);

/* The ranks form a ring. This is the next (way 1) or the one before (way -1). */
int sc_pipeline_neighbour(sc_pipeline shape, int rank, int way);

/* The way from a stage's rank to the next stage's; 0 where a V turns on one rank. */
int sc_pipeline_way(sc_pipeline shape, int stage);

extern const char *const sc_action_names[]; /* also those of Zeus's protocol and Perseus's table */

/* As bits: those that place their stages as this one does, and defer or rerun the same passes. */
unsigned sc_schedules_like(sc_schedule_kind kind);

/* Each trait, if any of the schedules has it that the shape's ranks and
 * microbatches allow. */
sc_schedule_traits sc_schedule_best_traits(unsigned schedules, sc_pipeline shape, int most_stages);

sc_schedule *sc_schedule_create(sc_pipeline shape);
void sc_schedule_free(sc_schedule *schedule); /* Accepts NULL. */

/* As sc_tape_replay, with no tape. False if its order cannot be made as it runs. */
bool sc_schedule_replay_once(sc_pipeline shape, const sc_duration *durations, double *rank_end_s);

/* The most forward passes whose backward a rank has not yet run. For Varuna's, a bound. */
int sc_schedule_in_flight(sc_pipeline shape, int rank);

/* At one moment, each of the rank's stages has at least so many. */
int sc_schedule_least_in_flight(sc_pipeline shape, int rank);

/* The most backward passes of one stage whose weight gradients wait while the rank runs something
 * else. For DualPipeV, a bound. */
int sc_schedule_deferred(sc_pipeline shape, int rank);

/* How many of those wait while the most are in flight. The others take the place of one that was
 * in flight, once the step has no more forward passes to start. */
int sc_schedule_deferred_beside(sc_pipeline shape, int rank);

/* The most that a rank holds, if a microbatch in flight in stage s holds stage_bytes[s]. */
double sc_schedule_peak_bytes(sc_pipeline shape, int rank, const double *stage_bytes);

/* No step is shorter, however it is cut, if one microbatch takes work_s in all stages together and
 * at least busiest_s on some rank. */
double sc_schedule_lower_bound_s(sc_pipeline shape, double work_s, double busiest_s);

/* With one chunk: the schedule's bound for a stage. */
sc_stage_bound *sc_schedule_stage_bound(sc_schedule_kind kind);

/* With several: no rank ends sooner, under durations as for sc_tape_replay. */
void sc_schedule_bound_ends(sc_pipeline shape, const sc_duration *durations, double *ends_s);

#endif
