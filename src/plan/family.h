/* The cuts that are tried for a layout with several chunks, where there are too many to try all.
 * For use inside src/plan.
 *
 * They form a fixed family, which depends on neither the memory, the links, the recomputation nor
 * the time to beat. So the search's laws hold by construction: what makes every cut no slower, or
 * lets more of them fit, does the same for the family's best. A local search has no such property,
 * since a limit that blocks one move can send it on to a better cut. */
#ifndef SC_FAMILY_H
#define SC_FAMILY_H
#include "plan/members.h"
#include "sim/sim.h"

/* Instructions. A step with more, which takes a model deeper than any published one, gets a small
 * family, and only the member with the lowest bound is simulated. */
enum { SC_DEAR_STEP = 200000 };

/* Starts as {0}. */
typedef struct {
    sc_family *families;
    int count;
    sc_map at;
    int64_t bounds; /* of all their cuts */
    int others;     /* stores with which it shares the room for those */
} sc_families;

/* That of the simulator's layout. It lives until the next call. */
sc_family *sc_family_of(sc_families *store, const sc_sim *sim);
void sc_families_clear(sc_families *store);

#endif
