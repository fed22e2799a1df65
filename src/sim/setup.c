/* Sets the simulator up for a problem, and then for each layout. */
#include "sim/sim.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "framework/framework.h"
#include "sim/lower_bounds.h"
#include "sim/paths.h"
#include "sim/sums.h"

#include <math.h>
#include <string.h>

enum { FEW_LAYERS = 8 }; /* no model family has more */

static bool is_block(const sc_costs *costs, int cutpoint)
{
    return !costs->sources.model ||
           costs->sources.model->layers[costs->layer_of[cutpoint]].is_block;
}

static sc_kind_state create_kind(const sc_sim *sim, const sc_problem *alone)
{
    sc_kind_state kind = {.costs = alone->costs,
                          .cluster = alone->cluster,
                          .layers = sc_alloc(alone->costs->n_layers, sizeof(sc_layer_figures)),
                          .before = sc_alloc(sim->n_cutpoints + 1, sizeof(sc_sums))};
    if (sim->offload)
        kind.host = sc_host_link_of(&kind.costs->sources);
    sc_job job = kind.costs->sources.job;
    if (alone->stand_in) /* The op list's moments have the type of the stepped weights. */
        job.moment_precision = SC_STORE_DEFAULT;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_state_bytes whole = sc_parameter_bytes(c, &job);
        /* A framework that keeps a gradient in two precisions sends only one. */
        kind.classes[c] =
            (sc_class_state){.whole = whole, .sent_gradient_bytes = fmin(whole.gradients, 4)};
    }
    return kind;
}

sc_sim *sc_sim_create(const sc_problem *problem)
{
    const sc_costs *costs = problem->costs;
    const int n = costs->n_cutpoints;
    sc_sim *sim = sc_alloc(1, sizeof *sim);
    *sim = (sc_sim){.problem = *problem,
                    .hold = problem->stand_in ? NULL : sc_framework_of(&costs->sources.job)->hold,
                    .overflows = sc_alloc(1, sizeof(sc_overflows)),
                    .offload = problem->stand_in ? 0 : costs->sources.job.offload,
                    .n_cutpoints = n,
                    .layer_of = costs->layer_of,
                    .blocks_before = sc_alloc(n + 1, sizeof(int)),
                    .block_at = sc_alloc(n + 1, sizeof(int)),
                    .run_end = sc_alloc(n, sizeof(int)),
                    .mixed_least = sc_alloc(problem->n_kinds ? n + 1 : 0, sizeof(sc_sums)),
                    .ranks = sc_alloc(n, sizeof(sc_rank_state)),
                    .rank_of = sc_alloc(n, sizeof(int)),
                    .stage_at = sc_alloc(n, sizeof(int)),
                    .durations = sc_alloc((int64_t)n * SC_N_ACTIONS, sizeof(sc_duration)),
                    .ends_s = sc_alloc(n, sizeof(double)),
                    .stage_bytes = sc_alloc(n, sizeof(double)),
                    .limits = sc_alloc(n, sizeof(sc_rank_limits)),
                    .timed_cut = sc_alloc(n + 1, sizeof(int)),
                    .known_blocks = sc_alloc(SC_KNOWN_BLOCKS, sizeof(sc_known_block)),
                    .known_bytes = sc_alloc(SC_KNOWN_BYTES, sizeof(sc_known_bytes)),
                    .bounds = sc_alloc(n + 1, sizeof(int))};
    for (int k = 0; k < sc_problem_kinds(problem); k++) {
        const sc_problem alone = sc_problem_on_kind(problem, k);
        sim->kinds[k] = create_kind(sim, &alone);
    }
    for (int i = 0; i < n; i++) {
        sim->block_at[sim->blocks_before[i]] = i;
        sim->blocks_before[i + 1] = sim->blocks_before[i] + is_block(costs, i);
    }
    sim->block_at[sim->blocks_before[n]] = n;
    for (int i = n - 1; i >= 0; i--)
        sim->run_end[i] =
            i + 1 < n && costs->layer_of[i + 1] == costs->layer_of[i] ? sim->run_end[i + 1] : i + 1;
    return sim;
}

sc_sim *sc_sim_create_like(const sc_sim *sim)
{
    return sc_sim_create(&sim->problem);
}

void sc_sim_share_room(sc_sim *sim, int others)
{
    sim->replayer.others = others;
}

void sc_sim_free(sc_sim *sim)
{
    if (!sim)
        return;
    sc_replayer_clear(&sim->replayer);
    sc_sim_forget_paths(sim);
    for (sc_kind_state *kind = sim->kinds; kind < sim->kinds + SC_MAX_KINDS; kind++) {
        free(kind->layers);
        free(kind->before);
    }
    void *arrays[] = {sim->blocks_before,
                      sim->block_at,
                      sim->run_end,
                      sim->mixed_least,
                      sim->own_before,
                      sim->ranks,
                      sim->rank_of,
                      sim->stage_at,
                      sim->durations,
                      sim->ends_s,
                      sim->stage_bytes,
                      sim->bounds,
                      sim->limits,
                      sim->known_bytes,
                      sim->timed_cut,
                      sim->overflows,
                      sim->least_traffic,
                      sim->known_blocks,
                      sim};
    for (int i = 0; i < SC_COUNT(arrays); i++)
        free(arrays[i]);
}

/* Asks the schedule once, since every cut looks these up for every stage. */
static void place_stages(sc_sim *sim)
{
    const sc_pipeline shape = sc_layout_pipeline(&sim->layout), old = sim->placed;
    if ((shape.kind == old.kind && shape.ranks == old.ranks && shape.chunks == old.chunks) ||
        sc_layout_stages(&sim->layout) > sim->n_cutpoints) /* Then there is no cut. */
        return;
    sim->placed = shape;
    for (int rank = 0; rank < shape.ranks; rank++)
        for (int chunk = 0; chunk < shape.chunks; chunk++) {
            const int stage = sc_pipeline_stage(shape, rank, chunk);
            sim->stage_at[rank * shape.chunks + chunk] = stage;
            sim->rank_of[stage] = rank;
        }
}

static void place_ranks(sc_sim *sim, const sc_kind_state *kind)
{
    const sc_pipeline shape = sc_layout_pipeline(&sim->layout);
    for (int rank = kind->first_rank; rank < kind->first_rank + kind->topology.mesh.pp; rank++) {
        sc_rank_state *own = &sim->ranks[rank];
        own->kind = kind;
        own->slow = sc_straggler_healthy(rank);
        own->send.bytes = -1;
        own->traffic.parameters[0] = -1;
        own->in_flight = sc_schedule_in_flight(shape, rank);
        own->deferred = sim->schedule.defers_weights ? sc_schedule_deferred(shape, rank) : 0;
    }
    for (int i = 0; i < kind->cluster.n_stragglers; i++) {
        const sc_straggler *straggler = &kind->cluster.stragglers[i];
        if (straggler->rank >= kind->topology.gpus)
            continue;
        const int rank = sc_topology_coordinates(&kind->topology, straggler->rank).pipeline;
        sc_straggler *slow = &sim->ranks[kind->first_rank + rank].slow;
        slow->compute = sc_larger(slow->compute, straggler->compute);
        for (sc_tier tier = 0; tier < SC_N_TIERS; tier++)
            slow->links[tier] = sc_larger(slow->links[tier], straggler->links[tier]);
    }
}

void sc_sim_relax_layout(sc_sim *sim, const sc_layout *layout, const sc_relaxed *relaxed)
{
    const sc_job *job = &sim->problem.costs->sources.job;
    const sc_variant before = sim->layout.variant;
    sim->layout = *layout;
    sc_layout_adopt(&sim->layout, job);
    layout = &sim->layout;
    if (sim->hold && (!sim->job.etp || memcmp(&before, &layout->variant, sizeof before) != 0))
        sim->job = sc_job_varied(job, &layout->variant);
    sc_kind_state *first = &sim->kinds[layout->placement.spans[0].kind];
    first->cost = relaxed ? relaxed->costs[0] : sc_layout_cost(first->costs, layout);
    sc_sim_set_sharding(sim, layout, relaxed ? relaxed->down_to : 0, first->cost->parameters, NULL);
    sim->is_relaxed = relaxed;
    sim->has_durations = false;
    sim->generation += UINT64_C(1) << 32;
    place_stages(sim);
    for (int i = 0; i < sim->n_spans; i++) {
        sc_kind_state *kind = sim->spans[i];
        if (i > 0)
            kind->cost = relaxed ? relaxed->costs[i] : sc_layout_cost(kind->costs, layout);
        place_ranks(sim, kind);
    }
    sc_sim_add_up(sim);
    sc_sim_prepare_bounds(sim);
}

void sc_sim_set_layout(sc_sim *sim, const sc_layout *layout)
{
    sc_sim_relax_layout(sim, layout, NULL);
}

void sc_sim_set_recomputed_blocks(sc_sim *sim, int blocks)
{
    sim->has_durations &= sim->layout.recompute.blocks == blocks;
    sim->layout.recompute.blocks = blocks;
}

const sc_layout *sc_sim_layout(const sc_sim *sim)
{
    return &sim->layout;
}

int sc_sim_cutpoints(const sc_sim *sim)
{
    return sim->n_cutpoints;
}

bool sc_sim_is_irregular(const sc_sim *sim)
{
    return sim->problem.costs->n_layers > FEW_LAYERS;
}

int sc_sim_leading_blocks(const sc_sim *sim)
{
    for (int i = 0; i < sim->n_cutpoints; i = sim->run_end[i])
        if (2 * (sim->run_end[i] - i) > sim->n_cutpoints)
            return sim->blocks_before[i];
    return 0;
}

int sc_sim_most_blocks(const sc_sim *sim, const int *cut)
{
    int most = 0;
    for (int s = 0; s < sc_layout_stages(&sim->layout); s++)
        most = SC_MAX(most, sim->blocks_before[cut[s + 1]] - sim->blocks_before[cut[s]]);
    return most;
}

int sc_sim_unlike_before(const sc_sim *sim, int cutpoint)
{
    int other = cutpoint - 1;
    while (other >= 0 && sim->layer_of[other] == sim->layer_of[cutpoint])
        other--;
    return other;
}

int64_t sc_sim_effort(const sc_sim *sim)
{
    return sim->replayer.effort;
}

int64_t sc_sim_step_effort(const sc_sim *sim)
{
    return sc_replay_effort(sc_layout_pipeline(&sim->layout));
}
