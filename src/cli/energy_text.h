/* How `energy` shows its result. */
#ifndef SC_ENERGY_TEXT_H
#define SC_ENERGY_TEXT_H
#include "cli/options.h"
#include "io/energy/problem.h"

void sc_energy_print(const sc_energy_problem *problem, const sc_frontier *frontier, bool json);

char *sc_energy_describe(const sc_energy_problem *problem); /* in a line, which the caller frees */

#endif
