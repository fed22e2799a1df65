/* Each rank but the first sends a message after the first has stopped listening. Rank 0 prints how
 * many messages nobody received, as MPI's profiling interface shows. */
#include "base/clock.h"
#include "mpi/launch.h"
#include "mpi/world.h"

#include <stdio.h>

static int unreceived;

int MPI_Isend(const void *from, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    unreceived++;
    return PMPI_Isend(from, count, type, to, tag, comm, request);
}

int MPI_Recv(void *to, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    unreceived--;
    return PMPI_Recv(to, count, type, from, tag, comm, status);
}

int main(void)
{
    sc_error err;
    if (sc_launch_start(300, &err) != SC_OK)
        return 1;
    sc_world *world = sc_world_create(300);
    const int rank = sc_world_rank(world);
    unreceived = 0;
    if (rank > 0) {
        sc_clock_sleep(0.1);
        sc_world_post(world, 0, "late", 5);
    }
    sc_world_free(world);
    int all;
    MPI_Reduce(&unreceived, &all, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d\n", all);
    sc_launch_finish(300);
    return 0;
}
