#include "io/lock.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT "draft"
#define STALE_AFTER_S 15.0 /* for an owner elsewhere whose draft does not grow */

/* Process ids mean the same to all who share this: one boot of one kernel, one namespace. */
static sc_id process_space(void)
{
    char text[256] = "";
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "r");
    if (!boot || !fgets(text, 64, boot))
        gethostname(text, 127);
    if (boot)
        fclose(boot);
    if (readlink("/proc/self/ns/pid", text + strlen(text), 64) < 0)
        gethostname(text + strlen(text), 127);
    return sc_hash_text(text);
}

/* Owners are named space-pid-random. */
static bool is_dead(const char *owner)
{
    char *rest;
    const sc_id space = strtoull(owner, &rest, 16);
    const long pid = *rest == '-' ? strtol(rest + 1, NULL, 10) : 0;
    return space == process_space() && pid > 0 && kill((pid_t)pid, 0) != 0 && errno == ESRCH;
}

/* An entry of the lock other than `own`, or NULL. The caller frees it. */
static char *other_owner(const char *folder, const char *own)
{
    DIR *entries = opendir(folder);
    char *found = NULL;
    for (struct dirent *entry; entries && !found && (entry = readdir(entries));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, own) != 0)
            found = sc_strdup(entry->d_name);
    if (entries)
        closedir(entries);
    return found;
}

static double changed_at_s(const char *path)
{
    struct stat found;
    return stat(path, &found) == 0 ? (double)found.st_mtime : 0;
}

/* By the file system's own clock, with which the clocks of its hosts need not agree. */
static double idle_s(const char *folder, const char *own_folder, const char *draft)
{
    const double now_s =
        utimensat(AT_FDCWD, folder, NULL, 0) == 0 ? changed_at_s(folder) : sc_clock_unix_s();
    return fabs(now_s - fmax(changed_at_s(own_folder), changed_at_s(draft)));
}

static void break_if_stale(const char *folder)
{
    char *owner = other_owner(folder, "");
    if (owner) {
        char *own_folder = sc_format("%s/%s", folder, owner);
        char *draft = sc_format("%s/" DRAFT, own_folder);
        if (is_dead(owner) || idle_s(folder, own_folder, draft) > STALE_AFTER_S) {
            unlink(draft);
            rmdir(own_folder);
        }
        free(draft);
        free(own_folder);
    }
    rmdir(folder); /* only if it is empty */
    free(owner);
}

/* 0 if it is ours, EEXIST if it is another's, or what went wrong. */
static int try_to_lock(const sc_lock *lock)
{
    if (mkdir(lock->folder, 0777) != 0)
        return errno;
    if (mkdir(lock->own_folder, 0777) != 0)
        return errno == ENOENT ? EEXIST : errno;
    /* Between the two, another may have removed the empty folder and made it again. */
    char *other = other_owner(lock->folder, strrchr(lock->own_folder, '/') + 1);
    const bool alone = !other;
    free(other);
    if (!alone)
        rmdir(lock->own_folder);
    return alone ? 0 : EEXIST;
}

sc_status sc_lock_acquire(const char *file, double timeout_s, sc_lock *out, sc_error *err)
{
    uint64_t random = sc_random_id();
    char *resolved = realpath(file, NULL); /* A link stays a link. */
    out->file = resolved ? resolved : sc_strdup(file);
    out->folder = sc_format("%s.lock", out->file);
    out->own_folder = sc_format("%s/%" PRIx64 "-%ld-%" PRIx64, out->folder, process_space(),
                                (long)getpid(), random);
    out->draft = sc_format("%s/" DRAFT, out->own_folder);

    const double deadline_s = sc_clock_now_s() + timeout_s + STALE_AFTER_S;
    int problem;
    while ((problem = try_to_lock(out)) == EEXIST && sc_clock_now_s() < deadline_s) {
        break_if_stale(out->folder);
        sc_clock_sleep(0.02 * sc_random_unit(&random));
    }
    if (problem == 0)
        return SC_OK;
    if (problem == EEXIST)
        sc_error_set(err, "%s stays locked; if no job is writing it, remove %s", file, out->folder);
    else
        sc_error_set(err, "cannot write %s: %s; choose another place with -o", file,
                     strerror(problem));
    sc_lock_release(out);
    return problem == EEXIST ? SC_ERR_RUN : SC_ERR_INPUT;
}

static bool synchronise(const char *path)
{
    const int descriptor = open(path, O_RDONLY);
    const bool ok = descriptor >= 0 && (fsync(descriptor) == 0 || errno == EINVAL);
    if (descriptor >= 0)
        close(descriptor);
    return ok;
}

bool sc_lock_commit(const sc_lock *lock)
{
    struct stat old;
    if (stat(lock->file, &old) == 0)
        chmod(lock->draft, old.st_mode & 0777);
    if (!synchronise(lock->draft) || rename(lock->draft, lock->file) != 0)
        return false;
    char *path = sc_strdup(lock->file);
    synchronise(dirname(path));
    free(path);
    return true;
}

bool sc_lock_was_broken(const sc_lock *lock)
{
    return access(lock->own_folder, F_OK) != 0;
}

void sc_lock_release(sc_lock *lock)
{
    unlink(lock->draft);
    rmdir(lock->own_folder);
    rmdir(lock->folder);
    free(lock->draft);
    free(lock->own_folder);
    free(lock->folder);
    free(lock->file);
    *lock = (sc_lock){0};
}
