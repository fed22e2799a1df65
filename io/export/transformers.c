/* Hugging Face's Trainer under accelerate: accelerate's config, DeepSpeed's where that shards, and
 * the flags of TrainingArguments. The model's flags have the names that TRL's scripts give them. */
#include "framework/pytorch_modules.h"
#include "io/export/deepspeed.h"

#include <stdlib.h>

static bool uses_deepspeed(const sc_draft *d)
{
    return d->layout->zero == 1 || d->layout->zero == 2;
}

static bool uses_fsdp(const sc_draft *d)
{
    return d->layout->zero == 3;
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* Under mixed precision FSDP keeps what it trains in fp32, and autocast runs fp32 adapters in 16
 * bits. A model without master weights needs neither. */
static bool mixes_precision(const sc_draft *d)
{
    const sc_job *job = &d->plan->job;
    return job->precision != SC_FP32 && (job->lora || sc_job_has_master(job) || uses_deepspeed(d));
}

static void write_accelerate(const sc_draft *d, sc_text *text)
{
    sc_add_heading(d, text);
    sc_text_add(
        text,
        "compute_environment: LOCAL_MACHINE\ndistributed_type: %s\n"
        "num_machines: %d\nnum_processes: %d\nsame_network: true\nmixed_precision: \"%s\"\n",
        uses_fsdp(d)        ? "FSDP"
        : uses_deepspeed(d) ? "DEEPSPEED"
        : d->out->gpus > 1  ? "MULTI_GPU"
                            : "\"NO\"",
        d->out->nodes, d->out->gpus,
        mixes_precision(d) ? sc_precision_names[d->plan->job.precision] : "no");
    if (uses_deepspeed(d))
        sc_text_add(text, "deepspeed_config:\n  deepspeed_multinode_launcher: standard\n");
    if (uses_fsdp(d))
        sc_text_add(text,
                    "fsdp_config:\n  fsdp_version: 2\n"
                    "  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n"
                    "  fsdp_reshard_after_forward: true\n  fsdp_offload_params: %s\n"
                    "  fsdp_state_dict_type: FULL_STATE_DICT\n"
                    "  fsdp_cpu_ram_efficient_loading: true\n",
                    truth(d->plan->job.offload & SC_OFFLOAD_WEIGHTS));
}

/* The Trainer builds the optimizer, from its own flags. */
static void write_deepspeed(const sc_draft *d)
{
    json_t *config = sc_deepspeed_config(d);
    json_object_set_new(config, "gradient_clipping", json_string("auto"));
    d->out->module_name = "ds_config.json";
    sc_add_json(&d->out->module, config);
    json_decref(config);
}

void sc_add_trainer_flags(const sc_draft *d, sc_text *flags)
{
    const bool recomputes = d->layout->recompute.kind == SC_RECOMPUTE_FULL;
    const sc_dtype precision = d->plan->job.precision;
    const bool mixes = d->framework == &sc_deepspeed || mixes_precision(d);
    sc_text_add(flags,
                "    --per_device_train_batch_size %d --gradient_accumulation_steps %d\n"
                "    --bf16 %s --fp16 %s --gradient_checkpointing %s\n",
                d->layout->microbatch, d->layout->microbatches,
                truth(mixes && precision == SC_BF16), truth(mixes && precision == SC_FP16),
                truth(recomputes));
    if (d->plan->job.offload & SC_OFFLOAD_ACTIVATIONS)
        sc_text_add(flags, "    --gradient_checkpointing_kwargs "
                           "'{\"use_reentrant\": false, \"offload\": true}'\n");
    if (d->plan->train_steps > 0)
        sc_text_add(flags, "    --max_steps %lld\n", (long long)d->plan->train_steps);
    if (d->plan->save_steps > 0)
        sc_text_add(flags, "    --save_steps %lld\n", (long long)d->plan->save_steps);
    if (d->plan->job.compile == SC_SWITCH_YES)
        sc_text_add(flags, "    --torch_compile true\n");
    if (d->layout->loss == SC_LOSS_FUSED) /* That fuses more than the loss, and so holds less. */
        sc_text_add(flags, "    --use_liger_kernel true\n");
}

void sc_add_lora_flags(const sc_draft *d, sc_text *flags)
{
    const sc_job *job = &d->plan->job;
    if (!job->lora)
        return;
    sc_text_add(flags, "    --use_peft true --lora_r %d --lora_dropout 0 --lora_target_modules ",
                job->lora);
    for (const char *c = job->lora_targets[0] ? job->lora_targets : "all-linear"; *c; c++)
        sc_text_add(flags, "%c", *c == ',' ? ' ' : *c); /* Names have no other sign. */
    sc_text_add(flags, "\n");
}

static void add_training_flags(const sc_draft *d, sc_text *script)
{
    const bool has_small_moments = d->plan->job.moment_precision == SC_STORE_INT8;
    sc_text_add(script, "TRAINING_ARGS=(\n");
    sc_add_trainer_flags(d, script);
    sc_text_add(script, "    --optim %s\n",
                has_small_moments ? "adamw_bnb_8bit" : "adamw_torch_fused");
    if (uses_deepspeed(d))
        sc_text_add(script, "    --deepspeed \"$here/ds_config.json\"\n");
    else if (uses_fsdp(d))
        sc_text_add(script,
                    "    # Or each rank would keep whole gradients until the last microbatch.\n"
                    "    --accelerator_config "
                    "'{\"gradient_accumulation_kwargs\": {\"sync_each_batch\": true}}'\n");
    else if (d->out->gpus > 1) /* An indexer only picks tokens, and so gets no gradients. */
        sc_text_add(script, "    --ddp_find_unused_parameters %s\n",
                    truth(d->shape && d->shape->attention.index_heads > 0));
    sc_text_add(script, ")\n");
}

static void add_model_flags(const sc_draft *d, sc_text *script)
{
    const sc_job *job = &d->plan->job;
    const char *dtype = sc_draft_spell(d, SC_SETTING_precision);
    sc_text_add(script,
                "# For TRL's sft.py and dpo.py, or stagecut's fine_tune.py. A script that lacks "
                "these flags\n# must load its model as they say.\n"
                "MODEL_ARGS=(\n    --max_length %d --dtype %s --attn_implementation %s\n",
                sc_draft_seq_len(d), dtype, sc_modules_attention(d->plan->model, job));
    sc_add_lora_flags(d, script);
    if (job->quantize == SC_QUANTIZE_NF4) /* FSDP shards only floating-point tensors. */
        sc_text_add(script, "    --load_in_4bit true --bnb_4bit_quant_storage %s\n",
                    uses_fsdp(d) ? dtype : "uint8");
    if (job->quantize == SC_QUANTIZE_INT8)
        sc_text_add(script, "    --load_in_8bit true\n");
    if (job->quantize == SC_QUANTIZE_GPTQ4)
        sc_notes_add(&d->out->notes, "--model_name_or_path must name a 4-bit GPTQ checkpoint");
    if (job->method == SC_METHOD_DPO)
        sc_text_add(script, "    --beta 0.1 # DPO's\n");
    sc_text_add(script, ")\n");
}

/* accelerate gives each node an equal part of num_processes, so the last may need its own figure.
 */
static void add_launch(const sc_draft *d, sc_text *script)
{
    const int nodes = d->out->nodes, full = d->plan->gpus_per_node;
    const int last = d->out->gpus - (nodes - 1) * full;
    if (nodes > 1)
        sc_launch_find_node(d);
    sc_text_add(script, "accelerate launch --config_file \"$here/accelerate.yaml\" "
                        "--main_process_port \"${MASTER_PORT:-29500}\" \\\n");
    if (nodes > 1)
        sc_text_add(script, "    --machine_rank \"$node\" --main_process_ip \"$master\" \\\n");
    if (nodes > 1 && last != full)
        sc_text_add(script, "    --num_processes $((%d * (node < %d ? %d : %d))) \\\n", nodes,
                    nodes - 1, full, last);
    sc_text_add(script, "    " SC_OWN_SCRIPT " \\\n"
                        "    \"${MODEL_ARGS[@]}\" \"${TRAINING_ARGS[@]}\" \"$@\"\n");
}

void sc_write_transformers(const sc_draft *d)
{
    write_accelerate(d, &d->out->settings);
    if (uses_deepspeed(d))
        write_deepspeed(d);
    sc_launch_begin(d);
    add_training_flags(d, &d->out->launch);
    add_model_flags(d, &d->out->launch);
    add_launch(d, &d->out->launch);
}
