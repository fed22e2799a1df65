#include "kernels/watchdog.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RESET_TIMEOUT_MS = 10000 }; /* A driver that takes longer hangs. */

static bool send_byte(int socket, char byte)
{
    return TEMP_FAILURE_RETRY(send(socket, &byte, 1, MSG_NOSIGNAL)) == 1;
}

/* False at the end, and then *byte is as it was. */
static bool receive_byte(int socket, char *byte)
{
    return TEMP_FAILURE_RETRY(read(socket, byte, 1)) == 1;
}

/* Launchers kill a rank's process group or its descendants, and some learn of its death only when
 * its files close. Standard error stays open, so that they wait for the reset. */
static bool detach(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    DIR *files = opendir("/proc/self/fd");
    if (!files)
        return false;
    for (const struct dirent *entry; (entry = readdir(files));) {
        const int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > STDERR_FILENO && file != dirfd(files))
            close(file);
    }
    closedir(files);
    const pid_t child = fork();
    if (child > 0)
        _exit(0);
    return child == 0 && setsid() > 0;
}

/* It takes NVML alone, since the CUDA plug-in would hold a context on the GPU. These follow nvml.h,
 * and give 0 for success. */
int sc_watchdog_main(const char *uuid)
{
    void *nvml = detach() ? dlopen("libnvidia-ml.so.1", RTLD_LAZY) : NULL, *gpu;
    if (!nvml)
        return SC_ERR_RUN;
    int (*start_up)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*find)(const char *, void **) = dlsym(nvml, "nvmlDeviceGetHandleByUUID");
    int (*reset)(void *) = dlsym(nvml, "nvmlDeviceResetGpuLockedClocks");
    int (*shut_down)(void) = dlsym(nvml, "nvmlShutdown");
    if (!start_up || !find || !reset || !shut_down || start_up() != 0)
        return SC_ERR_RUN;
    char locked = false;
    if (find(uuid, &gpu) == 0 && send_byte(STDIN_FILENO, true)) {
        while (receive_byte(STDIN_FILENO, &locked)) {
        }
        if (locked && reset(gpu) != 0)
            fprintf(stderr,
                    "stagecut: a GPU's clock is still locked; as root, run nvidia-smi "
                    "--reset-gpu-clocks --id=%s\n",
                    uuid);
        else
            send_byte(STDIN_FILENO, true);
    }
    shut_down();
    return SC_OK;
}

static int spawn(const char *uuid, int its_end)
{
    char *const words[] = {"clock-watchdog", SC_WATCHDOG_FLAG, (char *)uuid, NULL};
    posix_spawn_file_actions_t files;
    pid_t pid;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, its_end, STDIN_FILENO);
    const int problem = posix_spawn(&pid, "/proc/self/exe", &files, NULL, words, environ);
    posix_spawn_file_actions_destroy(&files);
    if (!problem)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return problem;
}

sc_status sc_watchdog_start(const char *uuid, int *socket, sc_error *err)
{
    int ends[2], problem;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        problem = errno;
    } else {
        problem = spawn(uuid, ends[1]);
        close(ends[1]);
        if (receive_byte(ends[0], &(char){0})) {
            *socket = ends[0];
            return SC_OK;
        }
        close(ends[0]);
    }
    return sc_fail(err, SC_ERR_RUN,
                   "the process that resets the clock after a kill did not start (%s); check "
                   "ulimit -u and nvidia-smi, or leave the clocks alone",
                   problem ? strerror(problem) : "it could not reach the GPU through NVML");
}

bool sc_watchdog_tell(int socket, bool locked)
{
    return send_byte(socket, (char)locked);
}

bool sc_watchdog_trigger(int socket)
{
    struct pollfd answer = {.fd = socket, .events = POLLIN};
    return shutdown(socket, SHUT_WR) == 0 &&
           TEMP_FAILURE_RETRY(poll(&answer, 1, RESET_TIMEOUT_MS)) == 1 &&
           receive_byte(socket, &(char){0});
}
