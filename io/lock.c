#include "io/lock.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "io/save.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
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

/* What a waiter last saw of the owner, and when by its own clock. Lustre stamps a file with its
 * writer's clock, so a time stamp shows that something changed, but not how long ago. */
typedef struct {
    sc_id state;
    double since_s;
} sighting;

static double idle_s(sighting *last, const char *draft)
{
    struct stat found = {0};
    stat(draft, &found);
    const int64_t signs[] = {found.st_size, found.st_mtim.tv_sec, found.st_mtim.tv_nsec};
    const sc_id state = sc_hash_bytes(sc_hash_text(draft), signs, sizeof signs);
    if (state != last->state)
        *last = (sighting){state, sc_clock_now_s()};
    return sc_clock_now_s() - last->since_s;
}

static void break_if_stale(const char *folder, sighting *last)
{
    char *owner = other_owner(folder, "");
    if (owner) {
        char *own_folder = sc_format("%s/%s", folder, owner);
        char *draft = sc_format("%s/" DRAFT, own_folder);
        if (is_dead(owner) || idle_s(last, draft) > STALE_AFTER_S) {
            unlink(draft);
            rmdir(own_folder);
        }
        free(draft);
        free(own_folder);
    }
    rmdir(folder); /* only if it is empty */
    free(owner);
}

/* As open as the folder that it is in, whatever the umask, so that a teammate can break it. */
static bool make_folder(const char *path)
{
    struct stat around;
    if (mkdir(path, 0777) != 0)
        return false;
    char *parent = sc_strdup(path);
    if (stat(dirname(parent), &around) == 0 && !(around.st_mode & S_ISVTX)) {
        const bool has_group = chown(path, (uid_t)-1, around.st_gid) == 0;
        chmod(path, 0700 | (around.st_mode & (has_group ? 02777 : 0707)));
    }
    free(parent);
    return true;
}

/* 0 if it is ours, EEXIST if it is another's, or what went wrong. */
static int try_to_lock(const sc_lock *lock)
{
    if (!make_folder(lock->folder))
        return errno;
    if (!make_folder(lock->own_folder))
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
    out->file = sc_save_target(file);
    out->folder = sc_format("%s.lock", out->file);
    out->own_folder = sc_format("%s/%" PRIx64 "-%ld-%" PRIx64, out->folder, process_space(),
                                (long)getpid(), random);
    out->draft = sc_format("%s/" DRAFT, out->own_folder);

    const double deadline_s = sc_clock_now_s() + timeout_s + STALE_AFTER_S;
    sighting last = {0};
    int problem;
    while ((problem = try_to_lock(out)) == EEXIST && sc_clock_now_s() < deadline_s) {
        break_if_stale(out->folder, &last);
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
