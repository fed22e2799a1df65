/* A plan's stage table, from a profile that was measured with --energy.
 *
 * An instruction takes the time that the simulator gives it. At a locked clock, each of its layers'
 * passes is stretched as it was when measured there, and draws the power that was measured there.
 * Traffic does not stretch, and draws the waiting power. Nothing is fitted or interpolated. */
#ifndef SC_ENERGY_PRICING_H
#define SC_ENERGY_PRICING_H
#include "energy/table.h"
#include "sim/sim.h"

/* With `swept`, the locked clocks that all layers share, if there are any; otherwise just clock 0.
 * The caller frees *out, which is NULL on failure. SC_ERR_INPUT: a layer has no joules. */
sc_status sc_energy_table_of_plan(const sc_problem *problem, const sc_layout *layout,
                                  const int *cut, bool swept, sc_energy_table **out, sc_error *err);

/* Of all devices, with their clocks left alone. 0 if the profile cannot tell. */
double sc_plan_energy_j(const sc_problem *problem, const sc_layout *layout, const int *cut,
                        double step_s);

#endif
