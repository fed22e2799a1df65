#include "mpi/subgroup.h"

#include "base/alloc.h"

#include <math.h>
#include <string.h>

typedef void combiner(void *into, const void *from, size_t bytes);

static void pass(const sc_subgroup *subgroup, int place, bool sends, void *data, size_t bytes)
{
    MPI_Request request;
    const int peer = subgroup->members[place];
    if (sends)
        MPI_Isend(data, (int)bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(data, (int)bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
    sc_world_wait(subgroup->world, &request, peer);
}

/* An all-reduce: up a binomial tree to the first member, and down again. MPI's own would need a
 * communicator for each subgroup, which for every pair of ranks would cost far more. */
static void combine_all(const sc_subgroup *subgroup, void *data, size_t bytes, combiner *combine)
{
    void *theirs = sc_alloc((int64_t)bytes, 1);
    int step = 1;
    for (; step < subgroup->count && subgroup->place % (2 * step) == 0; step *= 2)
        if (subgroup->place + step < subgroup->count) {
            pass(subgroup, subgroup->place + step, false, theirs, bytes);
            combine(data, theirs, bytes);
        }
    if (subgroup->place > 0) {
        pass(subgroup, subgroup->place - step, true, data, bytes);
        pass(subgroup, subgroup->place - step, false, data, bytes);
    }
    for (step /= 2; step > 0; step /= 2)
        if (subgroup->place + step < subgroup->count)
            pass(subgroup, subgroup->place + step, true, data, bytes);
    free(theirs);
}

static void keep_larger(void *into, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        ((double *)into)[i] = fmax(((double *)into)[i], ((const double *)from)[i]);
}

void sc_subgroup_max(const sc_subgroup *subgroup, double *values, int count)
{
    combine_all(subgroup, values, (size_t)count * sizeof *values, keep_larger);
}

static void overlay(void *into, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)into)[i] |= ((const uint8_t *)from)[i];
}

/* Each member fills its own slot of a zeroed array, so an all-reduce by OR gathers them. */
static sc_status all_gather(void *context, const void *mine, void *all, size_t bytes, sc_error *err)
{
    (void)err;
    const sc_subgroup *subgroup = context;
    memset(all, 0, bytes * (size_t)subgroup->count);
    memcpy((char *)all + bytes * (size_t)subgroup->place, mine, bytes);
    combine_all(subgroup, all, bytes * (size_t)subgroup->count, overlay);
    return SC_OK;
}

sc_peers sc_subgroup_peers(const sc_subgroup *subgroup)
{
    return (sc_peers){.rank = subgroup->place,
                      .n_ranks = subgroup->count,
                      .timeout_s = sc_world_timeout_s(subgroup->world),
                      .context = (void *)subgroup,
                      .all_gather = all_gather};
}
