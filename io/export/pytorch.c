/* A Python module of constants for torch.distributed.pipelining, with the stages both as split
 * points for its tracer and as ranges of blocks for those who build stages by hand. */
#include "io/export/draft.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "framework/pytorch_modules.h"
#include "framework/torch_pipeline.h"

#include <string.h>

typedef struct {
    const char *families, *blocks, *head; /* the head by its first module */
} module_paths;

/* Of Hugging Face's causal language models. The first row serves the families not named. */
static const module_paths known_paths[] = {
    {"llama", "model.layers", "model.norm"},
    {"bamba falcon_h1 jamba phi", "model.layers", "model.final_layernorm"},
    {"lfm2 lfm2_moe", "model.layers", "model.embedding_norm"},
    {"nemotron_h", "model.layers", "model.norm_f"},
    {"mamba mamba2 falcon_mamba", "backbone.layers", "backbone.norm_f"},
    {"gpt2 gpt_bigcode gptj gpt_neo bloom falcon", "transformer.h", "transformer.ln_f"},
    {"mpt", "transformer.blocks", "transformer.norm_f"},
    {"gpt_neox", "gpt_neox.layers", "gpt_neox.final_layer_norm"},
    {"opt", "model.decoder.layers", "model.decoder.final_layer_norm"},
    {"chatglm", "transformer.encoder.layers", "transformer.encoder.final_layernorm"},
};

static module_paths paths_of(const sc_draft *d)
{
    const sc_transformer *t = d->shape;
    const bool known = t && t->head == SC_HEAD_LANGUAGE && t->attention.causal &&
                       t->decoder_layers == 0 && !t->masked_language;
    module_paths paths = known ? known_paths[0] : (module_paths){NULL, "layers", "norm"};
    for (int i = 0; known && i < SC_COUNT(known_paths); i++)
        if (sc_family_among(d->plan->model->family, known_paths[i].families))
            paths = known_paths[i];
    if (d->options->layer_prefix)
        paths.blocks = d->options->layer_prefix;
    else if (!known && d->mesh.pp > 1)
        sc_notes_add(&d->out->notes,
                     "the split points take the blocks to be layers.N and the head to start at "
                     "norm; give other paths with --layer-prefix and --head-module");
    if (d->options->head_module)
        paths.head = d->options->head_module;
    return paths;
}

static void add_split_points(const sc_draft *d, sc_text *text)
{
    const module_paths paths = paths_of(d);
    const size_t length = strlen(paths.blocks);
    const char *dot = length == 0 || paths.blocks[length - 1] == '.' ? "" : ".";
    sc_text_add(text, "BLOCKS = ");
    sc_add_quoted(text, paths.blocks);
    sc_text_add(text, "\nHEAD = ");
    sc_add_quoted(text, paths.head);
    sc_text_add(text,
                "\n\n# The same stages, for pipeline(model, mb_args, split_spec=SPLIT_SPEC).\n"
                "SPLIT_SPEC = {\n");
    for (int s = 1; s < sc_layout_stages(d->layout); s++) {
        const sc_stage_blocks stage = sc_draft_stage(d, s);
        char *block = sc_format("%s%s%d", paths.blocks, dot, stage.first);
        sc_text_add(text, "    ");
        sc_add_quoted(text, stage.first < stage.end ? block : paths.head);
        sc_text_add(text, ": SplitPoint.BEGINNING,\n");
        free(block);
    }
    sc_text_add(text, "}\n");
}

/* JSON as a Python literal. The outermost object has a line for each key. */
static void add_literal(sc_text *text, json_t *value, bool outermost)
{
    if (json_is_object(value)) {
        const char *gap = outermost ? "\n    " : "";
        sc_text_add(text, "{");
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            sc_text_add(text, "%s", gap);
            sc_add_quoted(text, json_object_iter_key(at));
            sc_text_add(text, ": ");
            add_literal(text, json_object_iter_value(at), false);
            gap = outermost ? ",\n    " : ", ";
        }
        sc_text_add(text, "%s}", outermost ? ",\n" : "");
    } else if (json_is_array(value)) {
        sc_text_add(text, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            sc_text_add(text, "%s", i ? ", " : "");
            add_literal(text, json_array_get(value, i), false);
        }
        sc_text_add(text, "]");
    } else if (json_is_string(value)) {
        sc_add_quoted(text, json_string_value(value));
    } else if (json_is_number(value)) {
        char *number = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        sc_text_add(text, "%s", number);
        free(number);
    } else {
        sc_text_add(text, json_is_true(value) ? "True" : json_is_false(value) ? "False" : "None");
    }
}

/* What the profile's layers were timed on, or NULL. */
static json_t *timed_on(const sc_draft *d)
{
    return json_object_get(d->spans.of[0].cluster, "device");
}

static const char *text_at(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static const char *device_literal(const sc_draft *d)
{
    const char *backend = text_at(timed_on(d), "backend");
    if (strcmp(backend, "cpu") == 0)
        return "\"cpu\"";
    const bool has_gpus = backend[0] || json_object_get(d->spans.of[0].cluster, "hardware");
    return has_gpus ? "\"cuda\"" : "None  # The plan does not say.";
}

/* On a CPU the BLAS decides the time, and two differ by up to a factor of two. Page faults add up
 * to a quarter, unless malloc keeps its memory as CUDA's caching allocator does. */
static void add_cpu_settings(const sc_draft *d)
{
    json_t *device = timed_on(d);
    const char *kernel = text_at(device, "kernel");
    sc_text *script = &d->out->launch;
    if (strcmp(text_at(device, "backend"), "cpu") != 0)
        return;
    sc_text_add(script,
                "# As in the profile: its threads and BLAS, and memory that stays mapped.\n"
                "export OMP_NUM_THREADS=%d MALLOC_MMAP_MAX_=0 "
                "MALLOC_TRIM_THRESHOLD_=1099511627776\n"
                "export GLIBC_TUNABLES=${GLIBC_TUNABLES:+$GLIBC_TUNABLES:}glibc.malloc.hugetlb=1\n",
                SC_MAX((int)json_integer_value(json_object_get(device, "threads")), 1));
    if (strncmp(text_at(device, "library"), "OpenBLAS", strlen("OpenBLAS")) != 0)
        return; /* PyTorch's own is MKL. */
    sc_text_add(script, "export LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD }libopenblas.so.0\" "
                        "OPENBLAS_CORETYPE=");
    sc_add_quoted(script, kernel);
    sc_text_add(script, "\n");
}

static void add_job(const sc_draft *d, sc_text *text)
{
    const sc_job *job = &d->plan->job;
    sc_text_add(text, "DEVICE = %s\n", device_literal(d));
    sc_text_add(text,
                "SEQ_LEN = %d\nDTYPE = torch.%s\nATTENTION = \"%s\"\nDROPOUT = %g\n"
                "OPTIMIZER = \"%s\"\nOPTIMIZER_OPTIONS = {\"fused\": True}  # as it was priced\n"
                "RECOMPUTE = %s  # every block\n",
                sc_draft_seq_len(d), sc_draft_spell(d, SC_SETTING_precision),
                sc_modules_attention(d->plan->model, job), job->dropout,
                sc_draft_spell(d, SC_SETTING_optimizer),
                d->layout->recompute.kind == SC_RECOMPUTE_FULL ? "True" : "False");
    sc_text_add(text, "COMPILE = %s  # each block\n", sc_draft_spell(d, SC_SETTING_compile));
    if (d->plan->train_steps > 0)
        sc_text_add(text, "STEPS = %lld\n", (long long)d->plan->train_steps);
    if (d->plan->save_steps > 0)
        sc_text_add(text, "SAVE_EVERY = %lld  # steps\n", (long long)d->plan->save_steps);
    if (job->lora) {
        sc_text_add(text, "LORA_RANK = %d\nLORA_TARGETS = ", job->lora);
        sc_text_add(
            text, job->lora_targets[0] ? "\"%s\".split(\",\")\n" : "None  # every linear layer%s\n",
            job->lora_targets);
    }
    sc_text_add(text, "\n# The model's config.json, if it has one.\nCONFIG = ");
    add_literal(text, d->config, true);
    sc_text_add(text, "\n");
}

void sc_write_pytorch(const sc_draft *d)
{
    sc_text *text = &d->out->settings;
    const char *schedule = sc_torch_schedule_names[d->layout->schedule];
    sc_add_heading(d, text);
    sc_text_add(text,
                "import torch\nfrom torch.distributed.pipelining import Schedule%s, SplitPoint\n\n"
                "# Rank r is replica r %% DP of pipeline rank r // DP.\n"
                "DP = %d\nPP = %d\nSCHEDULE = Schedule%s\nMICROBATCH = %d\nMICROBATCHES = %d\n\n"
                "# The blocks of each stage. The first also has the embedding, and the last the "
                "head.\nSTAGES = [\n",
                schedule, d->mesh.dp, d->mesh.pp, schedule, d->layout->microbatch,
                d->layout->microbatches);
    for (int s = 0; s < sc_layout_stages(d->layout); s++) {
        const sc_stage_blocks stage = sc_draft_stage(d, s);
        sc_text_add(text, "    range(%d, %d),\n", stage.first, stage.end);
    }
    sc_text_add(text, "]\n# The pipeline rank of each stage.\nRANKS = [");
    for (int s = 0; s < sc_layout_stages(d->layout); s++)
        sc_text_add(text, "%s%d", s ? ", " : "",
                    sc_pipeline_rank(sc_layout_pipeline(d->layout), s));
    sc_text_add(text, "]\n");
    add_split_points(d, text);
    sc_text_add(text, "\n");
    add_job(d, text);

    if (d->mesh.dp > 1 && sc_schedule_traits_of(d->layout->schedule).defers_weights)
        sc_notes_add(
            &d->out->notes,
            "DDP does not see the gradients of Schedule%s; all-reduce them after each step, "
            "as scripts/train_pipeline.py does",
            schedule);
    sc_launch_begin(d);
    add_cpu_settings(d);
    sc_text_add(&d->out->launch,
                "# scripts/train_pipeline.py in stagecut is such a training script.\n");
    sc_launch_torchrun(d);
    sc_text_add(&d->out->launch, SC_OWN_SCRIPT " \"$here/stagecut_plan.py\" \"$@\"\n");
}
