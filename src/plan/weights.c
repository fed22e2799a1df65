#include "plan/weights.h"

#include "base/arith.h"
#include "base/limits.h"
#include "sim/margins.h"

#include <math.h>

sc_weights sc_weights_of(sc_searcher *s, sc_mesh shard, int min_gpus, int max_gpus, double enough_s)
{
    sc_weights weights = {0};
    for (int kind = 0; kind < sc_problem_kinds(s->query->problem) && !s->exhaustive; kind++)
        weights.kinds[kind] =
            sc_least_work_of(&s->work[kind], &s->shards[kind], shard, min_gpus,
                             SC_TIE * enough_s * max_gpus / s->query->global_batch);
    return weights;
}

/* The least time in which so many ranks of each kind get through all blocks. */
static double share_blocks_s(const sc_weights *weights, const sc_placement *placement)
{
    const int n_spans = sc_placement_spans(placement);
    int blocks = SC_MAX_CUTPOINTS;
    double rate = 0;
    for (const sc_kind_span *span = placement->spans; span < placement->spans + n_spans; span++) {
        blocks = SC_MIN(blocks, weights->kinds[span->kind].blocks);
        rate += span->ranks / weights->kinds[span->kind].block_s;
    }
    if (blocks == 0 || rate == INFINITY || rate == 0)
        return rate == 0 ? INFINITY : 0;
    for (double time_s = blocks / rate;;) {
        double taken = 0, next_s = INFINITY;
        for (const sc_kind_span *span = placement->spans; span < placement->spans + n_spans;
             span++) {
            const double block_s = weights->kinds[span->kind].block_s,
                         each = floor(time_s * SC_TIE / block_s);
            taken += span->ranks * each;
            next_s = sc_smaller(next_s, (each + 1) * block_s);
        }
        if (taken >= blocks)
            return time_s;
        time_s = next_s;
    }
}

static double sequences_of(const sc_searcher *s, sc_mesh mesh)
{
    return (double)s->query->global_batch / (mesh.dp * mesh.tp * mesh.cp);
}

static double share_evenly_s(const sc_least_work *work, int ranks)
{
    return sc_larger(work->all_s / ranks, (double)sc_ceil_div(work->blocks, ranks) * work->block_s);
}

double sc_weights_placed_s(const sc_searcher *s, const sc_weights *weights, const sc_layout *l)
{
    return sequences_of(s, l->mesh) *
           (sc_placement_spans(&l->placement) > 1
                ? share_blocks_s(weights, &l->placement)
                : share_evenly_s(&weights->kinds[l->placement.spans[0].kind], l->mesh.pp));
}

/* The quickest kinds take all the ranks that they can. */
double sc_weights_mesh_s(const sc_searcher *s, const sc_weights *weights, sc_mesh mesh)
{
    const sc_problem *problem = s->query->problem;
    if (problem->n_kinds == 0)
        return sequences_of(s, mesh) * share_evenly_s(weights->kinds, mesh.pp);
    sc_placement placement = {0};
    unsigned used = 0;
    int left = mesh.pp;
    for (int i = 0, n_spans = 0; i < problem->n_kinds; i++) {
        int best = -1;
        for (int kind = 0; kind < problem->n_kinds; kind++)
            if (!(used & SC_BIT(kind)) &&
                (best < 0 || weights->kinds[kind].block_s < weights->kinds[best].block_s))
                best = kind;
        used |= SC_BIT(best);
        const int ranks = SC_MIN(problem->kinds[best].gpus / (sc_mesh_gpus(mesh) / mesh.pp), left);
        if (ranks > 0)
            placement.spans[n_spans++] = (sc_kind_span){(short)best, (short)ranks};
        left -= ranks;
    }
    return left > 0 ? INFINITY : sequences_of(s, mesh) * share_blocks_s(weights, &placement);
}

typedef struct {
    sc_searcher *s;
    int min_gpus, max_gpus;
    double bar_s;
    sc_weights weights;
} mesh_filter;

static bool may_win(void *context, sc_mesh mesh)
{
    mesh_filter *v = context;
    if (mesh.pp > 0)
        return sc_weights_mesh_s(v->s, &v->weights, mesh) <= v->bar_s;
    v->weights = sc_weights_of(v->s, mesh, v->min_gpus, v->max_gpus, v->bar_s);
    return v->s->query->problem->n_kinds > 0 ||
           v->weights.kinds->all_s * v->s->query->global_batch <= v->bar_s * v->max_gpus;
}

sc_mesh *sc_weights_meshes(sc_searcher *s, int min_gpus, int max_gpus, int *count)
{
    mesh_filter v = {
        .s = s, .min_gpus = min_gpus, .max_gpus = max_gpus, .bar_s = sc_searcher_bar_s(s) * SC_TIE};
    return sc_space_meshes(&s->space, min_gpus, max_gpus, v.bar_s < INFINITY ? may_win : NULL, &v,
                           count);
}
