/* How ranks learn each other's hosts at start-up, before there are heartbeats. For use inside
 * mpi/. */
#ifndef SC_RENDEZVOUS_H
#define SC_RENDEZVOUS_H
#include <mpi.h>

typedef struct {
    char host[128];
    int first_on_host;
} sc_member;

/* Collective. Gives every rank's row, which the caller frees, and with several ranks a communicator
 * of their own. If one does not report within patience_s, it ends the job with status 1. */
sc_member *sc_rendezvous(int rank, int size, double patience_s, MPI_Comm *comm);

#endif
