/* On two ranks: a send, an all-reduce, an all-gather and an all-to-all of argv[1] bytes. For each,
 * rank 1 prints how many came from its peer, in all and in the largest piece, as MPI's profiling
 * interface shows. */
#include "base/alloc.h"
#include "base/arith.h"
#include "mpi/launch.h"
#include "mpi/subgroup.h"
#include "mpi/transport.h"

#include <stdio.h>

static long long n_bytes, largest;

static void tally(int count, MPI_Datatype type)
{
    int size;
    MPI_Type_size(type, &size);
    n_bytes += (long long)count * size;
    largest = SC_MAX(largest, (long long)count * size);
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

int MPI_Iallgather(const void *from, int count, MPI_Datatype type, void *to, int to_count,
                   MPI_Datatype to_type, MPI_Comm comm, MPI_Request *request)
{
    tally(to_count, to_type);
    return PMPI_Iallgather(from, count, type, to, to_count, to_type, comm, request);
}

int MPI_Ialltoall(const void *from, int count, MPI_Datatype type, void *to, int to_count,
                  MPI_Datatype to_type, MPI_Comm comm, MPI_Request *request)
{
    tally(to_count, to_type);
    return PMPI_Ialltoall(from, count, type, to, to_count, to_type, comm, request);
}

int main(int argc, char **argv)
{
    const int64_t bytes = argc > 1 ? strtoll(argv[1], NULL, 10) : 32;
    const sc_collective operations[] = {SC_SEND, SC_ALL_REDUCE, SC_ALL_GATHER, SC_ALL_TO_ALL};
    sc_error err;
    sc_status status = sc_launch_start(300, &err);
    sc_world *world = sc_world_create(300);
    const int rank = sc_world_rank(world);
    const sc_subgroup pair = {world, (const int[]){0, 1}, 2, rank};
    const sc_peers peers = sc_subgroup_peers(&pair);
    sc_channel *channel = NULL;
    if (status == SC_OK)
        status = sc_mpi_transport.join(NULL, &peers, bytes, &channel, &(int64_t){0}, &err);
    for (int i = 0; i < SC_COUNT(operations) && status == SC_OK; i++) {
        const sc_message message = {operations[i], bytes, rank ? -1 : 1, rank ? 0 : -1, 1, false};
        n_bytes = largest = 0;
        status = sc_mpi_transport.start(channel, &message, &err);
        for (bool done = false; status == SC_OK && !done;)
            status = sc_mpi_transport.poll(channel, &done, &(double){0}, &err);
        if (rank == 1)
            printf("%lld %lld\n", n_bytes, largest);
    }
    if (channel)
        sc_mpi_transport.leave(channel, false);
    sc_world_free(world);
    sc_launch_finish(300);
    return (int)status;
}
