/* Charts as inline SVG. Each stays small, however many items it is given. */
#ifndef SC_CHARTS_H
#define SC_CHARTS_H
#include "base/units.h"
#include "io/report/page.h"
#include "sim/events.h"

typedef sc_label sc_chart_unit(double value);

sc_label sc_chart_bytes(double bytes);

/* Columns of stacked parts. Where there are too many, each shows the tallest of its neighbours. */
typedef struct {
    const char *item;         /* what a column is: "rank" */
    const char *const *parts; /* ends with NULL */
    const double *values;     /* item by item */
    int n_items, n_parts;
    sc_chart_unit *unit;
    double limit;     /* a dashed line, unless 0 */
    const int *marks; /* the items before which a rule stands */
    int n_marks;
} sc_columns;

void sc_chart_columns(sc_text *page, const sc_columns *chart);

typedef struct {
    char name[96];
    double *x, *y;
    int count;
} sc_series;

typedef struct {
    sc_chart_unit *unit;
    bool logarithmic; /* over powers of 16; the values are positive */
} sc_axis_style;

void sc_chart_lines(sc_text *page, const sc_series *series, int n_series, sc_axis_style x,
                    sc_axis_style y);

void sc_chart_timeline(sc_text *page, const sc_events *events);

/* A square of size x size figures, of which 0 is none. `names` label its rows and columns. */
void sc_chart_heat_map(sc_text *page, const double *values, const char *const *names, int size,
                       sc_chart_unit *unit);

#endif
