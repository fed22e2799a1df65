/* Where to cut the model for one layout. */
#ifndef SC_CUT_H
#define SC_CUT_H
#include "plan/cutter.h"

/* All of these set the simulator's layout. `cut` has room for a bound more than the cutpoints. */

/* The fastest cut that fits. block:K with K left open gets the fastest count from 1 up. */
sc_cut_result sc_cut_fastest(const sc_cut_request *request, sc_layout *layout, int *cut);

/* Its outcome as far as it shows without a replay, with a lower bound as step_s. `relaxed` may be
 * NULL. `cut` is scratch. */
sc_cut_result sc_cut_bound(const sc_cut_request *request, const sc_layout *layout,
                           const sc_relaxed *relaxed, int *cut);

/* A dearer and closer one: the fastest cut of the relaxed layout. It is worth that where the
 * simulator's layout has a loose bound. */
sc_cut_result sc_cut_close_bound(const sc_cut_request *request, const sc_layout *layout,
                                 const sc_relaxed *relaxed, int *cut);
bool sc_cut_bound_is_loose(const sc_sim *sim);

/* Whether a layout with that many stages and several chunks takes its cut from a family, in which
 * each rank's chunks are about equal. With 0 stages: whether all such layouts do. */
bool sc_cut_evens_chunks(const sc_sim *sim, int n_stages);

/* The cut with the lowest peak, whatever the limit. Gives that peak, as sc_sim_peak_bytes does. */
double sc_cut_smallest(const sc_cut_request *request, sc_layout *layout, int *cut);

#endif
