#include "kernels/cuda/channel.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "kernels/cuda/launch.h"

static sc_status open_buffers(sc_channel *channel, int64_t bytes, sc_error *err)
{
    SC_TRY(sc_cuda_stream_open(&channel->stream, true, err));
    SC_TRY(sc_cuda_allocate(channel->device, bytes, &channel->outgoing, err));
    SC_TRY(sc_cuda_allocate(channel->device, bytes, &channel->incoming, err));
    const sc_cuda_matrix floats =
        sc_cuda_dense(channel->outgoing, 1, bytes / (int64_t)sizeof(float), SC_FP32);
    SC_TRY(sc_cuda_queue_fill(floats, -1, 1, (uint64_t)channel->peers.rank, channel->stream.handle,
                              err));
    return SC_CUDA(cudaStreamSynchronize(channel->stream.handle), err);
}

sc_status sc_cuda_channel_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                               sc_status (*connect)(sc_channel *, int64_t, sc_error *),
                               void (*leave)(sc_channel *, bool), sc_channel **out,
                               int64_t *overhead_bytes, sc_error *err)
{
    sc_channel *channel =
        sc_copy(&(sc_channel){.device = device, .peers = *peers}, 1, sizeof *channel);
    int64_t before = 0, after = 0;
    sc_status status = open_buffers(channel, capacity_bytes, err);
    if (status == SC_OK)
        status = sc_cuda_used_bytes(&before, err);
    if (status == SC_OK)
        status = connect(channel, capacity_bytes, err);
    if (status == SC_OK)
        status = sc_cuda_used_bytes(&after, err);
    if (status != SC_OK)
        leave(channel, true);
    *out = status == SC_OK ? channel : NULL;
    *overhead_bytes = SC_MAX(after - before, 0);
    return status;
}

void sc_cuda_channel_free(sc_channel *channel)
{
    sc_cuda_release(channel->device, channel->incoming);
    sc_cuda_release(channel->device, channel->outgoing);
    sc_cuda_stream_close(channel->device, &channel->stream);
    free(channel);
}

sc_status sc_cuda_channel_begin(sc_channel *channel, const sc_message *message, double each_s,
                                sc_error *err)
{
    channel->message = *message;
    channel->queued = 0;
    channel->timed = false;
    channel->since_s = sc_clock_now_s();
    if (!message->at_once)
        SC_TRY(sc_cuda_queue_delay(channel->device, (message->repeats + 1) * each_s,
                                   channel->stream.handle, err));
    return SC_CUDA(cudaEventRecord(channel->stream.started, channel->stream.handle), err);
}

sc_status sc_cuda_channel_end(sc_channel *channel, sc_error *err)
{
    channel->timed = true;
    return SC_CUDA(cudaEventRecord(channel->stream.ended, channel->stream.handle), err);
}
