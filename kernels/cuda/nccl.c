/* The "nccl" transport. Its communicator does not block: any call may answer ncclInProgress, and
 * until that has passed, nothing more may be queued on the communicator or behind it on the stream.
 * Older releases keep that call's state for each thread, so other communicators must wait too.
 * A failure or a missed deadline aborts the communicator, which ends its kernels. */
#include "kernels/cuda/channel.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"

#include <nccl.h>

#define QUEUE_S 100e-6 /* ample for one operation, which such a communicator hands to a thread */
#define BRIEF_S 2e-3   /* Queueing that takes longer is making connections, and waits for peers. */

enum { WARM_UP_BYTES = 8 << 20 };

#define NCCL(call, err) check((call), #call, (err))

static sc_status check(ncclResult_t result, const char *call, sc_error *err)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return SC_OK;
    char detail[600];
    snprintf(detail, sizeof detail, "%.400s (NCCL_DEBUG=WARN tells more%s)", ncclGetLastError(NULL),
             result == ncclSystemError          ? "; a container may need a larger /dev/shm"
             : result == ncclUnhandledCudaError ? "; under Slurm, try --gpu-bind=none"
                                                : "");
    return sc_cuda_blame(SC_ERR_RUN, call, ncclGetErrorString(result), detail, err);
}

sc_status sc_cuda_nccl_describe(sc_device_info *info, sc_error *err)
{
    int version = 0;
    SC_TRY(NCCL(ncclGetVersion(&version), err));
    SC_CUDA_NOTE(info->libraries, "; NCCL %d.%d.%d", version / 10000, version / 100 % 100,
                 version % 100);
    return SC_OK;
}

/* A little short of the job's own deadline, so that the communicator is aborted before the job. */
static double patience_of(const sc_channel *channel)
{
    return 0.8 * channel->peers.timeout_s;
}

/* Waits at most patience_s for the last call to finish, and takes a failure to be that call's. */
static sc_status settle(const sc_channel *channel, const char *call, double patience_s,
                        bool *settled, sc_error *err)
{
    const double since_s = sc_clock_now_s();
    ncclResult_t state = ncclInProgress;
    do
        SC_TRY(NCCL(ncclCommGetAsyncError(channel->communicator, &state), err));
    while (state == ncclInProgress && sc_cuda_keep_waiting(since_s, patience_s));
    *settled = state == ncclSuccess;
    if (*settled && channel->device->queueing == channel)
        channel->device->queueing = NULL;
    return check(state, call, err);
}

static sc_status overdue(const sc_channel *channel, const char *call, sc_error *err)
{
    return sc_fail(err, SC_ERR_RUN,
                   "%s did not finish in %g s; a rank or a link is down, or --timeout is too short "
                   "(NCCL_DEBUG=INFO shows the network that NCCL chose)",
                   call, patience_of(channel));
}

static sc_status await(const sc_channel *channel, const char *call, sc_error *err)
{
    bool settled;
    SC_TRY(settle(channel, call, patience_of(channel), &settled, err));
    return settled ? SC_OK : overdue(channel, call, err);
}

static sc_status abort_on_failure(sc_channel *channel, sc_status status)
{
    if (status != SC_OK && channel->communicator) {
        NCCL(ncclCommAbort(channel->communicator), &channel->device->late);
        channel->communicator = NULL;
        if (channel->device->queueing == channel)
            channel->device->queueing = NULL;
    }
    return status;
}

/* To and from one peer each, or -1, at that offset in the buffers. */
static sc_status exchange(const sc_channel *channel, int to, int from, size_t first, size_t count,
                          sc_error *err)
{
    if (to >= 0)
        SC_TRY(NCCL(ncclSend((float *)channel->outgoing + first, count, ncclFloat, to,
                             channel->communicator, channel->stream.handle),
                    err));
    if (from >= 0)
        SC_TRY(NCCL(ncclRecv((float *)channel->incoming + first, count, ncclFloat, from,
                             channel->communicator, channel->stream.handle),
                    err));
    return SC_OK;
}

/* Sends and receives that wait for each other must be in one group. */
static sc_status queue_group(const sc_channel *channel, size_t count, sc_error *err)
{
    const sc_message *message = &channel->message;
    const size_t share = count / (size_t)channel->peers.n_ranks;
    sc_status status = SC_OK;
    SC_TRY(NCCL(ncclGroupStart(), err));
    if (message->operation == SC_SEND)
        status = exchange(channel, message->to, message->from, 0, count, err);
    else
        for (int peer = 0; peer < channel->peers.n_ranks && status == SC_OK; peer++)
            status = exchange(channel, peer, peer, (size_t)peer * share, share, err);
    const ncclResult_t ended = ncclGroupEnd();
    return status == SC_OK ? check(ended, "ncclGroupEnd", err) : status;
}

/* Out of place and in floats, as nccl-tests does. */
static sc_status queue_once(const sc_channel *channel, sc_error *err)
{
    const size_t count = (size_t)channel->message.bytes / sizeof(float);
    const size_t share = count / (size_t)channel->peers.n_ranks;
    void *from = channel->outgoing, *to = channel->incoming;
    ncclComm_t all = channel->communicator;
    cudaStream_t stream = channel->stream.handle;
    switch (channel->message.operation) {
    case SC_ALL_REDUCE:
        return NCCL(ncclAllReduce(from, to, count, ncclFloat, ncclSum, all, stream), err);
    case SC_ALL_GATHER:
        return NCCL(ncclAllGather(from, to, share, ncclFloat, all, stream), err);
    case SC_REDUCE_SCATTER:
        return NCCL(ncclReduceScatter(from, to, share, ncclFloat, ncclSum, all, stream), err);
    default:
        return queue_group(channel, count, err);
    }
}

static const char *name_of(const sc_message *message)
{
    static const char *const names[] = {[SC_SEND] = "ncclSend or ncclRecv",
                                        [SC_ALL_REDUCE] = "ncclAllReduce",
                                        [SC_ALL_GATHER] = "ncclAllGather",
                                        [SC_REDUCE_SCATTER] = "ncclReduceScatter",
                                        [SC_ALL_TO_ALL] = "NCCL's all-to-all"};
    return names[message->operation];
}

/* Queues as many of the repeats as it can without a long wait. It also notices a failed link. */
static sc_status advance(sc_channel *channel, sc_error *err)
{
    for (;; channel->queued++) {
        bool settled;
        SC_TRY(settle(channel, name_of(&channel->message), BRIEF_S, &settled, err));
        if (!settled || channel->timed)
            return SC_OK;
        if (channel->queued == channel->message.repeats)
            return sc_cuda_channel_end(channel, err);
        const sc_channel *other = channel->device->queueing;
        if (other)
            SC_TRY(settle(other, name_of(&other->message), BRIEF_S, &settled, err));
        if (!settled)
            return SC_OK;
        channel->device->queueing = channel;
        SC_TRY(queue_once(channel, err));
    }
}

sc_status sc_cuda_nccl_start(sc_channel *channel, const sc_message *message, sc_error *err)
{
    const sc_status status = sc_cuda_channel_begin(channel, message, QUEUE_S, err);
    return abort_on_failure(channel, status == SC_OK ? advance(channel, err) : status);
}

sc_status sc_cuda_nccl_poll(sc_channel *channel, bool *done, double *elapsed_s, sc_error *err)
{
    *done = false;
    sc_status status = advance(channel, err);
    if (status == SC_OK && channel->timed)
        status = sc_cuda_stream_poll(&channel->stream, done, elapsed_s, err);
    if (status == SC_OK && !*done && sc_clock_now_s() - channel->since_s > patience_of(channel))
        status = overdue(channel, name_of(&channel->message), err);
    return abort_on_failure(channel, status);
}

static sc_status run_once(sc_channel *channel, sc_message message, sc_error *err)
{
    double elapsed_s;
    SC_TRY(sc_cuda_nccl_start(channel, &message, err));
    for (bool done = false; !done; sc_cuda_keep_waiting(channel->since_s, 0))
        SC_TRY(sc_cuda_nccl_poll(channel, &done, &elapsed_s, err));
    return SC_OK;
}

static sc_status connect_ranks(sc_channel *channel, int64_t capacity_bytes, sc_error *err)
{
    const sc_peers *peers = &channel->peers;
    ncclUniqueId id = {{0}};
    if (peers->rank == 0)
        SC_TRY(NCCL(ncclGetUniqueId(&id), err));
    ncclUniqueId *ids = sc_alloc(peers->n_ranks, sizeof *ids);
    const sc_status status = peers->all_gather(peers->context, &id, ids, sizeof id, err);
    id = ids[0];
    free(ids);
    SC_TRY(status);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    SC_TRY(NCCL(
        ncclCommInitRankConfig(&channel->communicator, peers->n_ranks, id, peers->rank, &config),
        err));
    SC_TRY(await(channel, "ncclCommInitRankConfig", err));

    /* NCCL takes its buffers at first use, so its memory shows only after some traffic. */
    sc_message message = {.operation = SC_ALL_REDUCE,
                          .bytes = SC_MIN(capacity_bytes, WARM_UP_BYTES),
                          .to = (peers->rank + 1) % peers->n_ranks,
                          .from = (peers->rank + peers->n_ranks - 1) % peers->n_ranks,
                          .repeats = 1};
    SC_TRY(run_once(channel, message, err));
    message.operation = SC_SEND;
    return run_once(channel, message, err);
}

sc_status sc_cuda_nccl_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                            sc_channel **out, int64_t *overhead_bytes, sc_error *err)
{
    return sc_cuda_channel_join(device, peers, capacity_bytes, connect_ranks, sc_cuda_nccl_leave,
                                out, overhead_bytes, err);
}

static sc_status finalize(const sc_channel *channel, sc_error *err)
{
    SC_TRY(NCCL(ncclCommFinalize(channel->communicator), err));
    return await(channel, "ncclCommFinalize", err);
}

void sc_cuda_nccl_leave(sc_channel *channel, bool abort)
{
    sc_error *late = &channel->device->late;
    if (channel->communicator &&
        abort_on_failure(channel, abort ? SC_ERR_RUN : finalize(channel, late)) == SC_OK)
        NCCL(ncclCommDestroy(channel->communicator), late);
    sc_cuda_channel_free(channel);
}
