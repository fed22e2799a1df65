#include "mpi/circle.h"

#include "base/alloc.h"

#include <math.h>
#include <string.h>

typedef void combiner(void *into, const void *from, size_t bytes);

static void pass(const sc_circle *circle, int place, bool sends, void *data, size_t bytes)
{
    MPI_Request request;
    const int peer = circle->members[place];
    if (sends)
        MPI_Isend(data, (int)bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(data, (int)bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
    sc_team_wait(circle->team, &request, peer);
}

/* Up a binomial tree and down again. A communicator for each pair would cost far more. */
static void combine_all(const sc_circle *circle, void *data, size_t bytes, combiner *combine)
{
    void *theirs = sc_alloc((int64_t)bytes, 1);
    int step = 1;
    for (; step < circle->count && circle->place % (2 * step) == 0; step *= 2)
        if (circle->place + step < circle->count) {
            pass(circle, circle->place + step, false, theirs, bytes);
            combine(data, theirs, bytes);
        }
    if (circle->place > 0) {
        pass(circle, circle->place - step, true, data, bytes);
        pass(circle, circle->place - step, false, data, bytes);
    }
    for (step /= 2; step > 0; step /= 2)
        if (circle->place + step < circle->count)
            pass(circle, circle->place + step, true, data, bytes);
    free(theirs);
}

static void keep_larger(void *into, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        ((double *)into)[i] = fmax(((double *)into)[i], ((const double *)from)[i]);
}

void sc_circle_max(const sc_circle *circle, double *values, int count)
{
    combine_all(circle, values, (size_t)count * sizeof *values, keep_larger);
}

static void overlay(void *into, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)into)[i] |= ((const uint8_t *)from)[i];
}

static sc_status all_gather(void *context, const void *mine, void *all, size_t bytes, sc_error *err)
{
    (void)err;
    const sc_circle *circle = context;
    memset(all, 0, bytes * (size_t)circle->count);
    memcpy((char *)all + bytes * (size_t)circle->place, mine, bytes);
    combine_all(circle, all, bytes * (size_t)circle->count, overlay);
    return SC_OK;
}

sc_peers sc_circle_peers(const sc_circle *circle)
{
    return (sc_peers){.rank = circle->place,
                      .n_ranks = circle->count,
                      .timeout_s = sc_team_timeout_s(circle->team),
                      .context = (void *)circle,
                      .all_gather = all_gather};
}
