#include "energy/frontier.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "energy/rounding.h"

#include <math.h>

#define PASSING_EFFORT 0.003 /* of a full search, for each point on the way */

static sc_step_cost replay_extreme(const sc_energy_graph *graph, bool fastest)
{
    double *durations_s = sc_alloc(graph->n_tasks + 1, sizeof(double)),
           *ends_s = sc_alloc(graph->n_tasks + 1, sizeof(double)), cost_j = graph->fixed_j;
    for (int i = 0; i < graph->n_tasks; i++) {
        const sc_clock_option *option =
            fastest ? graph->tasks[i].menu->options : &graph->tasks[i].menu->max_clock;
        durations_s[i] = option->time_s;
        cost_j += option->cost_j;
    }
    const double step_s = sc_earliest_ends(graph, durations_s, ends_s);
    free(ends_s);
    free(durations_s);
    return (sc_step_cost){step_s, cost_j + graph->waiting_w * step_s};
}

/* The baseline, with each clock that is off the menu replaced by one that beats it. */
static void pick_like_baseline(const sc_energy_graph *graph, sc_pick *picks)
{
    for (int i = 0; i < graph->n_tasks; i++) {
        const sc_menu *menu = graph->tasks[i].menu;
        picks[i] = 0;
        while (picks[i] + 1 < menu->count &&
               menu->options[picks[i] + 1].time_s <= menu->max_clock.time_s)
            picks[i]++;
    }
}

static sc_frontier_point *add_point(sc_frontier *frontier)
{
    SC_APPEND(frontier->points, frontier->n_points,
              (sc_frontier_point){.picks = sc_alloc(frontier->graph.n_tasks, sizeof(sc_pick))});
    return &frontier->points[frontier->n_points - 1];
}

static void add_rounding(sc_frontier *frontier, sc_relaxation *relaxation, sc_rounder *rounder,
                         double deadline_s)
{
    sc_relaxation_shorten(relaxation, sc_energy_graph_round_down(&frontier->graph, deadline_s));
    const sc_pick *slower =
        frontier->n_points ? frontier->points[frontier->n_points - 1].picks : NULL;
    sc_frontier_point *point = add_point(frontier);
    sc_rounder_round(rounder, relaxation, slower, point->picks);
    point->outcome =
        sc_rounder_polish(rounder, sc_relaxation_step_s(relaxation), PASSING_EFFORT, point->picks);
}

static int cheapest_within(const sc_frontier *frontier, double deadline_s)
{
    int best = -1;
    for (int i = 0; i < frontier->n_points; i++) {
        const sc_step_cost outcome = frontier->points[i].outcome;
        if (outcome.time_s <= deadline_s &&
            (best < 0 || outcome.energy_j < frontier->points[best].outcome.energy_j))
            best = i;
    }
    return best;
}

/* The point that will be used gets more effort than those that are only shown. */
static void add_choice(sc_frontier *frontier, sc_relaxation *relaxation, sc_rounder *rounder,
                       double deadline_s)
{
    add_rounding(frontier, relaxation, rounder, deadline_s);
    frontier->bound_j = sc_relaxation_bound_j(relaxation, deadline_s);
    sc_frontier_point *point = &frontier->points[cheapest_within(frontier, deadline_s)];
    point->outcome = sc_rounder_polish(rounder, deadline_s, 1, point->picks);
    if (point->outcome.energy_j > frontier->baseline.energy_j) { /* as with a handful of clocks */
        point = add_point(frontier);
        pick_like_baseline(&frontier->graph, point->picks);
        point->outcome = sc_rounder_polish(rounder, deadline_s, 1, point->picks);
    }
}

/* From the step of least energy to the fastest, where the curve is steep and points lie closer. */
static void trace(sc_frontier *frontier, double deadline_s)
{
    const sc_energy_graph *graph = &frontier->graph;
    sc_relaxation *relaxation = sc_relaxation_create(graph);
    sc_rounder *rounder = sc_rounder_create(graph);
    const int count = SC_MIN(200, (1 << 21) / graph->n_tasks);
    const double fastest_s = replay_extreme(graph, true).time_s,
                 range_s = sc_relaxation_step_s(relaxation) - fastest_s;
    bool chosen = false;
    for (int i = count; i >= 0; i--) {
        const double next_s = fastest_s + range_s * pow((double)i / count, 1.5);
        if (!chosen && next_s <= deadline_s) {
            add_choice(frontier, relaxation, rounder, deadline_s);
            chosen = true;
        }
        add_rounding(frontier, relaxation, rounder, next_s);
    }
    sc_rounder_free(rounder);
    sc_relaxation_free(relaxation);
}

static int by_time_then_energy(const void *left, const void *right)
{
    const sc_step_cost *a = &((const sc_frontier_point *)left)->outcome,
                       *b = &((const sc_frontier_point *)right)->outcome;
    if (a->time_s != b->time_s)
        return a->time_s < b->time_s ? -1 : 1;
    return (a->energy_j > b->energy_j) - (a->energy_j < b->energy_j);
}

static void drop_beaten(sc_frontier *frontier)
{
    sc_frontier_point *points = frontier->points;
    qsort(points, (size_t)frontier->n_points, sizeof *points, by_time_then_energy);
    int kept = 1;
    for (int i = 1; i < frontier->n_points; i++)
        if (points[i].outcome.energy_j < points[kept - 1].outcome.energy_j * (1 - 1e-12))
            points[kept++] = points[i];
        else
            free(points[i].picks);
    frontier->n_points = kept;
}

sc_status sc_frontier_find(const sc_energy_table *table, sc_pipeline shape, double slowdown,
                           sc_frontier *out, sc_error *err)
{
    *out = (sc_frontier){0};
    const sc_schedule_traits traits = sc_schedule_traits_of(shape.kind);
    if (traits.no_flush)
        return sc_fail(
            err, SC_ERR_INPUT,
            "clocks are chosen for a step that is flushed, and %s's never is; use --schedule 1f1b",
            sc_schedule_names[shape.kind]);
    const int each = 2 + traits.defers_weights + traits.reruns_stages;
    if ((int64_t)each * table->n_stages * shape.microbatches > SC_MAX_ENERGY_INSTRUCTIONS)
        return sc_fail(err, SC_ERR_INPUT,
                       "%d stages with %d microbatches come to more than %d instructions; use "
                       "fewer microbatches",
                       table->n_stages, shape.microbatches, SC_MAX_ENERGY_INSTRUCTIONS);
    SC_TRY(sc_energy_graph_create(table, shape, &out->graph, err));
    out->baseline = replay_extreme(&out->graph, false);
    const double deadline_s =
        sc_energy_graph_round_down(&out->graph, out->baseline.time_s * (1 + slowdown));
    trace(out, deadline_s);
    drop_beaten(out);
    out->chosen = cheapest_within(out, deadline_s);

    out->baseline.energy_j *= table->pipelines;
    out->bound_j *= table->pipelines;
    for (int i = 0; i < out->n_points; i++)
        out->points[i].outcome.energy_j *= table->pipelines;
    return SC_OK;
}

void sc_frontier_free(sc_frontier *frontier)
{
    for (int i = 0; i < frontier->n_points; i++)
        free(frontier->points[i].picks);
    free(frontier->points);
    sc_energy_graph_free(&frontier->graph);
    *frontier = (sc_frontier){0};
}

sc_clock_lists sc_frontier_clocks(const sc_frontier *frontier, int point)
{
    const sc_energy_graph *graph = &frontier->graph;
    const sc_clock_lists clocks = {sc_alloc(graph->n_ranks, sizeof *clocks.lists), graph->n_ranks};
    for (int i = 0; i < graph->n_tasks; i++) {
        const sc_energy_task *task = &graph->tasks[i];
        sc_clock_list *list = &clocks.lists[task->rank];
        const sc_clock_option *option = &task->menu->options[frontier->points[point].picks[i]];
        SC_APPEND(list->items, list->count, (sc_clocked){task->action, option->mhz});
    }
    return clocks;
}
