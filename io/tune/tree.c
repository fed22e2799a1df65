#include "io/tune/tree.h"

#include "base/alloc.h"
#include "base/suggest.h"

#include <string.h>

json_t *sc_tree_get(json_t *root, const char *path)
{
    char *copy = sc_strdup(path), *rest = path[0] ? copy : NULL;
    while (root && rest) {
        const char *key = strsep(&rest, ".");
        root = json_is_array(root) && !key[strspn(key, "0123456789")]
                   ? json_array_get(root, strtoul(key, NULL, 10))
                   : json_object_get(root, key);
    }
    free(copy);
    return json_is_null(root) ? NULL : root;
}

void sc_tree_set(json_t *root, const char *path, json_t *value)
{
    char *copy = sc_strdup(path), *rest = copy;
    const char *key = strsep(&rest, ".");
    for (; rest; key = strsep(&rest, ".")) {
        if (value && !json_is_object(json_object_get(root, key)))
            json_object_set_new(root, key, json_object());
        root = json_object_get(root, key);
    }
    if (value)
        json_object_set_new(root, key, value);
    else
        json_object_del(root, key);
    free(copy);
}

sc_status sc_tree_read(json_t *root, const char *path, sc_field_type type, void *out, sc_error *err)
{
    const json_t *value = sc_tree_get(root, path);
    return value ? sc_json_store(&(sc_field){path, type, 0, NULL}, value, out, err) : SC_OK;
}

sc_status sc_tree_choice(json_t *root, const char *path, const char *const *names, int *out,
                         sc_error *err)
{
    const json_t *value = sc_tree_get(root, path);
    return value ? sc_json_store(&(sc_field){path, SC_FIELD_CHOICE, 0, names}, value, out, err)
                 : SC_OK;
}

sc_status sc_tree_size(json_t *root, const char *path, int max, int *out, sc_error *err)
{
    *out = 0;
    SC_TRY(sc_tree_read(root, path, SC_FIELD_INT, out, err));
    if (*out < 1 || *out > max)
        return sc_fail(err, SC_ERR_INPUT, "%s is %s; give a number from 1 to %d", path,
                       sc_tree_get(root, path) ? "out of range" : "missing", max);
    return SC_OK;
}

sc_status sc_tree_check_keys(json_t *root, const char *path, const char *const *honoured,
                             sc_notes *notes, sc_error *err)
{
    const char *key, *dot = path[0] ? "." : "";
    json_t *mapping = sc_tree_get(root, path), *value;
    if (mapping && !json_is_object(mapping))
        return sc_fail(err, SC_ERR_INPUT, "%s should have keys, such as %s; correct it", path,
                       honoured[0]);
    json_object_foreach(mapping, key, value)
    {
        if (sc_name_index(honoured, key) >= 0)
            continue;
        sc_suggestion nearest = {.typed = key};
        for (const char *const *name = honoured; *name; name++)
            sc_suggestion_offer(&nearest, *name);
        if (nearest.best && nearest.distance <= 2 && !json_object_get(mapping, nearest.best))
            return sc_fail(err, SC_ERR_INPUT, "unknown key %s%s%.80s; write %s, or remove it", path,
                           dot, key, nearest.best);
        sc_notes_add(notes, "the key %s%s%.80s is not honoured, and is ignored", path, dot, key);
    }
    return SC_OK;
}

char *sc_tree_spell(const json_t *value)
{
    if (!value || json_is_null(value))
        return sc_strdup("");
    if (json_is_boolean(value))
        return sc_strdup(json_is_true(value) ? "True" : "False");
    return json_is_string(value) ? sc_strdup(json_string_value(value))
                                 : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
}
