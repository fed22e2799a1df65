/* The report on a profile's devices and links. */
#include "io/report/report.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cost/curves.h"
#include "profile/speeds.h"

#include <math.h>
#include <stdio.h>

enum { MAX_FINDINGS = 200, MAX_CELLS = 64 };

bool sc_report_curves(sc_text *page, const sc_profile *profile, sc_id class_id)
{
    sc_curves curves = sc_curves_of(profile, class_id);
    sc_series series[SC_PAGE_COLOURS];
    int count = 0;
    for (sc_collective operation = 0; operation < SC_HOST_TO_DEVICE; operation++)
        for (int nodes = 1; nodes <= 2 && count < SC_PAGE_COLOURS; nodes++) {
            const sc_curve *curve = NULL; /* of the largest group on that tier */
            for (const sc_curve *c = curves.curves; c && c < curves.curves + curves.count; c++)
                if (c->operation == operation && SC_MIN(c->group.nodes, 2) == nodes &&
                    (!curve || c->group.ranks > curve->group.ranks))
                    curve = c;
            if (!curve)
                continue;
            sc_series *s = &series[count++];
            *s = (sc_series){.x = sc_alloc(curve->n_points, sizeof(double)),
                             .y = sc_alloc(curve->n_points, sizeof(double))};
            snprintf(s->name, sizeof s->name, "%s, %d ranks on %d %s",
                     sc_collective_names[operation], curve->group.ranks, curve->group.nodes,
                     nodes == 1 ? "node" : "nodes");
            for (const sc_point *p = curve->points; p < curve->points + curve->n_points; p++)
                if (p->bytes > 0 && p->time_s > 0) {
                    s->x[s->count] = p->bytes;
                    s->y[s->count++] = p->bytes / p->time_s *
                                       sc_collective_bus_factor(operation, curve->group.ranks);
                }
        }
    if (count > 0) {
        sc_page_element(page, "h2", "Bandwidth by message size");
        sc_page_element(page, "p", "Bus bandwidth, as nccl-tests counts it, from the profile.");
        sc_chart_lines(page, series, count, (sc_axis_style){sc_chart_bytes, true},
                       (sc_axis_style){sc_label_rate, false});
    }
    for (int i = 0; i < count; i++) {
        free(series[i].x);
        free(series[i].y);
    }
    sc_curves_free(&curves);
    return count > 0;
}

static void add_findings(sc_text *page, const sc_health *health)
{
    sc_page_element(page, "h2", "Findings");
    sc_page_element(page, "p", "%d of %d devices and %d of %d links are slower than their peers.",
                    health->n_devices, health->devices_judged, health->n_links,
                    health->links_judged);
    if (health->n_devices + health->n_links == 0)
        return;
    sc_page_row(page, true, "what\twhere\ttimes as slow\tmeasured");
    for (int i = 0; i < SC_MIN(health->n_devices, MAX_FINDINGS); i++) {
        const sc_slow_device *d = &health->devices[i];
        sc_page_row(page, false, "device\trank %d on %s\t%.2f\t%s", d->rank, d->host, d->slowdown,
                    d->confirmed ? "twice" : "once");
    }
    for (int i = 0; i < SC_MIN(health->n_links, MAX_FINDINGS); i++) {
        const sc_slow_link *l = &health->links[i];
        sc_page_row(page, false, "link\trank %d on %s to rank %d on %s\t%.2f\t%s", l->from,
                    l->from_host, l->to, l->to_host, l->slowdown, l->confirmed ? "twice" : "once");
    }
    sc_page_end_table(page);
}

static void add_devices(sc_text *page, const sc_profile *profile, const sc_roster *roster)
{
    static const char *const parts[] = {"the common probe's forward pass", NULL};
    sc_probe_time *probes = sc_probe_times(profile, roster);
    double *times_s = sc_alloc(roster->n_ranks, sizeof *times_s), most_s = 0;
    for (int rank = 0; rank < roster->n_ranks; rank++)
        most_s = fmax(most_s, times_s[rank] = probes[rank].attempts[0].median_s);
    if (most_s > 0) {
        sc_page_element(page, "h2", "Devices");
        sc_chart_columns(page, &(sc_columns){.item = "rank",
                                             .parts = parts,
                                             .values = times_s,
                                             .n_items = roster->n_ranks,
                                             .n_parts = 1,
                                             .unit = sc_label_seconds});
    }
    free(times_s);
    free(probes);
}

/* A cell has the slowest link between two runs of ranks. */
static void add_heat_map(sc_text *page, const sc_roster *roster, const sc_link_speed *links,
                         int n_links, bool between_nodes)
{
    const int per_node = roster->ranks_per_node;
    const int each =
        (int)sc_round_up(sc_ceil_div(roster->n_ranks, MAX_CELLS), between_nodes ? per_node : 1);
    const int size = (int)sc_ceil_div(roster->n_ranks, each);
    double *rates = sc_alloc(size * size, sizeof *rates);
    bool any = false;
    for (const sc_link_speed *l = links; l < links + n_links; l++) {
        double *cell = &rates[l->from / each * size + l->to / each];
        const double rate = fmax(l->bytes_per_s[0], l->bytes_per_s[1]);
        if (l->between_nodes == between_nodes && rate > 0) {
            *cell = *cell > 0 ? fmin(*cell, rate) : rate;
            any = true;
        }
    }
    char *names[MAX_CELLS];
    for (int i = 0; i < size; i++)
        names[i] = sc_format("%.20s, %d%s", roster->devices[i * each]->host, i * each,
                             each > 1 ? "+" : "");
    if (any) {
        sc_page_element(page, "h2", "Links %s", between_nodes ? "between nodes" : "inside nodes");
        sc_page_element(page, "p",
                        "Rows send to columns, in the same order, by host and rank. A cell has its "
                        "slowest link.");
        sc_chart_heat_map(page, rates, (const char *const *)names, size, sc_label_rate);
    }
    for (int i = 0; i < size; i++)
        free(names[i]);
    free(rates);
}

char *sc_report_health(const char *title, const sc_profile *profile, const sc_roster *roster,
                       const sc_health *health)
{
    const sc_class_row *device = sc_profile_class(profile, roster->devices[0]->class_id);
    const sc_job_row *job = sc_profile_job(profile, roster->run);
    char *subtitle = sc_format(
        "Run %s of %s: %d x %s on %d nodes.%s", sc_label_id(roster->run).text,
        job ? sc_profile_model(profile, job->model)->name : "the links alone", roster->n_ranks,
        device->name, roster->n_nodes,
        device->synthetic ? " A test double made these figures: none is a measurement." : "");
    sc_text page = sc_page_start(title, subtitle);
    int n_links;
    sc_link_speed *links = sc_link_speeds(profile, roster, &n_links);
    add_findings(&page, health);
    add_devices(&page, profile, roster);
    for (int tier = 1; n_links > 0 && tier >= 0; tier--)
        add_heat_map(&page, roster, links, n_links, tier);
    sc_report_curves(&page, profile, device->id);
    free(links);
    free(subtitle);
    return sc_text_take(&page);
}
