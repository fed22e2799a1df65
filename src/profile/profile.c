#include "profile/profile.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/text.h"
#include "profile/schema.h"

#include <string.h>

struct sc_profile_store {
    char **strings;
    int64_t n_strings;
    sc_map string_at;
    sc_map row_at[SC_N_TABLES]; /* made when first needed: most readers only scan */
    int64_t indexed[SC_N_TABLES];
};

static int64_t *count_of(const sc_profile *profile, sc_table_id table)
{
    return (int64_t *)((char *)profile + sc_tables[table].count_at);
}

int64_t sc_profile_count(const sc_profile *profile, sc_table_id table)
{
    return *count_of(profile, table);
}

void *sc_profile_rows(const sc_profile *profile, sc_table_id table)
{
    void *rows;
    memcpy(&rows, (const char *)profile + sc_tables[table].rows_at, sizeof rows);
    return rows;
}

static void set_rows(sc_profile *profile, sc_table_id table, void *rows)
{
    memcpy((char *)profile + sc_tables[table].rows_at, &rows, sizeof rows);
}

static char *row_at(const sc_profile *profile, sc_table_id table, int64_t index)
{
    return (char *)sc_profile_rows(profile, table) + (size_t)index * sc_tables[table].row_bytes;
}

sc_profile *sc_profile_create(void)
{
    sc_profile *profile = sc_alloc(1, sizeof *profile);
    profile->store = sc_alloc(1, sizeof *profile->store);
    return profile;
}

void sc_profile_free(sc_profile *profile)
{
    if (!profile)
        return;
    for (sc_table_id table = 0; table < SC_N_TABLES; table++) {
        free(sc_profile_rows(profile, table));
        sc_map_free(&profile->store->row_at[table]);
    }
    for (int64_t i = 0; i < profile->store->n_strings; i++)
        free(profile->store->strings[i]);
    free(profile->store->strings);
    sc_map_free(&profile->store->string_at);
    free(profile->store);
    free(profile);
}

void *sc_profile_reserve(sc_profile *profile, sc_table_id table, int64_t count)
{
    set_rows(profile, table, sc_alloc_growing(count, sc_tables[table].row_bytes));
    *count_of(profile, table) = count;
    return sc_profile_rows(profile, table);
}

const char *sc_profile_intern(sc_profile *profile, const char *text)
{
    sc_profile_store *store = profile->store;
    text = text ? text : "";
    const sc_id hash = sc_hash_text(text);
    const int64_t at = sc_map_get(&store->string_at, hash);
    if (at >= 0 && strcmp(store->strings[at], text) == 0)
        return store->strings[at];
    sc_map_put(&store->string_at, hash, store->n_strings);
    SC_APPEND(store->strings, store->n_strings, sc_strdup(text));
    return store->strings[store->n_strings - 1];
}

/* The row's strings are interned, so their addresses stand for them. */
static sc_id key_of(sc_table_id table, const char *row)
{
    sc_id hash = SC_HASH_START;
    for (int c = 0; c < sc_tables[table].n_keys; c++) {
        const sc_column *column = &sc_tables[table].columns[c];
        hash = sc_hash_bytes(hash, row + column->offset, sc_column_bytes(column->type));
    }
    return hash;
}

static char *find(const sc_profile *profile, sc_table_id table, const void *row)
{
    sc_map *index = &profile->store->row_at[table];
    for (int64_t *next = &profile->store->indexed[table]; *next < *count_of(profile, table);
         ++*next)
        sc_map_put(index, key_of(table, row_at(profile, table, *next)), *next);
    const int64_t at = sc_map_get(index, key_of(table, row));
    return at < 0 ? NULL : row_at(profile, table, at);
}

/* Changes `row`, whose strings become the profile's. */
static void add(sc_profile *profile, sc_table_id table, void *row)
{
    const sc_table_schema *schema = &sc_tables[table];
    for (const sc_column *column = schema->columns; column->name; column++)
        if (column->type == SC_COLUMN_TEXT) {
            const char **text = (const char **)((char *)row + column->offset);
            *text = sc_profile_intern(profile, *text);
        }
    char *to = find(profile, table, row);
    if (!to) {
        int64_t *count = count_of(profile, table);
        set_rows(profile, table,
                 sc_grow(sc_profile_rows(profile, table), *count, schema->row_bytes));
        to = row_at(profile, table, (*count)++);
    }
    memcpy(to, row, schema->row_bytes);
}

void sc_profile_add_run(sc_profile *profile, sc_run_row row)
{
    add(profile, SC_RUNS, &row);
}

void sc_profile_add_job(sc_profile *profile, sc_job_row row)
{
    add(profile, SC_JOBS, &row);
}

void sc_profile_add_layer(sc_profile *profile, sc_layer_row row)
{
    add(profile, SC_LAYERS, &row);
}

void sc_profile_add_device(sc_profile *profile, sc_device_row row)
{
    add(profile, SC_DEVICES, &row);
}

void sc_profile_add_compute(sc_profile *profile, sc_compute_row row)
{
    add(profile, SC_COMPUTE, &row);
}

void sc_profile_add_group(sc_profile *profile, sc_group_row row)
{
    add(profile, SC_GROUPS, &row);
}

void sc_profile_add_transfer(sc_profile *profile, sc_transfer_row row)
{
    add(profile, SC_TRANSFERS, &row);
}

void sc_profile_add_energy(sc_profile *profile, sc_energy_row row)
{
    add(profile, SC_ENERGY, &row);
}

sc_id sc_profile_add_model(sc_profile *profile, const char *name, const char *definition)
{
    sc_model_row row = {.name = name, .definition = definition ? definition : ""};
    row.id = sc_hash_bytes(sc_hash_text(name), row.definition, strlen(row.definition) + 1);
    add(profile, SC_MODELS, &row);
    return row.id;
}

sc_id sc_profile_add_class(sc_profile *profile, sc_class_row row)
{
    char *text =
        sc_format("%s|%s|%s|%s|%d|%d|%lld|%.0f|%d", row.backend, row.name,
                  row.library ? row.library : "", row.kernel ? row.kernel : "", row.revision,
                  row.threads, (long long)row.memory_bytes, row.power_limit_w, row.synthetic);
    row.id = sc_hash_text(text);
    free(text);
    add(profile, SC_CLASSES, &row);
    return row.id;
}

sc_id sc_profile_add_work(sc_profile *profile, const char *text)
{
    sc_work_row row = {sc_hash_text(text), text};
    add(profile, SC_WORK, &row);
    return row.id;
}

void sc_profile_merge(sc_profile *profile, const sc_profile *other)
{
    for (sc_table_id table = 0; table < SC_N_TABLES; table++) {
        void *row = sc_alloc(1, sc_tables[table].row_bytes);
        for (int64_t i = 0; i < sc_profile_count(other, table); i++) {
            memcpy(row, row_at(other, table, i), sc_tables[table].row_bytes);
            add(profile, table, row);
        }
        free(row);
    }
}

const sc_run_row *sc_profile_run(const sc_profile *profile, sc_id id)
{
    return (void *)find(profile, SC_RUNS, &(sc_run_row){.id = id});
}

const sc_model_row *sc_profile_model(const sc_profile *profile, sc_id id)
{
    return (void *)find(profile, SC_MODELS, &(sc_model_row){.id = id});
}

const sc_job_row *sc_profile_job(const sc_profile *profile, sc_id run)
{
    return (void *)find(profile, SC_JOBS, &(sc_job_row){.run = run});
}

const sc_class_row *sc_profile_class(const sc_profile *profile, sc_id id)
{
    return (void *)find(profile, SC_CLASSES, &(sc_class_row){.id = id});
}

const sc_device_row *sc_profile_device(const sc_profile *profile, sc_id run, int rank)
{
    return (void *)find(profile, SC_DEVICES, &(sc_device_row){.run = run, .rank = rank});
}

const sc_layer_row *sc_profile_layer(const sc_profile *profile, const sc_layer_row *like)
{
    return (void *)find(profile, SC_LAYERS, like);
}

const sc_compute_row *sc_profile_compute(const sc_profile *profile, const sc_compute_row *like)
{
    return (void *)find(profile, SC_COMPUTE, like);
}

const sc_transfer_row *sc_profile_transfer(const sc_profile *profile, const sc_transfer_row *like)
{
    sc_transfer_row key = *like;
    const int64_t at = sc_map_get(&profile->store->string_at, sc_hash_text(like->transport));
    if (at < 0)
        return NULL;
    key.transport = profile->store->strings[at];
    return (void *)find(profile, SC_TRANSFERS, &key);
}

double sc_profile_run_time(const sc_profile *profile, sc_id run)
{
    const sc_run_row *row = sc_profile_run(profile, run);
    return row ? row->time_s : 0;
}
