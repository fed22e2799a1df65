/* The places and their order are those of huggingface_hub's constants.py, which passes each through
 * Python's expanduser and expandvars. */
#include "io/hub_cache.h"

#include "base/alloc.h"
#include "base/text.h"
#include "io/text_file.h"

#include <ctype.h>
#include <dirent.h>
#include <pwd.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* Adds the home of a leading ~ or ~user, and gives the rest of the path. */
static const char *expand_user(const char *path, sc_text *out)
{
    if (path[0] != '~')
        return path;
    char *user = sc_format("%.*s", (int)strcspn(path + 1, "/"), path + 1);
    const char *home = user[0] ? NULL : getenv("HOME"), *rest = path + 1 + strlen(user);
    const struct passwd *entry = home ? NULL : user[0] ? getpwnam(user) : getpwuid(getuid());
    free(user);
    if (!home && !entry)
        return path;
    sc_text_add(out, "%s", home ? home : entry->pw_dir);
    return rest;
}

/* Adds the path with $NAME and ${NAME} replaced. One that is not set stays. */
static void expand_variables(const char *at, sc_text *out)
{
    while (*at) {
        const bool braced = at[0] == '$' && at[1] == '{' && strchr(at, '}');
        size_t length = braced ? strcspn(at + 2, "}") : 0;
        while (!braced && at[0] == '$' &&
               (isalnum((unsigned char)at[1 + length]) || at[1 + length] == '_'))
            length++;
        char *name = sc_format("%.*s", (int)length, at + 1 + braced);
        const char *value = getenv(name);
        free(name);
        sc_text_add(out, "%.*s", value ? (int)strlen(value) : 1, value ? value : at);
        at += value ? length + (braced ? 3 : 1) : 1;
    }
}

static char *folder_of(const char *id)
{
    static const struct {
        const char *variable, *below;
    } places[] = {{"HF_HUB_CACHE", ""},
                  {"HUGGINGFACE_HUB_CACHE", ""},
                  {"HF_HOME", "/hub"},
                  {"XDG_CACHE_HOME", "/huggingface/hub"}};
    const char *cache = "~/.cache", *below = "/huggingface/hub", *slash = strchr(id, '/');
    for (int i = SC_COUNT(places) - 1; i >= 0; i--) {
        const char *value = getenv(places[i].variable);
        if (value && value[0]) {
            cache = value;
            below = places[i].below;
        }
    }
    sc_text folder = {0};
    expand_variables(expand_user(cache, &folder), &folder);
    sc_text_add(&folder, "%s/models--", below);
    if (slash)
        sc_text_add(&folder, "%.*s--", (int)(slash - id), id);
    sc_text_add(&folder, "%s", slash ? slash + 1 : id);
    return sc_text_take(&folder);
}

/* NULL if that revision has none. */
static char *config_of(const char *folder, const char *revision)
{
    char *path =
        sc_format("%s/snapshots/%.*s/config.json", folder, (int)strcspn(revision, " \n"), revision);
    if (access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static sc_status find_only_revision(const char *folder, char **out, sc_error *err)
{
    char *snapshots = sc_format("%s/snapshots", folder);
    DIR *list = opendir(snapshots);
    int count = 0;
    for (const struct dirent *entry; list && (entry = readdir(list));) {
        char *path = entry->d_name[0] == '.' ? NULL : config_of(folder, entry->d_name);
        if (!path)
            continue;
        free(*out);
        *out = path;
        count++;
    }
    if (list)
        closedir(list);
    if (count > 1) {
        sc_error_set(err, "%.500s has %d revisions, and none is main; give the folder of one",
                     snapshots, count);
        free(*out);
        *out = NULL;
    }
    free(snapshots);
    return count > 1 ? SC_ERR_INPUT : SC_OK;
}

sc_status sc_hub_cache_find(const char *id, char **out, sc_error *err)
{
    char *folder = folder_of(id), *reference = sc_format("%s/refs/main", folder), *revision;
    sc_status status = SC_OK;
    sc_error ignored;
    *out = NULL;
    if (sc_text_file_read(reference, &revision, &ignored) == SC_OK)
        *out = config_of(folder, revision);
    else
        status = find_only_revision(folder, out, err);
    free(revision);
    free(reference);
    free(folder);
    return status;
}
