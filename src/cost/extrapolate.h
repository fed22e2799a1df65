/* A collective between nodes, priced from one that was measured on another group. */
#ifndef SC_EXTRAPOLATE_H
#define SC_EXTRAPOLATE_H
#include "cost/curves.h"

/* A ring sends this many messages, one after another. */
static inline int sc_ring_steps(sc_collective operation, int ranks)
{
    return (ranks - 1) * (operation == SC_ALL_REDUCE ? 2 : 1);
}

/* `from` spans nodes, and is of this operation or an all-reduce. `lean` asks for the least (-1),
 * the likeliest (0) or the most (1) that it takes; they differ only on more nodes than `from`. */
double sc_extrapolate_s(const sc_curves *curves, const sc_curve *from, sc_collective operation,
                        sc_group group, double bytes, int lean);

/* The factor by which the paths that `from` never took may change a price, for such a lean. */
double sc_extrapolation_doubt(const sc_curve *from, sc_group group, int lean);

#endif
