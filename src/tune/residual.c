#include "tune/residual.h"

#include "base/alloc.h"
#include "tune/point.h"

#include <math.h>

/* Standard deviations of a logarithm. Together they make a residual about as large as those of
 * docs/evidence.md. */
#define OFFSET 10.0 /* common to all layouts: the metric's unit is not known */
#define TREND 0.03  /* for each doubling of one dimension */
#define LOCAL 0.04  /* shared by neighbours */
#define NOISE 0.02  /* a layout's own */
#define TRUST 3.0   /* the figures above weigh as much as this many trials */

struct sc_residual {
    int count;
    sc_tune_point *points;
    double *lower;    /* count x count: the Cholesky factor of their covariance */
    double *whitened; /* the residuals, less their mean, solved against it */
    double mean, scale;
};

/* The sum of three kernels: a constant, a linear one, and an exponential one in the L1 distance. */
static double covariance(const sc_tune_point *a, const sc_tune_point *b)
{
    double product = 0, distance = 0;
    for (int i = 0; i < SC_N_FEATURES; i++) {
        product += a->of[i] * b->of[i];
        distance += fabs(a->of[i] - b->of[i]);
    }
    return OFFSET * OFFSET + TREND * TREND * product + LOCAL * LOCAL * exp(-distance / 2);
}

/* Forward substitution with the first n rows, in place. Gives the squared length of the result. */
static double solve(const sc_residual *r, int n, double *values)
{
    double length = 0;
    for (int i = 0; i < n; i++) {
        for (int k = 0; k < i; k++)
            values[i] -= r->lower[i * r->count + k] * values[k];
        values[i] /= r->lower[i * r->count + i];
        length += values[i] * values[i];
    }
    return length;
}

/* One step of Cholesky's method: fills `row` as the factor's row for a point after the first n.
 * What is left on its diagonal, which this gives, is the variance at `at` given those n points. */
static double extend(const sc_residual *r, int n, const sc_tune_point *at, double *row)
{
    for (int i = 0; i < n; i++)
        row[i] = covariance(at, &r->points[i]);
    return covariance(at, at) + NOISE * NOISE - solve(r, n, row);
}

sc_residual *sc_residual_create(const sc_candidate *const *tried, const double *residuals,
                                int count)
{
    sc_residual *r = sc_alloc(1, sizeof *r);
    *r = (sc_residual){.count = count,
                       .points = sc_alloc(count, sizeof *r->points),
                       .lower = sc_alloc((int64_t)count * count, sizeof *r->lower),
                       .whitened = sc_alloc(count, sizeof *r->whitened)};
    for (int i = 0; i < count; i++) {
        double *row = &r->lower[i * count];
        r->points[i] = sc_tune_point_of(tried[i]);
        row[i] = sqrt(extend(r, i, &r->points[i], row));
        r->mean += residuals[i] / count;
    }
    for (int i = 0; i < count; i++)
        r->whitened[i] = residuals[i] - r->mean;
    /* Trials that surprise widen every spread, so a poor model makes for a longer search. */
    r->scale = sqrt((TRUST + solve(r, count, r->whitened)) / (TRUST + count - 1));
    return r;
}

void sc_residual_free(sc_residual *residual)
{
    free(residual->points);
    free(residual->lower);
    free(residual->whitened);
    free(residual);
}

sc_belief sc_residual_at(const sc_residual *residual, const sc_candidate *candidate)
{
    const sc_tune_point at = sc_tune_point_of(candidate);
    double *row = sc_alloc(residual->count, sizeof *row);
    sc_belief belief = {residual->mean,
                        residual->scale * sqrt(extend(residual, residual->count, &at, row))};
    for (int i = 0; i < residual->count; i++)
        belief.mean += row[i] * residual->whitened[i];
    free(row);
    return belief;
}
