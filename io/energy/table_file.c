#include "io/energy/table_file.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/csv.h"

#include <strings.h>

typedef struct {
    int line, stage, rank; /* rank is -1 if the table has none */
    sc_action action;
    sc_operating_point point;
} row;

static sc_status read_action(const sc_csv *csv, int index, sc_action *out, sc_error *err)
{
    const char *name = sc_csv_cell(csv, index, "instruction");
    for (*out = SC_DO_FORWARD; *out < SC_N_ACTIONS; ++*out)
        if (strcasecmp(name, sc_action_names[*out]) == 0)
            return SC_OK;
    return sc_fail(err, SC_ERR_INPUT,
                   "line %d, column instruction: '%.40s' is unknown; write forward, backward, "
                   "weights or recompute",
                   sc_csv_line(csv, index), name);
}

static sc_status read_row(const sc_csv *csv, int index, row *out, sc_error *err)
{
    int64_t stage, mhz, rank = -1;
    out->line = sc_csv_line(csv, index);
    SC_TRY(sc_csv_int(csv, index, "stage", false, 0, SC_MAX_CUTPOINTS - 1, &stage, err));
    SC_TRY(sc_csv_int(csv, index, "rank", true, 0, SC_MAX_GPUS, &rank, err));
    SC_TRY(read_action(csv, index, &out->action, err));
    SC_TRY(sc_csv_quantity(csv, index, "frequency", false, SC_CLOCK_MHZ, &(double){0}, err));
    SC_TRY(sc_csv_int(csv, index, "frequency", false, 0, SC_MAX_MHZ, &mhz, err));
    SC_TRY(sc_csv_quantity(csv, index, "time", false, SC_LAYER_TIME, &out->point.time_s, err));
    SC_TRY(sc_csv_number(csv, index, "energy", 1e12, &out->point.energy_j, err));
    if ((out->point.time_s == 0) != (out->point.energy_j == 0))
        return sc_fail(err, SC_ERR_INPUT,
                       "line %d: its %s is 0, which is a failed reading; measure it again or "
                       "delete the line",
                       out->line, out->point.time_s == 0 ? "time" : "energy");
    out->stage = (int)stage;
    out->rank = (int)rank;
    out->point.mhz = (int)mhz;
    return SC_OK;
}

static int by_point(const row *a, const row *b)
{
    return a->stage != b->stage     ? a->stage - b->stage
           : a->action != b->action ? (int)a->action - (int)b->action
                                    : b->point.mhz - a->point.mhz;
}

static int by_point_then_rank(const void *left, const void *right)
{
    const row *a = left, *b = right;
    return by_point(a, b)       ? by_point(a, b)
           : a->rank != b->rank ? a->rank - b->rank
                                : a->line - b->line;
}

/* The `count` sorted rows from `first` on that describe one point, as the mean device. */
static sc_status merge_ranks(const row *first, const row *end, sc_operating_point *point,
                             int *count, sc_error *err)
{
    *point = first->point;
    for (*count = 1; first + *count < end && by_point(first, first + *count) == 0; ++*count) {
        const row *next = first + *count;
        if (next->rank == next[-1].rank)
            return sc_fail(err, SC_ERR_INPUT,
                           "line %d repeats line %d (stage %d, %s, %d MHz); delete one of them",
                           next->line, next[-1].line, next->stage, sc_action_names[next->action],
                           point->mhz);
        point->time_s = sc_larger(point->time_s, next->point.time_s);
        point->energy_j += next->point.energy_j;
    }
    point->energy_j /= *count;
    return SC_OK;
}

static sc_status fill(sc_energy_table *table, const row *rows, int n_rows, sc_error *err)
{
    for (int i = 0, count; i < n_rows; i += count) {
        sc_operating_point point;
        SC_TRY(merge_ranks(rows + i, rows + n_rows, &point, &count, err));
        if (i > 0 && count != table->pipelines)
            return sc_fail(err, SC_ERR_INPUT,
                           "line %d: that stage, instruction and clock has rows of %d ranks, and "
                           "line %d's has %d; give every rank a row",
                           rows[i].line, count, rows[0].line, table->pipelines);
        if (sc_energy_table_at(table, rows[i].stage, rows[i].action)->count == SC_MAX_CLOCKS)
            return sc_fail(err, SC_ERR_INPUT, "line %d: an instruction may have %d clocks at most",
                           rows[i].line, SC_MAX_CLOCKS);
        table->pipelines = count;
        sc_energy_table_add(table, rows[i].stage, rows[i].action, point);
    }
    return SC_OK;
}

static sc_status check_complete(const sc_energy_table *table, const row *rows, sc_error *err)
{
    for (int stage = 0; stage < table->n_stages; stage++) {
        while (rows->stage < stage)
            rows++;
        if (rows->stage > stage)
            return sc_fail(err, SC_ERR_INPUT,
                           "line %d has stage %d, but no row has stage %d; stages count from 0 "
                           "without gaps",
                           rows->line, rows->stage, stage);
        for (sc_action action = SC_DO_FORWARD; action <= SC_DO_BACKWARD; action++)
            if (sc_energy_table_at(table, stage, action)->count == 0)
                return sc_fail(err, SC_ERR_INPUT, "stage %d (line %d) has no %s row; add one",
                               stage, rows->line, sc_action_names[action]);
    }
    return SC_OK;
}

/* Neither a time nor an energy tells its unit, but the power that they make does. A low one passes
 * if it is near the table's highest, and that is plausible. */
static sc_status check_powers(const sc_energy_table *table, const row *rows, int n_rows,
                              sc_error *err)
{
    const double most_w = sc_energy_table_most_w(table);
    const bool most_is_plausible = sc_quantity_check(SC_POWER_W, most_w, err) == SC_OK;
    for (const row *r = rows; r < rows + n_rows; r++) {
        const double power_w = r->point.time_s > 0 ? r->point.energy_j / r->point.time_s : 0;
        if (sc_quantity_check(SC_POWER_W, power_w, err) == SC_OK ||
            (most_is_plausible && power_w <= most_w && power_w > most_w / 100))
            continue;
        return sc_fail(err, SC_ERR_INPUT,
                       "line %d: %g J in %g s is %.4g W, which no device draws; is the %s? Write "
                       "joules and seconds",
                       r->line, r->point.energy_j, r->point.time_s, power_w,
                       power_w > 1 ? "energy in millijoules or microjoules"
                                   : "time in ms, or the energy in kJ");
    }
    return SC_OK;
}

static sc_status build(const sc_csv *csv, row *rows, sc_energy_table **out, sc_error *err)
{
    const int n_rows = sc_csv_n_rows(csv);
    SC_TRY(sc_csv_check(
        csv, (const char *[]){"stage", "instruction", "frequency", "time", "energy", NULL}, err));
    for (int i = 0; i < n_rows; i++)
        SC_TRY(read_row(csv, i, &rows[i], err));
    qsort(rows, (size_t)n_rows, sizeof *rows, by_point_then_rank);
    *out = sc_energy_table_create(rows[n_rows - 1].stage + 1);
    SC_TRY(fill(*out, rows, n_rows, err));
    SC_TRY(check_complete(*out, rows, err));
    return check_powers(*out, rows, n_rows, err);
}

sc_status sc_energy_table_parse(const char *text, sc_energy_table **out, sc_error *err)
{
    *out = NULL;
    sc_csv *csv = sc_csv_parse(text, "instruction");
    if (!csv)
        return sc_fail(err, SC_ERR_INPUT,
                       "it needs the header stage,instruction,frequency,time,energy");
    row *rows = sc_alloc(sc_csv_n_rows(csv), sizeof *rows);
    const sc_status status = build(csv, rows, out, err);
    if (status != SC_OK) {
        sc_energy_table_free(*out);
        *out = NULL;
    }
    free(rows);
    sc_csv_free(csv);
    return status;
}

char *sc_energy_table_text(const sc_energy_table *table)
{
    sc_text text = {0};
    sc_text_add(&text, "stage,instruction,frequency,time,energy\n");
    for (int i = 0; i < table->n_stages * SC_N_ACTIONS; i++)
        for (int k = 0; k < table->costs[i].count; k++) {
            const sc_operating_point *point = &table->costs[i].points[k];
            sc_text_add(&text, "%d,%s,%d,%.17g,%.17g\n", i / SC_N_ACTIONS,
                        sc_action_names[i % SC_N_ACTIONS], point->mhz, point->time_s,
                        point->energy_j);
        }
    return sc_text_take(&text);
}
