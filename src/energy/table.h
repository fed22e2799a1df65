/* What each stage's instructions take at each clock: all that the energy optimiser knows. */
#ifndef SC_ENERGY_TABLE_H
#define SC_ENERGY_TABLE_H
#include "schedule/schedule.h"

enum { SC_MAX_MHZ = 100000, SC_MAX_CLOCKS = 1024 };

/* One microbatch on one device. A clock of 0 was not locked, and means "leave it alone". */
typedef struct {
    int mhz;
    double time_s, energy_j;
} sc_operating_point;

typedef struct {
    sc_operating_point *points;
    int count;
    double lag_s; /* from its end until the next stage has the result */
} sc_instruction_costs;

typedef struct {
    int n_stages;
    sc_instruction_costs *costs; /* by stage x SC_N_ACTIONS + action */
    double *tail_s;              /* by pipeline rank: from its last instruction to the step's end */
    double idle_w;               /* what a device draws whenever it runs no instruction */
    double update_j;             /* beyond idle_w, for the optimizer steps of one pipeline */
    int pipelines;               /* that run in lockstep: dp x tp x cp */
} sc_energy_table;

/* One pipeline, with no points, lags or tails. */
sc_energy_table *sc_energy_table_create(int n_stages);
void sc_energy_table_free(sc_energy_table *table); /* Accepts NULL. */

sc_instruction_costs *sc_energy_table_at(const sc_energy_table *table, int stage, sc_action action);
void sc_energy_table_add(sc_energy_table *table, int stage, sc_action action,
                         sc_operating_point point);

double sc_energy_table_most_w(const sc_energy_table *table); /* that any instruction draws */

#endif
