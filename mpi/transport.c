#include "mpi/transport.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "mpi/launch.h"
#include "mpi/subgroup.h"

#include <math.h>
#include <string.h>

/* A longer message goes in pieces, through the same buffers: MPI counts in an int. */
#define PIECE_BYTES (INT64_C(256) << 20)

enum { WINDOW = 16 }; /* pieces under way at once, where they are small */

struct sc_channel {
    MPI_Comm comm;
    int size;
    bool spans_hosts;
    char *out, *in;
    sc_message message;
    MPI_Request requests[WINDOW];
    int64_t piece_bytes, n_pieces, window;
    int64_t n_posted, n_done, n_steps;
    double started_s, loaded_s; /* the second: when the full messages were through */
};

static sc_status join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                      sc_channel **out, int64_t *overhead_bytes, sc_error *err)
{
    (void)device, (void)err;
    const sc_subgroup *subgroup = peers->context;
    sc_channel *channel = *out = sc_alloc(1, sizeof *channel);
    MPI_Group all, group;
    sc_launch_guard(peers->timeout_s, "forming a group");
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, subgroup->count, subgroup->members, &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 1, &channel->comm);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    sc_launch_unguard();
    channel->size = subgroup->count;
    for (int i = 0; i < subgroup->count; i++)
        channel->spans_hosts |= sc_world_first_on_host(subgroup->world, subgroup->members[i]) !=
                                sc_world_first_on_host(subgroup->world, subgroup->members[0]);
    /* Untouched pages would all be one page of zeroes, and so always in the cache. */
    const int64_t bytes = SC_MIN(capacity_bytes, PIECE_BYTES);
    channel->out = memset(sc_alloc(2 * bytes, 1), 0x3c, 2 * (size_t)bytes);
    channel->in = channel->out + bytes;
    *overhead_bytes = 0;
    return SC_OK;
}

static void leave(sc_channel *channel, bool abort)
{
    if (!abort)
        MPI_Comm_free(&channel->comm);
    free(channel->out);
    free(channel);
}

static int bytes_of(const sc_channel *c, int64_t piece)
{
    return (int)SC_MIN(c->message.bytes - piece % c->n_pieces * c->piece_bytes, c->piece_bytes);
}

/* MPI_Isend completes once its bytes are buffered, not when they arrive. So the receiver answers
 * each with an empty message. As many empty round trips follow, to tell how much of the time the
 * answers took. */
static void post_send(sc_channel *c, int64_t step, MPI_Request *request)
{
    const sc_message *m = &c->message;
    const bool answer = step % 2, sender = m->to >= 0;
    const int bytes = answer || step >= c->n_steps / 2 ? 0 : bytes_of(c, step / 2);
    if (step == c->n_steps / 2)
        c->loaded_s = sc_clock_now_s();
    if (sender != answer)
        MPI_Isend(c->out, bytes, MPI_BYTE, sender ? m->to : m->from, 0, c->comm, request);
    else
        MPI_Irecv(c->in, bytes, MPI_BYTE, sender ? m->to : m->from, 0, c->comm, request);
}

static void post(sc_channel *c, int64_t step)
{
    const int floats = bytes_of(c, step) / 4, part = floats / c->size;
    const int64_t offset = step % c->n_pieces % c->window * c->piece_bytes;
    const char *out = c->out + offset;
    char *in = c->in + offset;
    MPI_Request *request = &c->requests[step % c->window];
    switch (c->message.operation) {
    case SC_ALL_REDUCE:
        MPI_Iallreduce(out, in, floats, MPI_FLOAT, MPI_SUM, c->comm, request);
        break;
    case SC_ALL_GATHER:
        MPI_Iallgather(out, part, MPI_FLOAT, in, part, MPI_FLOAT, c->comm, request);
        break;
    case SC_REDUCE_SCATTER:
        MPI_Ireduce_scatter_block(out, in, part, MPI_FLOAT, MPI_SUM, c->comm, request);
        break;
    case SC_ALL_TO_ALL:
        MPI_Ialltoall(out, part, MPI_FLOAT, in, part, MPI_FLOAT, c->comm, request);
        break;
    default:
        post_send(c, step, request);
    }
}

/* One repeat is over before the next begins. */
static void fill_window(sc_channel *c)
{
    const int64_t repeat_end = (c->n_done / c->n_pieces + 1) * c->n_pieces;
    while (c->n_posted < SC_MIN(SC_MIN(c->n_done + c->window, repeat_end), c->n_steps))
        post(c, c->n_posted++);
}

static sc_status start(sc_channel *c, const sc_message *message, sc_error *err)
{
    (void)err;
    const bool crosses = c->spans_hosts && (message->operation == SC_ALL_GATHER ||
                                            message->operation == SC_ALL_TO_ALL);
    c->message = *message;
    c->piece_bytes = crosses ? SC_MIN((int64_t)SC_EAGER_BYTES * c->size, PIECE_BYTES) : PIECE_BYTES;
    c->window = SC_MIN(PIECE_BYTES / c->piece_bytes, WINDOW);
    c->n_pieces = SC_MAX(sc_ceil_div(message->bytes, c->piece_bytes), 1);
    c->n_steps = c->n_pieces * message->repeats * (message->operation == SC_SEND ? 4 : 1);
    c->n_posted = c->n_done = 0;
    c->started_s = sc_clock_now_s();
    fill_window(c);
    return SC_OK;
}

static sc_status poll(sc_channel *channel, bool *done, double *elapsed_s, sc_error *err)
{
    (void)err;
    for (int finished = 1; finished && channel->n_done < channel->n_steps; fill_window(channel)) {
        MPI_Test(&channel->requests[channel->n_done % channel->window], &finished,
                 MPI_STATUS_IGNORE);
        channel->n_done += finished;
    }
    *done = channel->n_done == channel->n_steps;
    const double now_s = sc_clock_now_s(), full_s = channel->loaded_s - channel->started_s;
    if (channel->message.operation != SC_SEND)
        *elapsed_s = now_s - channel->started_s;
    else /* Only the sender sees both ends. */
        *elapsed_s =
            channel->message.to < 0 ? 0 : full_s - fmin(now_s - channel->loaded_s, full_s) / 2;
    return SC_OK;
}

const sc_transport_api sc_mpi_transport = {
    .name = "mpi",
    .operations = 1U << SC_SEND | 1U << SC_ALL_REDUCE | 1U << SC_ALL_GATHER |
                  1U << SC_REDUCE_SCATTER | 1U << SC_ALL_TO_ALL,
    .join = join,
    .leave = leave,
    .start = start,
    .poll = poll};

const sc_transport_api *sc_transports_of(const sc_backend *backend, int *count)
{
    *count = SC_MAX(backend->n_transports, 1);
    return backend->n_transports ? backend->transports : &sc_mpi_transport;
}
