/* Ranks that measure a link together. Only they take part in its collectives, which go by point-
 * to-point messages, with the world's deadlines. */
#ifndef SC_SUBGROUP_H
#define SC_SUBGROUP_H
#include "kernels/backend.h"
#include "mpi/world.h"

typedef struct {
    sc_world *world;
    const int *members; /* ranks of the world */
    int count, place;   /* this rank is members[place] */
} sc_subgroup;

/* Collective. Each value becomes the largest of any member's. */
void sc_subgroup_max(const sc_subgroup *subgroup, double *values, int count);

/* For a transport's `join`. Its context is the subgroup, which outlives the call. */
sc_peers sc_subgroup_peers(const sc_subgroup *subgroup);

#endif
