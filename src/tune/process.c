#include "tune/process.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_S 5.0 /* for a launcher to pass SIGTERM on to its workers, wherever they run */
#define POLL_S 0.01

static sigset_t stop_signals(void)
{
    sigset_t set;
    struct sigaction hangup;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGQUIT);
    sigaddset(&set, SIGPIPE);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&set, SIGHUP);
    return set;
}

void sc_process_hold_signals(void)
{
    const sigset_t set = stop_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL); /* Ignored, it would lose the exit status. */
    /* Orphans of a trial become our children, so that we see its group empty. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool stop_comes_within(double duration_s)
{
    const sigset_t set = stop_signals();
    return sigtimedwait(&set, NULL, &(struct timespec){0, (long)(duration_s * 1e9)}) > 0;
}

bool sc_process_asked_to_stop(void)
{
    return stop_comes_within(0);
}

/* Gives an errno, or 0. Unlike execvp, posix_spawnp hands no file to a shell. */
static int spawn(char *const *argv, int log, pid_t *out)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    const sigset_t stops = stop_signals();
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &stops);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    const int problem = posix_spawnp(out, argv[0], &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return problem;
}

static bool empties_in_time(pid_t group)
{
    const double deadline_s = sc_clock_now_s() + GRACE_S;
    while (sc_clock_now_s() < deadline_s) {
        const pid_t ended = waitpid(-group, NULL, WNOHANG);
        if (ended < 0)
            return true;
        if (ended == 0)
            sc_clock_sleep(POLL_S);
    }
    return false;
}

/* Each signal goes out while a child of ours that is not yet reaped holds the group's number, so it
 * cannot reach a stranger. */
static void end_group(pid_t group)
{
    kill(-group, SIGTERM);
    if (empties_in_time(group))
        return;
    kill(-group, SIGKILL);
    empties_in_time(group);
}

sc_status sc_process_run(char *const *argv, const char *log, double limit_s, sc_ending *out,
                         sc_error *err)
{
    const int descriptor = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return sc_fail(err, SC_ERR_RUN, "cannot write %s: %s; choose another folder with -o", log,
                       strerror(errno));
    pid_t child;
    const double start_s = sc_clock_now_s();
    const int problem = spawn(argv, descriptor, &child);
    close(descriptor);
    if (problem)
        return sc_fail(err, SC_ERR_INPUT,
                       "cannot run '%.200s': %s; after --, give a program and then each argument "
                       "as a word of its own, since no shell is used",
                       argv[0], strerror(problem));

    siginfo_t info = {0};
    bool stopped = false;
    *out = (sc_ending){0};
    while (!stopped && !out->timed_out && !info.si_pid) {
        stopped = stop_comes_within(POLL_S);
        waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT);
        out->elapsed_s = sc_clock_now_s() - start_s;
        out->timed_out = !info.si_pid && out->elapsed_s >= limit_s;
    }
    if (info.si_pid)
        *(info.si_code == CLD_EXITED ? &out->exit_status : &out->signal) = info.si_status;
    end_group(child);
    return stopped ? SC_STOPPED : SC_OK;
}
