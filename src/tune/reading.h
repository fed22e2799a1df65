/* The number that belongs to a pattern in a line of a log. */
#ifndef SC_TUNE_READING_H
#define SC_TUNE_READING_H
#include "tune/pattern.h"

#include <stdbool.h>

/* 1,234 is two numbers, and only the whole log can say which. */
typedef struct {
    double with_point, with_comma; /* as the decimal mark; NAN if it cannot be read so */
} sc_numeral;

typedef struct {
    bool found;
    bool ambiguous; /* none was, since a number on either side could be meant */
    sc_numeral value;
    const char *rest; /* of the line, after the digits */
} sc_reading;

/* The pattern's first group, or else the number just after or before it. */
sc_reading sc_reading_find(const sc_pattern *pattern, const char *line);

/* With that decimal mark, or with the other if it cannot be read so. */
double sc_numeral_value(sc_numeral numeral, bool comma);

#endif
