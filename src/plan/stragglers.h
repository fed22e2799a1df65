/* The profiled machines as a cluster to plan for: how many are left, and which are slow. */
#ifndef SC_STRAGGLERS_H
#define SC_STRAGGLERS_H
#include "cluster/cluster.h"
#include "profile/health.h"

typedef struct {
    int gpus;
    sc_straggler *stragglers; /* by their ranks among those left; the owner frees them */
    int n_stragglers;
} sc_machines;

/* The roster's devices of one class, without the hosts of `exclude`, a Slurm host list. */
sc_machines sc_machines_of(const sc_roster *roster, const sc_health *health, sc_id class_id,
                           const char *exclude);

#endif
