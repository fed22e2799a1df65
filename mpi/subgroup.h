/* Some of the world's ranks that measure a link together. Only they take part in its operations. */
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

/* MPI sends so much over TCP without asking first. The answer to that question would queue behind
 * data that is going the other way, and make the two directions take turns, by chance. So messages
 * that cross each other go in such pieces. */
enum { SC_EAGER_BYTES = 32 << 10 };

/* Host buffers over MPI: the links of a backend that has no transport. It joins subgroups only. */
extern const sc_transport_api sc_mpi_transport;

/* The backend's own, or else that one. */
const sc_transport_api *sc_transports_of(const sc_backend *backend, int *count);

#endif
