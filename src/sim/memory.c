/* What a pipeline rank holds at its fullest. For a usual trainer that is during a backward pass,
 * with every microbatch in flight. A framework's record may know better (framework/holding.h). */
#include "base/limits.h"
#include "sim/margins.h"
#include "sim/offload.h"
#include "sim/sim.h"
#include "sim/sums.h"
#include "sim/timeline.h"

#include <math.h>
#include <string.h>

const char *const sc_memory_part_names[] = {"weights", "gradients", "optimizer", "activations",
                                            "working", "buffers",   "reserve",   NULL};

/* A rank's stages together. */
typedef struct {
    double parameters[SC_N_PARAMETER_CLASSES], maxima[SC_N_MAXIMA];
    double activations, messages;
    int most_blocks;  /* of one stage */
    int run_end;      /* of the last cutpoint so far */
    double hosted;    /* on the host, by this rank */
    sc_holding facts; /* for a framework's record: so far, its layers */
} holding;

static void raise_held(sc_held_layer *most, const sc_held_layer *layer)
{
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        most->parameters[c] = sc_larger(most->parameters[c], layer->parameters[c]);
    most->largest_parameter = sc_larger(most->largest_parameter, layer->largest_parameter);
    most->input_bytes = sc_larger(most->input_bytes, layer->input_bytes);
    most->output_bytes = sc_larger(most->output_bytes, layer->output_bytes);
    most->saved_bytes = sc_larger(most->saved_bytes, layer->saved_bytes);
    most->dropped_bytes = sc_larger(most->dropped_bytes, layer->dropped_bytes);
    most->working_bytes = sc_larger(most->working_bytes, layer->working_bytes);
    most->logits = sc_larger(most->logits, layer->logits);
}

static void add_held_layers(const sc_sim *sim, const sc_kind_state *kind, int first, int end,
                            sc_holding *facts)
{
    for (int i = first; i < end; i = sim->run_end[i]) {
        const int layer = sim->layer_of[i];
        const bool is_block = kind->cost->layers[layer]->is_block;
        raise_held(!is_block && i == 0                      ? &facts->embedding
                   : !is_block && i == sim->n_cutpoints - 1 ? &facts->head
                                                            : &facts->block,
                   &kind->layers[layer].held);
    }
}

static double parameters_unless_block(const sc_sim *sim, const sc_kind_state *kind, int cutpoint)
{
    const int layer = sim->layer_of[cutpoint];
    return kind->cost->layers[layer]->is_block
               ? 0
               : sc_held_parameters(kind->layers[layer].sums.parameters);
}

static double block_parameters(const sc_sim *sim, const sc_kind_state *kind, const sc_sums *stage,
                               int first, int end)
{
    return sc_held_parameters(stage->parameters) - parameters_unless_block(sim, kind, first) -
           (end - 1 > first ? parameters_unless_block(sim, kind, end - 1) : 0);
}

/* --bytes-per-parameter says what the state is, whatever the record knows. */
static void ask_framework(const sc_sim *sim, int rank, holding *h, double *parts)
{
    const sc_kind_state *kind = sim->ranks[rank].kind;
    sc_holding *facts = &h->facts;
    facts->model = sim->problem.costs->sources.model;
    facts->job = &sim->job;
    facts->layout = &sim->layout;
    facts->working_scale = sc_kind_factor(kind, SC_FACTOR_WORKING);
    facts->rank = rank;
    facts->in_flight = sim->ranks[rank].in_flight;
    facts->tied_parameters = h->maxima[SC_MAX_OF_TIED];
    facts->message_bytes = h->messages / 2;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        facts->parameters[c] = h->parameters[c];
        facts->whole[c] = kind->classes[c].whole;
        facts->n_shards[c] = sim->sharding.groups[c].n_shards;
        facts->n_replicas[c] = sim->sharding.groups[c].n_replicas;
    }
    sc_memory peak;
    memcpy(peak.of, parts, sizeof peak.of);
    /* A framework's chunked loss may hold more than its whole one. Both hold what is promised. */
    if (sim->is_relaxed && sim->layout.loss == SC_LOSS_CHUNKED && facts->head.logits > 0)
        peak = (sc_memory){{[SC_MEMORY_OPTIMIZER] = parts[SC_MEMORY_OPTIMIZER],
                            [SC_MEMORY_ACTIVATIONS] = parts[SC_MEMORY_ACTIVATIONS]}};
    else
        sim->hold(facts, &peak);
    const int first = sim->problem.bytes_per_parameter > 0 ? SC_MEMORY_ACTIVATIONS : 0;
    for (int part = first; part < SC_MEMORY_RESERVE; part++)
        parts[part] = peak.of[part];
}

/* The frameworks that we export count what PyTorch's split pass holds (framework/torch_pipeline.h).
 */
static bool record_counts_deferred(const sc_sim *sim)
{
    return sim->hold && sc_framework_of(&sim->job)->checked && sc_sim_splits_in_pytorch(sim);
}

/* What deferred weight passes add to the microbatches in flight. Once a step has no more to start,
 * each that is deferred is one less in flight. The running backward pass keeps its own too. */
static double deferred_weights_bytes(const sc_sim *sim, int stage, double kept, double deferred)
{
    const sc_pipeline shape = sc_layout_pipeline(&sim->layout);
    const int rank = sim->rank_of[stage], n_deferred = sim->ranks[rank].deferred;
    const int beside = sc_schedule_deferred_beside(shape, rank);
    return beside * deferred + (n_deferred - beside + 1) * sc_larger(deferred - kept, 0);
}

/* Adds so many stages like that one. Gives what one microbatch in flight holds in each. */
static double add_stages(const sc_sim *sim, int stage, int first, int end, int count, holding *h)
{
    const sc_sums sums = sc_sim_stage(sim, stage, first, end);
    const sc_kind_state *kind = sc_sim_kind_of(sim, stage);
    /* Most of a rank's chunks lie in the same run of equal layers as the one before. */
    const bool is_new = sim->run_end[first] < end || sim->run_end[first] != h->run_end;
    h->run_end = sim->run_end[end - 1];
    if (is_new)
        sc_sim_raise_maxima(sim, kind, first, end, h->maxima);
    const int blocks = sim->blocks_before[end] - sim->blocks_before[first];
    h->most_blocks = SC_MAX(h->most_blocks, blocks);
    h->facts.n_blocks += count * blocks;
    for (int i = 0; sim->hold && i < count && h->facts.n_stages < SC_HELD_STAGES; i++) {
        h->facts.stage_parameters[h->facts.n_stages] =
            block_parameters(sim, kind, &sums, first, end);
        h->facts.stage_blocks[h->facts.n_stages++] = blocks;
    }
    h->facts.microbatch_bytes += count * (sums.saved_bytes - sums.dropped_bytes);
    if (sim->hold && is_new)
        add_held_layers(sim, kind, first, end, &h->facts);
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        h->parameters[c] += count * sums.parameters[c];
    if (sim->offload)
        h->hosted += count * sums.hosted_bytes * sim->ranks[sim->rank_of[stage]].in_flight /
                     sim->layout.chunks;
    if (sim->schedule.reruns_stages)
        h->activations += sums.dropped_bytes;
    if (sim->schedule.defers_weights && !record_counts_deferred(sim))
        h->activations +=
            count * deferred_weights_bytes(sim, stage, sums.saved_bytes - sums.dropped_bytes,
                                           sums.deferred_bytes);
    if (sim->layout.mesh.pp > 1) /* one message on its way in, and one on its way out */
        h->messages = 2 * kind->cost->largest_output_bytes;
    return sums.saved_bytes - sums.dropped_bytes;
}

static double add_up(const sc_sim *sim, int rank, holding *h, double *parts)
{
    const sc_kind_state *kind = sim->ranks[rank].kind;
    /* A tied matrix belongs to the first rank, and any other that uses it holds a copy. */
    h->parameters[SC_DENSE] += rank > 0 ? h->maxima[SC_MAX_OF_TIED] : 0;
    const bool keeps_gathered = sim->sharding.splits_weights && !sim->sharding.gathers_layers;
    sc_state_bytes state = {0};
    double gathered = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_class_state *own = &kind->classes[c];
        const double count = h->parameters[c];
        if (count == 0)
            continue;
        state.weights += count * own->held.weights;
        state.gradients += count * own->held.gradients;
        state.optimizer += count * own->held.optimizer;
        h->hosted += count * own->hosted_bytes;
        if (keeps_gathered && own->shards.ranks > 1)
            gathered += count * (own->whole.weights + own->whole.gradients);
    }
    parts[SC_MEMORY_WEIGHTS] = state.weights;
    parts[SC_MEMORY_GRADIENTS] = state.gradients;
    parts[SC_MEMORY_OPTIMIZER] = state.optimizer;
    parts[SC_MEMORY_ACTIVATIONS] = h->activations + h->maxima[SC_MAX_OF_TABLES];
    if (sim->layout.variant.ep_overlap == SC_SWITCH_YES && sim->layout.mesh.pp > 1 &&
        sim->layout.mesh.ep > 1 && !sim->problem.stand_in)
        parts[SC_MEMORY_ACTIVATIONS] +=
            h->facts.microbatch_bytes / sim->layout.chunks; /* One more pass warms up. */
    parts[SC_MEMORY_WORKING] = h->maxima[SC_MAX_OF_WORKING];
    parts[SC_MEMORY_BUFFERS] = h->messages + h->maxima[SC_MAX_OF_GATHERED] + gathered;
    parts[SC_MEMORY_RESERVE] = (double)kind->cluster.reserve_bytes;
    if (sim->hold)
        ask_framework(sim, rank, h, parts);
    double sum = 0;
    for (int i = 0; i < SC_N_MEMORY_PARTS; i++)
        sum += parts[i];
    return sum;
}

static sc_rank_bytes totals(const sc_sim *sim, int rank, holding *h, double *parts)
{
    const double device = add_up(sim, rank, h, parts);
    return (sc_rank_bytes){device, h->hosted * sc_kind_sharers(sim->ranks[rank].kind),
                           h->most_blocks};
}

static sc_rank_bytes of_stage(const sc_sim *sim, int stage, int first, int end)
{
    const int rank = sim->rank_of[stage];
    holding h = {0};
    double parts[SC_N_MEMORY_PARTS];
    const double each = add_stages(sim, stage, first, end, 1, &h);
    h.activations += each * sim->ranks[rank].in_flight;
    return totals(sim, rank, &h, parts);
}

static sc_rank_bytes of_rank(sc_sim *sim, const int *cut, int rank, double *parts)
{
    holding h = {0};
    const int *stages = &sim->stage_at[rank * sim->layout.chunks];
    for (int chunk = 0, end; chunk < sim->layout.chunks; chunk = end) {
        const int s = stages[chunk], size = cut[s + 1] - cut[s], run_end = sim->run_end[cut[s]];
        for (end = chunk + 1; end < sim->layout.chunks; end++)
            if (cut[stages[end] + 1] > run_end || cut[stages[end] + 1] - cut[stages[end]] != size)
                break;
        const double bytes = add_stages(sim, s, cut[s], cut[s + 1], end - chunk, &h);
        for (int i = chunk; i < end; i++)
            sim->stage_bytes[stages[i]] = bytes;
    }
    h.activations +=
        sc_schedule_peak_bytes(sc_layout_pipeline(&sim->layout), rank, sim->stage_bytes);
    return totals(sim, rank, &h, parts);
}

/* The cuts of a family give a rank the same stages again and again, or equal ones. */
static sc_rank_bytes of_known_rank(sc_sim *sim, const int *cut, int rank)
{
    sc_id key = sc_key_add(sim->generation,
                           &(int){rank * (SC_MAX_CUTPOINTS + 1) + sim->layout.recompute.blocks},
                           sizeof(int));
    for (int chunk = 0; chunk < sim->layout.chunks; chunk++) {
        const int *bounds = &cut[sc_sim_stage_at(sim, rank, chunk)],
                  run_end = sim->run_end[bounds[0]];
        const int place = run_end < bounds[1] ? bounds[0] : SC_MAX_CUTPOINTS + run_end;
        key = sc_key_add(key, &(int){place * (SC_MAX_CUTPOINTS + 1) + bounds[1] - bounds[0]},
                         sizeof(int));
    }
    sc_known_bytes *known = &sim->known_bytes[key % SC_KNOWN_BYTES];
    if (known->key != key) {
        double parts[SC_N_MEMORY_PARTS];
        *known = (sc_known_bytes){key, of_rank(sim, cut, rank, parts)};
    }
    return known->bytes;
}

/* A device that has less memory than the roomiest counts as fuller by the difference. */
static double handicap_bytes(const sc_sim *sim, int rank)
{
    int64_t most = 0;
    for (int k = 0; k < sc_problem_kinds(&sim->problem); k++)
        most = SC_MAX(most, sim->kinds[k].cluster.memory_bytes);
    return (double)(most - sim->ranks[rank].kind->cluster.memory_bytes);
}

double sc_sim_stage_bytes(const sc_sim *sim, int stage, int first, int end)
{
    return of_stage(sim, stage, first, end).device + handicap_bytes(sim, sim->rank_of[stage]);
}

double sc_sim_rank_bytes(sc_sim *sim, const int *cut, int rank, double *parts)
{
    return of_rank(sim, cut, rank, parts).device;
}

double sc_sim_peak_below(sc_sim *sim, const int *cut, double enough_bytes, int *fullest)
{
    const int pp = sim->layout.mesh.pp, first = *fullest;
    double peak = 0;
    for (int i = 0; i < pp && peak < enough_bytes; i++) {
        const int rank = (first + i) % pp;
        const double bytes = of_known_rank(sim, cut, rank).device + handicap_bytes(sim, rank);
        *fullest = bytes > peak ? rank : *fullest;
        peak = sc_larger(peak, bytes);
    }
    return peak;
}

double sc_sim_peak_bytes(sc_sim *sim, const int *cut)
{
    return sc_sim_peak_below(sim, cut, INFINITY, &(int){0});
}

double sc_sim_host_bytes(sc_sim *sim, const int *cut)
{
    double most = 0, parts[SC_N_MEMORY_PARTS];
    for (int rank = 0; sim->offload && rank < sim->layout.mesh.pp; rank++)
        most = sc_larger(most, of_rank(sim, cut, rank, parts).host);
    return most;
}

static bool fits(const sc_sim *sim, int rank, sc_rank_bytes bytes)
{
    const sc_cluster *cluster = &sim->ranks[rank].kind->cluster;
    const int64_t host_limit = cluster->host_memory_bytes;
    if (bytes.device <= sc_fitting_bytes(cluster->memory_bytes) &&
        (!host_limit || bytes.host <= sc_fitting_bytes(host_limit)))
        return true;
    sim->overflows->any++;
    sim->overflows->curable += bytes.most_blocks > sim->layout.recompute.blocks;
    sim->overflows->head += rank == sim->rank_of[sc_layout_stages(&sim->layout) - 1];
    return false;
}

sc_overflows sc_sim_overflows(const sc_sim *sim)
{
    return *sim->overflows;
}

bool sc_sim_stage_fits(const sc_sim *sim, int stage, int first, int end)
{
    return fits(sim, sim->rank_of[stage], of_stage(sim, stage, first, end));
}

bool sc_sim_rank_fits(sc_sim *sim, const int *cut, int rank)
{
    return fits(sim, rank, of_known_rank(sim, cut, rank));
}

bool sc_sim_fits(sc_sim *sim, const int *cut)
{
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++)
        if (!sc_sim_rank_fits(sim, cut, rank))
            return false;
    return true;
}
