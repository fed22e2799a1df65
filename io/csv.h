/* Tables of text, as programs and spreadsheets save them. Columns are found by name. */
#ifndef SC_CSV_H
#define SC_CSV_H
#include "base/plausible.h"
#include "io/columns.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sc_csv sc_csv;

/* The header is the first line that has a column called `column`, in any letter case; commas,
 * semicolons, tabs or bars may separate them. NULL if there is no such line. */
sc_csv *sc_csv_parse(const char *text, const char *column);

/* The same for a table that people write, found by the first of `columns`, which must outlive it.
 * The functions below then know each column by its own name, whichever the file uses. */
sc_csv *sc_csv_parse_columns(const char *text, const sc_column *columns);
void sc_csv_free(sc_csv *csv); /* Accepts NULL. */

/* SC_ERR_INPUT: one of `columns`, which ends with NULL, is missing, a name is there twice, a row is
 * longer than the header, a quote is left open, or there are no rows or too many cells; or a
 * heading seems to be meant for a column that is missing, or two names for one disagree. */
sc_status sc_csv_check(const sc_csv *csv, const char *const *columns, sc_error *err);

int sc_csv_n_rows(const sc_csv *csv);
int sc_csv_line(const sc_csv *csv, int row); /* counted from 1 in the file */

/* Without blanks at its ends; empty if the row or the table lacks the column. */
const char *sc_csv_cell(const sc_csv *csv, int row, const char *column);

/* False for an empty cell, and for what R, Python and databases write for no value, such as NA. */
bool sc_csv_has(const sc_csv *csv, int row, const char *column);

/* Gives `status`. If that is a failure, its message gets the cell's line and column. */
sc_status sc_csv_place(const sc_csv *csv, int row, const char *column, sc_status status,
                       sc_error *err);

/* A cell as base/units.h reads it: with a decimal point and no grouping, and with its column's unit
 * if it has none of its own. `whole`: it is a count, in which 1,250 is less in doubt. */
sc_status sc_csv_spell(const sc_csv *csv, int row, const char *column, bool whole, char *to,
                       size_t room, sc_error *err);

/* These place their errors. A cell with no value leaves *out as it is if `optional`. */
sc_status sc_csv_int(const sc_csv *csv, int row, const char *column, bool optional, int64_t min,
                     int64_t max, int64_t *out, sc_error *err);
sc_status sc_csv_seconds(const sc_csv *csv, int row, const char *column, bool optional, double *out,
                         sc_error *err);
sc_status sc_csv_number(const sc_csv *csv, int row, const char *column, double max, double *out,
                        sc_error *err);
sc_status sc_csv_quantity(const sc_csv *csv, int row, const char *column, bool optional,
                          sc_quantity quantity, double *out, sc_error *err);
sc_status sc_csv_bytes(const sc_csv *csv, int row, const char *column, int64_t *out, sc_error *err);

/* Fails only for a number that seems to be in another unit: by the quantity's bounds, or by an
 * estimate if `expected` is not 0. */
sc_status sc_csv_check_quantity(const sc_csv *csv, int row, const char *column,
                                sc_quantity quantity, double expected, sc_error *err);

#endif
