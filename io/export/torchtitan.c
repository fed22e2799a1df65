/* torchtitan has three generations of settings: TOML in 0.2; a Python function that counts
 * sequences in 0.3; and one that counts tokens in 0.4. */
#include "io/export/torchtitan.h"

#include "base/alloc.h"
#include "framework/titan_models.h"

/* How settings are spelled. Strings and lists are the same in both languages. */
typedef struct {
    const char *indent, *is, *end;
} syntax;

static const syntax toml = {"", " = ", "\n"}, python = {"        ", "=", ",\n"};

static void add_count(const sc_draft *d, const syntax *as, const char *name, int64_t count)
{
    sc_text_add(&d->out->settings, "%s%s%s%lld%s", as->indent, name, as->is, (long long)count,
                as->end);
}

static void add_word(const sc_draft *d, const syntax *as, const char *name, const char *word)
{
    sc_text_add(&d->out->settings, "%s%s%s\"%s\"%s", as->indent, name, as->is, word, as->end);
}

static void add_degrees(const sc_draft *d, const syntax *as)
{
    const bool sharded = d->layout->zero == 3;
    add_count(d, as, "data_parallel_replicate_degree", sharded ? 1 : d->mesh.dp);
    add_count(d, as, "data_parallel_shard_degree", sharded ? d->mesh.dp : 1);
    add_count(d, as, "tensor_parallel_degree", d->mesh.tp);
    add_count(d, as, "context_parallel_degree", d->mesh.cp);
    add_count(d, as, "expert_parallel_degree", d->mesh.ep);
    add_count(d, as, "pipeline_parallel_degree", d->mesh.pp);
    if (d->mesh.pp > 1)
        add_word(d, as, "pipeline_parallel_schedule", sc_draft_torch_schedule(d));
}

/* A module that no stage names is dropped without an error, so the head's name matters. */
static void add_stages(const sc_draft *d, const syntax *as, const char *name, const char *head)
{
    enum { IN_A_LINE = 6 };
    sc_text *text = &d->out->settings;
    sc_text_add(text, "%s%s%s[\n", as->indent, name, as->is);
    for (int s = 0; s < sc_layout_stages(d->layout); s++) {
        const sc_stage_blocks stage = sc_draft_stage(d, s);
        int count = stage.has_embedding;
        sc_text_add(text, "%s    [%s", as->indent, count ? "\"tok_embeddings\"" : "");
        for (int block = stage.first; block < stage.end; block++, count++) {
            if (count > 0 && count % IN_A_LINE == 0)
                sc_text_add(text, ",\n%s     ", as->indent);
            sc_text_add(text, "%s\"layers.%d\"", count % IN_A_LINE ? ", " : "", block);
        }
        if (stage.has_head)
            sc_text_add(text, "%s\"norm\", \"%s\"", count ? ", " : "", head);
        sc_text_add(text, "],\n");
    }
    sc_text_add(text, "%s]%s", as->indent, as->end);
}

/* Before 0.4, a rank's batch is all the pipeline's microbatches, or without a pipeline just one. */
static void add_sequences(const sc_draft *d, const syntax *as)
{
    add_count(d, as, "seq_len", sc_draft_seq_len(d));
    add_count(d, as, "local_batch_size",
              d->layout->microbatch * (d->mesh.pp > 1 ? d->layout->microbatches : 1));
    add_count(d, as, "global_batch_size", d->plan->global_batch);
    add_word(d, as, "mixed_precision_param", sc_draft_spell(d, SC_SETTING_precision));
}

static void add_pipeline_of_sequences(const sc_draft *d, const syntax *as, const char *head)
{
    if (d->mesh.pp == 1)
        return;
    add_count(d, as, "pipeline_parallel_microbatch_size", d->layout->microbatch);
    add_stages(d, as, "module_fqns_per_model_part", head);
}

/* Any other model is asked for under its own name, so that torchtitan stops rather than train a
 * different one. */
static void add_flavor(const sc_draft *d, const sc_titan_model *known)
{
    if (known) {
        sc_add_quoted(&d->out->settings, known->flavor);
        return;
    }
    char *name = sc_format("planned %s", d->plan->model_name);
    sc_add_quoted(&d->out->settings, name);
    free(name);
    sc_notes_add(&d->out->notes,
                 "torchtitan %s has no model of these sizes; add one to the flavors in "
                 "torchtitan.models.%s, under the name in the settings",
                 d->out->version, sc_titan_package_of(d->plan->model));
}

static bool recomputes(const sc_draft *d)
{
    return d->layout->recompute.kind == SC_RECOMPUTE_FULL;
}

static void write_launch(const sc_draft *d, const syntax *as)
{
    sc_text *script = &d->out->launch;
    sc_draft_check_fused_attention(d);
    sc_launch_begin(d);
    if (as == &python || d->out->module_name)
        sc_text_add(script, "export PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH}\n");
    sc_launch_torchrun(d);
    sc_text_add(script, "-m torchtitan.train %s \"$@\"\n",
                as == &python ? "--module stagecut_plan --config planned"
                              : "--job.config_file \"$here/stagecut_plan.toml\"");
}

#define TOKENIZER "./assets/hf/tokenizer"
#define YOURS "The tokenizer's folder, the data and the learning rate are yours to set."

static void check_0_2(const sc_draft *d)
{
    const bool fsdp = d->layout->zero == 3 && d->mesh.dp * d->mesh.cp > 1;
    if (!fsdp && d->mesh.tp * d->mesh.pp > 1 && d->plan->job.precision != SC_FP32)
        sc_notes_add(
            d->differences,
            "with tp or pp but no FSDP, torchtitan 0.2 computes in fp32, which is slower "
            "and larger than planned; export for a newer torchtitan, plan with dp above 1");
}

static void write_0_2(const sc_draft *d)
{
    check_0_2(d);
    sc_text *text = &d->out->settings;
    const sc_titan_model *known = sc_titan_model_of(d->plan->model);
    if (known && sc_titan_in_package(d, "llama3") && d->shape->tied) /* Llama 3.2 came later. */
        known = NULL;
    sc_add_heading(d, text);
    sc_text_add(text, "# " YOURS "\n\n[model]\nname = \"%s\"\nflavor = ",
                sc_titan_package_of(d->plan->model));
    add_flavor(d, known);
    sc_text_add(text, "\nhf_assets_path = \"" TOKENIZER "\"\n\n[training]\ndataset = \"c4\"\n");
    add_sequences(d, &toml);
    sc_text_add(text, "\n[parallelism]\n");
    add_degrees(d, &toml);
    add_count(d, &toml, "expert_tensor_parallel_degree", 1);
    add_pipeline_of_sequences(d, &toml, "output");
    sc_text_add(text, "\n[activation_checkpoint]\n");
    add_word(d, &toml, "mode", recomputes(d) ? "full" : "none");
    if (known) {
        sc_text_add(text, "\n[experimental]\n");
        add_word(d, &toml, "custom_import", SC_TITAN_MODULE);
        sc_titan_write_numerics_0_2(d, known->flavor);
    }
    write_launch(d, &toml);
}

#define PLANNED "\n\ndef planned() -> Trainer.Config:\n    parallelism = ParallelismConfig(\n"
#define TRAINING "    )\n    training = TrainingConfig(\n"
/* Graphs keep memory of their own, and refuse pipelines and most expert dispatchers. */
#define NO_GRAPHS "        disable_cuda_graphs=True,\n    )\n"

/* The end of the function. `usual` sets the data and the optimizer. */
static void add_trainer(const sc_draft *d, const char *model_field, const char *recompute_field,
                        const char *full, const char *usual)
{
    sc_text_add(&d->out->settings,
                "    loss = CrossEntropyLoss.Config(global_vocab_size=decoder_vocab_size(model))\n"
                "    return Trainer.Config(\n"
                "        %s=model,\n"
                "        parallelism=parallelism,\n"
                "        training=training,\n"
                "        %s=%s,\n"
                "        loss=ChunkedLossWrapper.Config(loss_fn=loss),\n"
                "        # " YOURS "\n"
                "        hf_assets_path=\"" TOKENIZER "\",\n"
                "%s    )\n",
                model_field, recompute_field, recomputes(d) ? full : "None", usual);
    write_launch(d, &python);
}

static void write_0_3(const sc_draft *d)
{
    sc_text *text = &d->out->settings;
    sc_add_heading(d, text);
    sc_text_add(text,
                "from torchtitan.components.loss import ChunkedLossWrapper, CrossEntropyLoss\n"
                "from torchtitan.components.optimizer import default_adamw\n"
                "from torchtitan.config import ParallelismConfig, TrainingConfig\n"
                "%sfrom torchtitan.hf_datasets.text_datasets import HuggingFaceTextDataLoader\n"
                "from torchtitan.models.common.config_utils import decoder_vocab_size\n"
                "from torchtitan.models.%s import model_registry\n"
                "from torchtitan.trainer import Trainer\n",
                recomputes(d) ? "from torchtitan.distributed.activation_checkpoint import FullAC\n"
                              : "",
                sc_titan_package_of(d->plan->model));
    const sc_titan_model *known = sc_titan_model_of(d->plan->model);
    if (known)
        sc_titan_add_numerics(d, false);
    sc_text_add(text, PLANNED);
    add_degrees(d, &python);
    add_pipeline_of_sequences(d, &python, "lm_head");
    sc_text_add(text, TRAINING);
    add_sequences(d, &python);
    sc_text_add(text, NO_GRAPHS "    model = model_registry(");
    add_flavor(d, known);
    sc_text_add(text, ")\n%s", known ? "    set_numerics(model.model)\n" : "");
    add_trainer(d, "model_spec", "activation_checkpoint", "FullAC.Config()",
                "        dataloader=HuggingFaceTextDataLoader.Config(dataset=\"c4\"),\n"
                "        optimizer=default_adamw(lr=3e-4),\n");
}

/* With cp, each attention is swapped for one that gathers keys and values. */
typedef struct {
    const char *plain_module, *plain, *gathering_module, *gathering;
} attention_swap;

static attention_swap swap_of(const sc_draft *d)
{
    return sc_titan_in_package(d, "deepseek_v3")
               ? (attention_swap){".mla", "MLAAttention", ".cp_mla", "AllGatherKVMLAFlexAttention"}
               : (attention_swap){"", "FlexInnerAttention", ".cp_attention",
                                  "AllGatherKVFlexInnerAttention"};
}

static void add_imports_0_4(const sc_draft *d)
{
    sc_text *text = &d->out->settings;
    const attention_swap swap = swap_of(d);
    sc_text_add(
        text,
        "from torchtitan.components.data import ConcatThenSplitPackingConfig, GrainDataLoader\n"
        "from torchtitan.components.data.text_datasets import DATASETS\n"
        "from torchtitan.components.loss import ChunkedLossWrapper, CrossEntropyLoss\n"
        "from torchtitan.components.optim import AdamW, Optim, OptimizersContainer\n"
        "from torchtitan.config import TrainingConfig\n"
        "from torchtitan.config.parallelism import ParallelismConfig\n");
    if (recomputes(d))
        sc_text_add(
            text,
            "from torchtitan.distributed.activation_remat import FullActivationRematConfig\n");
    if (d->mesh.cp > 1)
        sc_text_add(text,
                    "from torchtitan.config.transform import ContextParallelTransform, "
                    "transform_model_config_\n"
                    "from torchtitan.distributed.context_parallel import HeadTailCPLoadBalancer\n"
                    "from torchtitan.models.common.attention%s import %s\n"
                    "from torchtitan.models.common.attention%s import %s\n",
                    swap.plain_module, swap.plain, swap.gathering_module, swap.gathering);
    sc_text_add(text,
                "from torchtitan.models.common.config_utils import decoder_vocab_size\n"
                "from torchtitan.models.%s import build_model_config\n"
                "from torchtitan.trainer import Trainer\n",
                sc_titan_package_of(d->plan->model));
}

static void add_model_0_4(const sc_draft *d, const sc_titan_model *known, int seq_len)
{
    sc_text *text = &d->out->settings;
    const attention_swap swap = swap_of(d);
    sc_text_add(text, "    model = build_model_config(");
    add_flavor(d, known);
    sc_text_add(text, ", seq_len=%d, parallelism=parallelism%s)\n", seq_len,
                d->mesh.cp > 1 ? ", attn_backend=\"flex\"" : "");
    if (known)
        sc_text_add(text, "    set_numerics(model)\n");
    if (d->mesh.cp > 1)
        sc_text_add(text,
                    "    gather = ContextParallelTransform(\n"
                    "        inner_attention_map={%s: %s}\n    )\n"
                    "    model = transform_model_config_(model, [gather])\n",
                    swap.plain, swap.gathering);
}

static void write_0_4(const sc_draft *d)
{
    sc_text *text = &d->out->settings;
    const int seq_len = sc_draft_seq_len(d);
    sc_add_heading(d, text);
    add_imports_0_4(d);
    const sc_titan_model *known = sc_titan_model_of(d->plan->model);
    if (known)
        sc_titan_add_numerics(d, true);
    sc_text_add(text, PLANNED);
    add_degrees(d, &python);
    if (d->mesh.pp > 1) {
        add_count(d, &python, "num_pp_microbatches", d->layout->microbatches);
        add_stages(d, &python, "pipeline_parallel_module_fqns_per_model_part", "lm_head");
    } else if (d->layout->zero == 0) { /* Replicas were priced as reducing once a step. */
        sc_text_add(text, "        fsdp_defer_gradient_reduction=True,\n");
    }
    if (d->mesh.cp > 1) /* Without it, the last rank of cp would do most of a causal attention. */
        sc_text_add(text,
                    "        context_parallel_load_balancer=HeadTailCPLoadBalancer.Config(),\n");
    sc_text_add(text, TRAINING);
    add_count(d, &python, "max_context_length", seq_len);
    add_count(d, &python, "num_tokens_per_microbatch_per_dp_rank",
              (int64_t)d->layout->microbatch * seq_len);
    add_count(d, &python, "num_tokens_per_train_step", (int64_t)d->plan->global_batch * seq_len);
    add_word(d, &python, "mixed_precision_param", sc_draft_spell(d, SC_SETTING_precision));
    sc_text_add(text, NO_GRAPHS);
    add_model_0_4(d, known, seq_len);
    add_trainer(d, "model", "activation_remat", "FullActivationRematConfig()",
                "        dataloader=GrainDataLoader.Config(\n"
                "            dataset=ConcatThenSplitPackingConfig(dataset=DATASETS[\"c4\"])\n"
                "        ),\n"
                "        optim=Optim.Config(\n"
                "            optimizer=OptimizersContainer.Config(\n"
                "                optimizers=[AdamW.Config(pattern=\".*\", lr=3e-4)]\n"
                "            )\n"
                "        ),\n");
}

void sc_write_torchtitan(const sc_draft *d)
{
    if (d->framework->since >= SC_RELEASE(0, 4))
        write_0_4(d);
    else if (d->framework->since >= SC_RELEASE(0, 3))
        write_0_3(d);
    else
        write_0_2(d);
}
