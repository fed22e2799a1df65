/* A step's passes with their times, for pictures. */
#ifndef SC_EVENTS_H
#define SC_EVENTS_H
#include "sim/sim.h"

typedef struct {
    sc_instruction instruction;
    double start_s, end_s;
} sc_event;

typedef struct {
    sc_event *events; /* rank by rank, in order */
    int *first;       /* rank r has those from first[r] up to first[r + 1] */
    int ranks, microbatches;
    double end_s; /* of the last pass; the gradients' reduction and the update follow */
} sc_events;

/* With fewer microbatches than the layout has, if need be, to stay near `most` events. */
sc_events sc_events_of(const sc_problem *problem, sc_layout layout, const int *cut, int most);
void sc_events_free(sc_events *events);

/* What mostly fills each of `count` equal slices of a rank's time; SC_N_ACTIONS where it idles. */
void sc_events_slice(const sc_events *events, int rank, int count, sc_action *out);

#define SC_LONE_STEP "2BW's step is drawn alone; in training, the steps around it fill its bubbles"

#endif
