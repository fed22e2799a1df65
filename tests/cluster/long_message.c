/* On two ranks: sends, and then all-reduces, more bytes than MPI's int counts. Rank 1 prints how
 * many MPI was given for each, as MPI's profiling interface shows. */
#include "mpi/circle.h"
#include "mpi/launch.h"

#include <stdio.h>

static long long n_bytes;

static void tally(int count, MPI_Datatype type)
{
    int size;
    MPI_Type_size(type, &size);
    n_bytes += (long long)count * size;
}

int MPI_Irecv(void *to, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    tally(count, type);
    return PMPI_Irecv(to, count, type, from, tag, comm, request);
}

int MPI_Iallreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    tally(count, type);
    return PMPI_Iallreduce(from, to, count, type, op, comm, request);
}

int main(void)
{
    const int64_t bytes = (INT64_C(4) << 30) + 32;
    sc_error err;
    sc_status status = sc_launch_start(300, &err);
    sc_team *team = sc_team_create(300);
    const int rank = sc_team_rank(team);
    const sc_circle pair = {team, (const int[]){0, 1}, 2, rank};
    const sc_peers peers = sc_circle_peers(&pair);
    sc_channel *channel = NULL;
    if (status == SC_OK)
        status = sc_mpi_transport.join(NULL, &peers, bytes, &channel, &(int64_t){0}, &err);
    for (sc_collective op = SC_SEND; op <= SC_ALL_REDUCE && status == SC_OK; op++) {
        const sc_message message = {op, bytes, rank ? -1 : 1, rank ? 0 : -1, 1, false};
        n_bytes = 0;
        status = sc_mpi_transport.start(channel, &message, &err);
        for (bool done = false; status == SC_OK && !done;)
            status = sc_mpi_transport.poll(channel, &done, &(double){0}, &err);
        if (rank == 1)
            printf("%lld\n", n_bytes);
    }
    if (channel)
        sc_mpi_transport.leave(channel, false);
    sc_team_free(team);
    sc_launch_finish(300);
    return (int)status;
}
