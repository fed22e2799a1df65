/* Numbers in a table, where a point or a comma may mark the decimals or group the digits. */
#ifndef SC_NUMERALS_H
#define SC_NUMERALS_H
#include "base/error.h"

#include <stdbool.h>

/* What a table says of its decimal mark. */
typedef struct {
    char usual;         /* beside its separator: a point, a comma or 0 */
    int points, commas; /* cells that can only be read with that mark */
} sc_numerals;

void sc_numerals_observe(sc_numerals *numerals, const char *cell);

/* Changes a cell to have a decimal point and no grouping; a unit stays, and so does what is no
 * number. SC_ERR_INPUT: it is like 1,250, and the table does not say which of the two that is; or
 * its decimal mark is not the table's. */
sc_status sc_numerals_respell(const sc_numerals *numerals, bool whole, char *cell, sc_error *err);

#endif
