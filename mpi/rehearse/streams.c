#include "mpi/rehearse/streams.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "mpi/rehearse/sends.h"
#include "mpi/subgroup.h"
#include "mpi/transport.h"
#include "sim/parameters.h"

#include <pthread.h>

#define NAP_S 500e-6

typedef struct {
    const sc_transport_api *api;
    sc_channel *channel; /* NULL if it has no messages */
    int *members;
    sc_subgroup subgroup;
    const sc_script_message *messages;
    int n_messages, posted, done;
    int64_t capacity_bytes, started_bytes; /* the second: of the message that is under way */
} stream_state;

struct sc_streams {
    sc_world *world;
    stream_state streams[SC_N_STREAMS];
    sc_stream joined[SC_N_STREAMS]; /* in order, since leaving may wait for the others too */
    int n_joined;

    /* MPI moves data only inside its calls, and a CPU's launches block. So, like gloo and unlike a
     * network card, we have a thread that keeps it moving. Whoever holds the lock may call MPI. */
    bool has_helper, leaving;
    pthread_t helper;
    pthread_mutex_t lock;
};

static void start_piece(sc_streams *streams, stream_state *s)
{
    const sc_script_message *message = &s->messages[s->done];
    const int64_t bytes = SC_MIN(message->bytes - s->started_bytes, s->capacity_bytes);
    const bool is_send = message->operation == SC_SEND;
    const sc_message piece = {.operation = message->operation,
                              .bytes = sc_round_up(bytes, 16 * (int64_t)s->subgroup.count),
                              .to = is_send && s->subgroup.place == 0 ? 1 : -1,
                              .from = is_send && s->subgroup.place == 1 ? 0 : -1,
                              .repeats = 1,
                              .at_once = true};
    sc_error err;
    s->started_bytes += bytes;
    if (s->api->start(s->channel, &piece, &err) != SC_OK)
        sc_world_abort(streams->world, err.message);
}

static void advance(sc_streams *streams, stream_state *s)
{
    while (s->done < s->posted) {
        sc_error err;
        bool through = s->started_bytes == 0;
        double elapsed_s;
        if (!through && s->api->poll(s->channel, &through, &elapsed_s, &err) != SC_OK)
            sc_world_abort(streams->world, err.message);
        if (!through)
            return;
        if (s->started_bytes < s->messages[s->done].bytes) {
            start_piece(streams, s);
        } else {
            s->started_bytes = 0;
            s->done++;
        }
    }
}

static void advance_all(sc_streams *streams)
{
    for (sc_stream stream = 0; stream < SC_N_STREAMS; stream++)
        advance(streams, &streams->streams[stream]);
}

static void *help(void *context)
{
    sc_streams *streams = context;
    for (bool leaving = false; !leaving; sc_clock_sleep(NAP_S)) {
        pthread_mutex_lock(&streams->lock);
        advance_all(streams);
        leaving = streams->leaving;
        pthread_mutex_unlock(&streams->lock);
    }
    return NULL;
}

void sc_streams_post(sc_streams *streams, sc_stream stream)
{
    stream_state *s = &streams->streams[stream];
    if (s->done == s->n_messages)
        s->posted = s->done = 0;
    s->posted++;
    advance(streams, s);
}

void sc_streams_wait(sc_streams *streams, sc_stream stream, int ticket)
{
    const stream_state *s = &streams->streams[stream];
    const int peer = s->subgroup.count == 2 ? s->members[1 - s->subgroup.place] : -1;
    for (const double since_s = sc_clock_now_s(); advance_all(streams), s->done < ticket;)
        sc_world_keep_waiting(streams->world, since_s, peer);
}

void sc_streams_step_away(sc_streams *streams)
{
    if (streams->has_helper)
        pthread_mutex_unlock(&streams->lock);
}

void sc_streams_return(sc_streams *streams)
{
    if (streams->has_helper)
        pthread_mutex_lock(&streams->lock);
    else
        advance_all(streams);
}

static bool is_ring(sc_stream stream)
{
    return stream == SC_STREAM_RING_IN || stream == SC_STREAM_RING_OUT;
}

/* A rank's position in its cp group, whose ranks fill `ring`. */
static int position_in_ring(const sc_topology *topology, int rank, int *ring)
{
    sc_topology_members(topology, SC_GROUP_CP, rank, ring);
    int position = 0;
    while (ring[position] != rank)
        position++;
    return position;
}

/* The sender first. `members` has room for every rank. */
static int list_pair(const sc_rehearsal *plan, int rank, sc_stream stream, int *members)
{
    const sc_topology topology = sc_rehearsal_topology(plan);
    const int way = stream % 2 ? 1 : -1, cp = topology.mesh.cp;
    sc_coordinates at = sc_topology_coordinates(&topology, rank);
    at.pipeline = sc_pipeline_neighbour(sc_layout_pipeline(&plan->layout), at.pipeline, way);
    int other = sc_topology_rank(&topology, at);
    if (is_ring(stream))
        other = members[(position_in_ring(&topology, rank, members) + way + cp) % cp];
    const bool sends = stream == SC_STREAM_FORWARD_OUT || stream == SC_STREAM_BACKWARD_OUT ||
                       stream == SC_STREAM_RING_OUT;
    members[!sends] = rank;
    members[sends] = other;
    return 2;
}

static sc_group_kind group_of(const sc_rehearsal *plan, sc_stream stream)
{
    const sc_sharding sharding = sc_sharding_of(&plan->layout, &plan->runtime);
    return stream == SC_STREAM_TP        ? SC_GROUP_TP
           : stream == SC_STREAM_EP      ? SC_GROUP_EP
           : stream < SC_STREAM_REPLICAS ? sharding.groups[stream - SC_STREAM_SHARDS].shards
                                         : sharding.groups[stream - SC_STREAM_REPLICAS].replicas;
}

static int list_group(const sc_rehearsal *plan, int rank, sc_stream stream, int *members)
{
    const sc_topology topology = sc_rehearsal_topology(plan);
    if (stream != SC_STREAM_TIED)
        return sc_topology_members(&topology, group_of(plan, stream), rank, members);
    int count = 0;
    sc_coordinates at = sc_topology_coordinates(&topology, rank);
    for (at.pipeline = 0; at.pipeline < topology.mesh.pp; at.pipeline++)
        if (sc_script_shares_embedding(plan, at.pipeline))
            members[count++] = sc_topology_rank(&topology, at);
    return count;
}

static void join(sc_streams *streams, sc_engine *engine, const sc_rehearsal *plan, sc_stream stream)
{
    const int rank = sc_world_rank(streams->world);
    stream_state *s = &streams->streams[stream];
    streams->joined[streams->n_joined++] = stream;
    s->members = sc_alloc(sc_world_size(streams->world), sizeof *s->members);
    s->subgroup = (sc_subgroup){.world = streams->world, .members = s->members};
    s->subgroup.count =
        (stream <= SC_STREAM_RING_OUT ? list_pair : list_group)(plan, rank, stream, s->members);
    while (s->members[s->subgroup.place] != rank)
        s->subgroup.place++;

    /* Longer messages go in buckets, as in frameworks; links level off well before these sizes. */
    const int64_t bucket_bytes = engine->info.shares_memory ? 64 << 20 : 256 << 20;
    for (int i = 0; i < s->n_messages; i++)
        s->capacity_bytes = SC_MAX(s->capacity_bytes, SC_MIN(s->messages[i].bytes, bucket_bytes));
    s->capacity_bytes = sc_round_up(s->capacity_bytes, 16 * (int64_t)s->subgroup.count);

    sc_error err;
    int64_t overhead_bytes;
    sc_peers peers = sc_subgroup_peers(&s->subgroup);
    sc_send_route route = {s->members[s->subgroup.place == 0], 1 + (int)stream / 2};
    s->api = sc_transports_of(engine->backend, &(int){0});
    if (s->api == &sc_mpi_transport && stream <= SC_STREAM_RING_OUT) {
        s->api = &sc_send_transport;
        peers.context = &route;
    }
    if (s->api->join(engine->device, &peers, s->capacity_bytes, &s->channel, &overhead_bytes,
                     &err) != SC_OK)
        sc_world_abort(streams->world, err.message);
}

static void start_helper(sc_streams *streams)
{
    int level;
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_SERIALIZED)
        return;
    pthread_mutex_init(&streams->lock, NULL);
    pthread_mutex_lock(&streams->lock);
    if (pthread_create(&streams->helper, NULL, help, streams) != 0)
        sc_world_abort(streams->world, "cannot start a thread; raise the limit on processes");
    streams->has_helper = true;
}

sc_status sc_streams_check(const sc_backend *backend, const sc_script *script, sc_error *err)
{
    const sc_transport_api *api = sc_transports_of(backend, &(int){0});
    for (sc_stream stream = 0; stream < SC_N_STREAMS; stream++)
        for (int i = 0; i < script->n_messages[stream]; i++) {
            const sc_collective operation = script->messages[stream][i].operation;
            if (api->one_host || !(api->operations & 1U << operation))
                return sc_fail(err, SC_ERR_INPUT,
                               "the plan needs %s between any two ranks, which the transport '%s' "
                               "lacks; build stagecut with NCCL",
                               sc_collective_names[operation], api->name);
        }
    return SC_OK;
}

sc_streams *sc_streams_join(sc_world *world, sc_engine *engine, const sc_rehearsal *plan,
                            const sc_script *script)
{
    const sc_backend *backend = engine->backend;
    const sc_topology topology = sc_rehearsal_topology(plan);
    const int rank = sc_world_rank(world),
              pipeline_rank = sc_topology_coordinates(&topology, rank).pipeline;
    int *ring = sc_alloc(topology.mesh.cp, sizeof *ring);
    const int ring_rank = position_in_ring(&topology, rank, ring);
    free(ring);
    sc_streams *streams = sc_alloc(1, sizeof *streams);
    streams->world = world;
    for (sc_stream turn = 0; turn < SC_N_STREAMS; turn++) {
        /* Joining waits for the neighbour, so the first rank of a ring starts with its next. */
        const int in_ring = is_ring(turn) ? ring_rank : pipeline_rank;
        const sc_stream stream = turn <= SC_STREAM_RING_OUT && in_ring == 0 ? turn ^ 1 : turn;
        streams->streams[stream].messages = script->messages[stream];
        streams->streams[stream].n_messages = script->n_messages[stream];
        if (script->n_messages[stream] > 0)
            join(streams, engine, plan, stream);
    }
    if (!backend->n_transports && sc_world_size(world) > 1)
        start_helper(streams);
    return streams;
}

void sc_streams_leave(sc_streams *streams)
{
    if (streams->has_helper) {
        streams->leaving = true;
        pthread_mutex_unlock(&streams->lock);
        pthread_join(streams->helper, NULL);
        pthread_mutex_destroy(&streams->lock);
    }
    for (int turn = 0; turn < streams->n_joined; turn++) {
        stream_state *s = &streams->streams[streams->joined[turn]];
        s->api->leave(s->channel, false);
        free(s->members);
    }
    free(streams);
}
