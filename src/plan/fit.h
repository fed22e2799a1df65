/* Fits the factors to measured runs. docs/calibration.md explains the method. */
#ifndef SC_FIT_H
#define SC_FIT_H
#include "plan/runs.h"

/* Mean absolute errors, as shares of the measured values. NAN where there are too few runs. */
typedef struct {
    int runs;
    double before, after, cross_validated;
} sc_fit_errors;

typedef struct {
    sc_factors factors;
    sc_fit_errors time, memory;
    int out_of_memory; /* runs that counted as such */
} sc_fit;

/* Stays near `start`, and leaves every run's costs with the fitted factors. */
sc_fit sc_fit_factors(const sc_run *runs, int n_runs, const sc_factors *start);

#endif
