/* What a model's layers cost, as data. layers.h fills it in. */
#ifndef SC_COSTS_H
#define SC_COSTS_H
#include "base/units.h"
#include "cost/links.h"
#include "model/model.h"
#include "model/parameter_class.h"

/* All are borrowed, and outlive the costs. */
typedef struct {
    const sc_model *model; /* NULL for an imported layer table */
    sc_id table;           /* then, its model row */
    sc_job job;
    const sc_profile *profile; /* or NULL */
    sc_id class_id;
    const sc_hardware *hardware; /* or NULL; it fills the profile's gaps */
    sc_links *links;
    int gpus_per_node, nvlink_domain;
} sc_cost_sources;

/* Of one microbatch, but update_s, which is of one step over all its parameters. */
typedef struct {
    double pass_s[SC_N_PASSES];   /* with the traffic that nothing hides */
    double traffic_s[2];          /* that traffic, forward and backward */
    double tier_s[2][SC_N_TIERS]; /* the same, by the tier that its group crosses */
    struct {
        double s;
        sc_tier tier;
    } axes[3];          /* the same over both passes, for tp, cp and ep */
    double sent_s;      /* all traffic of the forward pass, hidden or not */
    double host_s;      /* what both passes wait for the host */
    double selective_s; /* what selective recomputation runs again */
    double chunk_s;     /* what each further chunk of the loss adds to a head */
    double flops;
    double remote_logits; /* those that tp leaves to other ranks */
    sc_tally tallies[2];  /* forward and backward */
    sc_source update_source;
    sc_footprint footprint;
    bool is_block;
} sc_layer_cost;

typedef enum { SC_COVERED, SC_NOT_MEASURED, SC_OUT_OF_MEMORY, SC_INDIVISIBLE } sc_coverage;

typedef struct {
    sc_shard shard;
    sc_coverage coverage;
    char *why;                    /* unless it is covered */
    const sc_layer_cost **layers; /* if it is: one for each distinct layer */
    sc_layer_cost *own;           /* those that it shares with no other shard */
    /* Sums over all cutpoints. */
    double total_s, forward_s, sent_s, flops;
    double parameters[SC_N_PARAMETER_CLASSES], saved_bytes; /* the last without the logits */
    double largest_layer_bytes, largest_output_bytes;       /* of any one */
    double unselected_bytes;                                /* what selective recomputation keeps */
    double working_bytes;                                   /* of each layer once */
    int64_t least_output_bytes;                             /* that a stage can send */
} sc_shard_cost;

typedef struct sc_cost_store sc_cost_store;

typedef struct {
    sc_cost_sources sources;
    sc_factors factors;
    int n_cutpoints, n_layers;
    int *layer_of, *uses; /* for each cutpoint; for each layer */
    int *ends;            /* for each layer: the cutpoint after its last */
    int expert_layer;     /* a block with experts, if all that have some have the same; else -1 */
    bool has_tied;
    sc_shard *profiled; /* the shards that runs of this job set out to measure */
    int n_profiled;
    sc_cost_store *store;
} sc_costs;

#endif
