/* How a layout's ranks hold their parameters, and the least that those cost to send. */
#include "base/alloc.h"
#include "base/arith.h"
#include "sim/lower_bounds.h"
#include "sim/offload.h"
#include "sim/outline.h"
#include "sim/sums.h"

enum { KNOWN_MESHES = 512 };

/* The lowest figures of a range of shard sizes, for each span. */
struct sc_least_traffic {
    sc_id key;
    struct {
        sc_line gather[SC_N_PARAMETER_CLASSES], reduce[SC_N_PARAMETER_CLASSES];
        bool is_gathered[SC_N_PARAMETER_CLASSES];
        sc_transfers block;
    } spans[SC_MAX_KINDS];
};

static sc_state_bytes held_bytes(const sc_sim *sim, const sc_kind_state *kind, sc_parameter_class c)
{
    sc_state_bytes own = kind->classes[c].whole;
    own.gradients *= sc_kind_factor(kind, SC_FACTOR_GRADIENTS);
    own.optimizer *= sc_kind_factor(kind, SC_FACTOR_OPTIMIZER);
    const double stated = sim->problem.bytes_per_parameter;
    const double scale = stated > 0 ? stated / (own.weights + own.gradients + own.optimizer) : 1;
    const int versions = sim->schedule.no_flush ? 2 : 1;
    return sc_sharding_share(&sim->sharding, c,
                             (sc_state_bytes){versions * scale * own.weights, scale * own.gradients,
                                              scale * own.optimizer});
}

static void hold_parameters(const sc_sim *sim, sc_kind_state *kind, const double *parameters)
{
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        sc_class_state *own = &kind->classes[c];
        own->shards = own->replicas = own->gathers = (sc_group){1, 1, 0};
        own->gather = own->reduce = (sc_line){0};
        own->is_gathered = false;
        if (parameters[c] == 0) {
            own->held = (sc_state_bytes){0};
            own->hosted_bytes = 0;
            continue;
        }
        const sc_state_bytes all = held_bytes(sim, kind, c);
        own->shards.ranks = sim->sharding.groups[c].n_shards;
        own->held = sim->offload ? sc_offload_on_device(sim->offload, &sim->sharding, all) : all;
        own->hosted_bytes = sim->offload ? sc_offload_host_bytes(sim, c, all) : 0;
        own->is_gathered = own->shards.ranks > 1;
    }
}

static void place_shards(const sc_sim *sim, sc_kind_state *kind)
{
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_parameter_groups *groups = &sim->sharding.groups[c];
        sc_class_state *own = &kind->classes[c];
        if (own->shards.ranks == 1)
            continue;
        own->shards = sc_topology_group(&kind->topology, groups->shards);
        own->gathers = groups->gathers != groups->shards
                           ? sc_topology_group(&kind->topology, groups->gathers)
                           : own->shards;
    }
}

void sc_sim_hold_parameters(sc_sim *sim, const sc_layout *layout, const double *parameters)
{
    sim->schedule = sc_schedule_traits_of(layout->schedule);
    sim->sharding = sc_sharding_of(layout, &sim->problem.runtime);
    const int n_spans = sc_placement_spans(&layout->placement);
    sim->n_spans = SC_MAX(n_spans, 1);
    for (int i = 0, first = 0; i < sim->n_spans; i++) {
        sc_kind_state *kind = sim->spans[i] = &sim->kinds[layout->placement.spans[i].kind];
        sc_mesh mesh = layout->mesh;
        mesh.pp = n_spans ? layout->placement.spans[i].ranks : mesh.pp;
        kind->first_rank = first;
        first += mesh.pp;
        kind->topology = sc_cluster_topology(&kind->cluster, &sim->problem.runtime, mesh);
        hold_parameters(sim, kind, parameters);
    }
}

static void place_parameters(sc_sim *sim, const sc_layout *layout, const double *parameters)
{
    sc_sim_hold_parameters(sim, layout, parameters);
    for (int i = 0; i < sim->n_spans; i++) {
        sc_kind_state *kind = sim->spans[i];
        place_shards(sim, kind);
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
            if (parameters[c] > 0 && sim->sharding.groups[c].n_replicas > 1)
                kind->classes[c].replicas =
                    sc_topology_group(&kind->topology, sim->sharding.groups[c].replicas);
    }
}

/* Many meshes have the same groups. */
static sc_transfers price_block(const sc_sim *sim, const sc_kind_state *kind, const double *block)
{
    sc_id key = sc_key_add(1, &(int){(int)(kind - sim->kinds) * 2 + sim->sharding.gathers_layers},
                           sizeof(int));
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        if (kind->classes[c].shards.ranks > 1) {
            key = sc_key_add(key + c, &block[c], sizeof block[c]);
            key = sc_key_add(key, &kind->classes[c].shards, sizeof(sc_group));
            key = sc_key_add(key, &kind->classes[c].gathers, sizeof(sc_group));
        }
    sc_known_block *known = &sim->known_blocks[key % SC_KNOWN_BLOCKS];
    if (known->key != key) {
        const sc_rank_state rank = {.kind = kind, .slow = sc_straggler_healthy(0)};
        *known = (sc_known_block){
            .key = key,
            .transfers.scatter_s = sc_sim_price_parameters(sim, SC_REDUCE_SCATTER, block, &rank).s};
        if (sim->sharding.gathers_layers)
            known->transfers.gather_s = sc_sim_price_parameters(sim, SC_ALL_GATHER, block, &rank).s;
    }
    return known->transfers;
}

sc_transfers sc_sim_price_block(const sc_sim *sim, sc_kind_state *kind, const double *block)
{
    place_shards(sim, kind);
    return price_block(sim, kind, block);
}

/* Beside what is sent for each block, the rest is too little to price for every size. */
static void price_transfers(sc_sim *sim, const double *parameters, const sc_outline *outline)
{
    const bool sends_blocks = outline && sim->sharding.reduces_layers;
    for (int i = 0; i < sim->n_spans; i++) {
        sc_kind_state *kind = sim->spans[i];
        kind->block =
            sends_blocks ? price_block(sim, kind, outline->parameters) : (sc_transfers){0};
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
            if (parameters[c] > 0 && !(sends_blocks && sim->has_many_sizes))
                sc_sim_bound_transfers(sim, kind, parameters[c], &kind->classes[c]);
    }
}

static void lower_line(sc_line *least, sc_line line, bool is_first)
{
    *least = is_first ? line
                      : (sc_line){sc_smaller(least->fixed_s, line.fixed_s),
                                  sc_smaller(least->each_s, line.each_s)};
}

static void lower_traffic(const sc_sim *sim, bool is_first, struct sc_least_traffic *least)
{
    for (int i = 0; i < sim->n_spans; i++) {
        const sc_kind_state *kind = sim->spans[i];
        least->spans[i].block =
            is_first ? kind->block : sc_transfers_least(least->spans[i].block, kind->block);
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
            lower_line(&least->spans[i].gather[c], kind->classes[c].gather, is_first);
            lower_line(&least->spans[i].reduce[c], kind->classes[c].reduce, is_first);
            least->spans[i].is_gathered[c] =
                kind->classes[c].is_gathered; /* The last has fewest. */
        }
    }
}

static const struct sc_least_traffic *least_traffic(sc_sim *sim, sc_layout layout, int down_to,
                                                    const double *parameters,
                                                    const sc_outline *outline)
{
    sc_id key = sc_key_add(outline && layout.zero > 1 ? outline->counted : 1,
                           (int[]){layout.zero, down_to}, 2 * sizeof(int));
    key = sc_key_add(key, &layout.mesh, sizeof layout.mesh);
    key = sc_key_add(key, &layout.placement, sizeof layout.placement);
    if (!sim->least_traffic)
        sim->least_traffic = sc_alloc(KNOWN_MESHES, sizeof *sim->least_traffic);
    struct sc_least_traffic *least = &sim->least_traffic[key % KNOWN_MESHES];
    for (bool is_first = true; least->key != key; is_first = false) {
        place_parameters(sim, &layout, parameters);
        price_transfers(sim, parameters, outline);
        lower_traffic(sim, is_first, least);
        layout.mesh.shard_size = sc_mesh_smaller_shard_size(layout.mesh);
        least->key = layout.mesh.shard_size < down_to ? key : 0;
    }
    return least;
}

void sc_sim_set_sharding(sc_sim *sim, const sc_layout *layout, int down_to,
                         const double *parameters, const sc_outline *outline)
{
    sim->has_many_sizes = down_to > 0;
    const struct sc_least_traffic *least =
        down_to ? least_traffic(sim, *layout, down_to, parameters, outline) : NULL;
    place_parameters(sim, layout, parameters);
    if (!least)
        price_transfers(sim, parameters, outline);
    for (int i = 0; least && i < sim->n_spans; i++) {
        sc_kind_state *kind = sim->spans[i];
        kind->block = least->spans[i].block;
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
            kind->classes[c].gather = least->spans[i].gather[c];
            kind->classes[c].reduce = least->spans[i].reduce[c];
            kind->classes[c].is_gathered = least->spans[i].is_gathered[c];
        }
    }
}
