#include "cluster/cluster.h"

#include "base/arith.h"

sc_group sc_group_place(int ranks, int stride, int gpus, int gpus_per_node)
{
    sc_group group = {ranks, stride >= gpus_per_node ? ranks : 1};
    const int64_t span = (int64_t)ranks * stride;
    /* Offsets within a node repeat, so the first few blocks of groups show them all. */
    for (int64_t block = 0; group.nodes < ranks && block < gpus_per_node && block * span < gpus;
         block++) {
        const int64_t offset = block * span % gpus_per_node;
        if (block > 0 && offset == 0)
            break;
        const int64_t touched = (offset + span - 1) / gpus_per_node + 1;
        group.nodes = (int)SC_MIN(SC_MAX(group.nodes, touched), ranks);
    }
    return group;
}

sc_group sc_placement_replicas(const sc_placement *placement, bool experts)
{
    const sc_mesh mesh = placement->mesh;
    const int split = experts ? mesh.ep : mesh.tp, stage = mesh.dp * mesh.cp * mesh.tp;
    return sc_group_place(stage / split, split * (placement->pipeline_first ? mesh.pp : 1),
                          sc_mesh_gpus(mesh), placement->gpus_per_node);
}

sc_group sc_placement_hop(const sc_placement *placement, int from, int to)
{
    const int pp = placement->mesh.pp, stage = sc_mesh_gpus(placement->mesh) / pp;
    const int per_node = placement->gpus_per_node;
    bool crosses = false;
    if (!placement->pipeline_first)
        crosses =
            SC_MIN(from, to) * stage / per_node != ((SC_MAX(from, to) + 1) * stage - 1) / per_node;
    for (int lane = 0; placement->pipeline_first && lane < SC_MIN(stage, per_node); lane++)
        crosses |= (lane * pp + from) / per_node != (lane * pp + to) / per_node;
    return (sc_group){2, crosses ? 2 : 1};
}

int sc_placement_pipeline_rank(const sc_placement *placement, int rank)
{
    const int pp = placement->mesh.pp;
    return placement->pipeline_first ? rank % pp : rank / (sc_mesh_gpus(placement->mesh) / pp);
}
