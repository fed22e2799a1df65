#include "io/tune/hydra.h"

#include "base/alloc.h"
#include "io/save.h"
#include "io/tune/tree.h"
#include "io/yaml.h"

#include <string.h>
#include <unistd.h>

enum { MAX_FILES = 32 };

typedef struct {
    int count;
    char *most_private;
} sources;

static sc_status compose(const char *path, sources *files, json_t *into, sc_error *err);

/* GROUP/NAME.yaml, beside `parent`, goes under the key GROUP. */
static sc_status include(const char *parent, const char *group, const json_t *choice,
                         sources *files, json_t *into, sc_error *err)
{
    const bool optional = strncmp(group, "optional ", 9) == 0;
    group = strchr(group, ' ') ? strrchr(group, ' ') + 1 : group;
    if (json_is_null(choice) || strncmp(group, "hydra/", 6) == 0)
        return SC_OK;
    const char *slash = strrchr(parent, '/');
    char *name = sc_tree_spell(choice);
    char *path = sc_format("%.*s%s%s%s%s", slash ? (int)(slash - parent) + 1 : 0, parent, group,
                           group[0] ? "/" : "", name, strstr(name, ".yaml") ? "" : ".yaml");
    if (group[0] && !json_is_object(json_object_get(into, group)))
        json_object_set_new(into, group, json_object());
    sc_status status = SC_OK;
    if (!optional || access(path, F_OK) == 0)
        status = compose(path, files, group[0] ? json_object_get(into, group) : into, err);
    free(path);
    free(name);
    return status;
}

/* Later entries win. The file's own keys count as the last, unless _self_ says where. */
static sc_status apply_defaults(const char *path, json_t *defaults, json_t *own, sources *files,
                                json_t *into, sc_error *err)
{
    bool placed = false;
    if (defaults && !json_is_null(defaults) && !json_is_array(defaults))
        return sc_fail(err, SC_ERR_INPUT, "%s: defaults is no list; write '- train: NAME' below it",
                       path);
    for (size_t i = 0; i < json_array_size(defaults); i++) {
        json_t *entry = json_array_get(defaults, i), *choice;
        const char *group, *name = json_string_value(entry);
        if (!name && !json_is_object(entry))
            return sc_fail(err, SC_ERR_INPUT, "%s: entry %zu of defaults is no name; quote it",
                           path, i + 1);
        if (name && strcmp(name, "_self_") == 0 && !placed) {
            json_object_update_recursive(into, own);
            placed = true;
        } else if (name) {
            SC_TRY(include(path, "", entry, files, into, err));
        }
        json_object_foreach(entry, group, choice)
        {
            SC_TRY(include(path, group, choice, files, into, err));
        }
    }
    if (!placed)
        json_object_update_recursive(into, own);
    return SC_OK;
}

static sc_status compose(const char *path, sources *files, json_t *into, sc_error *err)
{
    json_t *own;
    if (++files->count > MAX_FILES)
        return sc_fail(
            err, SC_ERR_INPUT,
            "%s: the defaults pull in more than the limit of %d files; does one name itself?", path,
            MAX_FILES);
    char *most_private = sc_strdup(sc_save_more_private(files->most_private, path));
    free(files->most_private);
    files->most_private = most_private;
    SC_TRY(sc_yaml_read_verbatim(path, &own, err));
    json_t *defaults = sc_yaml_typed(json_object_get(own, "defaults"));
    json_object_del(own, "defaults");
    const sc_status status = apply_defaults(path, defaults, own, files, into, err);
    json_decref(defaults);
    json_decref(own);
    return status;
}

sc_status sc_hydra_compose(const char *path, json_t **out, char **most_private, sc_error *err)
{
    sources files = {0};
    *out = json_object();
    const sc_status status = compose(path, &files, *out, err);
    *most_private = files.most_private;
    return status;
}

typedef struct {
    json_t *root;
    int64_t values, bytes;
} resolver;

static sc_status resolve(resolver *r, json_t *value, int depth, json_t **out, sc_error *err);

/* *out stays NULL if the name stands for nothing. */
static sc_status look_up(resolver *r, char *name, int depth, json_t **out, sc_error *err)
{
    if (strncmp(name, "oc.env:", 7) == 0) {
        char *usual = name + 7;
        const char *text = getenv(strsep(&usual, ","));
        *out = text || usual ? sc_json_text(text ? text : usual + strspn(usual, " ")) : NULL;
        r->bytes += (int64_t)json_string_length(*out);
        return SC_OK;
    }
    json_t *framework = name[0] ? sc_tree_get(r->root, name) : NULL;
    const char *dot = strrchr(name, '.');
    if (framework)
        return resolve(r, framework, depth + 1, out, err);
    char *parent = sc_format("%.*s", dot ? (int)(dot - name) : 0, name);
    *out = json_incref(json_object_get(sc_tree_get(r->root, parent), dot ? dot + 1 : name));
    free(parent);
    return SC_OK;
}

/* A reference that is the whole text keeps its framework's type. */
static sc_status resolve_text(resolver *r, const char *text, int depth, json_t **out, sc_error *err)
{
    sc_text result = {0};
    sc_status status = SC_OK;
    const char *rest = text, *open, *close;
    while (status == SC_OK && (open = strstr(rest, "${")) && (close = strchr(open, '}'))) {
        char *name = sc_format("%.*s", (int)(close - open) - 2, open + 2);
        json_t *found = NULL;
        status = look_up(r, name, depth, &found, err);
        free(name);
        if (found && open == text && !close[1]) {
            *out = found;
            return status;
        }
        char *spelled = sc_tree_spell(found);
        sc_text_add(&result, "%.*s%s", (int)((found ? open : close + 1) - rest), rest, spelled);
        free(spelled);
        json_decref(found);
        rest = close + 1;
    }
    sc_text_add(&result, "%s", rest);
    *out = sc_json_text(result.data);
    free(result.data);
    return status;
}

static sc_status resolve(resolver *r, json_t *value, int depth, json_t **out, sc_error *err)
{
    r->bytes += (int64_t)json_string_length(value);
    if (depth > 2 * SC_YAML_MAX_DEPTH)
        return sc_fail(err, SC_ERR_INPUT,
                       "references nest past the limit of %d levels; does one lead back to itself?",
                       2 * SC_YAML_MAX_DEPTH);
    if (++r->values > SC_YAML_MAX_VALUES || r->bytes > SC_YAML_MAX_BYTES)
        return sc_fail(err, SC_ERR_INPUT,
                       "references expand past the limit of %d values or %d MiB; use fewer",
                       SC_YAML_MAX_VALUES, SC_YAML_MAX_BYTES >> 20);
    if (json_is_string(value))
        return resolve_text(r, json_string_value(value), depth, out, err);
    *out = json_is_array(value)    ? json_array()
           : json_is_object(value) ? json_object()
                                   : json_incref(value);
    const char *key;
    json_t *item;
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *resolved = NULL;
        const sc_status status = resolve(r, json_array_get(value, i), depth + 1, &resolved, err);
        json_array_append_new(*out, resolved);
        SC_TRY(status);
    }
    json_object_foreach(value, key, item)
    {
        json_t *resolved = NULL;
        r->bytes += (int64_t)strlen(key);
        const sc_status status = resolve(r, item, depth + 1, &resolved, err);
        json_object_set_new(*out, key, resolved);
        SC_TRY(status);
    }
    return SC_OK;
}

sc_status sc_hydra_resolve(json_t *document, json_t **out, sc_error *err)
{
    *out = NULL;
    json_t *root = sc_yaml_typed(document);
    const sc_status status = resolve(&(resolver){.root = root}, root, 0, out, err);
    json_decref(root);
    return status;
}
