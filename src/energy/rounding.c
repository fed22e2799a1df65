#include "energy/rounding.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hash.h"

#include <math.h>
#include <string.h>

/* Each array has an entry for every task, and one for none. */
struct sc_rounder {
    const sc_energy_graph *graph;
    sc_pick *picks;
    double *durations_s; /* of the picks */
    double *prices_w, *earliest_s, *latest_s, *relaxed_s;
    uint64_t random;
};

sc_rounder *sc_rounder_create(const sc_energy_graph *graph)
{
    const int room = graph->n_tasks + 1;
    sc_rounder *r = sc_alloc(1, sizeof *r);
    *r = (sc_rounder){.graph = graph,
                      .picks = sc_alloc(room, sizeof(sc_pick)),
                      .durations_s = sc_alloc(room, sizeof(double)),
                      .prices_w = sc_alloc(room, sizeof(double)),
                      .earliest_s = sc_alloc(room, sizeof(double)),
                      .latest_s = sc_alloc(room, sizeof(double)),
                      .relaxed_s = sc_alloc(room, sizeof(double))};
    return r;
}

void sc_rounder_free(sc_rounder *r)
{
    free(r->picks);
    free(r->durations_s);
    free(r->prices_w);
    free(r->earliest_s);
    free(r->latest_s);
    free(r->relaxed_s);
    free(r);
}

static void set_pick(sc_rounder *r, int task, int pick)
{
    r->picks[task] = (sc_pick)pick;
    r->durations_s[task] = r->graph->tasks[task].menu->options[pick].time_s;
}

static void set_picks(sc_rounder *r, const sc_pick *picks)
{
    for (int i = 0; i < r->graph->n_tasks; i++)
        set_pick(r, i, picks[i]);
}

static sc_step_cost replay(sc_rounder *r)
{
    const sc_energy_graph *graph = r->graph;
    const double step_s = sc_earliest_ends(graph, r->durations_s, r->earliest_s);
    double energy_j = graph->fixed_j + graph->waiting_w * step_s;
    for (int i = 0; i < graph->n_tasks; i++)
        energy_j += graph->tasks[i].menu->options[r->picks[i]].cost_j;
    return (sc_step_cost){step_s, energy_j};
}

/* The best buy at that price of time, from `first` on, among the options that fit in `room_s`. */
static int best_buy(const sc_menu *menu, int first, double room_s, double price_w)
{
    const sc_clock_option *options = menu->options;
    int best = first;
    for (int k = first + 1; k < menu->count && options[k].time_s <= room_s; k++)
        if (options[best].cost_j - options[k].cost_j >=
            price_w * (options[k].time_s - options[best].time_s))
            best = k;
    return best;
}

/* In order, each task slows down within latest_s, if that pays `share` of its price. What it leaves
 * unused passes to those after it. */
static void sweep(sc_rounder *r, double share)
{
    const sc_energy_graph *graph = r->graph;
    for (int i = 0; i < graph->n_tasks; i++) {
        const double ready_s = sc_ready_s(graph, i, r->earliest_s);
        set_pick(r, i,
                 best_buy(graph->tasks[i].menu, r->picks[i], r->latest_s[i] - ready_s,
                          share * r->prices_w[i]));
        r->earliest_s[i] = ready_s + r->durations_s[i];
    }
}

/* The good buys first, then any. */
static void spend_slack(sc_rounder *r, double deadline_s)
{
    static const double shares[] = {0.7, 0};
    for (int i = 0; i < SC_COUNT(shares); i++) {
        sc_latest_ends(r->graph, r->durations_s, deadline_s, r->latest_s);
        sweep(r, shares[i]);
    }
}

static void keep_if_better(sc_rounder *r, sc_step_cost *best, sc_pick *picks)
{
    const sc_step_cost outcome = replay(r);
    if (outcome.energy_j > best->energy_j)
        return;
    *best = outcome;
    memcpy(picks, r->picks, (size_t)r->graph->n_tasks * sizeof *picks);
}

/* The fastest of the options that are as good as any at the task's price, or nearly so. */
static double shortest_good_s(const sc_rounder *r, int task, double margin)
{
    const sc_menu *menu = r->graph->tasks[task].menu;
    const int pick = best_buy(menu, 0, r->relaxed_s[task], (1 + margin) * r->prices_w[task]);
    return menu->options[pick].time_s;
}

/* Rounds with error diffusion. A task may end later than in the relaxed step, by `reach` of what
 * those after it can make up for at little cost. */
static void diffuse(sc_rounder *r, double deadline_s, double reach, double margin)
{
    const sc_energy_graph *graph = r->graph;
    for (int i = 0; i < graph->n_tasks; i++)
        r->durations_s[i] = shortest_good_s(r, i, margin);
    sc_latest_ends(graph, r->durations_s, deadline_s, r->earliest_s);
    sc_latest_ends(graph, r->relaxed_s, deadline_s, r->latest_s);
    for (int i = 0; i < graph->n_tasks; i++) {
        const sc_menu *menu = graph->tasks[i].menu;
        const int slower = best_buy(menu, 0, INFINITY, (1 - margin) * r->prices_w[i]);
        const double step_s = sc_larger(menu->options[slower].time_s - r->durations_s[i], 0);
        r->latest_s[i] = SC_MIN(r->earliest_s[i], r->latest_s[i] + reach * step_s);
        r->picks[i] = 0;
    }
    r->earliest_s[graph->n_tasks] = 0;
    sweep(r, 1 - margin);
}

typedef struct {
    int task, pick;
    double cost_w;
} speed_up;

/* On a critical path, the speed-up that costs least for each second of `excess_s` that it wins. */
static speed_up cheapest_speed_up(const sc_rounder *r, double step_s, double excess_s, int spared)
{
    const sc_energy_graph *graph = r->graph;
    speed_up best = {.task = -1, .cost_w = INFINITY};
    int i = graph->n_tasks - 1;
    while (r->earliest_s[i] + graph->tasks[i].tail_s < step_s)
        i--;
    while (i < graph->n_tasks) {
        const sc_energy_task *task = &graph->tasks[i];
        const sc_clock_option *options = task->menu->options, *now = &options[r->picks[i]];
        double won_s = 0;
        for (int k = r->picks[i] - 1; i != spared && k >= 0 && won_s < excess_s; k--) {
            won_s = SC_MIN(now->time_s - options[k].time_s, excess_s);
            if (options[k].cost_j - now->cost_j < best.cost_w * won_s)
                best = (speed_up){i, k, (options[k].cost_j - now->cost_j) / won_s};
        }
        i = task->before[r->earliest_s[task->before[0]] < r->earliest_s[i] - now->time_s];
    }
    return best;
}

/* Speeds up tasks other than `spared` until the step meets the deadline. False if it gives up. */
static bool hurry(sc_rounder *r, double deadline_s, int spared, int most_speed_ups)
{
    for (int count = 0;; count++) {
        const double step_s = sc_earliest_ends(r->graph, r->durations_s, r->earliest_s);
        if (step_s <= deadline_s)
            return true;
        const speed_up best = cheapest_speed_up(r, step_s, step_s - deadline_s, spared);
        if (best.task < 0 || count == most_speed_ups)
            return false;
        set_pick(r, best.task, best.pick);
    }
}

void sc_rounder_round(sc_rounder *r, const sc_relaxation *relaxation, const sc_pick *slower,
                      sc_pick *picks)
{
    enum { MOST_SPEED_UPS = 256 };
    static const struct {
        double reach, margin;
    } ways[] = {{0, 0.05}, {0.5, 0.05}, {0.25, 0.2}, {0.5, 0.2}};
    const double deadline_s = sc_relaxation_step_s(relaxation);
    for (int i = 0; i < r->graph->n_tasks; i++) {
        r->relaxed_s[i] = sc_relaxation_duration_s(relaxation, i);
        r->prices_w[i] = sc_relaxation_price_w(relaxation, i);
    }
    sc_step_cost best = {.energy_j = INFINITY};
    for (int i = 0; i < SC_COUNT(ways); i++) {
        diffuse(r, deadline_s, ways[i].reach, ways[i].margin);
        spend_slack(r, deadline_s);
        keep_if_better(r, &best, picks);
    }
    if (slower) {
        set_picks(r, slower);
        if (hurry(r, deadline_s, -1, MOST_SPEED_UPS)) {
            spend_slack(r, deadline_s);
            keep_if_better(r, &best, picks);
        }
    }
}

/* Changes one task at random, wins back the time elsewhere, and spends what is left. Half of the
 * time, the step may take whatever the change makes it, up to the deadline. */
static bool perturb(sc_rounder *r, double before_s, double deadline_s)
{
    enum { MOST_REPAIRS = 8 };
    const sc_energy_graph *graph = r->graph;
    const int task = (int)sc_random_below(&r->random, graph->n_tasks);
    const int count = graph->tasks[task].menu->count;
    const int pick = r->picks[task] + (int)sc_random_below(&r->random, 7) - 3;
    set_pick(r, task, SC_MAX(0, SC_MIN(pick, count - 1)));
    double limit_s = before_s;
    if (sc_random_below(&r->random, 2))
        limit_s = fmin(sc_earliest_ends(graph, r->durations_s, r->earliest_s), deadline_s);
    if (!hurry(r, limit_s, task, MOST_REPAIRS))
        return false;

    /* The others have the first call on the slack, or the change would just be undone. */
    const double price_w = r->prices_w[task];
    r->prices_w[task] = INFINITY;
    spend_slack(r, limit_s);
    r->prices_w[task] = price_w;
    return true;
}

sc_step_cost sc_rounder_polish(sc_rounder *r, double deadline_s, double effort, sc_pick *picks)
{
    const int n = r->graph->n_tasks;
    const int tries = (int)(effort * fmin(fmax(16 * n, 3000), 2e7 / n));
    sc_step_cost best = {.energy_j = INFINITY};
    for (int try = 0; try <= tries; try++) {
        set_picks(r, picks);
        if (try == 0 || perturb(r, best.time_s, deadline_s))
            keep_if_better(r, &best, picks);
    }
    return best;
}
