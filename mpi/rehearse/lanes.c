#include "mpi/rehearse/lanes.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "mpi/rehearse/sends.h"
#include "mpi/subgroup.h"

#include <pthread.h>

#define NAP_S 500e-6

typedef struct {
    const sc_transport_api *api;
    sc_channel *channel; /* NULL if it has no parcels */
    int *members;
    sc_subgroup subgroup;
    const sc_parcel *parcels;
    int n_parcels, posted, done;
    int64_t capacity_bytes, started_bytes; /* the second: of the parcel that is under way */
} lane_state;

struct sc_lanes {
    sc_world *world;
    lane_state lanes[SC_N_LANES];
    sc_lane joined[SC_N_LANES]; /* in order, since leaving may wait for the others too */
    int n_joined;

    /* MPI moves data only inside its calls, and a CPU's launches block. So, like gloo and unlike a
     * network card, we have a thread that keeps it moving. Whoever holds the lock may call MPI. */
    bool has_helper, leaving;
    pthread_t helper;
    pthread_mutex_t lock;
};

static void start_piece(sc_lanes *lanes, lane_state *l)
{
    const sc_parcel *parcel = &l->parcels[l->done];
    const int64_t bytes = SC_MIN(parcel->bytes - l->started_bytes, l->capacity_bytes);
    const bool is_send = parcel->operation == SC_SEND;
    const sc_message message = {.operation = parcel->operation,
                                .bytes = sc_round_up(bytes, 16 * (int64_t)l->subgroup.count),
                                .to = is_send && l->subgroup.place == 0 ? 1 : -1,
                                .from = is_send && l->subgroup.place == 1 ? 0 : -1,
                                .repeats = 1,
                                .at_once = true};
    sc_error err;
    l->started_bytes += bytes;
    if (l->api->start(l->channel, &message, &err) != SC_OK)
        sc_world_abort(lanes->world, err.message);
}

static void advance(sc_lanes *lanes, lane_state *l)
{
    while (l->done < l->posted) {
        sc_error err;
        bool through = l->started_bytes == 0;
        double elapsed_s;
        if (!through && l->api->poll(l->channel, &through, &elapsed_s, &err) != SC_OK)
            sc_world_abort(lanes->world, err.message);
        if (!through)
            return;
        if (l->started_bytes < l->parcels[l->done].bytes) {
            start_piece(lanes, l);
        } else {
            l->started_bytes = 0;
            l->done++;
        }
    }
}

static void advance_all(sc_lanes *lanes)
{
    for (sc_lane lane = 0; lane < SC_N_LANES; lane++)
        advance(lanes, &lanes->lanes[lane]);
}

static void *help(void *context)
{
    sc_lanes *lanes = context;
    for (bool leaving = false; !leaving; sc_clock_sleep(NAP_S)) {
        pthread_mutex_lock(&lanes->lock);
        advance_all(lanes);
        leaving = lanes->leaving;
        pthread_mutex_unlock(&lanes->lock);
    }
    return NULL;
}

void sc_lanes_post(sc_lanes *lanes, sc_lane lane)
{
    lane_state *l = &lanes->lanes[lane];
    if (l->done == l->n_parcels)
        l->posted = l->done = 0;
    l->posted++;
    advance(lanes, l);
}

void sc_lanes_wait(sc_lanes *lanes, sc_lane lane, int ticket)
{
    const lane_state *l = &lanes->lanes[lane];
    const int peer = l->subgroup.count == 2 ? l->members[1 - l->subgroup.place] : -1;
    for (const double since_s = sc_clock_now_s(); advance_all(lanes), l->done < ticket;)
        sc_world_keep_waiting(lanes->world, since_s, peer);
}

void sc_lanes_step_away(sc_lanes *lanes)
{
    if (lanes->has_helper)
        pthread_mutex_unlock(&lanes->lock);
}

void sc_lanes_return(sc_lanes *lanes)
{
    if (lanes->has_helper)
        pthread_mutex_lock(&lanes->lock);
    else
        advance_all(lanes);
}

static int rank_at(const sc_rehearsal *plan, sc_seat s)
{
    const int pp = plan->layout.mesh.pp, places = sc_mesh_gpus(plan->layout.mesh) / pp;
    return plan->runtime.pipeline_first ? s.place * pp + s.pipeline : s.pipeline * places + s.place;
}

sc_seat sc_rehearsal_seat(const sc_rehearsal *plan, int rank)
{
    const int pp = plan->layout.mesh.pp, places = sc_mesh_gpus(plan->layout.mesh) / pp;
    return plan->runtime.pipeline_first ? (sc_seat){rank % pp, rank / pp}
                                        : (sc_seat){rank / places, rank % places};
}

/* Member i of the group of `count` places, `stride` apart, that has `place`. */
static int place_in_group(int place, int count, int stride, int i)
{
    return place + (i - place / stride % count) * stride;
}

static bool is_ring(sc_lane lane)
{
    return lane == SC_LANE_RING_IN || lane == SC_LANE_RING_OUT;
}

/* The sender first. */
static int list_pair(const sc_rehearsal *plan, sc_seat own, sc_lane lane, int *members)
{
    const sc_mesh m = plan->layout.mesh;
    const int way = lane % 2 ? 1 : -1;
    sc_seat other = own;
    if (is_ring(lane))
        other.place = place_in_group(own.place, m.cp, m.tp, (own.place / m.tp + way + m.cp) % m.cp);
    else
        other.pipeline = (own.pipeline + way + m.pp) % m.pp;
    const bool sends =
        lane == SC_LANE_FORWARD_OUT || lane == SC_LANE_BACKWARD_OUT || lane == SC_LANE_RING_OUT;
    members[!sends] = rank_at(plan, own);
    members[sends] = rank_at(plan, other);
    return 2;
}

static int list_group(const sc_rehearsal *plan, sc_seat own, sc_lane lane, int *members)
{
    const sc_mesh m = plan->layout.mesh;
    const struct {
        int count, stride;
    } groups[SC_N_LANES] = {[SC_LANE_TP] = {m.tp, 1},
                            [SC_LANE_EP] = {m.ep, 1},
                            [SC_LANE_REPLICAS] = {m.dp * m.cp, m.tp},
                            [SC_LANE_EXPERT_REPLICAS] = {m.dp * m.cp * m.tp / m.ep, m.ep}};
    int count = 0;
    for (; count < groups[lane].count; count++)
        members[count] =
            rank_at(plan, (sc_seat){own.pipeline, place_in_group(own.place, groups[lane].count,
                                                                 groups[lane].stride, count)});
    for (int pipeline = 0; lane == SC_LANE_TIED && pipeline < m.pp; pipeline++)
        if (sc_script_shares_embedding(plan, pipeline))
            members[count++] = rank_at(plan, (sc_seat){pipeline, own.place});
    return count;
}

static void join(sc_lanes *lanes, sc_engine *engine, const sc_rehearsal *plan, sc_lane lane)
{
    const int rank = sc_world_rank(lanes->world);
    lane_state *l = &lanes->lanes[lane];
    lanes->joined[lanes->n_joined++] = lane;
    l->members = sc_alloc(sc_world_size(lanes->world), sizeof *l->members);
    l->subgroup = (sc_subgroup){.world = lanes->world, .members = l->members};
    l->subgroup.count = (lane <= SC_LANE_RING_OUT ? list_pair : list_group)(
        plan, sc_rehearsal_seat(plan, rank), lane, l->members);
    while (l->members[l->subgroup.place] != rank)
        l->subgroup.place++;

    /* Longer parcels go in buckets, as in frameworks; links level off well before these sizes. */
    const int64_t bucket_bytes = engine->info.shares_memory ? 64 << 20 : 256 << 20;
    for (int i = 0; i < l->n_parcels; i++)
        l->capacity_bytes = SC_MAX(l->capacity_bytes, SC_MIN(l->parcels[i].bytes, bucket_bytes));
    l->capacity_bytes = sc_round_up(l->capacity_bytes, 16 * (int64_t)l->subgroup.count);

    sc_error err;
    int64_t overhead_bytes;
    sc_peers peers = sc_subgroup_peers(&l->subgroup);
    sc_send_route route = {l->members[l->subgroup.place == 0], 1 + (int)lane / 2};
    l->api = sc_transports_of(engine->backend, &(int){0});
    if (l->api == &sc_mpi_transport && lane <= SC_LANE_RING_OUT) {
        l->api = &sc_send_transport;
        peers.context = &route;
    }
    if (l->api->join(engine->device, &peers, l->capacity_bytes, &l->channel, &overhead_bytes,
                     &err) != SC_OK)
        sc_world_abort(lanes->world, err.message);
}

static void start_helper(sc_lanes *lanes)
{
    int level;
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_SERIALIZED)
        return;
    pthread_mutex_init(&lanes->lock, NULL);
    pthread_mutex_lock(&lanes->lock);
    if (pthread_create(&lanes->helper, NULL, help, lanes) != 0)
        sc_world_abort(lanes->world, "cannot start a thread; raise the limit on processes");
    lanes->has_helper = true;
}

sc_status sc_lanes_check(const sc_backend *backend, const sc_script *script, sc_error *err)
{
    const sc_transport_api *api = sc_transports_of(backend, &(int){0});
    for (sc_lane lane = 0; lane < SC_N_LANES; lane++)
        for (int i = 0; i < script->n_parcels[lane]; i++) {
            const sc_collective operation = script->parcels[lane][i].operation;
            if (api->one_host || !(api->operations & 1U << operation))
                return sc_fail(err, SC_ERR_INPUT,
                               "the plan needs %s between any two ranks, which the transport '%s' "
                               "lacks; build stagecut with NCCL",
                               sc_collective_names[operation], api->name);
        }
    return SC_OK;
}

sc_lanes *sc_lanes_join(sc_world *world, sc_engine *engine, const sc_rehearsal *plan,
                        const sc_script *script)
{
    const sc_backend *backend = engine->backend;
    const sc_mesh mesh = plan->layout.mesh;
    const sc_seat own = sc_rehearsal_seat(plan, sc_world_rank(world));
    sc_lanes *lanes = sc_alloc(1, sizeof *lanes);
    lanes->world = world;
    for (sc_lane turn = 0; turn < SC_N_LANES; turn++) {
        /* Joining waits for the neighbour, so the first rank of a ring starts with its next. */
        const int in_ring = is_ring(turn) ? own.place / mesh.tp % mesh.cp : own.pipeline;
        const sc_lane lane = turn <= SC_LANE_RING_OUT && in_ring == 0 ? turn ^ 1 : turn;
        lanes->lanes[lane].parcels = script->parcels[lane];
        lanes->lanes[lane].n_parcels = script->n_parcels[lane];
        if (script->n_parcels[lane] > 0)
            join(lanes, engine, plan, lane);
    }
    if (!backend->n_transports && sc_world_size(world) > 1)
        start_helper(lanes);
    return lanes;
}

void sc_lanes_leave(sc_lanes *lanes)
{
    if (lanes->has_helper) {
        lanes->leaving = true;
        pthread_mutex_unlock(&lanes->lock);
        pthread_join(lanes->helper, NULL);
        pthread_mutex_destroy(&lanes->lock);
    }
    for (int turn = 0; turn < lanes->n_joined; turn++) {
        lane_state *l = &lanes->lanes[lanes->joined[turn]];
        l->api->leave(l->channel, false);
        free(l->members);
    }
    free(lanes);
}
