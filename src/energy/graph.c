#include "energy/graph.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "schedule/tape.h"

#include <assert.h>
#include <math.h>

static double to_ticks(const sc_energy_graph *graph, double time_s)
{
    return round(time_s / graph->tick_s) * graph->tick_s;
}

double sc_energy_graph_round_down(const sc_energy_graph *graph, double time_s)
{
    return floor(time_s / graph->tick_s) * graph->tick_s;
}

static double tick_of(const sc_energy_table *table, sc_pipeline shape)
{
    double serial_s = 1e-9;
    for (int i = 0; i < table->n_stages * SC_N_ACTIONS; i++) {
        double slowest_s = 0;
        for (int k = 0; k < table->costs[i].count; k++)
            slowest_s = sc_larger(slowest_s, table->costs[i].points[k].time_s);
        serial_s += shape.microbatches * (slowest_s + table->costs[i].lag_s);
    }
    for (int rank = 0; rank < shape.ranks; rank++)
        serial_s += table->tail_s[rank];
    return ldexp(1, ilogb(serial_s) - 48);
}

static int by_time_then_cost(const void *left, const void *right)
{
    const sc_clock_option *a = left, *b = right;
    if (a->time_s != b->time_s)
        return a->time_s < b->time_s ? -1 : 1;
    if (a->cost_j != b->cost_j)
        return a->cost_j < b->cost_j ? -1 : 1;
    return b->mhz - a->mhz;
}

static sc_menu menu_of(const sc_energy_graph *graph, const sc_instruction_costs *costs,
                       double idle_w)
{
    sc_menu menu = {.options = sc_alloc(costs->count, sizeof *menu.options)};
    for (int i = 0; i < costs->count; i++) {
        const sc_operating_point *point = &costs->points[i];
        menu.options[i] = (sc_clock_option){to_ticks(graph, point->time_s),
                                            point->energy_j - idle_w * point->time_s, point->mhz};
        if (point->mhz >= menu.max_clock.mhz)
            menu.max_clock = menu.options[i];
    }
    qsort(menu.options, (size_t)costs->count, sizeof *menu.options, by_time_then_cost);
    for (int i = 0; i < costs->count; i++)
        if (i == 0 || menu.options[i].cost_j < menu.options[menu.count - 1].cost_j)
            menu.options[menu.count++] = menu.options[i];
    return menu;
}

static void link_tasks(sc_energy_graph *graph, sc_pipeline shape, const sc_tape *tape,
                       const sc_energy_table *table)
{
    const int none = graph->n_tasks;
    int *last = sc_alloc(graph->n_ranks, sizeof *last);
    for (int rank = 0; rank < graph->n_ranks; rank++)
        last[rank] = none;
    for (int i = 0; i < graph->n_tasks; i++) {
        const sc_tape_step step = sc_tape_at(tape, i);
        const int slot = step.stage * SC_N_ACTIONS + (int)step.action,
                  rank = sc_pipeline_rank(shape, step.stage);
        graph->tasks[i] =
            (sc_energy_task){.menu = &graph->menus[slot],
                             .before = {last[rank], step.after < 0 ? none : step.after},
                             .after = {none, none},
                             .lag_s = to_ticks(graph, table->costs[slot].lag_s),
                             .rank = rank,
                             .action = step.action};
        for (int side = 0; side < 2; side++)
            graph->tasks[graph->tasks[i].before[side]].after[side] = i;
        last[rank] = i;
    }
    for (int rank = 0; rank < graph->n_ranks; rank++)
        graph->tasks[last[rank]].tail_s = to_ticks(graph, table->tail_s[rank]);
    free(last);
}

static sc_status check_menus(const sc_energy_graph *graph, sc_pipeline shape, sc_error *err)
{
    for (const sc_energy_task *task = graph->tasks; task < graph->tasks + graph->n_tasks; task++)
        if (task->menu->count == 0)
            return sc_fail(err, SC_ERR_INPUT,
                           "the %s schedule needs rows for stage %d with the instruction '%s'; add "
                           "them, or choose another --schedule",
                           sc_schedule_names[shape.kind],
                           (int)(task->menu - graph->menus) / SC_N_ACTIONS,
                           sc_action_names[task->action]);
    return SC_OK;
}

sc_status sc_energy_graph_create(const sc_energy_table *table, sc_pipeline shape,
                                 sc_energy_graph *out, sc_error *err)
{
    assert(table->n_stages == shape.ranks * shape.chunks);
    sc_schedule *schedule = sc_schedule_create(shape);
    sc_tape *tape = sc_tape_create(schedule);
    sc_schedule_free(schedule);
    assert(tape);
    *out = (sc_energy_graph){.n_tasks = sc_tape_length(tape),
                             .n_menus = table->n_stages * SC_N_ACTIONS,
                             .n_ranks = shape.ranks,
                             .tick_s = tick_of(table, shape),
                             .waiting_w = shape.ranks * table->idle_w,
                             .fixed_j = table->update_j};
    out->tasks = sc_alloc(out->n_tasks + 1, sizeof *out->tasks);
    out->menus = sc_alloc(out->n_menus, sizeof *out->menus);
    for (int i = 0; i < out->n_menus; i++)
        out->menus[i] = menu_of(out, &table->costs[i], table->idle_w);
    link_tasks(out, shape, tape, table);
    sc_tape_free(tape);
    return check_menus(out, shape, err);
}

void sc_energy_graph_free(sc_energy_graph *graph)
{
    for (int i = 0; i < graph->n_menus; i++)
        free(graph->menus[i].options);
    free(graph->menus);
    free(graph->tasks);
    *graph = (sc_energy_graph){0};
}

double sc_earliest_ends(const sc_energy_graph *graph, const double *durations_s, double *ends_s)
{
    double step_s = ends_s[graph->n_tasks] = 0;
    for (int i = 0; i < graph->n_tasks; i++) {
        ends_s[i] = sc_ready_s(graph, i, ends_s) + durations_s[i];
        step_s = sc_larger(step_s, ends_s[i] + graph->tasks[i].tail_s);
    }
    return step_s;
}

void sc_latest_ends(const sc_energy_graph *graph, const double *durations_s, double deadline_s,
                    double *ends_s)
{
    ends_s[graph->n_tasks] = INFINITY;
    for (int i = graph->n_tasks - 1; i >= 0; i--) {
        const sc_energy_task *task = &graph->tasks[i];
        const double own_s = ends_s[task->after[0]] - durations_s[task->after[0]],
                     other_s = ends_s[task->after[1]] - durations_s[task->after[1]] - task->lag_s;
        const double needed_s = SC_MIN(own_s, other_s);
        ends_s[i] = SC_MIN(needed_s, deadline_s - task->tail_s);
    }
}
