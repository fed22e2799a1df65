#include "tune/point.h"

#include <math.h>

sc_tune_point sc_tune_point_of(const sc_candidate *candidate)
{
    const sc_layout *l = &candidate->run.layout;
    const sc_costs *costs = candidate->run.pricer->problem.costs;
    const double recomputed[] = {
        [SC_RECOMPUTE_NONE] = 0,
        [SC_RECOMPUTE_SELECTIVE] = 0.25,
        [SC_RECOMPUTE_FULL] = 1,
        [SC_RECOMPUTE_BLOCK] =
            fmin(1, (double)l->recompute.blocks * sc_layout_stages(l) / costs->n_cutpoints)};
    return (sc_tune_point){{log2(l->mesh.tp), log2(l->mesh.pp), log2(l->mesh.cp), log2(l->mesh.ep),
                            log2(l->chunks), log2(l->microbatch), l->zero,
                            recomputed[l->recompute.kind],
                            log2((double)l->mesh.dp / candidate->held.mesh.dp),
                            l->schedule != SC_1F1B && l->schedule != SC_INTERLEAVED,
                            l->mesh.tp > 1 && !costs->sources.job.no_sequence_parallel}};
}
