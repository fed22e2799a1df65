/* DeepSpeed's JSON. The model, and with it the pipeline, is built by the user's script. */
#include "io/export/draft.h"

#include <stdlib.h>

static void set_precision(const sc_draft *d, json_t *config)
{
    const sc_dtype precision = d->plan->job.precision;
    if (precision != SC_FP32)
        json_object_set_new(config, sc_draft_spell(d, SC_SETTING_precision),
                            json_pack("{sb}", "enabled", true));
    /* Without ZeRO, DeepSpeed refuses gradients of another type than the weights. */
    if (precision == SC_BF16 && d->layout->zero > 0)
        json_object_set_new(config, "data_types", json_pack("{ss}", "grad_accum_dtype", "fp32"));
}

static void set_optimizer(const sc_draft *d, json_t *config)
{
    const sc_optimizer optimizer = d->plan->job.optimizer;
    json_t *settings = json_pack("{sf}", "lr", 1e-4);
    if (optimizer == SC_SGD) {
        json_object_set_new(settings, "momentum", json_real(0.9));
        json_object_set_new(config, "zero_allow_untested_optimizer", json_true());
    }
    json_object_set_new(
        config, "optimizer",
        json_pack("{ss so}", "type", sc_draft_spell(d, SC_SETTING_optimizer), "params", settings));
}

static void set_pipeline(const sc_draft *d, json_t *config)
{
    const bool recomputes = d->layout->recompute.kind == SC_RECOMPUTE_FULL;
    if (d->mesh.pp > 1) {
        json_object_set_new(config, "pipeline",
                            json_pack("{si ss si}", "stages", d->mesh.pp, "partition", "uniform",
                                      "activation_checkpoint_interval", recomputes));
        sc_text_add(&d->out->launch,
                    "# DeepSpeed takes the depth and the split from your script alone:\n"
                    "#     PipelineModule(layers, num_stages=%d, partition_method=\"uniform\")\n"
                    "# with exactly %d layers: the embedding, each block, and the head with its "
                    "norm.\n",
                    d->mesh.pp, d->plan->n_cutpoints);
        sc_notes_add(&d->out->notes,
                     "your script must build PipelineModule(layers, num_stages=%d, "
                     "partition_method=\"uniform\") from exactly %d layers%s",
                     d->mesh.pp, d->plan->n_cutpoints,
                     d->shape && d->shape->tied ? ", with a TiedLayerSpec at each end" : "");
    } else if (recomputes) {
        sc_text_add(&d->out->launch,
                    "# Your script must recompute every block: the JSON cannot.\n");
        sc_notes_add(&d->out->notes, "your script must recompute every block, as "
                                     "model.gradient_checkpointing_enable() does");
    }
}

void sc_write_deepspeed(const sc_draft *d)
{
    const sc_layout *l = d->layout;
    json_t *config = json_pack("{si si si s{si sb}}", "train_batch_size", d->plan->global_batch,
                               "train_micro_batch_size_per_gpu", l->microbatch,
                               "gradient_accumulation_steps", l->microbatches, "zero_optimization",
                               "stage", l->zero, "overlap_comm", l->zero >= 2);
    sc_launch_begin(d);
    set_precision(d, config);
    set_optimizer(d, config);
    set_pipeline(d, config);
    char *text = json_dumps(config, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    sc_text_add(&d->out->settings, "%s\n", text);
    free(text);
    json_decref(config);
    sc_launch_torchrun(d);
    sc_text_add(&d->out->launch,
                SC_OWN_SCRIPT " \\\n    --deepspeed_config \"$here/ds_config.json\" \"$@\"\n");
}
