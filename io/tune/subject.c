#include "io/tune/subject.h"

#include "base/alloc.h"
#include "io/tune/tree.h"

#include <string.h>
#include <unistd.h>

static sc_status refuse(const char *path, const char *key, json_t *was, json_t *is, sc_error *err)
{
    char *before = sc_tree_spell(was), *now = sc_tree_spell(is);
    if (json_is_object(is))
        sc_error_set(err, "its trials were of another %s, as %s records", key, path);
    else
        sc_error_set(err, "its trials were of the %s '%.80s', not '%.80s', as %s records", key,
                     before, now, path);
    free(now);
    free(before);
    return SC_ERR_INPUT;
}

sc_status sc_subject_check(const char *path, json_t *subject, bool has_metrics, sc_error *err)
{
    const char *key;
    json_t *recorded, *is;
    if (access(path, F_OK) != 0)
        return SC_OK;
    SC_TRY(sc_json_read(path, &recorded, err));
    sc_status status = SC_OK;
    json_object_foreach(subject, key, is)
    {
        json_t *was = json_object_get(recorded, key);
        if (status == SC_OK && was && !json_equal(was, is) &&
            (has_metrics || strcmp(key, "metric") != 0))
            status = refuse(path, key, was, is, err);
    }
    json_t *unit = json_object_get(recorded, SC_SUBJECT_UNIT);
    if (has_metrics && json_number_value(unit) > 0)
        json_object_set(subject, SC_SUBJECT_UNIT, unit);
    json_decref(recorded);
    return status;
}

char *sc_subject_text(json_t *subject)
{
    json_t *document = json_pack("{ss}", "format", "stagecut-history");
    json_object_update(document, subject);
    char *json = json_dumps(document, JSON_INDENT(2)), *text = sc_format("%s\n", json);
    free(json);
    json_decref(document);
    return text;
}
