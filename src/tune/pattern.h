/* The words that stand beside a number in a log. */
#ifndef SC_TUNE_PATTERN_H
#define SC_TUNE_PATTERN_H
#include "base/error.h"

#include <regex.h>

typedef struct {
    regex_t regex;
    char *text; /* NULL until it is compiled */
} sc_pattern;

/* A POSIX extended expression, with Python's \d. */
sc_status sc_pattern_compile(const char *text, sc_pattern *out, sc_error *err);
void sc_pattern_free(sc_pattern *pattern);

typedef enum { SC_METRIC_UNKNOWN, SC_METRIC_TIME, SC_METRIC_RATE } sc_metric_kind;

/* What its words say that it measures: ms/step is a time, and tok/s a rate. */
sc_metric_kind sc_pattern_kind(const char *text);

#endif
