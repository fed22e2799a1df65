#include "plan/runs.h"

#include "base/alloc.h"

#include <math.h>

sc_site *sc_site_create(sc_setting setting, int model)
{
    sc_site *site = sc_alloc(1, sizeof *site);
    setting.cluster.reserve_bytes = 0;
    *site = (sc_site){setting, sc_sim_create(&setting), model};
    return site;
}

void sc_site_free(sc_site *site)
{
    if (site)
        sc_sim_free(site->sim);
    free(site);
}

double sc_run_step_s(const sc_run *run)
{
    sc_sim_set_layout(run->site->sim, &run->layout);
    return sc_sim_step_s(run->site->sim, run->cut);
}

sc_run_memory sc_run_memory_of(const sc_run *run)
{
    /* About half of the reserve is the allocator's; the rest is the context's and NCCL's. */
    static const double seen[] = {
        [SC_GAUGE_DEVICE] = 1, [SC_GAUGE_RESERVED] = 0.5, [SC_GAUGE_ALLOCATED] = 0};
    const sc_setting *setting = &run->site->setting;
    const sc_placement placement = {run->layout.mesh, setting->cluster.gpus_per_node,
                                    setting->runtime.pipeline_first};
    const int last_gpu = run->scope == SC_SCOPE_FIRST_NODE ? placement.gpus_per_node - 1 : 0;
    const int last_rank = run->scope == SC_SCOPE_ALL
                              ? run->layout.mesh.pp
                              : sc_placement_pipeline_rank(&placement, last_gpu);
    sc_run_memory memory = {0};
    sc_sim_set_layout(run->site->sim, &run->layout);
    for (int rank = 0; rank < run->layout.mesh.pp; rank++) {
        double parts[SC_N_MEMORY_PARTS];
        const double bytes = sc_sim_rank_bytes(run->site->sim, run->cut, rank, parts);
        memory.needed_bytes = fmax(memory.needed_bytes, bytes);
        memory.gauged_bytes = fmax(memory.gauged_bytes, rank <= last_rank ? bytes : 0);
    }
    const double reserve = setting->costs->factors.of[SC_FACTOR_RESERVE];
    memory.gauged_bytes += seen[run->gauge] * reserve;
    memory.needed_bytes += reserve;
    return memory;
}
