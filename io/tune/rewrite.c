#include "io/tune/rewrite.h"

#include "base/alloc.h"
#include "io/save.h"
#include "io/text_file.h"
#include "io/tune/tree.h"
#include "io/yaml.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct sc_rewrite {
    char *path, *original, *copy, *next; /* the last is the draft of what takes the path */
    int lock; /* held on the original, to tell a tuner at work from one that was killed */
    bool is_yaml, is_ours;
} rewrite;

static sc_status read_document(const rewrite *file, const char *path, json_t **out, sc_error *err)
{
    return (file->is_yaml ? sc_yaml_read_verbatim : sc_json_read)(path, out, err);
}

/* Python's NaN and Infinity are read as text. They lose their quotes again, unless the user's file
 * has them. */
static void unquote_numbers(char *text, const char *path)
{
    static const char *const numbers[] = {"\"NaN\"", "\"Infinity\"", "\"-Infinity\""};
    char *users;
    if (sc_text_file_read(path, &users, &(sc_error){0}) != SC_OK)
        return;
    for (int i = 0; i < SC_COUNT(numbers); i++)
        for (char *at = text; !strstr(users, numbers[i]) && (at = strstr(at, numbers[i]));)
            at[0] = at[strlen(numbers[i]) - 1] = ' ';
    free(users);
}

/* 15 digits keep 3e-05 short, and 17 keep every number. The caller frees it. */
static char *text_of(const rewrite *file, json_t *document)
{
    if (file->is_yaml)
        return sc_yaml_text(document);
    char *text = json_dumps(document, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_t *again = json_loads(text, 0, NULL);
    if (!json_equal(again, document)) {
        free(text);
        text = json_dumps(document, JSON_INDENT(2));
    }
    json_decref(again);
    unquote_numbers(text, file->path);
    return text;
}

static sc_status save_as(const rewrite *file, const char *path, json_t *document, sc_error *err)
{
    char *text = text_of(file, document);
    unlink(path);
    const sc_status status = sc_save(&(sc_file){path, text, .like = file->path}, 1, NULL, err);
    free(text);
    return status;
}

/* A second name, so that the first is never missing; or else, without hard links, a new one. */
static bool set_aside(const char *path, const char *name)
{
    return link(path, name) == 0 || rename(path, name) == 0;
}

/* Takes the trial's settings out of `edited`. False if it has none of them any more. */
static bool undo(json_t *original, json_t *trial, json_t *edited)
{
    const char *key;
    json_t *set;
    bool changed = false;
    json_object_foreach(trial, key, set)
    {
        json_t *before = json_object_get(original, key), *now = json_object_get(edited, key);
        if (json_equal(before, set))
            continue;
        if (json_equal(now, set))
            changed |=
                (before ? json_object_set(edited, key, before) : json_object_del(edited, key)) == 0;
        else
            changed |= undo(before, set, now);
    }
    return changed;
}

static bool is_edited(const rewrite *file)
{
    char *now = NULL, *written = NULL;
    const bool same = sc_text_file_read(file->path, &now, &(sc_error){0}) == SC_OK &&
                      sc_text_file_read(file->copy, &written, &(sc_error){0}) == SC_OK &&
                      strcmp(now, written) == 0;
    free(written);
    free(now);
    return !same;
}

/* As the next free FILE.1, FILE.2, ..., with a note. */
static bool keep(const rewrite *file, const char *version, const char *what, sc_notes *notes)
{
    char *name = sc_save_spare_name(file->path);
    const bool done = set_aside(version, name);
    if (done)
        sc_notes_add(notes, "%s was edited during a trial; %s is kept as %s", file->path, what,
                     name);
    free(name);
    return done;
}

/* The file gets the edits without the trial's settings. Writing it loses comments and layout, so
 * each version that goes is kept. One that cannot be merged gives way to the original. */
static bool restore_edited(const rewrite *file, sc_notes *notes)
{
    json_t *original = NULL, *trial = NULL, *edited = NULL;
    sc_error ignored;
    bool merges = read_document(file, file->original, &original, &ignored) == SC_OK &&
                  read_document(file, file->copy, &trial, &ignored) == SC_OK &&
                  read_document(file, file->path, &edited, &ignored) == SC_OK;
    const bool is_clean = merges && !undo(original, trial, edited);
    merges = merges && (is_clean || save_as(file, file->next, edited, &ignored) == SC_OK);
    json_decref(edited);
    json_decref(trial);
    json_decref(original);
    if (!merges)
        return keep(file, file->path, "it is restored, and the edit, which cannot be merged,",
                    notes) &&
               rename(file->original, file->path) == 0;
    if (!is_clean && !(keep(file, file->path, "the edit with the trial's settings", notes) &&
                       rename(file->next, file->path) == 0))
        return false;
    return keep(file, file->original, "it has the edit, and the earlier file", notes) &&
           (unlink(file->original) == 0 || errno == ENOENT);
}

static sc_status restore(const rewrite *file, sc_notes *notes, sc_error *err)
{
    struct stat original, now;
    if (stat(file->original, &original) == 0) {
        const bool exists = stat(file->path, &now) == 0;
        const bool done = exists && now.st_ino == original.st_ino ? unlink(file->original) == 0
                          : exists && is_edited(file)             ? restore_edited(file, notes)
                                                      : rename(file->original, file->path) == 0;
        if (!done)
            return sc_fail(err, SC_ERR_RUN, "cannot restore %s: %s; move %s in its place",
                           file->path, strerror(errno), file->original);
    }
    unlink(file->next);
    unlink(file->copy);
    return SC_OK;
}

static sc_status open_file(const char *path, rewrite *out, sc_notes *notes, sc_error *err)
{
    const char *dot = strrchr(path, '.');
    char *real = sc_save_target(path); /* A link stays one. */
    const int stem = (int)strlen(real) - (strcmp(real, path) == 0 ? (int)strlen(dot) : 0);
    *out = (rewrite){real, sc_format("%s.stagecut-original", real),
                     sc_format("%.*s.stagecut-trial%s", stem, real, dot),
                     sc_format("%s.stagecut-next", real), .is_yaml = strcmp(dot, ".json") != 0};
    const bool left_over = access(out->original, F_OK) == 0;
    out->lock = open(left_over ? out->original : real, O_RDONLY | O_CLOEXEC);
    if (out->lock >= 0 && flock(out->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return sc_fail(err, SC_ERR_INPUT,
                       "another tuner is rewriting %s; wait for it, or use a copy", path);
    SC_TRY(restore(out, notes, err));
    out->is_ours = true;
    return SC_OK;
}

/* The words FILE and --flag=FILE. The copy lies beside the file, so that paths relative to that
 * still hold. A link may lie elsewhere, and is left as it is. */
static bool name_copy(const rewrite *file, char **argv)
{
    struct stat wanted, found;
    bool named = false;
    for (char **word = argv + 1; *word && stat(file->path, &wanted) == 0; word++) {
        const char *path = **word == '-' && strchr(*word, '=') ? strchr(*word, '=') + 1 : *word;
        if (lstat(path, &found) != 0 || found.st_nlink > 1 || found.st_ino != wanted.st_ino ||
            found.st_dev != wanted.st_dev)
            continue;
        char *replaced =
            sc_format("%.*s%s", (int)(basename(path) - *word), *word, basename(file->copy));
        free(*word);
        *word = replaced;
        named = true;
    }
    return named;
}

static sc_status apply(const rewrite *file, json_t *values, char **argv, sc_error *err)
{
    const char *key;
    json_t *document, *value;
    SC_TRY(read_document(file, file->path, &document, err));
    json_object_foreach(values, key, value)
    {
        sc_tree_set(document, key, json_deep_copy(value));
    }
    sc_status status = save_as(file, file->copy, document, err);
    const bool is_named = status == SC_OK && name_copy(file, argv);
    if (status == SC_OK && !is_named)
        status = save_as(file, file->next, document, err);
    json_decref(document);
    if (status != SC_OK || is_named)
        return status;
    if (!set_aside(file->path, file->original) || rename(file->next, file->path) != 0)
        return sc_fail(err, SC_ERR_INPUT, "cannot set %s aside: %s; name it in the command",
                       file->path, strerror(errno));
    return SC_OK;
}

/* Without `argv`, the files are only opened. */
sc_status sc_rewrites_apply(sc_rewrites *rewrites, json_t *edits, char **argv, sc_notes *notes,
                            sc_error *err)
{
    const char *path;
    json_t *values;
    json_object_foreach(edits, path, values)
    {
        SC_APPEND(rewrites->files, rewrites->count, (rewrite){0});
        SC_TRY(open_file(path, &rewrites->files[rewrites->count - 1], notes, err));
        if (argv)
            SC_TRY(apply(&rewrites->files[rewrites->count - 1], values, argv, err));
    }
    return SC_OK;
}

sc_status sc_rewrites_restore(sc_rewrites *rewrites, sc_notes *notes, sc_error *err)
{
    sc_status status = SC_OK;
    for (int i = 0; i < rewrites->count; i++) {
        rewrite *file = &rewrites->files[i];
        if (file->is_ours && restore(file, notes, err) != SC_OK)
            status = SC_ERR_RUN;
        if (file->lock >= 0)
            close(file->lock);
        free(file->next);
        free(file->copy);
        free(file->original);
        free(file->path);
    }
    free(rewrites->files);
    *rewrites = (sc_rewrites){0};
    return status;
}

sc_status sc_rewrites_recover(json_t *edits, sc_notes *notes, sc_error *err)
{
    sc_rewrites rewrites = {0};
    const sc_status status = sc_rewrites_apply(&rewrites, edits, NULL, notes, err);
    SC_TRY(sc_rewrites_restore(&rewrites, notes, err));
    return status;
}
