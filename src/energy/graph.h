/* One pipeline's step as a graph of instructions, each with a menu of clocks. For src/energy.
 *
 * A device draws idle_w unless it runs an instruction, so a step of T seconds takes
 *     sum of (energy - idle_w x time) over the instructions + ranks x idle_w x T.
 * The term in brackets is an option's cost.
 *
 * Every time is a multiple of one tick, about 2^-48 of the longest conceivable step. Sums of times
 * are then exact in any order, and a deadline is met or missed with no tolerance. */
#ifndef SC_ENERGY_GRAPH_H
#define SC_ENERGY_GRAPH_H
#include "base/error.h"
#include "energy/table.h"

typedef struct {
    double time_s, cost_j;
    int mhz;
} sc_clock_option;

/* The clocks that no other beats in both time and cost, from the fastest to the cheapest. */
typedef struct {
    sc_clock_option *options;
    int count;
    sc_clock_option max_clock; /* which noise may have kept off the menu */
} sc_menu;

/* Neighbours are [0] on the same rank and [1] in another stage; n_tasks stands for none. */
typedef struct {
    const sc_menu *menu;
    int before[2], after[2];
    double lag_s;  /* from its end until after[1] may start */
    double tail_s; /* of a rank's last: from its end to the step's */
    int rank;
    sc_action action;
} sc_energy_task;

typedef struct {
    sc_energy_task *tasks; /* each after those that it waits for; then a blank one */
    sc_menu *menus;
    int n_tasks, n_menus, n_ranks;
    double tick_s;
    double waiting_w, fixed_j; /* all ranks' idle power; what no clock changes */
} sc_energy_graph;

typedef uint16_t sc_pick; /* an index into a task's menu */

typedef struct {
    double time_s, energy_j;
} sc_step_cost;

/* The caller frees *out, also on failure. SC_ERR_INPUT: the table lacks an instruction. */
sc_status sc_energy_graph_create(const sc_energy_table *table, sc_pipeline shape,
                                 sc_energy_graph *out, sc_error *err);
void sc_energy_graph_free(sc_energy_graph *graph);

double sc_energy_graph_round_down(const sc_energy_graph *graph,
                                  double time_s); /* to a whole tick */

/* These take each task's duration, and fill n_tasks + 1 ends. The first gives the step's time. */
double sc_earliest_ends(const sc_energy_graph *graph, const double *durations_s, double *ends_s);
void sc_latest_ends(const sc_energy_graph *graph, const double *durations_s, double deadline_s,
                    double *ends_s);

static inline double sc_ready_s(const sc_energy_graph *graph, int task, const double *ends_s)
{
    const int *before = graph->tasks[task].before;
    const double free_s = ends_s[before[0]],
                 arrived_s = ends_s[before[1]] + graph->tasks[before[1]].lag_s;
    return free_s > arrived_s ? free_s : arrived_s;
}

#endif
