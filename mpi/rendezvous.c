#include "mpi/rendezvous.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "mpi/launch.h"

#include <unistd.h>

/* Rank 0 first waits for a message from each rank. A host whose network is down from the start
 * would hang a collective, which could not say which host it was. */
static void take_roll_call(sc_member *members, int size, double patience_s)
{
    MPI_Request *requests = sc_alloc(size, sizeof(MPI_Request));
    for (int rank = 1; rank < size; rank++)
        MPI_Irecv(&members[rank], sizeof *members, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                  &requests[rank]);
    const double deadline_s = sc_clock_now_s() + patience_s;
    for (int rank = 1, here; rank < size; rank += here) {
        MPI_Test(&requests[rank], &here, MPI_STATUS_IGNORE);
        if (here)
            continue;
        sc_clock_sleep(1e-4);
        if (sc_clock_now_s() < deadline_s)
            continue;
        sc_error err;
        sc_error_set(&err,
                     "rank %d, the next after rank %d on %s, has not reported for %.1f s, in phase "
                     "'start-up'; check its host's network, or leave that host out",
                     rank, rank - 1, members[rank - 1].host, patience_s);
        sc_launch_abort(err.message);
    }
    free(requests);
}

sc_member *sc_rendezvous(int rank, int size, double patience_s, MPI_Comm *comm)
{
    sc_member *members = sc_alloc(size, sizeof *members), me = {0};
    gethostname(me.host, sizeof me.host - 1);
    members[0] = me;
    if (size == 1)
        return members;
    patience_s += size / 8.0; /* for the first connections */
    if (rank == 0)
        take_roll_call(members, size, patience_s);
    sc_launch_guard(patience_s, "finding the other ranks");
    if (rank > 0)
        MPI_Send(&me, sizeof me, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    MPI_Comm host;
    MPI_Comm_dup(MPI_COMM_WORLD, comm);
    MPI_Comm_split_type(*comm, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
    MPI_Allreduce(&rank, &me.first_on_host, 1, MPI_INT, MPI_MIN, host);
    MPI_Comm_free(&host);
    MPI_Allgather(&me, sizeof me, MPI_BYTE, members, sizeof me, MPI_BYTE, *comm);
    sc_launch_unguard();
    return members;
}
