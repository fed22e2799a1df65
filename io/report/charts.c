#include "io/report/charts.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <math.h>

enum {
    LEFT = 80,
    WIDTH = 880,
    TOP = 10,
    HEIGHT = 200,
    BELOW = 24, /* of a plot, in the SVG's units */
    MAX_COLUMNS = 256,
    MAX_LANES = 64,
    MAX_BOXES = 4000, /* a timeline of more passes is drawn in slices */
};

sc_label sc_chart_bytes(double bytes)
{
    return sc_label_bytes(sc_whole(bytes));
}

static void open_svg(sc_text *page, double height)
{
    sc_text_add(page, "<svg role=img viewBox='0 %d 1000 %.0f'>", -TOP, height + TOP + BELOW);
}

static void add_label(sc_text *page, double x, double y, const char *anchor, const char *text)
{
    sc_text_add(page, "<text x=%.0f y=%.0f text-anchor=%s>", x, y + 4, anchor);
    sc_page_text(page, text);
    sc_text_add(page, "</text>");
}

/* Takes the tip, which may be NULL. */
static void add_box(sc_text *page, int colour, double x, double y, double width, double height,
                    char *tip)
{
    sc_text_add(page, "<rect class=c%d x=%.2f y=%.1f width=%.2f height=%.1f>",
                colour % SC_PAGE_COLOURS, x, y, width, height);
    if (tip)
        sc_page_element(page, "title", "%s", tip);
    sc_text_add(page, "</rect>");
    free(tip);
}

typedef struct {
    sc_axis_style style;
    double low, high;
} axis;

static double share_along(axis a, double value)
{
    if (a.high <= a.low)
        return 0.5;
    return a.style.logarithmic ? log(value / a.low) / log(a.high / a.low)
                               : (value - a.low) / (a.high - a.low);
}

/* Ticks at round values: 1, 2 or 5 times a power of ten, or of 1024 for bytes. Gives their count.
 */
static int find_ticks(axis a, double ticks[12])
{
    int count = 0;
    const double rough = (a.high - a.low) / 5;
    const double base =
        a.style.unit == sc_chart_bytes && rough >= 1 ? exp2(10 * floor(log2(rough) / 10)) : 1;
    const double power = base * pow(10, floor(log10(rough / base)));
    const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    for (int i = 0; i < 12 && rough > 0; i++) {
        const double tick = a.style.logarithmic ? pow(16, ceil(log2(a.low) / 4) + i)
                                                : (ceil(a.low / step) + i) * step;
        if (tick <= a.high)
            ticks[count++] = tick;
    }
    return count;
}

static void add_y_axis(sc_text *page, axis y)
{
    double ticks[12];
    for (int i = find_ticks(y, ticks) - 1; i >= 0; i--) {
        const double at = HEIGHT * (1 - share_along(y, ticks[i]));
        sc_text_add(page, "<path class=rule d='M%d %.1fh%d'/>", LEFT, at, WIDTH);
        add_label(page, LEFT - 6, at, "end", ticks[i] > 0 ? y.style.unit(ticks[i]).text : "0");
    }
}

static void add_x_axis(sc_text *page, axis x, double height)
{
    double ticks[12];
    for (int i = find_ticks(x, ticks) - 1; i >= 0; i--) {
        const double at = LEFT + WIDTH * share_along(x, ticks[i]);
        sc_text_add(page, "<path class=rule d='M%.1f 0v%.0f'/>", at, height + 4);
        add_label(page, at, height + 14, "middle",
                  ticks[i] > 0 ? x.style.unit(ticks[i]).text : "0");
    }
}

static double total_of(const sc_columns *chart, int item)
{
    double sum = 0;
    for (int part = 0; part < chart->n_parts; part++)
        sum += chart->values[(ptrdiff_t)item * chart->n_parts + part];
    return sum;
}

static int tallest(const sc_columns *chart, int first, int end)
{
    int best = first;
    for (int item = first; item < SC_MIN(end, chart->n_items); item++)
        best = total_of(chart, item) > total_of(chart, best) ? item : best;
    return best;
}

void sc_chart_columns(sc_text *page, const sc_columns *chart)
{
    const int each = (int)sc_ceil_div(chart->n_items, MAX_COLUMNS);
    const int count = (int)sc_ceil_div(chart->n_items, each),
              label_every = (int)sc_ceil_div(count, 16);
    const double pitch = fmin((double)WIDTH / count, 110),
                 most = total_of(chart, tallest(chart, 0, chart->n_items));
    const bool shows_limit = chart->limit > 0 && chart->limit < 4 * most;
    const axis y = {
        {chart->unit, false}, 0, fmax(fmax(most, shows_limit * chart->limit), 1e-12) * 1.02};
    unsigned used = 0;
    open_svg(page, HEIGHT);
    add_y_axis(page, y);
    for (int column = 0; column < count; column++) {
        const int item = tallest(chart, column * each, (column + 1) * each);
        double top = HEIGHT;
        for (int part = 0; part < chart->n_parts; part++) {
            const double value = chart->values[(ptrdiff_t)item * chart->n_parts + part];
            if (value <= 0)
                continue;
            used |= 1U << part;
            top -= HEIGHT * share_along(y, value);
            add_box(page, part, LEFT + pitch * (column + 0.08), top, pitch * 0.84,
                    HEIGHT * share_along(y, value),
                    sc_format("%s %d, %s: %s", chart->item, item, chart->parts[part],
                              chart->unit(value).text));
        }
        if (column % label_every == 0)
            add_label(page, LEFT + pitch * (column + 0.5), HEIGHT + 14, "middle",
                      sc_label_int(column * each).text);
    }
    for (int i = 0; chart->n_marks <= MAX_LANES && i < chart->n_marks; i++)
        sc_text_add(page, "<path class=limit d='M%.1f 0v%d'/>",
                    LEFT + pitch * chart->marks[i] / each, HEIGHT);
    if (shows_limit)
        sc_text_add(page, "<path class=limit d='M%d %.1fh%d'/>", LEFT,
                    HEIGHT * (1 - share_along(y, chart->limit)), WIDTH);
    add_label(page, LEFT - 6, HEIGHT + 14, "end", chart->item);
    sc_text_add(page, "</svg>\n");
    sc_page_legend(page, chart->parts, used);
}

void sc_chart_lines(sc_text *page, const sc_series *series, int n_series, sc_axis_style x_style,
                    sc_axis_style y_style)
{
    axis x = {x_style, INFINITY, 0}, y = {y_style, INFINITY, 0};
    const char *names[SC_PAGE_COLOURS + 1] = {0};
    n_series = SC_MIN(n_series, SC_PAGE_COLOURS);
    for (const sc_series *s = series; s < series + n_series; s++)
        for (int i = 0; i < s->count; i++) {
            x = (axis){x_style, fmin(x.low, s->x[i]), fmax(x.high, s->x[i])};
            y = (axis){y_style, fmin(y.low, s->y[i]), fmax(y.high, s->y[i])};
        }
    open_svg(page, HEIGHT);
    add_y_axis(page, y);
    add_x_axis(page, x, HEIGHT);
    for (int n = 0; n < n_series; n++) {
        const sc_series *s = &series[n];
        const int step = (int)SC_MAX(sc_ceil_div(s->count, MAX_COLUMNS), 1);
        sc_text line = {0};
        names[n] = s->name;
        for (int i = 0; i < s->count; i += step) {
            const double at[] = {LEFT + WIDTH * share_along(x, s->x[i]),
                                 HEIGHT * (1 - share_along(y, s->y[i]))};
            sc_text_add(&line, "%.1f,%.1f ", at[0], at[1]);
            sc_text_add(page, "<circle class=c%d cx=%.1f cy=%.1f r=%g>", n, at[0], at[1],
                        s->count > 1 ? 2.5 : 5);
            sc_page_element(page, "title", "%s: %s", x_style.unit(s->x[i]).text,
                            y_style.unit(s->y[i]).text);
            sc_text_add(page, "</circle>");
        }
        sc_text_add(page, "<polyline class=c%d points='%s'/>", n, line.data ? line.data : "");
        free(line.data);
    }
    sc_text_add(page, "</svg>\n");
    sc_page_legend(page, names, ~0U);
}

/* Gives the actions that it drew, as bits. */
static unsigned add_lane(sc_text *page, const sc_events *events, int rank, double y, double height)
{
    const double scale = WIDTH / fmax(events->end_s, 1e-300);
    unsigned used = 0;
    for (int i = events->first[rank]; i < events->first[rank + 1]; i++) {
        const sc_event *e = &events->events[i];
        const double width = (e->end_s - e->start_s) * scale;
        used |= 1U << e->instruction.action;
        if (events->first[events->ranks] <= MAX_BOXES)
            add_box(page, (int)e->instruction.action, LEFT + e->start_s * scale, y,
                    fmax(width - 0.6, 0.7 * width), height,
                    sc_format("stage %d, microbatch %d: %s", e->instruction.stage,
                              e->instruction.microbatch,
                              sc_label_seconds(e->end_s - e->start_s).text));
    }
    if (events->first[events->ranks] <= MAX_BOXES)
        return used;
    sc_action slices[WIDTH / 2];
    sc_events_slice(events, rank, SC_COUNT(slices), slices);
    for (int first = 0, end = 0; first < SC_COUNT(slices); first = end) {
        while (end < SC_COUNT(slices) && slices[end] == slices[first])
            end++;
        if (slices[first] != SC_N_ACTIONS)
            add_box(page, (int)slices[first], LEFT + 2 * first, y, 2 * (end - first), height, NULL);
    }
    return used;
}

void sc_chart_timeline(sc_text *page, const sc_events *events)
{
    const int lanes = SC_MIN(events->ranks, MAX_LANES);
    const double pitch = fmin(26, 400.0 / lanes);
    unsigned used = 0;
    open_svg(page, pitch * lanes);
    add_x_axis(page, (axis){{sc_label_seconds, false}, 0, events->end_s}, pitch * lanes);
    for (int lane = 0; lane < lanes; lane++) {
        const int rank = lanes > 1 ? lane * (events->ranks - 1) / (lanes - 1) : 0;
        used |= add_lane(page, events, rank, lane * pitch, pitch * 0.85);
        if (lane % (int)ceil(14 / pitch) == 0) {
            char *label = sc_format("rank %d", rank);
            add_label(page, LEFT - 6, (lane + 0.42) * pitch, "end", label);
            free(label);
        }
    }
    sc_text_add(page, "</svg>\n");
    sc_page_legend(page, sc_action_names, used);
}

void sc_chart_heat_map(sc_text *page, const double *values, const char *const *names, int size,
                       sc_chart_unit *unit)
{
    const double pitch = fmin(44, 520.0 / size), left = 2.5 * LEFT;
    double most = 0, least = INFINITY;
    for (int i = 0; i < size * size; i++) {
        most = fmax(most, values[i]);
        least = values[i] > 0 ? fmin(least, values[i]) : least;
    }
    open_svg(page, pitch * size);
    for (int row = 0; row < size; row++) {
        if (row % (int)ceil(14 / pitch) == 0)
            add_label(page, left - 6, (row + 0.5) * pitch, "end", names[row]);
        for (int col = 0; col < size; col++) {
            const double value = values[row * size + col];
            if (value <= 0)
                continue;
            sc_text_add(page, "<g opacity=%.2f>", fmin(0.25 + 1.5 * (1 - value / most), 1));
            add_box(page, value < most / 1.6 ? 6 : 0, left + col * pitch, row * pitch, pitch * 0.92,
                    pitch * 0.92,
                    sc_format("%.64s to %.64s: %s", names[row], names[col], unit(value).text));
            sc_text_add(page, "</g>");
        }
    }
    sc_text_add(page, "</svg>\n");
    sc_page_element(page, "p",
                    "From %s to %s. A stronger colour is slower; orange is well below the fastest.",
                    unit(least).text, unit(most).text);
}
