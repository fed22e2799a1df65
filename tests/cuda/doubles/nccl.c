/* NCCL without the data. Ranks log their calls in a shared file, and an operation ends only when
 * its peers have logged the matching one. The rules are those of NCCL's user guide for
 * communicators that do not block, and the times follow its source, over the wires of fabric.h. */
#include "base/arith.h"
#include "tests/cuda/doubles/doubles.h"
#include "tests/cuda/doubles/fabric.h"

#include <fcntl.h>
#include <math.h>
#include <nccl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LATENCY_S 7e-6
#define CHANNEL_RATE 22e9 /* what one thread block sends, in bytes a second */
#define CONNECT_S 0.2     /* for the first use of a peer or an algorithm */

enum { MAX_RANKS = DOUBLE_MAX_GPUS, HISTORY = 256 };

/* A communicator's channels, and the most that a send has once any of its ranks is on another node.
 * That limit is the least over all peers, so it binds neighbours too (ncclTopoComputeP2pChannels in
 * graph/paths.cc). */
enum { CHANNELS = 32, NETWORK_CHANNELS = 2 };

enum { NVLINK_CHUNK_BYTES = 512 << 10, NETWORK_CHUNK_BYTES = 128 << 10 }; /* init.cc */

/* An all-reduce changes its algorithm with the size, so it may connect in the middle of a sweep. */
typedef enum { TREE, RING, N_ALGORITHMS } algorithm;
enum { RING_FROM_BYTES = 16 << 20 };

/* hashes[n % HISTORY] sums up the first n calls. */
typedef struct {
    atomic_long count;
    uint64_t hashes[HISTORY];
} call_log;

typedef struct {
    atomic_int joined;
    int gpus[MAX_RANKS]; /* complete once all have joined */
    call_log collectives[MAX_RANKS], sends[MAX_RANKS][MAX_RANKS], receives[MAX_RANKS][MAX_RANKS];
} shared_state; /* Both tables are by sender, then by receiver. */

struct ncclComm {
    shared_state *shared;
    int rank, n_ranks;
    int n_local;     /* on this rank's node */
    double bus_rate; /* of the ring's slowest link */
    int polls_left;  /* until the last call has finished */
    bool hung, connected, finalized;
    bool has_algorithm[N_ALGORITHMS], sends_to[MAX_RANKS], receives_from[MAX_RANKS];
    cudaStream_t stream;
    double idle_since_s; /* by the stream's clock */
};

static struct {
    bool open;
    ncclComm_t comm;
    bool connects;
    double channels_s;   /* the longest that any message takes on its channels */
    double wire_s[2][2]; /* by direction, on NVLink and on the network */
} group;

/* Older releases keep one group job for each thread (ncclGroupJobMain in group.cc). */
static ncclComm_t latest;

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSystemError ? "an injected fault" : "another result";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "the mock's own words";
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return FAILS() ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    static int made;
    snprintf(id->internal, sizeof id->internal, "double-nccl-%d-%d", getpid(), made++);
    return FAILS() ? ncclSystemError : ncclSuccess;
}

static ncclResult_t in_progress(ncclComm_t comm, const char *call)
{
    const bool one_call_at_a_time = !latest || latest->polls_left == 0;
    REQUIRE(one_call_at_a_time);
    latest = comm;
    comm->polls_left = 2;
    comm->hung |= double_is("DOUBLE_HANG", call);
    return ncclInProgress;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int n_ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    REQUIRE(config->size == sizeof *config && config->blocking == 0);
    REQUIRE(rank >= 0 && rank < n_ranks && n_ranks <= MAX_RANKS);
    if (FAILS())
        return ncclSystemError;
    const int file = open(id.internal, O_RDWR | O_CREAT, 0600);
    const bool has_an_id = file >= 0 && ftruncate(file, sizeof(shared_state)) == 0;
    REQUIRE(has_an_id);
    shared_state *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    shared->gpus[rank] = double_own_gpu;
    if (++shared->joined == n_ranks)
        unlink(id.internal);
    *out = double_handle(sizeof **out);
    **out = (struct ncclComm){.shared = shared, .rank = rank, .n_ranks = n_ranks};
    return in_progress(*out, __func__);
}

static bool is_matched(const call_log *mine, const call_log *theirs)
{
    const long count = mine->count;
    if (theirs->count < count)
        return false;
    const bool ranks_make_the_same_calls =
        mine->hashes[count % HISTORY] == theirs->hashes[count % HISTORY];
    REQUIRE(ranks_make_the_same_calls);
    return true;
}

static bool has_arrived(void *who)
{
    const struct ncclComm *comm = who;
    const shared_state *s = comm->shared;
    const int me = comm->rank;
    bool all = s->joined == comm->n_ranks;
    for (int peer = 0; peer < comm->n_ranks; peer++)
        all = all && is_matched(&s->collectives[me], &s->collectives[peer]) &&
              is_matched(&s->sends[me][peer], &s->receives[me][peer]) &&
              is_matched(&s->receives[peer][me], &s->sends[peer][me]);
    return all;
}

/* Joining and the first operation wait for the peers. The latter takes NCCL's memory. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    if (!comm->hung && comm->polls_left > 0 && (comm->connected || has_arrived(comm)))
        comm->polls_left--;
    *state = comm->polls_left > 0 ? ncclInProgress : ncclSuccess;
    if (comm->polls_left == 0 && comm->stream) {
        comm->stream->queueing = false;
        doubles.used_bytes += comm->connected ? 0 : DOUBLE_NCCL_BYTES;
        comm->connected = true;
    }
    if (double_is("DOUBLE_FAIL", "a-link") && comm->connected)
        *state = ncclSystemError;
    return FAILS() ? ncclSystemError : ncclSuccess;
}

/* Once all ranks have joined. Rings leave a node through the NICs of all its members. */
static void find_topology(ncclComm_t comm)
{
    const int *gpus = comm->shared->gpus;
    for (int rank = 0; rank < comm->n_ranks; rank++)
        comm->n_local += double_same_node(double_own_gpu, gpus[rank]);
    comm->bus_rate = INFINITY;
    for (int rank = 0; rank < comm->n_ranks; rank++) {
        const int from = gpus[rank], to = gpus[(rank + 1) % comm->n_ranks];
        const int wires = double_same_node(from, to) ? 1 : comm->n_local;
        comm->bus_rate = fmin(comm->bus_rate, wires * double_wire_rate(from, to));
    }
}

static void post(call_log *log, ncclComm_t comm, cudaStream_t stream, uint64_t what)
{
    REQUIRE(comm->polls_left == 0 && !comm->finalized && stream);
    log->hashes[(log->count + 1) % HISTORY] = log->hashes[log->count % HISTORY] * 1000003 + what;
    log->count++;
    if (!comm->stream)
        find_topology(comm);
    comm->stream = stream;
}

static bool is_first_use(bool *connected)
{
    const bool first = !*connected;
    *connected = true;
    return first;
}

/* Connections are made at first use (NCCL_RUNTIME_CONNECT), while the stream stands idle. Ranks are
 * in step after an operation, until something else runs on the stream. */
static ncclResult_t queue(ncclComm_t comm, const char *call, double transfer_s, bool connects)
{
    const bool in_step = comm->stream->now_s == comm->idle_since_s;
    comm->stream->now_s +=
        (connects ? CONNECT_S : 0) + (in_step ? 0 : double_skew_s()) + LATENCY_S + transfer_s;
    comm->idle_since_s = comm->stream->now_s;
    comm->stream->queueing = true;
    comm->stream->has_arrived = has_arrived;
    comm->stream->who = comm;
    return in_progress(comm, call);
}

static size_t bytes_of(const void *buffer, size_t count, ncclDataType_t type)
{
    REQUIRE(type == ncclFloat && count > 0);
    double_touch(buffer, count * sizeof(float));
    return count * sizeof(float);
}

/* A ring passes (n - 1) / n of the larger buffer over each link, `laps` times. */
static ncclResult_t collective(const char *call, size_t sent, size_t received, int laps,
                               ncclComm_t comm, cudaStream_t stream)
{
    if (double_fails(call))
        return ncclSystemError;
    post(&comm->shared->collectives[comm->rank], comm, stream, 3 * sent + received);
    const double whole = (double)(sent > received ? sent : received);
    const algorithm used = laps == 2 && whole < RING_FROM_BYTES ? TREE : RING;
    return queue(comm, call, laps * whole * (comm->n_ranks - 1) / comm->n_ranks / comm->bus_rate,
                 is_first_use(&comm->has_algorithm[used]));
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream)
{
    REQUIRE(how == ncclSum);
    return collective(__func__, bytes_of(from, count, type), bytes_of(to, count, type), 2, comm,
                      stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return collective(__func__, bytes_of(from, count, type),
                      bytes_of(to, count * (size_t)comm->n_ranks, type), 1, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream)
{
    REQUIRE(how == ncclSum);
    return collective(__func__, bytes_of(from, count * (size_t)comm->n_ranks, type),
                      bytes_of(to, count, type), 1, comm, stream);
}

ncclResult_t ncclGroupStart(void)
{
    REQUIRE(!group.open);
    if (FAILS())
        return ncclSystemError;
    group.open = true;
    group.comm = NULL;
    group.connects = false;
    group.channels_s = 0;
    memset(group.wire_s, 0, sizeof group.wire_s);
    return ncclSuccess;
}

/* A send starts with its share of the channels, were all peers to send at once, and doubles them
 * while each one's part is large (addP2pToPlan in enqueue.cc). Among 8 ranks on NVLink that is 4 up
 * to 64 MiB, 8 at 128 MiB and 16 at 256 MiB, so its rate levels out and then rises again. */
static int64_t channels_for(const struct ncclComm *comm, int64_t bytes)
{
    const bool spans_nodes = comm->n_local < comm->n_ranks;
    const int64_t most = spans_nodes ? NETWORK_CHANNELS : CHANNELS;
    const int64_t least_part = spans_nodes ? NETWORK_CHUNK_BYTES / 2 : NVLINK_CHUNK_BYTES / 8;
    const int64_t largest_part = spans_nodes ? NETWORK_CHUNK_BYTES : NVLINK_CHUNK_BYTES * 32;
    int64_t share = most;
    while (share > 1 && share * comm->n_ranks > CHANNELS)
        share /= 2;
    int64_t channels = SC_MIN(share, sc_ceil_div(bytes, least_part));
    while (bytes > channels * largest_part && 2 * channels <= most)
        channels *= 2;
    return channels;
}

static void add_to_group(ncclComm_t comm, bool sends, int peer, size_t bytes)
{
    group.comm = comm;
    if (peer == comm->rank)
        return;
    const int own = double_own_gpu, other = comm->shared->gpus[peer];
    const double channels = (double)channels_for(comm, (int64_t)bytes);
    group.connects |= is_first_use(sends ? &comm->sends_to[peer] : &comm->receives_from[peer]);
    group.channels_s = fmax(group.channels_s, (double)bytes / (channels * CHANNEL_RATE));
    group.wire_s[sends][!double_same_node(own, other)] +=
        (double)bytes / (sends ? double_wire_rate(own, other) : double_wire_rate(other, own));
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    const size_t bytes = bytes_of(from, count, type);
    REQUIRE(group.open && peer >= 0 && peer < comm->n_ranks);
    post(&comm->shared->sends[comm->rank][peer], comm, stream, bytes);
    add_to_group(comm, true, peer, bytes);
    return FAILS() ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    const size_t bytes = bytes_of(to, count, type);
    REQUIRE(group.open && peer >= 0 && peer < comm->n_ranks);
    post(&comm->shared->receives[peer][comm->rank], comm, stream, bytes);
    add_to_group(comm, false, peer, bytes);
    return FAILS() ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    REQUIRE(group.open && group.comm);
    group.open = false;
    double time_s = group.channels_s;
    for (int sends = 0; sends < 2; sends++)
        time_s = fmax(time_s, fmax(group.wire_s[sends][0], group.wire_s[sends][1]));
    return FAILS() ? ncclSystemError : queue(group.comm, __func__, time_s, group.connects);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    REQUIRE(comm->polls_left == 0 && !group.open);
    comm->finalized = true;
    return FAILS() ? ncclSystemError : in_progress(comm, __func__);
}

static void release(ncclComm_t comm)
{
    if (comm->stream) {
        comm->stream->has_arrived = NULL;
        comm->stream->queueing = false;
    }
    latest = latest == comm ? NULL : latest;
    doubles.used_bytes -= comm->connected ? DOUBLE_NCCL_BYTES : 0;
    munmap(comm->shared, sizeof *comm->shared);
    double_drop(comm);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    REQUIRE(comm->finalized && comm->polls_left == 0);
    release(comm);
    return FAILS() ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    REQUIRE(!group.open);
    release(comm);
    return FAILS() ? ncclSystemError : ncclSuccess;
}
