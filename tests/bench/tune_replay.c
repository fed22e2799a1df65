/* Replays published runs as the trials of `stagecut tune`. Each group of a table of runs is one
 * job; its rows are the only candidates, and a trial's result is that row's measurement. The tuner
 * starts uncalibrated for every job. Nothing is trained here.
 *
 * usage: bench_tune_replay RUNS.csv... */
#include "base/alloc.h"
#include "io/csv.h"
#include "io/runs_file.h"
#include "io/text_file.h"
#include "tune/tuner.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define CLOSE 0.01
enum { BUDGET = 5, FEWEST_TIMES = 3 };

/* Sums over jobs. A regret is how much slower the best layout so far ran than the job's best. */
typedef struct {
    int jobs, layouts, trials, trials_to_close, never_close;
    double regret_in_budget, regret_at_end;
} score;

/* FlagScale's grid: dp, tp and the microbatch from small to large, recomputation on before off. */
static int by_grid(const void *left, const void *right)
{
    const sc_layout *a = &((const sc_candidate *)left)->held,
                    *b = &((const sc_candidate *)right)->held;
    const int gaps[] = {a->mesh.dp - b->mesh.dp, a->mesh.tp - b->mesh.tp,
                        a->microbatch - b->microbatch,
                        (int)b->recompute.kind - (int)a->recompute.kind};
    for (int i = 0; i < SC_COUNT(gaps); i++)
        if (gaps[i])
            return gaps[i];
    return 0;
}

static void replay(sc_candidate *candidates, int count, bool grid, score *total)
{
    double fastest = INFINITY, slowest = 0;
    int timed = 0;
    for (int i = 0; i < count; i++)
        if (candidates[i].run.step_s > 0) {
            fastest = fmin(fastest, candidates[i].run.step_s);
            slowest = fmax(slowest, candidates[i].run.step_s);
            timed++;
        }
    if (timed < FEWEST_TIMES)
        return;

    sc_tuner tuner = {candidates, count, .rules.grid = grid};
    double found = slowest, in_budget = slowest; /* Finding nothing scores as the slowest. */
    int trials = 0, to_close = 0;
    for (sc_tuner_start(&tuner); sc_tuner_has_hope(&tuner); sc_tuner_learn(&tuner)) {
        const sc_ints order = sc_tuner_order(&tuner);
        const sc_run *run = &candidates[order.values[0]].run;
        const sc_trial_status status = run->step_s > 0                            ? SC_TRIAL_OK
                                       : run->outcome == SC_OUTCOME_OUT_OF_MEMORY ? SC_TRIAL_OOM
                                                                                  : SC_TRIAL_FAILED;
        sc_tuner_record(&tuner, order.values[0], (sc_trial_outcome){status, run->step_s, 0});
        free(order.values);
        found = status == SC_TRIAL_OK ? fmin(found, run->step_s) : found;
        if (++trials <= BUDGET)
            in_budget = found;
        if (!to_close && status == SC_TRIAL_OK && found <= fastest * (1 + CLOSE))
            to_close = trials;
    }
    total->jobs++;
    total->layouts += count;
    total->trials += trials;
    total->trials_to_close += to_close ? to_close : trials;
    total->never_close += !to_close;
    total->regret_in_budget += in_budget / fastest - 1;
    total->regret_at_end += found / fastest - 1;
}

static void replay_group(const sc_csv *csv, const sc_runs_table *table, int first, bool grid,
                         score *total)
{
    const char *group = sc_csv_cell(csv, first, "group");
    sc_candidate *candidates = sc_alloc(table->n_rows, sizeof *candidates);
    int count = 0;
    for (int i = 0; i < table->n_rows; i++) {
        const sc_table_run *row = &table->rows[i];
        if (strcmp(sc_csv_cell(csv, i, "group"), group) != 0)
            continue;
        if (i < first) /* The group had its turn. */
            break;
        if (row->error)
            continue;
        sc_costs_set_factors(row->run.pricer->problem.costs, &row->run.pricer->planner->usual);
        candidates[count++] = (sc_candidate){.run = row->run, .held = row->run.layout};
    }
    qsort(candidates, (size_t)count, sizeof *candidates, by_grid);
    replay(candidates, count, grid, total);
    free(candidates);
}

static void print_scores(const sc_csv *csv, const sc_runs_table *table)
{
    for (int grid = 0; grid < 2; grid++) {
        score s = {0};
        for (int first = 0; first < table->n_rows; first++)
            replay_group(csv, table, first, grid, &s);
        const double jobs = s.jobs;
        printf("| %s | %d | %.1f | %s | %.2f%% | %.1f | %.1f | %.2f%% | %d |\n",
               sc_csv_cell(csv, 0, "set"), s.jobs, s.layouts / jobs, grid ? "grid" : "predicted",
               100 * s.regret_in_budget / jobs, s.trials_to_close / jobs, s.trials / jobs,
               100 * s.regret_at_end / jobs, s.never_close);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: bench_tune_replay RUNS.csv...\n", stderr);
        return SC_ERR_INPUT;
    }
    puts("| Set | Jobs | Layouts | Order | Behind after 5 trials | Trials to come within 1% | "
         "Trials in all | Behind at the end | Jobs over 1% behind |\n"
         "|---|--:|--:|---|--:|--:|--:|--:|--:|");
    for (int i = 1; i < argc; i++) {
        sc_runs_table table;
        sc_error err;
        char *text;
        if (sc_runs_read(argv[i], &(sc_runs_options){0}, &table, &err) != SC_OK ||
            sc_text_file_read(argv[i], &text, &err) != SC_OK) {
            fprintf(stderr, "%s\n", err.message);
            sc_runs_free(&table);
            return SC_ERR_INPUT;
        }
        sc_csv *csv = sc_csv_parse(text, "hidden");
        print_scores(csv, &table);
        sc_csv_free(csv);
        free(text);
        sc_runs_free(&table);
    }
    return SC_OK;
}
