#include "plan/least_work.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "sim/margins.h"

#include <math.h>

struct sc_class_bound {
    sc_least_work work;
    bool is_priced;
};

void sc_known_work_free(sc_known_work *known)
{
    free(known->classes[0]);
    free(known->classes[1]);
}

static sc_least_work work_of(const sc_outline *o, sc_mesh mesh, double sequences)
{
    const double share = mesh.tp * mesh.cp / sequences;
    return o ? (sc_least_work){share * o->all_s,
                               share * (o->forward_s + o->backward_s + o->weights_s), o->count}
             : (sc_least_work){INFINITY, INFINITY, SC_MAX_CUTPOINTS};
}

static const sc_outline *outline_of(sc_shards *shards, sc_mesh mesh, int microbatch)
{
    const sc_layout layout = {.mesh = mesh,
                              .microbatch = microbatch,
                              .variant.recompute_modules =
                                  shards->costs->sources.job.recompute_modules};
    return sc_shard_outline(shards, &layout, &(sc_outline_grade){SC_OUTLINE_EXACT});
}

static sc_least_work estimated_work(sc_shards *shards, sc_mesh mesh)
{
    const int huge = sc_shards_huge_microbatch(shards);
    const bool estimates = shards->costs->sources.hardware && shards->costs->sources.model;
    const sc_outline *outline = estimates ? outline_of(shards, mesh, huge) : NULL;
    if (estimates && !outline && outline_of(shards, mesh, 1)) /* Only a huge one is too large. */
        return (sc_least_work){0};
    return work_of(outline, mesh, huge / SC_HUGE_MARGIN);
}

/* Whether a transfer ever gets quicker as its group grows or spreads over more nodes: with PCIe in
 * a node and quick NICs, say, or where a small group gets only its share of NVLink. */
static bool can_spreading_gain(const sc_cost_sources *sources)
{
    static const sc_collective operations[] = {SC_SEND, SC_ALL_GATHER, SC_ALL_TO_ALL};
    const double bytes = 1e12; /* so that no latency counts */
    const int per_node = sources->gpus_per_node;
    sc_links *links = sc_links_fork(sources->links); /* which leaves no warning behind */
    bool gains = false;
    for (int i = 0; i < SC_COUNT(operations); i++) {
        for (int ranks = 2; ranks <= 2 * per_node; ranks *= 2) {
            const sc_group own = sc_group_of_range(0, ranks - 1, per_node),
                           others[] = {sc_group_of_range(0, 2 * ranks - 1, per_node),
                                       {ranks, SC_MIN(2 * own.nodes, ranks), 0}};
            for (int k = 0; k < SC_COUNT(others); k++)
                gains |= sc_links_price(links, operations[i], others[k], bytes).s * SC_TIE <
                         sc_links_price(links, operations[i], own, bytes).s;
        }
    }
    sc_links_free(links);
    return gains;
}

/* A class is a place in each of the space's lists of tp, cp, ep and etp. */
enum { N_AXES = 4 };
typedef struct {
    const sc_ints *lists[N_AXES];
    sc_class_bound *bounds;
    int gpus;
    double enough_s;
    bool inherits; /* A class's bound holds for those that split further. */
} lattice;

static sc_class_bound *bound_at(const lattice *l, const int *places)
{
    int64_t at = 0;
    for (int axis = 0; axis < N_AXES; axis++)
        at = at * l->lists[axis]->count + places[axis];
    return &l->bounds[at];
}

/* The place of the value's largest divisor in the list, or -1. */
static int coarser(const sc_ints *list, int place)
{
    int other = place - 1;
    while (other >= 0 && list->values[place] % list->values[other] != 0)
        other--;
    return other;
}

/* It starts from the bounds of the classes that split less, and is priced only if those are not
 * enough. Its depth is that of the lists. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static sc_least_work class_work(sc_shards *shards, const lattice *l, int *places)
{
    sc_class_bound *bound = bound_at(l, places);
    for (int axis = 0;
         l->inherits && axis < N_AXES && !bound->is_priced && bound->work.all_s <= l->enough_s;
         axis++) {
        const int place = places[axis];
        if ((places[axis] = coarser(l->lists[axis], place)) >= 0) {
            const sc_least_work other = class_work(shards, l, places);
            if (other.all_s < INFINITY && other.all_s > bound->work.all_s)
                bound->work = other;
        }
        places[axis] = place;
    }
    if (!bound->is_priced && bound->work.all_s <= l->enough_s) {
        sc_mesh mesh = {.dp = 1, .pp = l->gpus};
        int *const values[] = {&mesh.tp, &mesh.cp, &mesh.ep, &mesh.etp};
        for (int axis = 0; axis < N_AXES; axis++)
            *values[axis] = l->lists[axis]->values[places[axis]];
        *bound = (sc_class_bound){estimated_work(shards, mesh), true};
    }
    return bound->work;
}

sc_least_work sc_least_work_of(sc_known_work *known, sc_shards *shards, sc_mesh mesh, int gpus,
                               double enough_s)
{
    const sc_space *space = shards->space;
    const bool is_small = SC_MAX(gpus, mesh.tp * mesh.cp) <= shards->costs->sources.gpus_per_node;
    lattice l = {{&space->values.tp, &space->values.cp, &space->values.ep, &space->etp},
                 .gpus = is_small ? 1 : shards->costs->sources.gpus_per_node + 1,
                 .enough_s = enough_s};
    const int values[] = {mesh.tp, mesh.cp, mesh.ep, mesh.etp};
    int places[N_AXES] = {0};
    int64_t count = 1;
    for (int axis = 0; axis < N_AXES; axis++) {
        while (l.lists[axis]->values[places[axis]] != values[axis])
            places[axis]++;
        count *= l.lists[axis]->count;
    }
    if (!known->classes[is_small]) {
        known->classes[is_small] = sc_alloc(count, sizeof(sc_class_bound));
        known->inherits = !can_spreading_gain(&shards->costs->sources);
    }
    l.inherits = known->inherits;
    l.bounds = known->classes[is_small];
    sc_least_work least = class_work(shards, &l, places);
    mesh.dp = 1;
    mesh.pp = l.gpus;
    for (int i = 0; i < shards->costs->n_profiled; i++) {
        if (!sc_shard_is_of(shards->costs->profiled[i], mesh))
            continue;
        const int size = shards->costs->profiled[i].microbatch;
        const sc_least_work own = work_of(outline_of(shards, mesh, size), mesh, size);
        least = (sc_least_work){fmin(least.all_s, own.all_s), fmin(least.block_s, own.block_s),
                                SC_MIN(least.blocks, own.blocks)};
    }
    return least;
}
