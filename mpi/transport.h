/* MPI as the transport of a backend that has none of its own. */
#ifndef SC_MPI_TRANSPORT_H
#define SC_MPI_TRANSPORT_H
#include "kernels/backend.h"

/* Over TCP, Open MPI sends up to this much at once ("eagerly"). For a longer message it first asks
 * the receiver, whose answer queues behind any data going the other way, so that the two directions
 * take turns. Messages that cross each other therefore go in pieces of this size. */
enum { SC_EAGER_BYTES = 32 << 10 };

/* It moves host buffers. The peers that it joins must come from sc_subgroup_peers. */
extern const sc_transport_api sc_mpi_transport;

/* The backend's own transports, or else sc_mpi_transport alone. */
const sc_transport_api *sc_transports_of(const sc_backend *backend, int *count);

#endif
