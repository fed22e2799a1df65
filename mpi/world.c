#include "mpi/world.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "base/text.h"
#include "kernels/meter.h"
#include "mpi/control.h"
#include "mpi/launch.h"
#include "mpi/rendezvous.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { HEARTBEAT, STOP, ARRIVED, VERDICT, FATAL, LEFT, FIRST_RESULT }; /* tags */

/* Shares of the timeout, so that the job has ended by then. Rank 0 gives up first, since it knows
 * best who is silent: a rank that is cut off finds everybody so. */
#define HEARTBEAT_SHARE (1.0 / 16)
#define LEADER_PATIENCE 0.75
#define WAIT_PATIENCE 0.85
#define FOLLOWER_PATIENCE 0.9

#define PULSE_S 0.01
#define GRACE_S 4.0 /* for another rank to speak and end the job */

/* For ranks to answer a stop: mpirun kills them a second after its SIGTERM. */
#define FAREWELL_S 0.5

typedef struct {
    double heard_s;
    bool stops, has_left;
} contact;

struct sc_world {
    sc_control control;
    int rank, size;
    int first_contact, end_contact; /* Rank 0 talks to all others, and they to rank 0. */
    double timeout_s;
    sc_member *members;
    contact *contacts; /* by rank */
    const char *phase, *remedy;
    sc_listener listener;
    double beat_s, pulse_s;
    double awake_s;    /* since when this rank has kept up its pulse */
    double farewell_s; /* when to name a rank that has not answered the stop */
    bool stopping;
    int n_arrived;
    bool has_verdict;
    sc_status verdict; /* on rank 0, the first failure so far */
    sc_error failure;
};

sc_world *sc_world_create(double timeout_s)
{
    sc_world *world = sc_alloc(1, sizeof *world);
    *world = (sc_world){.size = 1,
                        .timeout_s = timeout_s,
                        .phase = "start-up",
                        .remedy = "mend that, and run again",
                        .farewell_s = INFINITY};
    if (sc_launch_has_mpi()) {
        MPI_Comm_size(MPI_COMM_WORLD, &world->size);
        MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
    }
    world->members =
        sc_rendezvous(world->rank, world->size, LEADER_PATIENCE * timeout_s, &world->control.comm);
    world->first_contact = world->rank == 0;
    world->end_contact = world->rank == 0 ? world->size : 1;
    world->contacts = sc_alloc(world->end_contact, sizeof *world->contacts);
    world->beat_s = world->pulse_s = world->awake_s = sc_clock_now_s();
    return world;
}

int sc_world_rank(const sc_world *world)
{
    return world->rank;
}

int sc_world_size(const sc_world *world)
{
    return world->size;
}

double sc_world_timeout_s(const sc_world *world)
{
    return world->timeout_s;
}

const char *sc_world_host(const sc_world *world, int rank)
{
    return world->members[rank].host;
}

int sc_world_first_on_host(const sc_world *world, int rank)
{
    return world->members[rank].first_on_host;
}

int sc_world_count_on_host(const sc_world *world, int rank, int below)
{
    int count = 0;
    for (int other = 0; other < below; other++)
        count += world->members[other].first_on_host == world->members[rank].first_on_host;
    return count;
}

void sc_world_listen(sc_world *world, sc_listener listener)
{
    world->listener = listener;
}

void sc_world_set_phase(sc_world *world, const char *phase)
{
    world->phase = phase;
}

void sc_world_set_remedy(sc_world *world, const char *remedy)
{
    world->remedy = remedy;
}

static void announce(sc_world *world, int tag, const void *data, size_t bytes)
{
    for (int to = world->first_contact; to < world->end_contact; to++)
        sc_control_send(&world->control, to, tag, data, bytes);
}

static void rescue(const sc_world *world)
{
    if (world->listener.rescue)
        world->listener.rescue(world->listener.context);
}

__attribute__((noreturn)) static void end_job(const sc_world *world, const char *message)
{
    rescue(world);
    sc_launch_abort(message);
}

/* An error should be printed once, but any rank that would print it may be dead. So ranks take
 * turns: this one waits for `n_before` others. A new signal meanwhile means that one of them has
 * printed it, and that the launcher is ending the job. */
__attribute__((noreturn)) static void end_job_in_turn(sc_world *world, const char *message,
                                                      int n_before)
{
    sc_meter_unlock();
    const int earlier_signal = sc_launch_signal();
    for (const double until_s = sc_clock_now_s() + n_before * GRACE_S;
         sc_clock_now_s() < until_s;) {
        if (sc_launch_signal() != earlier_signal)
            _exit(SC_ERR_RUN);
        sc_control_flush(&world->control);
        sc_clock_sleep(0.01);
    }
    end_job(world, message);
}

void sc_world_abort(sc_world *world, const char *message)
{
    sc_error full;
    sc_error_set(&full, "rank %d on %s, in phase '%s': %s", world->rank,
                 sc_world_host(world, world->rank), world->phase, message);
    if (world->rank > 0)
        announce(world, FATAL, full.message, strlen(full.message) + 1);
    end_job_in_turn(world, full.message, SC_MIN(world->rank, 2));
}

static void stop(sc_world *world)
{
    if (world->stopping)
        return;
    announce(world, STOP, NULL, 0);
    world->farewell_s = sc_clock_now_s() + FAREWELL_S;
    world->stopping = true;
}

/* On rank 0. Keeps the first failure; a real one replaces SC_STOPPED, which may be its result. */
static void note_status(sc_world *world, sc_status status, const char *message, int rank)
{
    if (status == SC_OK ||
        (world->verdict != SC_OK && (world->verdict != SC_STOPPED || status == SC_STOPPED)))
        return;
    world->verdict = status;
    sc_error_set(&world->failure, "%s", message);
    if (world->size > 1 && status != SC_STOPPED && (rank > 0 || status == SC_ERR_RUN))
        sc_error_prefix(&world->failure, "rank %d on %s, in phase '%s'", rank,
                        sc_world_host(world, rank), world->phase);
    stop(world);
}

typedef struct {
    sc_status status;
    sc_error err; /* sent up to its end */
} arrival;

static void handle(sc_world *world, int from, int tag, const void *data, size_t bytes)
{
    world->contacts[from].heard_s = sc_clock_now_s();
    if (tag == STOP) {
        world->contacts[from].stops = true;
        stop(world);
    } else if (tag == ARRIVED) {
        note_status(world, *(const sc_status *)data, (const char *)data + offsetof(arrival, err),
                    from);
        world->n_arrived++;
    } else if (tag == VERDICT) {
        world->verdict = *(const sc_status *)data;
        world->has_verdict = true;
    } else if (tag == LEFT) {
        world->contacts[from].has_left = true;
    } else if (tag == FATAL) {
        end_job(world, data);
    } else if (tag >= FIRST_RESULT && world->listener.receive) {
        world->listener.receive(world->listener.context, tag - FIRST_RESULT, data, bytes);
    }
}

static void check_silence(sc_world *world, double now_s)
{
    const double patience_s =
        world->timeout_s * (world->rank ? FOLLOWER_PATIENCE : LEADER_PATIENCE);
    int silent = -1, count = 0;
    for (int rank = world->first_contact; rank < world->end_contact; rank++)
        if (now_s - fmax(world->contacts[rank].heard_s, world->awake_s) > patience_s) {
            if (count++ == 0 || world->contacts[rank].heard_s < world->contacts[silent].heard_s)
                silent = rank;
        }
    if (count == 0)
        return;
    sc_error message;
    sc_error_set(&message,
                 "rank %d on %s%s has not answered for %.1f s, in phase '%s'; it is dead, stopped "
                 "or cut off, or one pass takes too long for --timeout; %s",
                 silent, sc_world_host(world, silent), count > 1 ? ", among others," : "",
                 patience_s, world->phase, world->remedy);
    end_job_in_turn(world, message.message, world->rank > 1);
}

/* A launcher that sees a rank die signals the others, and kills them long before the timeout. So
 * soon after a stop, rank 0 saves, and names the first rank that has not acknowledged it. */
static void check_farewells(sc_world *world)
{
    int rank = world->first_contact;
    while (rank < world->end_contact && world->contacts[rank].stops)
        rank++;
    world->farewell_s = INFINITY;
    rescue(world);
    if (rank < world->end_contact && world->rank == 0 && sc_launch_signal())
        fprintf(stderr,
                "stagecut: warning: stopping, but rank %d on %s does not answer, in phase '%s'; "
                "it is dead, or in a long pass\n",
                rank, sc_world_host(world, rank), world->phase);
}

static void pulse(sc_world *world, bool at_leisure)
{
    const double now_s = sc_clock_now_s();
    /* After a long absence, as when the whole job was suspended, silence proves nothing. */
    if (now_s - world->pulse_s > world->timeout_s / 2)
        world->awake_s = now_s;
    world->pulse_s = now_s;
    if (sc_launch_signal())
        stop(world);
    if (now_s - world->beat_s > HEARTBEAT_SHARE * world->timeout_s) {
        announce(world, HEARTBEAT, NULL, 0);
        world->beat_s = now_s;
    }
    for (sc_control_message message;
         world->size > 1 && sc_control_receive(&world->control, &message); free(message.data))
        handle(world, message.from, message.tag, message.data, message.bytes);
    sc_control_flush(&world->control);
    check_silence(world, now_s);
    if (now_s > world->farewell_s)
        check_farewells(world);
    if (world->listener.attend) {
        sc_error err;
        err.message[0] = '\0';
        note_status(world, world->listener.attend(world->listener.context, at_leisure, &err),
                    err.message, 0);
    }
}

bool sc_world_pulse(sc_world *world, bool at_leisure)
{
    /* Looking for control messages may cost a rank its core, if there are more ranks than cores. */
    if (sc_clock_now_s() - world->pulse_s > PULSE_S || sc_launch_signal())
        pulse(world, at_leisure);
    return world->stopping;
}

void sc_world_post(sc_world *world, int kind, const void *data, size_t bytes)
{
    if (world->rank == 0)
        handle(world, 0, FIRST_RESULT + kind, data, bytes);
    else
        announce(world, FIRST_RESULT + kind, data, bytes);
}

sc_status sc_world_meet(sc_world *world, sc_status status, sc_error *err)
{
    arrival mine = {.status = status};
    sc_error_set(&mine.err, "%s", status == SC_OK ? "" : err->message);
    if (world->rank == 0)
        handle(world, 0, ARRIVED, &mine, 0);
    else
        announce(world, ARRIVED, &mine, offsetof(arrival, err) + strlen(mine.err.message) + 1);
    /* Waiting ranks sleep, ever longer, so as not to disturb those that are being timed. */
    for (int turn = 1;; turn++) {
        pulse(world, true);
        if (world->rank ? world->has_verdict : world->n_arrived == world->size)
            break;
        sc_clock_sleep(fmin(50e-6 * turn, 2e-3));
    }
    if (world->rank == 0 && world->stopping)
        note_status(world, SC_STOPPED, "", 0);
    /* What arrives from here on is for the next meeting. */
    const sc_status verdict = world->verdict;
    *err = world->failure;
    world->n_arrived = 0;
    world->has_verdict = false;
    if (world->rank == 0)
        announce(world, VERDICT, &verdict, sizeof verdict);
    for (const double since_s = sc_clock_now_s(); !sc_control_flush(&world->control);)
        sc_world_keep_waiting(world, since_s, -1);
    return verdict;
}

void sc_world_keep_waiting(sc_world *world, double since_s, int peer)
{
    const double now_s = sc_clock_now_s();
    sched_yield(); /* for the peer, if it shares our core */
    sc_world_pulse(world, false);
    const double waited_s = now_s - fmax(since_s, world->awake_s);
    if (waited_s <= WAIT_PATIENCE * world->timeout_s)
        return;
    char *whom = peer < 0 ? sc_strdup("its group")
                          : sc_format("rank %d on %s", peer, sc_world_host(world, peer));
    sc_error message;
    sc_error_set(&message,
                 "no answer from %s for %.1f s; a link is down, or --timeout is too short; %s",
                 whom, waited_s, world->remedy);
    free(whom);
    sc_world_abort(world, message.message);
}

void sc_world_wait(sc_world *world, MPI_Request *request, int peer)
{
    int done;
    for (const double since_s = sc_clock_now_s();
         MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;)
        sc_world_keep_waiting(world, since_s, peer);
}

void sc_world_share(sc_world *world, void *data, size_t bytes)
{
    MPI_Request request;
    if (world->size == 1)
        return;
    MPI_Ibcast(data, (int)bytes, MPI_BYTE, 0, world->control.comm, &request);
    sc_world_wait(world, &request, -1);
}

void *sc_world_share_array(sc_world *world, void *items, int *count, size_t size)
{
    sc_world_share(world, count, sizeof *count);
    if (world->rank > 0)
        items = sc_alloc(*count, size);
    sc_world_share(world, items, (size_t)*count * size);
    return items;
}

void sc_world_gather(sc_world *world, const void *mine, size_t bytes, void *all)
{
    MPI_Request request;
    if (world->size == 1) {
        memcpy(all, mine, bytes);
        return;
    }
    MPI_Igather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, 0, world->control.comm,
                &request);
    sc_world_wait(world, &request, -1);
}

/* A heartbeat, or the answer to a stop, may still be on its way. MPI must not end before it is
 * received, or UCX complains on stdout. A rank's messages arrive in order, so LEFT is its last. */
static void take_leave(sc_world *world)
{
    sc_launch_guard_end(world->timeout_s);
    announce(world, LEFT, NULL, 0);
    for (int rank = world->first_contact; rank < world->end_contact;) {
        sc_control_message message;
        if (world->contacts[rank].has_left) {
            rank++;
        } else if (sc_control_receive(&world->control, &message)) {
            world->contacts[message.from].has_left |= message.tag == LEFT;
            free(message.data);
        } else {
            sc_clock_sleep(1e-3);
        }
    }
    while (!sc_control_flush(&world->control))
        sc_clock_sleep(1e-3);
    sc_launch_unguard();
}

void sc_world_free(sc_world *world)
{
    take_leave(world);
    sc_control_free(&world->control);
    free(world->contacts);
    free(world->members);
    free(world);
}
