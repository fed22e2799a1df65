/* PipeDream's plans: a graph cut into stages, each with its own number of replicas. The pipeline is
 * never flushed, so a plan costs its slowest stage (Narayanan et al., 2019). */
#ifndef SC_GRAPH_PLAN_H
#define SC_GRAPH_PLAN_H
#include "base/text.h"
#include "cluster/topology.h"
#include "pipedream/graph_cuts.h"
#include "pipedream/warmup.h"

typedef struct {
    int gpus, gpus_per_node;
    double bytes_per_s[SC_N_TIERS];
    int64_t memory_bytes, reserve_bytes;
    double state_per_weight; /* bytes of gradients and optimizer state for a byte of weights */
    sc_ints replicas;        /* the counts that a stage may have; empty for any */
    int most_minibatches;    /* that an epoch has; 0 for the default */
    bool exhaustive;         /* gives the search a larger budget */
} sc_graph_problem;

enum { SC_EPOCH_MINIBATCHES = 10000 }; /* ImageNet's 1.28 million images, 128 at a time */

static inline int sc_graph_most_minibatches(const sc_graph_problem *problem)
{
    return problem->most_minibatches ? problem->most_minibatches : SC_EPOCH_MINIBATCHES;
}

typedef struct {
    int replicas, warmup;
    int first_gpu, last_gpu; /* counted over all nodes */
    sc_graph_load load;      /* its activations include those that it relays */
    double output_bytes;
    double work_s, transfer_s; /* for each minibatch; the second is its slower boundary's */
    int64_t peak_bytes;
} sc_graph_stage;

typedef struct {
    int *stage_of; /* for each node */
    sc_graph_stage *stages;
    int n_stages, gpus;
    double step_s;
    int64_t peak_bytes, minibatch_multiple, minibatch_minimum;
    bool fits;
} sc_graph_plan;

/* An epoch has the multiple of minibatches that the plan needs. */
static inline bool sc_graph_plan_is_regular(const sc_graph_problem *problem,
                                            const sc_graph_plan *plan)
{
    return plan->minibatch_multiple <= sc_graph_most_minibatches(problem);
}

/* Compute, and the replicas' exchange of gradients. */
static inline double sc_graph_work_s(sc_graph_load load, int replicas, double bytes_per_s)
{
    return (load.compute_s + 4 * (replicas - 1) * load.parameter_bytes / (replicas * bytes_per_s)) /
           replicas;
}

/* Activations one way, and their gradients back. */
static inline double sc_graph_transfer_s(double bytes, int replicas, double bytes_per_s)
{
    return 2 * bytes / (replicas * bytes_per_s);
}

/* Each minibatch in flight keeps its activations, and the version of the weights that it saw. */
static inline double sc_graph_stage_bytes(const sc_graph_problem *problem, sc_graph_load load,
                                          int warmup)
{
    return (warmup + 1.0) * (load.activation_bytes + load.parameter_bytes) +
           problem->state_per_weight * load.parameter_bytes + (double)problem->reserve_bytes;
}

/* Works out the rest from stage_of and each stage's replicas, warm-up and GPUs. */
void sc_graph_plan_price(const sc_graph *graph, const sc_graph_problem *problem,
                         sc_graph_plan *plan);
void sc_graph_plan_free(sc_graph_plan *plan);

/* Warns if it needs more minibatches than a loader may have. */
void sc_graph_plan_add_notes(const sc_graph_plan *plan, sc_notes *notes);

typedef struct {
    sc_graph_plan plan;   /* no stages if none was found that fits */
    double lower_bound_s; /* no plan is faster; infinite if none fits, 0 if cuts were left out */
    double irregular_s;   /* of a plan that was passed over for its multiple of minibatches, or 0 */
} sc_graph_result;

/* The fastest regular plan over those cuts, with safe warm-ups, on as few GPUs as that speed needs.
 * Stages take consecutive GPUs, from the first on. */
sc_graph_result sc_graph_search(const sc_graph *graph, const sc_graph_cuts *cuts,
                                const sc_graph_problem *problem);

#endif
