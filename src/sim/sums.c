#include "sim/sums.h"

#include "base/alloc.h"
#include "cost/estimate.h"
#include "sim/offload.h"

#include <math.h>

/* ZeRO-2 reduces a layer's gradients in every backward pass, and ZeRO-3 also gathers its weights
 * for both passes. Each runs beside a neighbouring layer, for which this one stands. */
static void add_shard_traffic(const sc_sim *sim, const sc_layer_cost *cost,
                              const sc_rank_state *rank, sc_layer_figures *out)
{
    sc_links *links = sc_kind_links(rank->kind);
    const bool gathers = sim->sharding.gathers_layers;
    double counts[SC_N_PARAMETER_CLASSES];
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_class_state *own = &rank->kind->classes[c];
        counts[c] = sc_parameters_in(&cost->footprint, c, true);
        /* The running layer and the next are gathered, and one layer's gradients wait. */
        if (own->shards.ranks > 1)
            out->maxima[SC_MAX_OF_GATHERED] +=
                counts[c] * (own->whole.gradients + (gathers ? 2 * own->whole.weights : 0));
    }
    sc_price backward = sc_sim_price_parameters(sim, SC_REDUCE_SCATTER, counts, rank);
    const sc_price gather = {
        gathers ? sc_sim_price_parameters(sim, SC_ALL_GATHER, counts, rank).s : 0, backward.source};
    backward.s += gather.s;
    sc_sums *sums = &out->sums;
    sums->forward_s +=
        sc_tally_add(&out->shard_traffic, sc_links_exposed(links, gather, sums->forward_s));
    /* Recomputation hides more of it. Under block:K only the recomputed blocks gain that. */
    const double behind_s = sums->backward_s + sums->weights_s;
    const sc_price rerun = sc_links_exposed(links, backward, behind_s + sums->recompute_s),
                   exposed = sim->layout.recompute.kind == SC_RECOMPUTE_BLOCK
                                 ? sc_links_exposed(links, backward, behind_s)
                                 : rerun;
    sums->backward_s += sc_tally_add(&out->shard_traffic, exposed);
    sums->recompute_s -= exposed.s - rerun.s;
}

static double traffic_s(const sc_layer_cost *cost, bool backward, const sc_straggler *slow)
{
    double sum_s = 0;
    for (sc_tier tier = 0; tier < SC_N_TIERS; tier++)
        sum_s += slow->links[tier] * cost->tier_s[backward][tier];
    return sum_s;
}

/* Liger's kernel takes so many tokens at a time that their logits are as large as its input. */
static int loss_chunks(const sc_sim *sim, const sc_footprint *f)
{
    const sc_job *job = &sim->problem.costs->sources.job;
    if (!f->logits || sim->layout.loss == SC_LOSS_FULL || sim->problem.stand_in)
        return 1;
    const int own = sc_job_traits(job)->loss_chunks;
    const int sequences = sim->layout.microbatch * (job->method == SC_METHOD_DPO ? 2 : 1);
    const double tokens = (double)sequences * job->seq_len / sim->layout.mesh.cp,
                 vocab = (double)f->logits / tokens, width = (double)f->largest_parameter / vocab;
    return sim->layout.loss == SC_LOSS_FUSED ? (int)fmin(ceil(vocab / width), tokens)
           : own                             ? own
                                             : SC_USUAL_LOSS_CHUNKS;
}

/* In chunks, the loss goes backward at once: its tensors are temporaries of one chunk, and what it
 * saves is its input's gradient. A fused kernel keeps the matrix's gradient until backward too. */
static sc_footprint footprint_as_run(const sc_sim *sim, const sc_footprint *whole)
{
    sc_footprint f = *whole;
    if (sim->problem.stand_in) {
        f.saved_bytes -= f.extra_saved_bytes;
        f.working_bytes -= f.extra_working_bytes;
        f.deferring_bytes -= f.extra_working_bytes;
    }
    const int chunks = loss_chunks(sim, &f);
    if (chunks == 1)
        return f;
    const int64_t matrix_bytes =
        f.largest_parameter * sc_dtype_bytes(sc_job_dtype(&sim->problem.costs->sources.job));
    f.saved_bytes += f.input_bytes - f.logit_bytes;
    f.saved_bytes += sim->layout.loss == SC_LOSS_FUSED && !sim->problem.costs->sources.job.lora
                         ? matrix_bytes
                         : 0;
    f.working_bytes = f.deferring_bytes = (f.logit_bytes + f.working_bytes) / chunks;
    f.deferred_bytes = 0;
    return f;
}

static sc_held_layer held_layer(const sc_footprint *f, const sc_layer_figures *figures)
{
    const sc_sums *sums = &figures->sums;
    sc_held_layer held = {.largest_parameter = (double)f->largest_parameter,
                          .input_bytes = (double)f->input_bytes,
                          .output_bytes = (double)f->output_bytes,
                          .saved_bytes = sums->saved_bytes - sums->dropped_bytes,
                          .dropped_bytes = sums->dropped_bytes,
                          .working_bytes = figures->maxima[SC_MAX_OF_WORKING],
                          .logits = (double)f->logits};
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        held.parameters[c] = sc_parameters_in(f, c, true);
    return held;
}

/* PyTorch's pipelining splits a backward pass by calling autograd once for each parameter, and each
 * call walks the stage's graph. These are its host's times for a block, measured in release 2.13
 * on Llama blocks too small to compute anything. */
#define SPLIT_BACKWARD_S 0.72e-3
#define GRAPH_WALK_S 0.12e-3 /* for each block of the stage */

static double split_backward_wait_s(const sc_sim *sim, const sc_layer_cost *cost, double weights_s)
{
    if (!cost->is_block || !sim->problem.costs->sources.model || !sc_sim_splits_in_pytorch(sim))
        return 0;
    const double blocks =
        (double)sim->blocks_before[sim->n_cutpoints] / sc_layout_stages(&sim->layout);
    return sc_estimate_host_wait(SPLIT_BACKWARD_S + GRAPH_WALK_S * blocks, weights_s);
}

/* A slow device stretches only what it computes, and a slow link only what crosses it. */
sc_layer_figures sc_sim_figures(const sc_sim *sim, int layer, const sc_rank_state *rank)
{
    const sc_straggler *slow = &rank->slow;
    const sc_kind_state *kind = rank->kind;
    const sc_layer_cost *cost = kind->cost->layers[layer];
    const sc_footprint footprint = footprint_as_run(sim, &cost->footprint), *f = &footprint;
    const sc_layout *layout = &sim->layout;
    const double kept = sc_kind_factor(kind, SC_FACTOR_ACTIVATIONS);
    const double chunking_s = sim->is_relaxed ? 0 : (loss_chunks(sim, f) - 1) * cost->chunk_s;
    const double forward_s =
                     slow->compute * (cost->pass_s[SC_FORWARD] - cost->traffic_s[0] + chunking_s),
                 backward_s = slow->compute * (cost->pass_s[SC_INPUT_GRAD] - cost->traffic_s[1]),
                 weights_s = slow->compute *
                             (cost->pass_s[SC_WEIGHT_GRAD] +
                              split_backward_wait_s(sim, cost, cost->pass_s[SC_WEIGHT_GRAD])),
                 update_s = slow->compute * cost->pass_s[SC_UPDATE];
    const double forward_traffic_s = traffic_s(cost, false, slow),
                 backward_traffic_s = traffic_s(cost, true, slow);
    sc_layer_figures out = {
        .compute_s = forward_s + backward_s + weights_s,
        .traffic_s = forward_traffic_s + backward_traffic_s,
        .sums = {.forward_s = forward_s + forward_traffic_s,
                 .backward_s = backward_s + backward_traffic_s,
                 .weights_s = weights_s,
                 .saved_bytes = kept * (double)(f->saved_bytes - f->table_bytes) +
                                cost->is_block * sc_kind_factor(kind, SC_FACTOR_STREAM) *
                                    (double)f->input_bytes,
                 .deferred_bytes = kept * (double)f->deferred_bytes},
        .maxima = {[SC_MAX_OF_TABLES] = (double)f->table_bytes,
                   [SC_MAX_OF_TIED] = (double)f->tied_parameters}};
    sc_sums *sums = &out.sums;
    sums->update_s = f->parameters == 0 ? update_s : 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES && f->parameters > 0; c++) {
        sums->parameters[c] = sc_parameters_in(f, c, false);
        if (kind->classes[c].whole.gradients > 0)
            sums->update_s += update_s * sums->parameters[c] / (double)f->parameters /
                              kind->classes[c].shards.ranks;
    }

    if (layout->recompute.kind == SC_RECOMPUTE_SELECTIVE) {
        sums->recompute_s = slow->compute * cost->selective_s;
        sums->dropped_bytes = kept * (double)f->selective_bytes;
    } else if (layout->recompute.kind != SC_RECOMPUTE_NONE && cost->is_block &&
               !sim->schedule.reruns_stages) {
        sums->recompute_s = sums->forward_s;
        sums->dropped_bytes = sc_larger(sums->saved_bytes - (double)f->input_bytes, 0);
    }
    if (sim->problem.costs->sources.job.method == SC_METHOD_DPO) {
        /* The reference model's pass, which keeps nothing. */
        sums->forward_s *= 2;
        out.compute_s += forward_s;
        out.traffic_s += forward_traffic_s;
    }
    const int64_t working = sim->schedule.defers_weights ? f->deferring_bytes : f->working_bytes;
    out.maxima[SC_MAX_OF_WORKING] = sc_kind_factor(kind, SC_FACTOR_WORKING) * (double)working +
                                    sc_kind_factor(kind, SC_FACTOR_LOGITS) * cost->remote_logits +
                                    sums->dropped_bytes;
    if (sim->sharding.reduces_layers)
        add_shard_traffic(sim, cost, rank, &out);
    if (sim->offload)
        sc_offload_layer(sim, kind, cost, &out);
    if (sim->hold)
        out.held = held_layer(f, &out);
    return out;
}

static void add_up(const sc_sim *sim, const sc_rank_state *rank, sc_sums *before)
{
    sc_layer_figures *layers = rank->kind->layers;
    for (int i = 0; i < rank->kind->costs->n_layers; i++)
        layers[i] = sc_sim_figures(sim, i, rank);
    sc_sums sums = {0};
    for (int i = 0; i < sim->n_cutpoints; i++)
        before[i + 1] = sums = sc_sums_combine(&sums, &layers[sim->layer_of[i]].sums, 1);
}

static void add_up_stragglers(sc_sim *sim)
{
    sc_rank_state *const end = sim->ranks + sim->layout.mesh.pp;
    const int n_bounds = sim->n_cutpoints + 1;
    int count = 0;
    for (sc_rank_state *rank = sim->ranks; rank < end; rank++) {
        rank->before = rank->kind->before;
        count += rank->kind->cluster.n_stragglers && sc_straggler_is_slow(&rank->slow);
    }
    free(sim->own_before);
    sc_sums *next = sim->own_before =
        count ? sc_alloc((int64_t)count * n_bounds, sizeof *next) : NULL;
    for (sc_rank_state *rank = sim->ranks; next && rank < end; rank++)
        if (sc_straggler_is_slow(&rank->slow)) {
            add_up(sim, rank, next);
            rank->before = next;
            next += n_bounds;
        }
}

static void add_up_least(sc_sim *sim)
{
    for (int i = 0; i < sim->n_cutpoints; i++) {
        sc_sums least = sim->spans[0]->layers[sim->layer_of[i]].sums;
        for (int span = 1; span < sim->n_spans; span++) {
            const sc_sums *other = &sim->spans[span]->layers[sim->layer_of[i]].sums;
            least.forward_s = SC_MIN(least.forward_s, other->forward_s);
            least.backward_s = SC_MIN(least.backward_s, other->backward_s);
            least.weights_s = SC_MIN(least.weights_s, other->weights_s);
            least.update_s = SC_MIN(least.update_s, other->update_s);
            least.recompute_s = SC_MIN(least.recompute_s, other->recompute_s);
        }
        sim->mixed_least[i + 1] = sc_sums_combine(&sim->mixed_least[i], &least, 1);
    }
}

void sc_sim_add_up(sc_sim *sim)
{
    add_up_stragglers(sim); /* They come first, since they use `layers` as scratch. */
    for (int span = 0; span < sim->n_spans; span++)
        add_up(sim, &(sc_rank_state){.kind = sim->spans[span], .slow = sc_straggler_healthy(0)},
               sim->spans[span]->before);
    if (sim->n_spans > 1)
        add_up_least(sim);
    sim->least = sim->n_spans > 1 ? sim->mixed_least : sim->spans[0]->before;
}

void sc_sim_raise_maxima(const sc_sim *sim, const sc_kind_state *kind, int first, int end,
                         double *maxima)
{
    for (int i = first; i < end; i = sim->run_end[i]) {
        const double *layer = kind->layers[sim->layer_of[i]].maxima;
        for (int which = 0; which < SC_N_MAXIMA; which++)
            maxima[which] = SC_MAX(maxima[which], layer[which]);
    }
}
