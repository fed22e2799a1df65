/* When each pipeline rank is through its passes. */
#ifndef SC_SIM_REPLAY_H
#define SC_SIM_REPLAY_H
#include "base/map.h"
#include "schedule/tape.h"

/* The tapes of the shapes that were met so far. Starts as {0}. */
typedef struct {
    sc_tape **tapes;
    int n_tapes;
    sc_map tape_at;
    int64_t entries; /* of those tapes */
    int64_t effort;  /* instructions replayed */
    int others;      /* replayers with which it shares the room for tapes */

    /* Of the last replay. */
    const sc_tape *last;
    int extrapolated; /* microbatches */
} sc_replayer;

/* As sc_tape_replay, at a cost that does not grow with the microbatches. */
void sc_replay(sc_replayer *replayer, sc_pipeline shape, const sc_duration *durations,
               double *ends_s);

/* As sc_tape_critical_path, for the last replay, which had this shape and these durations. Without
 * a tape it is the rank's own passes, which is only a bound. */
void sc_replay_critical_path(const sc_replayer *replayer, sc_pipeline shape,
                             const sc_duration *durations, int rank, sc_duration *counts);

/* About how many instructions one replay of that shape takes. */
int64_t sc_replay_effort(sc_pipeline shape);

void sc_replayer_clear(sc_replayer *replayer);

#endif
