#include "model/lower.h"

#include "base/arith.h"
#include "model/adapters.h"
#include "model/lifetime.h"
#include "model/lower_parts.h"
#include "model/rerun.h"
#include "model/steps.h"

#include <string.h>

/* Ring attention deals out 2 cp pieces of a sequence, and sequence parallelism splits each over tp.
 */
static int pieces_of(const sc_builder *b)
{
    return (b->shard.cp > 1 ? 2 * b->shard.cp : 1) * (b->sequence_parallel ? b->shard.tp : 1);
}

static sc_status lower_layer(sc_builder *b, const sc_model *model, int index, sc_error *err)
{
    const sc_layer *layer = &model->layers[index];
    if (b->job->seq_len % pieces_of(b) != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "tp %d and cp %d cut a sequence into %d pieces; use a --seq-len that is a "
                       "multiple of that, not %d",
                       b->shard.tp, b->shard.cp, pieces_of(b), b->job->seq_len);
    if (layer->input_width > 0)
        b->x = b->stream = sc_build_tensor(b, (sc_tensor){.rows = sc_build_stream_rows(b),
                                                          .cols = layer->input_width,
                                                          .dtype = b->dtype,
                                                          .role = SC_INPUT});
    SC_TRY(sc_predicting_check(model, b->job->mtp, err));
    const bool predicts = b->job->mtp > 0 && index == model->layer_of[model->n_cutpoints - 1];
    SC_TRY(predicts ? sc_lower_predicting(b, model, layer, err) : sc_lower_parts(b, layer, err));
    if (index == 0 && b->job->image_patches > 0 && model->tower)
        SC_TRY(sc_lower_tower(b, model->tower, err));
    sc_work *work = b->work;
    work->carried_bytes =
        sc_add(work->carried_bytes, sc_tensor_bytes(&work->tensors[b->memory.tensor]));
    work->output = b->x.tensor;
    sc_rerun_cores(work, b->job->recompute_modules);
    if (b->job->lora)
        sc_freeze(work);
    return sc_work_check(work, err);
}

/* Sets the work's extra bytes so that it holds what the layer's unfused ops do. */
static sc_status hold_as_unfused(const sc_model *model, int layer, const sc_builder *b,
                                 sc_shard shard, sc_error *err)
{
    sc_framework_traits traits = *b->framework;
    sc_job job = *b->job;
    sc_work *unfused;
    traits.unfused = true;
    job.framework = &traits;
    job.compile = SC_SWITCH_NO;
    job.mean_seq_len = 0;
    SC_TRY(sc_lower(model, layer, &job, shard, &unfused, err));
    const sc_footprint own = sc_footprint_of(b->work), held = sc_footprint_of(unfused);
    sc_work_free(unfused);
    b->work->extra_saved_bytes += held.saved_bytes - own.saved_bytes;
    b->work->extra_working_bytes += held.working_bytes - own.working_bytes;
    return SC_OK;
}

/* Transformer Engine saves a narrow GEMM's input as it was cast, with the scales: an fp32 one for
 * 128 values (blockwise), a byte for 32 (MXFP8), or a byte for 16 of NVFP4's half bytes. */
static void describe_narrow_gemms(const sc_job *job, sc_work *work)
{
    if (job->precision < SC_FP8)
        return;
    work->narrow_dtype = job->precision;
    work->recipe = sc_job_resolved(job).fp8_recipe;
    const sc_framework_traits *framework = sc_job_traits(job);
    if (framework->recasts_inputs || framework->unfused || framework->eager)
        return;
    const bool has_blocks = work->recipe == SC_FP8_BLOCKWISE || work->recipe == SC_FP8_MXFP8;
    work->narrow_saved_bytes = job->precision == SC_FP4 ? 0.5 + 1.0 / 16
                               : has_blocks             ? 1 + 1.0 / 32
                                                        : 1;
}

static bool splits_sequences(const sc_job *job, int tp)
{
    return tp > 1 && sc_job_traits(job)->sequence_parallel && !job->no_sequence_parallel;
}

double sc_lower_stream_sequences(const sc_job *job, sc_shard shard)
{
    return (double)shard.microbatch / shard.cp / (splits_sequences(job, shard.tp) ? shard.tp : 1);
}

/* DPO's microbatch counts pairs of sequences. */
static sc_builder builder_for(const sc_model *model, const sc_job *job, sc_shard shard)
{
    const sc_framework_traits *framework = sc_job_traits(job);
    shard.microbatch *= job->method == SC_METHOD_DPO ? 2 : 1;
    sc_builder b = {.work =
                        sc_work_create(shard.microbatch, job->seq_len, sc_job_gradient_dtype(job)),
                    .job = job,
                    .family = model->family,
                    .framework = framework,
                    .shard = shard,
                    .dtype = sc_job_dtype(job),
                    .tokens = (int64_t)shard.microbatch * (job->seq_len / shard.cp),
                    .sequence_parallel = splits_sequences(job, shard.tp)};
    describe_narrow_gemms(job, b.work);
    b.work->portable_attention = sc_job_has_portable_attention(job, shard.cp);
    return b;
}

/* Puts the work of sequences of the mean length in front of the builder's. */
static sc_status shorten(const sc_model *model, int layer, sc_builder *b, sc_shard shard,
                         sc_error *err)
{
    sc_job job = *b->job;
    sc_work *typical;
    job.seq_len = (int)sc_round_up(job.mean_seq_len, pieces_of(b));
    job.mean_seq_len = 0;
    SC_TRY(sc_lower(model, layer, &job, shard, &typical, err));
    typical->longest = b->work;
    b->work = typical;
    return SC_OK;
}

sc_status sc_lower(const sc_model *model, int layer, const sc_job *job, sc_shard shard,
                   sc_work **out, sc_error *err)
{
    sc_builder b = builder_for(model, job, shard);
    /* Compiled modules run as fused ones do. What they hold is not known, and is no more than this.
     */
    sc_framework_traits compiled = *b.framework;
    if (compiled.unfused && !sc_job_is_unfused(job)) {
        compiled.unfused = false;
        compiled.holds_unfused = true;
        b.framework = &compiled;
    }
    sc_status status = lower_layer(&b, model, layer, err);
    if (status != SC_OK)
        sc_error_prefix(err, "%s, %s", model->name, model->layers[layer].name);
    if (status == SC_OK && b.framework->holds_unfused && !b.framework->unfused)
        status = hold_as_unfused(model, layer, &b, shard, err);
    if (status == SC_OK && job->mean_seq_len > 0 && job->mean_seq_len < job->seq_len)
        status = shorten(model, layer, &b, shard, err);
    *out = status == SC_OK ? b.work : NULL;
    if (status != SC_OK)
        sc_work_free(b.work);
    return status;
}

/* The job's parameters, with as little else as can be. */
static sc_job counting_job(const sc_job *trained)
{
    sc_job job = {.seq_len = 1,
                  .image_patches = trained->image_patches > 0,
                  .mtp = trained->mtp,
                  .lora = trained->lora,
                  .framework = sc_job_traits(trained)->module_names ? trained->framework : NULL};
    memcpy(job.lora_targets, trained->lora_targets, sizeof job.lora_targets);
    return job;
}

sc_status sc_model_check_job(const sc_model *model, const sc_job *job, sc_error *err)
{
    SC_TRY(sc_model_check_images(model, job->image_patches, err));
    SC_TRY(sc_predicting_check(model, job->mtp, err));
    if (!job->lora || !job->lora_targets[0])
        return SC_OK;
    const sc_job counting = counting_job(job);
    sc_notes seen = {0};
    sc_status status = SC_OK;
    for (int layer = 0; layer < model->n_layers && status == SC_OK; layer++) {
        sc_builder b = builder_for(model, &counting, (sc_shard){1, 1, 1, 1});
        b.modules_seen = &seen;
        status = lower_layer(&b, model, layer, err);
        sc_work_free(b.work);
    }
    if (status == SC_OK)
        status = sc_adapters_check(model, job, &seen, err);
    sc_notes_free(&seen);
    return status;
}

void sc_model_add_notes(const sc_model *model, const sc_job *job, sc_notes *notes)
{
    for (int i = 0; i < model->notes.count; i++) {
        const char *line = model->notes.lines[i];
        if (!(job->image_patches && strstr(line, "--image-patches")) &&
            !(job->mtp && strstr(line, "--mtp")))
            sc_notes_add(notes, "%s", line);
    }
}

sc_status sc_model_size_of(const sc_model *model, sc_model_size *out, sc_error *err)
{
    return sc_model_size_in(model, &(sc_job){0}, out, err);
}

sc_status sc_model_size_in(const sc_model *model, const sc_job *trained, sc_model_size *out,
                           sc_error *err)
{
    const sc_job job = counting_job(trained);
    *out = (sc_model_size){0};
    for (int layer = 0; layer < model->n_layers; layer++) {
        sc_work *work;
        SC_TRY(sc_lower(model, layer, &job, (sc_shard){1, 1, 1, 1}, &work, err));
        const sc_footprint f = sc_footprint_of(work);
        const int64_t own = f.parameters - f.tied_parameters - f.adapter_parameters;
        sc_work_free(work);
        for (int i = 0; i < model->n_cutpoints; i++)
            if (model->layer_of[i] == layer) {
                out->parameters += own;
                out->active_parameters += own - f.idle_parameters;
                out->trainable_parameters += job.lora ? f.adapter_parameters : own;
            }
    }
    return SC_OK;
}
