#include "mpi/team.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "mpi/launch.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { HEARTBEAT, STOP, ARRIVED, VERDICT, FATAL, FIRST_RESULT }; /* tags */

/* Ranks give rank 0 this long to speak for them. */
#define GRACE_S 1.0

typedef struct {
    char host[128];
    int first_on_host;
} member;

typedef struct {
    MPI_Request request;
    void *data;
} parcel;

struct sc_team {
    MPI_Comm control;
    int rank, size;
    double timeout_s;
    member *members;
    const char *phase;
    sc_listener listener;
    parcel *outbox;
    int n_parcels;
    double beat_s, pulse_s;
    double *heard_s; /* by rank */
    bool stopping;
    int n_arrived;
    bool has_verdict;
    sc_status verdict; /* on rank 0, the first failure so far */
    sc_error failure;
};

sc_team *sc_team_create(double timeout_s)
{
    sc_team *team = sc_alloc(1, sizeof *team);
    *team = (sc_team){.size = 1, .timeout_s = timeout_s, .phase = "start-up"};
    member me = {0};
    gethostname(me.host, sizeof me.host - 1);
    if (sc_launch_has_mpi()) {
        MPI_Comm_size(MPI_COMM_WORLD, &team->size);
        MPI_Comm_rank(MPI_COMM_WORLD, &team->rank);
    }
    team->members = sc_alloc(team->size, sizeof me);
    team->members[0] = me;
    if (team->size > 1) {
        MPI_Comm host;
        sc_launch_guard(timeout_s + team->size / 8.0, "finding the other ranks");
        MPI_Comm_dup(MPI_COMM_WORLD, &team->control);
        MPI_Comm_split_type(team->control, MPI_COMM_TYPE_SHARED, team->rank, MPI_INFO_NULL, &host);
        MPI_Allreduce(&team->rank, &me.first_on_host, 1, MPI_INT, MPI_MIN, host);
        MPI_Comm_free(&host);
        MPI_Allgather(&me, sizeof me, MPI_BYTE, team->members, sizeof me, MPI_BYTE, team->control);
        sc_launch_unguard();
    }
    team->heard_s = sc_alloc(team->size, sizeof *team->heard_s);
    team->beat_s = sc_clock_now_s();
    for (int rank = 0; rank < team->size; rank++)
        team->heard_s[rank] = team->beat_s;
    return team;
}

int sc_team_rank(const sc_team *team)
{
    return team->rank;
}

int sc_team_size(const sc_team *team)
{
    return team->size;
}

double sc_team_timeout_s(const sc_team *team)
{
    return team->timeout_s;
}

const char *sc_team_host(const sc_team *team, int rank)
{
    return team->members[rank].host;
}

int sc_team_first_on_host(const sc_team *team, int rank)
{
    return team->members[rank].first_on_host;
}

void sc_team_listen(sc_team *team, sc_listener listener)
{
    team->listener = listener;
}

void sc_team_set_phase(sc_team *team, const char *phase)
{
    team->phase = phase;
}

/* Never blocks, as even a small MPI_Send may when its receiver is stopped. */
static void dispatch(sc_team *team, int to, int tag, const void *data, size_t bytes)
{
    SC_APPEND(team->outbox, team->n_parcels, (parcel){.data = sc_copy(data, (int64_t)bytes, 1)});
    parcel *p = &team->outbox[team->n_parcels - 1];
    MPI_Isend(p->data, (int)bytes, MPI_BYTE, to, tag, team->control, &p->request);
}

/* From rank 0 to all others, or from another to rank 0. */
static void announce(sc_team *team, int tag, const void *data, size_t bytes)
{
    for (int to = team->rank ? 0 : 1; to < (team->rank ? 1 : team->size); to++)
        dispatch(team, to, tag, data, bytes);
}

static void clear_outbox(sc_team *team)
{
    int kept = 0;
    for (int i = 0; i < team->n_parcels; i++) {
        int sent;
        MPI_Test(&team->outbox[i].request, &sent, MPI_STATUS_IGNORE);
        if (sent)
            free(team->outbox[i].data);
        else
            team->outbox[kept++] = team->outbox[i];
    }
    team->n_parcels = kept;
}

__attribute__((noreturn)) static void end_job(sc_team *team, const char *message)
{
    if (team->listener.before_abort)
        team->listener.before_abort(team->listener.context);
    fprintf(stderr, "stagecut: %s\n", message);
    fflush(NULL);
    if (team->size > 1) {
        sc_launch_guard(5, "ending the job");
        MPI_Abort(MPI_COMM_WORLD, SC_ERR_RUN);
    }
    _exit(SC_ERR_RUN);
}

/* Rank 1 speaks if rank 0 does not, and the rest only if neither does. */
__attribute__((noreturn)) static void report_and_end(sc_team *team, const char *message,
                                                     bool ask_leader)
{
    if (team->rank > 0 && ask_leader)
        announce(team, FATAL, message, strlen(message) + 1);
    const double until_s =
        sc_clock_now_s() + GRACE_S * (team->rank > 0 ? 3 * ask_leader + 3 * (team->rank > 1) : 0);
    while (sc_clock_now_s() < until_s) {
        clear_outbox(team);
        sc_clock_sleep(0.01);
    }
    end_job(team, message);
}

void sc_team_abort(sc_team *team, const char *message)
{
    sc_error full;
    sc_error_set(&full, "rank %d on %s, in phase '%s': %s", team->rank,
                 sc_team_host(team, team->rank), team->phase, message);
    report_and_end(team, full.message, true);
}

static void stop(sc_team *team)
{
    if (!team->stopping)
        announce(team, STOP, NULL, 0);
    team->stopping = true;
}

/* On rank 0. Ranks that were only stopped give way to one that failed. */
static void note_status(sc_team *team, sc_status status, const char *message, int rank)
{
    if (status == SC_OK ||
        (team->verdict != SC_OK && (team->verdict != SC_STOPPED || status == SC_STOPPED)))
        return;
    team->verdict = status;
    sc_error_set(&team->failure, "%s", message);
    if (team->size > 1 && status != SC_STOPPED && (rank > 0 || status == SC_ERR_RUN))
        sc_error_prefix(&team->failure, "rank %d on %s, in phase '%s'", rank,
                        sc_team_host(team, rank), team->phase);
    stop(team);
}

typedef struct {
    sc_status status;
    sc_error err; /* sent up to its end */
} arrival;

static void handle(sc_team *team, int from, int tag, const void *data, size_t bytes)
{
    team->heard_s[from] = sc_clock_now_s();
    if (tag == STOP) {
        stop(team);
    } else if (tag == ARRIVED) {
        note_status(team, *(const sc_status *)data, (const char *)data + offsetof(arrival, err),
                    from);
        team->n_arrived++;
    } else if (tag == VERDICT) {
        team->verdict = *(const sc_status *)data;
        team->has_verdict = true;
    } else if (tag == FATAL) {
        end_job(team, data);
    } else if (tag >= FIRST_RESULT && team->listener.receive) {
        team->listener.receive(team->listener.context, tag - FIRST_RESULT, data, bytes);
    }
}

static void drain(sc_team *team)
{
    /* A probe that finds nothing may have just made a message arrive. */
    for (int misses = 0; team->size > 1 && misses < 2;) {
        int found, bytes;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, team->control, &found, &status);
        misses = found ? 0 : misses + 1;
        if (!found)
            continue;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        void *data = sc_alloc(bytes, 1);
        MPI_Recv(data, bytes, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, team->control,
                 MPI_STATUS_IGNORE);
        handle(team, status.MPI_SOURCE, status.MPI_TAG, data, (size_t)bytes);
        free(data);
    }
}

static void check_silence(sc_team *team, double now_s)
{
    int silent = -1, count = 0;
    for (int rank = team->rank ? 0 : 1; rank < (team->rank ? 1 : team->size); rank++)
        if (now_s - team->heard_s[rank] > team->timeout_s) {
            silent = silent < 0 || team->heard_s[rank] < team->heard_s[silent] ? rank : silent;
            count++;
        }
    if (count == 0)
        return;
    sc_error message;
    sc_error_set(&message,
                 "rank %d on %s%s has not answered for %g s, in phase '%s'; it is dead, stopped or "
                 "cut off, or one pass takes longer than --timeout; what was saved is kept, so run "
                 "again with --add-to-existing",
                 silent, sc_team_host(team, silent), count > 1 ? ", among others," : "",
                 team->timeout_s, team->phase);
    /* A rank that is cut off also finds rank 0 silent, and rank 0 has the better account. */
    report_and_end(team, message.message, team->rank > 0);
}

bool sc_team_pulse(sc_team *team, bool attend)
{
    const double now_s = sc_clock_now_s();
    if (sc_launch_signal())
        stop(team);
    if (now_s - team->beat_s > team->timeout_s / 8) {
        announce(team, HEARTBEAT, NULL, 0);
        team->beat_s = now_s;
    }
    drain(team);
    clear_outbox(team);
    check_silence(team, now_s);
    team->pulse_s = now_s;
    if (attend && team->listener.attend) {
        sc_error err = {{0}};
        note_status(team, team->listener.attend(team->listener.context, &err), err.message, 0);
    }
    return team->stopping;
}

void sc_team_post(sc_team *team, int kind, const void *data, size_t bytes)
{
    if (team->rank == 0)
        handle(team, 0, FIRST_RESULT + kind, data, bytes);
    else
        announce(team, FIRST_RESULT + kind, data, bytes);
}

sc_status sc_team_meet(sc_team *team, sc_status status, sc_error *err)
{
    arrival mine = {.status = status};
    sc_error_set(&mine.err, "%s", status == SC_OK ? "" : err->message);
    if (team->rank == 0)
        handle(team, 0, ARRIVED, &mine, 0);
    else
        announce(team, ARRIVED, &mine, offsetof(arrival, err) + strlen(mine.err.message) + 1);
    /* Waiting ranks sleep, ever longer, so as not to disturb those that are being timed. */
    for (int turn = 1;; turn++) {
        sc_team_pulse(team, true);
        if (team->rank ? team->has_verdict : team->n_arrived == team->size)
            break;
        sc_clock_sleep(fmin(50e-6 * turn, 2e-3));
    }
    if (team->rank == 0 && team->stopping)
        note_status(team, SC_STOPPED, "", 0);
    const sc_status verdict =
        team->verdict; /* What arrives from here on is for the next meeting. */
    *err = team->failure;
    team->n_arrived = 0;
    team->has_verdict = false;
    if (team->rank == 0)
        announce(team, VERDICT, &verdict, sizeof verdict);
    for (const double since_s = sc_clock_now_s(); clear_outbox(team), team->n_parcels > 0;)
        sc_team_keep_waiting(team, since_s, -1);
    return verdict;
}

void sc_team_keep_waiting(sc_team *team, double since_s, int peer)
{
    const double now_s = sc_clock_now_s();
    sched_yield(); /* for the peer, if it shares our core */
    if (now_s - team->pulse_s > 0.01)
        sc_team_pulse(team, false);
    if (now_s - since_s <= team->timeout_s + GRACE_S)
        return;
    char *whom = peer < 0 ? sc_strdup("its group")
                          : sc_format("rank %d on %s", peer, sc_team_host(team, peer));
    sc_error message;
    sc_error_set(&message,
                 "no answer from %s for %g s; a link is down, or --timeout is too short; what was "
                 "saved is kept, so run again with --add-to-existing",
                 whom, team->timeout_s);
    free(whom);
    sc_team_abort(team, message.message);
}

void sc_team_wait(sc_team *team, MPI_Request *request, int peer)
{
    int done;
    for (const double since_s = sc_clock_now_s();
         MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;)
        sc_team_keep_waiting(team, since_s, peer);
}

void *sc_team_share(sc_team *team, const void *data, int64_t *bytes)
{
    MPI_Request request;
    if (team->size > 1) {
        MPI_Ibcast(bytes, 1, MPI_INT64_T, 0, team->control, &request);
        sc_team_wait(team, &request, -1);
    }
    void *copy = team->rank ? sc_alloc(*bytes, 1) : sc_copy(data, *bytes, 1);
    if (team->size > 1) {
        MPI_Ibcast(copy, (int)*bytes, MPI_BYTE, 0, team->control, &request);
        sc_team_wait(team, &request, -1);
    }
    return copy;
}

void sc_team_gather(sc_team *team, const void *mine, size_t bytes, void *all)
{
    MPI_Request request;
    if (team->size == 1) {
        memcpy(all, mine, bytes);
        return;
    }
    MPI_Igather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, 0, team->control, &request);
    sc_team_wait(team, &request, -1);
}

void sc_team_free(sc_team *team)
{
    for (int i = 0; i < team->n_parcels; i++) /* Heartbeats that nobody will read; MPI may still. */
        MPI_Request_free(&team->outbox[i].request);
    free(team->outbox);
    free(team->heard_s);
    free(team->members);
    free(team);
}
