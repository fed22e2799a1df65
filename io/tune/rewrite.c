#include "io/tune/rewrite.h"

#include "base/alloc.h"
#include "io/text_file.h"
#include "io/tune/tree.h"
#include "io/yaml.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct sc_rewrite {
    char *path, *original;
    json_t *document;
    int lock; /* held on the original, to tell a tuner at work from one that was killed */
    bool is_yaml, moved;
};

/* Somebody may have edited the changed file since, so that is kept too. */
static sc_status recover(const struct sc_rewrite *file, sc_notes *notes, sc_error *err)
{
    char *kept = sc_format("%s.stagecut-left", file->path);
    const bool done = (rename(file->path, kept) == 0 || errno == ENOENT) &&
                      rename(file->original, file->path) == 0;
    if (done)
        sc_notes_add(
            notes, "a run that was killed left %s changed; it is restored, and that version is %s",
            file->path, kept);
    else
        sc_error_set(err, "cannot restore %s: %s; move %s in its place", file->path,
                     strerror(errno), file->original);
    free(kept);
    return done ? SC_OK : SC_ERR_RUN;
}

static sc_status open_file(struct sc_rewrite *file, sc_notes *notes, sc_error *err)
{
    const bool left_over = access(file->original, F_OK) == 0;
    file->lock = open(left_over ? file->original : file->path, O_RDONLY | O_CLOEXEC);
    if (file->lock >= 0 && flock(file->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return sc_fail(err, SC_ERR_INPUT,
                       "another tuner is rewriting %s; wait for it, or use a copy", file->path);
    if (left_over)
        SC_TRY(recover(file, notes, err));
    return (file->is_yaml ? sc_yaml_read : sc_json_read)(file->path, &file->document, err);
}

sc_status sc_rewrites_set(sc_rewrites *rewrites, const char *path, const char *key, json_t *value,
                          sc_error *err)
{
    char *real = realpath(path, NULL); /* A link stays one. */
    real = real ? real : sc_strdup(path);
    int i = 0;
    while (i < rewrites->count && strcmp(rewrites->files[i].path, real) != 0)
        i++;
    sc_status status = SC_OK;
    if (i == rewrites->count) {
        SC_APPEND(rewrites->files, rewrites->count,
                  (struct sc_rewrite){sc_strdup(real), sc_format("%s.stagecut-original", real),
                                      .is_yaml = strcmp(path + strlen(path) - 2, "ml") == 0});
        status = open_file(&rewrites->files[i], &rewrites->notes, err);
    }
    if (status == SC_OK)
        sc_tree_set(rewrites->files[i].document, key, json_incref(value));
    json_decref(value);
    free(real);
    return status;
}

sc_status sc_rewrites_apply(sc_rewrites *rewrites, sc_error *err)
{
    for (int i = 0; i < rewrites->count; i++) {
        struct sc_rewrite *file = &rewrites->files[i];
        struct stat found;
        file->moved = stat(file->path, &found) == 0 && rename(file->path, file->original) == 0;
        if (!file->moved)
            return sc_fail(err, SC_ERR_INPUT, "cannot set %s aside: %s; make its folder writable",
                           file->path, strerror(errno));
        char *text = file->is_yaml
                         ? sc_yaml_text(file->document)
                         : json_dumps(file->document, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        const sc_status status = sc_text_file_write(file->path, text, found.st_mode & 0777, err);
        free(text);
        SC_TRY(status);
    }
    return SC_OK;
}

void sc_rewrites_restore(sc_rewrites *rewrites)
{
    for (int i = 0; i < rewrites->count; i++) {
        struct sc_rewrite *file = &rewrites->files[i];
        if (file->moved && rename(file->original, file->path) != 0)
            sc_notes_add(&rewrites->notes, "cannot restore %s: %s; move %s in its place",
                         file->path, strerror(errno), file->original);
        if (file->lock >= 0)
            close(file->lock);
        json_decref(file->document);
        free(file->original);
        free(file->path);
    }
    free(rewrites->files);
    *rewrites = (sc_rewrites){.notes = rewrites->notes};
}
