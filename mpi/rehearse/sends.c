#include "mpi/rehearse/sends.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "mpi/subgroup.h"
#include "mpi/transport.h"

#include <string.h>

struct sc_channel {
    sc_send_route route;
    char *data;
    MPI_Request *requests; /* the pieces, then the sender's wait for the receipt */
    int n_requests, n_done;
    bool sends;
};

static sc_status join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                      sc_channel **out, int64_t *overhead_bytes, sc_error *err)
{
    (void)device, (void)err;
    const sc_channel channel = {
        .route = *(const sc_send_route *)peers->context,
        .data = memset(sc_alloc(capacity_bytes, 1), 0x3c, (size_t)capacity_bytes),
        .requests = sc_alloc(sc_ceil_div(capacity_bytes, SC_EAGER_BYTES) + 1, sizeof(MPI_Request))};
    *out = sc_copy(&channel, 1, sizeof channel);
    *overhead_bytes = 0;
    return SC_OK;
}

static void leave(sc_channel *channel, bool abort)
{
    (void)abort;
    free(channel->requests);
    free(channel->data);
    free(channel);
}

static void post(sc_channel *c, bool sends, int64_t offset, int bytes)
{
    const int tag = 2 * c->route.tag + (bytes == 0); /* Receipts have their own. */
    MPI_Request *request = &c->requests[c->n_requests++];
    if (sends)
        MPI_Isend(c->data + offset, bytes, MPI_BYTE, c->route.peer, tag, MPI_COMM_WORLD, request);
    else
        MPI_Irecv(c->data + offset, bytes, MPI_BYTE, c->route.peer, tag, MPI_COMM_WORLD, request);
}

/* A send returns once its bytes are buffered, so it is over only when a receipt comes back. */
static sc_status start(sc_channel *c, const sc_message *message, sc_error *err)
{
    (void)err;
    c->sends = message->to >= 0;
    c->n_requests = c->n_done = 0;
    for (int64_t offset = 0; offset < message->bytes; offset += SC_EAGER_BYTES)
        post(c, c->sends, offset, (int)SC_MIN(message->bytes - offset, SC_EAGER_BYTES));
    if (c->sends)
        post(c, false, 0, 0);
    return SC_OK;
}

static sc_status poll(sc_channel *c, bool *done, double *elapsed_s, sc_error *err)
{
    (void)err;
    for (int finished = 1; finished && c->n_done < c->n_requests; c->n_done += finished)
        MPI_Test(&c->requests[c->n_done], &finished, MPI_STATUS_IGNORE);
    *done = c->n_done == c->n_requests;
    *elapsed_s = 0;
    if (*done && !c->sends) {
        post(c, true, 0, 0);
        MPI_Request_free(&c->requests[c->n_done]);
    }
    return SC_OK;
}

const sc_transport_api sc_send_transport = {.name = "mpi",
                                            .operations = 1U << SC_SEND,
                                            .join = join,
                                            .leave = leave,
                                            .start = start,
                                            .poll = poll};
