/* The regular expression that finds a metric in a log, in Perl's and Python's syntax. */
#ifndef SC_TUNE_PATTERN_H
#define SC_TUNE_PATTERN_H
#include "base/error.h"

#include <stdbool.h>

typedef struct {
    void *code; /* PCRE2's */
    char *text; /* NULL until it is compiled */
} sc_pattern;

sc_status sc_pattern_compile(const char *text, sc_pattern *out, sc_error *err);
void sc_pattern_free(sc_pattern *pattern);

typedef struct {
    const char *start, *end;             /* NULL if there is no match */
    const char *group_start, *group_end; /* of the first group; NULL if it took no part */
    bool too_slow;                       /* the search was given up */
} sc_match;

/* The first match in `line` at or after `from`. */
sc_match sc_pattern_match(const sc_pattern *pattern, const char *line, const char *from);

typedef enum { SC_METRIC_UNKNOWN, SC_METRIC_TIME, SC_METRIC_RATE } sc_metric_kind;

/* What its words say that it measures: ms/step is a time, and tok/s a rate. */
sc_metric_kind sc_pattern_kind(const char *text);

#endif
