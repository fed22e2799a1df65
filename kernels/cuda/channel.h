/* What the three transports share: a stream of their own, and two buffers. */
#ifndef SC_CUDA_CHANNEL_H
#define SC_CUDA_CHANNEL_H
#include "kernels/cuda/gpu.h"

struct sc_channel {
    sc_device *device;
    sc_peers peers;
    sc_cuda_stream stream;
    void *outgoing, *incoming; /* device memory; the first holds random floats */

    sc_message message;
    int queued; /* of its repeats */
    bool timed; /* the end of the span is queued too */
    double since_s;

    struct ncclComm *communicator; /* nccl */
    void **windows;                /* p2p: each peer's `incoming`, or NULL if it is out of reach */
    void *pinned;                  /* host */
};

/* Opens a channel and calls `connect`. If either fails, `leave` aborts the channel. */
sc_status sc_cuda_channel_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                               sc_status (*connect)(sc_channel *, int64_t, sc_error *),
                               void (*leave)(sc_channel *, bool), sc_channel **out,
                               int64_t *overhead_bytes, sc_error *err);
void sc_cuda_channel_free(sc_channel *channel);

/* Begins a timed span, after a pause in which the host can queue the repeats at `each_s` apiece. */
sc_status sc_cuda_channel_begin(sc_channel *channel, const sc_message *message, double each_s,
                                sc_error *err);
sc_status sc_cuda_channel_end(sc_channel *channel, sc_error *err);

/* nccl.c */
sc_status sc_cuda_nccl_describe(sc_device_info *info, sc_error *err);
sc_status sc_cuda_nccl_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                            sc_channel **out, int64_t *overhead_bytes, sc_error *err);
void sc_cuda_nccl_leave(sc_channel *channel, bool abort);
sc_status sc_cuda_nccl_start(sc_channel *channel, const sc_message *message, sc_error *err);
sc_status sc_cuda_nccl_poll(sc_channel *channel, bool *done, double *elapsed_s, sc_error *err);

/* copies.c: between GPUs, and between a GPU and its host. */
sc_status sc_cuda_p2p_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                           sc_channel **out, int64_t *overhead_bytes, sc_error *err);
sc_status sc_cuda_host_join(sc_device *device, const sc_peers *peers, int64_t capacity_bytes,
                            sc_channel **out, int64_t *overhead_bytes, sc_error *err);
void sc_cuda_copies_leave(sc_channel *channel, bool abort);
bool sc_cuda_p2p_reaches(sc_channel *channel, int peer);
sc_status sc_cuda_copies_start(sc_channel *channel, const sc_message *message, sc_error *err);
sc_status sc_cuda_copies_poll(sc_channel *channel, bool *done, double *elapsed_s, sc_error *err);

#endif
