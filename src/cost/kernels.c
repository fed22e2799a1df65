#include "cost/kernels.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cost/estimate.h"
#include "cost/overhead.h"
#include "cost/store.h"
#include "model/lower.h"
#include "model/traits.h"
#include "model/work_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const sc_layer_row *table_row(const sc_costs *costs, int cutpoint, sc_shard shard)
{
    const int64_t at = sc_map_get(&costs->store->table_row_at, sc_shard_key(shard, cutpoint));
    return at < 0 ? NULL : &costs->sources.profile->layers[at];
}

static sc_timing timing_of(const sc_costs *costs, const sc_work *work)
{
    if (!costs->store->timings)
        return (sc_timing){0};
    char *text = sc_work_text(work);
    sc_timing timing =
        sc_timings_find(costs->store->timings, costs->sources.class_id, sc_hash_text(text));
    free(text);
    costs->store->met_noise |= timing.noise > 0;
    const double leaning = fmax(1 + costs->store->noise_lean * timing.noise, 0);
    for (int pass = 0; pass < SC_N_PASSES; pass++)
        timing.pass_s[pass] *= leaning;
    return timing;
}

/* The same ops, timed with the other width of gradient. That changes only the bytes of the weight
 * gradients' last write, which hide behind their GEMMs. */
static sc_timing timing_with_other_gradients(const sc_costs *costs, sc_work *work)
{
    const sc_dtype own = work->gradient_dtype;
    work->gradient_dtype = own == SC_FP32 ? sc_job_dtype(&costs->sources.job) : SC_FP32;
    const sc_timing timing = timing_of(costs, work);
    work->gradient_dtype = own;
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
        if (!timing.found && (timing = timing_with_other_gradients(costs, work)).found)
            out->update_source = SC_INTERPOLATED;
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

/* Sets the tallies too, and `op_s` if it estimates. `work` is NULL for a table. */
static sc_coverage price_compute(const sc_costs *costs, int layer, sc_shard shard,
                                 const sc_work *work, sc_op_times *op_s, sc_layer_cost *out)
{
    const sc_hardware *hardware = costs->sources.hardware;
    sc_coverage coverage = look_up(costs, layer, shard, out);
    sc_source source = out->update_source;
    if (coverage == SC_NOT_MEASURED) {
        source = SC_INTERPOLATED;
        coverage = interpolate(costs, layer, shard, out);
    }
    for (int pass = 0; pass < SC_N_PASSES; pass++)
        out->pass_s[pass] *= costs->factors.of[SC_FACTOR_STAND_IN];
    if (coverage == SC_NOT_MEASURED && work && hardware) {
        source = SC_DATASHEET;
        coverage = SC_COVERED;
        for (int o = 0; o < work->n_ops; o++)
            for (sc_pass pass = SC_FORWARD; pass < SC_UPDATE; pass++)
                out->pass_s[pass] += op_s[o].of[pass] =
                    sc_estimate_op(hardware, &costs->factors, work, &work->ops[o], pass);
    }
    out->tallies[0].by_source_s[source] = out->pass_s[SC_FORWARD];
    out->tallies[1].by_source_s[source] = out->pass_s[SC_INPUT_GRAD] + out->pass_s[SC_WEIGHT_GRAD];
    out->update_source = source;
    return coverage;
}

/* A measured optimizer step of this job, or of one that holds its state in other types. A step is
 * bound by memory, so its time follows its bytes. Sets the work that was timed, which the caller
 * frees. Profiles of release 0.1.0 hold PyTorch's unfused step, which for AdamW touches 20 values
 * where the fused one touches 7. */
static sc_timing find_update(const sc_costs *costs, int64_t parameters, sc_work **timed,
                             bool *exact)
{
    sc_timing timing = {0};
    *timed = NULL;
    for (int variant = 0; variant < (costs->store->timings ? 8 : 0) && !timing.found; variant++) {
        sc_job job = costs->sources.job;
        if (variant & 2)
            job.master_weights = sc_job_has_master(&job) ? SC_MASTER_NONE : SC_MASTER_FP32;
        sc_work_free(*timed);
        sc_work *work = *timed = sc_work_create_update(&job, parameters);
        if (variant & 1)
            work->gradient_dtype = work->gradient_dtype == SC_FP32 ? sc_job_dtype(&job) : SC_FP32;
        work->ops->unfused = variant & 4;
        timing = timing_of(costs, work);
        timing.pass_s[SC_UPDATE] *= variant & 4 && job.optimizer == SC_ADAMW ? 7.0 / 20 : 1;
        *exact = variant == 0;
    }
    return timing;
}

/* The op list holds moments in the type of the stepped weights; narrower ones move fewer bytes. */
static double update_bytes(const sc_job *job, const sc_work *work)
{
    const sc_op *op = work->ops;
    const int narrower =
        sc_dtype_bytes(work->tensors[op->in[2].tensor].dtype) - sc_job_moment_bytes(job);
    return sc_op_bytes(work, op, SC_UPDATE) -
           2.0 * narrower * sc_optimizer_moments(job->optimizer) * (double)op->in[0].cols;
}

/* Also sets the memory bandwidth that the step shows, if there is one. */
static sc_coverage price_update(const sc_costs *costs, sc_layer_cost *out, double *bytes_per_s)
{
    if (out->footprint.parameters == 0)
        return SC_COVERED;
    const sc_hardware *hardware = costs->sources.hardware;
    sc_work *work = sc_work_create_update(&costs->sources.job, out->footprint.parameters), *timed;
    bool exact = false;
    const sc_timing timing = find_update(costs, out->footprint.parameters, &timed, &exact);
    const bool measured = timing.found && !timing.out_of_memory;
    const sc_work *priced = measured ? timed : work;
    const double bytes = update_bytes(&costs->sources.job, work),
                 priced_bytes = sc_op_bytes(priced, priced->ops, SC_UPDATE);
    double step_s = timing.pass_s[SC_UPDATE];
    out->update_source = exact && bytes == priced_bytes ? SC_MEASURED : SC_INTERPOLATED;
    if (measured) {
        *bytes_per_s =
            priced_bytes / step_s / sc_estimate_memory_efficiency(&costs->factors, work, work->ops);
        step_s *=
            costs->factors.of[SC_FACTOR_STAND_IN] * (1 + sc_overhead_clearing_share(costs, work));
    } else if (hardware) {
        step_s = sc_estimate_op(hardware, &costs->factors, work, work->ops, SC_UPDATE);
        out->update_source = SC_DATASHEET;
    }
    step_s *= bytes / priced_bytes;
    sc_work_free(timed);
    out->pass_s[SC_UPDATE] =
        step_s * (double)out->footprint.parameters / (double)work->ops[0].in[0].cols;
    sc_work_free(work);
    return measured || hardware ? SC_COVERED : timing.found ? SC_OUT_OF_MEMORY : SC_NOT_MEASURED;
}

/* Muon orthogonalises the momentum of each matrix in a block by five Newton-Schulz steps (Jordan et
 * al., 2024). For m x n with m <= n, a step is X X', its square, and their sum times X. Without a
 * datasheet, those GEMMs are taken to run at the layer's own rate. */
static void add_muon(const sc_costs *costs, const sc_work *work, sc_layer_cost *out)
{
    enum { STEPS = 5 };
    double flops = 0;
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++) {
        if (op->kind != SC_OP_LINEAR || !sc_op_runs(work, op, SC_WEIGHT_GRAD))
            continue;
        const sc_gemm g = sc_op_gemm(work, op);
        const double m = (double)SC_MIN(g.n, g.k), n = (double)SC_MAX(g.n, g.k);
        flops += STEPS * (double)g.count * 2 * m * m * (2 * n + m);
    }
    if (flops == 0)
        return;
    const sc_hardware *hardware = costs->sources.hardware;
    const double rate =
        hardware ? costs->factors.of[SC_FACTOR_MATRIX] *
                       sc_estimate_peak_flops(hardware, sc_job_dtype(&costs->sources.job))
                 : sc_work_flops(work, SC_FORWARD) / out->pass_s[SC_FORWARD];
    out->pass_s[SC_UPDATE] += flops / rate;
    out->update_source = SC_DATASHEET;
}

/* From the times of a model's kernels to those that a trainer runs, and its update. */
static sc_coverage price_around(const sc_costs *costs, const sc_work *work, sc_layer_cost *out)
{
    const bool from_profile = out->update_source != SC_DATASHEET;
    const sc_hardware *hardware = costs->sources.hardware;
    double bytes_per_s = hardware ? hardware->memory_bytes_per_s : INFINITY;
    const sc_coverage coverage = price_update(costs, out, &bytes_per_s);
    if (costs->sources.job.optimizer == SC_MUON && out->is_block)
        add_muon(costs, work, out);
    for (sc_pass pass = SC_FORWARD; from_profile && pass < SC_UPDATE; pass++)
        sc_cost_add_estimate(out, pass, sc_overhead_unfused_s(costs, work, pass, bytes_per_s));
    /* Each chunk reads the head's matrix in two passes, and reads and writes its gradient. */
    if (work->logits)
        out->chunk_s = (double)out->footprint.largest_parameter * 2 *
                       (sc_dtype_bytes(sc_job_dtype(&costs->sources.job)) +
                        sc_dtype_bytes(work->gradient_dtype)) /
                       bytes_per_s;
    return coverage;
}

sc_kernel_cost *sc_cost_price_kernels(const sc_costs *costs, int layer, sc_shard shard,
                                      const sc_work *work)
{
    const sc_layer *own = &costs->sources.model->layers[layer];
    sc_kernel_cost *k = sc_alloc(1, sizeof *k + (size_t)work->n_ops * sizeof *k->op_s);
    sc_layer_cost *out = &k->cost;
    k->coverage = price_compute(costs, layer, shard, work, k->op_s, out);
    if (k->coverage != SC_COVERED)
        return k;
    k->from_profile = out->update_source != SC_DATASHEET;
    out->is_block = own->is_block;
    out->footprint = sc_footprint_of(work);
    const sc_part *last = &own->parts[own->n_parts - 1];
    if (last->kind == SC_PART_HEAD && !last->labels)
        out->remote_logits =
            (double)work->tensors[work->output].rows * last->vocab * (1 - 1.0 / shard.tp);
    for (sc_pass pass = SC_FORWARD; pass < SC_UPDATE; pass++)
        out->flops += sc_work_flops(work, pass);
    k->coverage = price_around(costs, work, out);
    return k;
}

sc_coverage sc_cost_price_row(const sc_costs *costs, int cutpoint, sc_shard shard,
                              sc_layer_cost *out)
{
    out->is_block = true;
    return price_compute(costs, cutpoint, shard, NULL, NULL, out);
}
