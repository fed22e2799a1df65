/* Cells as numbers. */
#include "io/csv.h"

#include "base/arith.h"
#include "base/limits.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>

/* Below this, a size with decimals is in MB or GB. Above it, it may be a mean of sizes. */
#define FRACTIONAL_BYTES 65536

sc_status sc_csv_int(const sc_csv *csv, int row, const char *column, bool optional, int64_t min,
                     int64_t max, int64_t *out, sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_has(csv, row, column))
        return SC_OK;
    const sc_status status = sc_csv_spell(csv, row, column, true, text, sizeof text, err);
    return sc_csv_place(csv, row, column,
                        status == SC_OK ? sc_parse_int(text, min, max, out, err) : status, err);
}

sc_status sc_csv_seconds(const sc_csv *csv, int row, const char *column, bool optional, double *out,
                         sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_has(csv, row, column))
        return SC_OK;
    sc_status status = sc_csv_spell(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_duration(text, out, err);
    if (status == SC_OK && *out > 1e6)
        status = sc_fail(err, SC_ERR_INPUT, "%g s is over 11 days; give seconds", *out);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_number(const sc_csv *csv, int row, const char *column, double max, double *out,
                        sc_error *err)
{
    char text[64];
    sc_status status = sc_csv_spell(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_number(text, out, err);
    if (status == SC_OK && *out > max)
        status = sc_fail(err, SC_ERR_INPUT, "%g is over %g; check its unit", *out, max);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_quantity(const sc_csv *csv, int row, const char *column, bool optional,
                          sc_quantity quantity, double *out, sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_has(csv, row, column))
        return SC_OK;
    sc_status status = sc_csv_spell(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_quantity_parse(quantity, text, out, err);
    if (status == SC_OK && *out > (double)SC_MAX_WORK_BYTES)
        status = sc_fail(err, SC_ERR_INPUT, "'%s' is too large; check its unit", text);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_check_quantity(const sc_csv *csv, int row, const char *column,
                                sc_quantity quantity, double expected, sc_error *err)
{
    char text[64];
    double value;
    if (sc_csv_spell(csv, row, column, quantity == SC_PEAK_MEMORY, text, sizeof text, err) !=
            SC_OK ||
        !sc_quantity_is_readable(quantity, text))
        return SC_OK;
    const sc_status status = expected > 0 ? sc_quantity_check_against(quantity, text, expected, err)
                                          : sc_quantity_parse(quantity, text, &value, err);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_bytes(const sc_csv *csv, int row, const char *column, int64_t *out, sc_error *err)
{
    char text[64];
    double bytes = 0;
    sc_status status = sc_csv_spell(csv, row, column, true, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_size(text, &bytes, err);
    if (status == SC_OK && bytes > (double)SC_MAX_WORK_BYTES)
        status = sc_fail(err, SC_ERR_INPUT, "it is over %s; give bytes",
                         sc_label_bytes(SC_MAX_WORK_BYTES).text);
    if (status == SC_OK && bytes < FRACTIONAL_BYTES && bytes != floor(bytes) &&
        bytes == strtod(text, NULL))
        status = sc_fail(err, SC_ERR_INPUT,
                         "'%.40s' is no whole number of bytes; add its unit, such as MiB or GiB",
                         sc_csv_cell(csv, row, column));
    *out = sc_whole(bytes);
    return sc_csv_place(csv, row, column, status, err);
}
