#include "io/conf_file.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "io/json.h"
#include "pipedream/warmup.h"

#include <stdio.h>

#define MODULES "module_to_stage_map"
#define RANKS "stage_to_rank_map"
#define DEPTHS "stage_to_depth_map"

sc_conf sc_conf_create(int n_stages)
{
    return (sc_conf){.n_stages = n_stages,
                     .ranks = sc_alloc(n_stages, sizeof(sc_ints)),
                     .replicas = sc_alloc(n_stages, sizeof(int)),
                     .warmups = sc_alloc(n_stages, sizeof(int))};
}

void sc_conf_free(sc_conf *conf)
{
    for (int s = 0; s < conf->n_stages; s++)
        free(conf->ranks[s].values);
    free(conf->stage_of_module.values);
    free(conf->ranks);
    free(conf->replicas);
    free(conf->warmups);
    *conf = (sc_conf){0};
}

static sc_label key_of(int stage)
{
    sc_label key;
    snprintf(key.text, sizeof key.text, "%d", stage);
    return key;
}

/* The runtime counts with these, so 2.0 and "2" will not do. */
static bool read_below(const json_t *value, int limit, int *out)
{
    const json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    *out = (int)number;
    return number >= 0 && number < limit;
}

static bool read_list(const json_t *list, int limit, sc_ints *out)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        int value;
        if (!read_below(json_array_get(list, i), limit, &value))
            return false;
        SC_APPEND(out->values, out->count, value);
    }
    return out->count > 0;
}

static sc_status read_ranks(const json_t *map, sc_conf *conf, sc_error *err)
{
    bool taken[SC_MAX_GRAPH_GPUS] = {0};
    int n_ranks = 0;
    for (int s = conf->n_stages - 1; s >= 0; s--) {
        sc_ints *ranks = &conf->ranks[s];
        if (!read_list(json_object_get(map, key_of(s).text), SC_MAX_GRAPH_GPUS, ranks))
            return sc_fail(
                err, SC_ERR_INPUT,
                RANKS
                ": give stage \"%d\" a list of whole numbers from 0 to %d, with no point or quotes",
                s, SC_MAX_GRAPH_GPUS - 1);
        for (int i = 0; i < ranks->count; i++) {
            if (taken[ranks->values[i]])
                return sc_fail(err, SC_ERR_INPUT, RANKS ": rank %d is listed twice; keep one",
                               ranks->values[i]);
            taken[ranks->values[i]] = true;
        }
        conf->replicas[s] = ranks->count;
        conf->warmups[s] = sc_warmup_default(ranks->count, n_ranks);
        n_ranks += ranks->count;
    }
    for (int rank = 0; rank < n_ranks; rank++)
        if (!taken[rank])
            return sc_fail(err, SC_ERR_INPUT,
                           RANKS ": rank %d is in no stage; number the %d ranks from 0", rank,
                           n_ranks);
    return SC_OK;
}

static sc_status read_conf(const json_t *document, sc_conf *out, sc_error *err)
{
    const json_t *ranks = json_object_get(document, RANKS),
                 *depths = json_object_get(document, DEPTHS);
    if (json_object_size(ranks) == 0)
        return sc_fail(err, SC_ERR_INPUT, "it has no " RANKS "; give PipeDream's conf.json");
    *out = sc_conf_create((int)json_object_size(ranks));
    SC_TRY(read_ranks(ranks, out, err));
    const json_t *modules = json_object_get(document, MODULES);
    if (modules && !read_list(modules, out->n_stages, &out->stage_of_module))
        return sc_fail(err, SC_ERR_INPUT, MODULES ": give each module a stage from 0 to %d",
                       out->n_stages - 1);
    const bool states_warmups = depths && !json_is_null(depths);
    for (int s = 0; s < out->n_stages; s++) {
        if (modules && !sc_ints_has(&out->stage_of_module, s))
            return sc_fail(err, SC_ERR_INPUT, MODULES ": stage %d has no module; remove the stage",
                           s);
        if (states_warmups && !read_below(json_object_get(depths, key_of(s).text), SC_MAX_DIMENSION,
                                          &out->warmups[s]))
            return sc_fail(err, SC_ERR_INPUT,
                           DEPTHS ": give stage \"%d\" a whole number of forward passes", s);
    }
    return SC_OK;
}

sc_status sc_conf_read(const char *path, sc_conf *out, sc_error *err)
{
    json_t *document;
    *out = (sc_conf){0};
    SC_TRY(sc_json_read(path, &document, err));
    const sc_status status = read_conf(document, out, err);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", path);
    json_decref(document);
    return status;
}

static json_t *list_json(const sc_ints *list)
{
    json_t *array = json_array();
    for (int i = 0; i < list->count; i++)
        json_array_append_new(array, json_integer(list->values[i]));
    return array;
}

json_t *sc_conf_json(const sc_conf *conf)
{
    json_t *ranks = json_object(), *depths = json_object();
    for (int s = 0; s < conf->n_stages; s++) {
        json_object_set_new(ranks, key_of(s).text, list_json(&conf->ranks[s]));
        json_object_set_new(depths, key_of(s).text, json_integer(conf->warmups[s]));
    }
    return json_pack("{so* so so}", MODULES,
                     conf->stage_of_module.count ? list_json(&conf->stage_of_module) : NULL, RANKS,
                     ranks, DEPTHS, depths);
}
