#include "io/report/report.h"

#include "base/alloc.h"

#include <stdio.h>

static sc_label label_joules(double energy_j)
{
    sc_label label;
    snprintf(label.text, sizeof label.text, "%.4g %s", energy_j >= 1e3 ? energy_j / 1e3 : energy_j,
             energy_j >= 1e3 ? "kJ" : "J");
    return label;
}

static void add_outcome(sc_text *page, const char *name, sc_step_cost outcome,
                        sc_step_cost baseline)
{
    sc_page_row(page, false, "%s\t%s\t%+.1f%%\t%s\t%+.1f%%", name,
                sc_label_seconds(outcome.time_s).text, 100 * (outcome.time_s / baseline.time_s - 1),
                label_joules(outcome.energy_j).text,
                100 * (outcome.energy_j / baseline.energy_j - 1));
}

char *sc_report_energy(const char *title, const char *subtitle, const sc_frontier *frontier)
{
    sc_step_cost baseline = frontier->baseline, chosen = frontier->points[frontier->chosen].outcome;
    sc_series series[] = {{"the frontier", sc_alloc(frontier->n_points, sizeof(double)),
                           sc_alloc(frontier->n_points, sizeof(double)), frontier->n_points},
                          {"every pass at its top clock", &baseline.time_s, &baseline.energy_j, 1},
                          {"chosen", &chosen.time_s, &chosen.energy_j, 1}};
    for (int i = 0; i < frontier->n_points; i++) {
        series->x[i] = frontier->points[i].outcome.time_s;
        series->y[i] = frontier->points[i].outcome.energy_j;
    }
    sc_text page = sc_page_start(title, subtitle);
    sc_page_element(&page, "h2", "Energy against step time");
    sc_page_element(&page, "p",
                    "Every point is a replay of the source's times and joules, waiting included.");
    sc_page_row(&page, true, "clocks\tstep\tchange\tenergy\tchange");
    add_outcome(&page, "top", baseline, baseline);
    add_outcome(&page, "chosen", chosen, baseline);
    add_outcome(&page, "cheapest", frontier->points[frontier->n_points - 1].outcome, baseline);
    sc_page_end_table(&page);
    sc_chart_lines(&page, series, SC_COUNT(series), (sc_axis_style){sc_label_seconds, false},
                   (sc_axis_style){label_joules, false});
    free(series->x);
    free(series->y);
    return sc_text_take(&page);
}
