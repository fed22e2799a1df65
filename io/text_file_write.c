#include "io/text_file.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool may_replace(const char *path, const char *mark)
{
    struct stat about;
    if (stat(path, &about) != 0 || (S_ISREG(about.st_mode) && about.st_size == 0))
        return true;
    FILE *file = S_ISREG(about.st_mode) ? fopen(path, "r") : NULL;
    if (!file)
        return false;
    while (*mark && fgetc(file) == *mark)
        mark++;
    fclose(file);
    return !*mark;
}

sc_status sc_text_file_write(const char *path, const char *text, mode_t mode, sc_error *err)
{
    SC_TRY(sc_path_make_folders(path, err));
    char *draft = sc_format("%s.%s.tmp", path, sc_label_id(sc_random_id()).text);
    const int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool written = file >= 0 && dprintf(file, "%s", text) == (int)strlen(text) && fsync(file) == 0;
    written = file >= 0 && close(file) == 0 && written && rename(draft, path) == 0;
    if (!written) {
        sc_error_set(err, "cannot write %s: %s; make room, or choose another place", path,
                     strerror(errno));
        unlink(draft);
    }
    free(draft);
    return written ? SC_OK : file < 0 ? SC_ERR_INPUT : SC_ERR_RUN;
}

sc_status sc_text_file_replace(const char *path, const char *text, const char *mark, sc_error *err)
{
    if (!may_replace(path, mark))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s exists and is no file of this kind from stagecut; remove it, or choose "
                       "another name",
                       path);
    return sc_text_file_write(path, text, 0666, err);
}
