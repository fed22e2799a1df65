#include "io/save.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL "system.posix_acl_access"

enum { MAX_LINKS = 40 }; /* as Linux follows */

static int folder_length(const char *path) /* with its last slash */
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

char *sc_save_target(const char *path)
{
    char *target = sc_strdup(path), link[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MAX_LINKS && (length = readlink(target, link, sizeof link)) > 0; i++) {
        char *next = sc_format("%.*s%.*s", link[0] == '/' ? 0 : folder_length(target), target,
                               (int)length, link);
        free(target);
        target = next;
    }
    return target;
}

char *sc_save_spare_name(const char *path)
{
    struct stat found;
    for (int i = 1;; i++) {
        char *name = sc_format("%s.%d", path, i);
        if (lstat(name, &found) != 0)
            return name;
        free(name);
    }
}

/* With an ACL, the group's bits are only a limit on its entries, and grant nothing themselves. */
static mode_t granted_by(const char *source, gid_t *group)
{
    struct stat found;
    if (!source || stat(source, &found) != 0 || !S_ISREG(found.st_mode))
        return 0777;
    const mode_t shared = found.st_mode & (getxattr(source, ACL, NULL, 0) > 0 ? 0006 : 0066);
    const mode_t with_everyone = shared | (shared & 0006) << 3;
    *group = found.st_gid;
    return 0700 | with_everyone | (with_everyone & 0044) >> 2; /* Who may read may run or enter. */
}

const char *sc_save_more_private(const char *a, const char *b)
{
    gid_t group;
    return a && (granted_by(a, &group) & 0044) <= (granted_by(b, &group) & 0044) ? a : b;
}

/* For a file that cannot have the intended group: its own gets what everyone gets. */
static mode_t without_group(mode_t mode)
{
    return mode & (07707 | (mode & 0007) << 3);
}

bool sc_save_restrict(int descriptor, const char *source)
{
    struct stat found;
    gid_t group = (gid_t)-1;
    if (fstat(descriptor, &found) != 0)
        return false;
    const mode_t granted = granted_by(source, &group);
    mode_t mode = found.st_mode & (07000 | granted);
    if ((granted & 0044) == 0040 && fchown(descriptor, (uid_t)-1, group) != 0)
        mode = without_group(mode);
    return mode == (found.st_mode & 07777) || fchmod(descriptor, mode) == 0;
}

/* Only root may give a file away. A teammate becomes the owner, and the group and mode still let
 * the others in. File systems without modes refuse all of this, and the draft stays private. */
static void inherit(int descriptor, const char *replaced, const struct stat *old)
{
    char *acl = sc_alloc(XATTR_SIZE_MAX, 1);
    const ssize_t size = getxattr(replaced, ACL, acl, XATTR_SIZE_MAX);
    const bool has_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                           fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    if (size > 0)
        fsetxattr(descriptor, ACL, acl, (size_t)size, 0);
    else
        fremovexattr(descriptor, ACL); /* the folder's default */
    fchmod(descriptor, has_group ? old->st_mode & 0777 : without_group(old->st_mode & 0777));
    free(acl);
}

int sc_save_open(const char *draft, const char *replaced, const char *source, bool executable)
{
    struct stat old;
    const bool replaces = replaced && stat(replaced, &old) == 0;
    const mode_t mode = (executable ? 0777 : 0666) & granted_by(source, &(gid_t){0});
    const int descriptor =
        open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : mode);
    if (descriptor >= 0 && replaces) {
        if (executable)
            old.st_mode |= old.st_mode & S_IXUSR ? 0 : (old.st_mode & 0444) >> 2;
        inherit(descriptor, replaced, &old);
    } else if (descriptor >= 0 && !sc_save_restrict(descriptor, source)) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

const char *sc_save_remedy(int problem)
{
    switch (problem) {
    case EFBIG:
        return "raise the limit (ulimit -f)";
    case ENOSPC:
    case EDQUOT:
        return "make room";
    case EBUSY:
        return "if it is mounted as a single file, mount its folder instead";
    default:
        return "choose another place";
    }
}

static sc_status cannot_write(const char *path, int problem, sc_error *err)
{
    const bool is_full = problem == EFBIG || problem == ENOSPC || problem == EDQUOT;
    return sc_fail(err, is_full || problem == EIO ? SC_ERR_RUN : SC_ERR_INPUT,
                   "cannot write %s: %s; %s", path, strerror(problem), sc_save_remedy(problem));
}

static bool starts_with(const char *path, const char *text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    while (*text && fgetc(file) == (unsigned char)*text)
        text++;
    fclose(file);
    return !*text;
}

sc_status sc_save_check(const char *path, const char *mark, sc_error *err)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return errno == ENOENT || errno == ENOTDIR ? SC_OK : cannot_write(path, errno, err);
    if (S_ISDIR(found.st_mode))
        return cannot_write(path, EISDIR, err);
    if (!S_ISREG(found.st_mode) || (mark && found.st_size > 0 && !starts_with(path, mark)))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s exists and is no file of this kind from stagecut; remove it, or choose "
                       "another name",
                       path);
    if (!(found.st_mode & 0222) || access(path, W_OK) != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s is read-only; make it writable, or choose another place", path);
    return SC_OK;
}

/* One file on its way. The paths after the first are NULL where there is no such file. */
typedef struct {
    char *target;
    char *draft, *earlier;
    int existing; /* the length of the target's start that was a folder already */
} pending;

static int existing_length(const char *path)
{
    char *folder = sc_strdup(path);
    int length = folder_length(folder);
    for (; length > 1; length = folder_length(folder)) {
        folder[length - 1] = '\0';
        if (access(folder, F_OK) == 0)
            break;
    }
    free(folder);
    return length;
}

/* Closes it. Gives an errno, or 0. */
static int finish(int descriptor, bool written)
{
    int problem = written && fsync(descriptor) == 0 ? 0 : errno;
    if (descriptor >= 0 && close(descriptor) != 0 && !problem)
        problem = errno;
    return problem;
}

/* A copy and not a rename, so that the target is never missing. Gives an errno, or 0. */
static int keep_earlier(pending *p)
{
    p->earlier = sc_save_spare_name(p->target);
    const int from = open(p->target, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return errno;
    const int to = sc_save_open(p->earlier, p->target, NULL, false);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, 1 << 30);
    const int problem = finish(to, copied == 0);
    close(from);
    return problem;
}

static sc_status prepare(const sc_file *file, pending *p, sc_error *err)
{
    struct stat old;
    const size_t length = strlen(file->text);
    p->target = sc_save_target(file->path);
    p->existing = existing_length(p->target);
    const bool keeps = file->keeps_earlier && stat(file->path, &old) == 0;
    if (keeps && S_ISREG(old.st_mode) && (size_t)old.st_size == length &&
        starts_with(file->path, file->text))
        return SC_OK;
    SC_TRY(sc_save_check(file->path, file->mark, err));
    SC_TRY(sc_path_make_folders(p->target, err));
    p->draft = sc_format("%.*s.stagecut-%s.tmp", folder_length(p->target), p->target,
                         sc_label_id(sc_random_id()).text);
    const int draft =
        sc_save_open(p->draft, file->like ? file->like : p->target, file->source, file->executable);
    int problem = finish(draft, draft >= 0 && dprintf(draft, "%s", file->text) == (int)length);
    if (!problem && keeps)
        problem = keep_earlier(p);
    return problem ? cannot_write(file->path, problem, err) : SC_OK;
}

static void take_back(pending *p)
{
    if (p->draft)
        unlink(p->draft);
    if (p->earlier)
        unlink(p->earlier);
    for (int length; p->target && (length = folder_length(p->target)) > p->existing;) {
        p->target[length - 1] = '\0';
        rmdir(p->target);
    }
}

sc_status sc_save(const sc_file *files, int count, sc_notes *notes, sc_error *err)
{
    pending *all = sc_alloc(count, sizeof *all);
    sc_status status = SC_OK;
    sigset_t every, before; /* Ctrl-C waits, or it would leave drafts. */
    sigfillset(&every);
    sigprocmask(SIG_BLOCK, &every, &before);
    for (int i = 0; i < count && status == SC_OK; i++)
        status = prepare(&files[i], &all[i], err);
    int placed = 0;
    while (status == SC_OK && placed < count) {
        const pending *p = &all[placed];
        if (p->draft && rename(p->draft, p->target) != 0)
            status = cannot_write(files[placed].path, errno, err);
        else if (p->earlier)
            sc_notes_add(notes, "the earlier %s is kept as %s", files[placed].path, p->earlier);
        placed += status == SC_OK;
    }
    for (int i = count - 1; i >= 0; i--) {
        if (i >= placed)
            take_back(&all[i]);
        free(all[i].target);
        free(all[i].draft);
        free(all[i].earlier);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    free(all);
    return status;
}
