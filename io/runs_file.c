#include "io/runs_file.h"

#include "base/alloc.h"
#include "base/map.h"
#include "io/runs/row.h"
#include "io/text_file.h"

#include <string.h>

/* A site with all that it borrows. */
typedef struct {
    sc_model *model;
    sc_hardware hardware;
    sc_links *links;
    sc_costs *costs;
    sc_pricer *pricer;
} owned_pricer;

struct sc_runs_store {
    owned_pricer **pricers;
    int n_pricers;
    sc_map pricer_at, model_at;
};

static void free_pricer(owned_pricer *owned)
{
    sc_pricer_free(owned->pricer);
    sc_costs_free(owned->costs);
    sc_links_free(owned->links);
    sc_model_free(owned->model);
    free(owned);
}

static sc_status build_pricer(sc_row row, const sc_hardware *given, int model, owned_pricer *out,
                              sc_error *err)
{
    sc_job job;
    sc_problem problem = {0};
    sc_hardware *hardware = &out->hardware;
    SC_TRY(sc_row_hardware(row, given, &out->hardware, err));
    SC_TRY(sc_row_job(row, hardware, &job, &problem.runtime, err));
    SC_TRY(sc_row_model(row, job.seq_len, &out->model, err));
    out->links = sc_links_create(&(sc_link_sources){.hardware = hardware});
    out->costs = problem.costs =
        sc_costs_create(&(sc_cost_sources){.model = out->model,
                                           .job = job,
                                           .hardware = hardware,
                                           .links = out->links,
                                           .gpus_per_node = hardware->gpus_per_node});
    problem.cluster = (sc_cluster){.gpus_per_node = hardware->gpus_per_node,
                                   .memory_bytes = hardware->memory_bytes};
    out->pricer = sc_pricer_create(problem, model);
    return SC_OK;
}

static sc_status find_pricer(struct sc_runs_store *store, sc_row row, const sc_hardware *given,
                             sc_pricer **out, sc_error *err)
{
    const sc_id model = sc_row_key(row, sc_row_model_columns, SC_HASH_START);
    sc_id key = sc_row_key(row, sc_row_problem_columns, model);
    if (sc_row_cell(row, "nodes")[0]) /* They may give a node's size. */
        key = sc_row_key(row, (const char *[]){"nodes", "gpus", NULL}, key);
    if (sc_map_get(&store->model_at, model) < 0)
        sc_map_put(&store->model_at, model, store->model_at.count);
    if (sc_map_get(&store->pricer_at, key) < 0) {
        owned_pricer *owned = sc_alloc(1, sizeof *owned);
        if (build_pricer(row, given, (int)sc_map_get(&store->model_at, model), owned, err) !=
            SC_OK) {
            free_pricer(owned);
            return SC_ERR_INPUT;
        }
        sc_map_put(&store->pricer_at, key, store->n_pricers);
        SC_APPEND(store->pricers, store->n_pricers, owned);
    }
    *out = store->pricers[sc_map_get(&store->pricer_at, key)]->pricer;
    return SC_OK;
}

static sc_table_run read_row(struct sc_runs_store *store, sc_row row, const sc_hardware *given)
{
    const char *id = sc_row_cell(row, "run_id");
    sc_table_run out = {.id = id[0] ? sc_strdup(id)
                                    : sc_format("line %d", sc_csv_line(row.csv, row.index))};
    sc_error err;
    if (find_pricer(store, row, given, &out.run.pricer, &err) != SC_OK ||
        sc_row_layout(row, &out.run, &err) != SC_OK ||
        sc_row_memory_metric(row, &out.run, &err) != SC_OK ||
        sc_row_check_units(row, &err) != SC_OK)
        out.error = sc_strdup(err.message);
    else if (sc_row_measurements(row, &out.run, &err) != SC_OK)
        out.unread = sc_strdup(err.message);
    return out;
}

static sc_status is_selected(sc_row row, const char *select, bool *out, sc_error *err)
{
    char *copy = sc_strdup(select ? select : ""), *rest = copy, *value;
    sc_status status = SC_OK;
    *out = true;
    while (select && status == SC_OK && (value = strsep(&rest, ","))) {
        char *column = strsep(&value, "=");
        const bool negated = column[0] && column[strlen(column) - 1] == '!';
        column[strlen(column) - negated] = '\0';
        if (!value)
            status = sc_fail(err, SC_ERR_INPUT,
                             "--select: '%.80s' is no condition; write COLUMN=VALUE or "
                             "COLUMN!=VALUE, with commas between several",
                             column);
        else if (row.index == 0)
            status = sc_csv_check(row.csv, (const char *[]){column, NULL}, err);
        *out &= value && (strcmp(sc_csv_cell(row.csv, row.index, column), value) == 0) != negated;
    }
    free(copy);
    return status;
}

static sc_status read_rows(const sc_csv *csv, const sc_runs_options *options, sc_runs_table *out,
                           sc_error *err)
{
    if (!csv)
        return sc_fail(err, SC_ERR_INPUT,
                       "it has no column 'hidden', so it is no table of runs; put commas, "
                       "semicolons or tabs between the columns that docs/reference.md lists");
    SC_TRY(sc_csv_check(csv, (const char *[]){"layers", "heads", "seq", NULL}, err));
    for (sc_row row = {csv, 0}; row.index < sc_csv_n_rows(csv); row.index++) {
        bool selected;
        SC_TRY(is_selected(row, options->select, &selected, err));
        if (selected)
            SC_APPEND(out->rows, out->n_rows, read_row(out->store, row, options->hardware));
    }
    if (out->n_rows == 0)
        return sc_fail(err, SC_ERR_INPUT, "no row has %.200s; change --select", options->select);
    return SC_OK;
}

sc_status sc_runs_read(const char *path, const sc_runs_options *options, sc_runs_table *out,
                       sc_error *err)
{
    char *text;
    *out = (sc_runs_table){.store = sc_alloc(1, sizeof *out->store)};
    SC_TRY(sc_text_file_read(path, &text, err));
    sc_csv *csv = sc_csv_parse_columns(text, sc_row_columns);
    const sc_status status = read_rows(csv, options, out, err);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", path);
    sc_csv_free(csv);
    free(text);
    return status;
}

void sc_runs_free(sc_runs_table *table)
{
    for (int i = 0; i < table->n_rows; i++) {
        free(table->rows[i].id);
        free(table->rows[i].error);
        free(table->rows[i].unread);
        free(table->rows[i].run.cut);
    }
    if (table->store) {
        for (int i = 0; i < table->store->n_pricers; i++)
            free_pricer(table->store->pricers[i]);
        sc_map_free(&table->store->pricer_at);
        sc_map_free(&table->store->model_at);
        free(table->store->pricers);
    }
    free(table->store);
    free(table->rows);
    *table = (sc_runs_table){0};
}
