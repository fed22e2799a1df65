#include "io/export/export.h"

#include "base/alloc.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds(const char *path, const sc_text *text)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    char *found = sc_alloc((int64_t)text->length + 1, 1);
    const bool same = fread(found, 1, text->length + 1, file) == text->length &&
                      memcmp(found, text->data, text->length) == 0;
    free(found);
    fclose(file);
    return same;
}

/* These return false with errno set. */

static bool write_new(const char *path, const sc_text *text, mode_t mode)
{
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (descriptor < 0)
        return false;
    const bool written = dprintf(descriptor, "%s", text->data) == (int)text->length;
    return close(descriptor) == 0 && written;
}

/* Users edit what we export, so an earlier file becomes NAME.1, or the first such name not taken.
 */
static bool set_aside(const char *path, sc_notes *notes)
{
    struct stat found;
    if (lstat(path, &found) != 0)
        return true;
    if (S_ISDIR(found.st_mode)) {
        errno = EISDIR;
        return false;
    }
    char *aside = NULL;
    for (int i = 1; !aside || lstat(aside, &found) == 0; i++) {
        free(aside);
        aside = sc_format("%s.%d", path, i);
    }
    const bool moved = rename(path, aside) == 0;
    if (moved)
        sc_notes_add(notes, "the earlier %s is kept as %s", path, aside);
    free(aside);
    return moved;
}

sc_status sc_export_save_file(const char *folder, const char *name, const sc_text *text,
                              mode_t mode, sc_notes *notes, sc_error *err)
{
    char *path = sc_format("%s/%s", folder, name);
    char *draft = sc_format("%s/.%s.%ld", folder, name, (long)getpid());
    sc_status status = sc_path_make_folders(path, err);
    if (status == SC_OK && !holds(path, text) &&
        !(write_new(draft, text, mode) && set_aside(path, notes) && rename(draft, path) == 0)) {
        status =
            sc_fail(err, errno == ENOSPC ? SC_ERR_RUN : SC_ERR_INPUT,
                    "cannot write %s: %s; choose another folder with -o", path, strerror(errno));
        unlink(draft);
    }
    free(draft);
    free(path);
    return status;
}

sc_status sc_export_save(sc_export *export, const char *folder, sc_error *err)
{
    if (export->settings_name)
        SC_TRY(sc_export_save_file(folder, export->settings_name, &export->settings, 0666,
                                   &export->notes, err));
    return sc_export_save_file(folder, SC_LAUNCH_NAME, &export->launch, 0777, &export->notes, err);
}
