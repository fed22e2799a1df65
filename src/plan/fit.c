/* Gauss-Newton on the logarithms of predictions, with a bounded loss (Geman and McClure's) so that
 * an outlier does no harm, and a normal prior on each factor so that a handful of runs is enough.
 */
#include "plan/fit.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/plausible.h"

#include <math.h>
#include <string.h>

#define NOISE 0.04      /* what the model misses in a typical run */
#define FEW_RUNS 4.0    /* fewer count as this many, so that a lone run is reproduced */
#define MANY_RUNS 150.0 /* its misses repeat, so more runs than this count as no more */
#define FIT_MARGIN 0.02 /* by which a run that ran should be seen to fit */
#define OOM_MARGIN 0.08 /* wider, since a plan that runs out costs more than one passed over */
#define LIMIT_SCALE 0.3 /* a limit that is missed by this much counts half */
#define NUDGE 0.02      /* of a factor's spread, for its derivative */

enum { MAX_ROUNDS = 12, MAX_FOLDS = 5, N = SC_N_FACTORS };

typedef enum { EQUALS, AT_MOST, AT_LEAST } relation;

/* One thing that a run says of its prediction. */
typedef struct {
    const sc_run *run;
    relation relation;
    double target; /* a logarithm */
    int fold;
} evidence;

typedef struct {
    bool of_memory;
    sc_factors start;
    evidence *items;
    int count;
    double *slopes;                /* count x N: of each miss, by each coordinate */
    double *misses, *trial_misses; /* count each */
} problem;

/* A factor's distance from its start, in spreads. */
typedef struct {
    double of[N];
} position;

static double coordinate(const problem *p, int i, double value)
{
    const sc_factor_traits *traits = &sc_factor_table[i];
    return (traits->linear ? value - p->start.of[i] : log(value / p->start.of[i])) / traits->spread;
}

static bool is_free(const problem *p, int i)
{
    return (i >= SC_FIRST_MEMORY_FACTOR) == p->of_memory &&
           (sc_factor_table[i].linear || p->start.of[i] > 0);
}

/* A file may hold more than a fit may give. */
static double ceiling_of(sc_factor factor)
{
    const double most = sc_factor_table[factor].max;
    switch (factor) {
    case SC_FACTOR_NETWORK: /* Nothing beats the line rate. */
        return 1;
    case SC_FACTOR_DISPATCH:
        return fmin(most, sc_quantity_most(SC_LAUNCH_TIME));
    case SC_FACTOR_STEP:
        return fmin(most, sc_quantity_most(SC_STEP_OVERHEAD));
    case SC_FACTOR_LATENCY:
        return fmin(most, sc_quantity_most(SC_LINK_LATENCY));
    default:
        return most;
    }
}

static double clamped(const problem *p, int i, double x)
{
    return fmin(fmax(x, coordinate(p, i, sc_factor_table[i].min)),
                coordinate(p, i, ceiling_of((sc_factor)i)));
}

static sc_factors factors_at(const problem *p, const position *x)
{
    sc_factors factors = p->start;
    for (int i = 0; i < N; i++) {
        const sc_factor_traits *traits = &sc_factor_table[i];
        const double shift = x->of[i] * traits->spread;
        const double value = traits->linear ? factors.of[i] + shift : factors.of[i] * exp(shift);
        factors.of[i] = fmin(fmax(value, traits->min), ceiling_of((sc_factor)i));
    }
    return factors;
}

/* The logarithm of predicted over stated, for every item. */
static void find_misses(const problem *p, const position *x, double *misses)
{
    const sc_factors factors = factors_at(p, x);
    for (int i = 0; i < p->count; i++) {
        const evidence *e = &p->items[i];
        sc_costs_set_factors(e->run->site->setting.costs, &factors);
        const sc_run_memory memory = p->of_memory ? sc_run_memory_of(e->run) : (sc_run_memory){0};
        const double predicted = !p->of_memory           ? sc_run_step_s(e->run)
                                 : e->relation == EQUALS ? memory.gauged_bytes
                                                         : memory.needed_bytes;
        misses[i] = log(fmax(predicted, 1e-12)) - e->target;
    }
}

static void find_slopes(problem *p, const position *x)
{
    for (int f = 0; f < N; f++) {
        if (!is_free(p, f))
            continue;
        position moved = *x;
        const double step = clamped(p, f, x->of[f] + NUDGE) < x->of[f] + NUDGE ? -NUDGE : NUDGE;
        moved.of[f] += step;
        find_misses(p, &moved, p->trial_misses);
        for (int i = 0; i < p->count; i++)
            p->slopes[i * N + f] = (p->trial_misses[i] - p->misses[i]) / step;
    }
}

static bool counts(const evidence *e, double miss)
{
    return e->relation == EQUALS || (e->relation == AT_MOST) == (miss > 0);
}

/* A miss of `scale` counts half. */
typedef struct {
    double scale, weight;
} loss;

static int count_measurements(const problem *p)
{
    int n = 0;
    for (int i = 0; i < p->count; i++)
        n += p->items[i].relation == EQUALS;
    return n;
}

/* The median size of the measurements' misses; 0 if there are none. */
static double median_miss(const problem *p)
{
    double *sizes = sc_alloc(p->count, sizeof *sizes);
    int n = 0;
    for (int i = 0; i < p->count; i++)
        if (p->items[i].relation == EQUALS)
            sizes[n++] = fabs(p->misses[i]);
    const double median = n ? sc_median(sizes, n) : 0;
    free(sizes);
    return median;
}

static loss loss_of(const problem *p)
{
    const int n = count_measurements(p);
    /* While all runs are missed by much, none of them is an outlier. */
    return (loss){4 * fmax(NOISE, median_miss(p)),
                  (n ? fmin(fmax(n, FEW_RUNS), MANY_RUNS) / n : 1) / (NOISE * NOISE)};
}

/* How far a limit is missed says little about whether the run is an outlier. */
static double discount(const evidence *e, loss l, double miss)
{
    return 1 / (1 + pow(miss / (e->relation == EQUALS ? l.scale : LIMIT_SCALE), 2));
}

static double badness(const problem *p, loss l, const position *x, const double *misses)
{
    double sum = 0;
    for (int i = 0; i < p->count; i++)
        if (counts(&p->items[i], misses[i]))
            sum += l.weight * misses[i] * misses[i] * discount(&p->items[i], l, misses[i]);
    for (int f = 0; f < N; f++)
        sum += x->of[f] * x->of[f];
    return sum;
}

/* Gaussian elimination. The prior makes the matrix positive definite, so it needs no pivoting. */
static position solve(double matrix[N][N], position right)
{
    for (int i = 0; i < N; i++)
        for (int row = 0; row < N; row++) {
            const double ratio = row == i ? 0 : matrix[row][i] / matrix[i][i];
            for (int col = 0; col < N; col++)
                matrix[row][col] -= ratio * matrix[i][col];
            right.of[row] -= ratio * right.of[i];
        }
    for (int i = 0; i < N; i++)
        right.of[i] /= matrix[i][i];
    return right;
}

static position newton_step(const problem *p, loss l, const position *x)
{
    double matrix[N][N] = {0};
    position downhill;
    for (int f = 0; f < N; f++) {
        matrix[f][f] = 1;
        downhill.of[f] = -x->of[f];
    }
    for (int i = 0; i < p->count; i++) {
        if (!counts(&p->items[i], p->misses[i]))
            continue;
        const double *slopes = &p->slopes[i * N];
        const double weight = l.weight * pow(discount(&p->items[i], l, p->misses[i]), 2);
        for (int f = 0; f < N; f++) {
            downhill.of[f] -= weight * slopes[f] * p->misses[i];
            for (int g = 0; g < N; g++)
                matrix[f][g] += weight * slopes[f] * slopes[g];
        }
    }
    for (int f = 0; f < N; f++) /* One that presses on its limit stays there. */
        if (is_free(p, f) && clamped(p, f, x->of[f] + copysign(1e-6, downhill.of[f])) == x->of[f])
            matrix[f][f] = 1e30;
    return solve(matrix, downhill);
}

/* Moves x, and p->misses with it. False once there is little left to gain. */
static bool descend(problem *p, position *x)
{
    const loss l = loss_of(p);
    const position step = newton_step(p, l, x);
    const double before = badness(p, l, x, p->misses);
    for (int halvings = 0; halvings < 4; halvings++) {
        position trial = *x;
        for (int f = 0; f < N; f++)
            if (is_free(p, f))
                trial.of[f] = clamped(p, f, x->of[f] + ldexp(step.of[f], -halvings));
        find_misses(p, &trial, p->trial_misses);
        const double after = badness(p, l, &trial, p->trial_misses);
        if (after < before) {
            *x = trial;
            memcpy(p->misses, p->trial_misses, (size_t)p->count * sizeof *p->misses);
            return after < before * 0.995;
        }
    }
    return false;
}

static double sum_of_errors(const problem *p)
{
    double sum = 0;
    for (int i = 0; i < p->count; i++)
        if (p->items[i].relation == EQUALS)
            sum += fabs(expm1(p->misses[i]));
    return sum;
}

/* From the start. Leaves p->misses at what it gives. */
static position minimise(problem *p)
{
    position x = {0};
    find_misses(p, &x, p->misses);
    bool gaining = true;
    for (int round = 0; round < MAX_ROUNDS && gaining; round++) {
        find_slopes(p, &x);
        gaining = descend(p, &x);
    }
    return x;
}

/* Gives their number. Whole models are left out where there are several, since users ask about
 * other models. A run's limit follows its measurement, and goes with it. */
static int assign_folds(problem *p)
{
    sc_ints models = {0};
    for (evidence *e = p->items; e < p->items + p->count; e++)
        if (e->relation == EQUALS && !sc_ints_has(&models, e->run->site->model))
            SC_APPEND(models.values, models.count, e->run->site->model);
    const bool by_model = models.count > 2;
    const int n_folds = SC_MIN(by_model ? models.count : count_measurements(p), MAX_FOLDS);
    for (int i = 0, turn = 0; i < p->count; i++) {
        evidence *e = &p->items[i];
        e->fold = e->relation == EQUALS          ? turn++ % n_folds
                  : i > 0 && e[-1].run == e->run ? e[-1].fold
                                                 : MAX_FOLDS;
        for (int m = 0; by_model && m < models.count; m++)
            if (models.values[m] == e->run->site->model)
                e->fold = m % n_folds;
    }
    free(models.values);
    return n_folds;
}

/* The items in a fold, or the others. It borrows p's arrays, and the caller frees its items. */
static problem part_of(const problem *p, int fold, bool inside)
{
    problem part = *p;
    part.items = sc_alloc(p->count, sizeof *part.items);
    part.count = 0;
    for (int i = 0; i < p->count; i++)
        if ((p->items[i].fold == fold) == inside)
            part.items[part.count++] = p->items[i];
    return part;
}

/* Each fold is predicted by a fit that starts afresh, and so has learnt nothing from it. */
static double cross_validate(problem *p)
{
    const int n_folds = assign_folds(p);
    if (n_folds < 2)
        return NAN;
    double sum = 0;
    for (int fold = 0; fold < n_folds; fold++) {
        problem kept = part_of(p, fold, false), left_out = part_of(p, fold, true);
        const position x = minimise(&kept);
        find_misses(&left_out, &x, left_out.misses);
        sum += sum_of_errors(&left_out);
        free(kept.items);
        free(left_out.items);
    }
    return sum / count_measurements(p);
}

static sc_fit_errors fit_problem(problem *p, sc_factors *factors)
{
    sc_fit_errors errors = {count_measurements(p), NAN, NAN, NAN, 1};
    find_misses(p, &(position){0}, p->misses);
    const double before = sum_of_errors(p);
    const position x = minimise(p);
    *factors = factors_at(p, &x);
    if (errors.runs > 0) {
        errors.before = before / errors.runs;
        errors.after = sum_of_errors(p) / errors.runs;
        errors.median_ratio = exp(median_miss(p));
    }
    return errors;
}

/* The caller frees it. */
static problem problem_of(const sc_run *runs, int n_runs, const sc_factors *start, bool of_memory)
{
    problem p = {.of_memory = of_memory, .start = *start};
    for (const sc_run *run = runs; run < runs + n_runs; run++) {
        const double room = log((double)run->site->setting.cluster.memory_bytes);
        const double measured = of_memory ? run->peak_bytes : run->step_s;
        if (measured > 0)
            SC_APPEND(p.items, p.count, (evidence){run, EQUALS, log(measured), 0});
        if (of_memory && run->fate == SC_FATE_RAN)
            SC_APPEND(p.items, p.count, (evidence){run, AT_MOST, room - FIT_MARGIN, 0});
        if (of_memory && run->fate == SC_FATE_OUT_OF_MEMORY)
            SC_APPEND(p.items, p.count, (evidence){run, AT_LEAST, room + OOM_MARGIN, 0});
    }
    p.slopes = sc_alloc((int64_t)p.count * (N + 2), sizeof *p.slopes);
    p.misses = p.slopes + p.count * N;
    p.trial_misses = p.misses + p.count;
    return p;
}

static void free_problem(problem *p)
{
    free(p->slopes);
    free(p->items);
}

static void apply(const sc_run *runs, int n_runs, const sc_factors *factors)
{
    for (int i = 0; i < n_runs; i++)
        sc_costs_set_factors(runs[i].site->setting.costs, factors);
}

sc_fit sc_fit_factors(const sc_run *runs, int n_runs, const sc_factors *start)
{
    sc_fit fit = {.factors = *start};
    for (int of_memory = 0; of_memory < 2; of_memory++) {
        problem p = problem_of(runs, n_runs, &fit.factors, of_memory);
        *(of_memory ? &fit.memory : &fit.time) = fit_problem(&p, &fit.factors);
        free_problem(&p);
    }
    for (int i = 0; i < n_runs; i++)
        fit.out_of_memory += runs[i].fate == SC_FATE_OUT_OF_MEMORY;
    apply(runs, n_runs, &fit.factors);
    return fit;
}

void sc_fit_cross_validate(const sc_run *runs, int n_runs, const sc_factors *start, sc_fit *fit)
{
    for (int of_memory = 0; of_memory < 2; of_memory++) {
        problem p = problem_of(runs, n_runs, start, of_memory);
        (of_memory ? &fit->memory : &fit->time)->cross_validated = cross_validate(&p);
        free_problem(&p);
    }
    apply(runs, n_runs, &fit->factors);
}
