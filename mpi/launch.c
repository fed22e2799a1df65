#include "mpi/launch.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/text.h"
#include "kernels/meter.h"

#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define START_UP_S 120.0 /* Thousands of ranks take this long, whatever the timeout. */

#ifdef OPEN_MPI
#define SLURM_PLUG_IN "pmix"
#else
#define SLURM_PLUG_IN "pmi2" /* for MPICH and its kin */
#endif

/* Signal handlers can reach nothing but globals. */
static volatile sig_atomic_t stop_signal;
static char alarm_text[400];

enum { QUIET_US = 300000 }; /* long enough for every rank to leave a barrier on a busy host */

static void note_stop(int number)
{
    stop_signal = number;
}

static void give_up(int number)
{
    (void)number;
    sc_meter_unlock();
    (void)!write(STDERR_FILENO, alarm_text, strlen(alarm_text));
    _exit(SC_ERR_RUN);
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

int sc_launch_signal(void)
{
    return stop_signal;
}

void sc_launch_guard(double timeout_s, const char *doing)
{
    char host[128] = "";
    int rank = 0;
    gethostname(host, sizeof host - 1);
    if (sc_launch_has_mpi())
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(alarm_text, sizeof alarm_text,
             "stagecut: rank %d on %s waited %g s for the others while %s; a rank or a link is "
             "down, or --timeout is too short\n",
             rank, host, timeout_s, doing ? doing : "");
    if (!doing || rank > 1)
        alarm_text[0] = '\0';
    handle(SIGALRM, give_up);
    /* Rank 0 speaks first. */
    alarm((unsigned)fmin(ceil(timeout_s), 1e8) + 4 * (unsigned)SC_MIN(rank, 2));
}

void sc_launch_guard_end(double timeout_s)
{
    sc_launch_guard(fmax(timeout_s, 10), "ending MPI, with all results saved");
}

void sc_launch_unguard(void)
{
    alarm(0);
}

bool sc_launch_has_mpi(void)
{
    int started = 0, finished = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    return started && !finished;
}

static bool was_launched(void)
{
#ifdef OPEN_MPI
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
#else
    return true; /* Other libraries have launchers that we cannot recognise. */
#endif
}

static long count_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

sc_status sc_launch_start(double timeout_s, sc_error *err)
{
    const int signals[] = {SIGTERM, SIGINT, SIGUSR1};
    int size = 1;
    for (int i = 0; i < SC_COUNT(signals); i++)
        handle(signals[i], note_stop);
    handle(SIGXFSZ, SIG_IGN); /* A file size limit then fails the write, as a full disk does. */
    if (was_launched()) {
        sc_launch_guard(fmax(timeout_s, START_UP_S), "starting MPI");
        MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0}); /* for a rehearsal */
        sc_launch_unguard();
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    }
    /* A batch script has SLURM_NTASKS too, so only a step's own count tells. */
    const char *const counts[] = {"SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"};
    long started = 0;
    for (int i = 0; i < SC_COUNT(counts); i++)
        started = SC_MAX(started, count_in(counts[i]));
    if (size == 1 && started > 1)
        return sc_fail(err, SC_ERR_INPUT,
                       "%ld tasks were started, but each is an MPI job of its own; launch with "
                       "'srun --mpi=" SLURM_PLUG_IN
                       "' (see 'srun --mpi=list'), or with the mpirun of the MPI "
                       "that stagecut was built with",
                       started);
    return SC_OK;
}

void sc_launch_finish(double timeout_s)
{
    if (!sc_launch_has_mpi())
        return;
    sc_launch_guard_end(timeout_s);
#ifdef MPICH
    /* Over UCX, a rank that has closed its connections stops answering those that close theirs
     * later (pmodels/mpich#6596). After a pause in which none answers, all have asked before any is
     * done. */
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(QUIET_US);
#endif
    MPI_Finalize();
    sc_launch_unguard();
}

void sc_launch_release_signals(void)
{
    handle(SIGTERM, SIG_DFL);
    handle(SIGINT, SIG_DFL);
    handle(SIGUSR1, SIG_IGN);
}

void sc_launch_abort(const char *message)
{
    sc_meter_unlock();
    fprintf(stderr, "stagecut: %s\n", message);
    fflush(NULL);
    if (sc_launch_has_mpi()) {
        sc_launch_guard(2, NULL);
        MPI_Abort(MPI_COMM_WORLD, SC_ERR_RUN);
    }
    _exit(SC_ERR_RUN);
}

char *sc_launch_library(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    if (sc_launch_has_mpi())
        MPI_Get_library_version(text, &length);
    return sc_format("%.*s", (int)strcspn(text, ",\n"), text);
}
