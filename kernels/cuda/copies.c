/* The transports that are plain copies: "p2p", into a peer's buffer that an IPC handle has mapped,
 * and "host", to and from pinned memory. */
#include "kernels/cuda/channel.h"

#include "base/alloc.h"

#define QUEUE_S 10e-6 /* ample for the host to queue one copy */

typedef struct {
    cudaIpcMemHandle_t handle;
    char bus_id[32];
    bool shared;
} offer;

/* The ways in which the runtime says that this system has no IPC, or none between these GPUs. */
static bool means_no_path(cudaError_t result)
{
    const bool refused =
        result == cudaErrorPeerAccessUnsupported || result == cudaErrorTooManyPeers ||
        result == cudaErrorNotSupported || result == cudaErrorMapBufferObjectFailed ||
        result == cudaErrorInvalidDevice || result == cudaErrorInvalidValue ||
        result == cudaErrorInvalidResourceHandle || result == cudaErrorDeviceUninitialized;
    if (refused)
        cudaGetLastError();
    return refused;
}

/* A peer that Slurm hides from this rank has no number to ask about, but its handle may open. */
static sc_status open_window(sc_channel *channel, const offer *theirs, void **out, sc_error *err)
{
    const int own = channel->device->index;
    int index = -1, reachable = theirs->shared;
    cudaError_t result = cudaDeviceGetByPCIBusId(&index, theirs->bus_id);
    if (!means_no_path(result))
        SC_TRY(sc_cuda_check(result, "cudaDeviceGetByPCIBusId", err));
    if (reachable && result == cudaSuccess)
        SC_TRY(SC_CUDA(cudaDeviceCanAccessPeer(&reachable, own, index), err));
    if (!reachable)
        return SC_OK;
    void *window = NULL;
    result = cudaIpcOpenMemHandle(&window, theirs->handle, cudaIpcMemLazyEnablePeerAccess);
    if (result == cudaSuccess)
        *out = window;
    return means_no_path(result) ? SC_OK : sc_cuda_check(result, "cudaIpcOpenMemHandle", err);
}

static sc_status connect_peers(sc_channel *channel, int64_t capacity_bytes, sc_error *err)
{
    (void)capacity_bytes;
    const sc_peers *peers = &channel->peers;
    offer mine;
    memset(&mine, 0, sizeof mine);
    memcpy(mine.bus_id, channel->device->bus_id, sizeof mine.bus_id);
    const cudaError_t result = cudaIpcGetMemHandle(&mine.handle, channel->incoming);
    mine.shared = result == cudaSuccess;
    if (!means_no_path(result))
        SC_TRY(sc_cuda_check(result, "cudaIpcGetMemHandle", err));

    offer *offers = sc_alloc(peers->n_ranks, sizeof *offers);
    channel->windows = sc_alloc(peers->n_ranks, sizeof *channel->windows);
    sc_status status = peers->all_gather(peers->context, &mine, offers, sizeof mine, err);
    for (int peer = 0; peer < peers->n_ranks && status == SC_OK; peer++)
        if (peer != peers->rank)
            status = open_window(channel, &offers[peer], &channel->windows[peer], err);
    free(offers);
    return status;
}

sc_status sc_cuda_p2p_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                           sc_channel **out, int64_t *overhead_bytes, sc_error *err)
{
    return sc_cuda_channel_join(device, peers, capacity_bytes, connect_peers, sc_cuda_copies_leave,
                                out, overhead_bytes, err);
}

bool sc_cuda_p2p_reaches(sc_channel *channel, int peer)
{
    return channel->windows[peer] != NULL;
}

static sc_status pin(sc_channel *channel, int64_t capacity_bytes, sc_error *err)
{
    return SC_CUDA(cudaMallocHost(&channel->pinned, (size_t)capacity_bytes), err);
}

sc_status sc_cuda_host_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                            sc_channel **out, int64_t *overhead_bytes, sc_error *err)
{
    return sc_cuda_channel_join(device, peers, capacity_bytes, pin, sc_cuda_copies_leave, out,
                                overhead_bytes, err);
}

void sc_cuda_copies_leave(sc_channel *channel, bool abort)
{
    const sc_peers *peers = &channel->peers;
    sc_error *late = &channel->device->late;
    for (int peer = 0; channel->windows && peer < peers->n_ranks; peer++)
        if (channel->windows[peer])
            SC_CUDA(cudaIpcCloseMemHandle(channel->windows[peer]), late);
    if (channel->windows && !abort) { /* A buffer must outlive its peers' mappings. */
        char *all = sc_alloc(peers->n_ranks, 1);
        peers->all_gather(peers->context, &(char){0}, all, 1, late);
        free(all);
    }
    if (channel->pinned)
        SC_CUDA(cudaFreeHost(channel->pinned), late);
    free(channel->windows);
    sc_cuda_channel_free(channel);
}

sc_status sc_cuda_copies_start(sc_channel *channel, const sc_message *message, sc_error *err)
{
    const bool has_path = message->operation == SC_SEND
                              ? message->to < 0 || channel->windows[message->to]
                              : channel->pinned != NULL;
    if (!has_path)
        return sc_fail(err, SC_ERR_RUN, "this %s needs NCCL; install it and build again",
                       sc_collective_names[message->operation]);
    const void *from =
        message->operation == SC_HOST_TO_DEVICE ? channel->pinned : channel->outgoing;
    void *to = message->operation == SC_HOST_TO_DEVICE   ? channel->incoming
               : message->operation == SC_DEVICE_TO_HOST ? channel->pinned
               : message->to >= 0                        ? channel->windows[message->to]
                                                         : NULL; /* A receiver does nothing. */
    SC_TRY(sc_cuda_channel_begin(channel, message, QUEUE_S, err));
    for (int i = 0; to && i < message->repeats; i++)
        SC_TRY(SC_CUDA(cudaMemcpyAsync(to, from, (size_t)message->bytes, cudaMemcpyDefault,
                                       channel->stream.handle),
                       err));
    return sc_cuda_channel_end(channel, err);
}

sc_status sc_cuda_copies_poll(sc_channel *channel, bool *done, double *elapsed_s, sc_error *err)
{
    return sc_cuda_stream_poll(&channel->stream, done, elapsed_s, err);
}
