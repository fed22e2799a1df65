/* The number that belongs to a pattern in a line of a log. */
#ifndef SC_TUNE_READING_H
#define SC_TUNE_READING_H
#include "base/numerals.h"
#include "tune/pattern.h"

#include <stdbool.h>

typedef struct {
    bool found;
    bool ambiguous; /* none was found, since a number on either side could be meant */
    bool too_slow;  /* none was found, since matching passed its limit */
    sc_numeral value;
    const char *rest; /* of the line, after the digits */
} sc_reading;

/* The pattern's first group, or else the number just after or before it. */
sc_reading sc_reading_find(const sc_pattern *pattern, const char *line);

#endif
