/* The relaxed problem, in which an instruction may mix its clocks, for one deadline after another.
 *
 * Its dual is a flow of watts through the graph (Fulkerson, 1961): an instruction's flow is what a
 * second of its time is worth. Each push along a longest path shortens the step in the cheapest
 * way, so one sweep from the slowest step to the fastest solves every deadline. */
#ifndef SC_ENERGY_RELAX_H
#define SC_ENERGY_RELAX_H
#include "energy/graph.h"

typedef struct sc_relaxation sc_relaxation;

/* Starts at the step of least energy. The graph outlives it. */
sc_relaxation *sc_relaxation_create(const sc_energy_graph *graph);
void sc_relaxation_free(sc_relaxation *relaxation);

double sc_relaxation_step_s(const sc_relaxation *relaxation);

/* Goes on until the step meets the deadline, in whole ticks, or can be no shorter. */
void sc_relaxation_shorten(sc_relaxation *relaxation, double deadline_s);

double sc_relaxation_duration_s(const sc_relaxation *relaxation, int task);
double sc_relaxation_price_w(const sc_relaxation *relaxation, int task);

/* No choice of clocks that meets the deadline takes less. Tight for the latest deadline. */
double sc_relaxation_bound_j(const sc_relaxation *relaxation, double deadline_s);

#endif
