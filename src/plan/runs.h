/* Training runs that somebody made or may make, priced by the simulator that ranks plans. */
#ifndef SC_RUNS_H
#define SC_RUNS_H
#include "sim/sim.h"

/* What a memory reading counts: tensors; also what the allocator keeps; all that the driver sees.
 */
typedef enum { SC_GAUGE_DEVICE, SC_GAUGE_RESERVED, SC_GAUGE_ALLOCATED } sc_gauge;
typedef enum { SC_SCOPE_ALL, SC_SCOPE_FIRST_RANK, SC_SCOPE_FIRST_NODE } sc_scope;
typedef enum { SC_FATE_UNKNOWN, SC_FATE_RAN, SC_FATE_OUT_OF_MEMORY } sc_fate;

/* One model, job and cluster, which runs share with all that was priced for them. It borrows the
 * setting's costs. */
typedef struct {
    sc_setting setting;
    sc_sim *sim;
    int model; /* equal for sites of one model */
} sc_site;

typedef struct {
    sc_site *site;
    sc_layout layout;
    int *cut;
    sc_gauge gauge;
    sc_scope scope;

    /* What was measured, 0 where nothing was. No prediction reads these. */
    sc_fate fate;
    double step_s, peak_bytes;
} sc_run;

/* The setting's reserve gives way to that of its costs' factors. The caller frees it. */
sc_site *sc_site_create(sc_setting setting, int model);
void sc_site_free(sc_site *site); /* Accepts NULL. */

double sc_run_step_s(const sc_run *run);

typedef struct {
    double gauged_bytes; /* as the run's gauge and scope would show them */
    double needed_bytes; /* by the fullest rank, with the reserve */
} sc_run_memory;

sc_run_memory sc_run_memory_of(const sc_run *run);

#endif
