/* DeepSpeed's JSON. The model, and with it the pipeline, is built by the user's script. */
#include "io/export/deepspeed.h"

#include "framework/deepspeed.h"
#include "framework/pytorch_modules.h"

#include <stdlib.h>
#include <string.h>

#define TRAINER_SETTINGS "ds_config_trainer.json"

static json_t *on_host(void)
{
    return json_pack("{ss sb}", "device", "cpu", "pin_memory", true);
}

static json_t *zero_settings(const sc_draft *d)
{
    const int stage = d->layout->zero;
    json_t *zero = json_pack("{si sb}", "stage", stage, "overlap_comm", stage >= 2);
    if (stage > 0)
        json_object_set_new(zero, "reduce_bucket_size",
                            json_integer(sc_deepspeed_bucket(d->mesh.dp)));
    if (stage == 3)
        json_object_set_new(zero, "sub_group_size", json_integer(SC_DEEPSPEED_SUB_GROUP));
    /* peft moves the experts' matrices while they run, which breaks ZeRO-3's trace of modules
     * unless it takes the whole MLP as one, as it does Mixtral's by itself. */
    if (stage == 3 && d->plan->job.lora && d->shape && d->shape->experts.experts > 0)
        json_object_set_new(zero, "leaf_module", json_pack("{s[s]}", "name_suffixes", ".mlp"));
    if (sc_mesh_replicas(d->mesh) > 1)
        json_object_set_new(zero, "zero_hpz_partition_size", json_integer(d->mesh.shard_size));
    if (d->plan->job.offload & SC_OFFLOAD_OPTIMIZER)
        json_object_set_new(zero, "offload_optimizer", on_host());
    if (d->plan->job.offload & SC_OFFLOAD_WEIGHTS)
        json_object_set_new(zero, "offload_param", on_host());
    return zero;
}

static void set_precision(const sc_draft *d, json_t *config)
{
    const sc_job job = sc_job_resolved(&d->plan->job);
    if (job.precision == SC_FP32)
        return;
    json_t *half = json_pack("{sb}", "enabled", true);
    json_object_set_new(config, sc_precision_names[job.precision], half);
    if (!sc_job_has_master(&job)) {
        json_object_set_new(half, "bf16_master_weights_and_grads", json_true());
        json_object_set_new(half, "bf16_optimizer_states", json_true());
    }
    const char *gradients = sc_draft_spell(d, SC_SETTING_grad_precision);
    if (job.grad_precision == SC_STORE_FP32)
        json_object_set_new(config, "data_types", json_pack("{ss}", "grad_accum_dtype", gradients));
    /* Or it would keep autograd's gradients beside that buffer, and cast all of it to send it. */
    if (sc_deepspeed_keeps_gradient_buffer(&job, d->layout)) {
        json_object_set_new(half, "immediate_grad_update", json_true());
        json_object_set_new(config, "communication_data_type", json_string(gradients));
    }
}

json_t *sc_deepspeed_config(const sc_draft *d)
{
    json_t *config = json_pack("{si si si so}", "train_batch_size", d->plan->global_batch,
                               "train_micro_batch_size_per_gpu", d->layout->microbatch,
                               "gradient_accumulation_steps", d->layout->microbatches,
                               "zero_optimization", zero_settings(d));
    set_precision(d, config);
    return config;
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

static bool recomputes(const sc_draft *d)
{
    return d->layout->recompute.kind == SC_RECOMPUTE_FULL;
}

/* A reentrant checkpoint of a layer that takes token ids would leave it without a gradient. */
static void set_pipeline(const sc_draft *d, json_t *config)
{
    json_object_set_new(config, "pipeline",
                        json_pack("{si ss si sb}", "stages", d->mesh.pp, "partition", "uniform",
                                  "activation_checkpoint_interval", recomputes(d), "use_reentrant",
                                  false));
    sc_text_add(&d->out->launch,
                "# DeepSpeed takes the depth and the split from your script alone:\n"
                "#     PipelineModule(layers, num_stages=%d, partition_method=\"uniform\")\n"
                "# with exactly %d layers: the embedding, each block, and the head with its "
                "norm.\n%s",
                d->mesh.pp, d->plan->n_cutpoints,
                recomputes(d) ? "# Name the blocks' class in its checkpointable_layers.\n" : "");
    sc_notes_add(&d->out->notes,
                 "your script must build PipelineModule(layers, num_stages=%d, "
                 "partition_method=\"uniform\") from exactly %d layers%s",
                 d->mesh.pp, d->plan->n_cutpoints,
                 d->shape && d->shape->tied ? ", with a TiedLayerSpec at each end" : "");
}

static void ask_of_script(const sc_draft *d, const char *script, const char *what)
{
    sc_text_add(&d->out->launch, "# The JSON cannot say this: %s must %s.\n", script, what);
    sc_notes_add(&d->out->notes, "%s must %s", script, what);
}

static void ask_for_the_rest(const sc_draft *d)
{
    const char *const own = "a script without Hugging Face's Trainer";
    const char *attention = sc_modules_attention(d->plan->model, &d->plan->job);
    if (recomputes(d) && d->mesh.pp == 1)
        ask_of_script(d, own,
                      "recompute every block, as model.gradient_checkpointing_enable() does");
    if (d->plan->job.offload & SC_OFFLOAD_ACTIVATIONS)
        ask_of_script(d, own,
                      "keep the blocks' inputs on the host, as that does with offload=True");
    if (d->plan->job.lora)
        ask_of_script(d, "a script that is not TRL's",
                      "add peft's adapters as the plan's --lora says");
    if (d->layout->zero == 3)
        ask_of_script(d, own, "build the model under deepspeed.zero.Init()");
    if (d->plan->job.compile == SC_SWITCH_YES)
        ask_of_script(d, own, "call engine.compile()");
    if (d->layout->loss == SC_LOSS_FUSED)
        ask_of_script(d, own, "take the loss with liger-kernel's fused_linear_cross_entropy");
    if (d->shape && strcmp(attention, "sdpa") != 0) {
        char *what = sc_format("build the model with attn_implementation=\"%s\"", attention);
        ask_of_script(d, "your script", what);
        free(what);
    }
}

void sc_add_json(sc_text *text, const json_t *config)
{
    char *dumped = json_dumps(config, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    sc_text_add(text, "%s\n", dumped);
    free(dumped);
}

/* The Trainer fills in each "auto" from its own flags, and refuses a value that differs from those.
 * DeepSpeed alone would fail on "auto", so these settings are a second file. */
static void write_for_trainer(const sc_draft *d, json_t *config)
{
    json_t *optimizer = json_object_get(json_object_get(config, "optimizer"), "params");
    json_object_set_new(config, "gradient_clipping", json_string("auto"));
    json_object_set_new(optimizer, "lr", json_string("auto"));
    json_object_set_new(optimizer, "weight_decay", json_string("auto"));
    if (d->plan->job.optimizer != SC_SGD) {
        json_object_set_new(optimizer, "betas", json_string("auto"));
        json_object_set_new(optimizer, "eps", json_string("auto"));
    }
    if (d->layout->zero == 3) /* Or the Trainer would save no weights. */
        json_object_set_new(json_object_get(config, "zero_optimization"),
                            "stage3_gather_16bit_weights_on_model_save", json_true());
    d->out->module_name = TRAINER_SETTINGS;
    sc_add_json(&d->out->module, config);

    sc_text *script = &d->out->launch;
    sc_text_add(script,
                "# Hugging Face's Trainer takes other flags. HF_TRAINER=1 or 0 says whether your\n"
                "# script uses it; without that, the script's text does.\n"
                "trainer=$(grep -csE 'TrainingArguments|(HfArgument|Trl)Parser' "
                "\"${TRAIN_SCRIPT:-}\")\n"
                "if ((${HF_TRAINER:-${trainer:-0}})); then\n"
                "    PLAN_ARGS=(--deepspeed \"$here/" TRAINER_SETTINGS "\"\n");
    sc_add_trainer_flags(d, script);
    sc_add_lora_flags(d, script);
    sc_text_add(script, "    )\nfi\n");
}

void sc_write_deepspeed(const sc_draft *d)
{
    json_t *config = sc_deepspeed_config(d);
    sc_launch_begin(d);
    set_optimizer(d, config);
    if (d->mesh.pp > 1)
        set_pipeline(d, config);
    ask_for_the_rest(d);
    sc_add_json(&d->out->settings, config);
    sc_text_add(&d->out->launch, "PLAN_ARGS=(--deepspeed_config \"$here/ds_config.json\")\n");
    if (d->mesh.pp == 1) /* The Trainer runs no pipeline. */
        write_for_trainer(d, config);
    json_decref(config);
    sc_launch_torchrun(d);
    sc_text_add(&d->out->launch, SC_OWN_SCRIPT " \"${PLAN_ARGS[@]}\" \"$@\"\n");
}
