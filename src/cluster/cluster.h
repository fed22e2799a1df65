/* The devices to plan for, and where a layout's ranks stand among them. */
#ifndef SC_CLUSTER_H
#define SC_CLUSTER_H
#include <stdbool.h>
#include <stdint.h>

/* Slowdowns are at least 1. */
typedef struct {
    int rank;
    double compute, links[2]; /* inside its node, and to other nodes */
} sc_straggler;

typedef struct {
    int gpus_per_node;
    int64_t memory_bytes, reserve_bytes; /* of one device */
    const sc_straggler *stragglers;
    int n_stragglers;
} sc_cluster;

/* ep reuses the GPUs of tp, cp and dp. */
typedef struct {
    int dp, tp, pp, cp, ep;
} sc_mesh;

static inline int sc_mesh_gpus(sc_mesh mesh)
{
    return mesh.dp * mesh.tp * mesh.pp * mesh.cp;
}

typedef struct {
    int ranks, nodes;
} sc_group;

/* The worst placed of the groups whose members lie `stride` ranks apart, among `gpus` ranks. */
sc_group sc_group_place(int ranks, int stride, int gpus, int gpus_per_node);

/* Ranks count tp fastest, then cp, dp and pp; with `pipeline_first`, pp comes before the rest. */
typedef struct {
    sc_mesh mesh;
    int gpus_per_node;
    bool pipeline_first;
} sc_placement;

/* The ranks that hold the same dense parameters, or the same experts. */
sc_group sc_placement_replicas(const sc_placement *placement, bool experts);

/* A pair of ranks, one from each of two pipeline ranks. */
sc_group sc_placement_hop(const sc_placement *placement, int from, int to);

int sc_placement_pipeline_rank(const sc_placement *placement, int rank);

#endif
