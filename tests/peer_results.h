/* Other tools' inputs and answers, among the reference data. A test that asks is skipped without
 * it.
 */
#ifndef SC_PEER_RESULTS_H
#define SC_PEER_RESULTS_H
#include "base/text.h"
#include "io/json.h"
#include "tests/testing.h"

/* The caller frees it. */
static inline char *peer_path(const char *name)
{
    const char *data = getenv("STAGECUT_TEST_DATA");
    if (!data || !data[0]) {
        print_message("set STAGECUT_TEST_DATA to the reference data\n");
        skip();
    }
    return sc_format("%s/peers/%s", data, name);
}

/* A list in peer-results.json. The caller owns it. */
static inline json_t *peer_results(const char *tool, const char *list)
{
    char *path = peer_path("peer-results.json");
    json_t *document;
    sc_error err;
    assert_ok(sc_json_read(path, &document, &err));
    json_t *found = json_incref(json_object_get(json_object_get(document, tool), list));
    json_decref(document);
    free(path);
    return found;
}

static inline int int_at(const json_t *list, int index)
{
    return (int)json_integer_value(json_array_get(list, (size_t)index));
}

#endif
