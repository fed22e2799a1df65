/* From measured runs of one cluster to its calibration. */
#ifndef SC_CALIBRATE_H
#define SC_CALIBRATE_H
#include "calibrate/fit.h"

typedef struct {
    sc_calibration calibration;
    sc_factors start;
    sc_fit fit;
} sc_calibrated;

/* The chip of the run's hardware, or else the name of its profile's class. */
const char *sc_run_device(const sc_run *run);

/* What tells clusters of one chip apart: a line for each kind of node and network. */
void sc_runs_describe_cluster(const sc_run *runs, int n_runs, sc_notes *out);

/* There is at least one run. SC_ERR_INPUT: no physical factors explain them. */
sc_status sc_calibrate(const sc_run *runs, int n_runs, bool cross_validates, sc_calibrated *out,
                       sc_error *err);

#endif
