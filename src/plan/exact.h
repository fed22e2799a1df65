/* The fastest of all cuts, by branch and bound. For use inside src/plan. */
#ifndef SC_EXACT_H
#define SC_EXACT_H
#include "sim/sim.h"

typedef struct {
    double step_s;  /* INFINITY, with no cut, if none was found */
    double least_s; /* no cut that fits is faster; 0 if that is not known */
    int64_t effort; /* in the units of sc_ranking_effort */
    bool gave_up;   /* at its limit of effort */
} sc_exact_result;

typedef struct {
    double below_s;  /* Only faster cuts count. */
    double enough_s; /* The work ends once no cut can be faster than this, */
    bool wants_any;  /* or at the first that counts. */
    bool is_brief;   /* It does only the first rounds of the work. */
} sc_exact_goal;

/* Looks for the fastest cut of the simulator's layout that fits.
 *
 * With one chunk, `cut` was just simulated and took below_s or more; below_s stands if none is
 * found. A long pipeline has too many rivals to try, so the work is limited. With several chunks
 * the work has no limit, so the cuts must be few. */
sc_exact_result sc_exact_cut(sc_sim *sim, sc_exact_goal goal, int *cut);

/* False for a pipeline of one chunk that is so long that it keeps its first cut. */
bool sc_exact_can_improve(const sc_sim *sim);

#endif
