#include "cost/layers.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"
#include "cost/estimate.h"
#include "model/lower.h"
#include "model/traits.h"
#include "profile/timing.h"

#include <string.h>

struct sc_cost_store {
    sc_timings *timings;
    sc_shard_cost **shards;
    int n_shards;
    sc_map shard_at, table_row_at;
};

static sc_id shard_key(sc_shard shard, int cutpoint)
{
    const int numbers[] = {shard.microbatch, shard.tp, shard.cp, shard.ep, cutpoint};
    return sc_hash_bytes(SC_HASH_START, numbers, sizeof numbers);
}

static void index_layer_rows(sc_costs *costs)
{
    const sc_cost_sources *sources = &costs->sources;
    const sc_profile *profile = sources->profile;
    sc_map seen = {0}, *row_at = &costs->store->table_row_at;
    for (int64_t i = 0; i < profile->n_layers; i++) {
        const sc_layer_row *row = &profile->layers[i];
        if (!sources->model && sc_profile_job(profile, row->run)->model != sources->table)
            continue;
        if (sc_map_get(&seen, shard_key(row->shard, 0)) < 0)
            SC_APPEND(costs->profiled, costs->n_profiled, row->shard);
        sc_map_put(&seen, shard_key(row->shard, 0), 0);
        for (int cutpoint = row->first; !sources->model && cutpoint <= row->last; cutpoint++) {
            const int64_t old = sc_map_get(row_at, shard_key(row->shard, cutpoint));
            if (old < 0 || sc_profile_run_time(profile, profile->layers[old].run) <=
                               sc_profile_run_time(profile, row->run))
                sc_map_put(row_at, shard_key(row->shard, cutpoint), i);
            costs->n_cutpoints = SC_MAX(costs->n_cutpoints, cutpoint + 1);
        }
    }
    sc_map_free(&seen);
}

sc_costs *sc_costs_create(const sc_cost_sources *sources)
{
    const sc_model *model = sources->model;
    sc_costs *costs = sc_alloc(1, sizeof *costs);
    *costs =
        (sc_costs){.sources = *sources,
                   .factors = sources->hardware ? sources->hardware->factors : sc_factors_neutral(),
                   .n_cutpoints = model ? model->n_cutpoints : 0,
                   .store = sc_alloc(1, sizeof(sc_cost_store))};
    if (sources->profile) {
        costs->factors.of[SC_FACTOR_STEP] = 0; /* Only a calibration adds to what was measured. */
        costs->store->timings = sc_timings_create(sources->profile);
        index_layer_rows(costs);
    }
    if (model && sc_target_traits_of(sources->job.target)->eager)
        sc_factors_make_eager(&costs->factors);
    costs->n_layers = model ? model->n_layers : costs->n_cutpoints;
    costs->layer_of = sc_alloc(costs->n_cutpoints, sizeof *costs->layer_of);
    costs->uses = sc_alloc(costs->n_layers, sizeof *costs->uses);
    for (int i = 0; i < costs->n_cutpoints; i++)
        costs->uses[costs->layer_of[i] = model ? model->layer_of[i] : i]++;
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
        free(store->shards[i]);
    }
    free(store->shards);
    sc_map_free(&store->shard_at);
    store->shards = NULL;
    store->n_shards = 0;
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

void sc_costs_free(sc_costs *costs)
{
    if (!costs)
        return;
    forget_shards(costs->store);
    sc_timings_free(costs->store->timings);
    sc_map_free(&costs->store->table_row_at);
    free(costs->store);
    free(costs->profiled);
    free(costs->uses);
    free(costs->layer_of);
    free(costs);
}

static const sc_layer_row *table_row(const sc_costs *costs, int cutpoint, sc_shard shard)
{
    const int64_t at = sc_map_get(&costs->store->table_row_at, shard_key(shard, cutpoint));
    return at < 0 ? NULL : &costs->sources.profile->layers[at];
}

static sc_timing timing_of(const sc_costs *costs, const sc_work *work)
{
    if (!costs->store->timings)
        return (sc_timing){0};
    char *text = sc_work_text(work);
    const sc_timing timing =
        sc_timings_find(costs->store->timings, costs->sources.class_id, sc_hash_text(text));
    free(text);
    return timing;
}

/* A layer as it is stored, without traffic or the optimizer of a model. Sets only the times, and
 * for a table the bytes. */
static sc_coverage look_up(const sc_costs *costs, int layer, sc_shard shard, sc_layer_cost *out)
{
    sc_timing timing = {0};
    sc_work *work;
    sc_error ignored;
    const sc_layer_row *row = costs->sources.model ? NULL : table_row(costs, layer, shard);
    if (row) {
        timing = sc_timings_find(costs->store->timings, costs->sources.class_id, row->work);
        out->footprint = (sc_footprint){.parameters = row->parameters,
                                        .saved_bytes = row->saved_bytes,
                                        .output_bytes = row->output_bytes};
    } else if (costs->sources.model && costs->sources.profile &&
               sc_lower(costs->sources.model, layer, &costs->sources.job, shard, &work, &ignored) ==
                   SC_OK) {
        timing = timing_of(costs, work);
        sc_work_free(work);
    }
    memcpy(out->pass_s, timing.pass_s, sizeof out->pass_s);
    return !timing.found ? SC_NOT_MEASURED : timing.out_of_memory ? SC_OUT_OF_MEMORY : SC_COVERED;
}

static int64_t between(int64_t low, int64_t high, double share)
{
    return sc_whole((double)low + share * (double)(high - low));
}

/* Between the nearest measured microbatch sizes on both sides. Never beyond them. */
static sc_coverage interpolate(const sc_costs *costs, int layer, sc_shard shard, sc_layer_cost *out)
{
    sc_layer_cost ends[2] = {0};
    int sizes[2] = {0, 0};
    for (int i = 0; i < costs->n_profiled; i++) {
        const sc_shard other = costs->profiled[i];
        const int side = other.microbatch > shard.microbatch;
        if (other.tp != shard.tp || other.cp != shard.cp || other.ep != shard.ep ||
            (sizes[side] &&
             abs(sizes[side] - shard.microbatch) < abs(other.microbatch - shard.microbatch)))
            continue;
        sc_layer_cost found = {0};
        const sc_coverage coverage = look_up(costs, layer, other, &found);
        if (coverage == SC_OUT_OF_MEMORY && side == 0)
            return coverage;
        if (coverage == SC_COVERED) {
            ends[side] = found;
            sizes[side] = other.microbatch;
        }
    }
    if (!sizes[0] || !sizes[1])
        return SC_NOT_MEASURED;
    const double share = (double)(shard.microbatch - sizes[0]) / (sizes[1] - sizes[0]);
    for (int pass = 0; pass < SC_N_PASSES; pass++)
        out->pass_s[pass] =
            ends[0].pass_s[pass] + share * (ends[1].pass_s[pass] - ends[0].pass_s[pass]);
    const sc_footprint *low = &ends[0].footprint, *high = &ends[1].footprint;
    out->footprint =
        (sc_footprint){.parameters = low->parameters,
                       .saved_bytes = between(low->saved_bytes, high->saved_bytes, share),
                       .output_bytes = between(low->output_bytes, high->output_bytes, share)};
    return SC_COVERED;
}

/* Sets the tallies too. `work` is NULL for a table. */
static sc_coverage price_compute(const sc_costs *costs, int layer, sc_shard shard,
                                 const sc_work *work, sc_layer_cost *out)
{
    const sc_hardware *hardware = costs->sources.hardware;
    sc_source source = SC_MEASURED;
    sc_coverage coverage = look_up(costs, layer, shard, out);
    if (coverage == SC_NOT_MEASURED) {
        source = SC_INTERPOLATED;
        coverage = interpolate(costs, layer, shard, out);
    }
    for (int pass = 0; pass < SC_N_PASSES; pass++)
        out->pass_s[pass] *= costs->factors.of[SC_FACTOR_STAND_IN];
    if (coverage == SC_NOT_MEASURED && work && hardware) {
        source = SC_DATASHEET;
        coverage = SC_COVERED;
        for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++)
            for (sc_pass pass = SC_FORWARD; pass < SC_UPDATE; pass++)
                out->pass_s[pass] += sc_estimate_op(hardware, &costs->factors, work, op, pass);
    }
    out->tallies[0].by_source_s[source] = out->pass_s[SC_FORWARD];
    out->tallies[1].by_source_s[source] = out->pass_s[SC_INPUT_GRAD] + out->pass_s[SC_WEIGHT_GRAD];
    out->update_source = source;
    return coverage;
}

static sc_coverage price_update(const sc_costs *costs, sc_layer_cost *out)
{
    if (out->footprint.parameters == 0)
        return SC_COVERED;
    sc_work *work = sc_work_create_update(&costs->sources.job, out->footprint.parameters);
    const sc_timing timing = timing_of(costs, work);
    const bool measured = timing.found && !timing.out_of_memory;
    double step_s = timing.pass_s[SC_UPDATE] * costs->factors.of[SC_FACTOR_STAND_IN];
    if (!measured && costs->sources.hardware)
        step_s =
            sc_estimate_op(costs->sources.hardware, &costs->factors, work, work->ops, SC_UPDATE);
    out->pass_s[SC_UPDATE] =
        step_s * (double)out->footprint.parameters / (double)work->ops[0].in[0].cols;
    out->update_source = measured ? SC_MEASURED : SC_DATASHEET;
    sc_work_free(work);
    return measured || costs->sources.hardware ? SC_COVERED
           : timing.found                      ? SC_OUT_OF_MEMORY
                                               : SC_NOT_MEASURED;
}

/* Only whole passes are timed, so an op's part of one is judged by the work that it does. */
static double op_weight(const sc_costs *costs, const sc_work *work, const sc_op *op, sc_pass pass)
{
    const double flops_per_byte = 100; /* about where GPUs turn from memory-bound to matrix-bound */
    return costs->sources.hardware
               ? sc_estimate_op(costs->sources.hardware, &costs->factors, work, op, pass)
               : sc_op_flops(work, op, pass) + flops_per_byte * sc_op_bytes(work, op, pass);
}

static void price_traffic(const sc_costs *costs, const sc_work *work, sc_shard shard,
                          sc_layer_cost *out)
{
    double scale[SC_UPDATE] = {0}; /* seconds for each unit of weight */
    for (sc_pass pass = SC_FORWARD; pass < (work->n_exchanges ? SC_UPDATE : SC_INPUT_GRAD);
         pass++) {
        double all = 0, selective = 0;
        for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++) {
            const double weight = op_weight(costs, work, op, pass);
            all += weight;
            selective += op->selective && pass == SC_FORWARD ? weight : 0;
        }
        scale[pass] = all > 0 ? out->pass_s[pass] / all : 0;
        out->selective_s += selective * scale[pass];
    }
    const int per_node = costs->sources.gpus_per_node;
    for (const sc_exchange *e = work->exchanges; e && e < work->exchanges + work->n_exchanges;
         e++) {
        const int ranks = e->axis == SC_AXIS_TP   ? shard.tp
                          : e->axis == SC_AXIS_CP ? shard.cp
                                                  : shard.ep;
        const int stride = e->axis == SC_AXIS_CP ? shard.tp : 1;
        sc_group group = sc_group_place(ranks, stride, SC_MAX(ranks * stride, per_node), per_node);
        if (e->operation == SC_SEND)
            group = (sc_group){2, SC_MIN(group.nodes, 2)};
        sc_price price =
            sc_links_price(costs->sources.links, e->operation, group, (double)e->bytes);
        price.s *= e->count;
        if (e->behind_op >= 0) {
            const sc_op *op = &work->ops[e->behind_op];
            const double share = op->repeats > 1 ? (double)e->count / op->repeats : 1;
            price = sc_links_exposed(costs->sources.links, price,
                                     share * scale[e->behind_pass] *
                                         op_weight(costs, work, op, e->behind_pass));
        }
        out->traffic_s[e->backward] += sc_tally_add(&out->tallies[e->backward], price);
    }
    out->pass_s[SC_FORWARD] += out->traffic_s[0];
    out->pass_s[SC_INPUT_GRAD] += out->traffic_s[1];
}

static void add_host_waits(const sc_costs *costs, const sc_work *work, sc_layer_cost *out)
{
    for (int backward = 0; backward < 2; backward++) {
        double *pass_s = &out->pass_s[backward ? SC_INPUT_GRAD : SC_FORWARD];
        const double gpu_s = *pass_s + (backward ? out->pass_s[SC_WEIGHT_GRAD] : 0);
        const sc_price wait = {sc_estimate_host_wait(&costs->factors, work, backward, gpu_s),
                               SC_DATASHEET};
        *pass_s += sc_tally_add(&out->tallies[backward], wait);
    }
}

static sc_coverage price_layer(const sc_costs *costs, int layer, sc_shard shard, sc_layer_cost *out,
                               sc_error *err)
{
    const sc_model *model = costs->sources.model;
    sc_work *work = NULL;
    if (model && sc_lower(model, layer, &costs->sources.job, shard, &work, err) != SC_OK)
        return SC_INDIVISIBLE;
    sc_coverage coverage = price_compute(costs, layer, shard, work, out);
    out->is_block = !model || model->layers[layer].is_block;
    if (work && coverage == SC_COVERED) {
        out->footprint = sc_footprint_of(work);
        const sc_part *last = &model->layers[layer].parts[model->layers[layer].n_parts - 1];
        if (last->kind == SC_PART_HEAD && !last->labels)
            out->remote_logits =
                (double)work->tensors[work->output].rows * last->vocab * (1 - 1.0 / shard.tp);
        for (sc_pass pass = SC_FORWARD; pass < SC_UPDATE; pass++)
            out->flops += sc_work_flops(work, pass);
        price_traffic(costs, work, shard, out);
        if (out->update_source == SC_DATASHEET)
            add_host_waits(costs, work, out);
        coverage = price_update(costs, out);
    }
    sc_work_free(work);
    if (coverage == SC_COVERED)
        return coverage;
    int cutpoint = 0;
    while (costs->layer_of[cutpoint] != layer)
        cutpoint++;
    sc_error_set(err, "cutpoint %d %s at microbatch %d, tp %d, cp %d and ep %d", cutpoint,
                 coverage == SC_OUT_OF_MEMORY ? "ran out of memory" : "was not measured",
                 shard.microbatch, shard.tp, shard.cp, shard.ep);
    return coverage;
}

static void add_to_sums(sc_shard_cost *out, const sc_layer_cost *layer, double uses, bool is_last)
{
    const sc_footprint *f = &layer->footprint;
    const double work_s =
        layer->pass_s[SC_FORWARD] + layer->pass_s[SC_INPUT_GRAD] + layer->pass_s[SC_WEIGHT_GRAD];
    out->total_s += uses * work_s;
    out->blocks_forward_s += layer->is_block ? uses * layer->pass_s[SC_FORWARD] : 0;
    out->flops += uses * layer->flops;
    out->expert_parameters += uses * (double)f->expert_parameters;
    out->dense_parameters +=
        uses * (double)(f->parameters - f->expert_parameters - f->tied_parameters);
    out->saved_bytes += uses * (double)(f->saved_bytes - f->table_bytes);
    out->slowest_layer_s = SC_MAX(out->slowest_layer_s, work_s);
    if (uses * work_s > out->main_layer_uses * out->main_layer_s) {
        out->main_layer_s = work_s;
        out->main_layer_uses = (int)uses;
    }
    out->largest_layer_bytes =
        SC_MAX(out->largest_layer_bytes, (double)(f->saved_bytes + f->working_bytes));
    out->largest_output_bytes =
        SC_MAX(out->largest_output_bytes, is_last ? 0 : (double)f->output_bytes);
}

static void price_shard(sc_costs *costs, sc_shard_cost *out, const sc_shard_cost *without_ep)
{
    const sc_model *model = costs->sources.model;
    sc_error err;
    out->layers = sc_alloc(costs->n_layers, sizeof *out->layers);
    for (int i = 0; i < costs->n_layers; i++) {
        sc_layer_cost *layer = &out->layers[i];
        if (without_ep && without_ep->coverage == SC_COVERED &&
            !without_ep->layers[i].footprint.expert_parameters)
            *layer = without_ep->layers[i];
        else if ((out->coverage = price_layer(costs, i, out->shard, layer, &err)) != SC_COVERED)
            break;
        if (!model && i > 0)
            layer->footprint.input_bytes =
                SC_MIN(layer[-1].footprint.output_bytes, layer->footprint.saved_bytes);
        add_to_sums(out, layer, costs->uses[i],
                    costs->layer_of[costs->n_cutpoints - 1] == i && costs->uses[i] == 1);
    }
    if (out->coverage != SC_COVERED)
        out->why = sc_strdup(err.message);
}

static const sc_shard_cost *remember(sc_costs *costs, sc_shard shard,
                                     const sc_shard_cost *without_ep)
{
    sc_cost_store *store = costs->store;
    const int64_t at = sc_map_get(&store->shard_at, shard_key(shard, 0));
    if (at >= 0)
        return store->shards[at];
    sc_shard_cost *cost = sc_alloc(1, sizeof *cost);
    cost->shard = shard;
    price_shard(costs, cost, without_ep);
    sc_map_put(&store->shard_at, shard_key(shard, 0), store->n_shards);
    store->shards = sc_grow(store->shards, store->n_shards, sizeof(sc_shard_cost *));
    return store->shards[store->n_shards++] = cost;
}

const sc_shard_cost *sc_costs_of(sc_costs *costs, sc_shard shard)
{
    /* Expert parallelism leaves the layers without experts as they are. */
    const sc_shard_cost *plain =
        remember(costs, (sc_shard){shard.microbatch, shard.tp, shard.cp, 1}, NULL);
    return shard.ep == 1 ? plain : remember(costs, shard, plain);
}
