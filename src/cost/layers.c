/* Prices all layers of a shard once, and keeps them with their sums. */
#include "cost/layers.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cost/one_layer.h"
#include "cost/overhead.h"
#include "cost/store.h"

static void index_layer_rows(sc_costs *costs)
{
    const sc_cost_sources *sources = &costs->sources;
    const sc_profile *profile = sources->profile;
    sc_map seen = {0}, *row_at = &costs->store->table_row_at;
    for (int64_t i = 0; i < profile->n_layers; i++) {
        const sc_layer_row *row = &profile->layers[i];
        if (!sources->model && sc_profile_job(profile, row->run)->model != sources->table)
            continue;
        if (sc_map_get(&seen, sc_shard_key(row->shard, 0)) < 0)
            SC_APPEND(costs->profiled, costs->n_profiled, row->shard);
        sc_map_put(&seen, sc_shard_key(row->shard, 0), 0);
        for (int cutpoint = row->first; !sources->model && cutpoint <= row->last; cutpoint++) {
            const int64_t old = sc_map_get(row_at, sc_shard_key(row->shard, cutpoint));
            if (old < 0 || sc_profile_run_time(profile, profile->layers[old].run) <=
                               sc_profile_run_time(profile, row->run))
                sc_map_put(row_at, sc_shard_key(row->shard, cutpoint), i);
            costs->n_cutpoints = SC_MAX(costs->n_cutpoints, cutpoint + 1);
        }
    }
    sc_map_free(&seen);
}

static const sc_part *experts_of(const sc_layer *layer)
{
    for (const sc_part *part = layer->parts; part < layer->parts + layer->n_parts; part++)
        if (part->kind == SC_PART_EXPERTS)
            return part;
    return NULL;
}

static bool have_like_experts(const sc_layer *first, const sc_layer *second)
{
    const sc_part *a = experts_of(first), *b = experts_of(second);
    return first->input_width == second->input_width && a->experts == b->experts &&
           a->top_k == b->top_k && a->width == b->width && a->latent_width == b->latent_width &&
           a->gated == b->gated && a->bias == b->bias;
}

static int find_expert_layer(const sc_model *model)
{
    int found = -1;
    for (int i = 0; model && i < model->n_layers; i++) {
        if (!model->layers[i].is_block || !experts_of(&model->layers[i]))
            continue;
        if (found >= 0 && !have_like_experts(&model->layers[found], &model->layers[i]))
            return -1;
        found = i;
    }
    return found;
}

sc_costs *sc_costs_create(const sc_cost_sources *sources)
{
    const sc_model *model = sources->model;
    sc_costs *costs = sc_alloc(1, sizeof *costs);
    *costs = (sc_costs){.sources = *sources,
                        .factors = sc_overhead_factors(sources),
                        .n_cutpoints = model ? model->n_cutpoints : 0,
                        .expert_layer = sources->job.mean_seq_len ? -1 : find_expert_layer(model),
                        .store = sc_alloc(1, sizeof(sc_cost_store))};
    if (sources->profile) {
        costs->store->timings = sc_timings_create(sources->profile);
        index_layer_rows(costs);
    }
    if (sc_overhead_uses_gloo(sources))
        sc_links_use_gloo(sources->links);
    costs->n_layers = model ? model->n_layers : costs->n_cutpoints;
    costs->layer_of = sc_alloc(costs->n_cutpoints, sizeof *costs->layer_of);
    costs->uses = sc_alloc(costs->n_layers, sizeof *costs->uses);
    costs->ends = sc_alloc(costs->n_layers, sizeof *costs->ends);
    for (int i = 0; i < costs->n_cutpoints; i++) {
        const int layer = costs->layer_of[i] = model ? model->layer_of[i] : i;
        costs->uses[layer]++;
        costs->ends[layer] = i + 1;
    }
    for (int layer = 0; model && layer < model->n_layers; layer++)
        for (int i = 0; i < model->layers[layer].n_parts; i++)
            costs->has_tied |= model->layers[layer].parts[i].tied;
    return costs;
}

static void forget_shards(sc_cost_store *store)
{
    for (int i = 0; i < store->n_shards; i++) {
        free(store->shards[i]->why);
        free(store->shards[i]->layers);
        free(store->shards[i]->own);
        free(store->shards[i]);
    }
    for (int i = 0; i < SC_KNOWN_KERNELS; i++) {
        free(store->kernels[i]);
        store->kernels[i] = NULL;
    }
    for (int i = 0; i < SC_KNOWN_WORKS; i++)
        sc_work_free(store->works[i].work);
    memset(store->works, 0, sizeof store->works);
    free(store->experts);
    sc_map_free(&store->experts_at);
    store->experts = NULL;
    store->n_experts = 0;
    free(store->shards);
    sc_map_free(&store->shard_at);
    store->shards = NULL;
    store->n_shards = 0;
}

int64_t sc_costs_priced_layers(const sc_costs *costs)
{
    return (int64_t)costs->store->n_shards * costs->n_layers;
}

void sc_costs_forget(sc_costs *costs)
{
    forget_shards(costs->store);
}

void sc_costs_set_factors(sc_costs *costs, const sc_factors *factors)
{
    bool same_times = true;
    for (int i = 0; i < SC_FIRST_MEMORY_FACTOR; i++)
        same_times &= costs->factors.of[i] == factors->of[i];
    if (!same_times)
        forget_shards(costs->store);
    costs->factors = *factors;
    sc_links_set_factors(costs->sources.links, factors);
}

bool sc_costs_has_doubt(const sc_costs *costs, sc_doubt doubt)
{
    return doubt == SC_DOUBT_NOISE ? costs->store->met_noise
                                   : sc_links_have_extrapolated(costs->sources.links);
}

void sc_costs_lean(sc_costs *costs, sc_doubt doubt, int lean)
{
    forget_shards(costs->store);
    if (doubt == SC_DOUBT_NOISE)
        costs->store->noise_lean = lean;
    else
        sc_links_lean(costs->sources.links, lean);
}

void sc_costs_free(sc_costs *costs)
{
    if (!costs)
        return;
    forget_shards(costs->store);
    sc_timings_free(costs->store->timings);
    sc_map_free(&costs->store->table_row_at);
    free(costs->store);
    free(costs->profiled);
    free(costs->ends);
    free(costs->uses);
    free(costs->layer_of);
    free(costs);
}

sc_costs *sc_costs_fork(const sc_costs *costs)
{
    sc_cost_sources sources = costs->sources;
    sources.links = sc_links_fork(sources.links);
    sc_costs *fork = sc_costs_create(&sources);
    sc_costs_set_factors(fork, &costs->factors);
    return fork;
}

void sc_costs_free_fork(sc_costs *fork)
{
    sc_links *links = fork->sources.links;
    sc_costs_free(fork);
    sc_links_free(links);
}

static void add_to_sums(sc_shard_cost *out, const sc_layer_cost *layer, double uses, bool is_last)
{
    const sc_footprint *f = &layer->footprint;
    const double work_s =
        layer->pass_s[SC_FORWARD] + layer->pass_s[SC_INPUT_GRAD] + layer->pass_s[SC_WEIGHT_GRAD];
    out->total_s += uses * work_s;
    out->forward_s += uses * layer->pass_s[SC_FORWARD];
    out->sent_s += uses * layer->sent_s;
    out->flops += uses * layer->flops;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        out->parameters[c] += uses * sc_parameters_in(f, c, false);
    out->saved_bytes += uses * (double)(f->saved_bytes - f->table_bytes - f->logit_bytes);
    out->unselected_bytes += uses * (double)(f->saved_bytes - f->selective_bytes);
    out->working_bytes += (double)f->working_bytes;
    out->largest_layer_bytes = SC_MAX(out->largest_layer_bytes,
                                      f->logits ? 0 : (double)(f->saved_bytes + f->working_bytes));
    out->largest_output_bytes =
        SC_MAX(out->largest_output_bytes, is_last ? 0 : (double)f->output_bytes);
    if (!is_last)
        out->least_output_bytes = SC_MIN(out->least_output_bytes, f->output_bytes);
}

/* Multi-token prediction gives the head a block of its own. */
static bool may_have_experts(const sc_costs *costs, int layer)
{
    const sc_model *model = costs->sources.model;
    return model && (experts_of(&model->layers[layer]) ||
                     (costs->sources.job.mtp > 0 && costs->ends[layer] == costs->n_cutpoints));
}

/* A shard takes its layers without experts from `dense`. One with an ep of 0 is such a one, and has
 * no others. */
static void price_shard(const sc_costs *costs, int gpus, sc_shard_cost *out,
                        const sc_shard_cost *dense)
{
    const bool shares = dense && dense->coverage == SC_COVERED, is_dense = out->shard.ep == 0;
    sc_shard shard = out->shard;
    sc_error err;
    int n_own = 0;
    shard.ep += is_dense;
    for (int i = 0; i < costs->n_layers; i++)
        n_own += shares ? !dense->layers[i] : !is_dense || !may_have_experts(costs, i);
    sc_layer_cost *next = out->own = sc_alloc(n_own, sizeof *out->own);
    out->layers = sc_alloc(costs->n_layers, sizeof(sc_layer_cost *));
    out->least_output_bytes = costs->n_cutpoints > 1 ? INT64_MAX : 0;
    for (int i = 0; i < costs->n_layers; i++) {
        if (is_dense && may_have_experts(costs, i))
            continue;
        if (shares && dense->layers[i]) {
            out->layers[i] = dense->layers[i];
        } else {
            out->coverage = sc_cost_price_layer(costs, i, shard, gpus, next, &err);
            if (out->coverage != SC_COVERED)
                break;
            if (!costs->sources.model && i > 0)
                next->footprint.input_bytes =
                    SC_MIN(out->layers[i - 1]->footprint.output_bytes, next->footprint.saved_bytes);
            out->layers[i] = next++;
        }
        add_to_sums(out, out->layers[i], costs->uses[i],
                    costs->layer_of[costs->n_cutpoints - 1] == i && costs->uses[i] == 1);
    }
    if (out->coverage != SC_COVERED)
        out->why = sc_strdup(err.message);
}

static sc_id key_of(sc_shard shard, sc_variant variant, int gpus)
{
    return sc_key_add(sc_shard_key(shard, gpus), &variant, sizeof variant);
}

static const sc_shard_cost *remember(const sc_costs *costs, sc_shard shard, sc_variant variant,
                                     int gpus, const sc_shard_cost *dense)
{
    sc_shard_cost *cost = sc_alloc(1, sizeof *cost);
    sc_costs varied = *costs;
    varied.sources.job = sc_job_varied(&costs->sources.job, &variant);
    cost->shard = shard;
    price_shard(&varied, gpus, cost, dense);
    return sc_store_add(costs->store, key_of(shard, variant, gpus), cost);
}

const sc_shard_cost *sc_costs_of_variant(sc_costs *costs, sc_shard shard, sc_variant variant,
                                         int gpus)
{
    /* Only where groups do not fill a node evenly does it matter whether there is a second node. */
    const int per_node = costs->sources.gpus_per_node, experts = shard.ep * SC_MAX(variant.etp, 1);
    const bool even = per_node % (shard.tp * shard.cp) == 0 && per_node % experts == 0;
    const int among = gpus <= per_node && !even ? 1 : per_node;
    /* Expert parallelism leaves the layers without experts as they are. */
    sc_variant plain = variant;
    plain.dispatcher = SC_DISPATCH_ALLTOALL;
    plain.ep_overlap = SC_SWITCH_NO;
    plain.etp = 1;
    /* Without traffic the dispatchers differ only in the copies that they hold. */
    variant = experts == 1 && variant.dispatcher != SC_DISPATCH_ALLGATHER ? plain : variant;
    const sc_shard_cost *cost = sc_store_find(costs->store, key_of(shard, variant, among));
    if (cost)
        return cost;
    const sc_shard without = {shard.microbatch, shard.tp, shard.cp, 0};
    const sc_shard_cost *dense = sc_store_find(costs->store, key_of(without, plain, among));
    return remember(costs, shard, variant, among,
                    dense ? dense : remember(costs, without, plain, among, NULL));
}

const sc_shard_cost *sc_costs_of(sc_costs *costs, sc_shard shard, int gpus)
{
    const sc_job usual = sc_job_resolved(&costs->sources.job);
    return sc_costs_of_variant(costs, shard, sc_variant_of(&usual), gpus);
}
