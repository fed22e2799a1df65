/* The simulator's state. For use inside src/sim. */
#ifndef SC_SIM_STATE_H
#define SC_SIM_STATE_H
#include "cost/host_link.h"
#include "framework/framework.h"
#include "sim/capacity.h"
#include "sim/parameters.h"
#include "sim/problem.h"
#include "sim/replay.h"

/* Of one cutpoint, or summed over several. */
typedef struct {
    double forward_s, backward_s, weights_s, update_s;
    double recompute_s;                /* if it is recomputed */
    double saved_bytes, dropped_bytes; /* the second: what recomputing it saves */
    double deferred_bytes;
    double hosted_bytes; /* saved on the host, and so no part of saved_bytes */
    double parameters[SC_N_PARAMETER_CLASSES]; /* without tied ones */
} sc_sums;

/* Of one layer: what is not summed, since a rank pays only for its largest. */
typedef enum {
    SC_MAX_OF_WORKING,
    SC_MAX_OF_GATHERED,
    SC_MAX_OF_TABLES,
    SC_MAX_OF_TIED,
    SC_N_MAXIMA
} sc_maximum;

typedef struct {
    sc_sums sums;
    double maxima[SC_N_MAXIMA];
    sc_held_layer held;
    double compute_s, traffic_s, offload_s; /* the rest of its passes is ZeRO's traffic */
    sc_tally shard_traffic;
} sc_layer_figures;

/* The time of a transfer of some parameters, or of some blocks. */
typedef struct {
    double fixed_s, each_s;
} sc_line;

typedef struct {
    sc_state_bytes whole; /* for each parameter */
    double sent_gradient_bytes;
    sc_group shards, replicas, gathers; /* under the layout */
    bool is_gathered;       /* It has several shards, at each size that the layout stands for. */
    sc_state_bytes held;    /* likewise, on the device */
    double hosted_bytes;    /* and on the host */
    sc_line gather, reduce; /* for the lower bounds: what they take once a step, at least */
} sc_class_state;

/* A kind of GPU. A problem that is not mixed has one. */
typedef struct {
    sc_costs *costs;
    sc_cluster cluster;
    sc_host_link host;

    /* The rest is set if the layout uses it. */
    int first_rank;
    sc_topology topology; /* of its own span of ranks */
    sc_class_state classes[SC_N_PARAMETER_CLASSES];
    const sc_shard_cost *cost;
    sc_transfers block; /* of an outline */
    double kernels_s;   /* of its blocks, on a mixed cluster */
    sc_layer_figures *layers;
    sc_sums *before; /* for each bound, on healthy devices */
} sc_kind_state;

/* The last send that was priced between two ranks. Most cuts of a layout share it. */
typedef struct {
    int64_t bytes; /* -1: none yet */
    sc_price price;
} sc_known_send;

/* Likewise what a rank's parameters cost to reduce and gather. */
typedef struct {
    double parameters[SC_N_PARAMETER_CLASSES]; /* the first is -1: none yet */
    sc_price reduce, gather;
} sc_known_traffic;

typedef struct {
    const sc_kind_state *kind;
    sc_straggler slow;     /* the worst of its GPUs */
    const sc_sums *before; /* for each bound */
    sc_known_send send;    /* between it and the next rank of the ring */
    sc_known_traffic traffic;
    int in_flight, deferred;
    double sends_before_s; /* with one chunk: the least that the sends take on the way to it */
} sc_rank_state;

typedef struct {
    double device, host; /* the second of a whole node of such ranks */
    int most_blocks;     /* of one stage */
} sc_rank_bytes;

enum { SC_KNOWN_BYTES = 1024 };
typedef struct {
    sc_id key;
    sc_rank_bytes bytes;
} sc_known_bytes;

enum { SC_KNOWN_BLOCKS = 4096 };
typedef struct {
    sc_id key;
    sc_transfers transfers;
} sc_known_block;

/* Critical paths of earlier steps of one shape; see paths.h. */
enum { SC_KNOWN_PATHS = 6 };
typedef struct {
    sc_duration *counts[SC_KNOWN_PATHS];
    int ranks[SC_KNOWN_PATHS]; /* where they end */
    int count;                 /* so far; the oldest gives way */
} sc_known_paths;

typedef struct {
    sc_known_paths *shapes;
    int n_shapes;
    sc_map at;
    int64_t stages; /* of all its paths */
} sc_path_store;

/* What ended the last step that was timed. */
typedef struct {
    int reduced_last, updated_last; /* ranks */
} sc_step_end;

typedef struct sc_sim {
    sc_problem problem;
    sc_hold_function *hold;         /* the framework's, or NULL */
    struct sc_overflows *overflows; /* Tests of memory write it, though they change nothing else. */
    int offload;                    /* the job's bits */
    int n_cutpoints;
    const int *layer_of;
    int *blocks_before, *block_at; /* for each bound; the cutpoint of each block, then the end */
    int *run_end;                  /* where each cutpoint's run of equal layers ends */
    sc_kind_state kinds[SC_MAX_KINDS];

    sc_layout layout;
    bool is_relaxed, has_many_sizes, hides_gradients;
    sc_job job; /* with the layout's variant, for the framework's record */
    sc_schedule_traits schedule;
    sc_stage_bound *stage_bound;
    sc_sharding sharding;
    sc_kind_state *spans[SC_MAX_KINDS]; /* the kinds in use, in the pipeline's order */
    int n_spans;
    const sc_sums *least; /* for each bound: the times of whichever of those is quickest at each */
    sc_sums *mixed_least; /* holds that, if there are several */
    sc_sums *own_before;  /* holds the sums of the ranks that straggle */
    sc_rank_state *ranks; /* of the pipeline */
    sc_pipeline placed;   /* the shape whose placement the next two hold */
    int *rank_of, *stage_at;            /* for each stage; for each rank x chunks + chunk */
    double mean_update_s, round_trip_s; /* the second: as sc_stage_path's all_s */
    double least_tied_s;

    double recompute_alike_s; /* or 0; what stage bounds count for each recomputed block */

    sc_replayer replayer;
    sc_path_store paths;
    sc_step_end end;
    struct sc_least_traffic *least_traffic;
    sc_known_block *known_blocks;
    sc_known_bytes *known_bytes;
    sc_id generation; /* of the layout, which their keys start from */
    bool has_durations;
    int *timed_cut;         /* that they are of */
    sc_duration *durations; /* scratch, as are the rest */
    double *ends_s, *stage_bytes;
    int *bounds;
    sc_rank_limits *limits;
} sc_sim;

static inline int sc_sim_stage_at(const sc_sim *sim, int rank, int chunk)
{
    return sim->stage_at[rank * sim->layout.chunks + chunk];
}

static inline const sc_kind_state *sc_sim_kind_of(const sc_sim *sim, int stage)
{
    return sim->ranks[sim->rank_of[stage]].kind;
}

static inline double sc_kind_factor(const sc_kind_state *kind, sc_factor factor)
{
    return kind->costs->factors.of[factor];
}

static inline sc_links *sc_kind_links(const sc_kind_state *kind)
{
    return kind->costs->sources.links;
}

/* PyTorch's pipelining, which the frameworks that defer weight gradients all use, makes those apart
 * from DDP's hooks, and reduces them only after the last. */
static inline bool sc_sim_splits_in_pytorch(const sc_sim *sim)
{
    const sc_job *job = &sim->problem.costs->sources.job;
    return sim->schedule.defers_weights && job->framework && !sim->problem.stand_in &&
           sc_framework_of(job)->schedules & SC_BIT(sim->layout.schedule);
}

static inline bool sc_kind_has_measured_links(const sc_kind_state *kind)
{
    return kind->costs->sources.profile && kind->costs->sources.profile->n_transfers > 0;
}

/* The ranks that share a node's host. */
static inline int sc_kind_sharers(const sc_kind_state *kind)
{
    const int gpus = kind->topology.gpus, per_node = kind->cluster.gpus_per_node;
    return gpus < per_node ? gpus : per_node;
}

/* The first half of sc_sim_set_layout, which needs no layer's times: the kinds in use, and how they
 * hold parameters. `parameters` has the count of each class on one rank of tp and ep. */
void sc_sim_hold_parameters(sc_sim *sim, const sc_layout *layout, const double *parameters);

/* Then prices so many parameters of each class. */
sc_transfers sc_sim_price_block(const sc_sim *sim, sc_kind_state *kind, const double *block);

struct sc_outline;

/* As sc_sim_hold_parameters, with their groups and the least that they cost to send. `down_to` is
 * as in sc_relaxed. `outline` may be NULL. */
void sc_sim_set_sharding(sc_sim *sim, const sc_layout *layout, int down_to,
                         const double *parameters, const struct sc_outline *outline);

#endif
