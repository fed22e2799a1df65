#include "tune/process.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_S 5.0  /* for a launcher to pass SIGTERM on to its workers on other hosts */
#define HASTE_S 0.5  /* the same once our parent is killed, whose user takes all for ended */
#define DYING_S 60.0 /* for a killed process to give back its GPU and pinned memory */
#define POLL_S 0.01
#define PARENT_DIED SIGRTMIN

static sigset_t stop_signals(void)
{
    sigset_t set;
    struct sigaction hangup;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGQUIT);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, PARENT_DIED);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&set, SIGHUP);
    return set;
}

/* Stop signals are blocked and never taken, so one that came stays pending. */
bool sc_process_asked_to_stop(void)
{
    const sigset_t stops = stop_signals();
    sigset_t pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &stops);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&pending, number) == 1)
            return true;
    return false;
}

static double grace_s(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, PARENT_DIED) ? HASTE_S : GRACE_S;
}

/* 0 if it is gone. The line is "pid (name) state parent ...", and a name may hold anything. */
static int parent_of(int pid)
{
    char *path = sc_format("/proc/%d/stat", pid), line[256] = "";
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return 0;
    const char *name_end = fread(line, 1, sizeof line - 1, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return name_end ? (int)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* Without those in `spared` and their own. The caller frees the values. */
static sc_ints descendants(const sc_ints *spared)
{
    struct {
        int pid, parent;
    } *all = NULL;
    int count = 0;
    DIR *folder = opendir("/proc");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        const int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && !sc_ints_has(spared, pid))
            SC_APPEND(all, count, (__typeof__(*all)){pid, parent_of(pid)});
    }
    if (folder)
        closedir(folder);
    sc_ints found = {0};
    for (int next = -1; next < found.count; next++) {
        const int parent = next < 0 ? getpid() : found.values[next];
        for (int i = 0; i < count; i++)
            if (all[i].parent == parent)
                SC_APPEND(found.values, found.count, all[i].pid);
    }
    free(all);
    return found;
}

/* Gives one that was still there, or 0. The signal 0 only looks. */
static int signal_all(const sc_ints *spared, int number)
{
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    if (reaped < 0)
        return 0;
    const sc_ints found = descendants(spared);
    for (int i = 0; i < found.count; i++)
        kill(found.values[i], number);
    const int first = found.count ? found.values[0] : 0;
    free(found.values);
    return first;
}

static sc_status end_all(const sc_ints *spared, sc_error *err)
{
    const double start_s = sc_clock_now_s();
    for (int left = signal_all(spared, SIGTERM); left;) {
        const double waited_s = sc_clock_now_s() - start_s;
        if (waited_s > GRACE_S + DYING_S)
            return sc_fail(err, SC_ERR_RUN,
                           "process %d of a trial outlives SIGKILL, and may hold its GPU; end it, "
                           "and run the same command to resume",
                           left);
        sc_clock_sleep(waited_s < 0.1 ? POLL_S : 5 * POLL_S);
        left = signal_all(spared, waited_s < grace_s() ? 0 : SIGKILL);
    }
    return SC_OK;
}

sc_status sc_process_end_all(sc_error *err)
{
    return end_all(&(sc_ints){0}, err);
}

/* `spared` were our children before, as the reader of `> >(tee log)` is. */
static sc_status supervise(pid_t child, const sigset_t *signals, const sc_ints *spared,
                           sc_error *err)
{
    int ending = 0;
    while (waitpid(child, &ending, WNOHANG) == 0) {
        const int number = sigwaitinfo(signals, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(child, SIGTERM);
    }
    if (WIFEXITED(ending))
        return (sc_status)WEXITSTATUS(ending);
    SC_TRY(end_all(spared, err));
    return sc_fail(err, SC_ERR_RUN, "the search died (%s); run the same command to resume",
                   strsignal(WTERMSIG(ending)));
}

bool sc_process_detach(sc_status *status, sc_error *err)
{
    const pid_t parent = getpid();
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != parent) {
        *status = sc_fail(err, SC_ERR_INPUT,
                          "/proc does not list this container's processes, so a trial could not "
                          "be ended; mount its own /proc");
        return false;
    }
    sigset_t signals = stop_signals();
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL); /* Ignored, it would lose the exit status. */
    const sc_ints spared = descendants(&(sc_ints){0});
    fflush(NULL);
    const pid_t child = fork();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (child == 0) {
        setsid();
        prctl(PR_SET_NAME, "tune-search"); /* so that a kill by our name leaves it to clean up */
        prctl(PR_SET_PDEATHSIG, PARENT_DIED);
        if (getppid() != parent)
            raise(PARENT_DIED);
    } else if (child > 0) {
        *status = supervise(child, &signals, &spared, err);
    } else {
        *status = sc_fail(err, SC_ERR_RUN, "cannot start a process: %s; raise ulimit -u",
                          strerror(errno));
    }
    free(spared.values);
    return child == 0;
}

/* Unlike execvp, posix_spawnp hands no file to a shell. */
sc_status sc_process_start(char *const *argv, char *const *environment, int log, sc_process *out,
                           sc_error *err)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, changed = stop_signals();
    sigaddset(&changed, SIGXFSZ);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &changed);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    *out = (sc_process){0};
    const int problem = posix_spawnp(&out->pid, argv[0], &files, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (problem)
        return sc_fail(err, SC_ERR_INPUT,
                       "cannot run '%.200s': %s; after --, give a program and then each argument "
                       "as a word of its own, since no shell is used",
                       argv[0], strerror(problem));
    return SC_OK;
}

bool sc_process_poll(sc_process *process)
{
    int ending;
    pid_t reaped;
    sc_clock_sleep(POLL_S);
    while ((reaped = waitpid(-1, &ending, WNOHANG)) > 0)
        if (reaped == process->pid && !process->ended)
            *process = (sc_process){reaped, true, WIFEXITED(ending) ? WEXITSTATUS(ending) : 0,
                                    WIFSIGNALED(ending) ? WTERMSIG(ending) : 0};
    return reaped == 0;
}
