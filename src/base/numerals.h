/* Numbers as people and programs of any locale write them: 1,234.5, 1.234,5, 1 234,5 or 1'234.5.
 *
 * Most can be read with only one decimal mark. But 1,250 is 1250 beside 0.5, and 1.25 beside 0,5.
 * So a reader first observes all numbers of a file, and those that allow only one mark decide for
 * the rest. */
#ifndef SC_NUMERALS_H
#define SC_NUMERALS_H
#include "base/error.h"

#include <stdbool.h>

enum { SC_NUMERAL_SIZE = 64 }; /* A longer text, with its end, is no number. */

/* A number's value under each decimal mark; NAN if it cannot be read so. */
typedef struct {
    double with_point, with_comma;
} sc_numeral;

/* The number at the start of `text`. An exponent belongs to it, and anything else may follow. */
sc_numeral sc_numeral_read(const char *text);

/* With `mark`, or with the other if it cannot be read so. 0 stands for a point. */
double sc_numeral_value(sc_numeral numeral, char mark);

/* What a file says of its decimal mark. */
typedef struct {
    char usual;         /* what goes with a table's separator: a point, a comma or 0 */
    int points, commas; /* how many numbers can only be read with that mark */
} sc_numerals;

void sc_numerals_observe(sc_numerals *numerals, sc_numeral numeral);
char sc_numerals_mark(const sc_numerals *numerals); /* that of most numbers, else the usual one */

/* Rewrites a table's cell with a decimal point and no grouping. A unit stays, and so does what is
 * no number. `whole`: it is a count. SC_ERR_INPUT: its decimal mark is not the table's, or it is
 * like 1,250 and the table does not settle it. */
sc_status sc_numerals_respell(const sc_numerals *numerals, bool whole, char *cell, sc_error *err);

#endif
