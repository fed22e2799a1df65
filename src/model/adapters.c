/* LoRA (Hu et al., 2021) freezes a weight W, and trains y = x W' + (x A') B' with A and B of a low
 * rank. The names, and which modules can have adapters, are those of peft 0.22 on transformers 5.
 */
#include "model/adapters.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "model/steps.h"
#include "model/transformer.h"

#include <stdio.h>
#include <string.h>

#define QKV(name) " q_proj=" name " k_proj=" name " v_proj=" name
#define GATE_UP(name) " gate_proj=" name " up_proj=" name
#define MLP(up, down) " up_proj=" up " down_proj=" down
#define QWEN_EXPERTS " router=gate expert_gate=gate_proj expert_up=up_proj expert_down=down_proj"

/* The first match counts. Modules of one name on one input are one module. "-" takes no adapter. */
static const struct {
    const char *families, *names;
} renamed[] = {
    {" gpt2 gpt_bigcode ", QKV("c_attn") " o_proj=c_proj"},
    {" gpt2 gpt_bigcode gpt_neo starcoder2 ", MLP("c_fc", "c_proj")},
    {" gptj gpt_neo opt mpt lfm2 lfm2_moe ", " o_proj=out_proj"},
    {" gptj ", MLP("fc_in", "fc_out")},
    {" gpt_neox bloom falcon chatglm ",
     QKV("query_key_value") " o_proj=dense" GATE_UP("dense_h_to_4h") " down_proj=dense_4h_to_h"},
    {" opt phi vit ", MLP("fc1", "fc2")},
    {" phi ", " o_proj=dense"},
    {" mpt ", QKV("Wqkv")},
    {" bert ", " q_proj=query k_proj=key v_proj=value o_proj=dense" MLP("dense", "dense")},
    {" bert vit ", " linear=dense"},
    {" t5 ", " q_proj=q k_proj=k v_proj=v o_proj=o gate_proj=wi_0" MLP("wi", "wo")},
    {" phi3 ", QKV("qkv_proj")},
    {" phi3 glm glm4 glm4v_text ", GATE_UP("gate_up_proj")},
    {" granitemoeshared granitemoehybrid ", GATE_UP("input_linear") " down_proj=output_linear"},
    {" lfm2 lfm2_moe ", " gate_proj=w1" MLP("w3", "w2")},
    {" mixtral minimax_m2 ", " router=gate expert_gate=w1 expert_up=w3 expert_down=w2"},
    {" qwen2_moe qwen3_moe qwen3_next olmoe ernie4_5_moe deepseek_v2 deepseek_v3 deepseek_v32 "
     "glm4_moe glm4_moe_lite glm_moe_dsa ",
     QWEN_EXPERTS},
    {" phimoe llama4_text ", " router=router"},
    {" gemma4_text ", " router=proj"},
    {" qwen3_next ", " net_q=in_proj_qkvz net_k=in_proj_qkvz net_v=in_proj_qkvz net_z=in_proj_qkvz"
                     " net_b=in_proj_ba net_a=in_proj_ba"},
    {" olmo_hybrid kimi_linear ",
     " net_q=q_proj net_k=k_proj net_v=v_proj net_z=g_proj net_b=b_proj net_a=a_proj net_o=o_proj"},
    {" mamba mamba2 falcon_mamba falcon_h1 nemotron_h ", " out_proj=-"},
    {" qwen2_vl qwen2_5_vl qwen3_vl qwen3_vl_moe qwen3_5 qwen3_5_moe ", QKV("qkv") " o_proj=proj"},
    {NULL, " router=- expert_gate=- expert_up=- expert_down=- net_q=in_proj_qkv net_k=in_proj_qkv"
           " net_v=in_proj_qkv net_z=in_proj_z net_b=in_proj_b net_a=in_proj_a net_o=out_proj"}};

/* Megatron's and torchtune's names. */
static const char *const groups[][2] = {{"qkv", ",q_proj,k_proj,v_proj,"},
                                        {"linear_qkv", ",q_proj,k_proj,v_proj,"},
                                        {"output_proj", ",o_proj,"},
                                        {"linear_proj", ",o_proj,"},
                                        {"mlp", ",gate_proj,up_proj,down_proj,"},
                                        {"linear_fc1", ",gate_proj,up_proj,"},
                                        {"linear_fc2", ",down_proj,"}};

typedef struct {
    char text[SC_NAMES_BYTES + 2];
} word;

static word enclosed(char before, const char *text, char after)
{
    word w;
    snprintf(w.text, sizeof w.text, "%c%s%c", before, text, after);
    return w;
}

static bool lists(const char *names, const char *name)
{
    return strstr(enclosed(',', names, ',').text, enclosed(',', name, ',').text) != NULL;
}

static bool find_name(const char *names, const char *module, word *name)
{
    const char *at = names ? strstr(names, enclosed(' ', module, '=').text) : NULL;
    if (!at)
        return false;
    at = strchr(at, '=') + 1;
    snprintf(name->text, sizeof name->text, "%.*s", (int)strcspn(at, " "), at);
    return true;
}

static word own_name(const sc_framework_traits *framework, const char *family, const char *module)
{
    word name;
    if (find_name(framework->module_names, module, &name))
        return name;
    for (int i = 0; i < SC_COUNT(renamed); i++)
        if ((!renamed[i].families ||
             strstr(renamed[i].families, enclosed(' ', family, ' ').text)) &&
            find_name(renamed[i].names, module, &name))
            return name;
    snprintf(name.text, sizeof name.text, "%s", module);
    return name;
}

static bool is_target(const sc_job *job, const char *module, const char *name)
{
    if (!job->lora_targets[0])
        return strcmp(module, "lm_head") != 0;
    for (int i = 0; i < SC_COUNT(groups); i++)
        if (lists(job->lora_targets, groups[i][0]) && lists(groups[i][1], module))
            return true;
    return lists(job->lora_targets, name);
}

bool sc_model_adapts_experts(const sc_model *model, const sc_job *job)
{
    static const char *const modules[] = {"expert_gate", "expert_up", "expert_down"};
    bool adapts = job->lora && model->transformer && model->transformer->experts.experts > 0;
    for (int i = 0; adapts && i < SC_COUNT(modules); i++) {
        const word name = own_name(sc_job_traits(job), model->family, modules[i]);
        adapts = name.text[0] != '-' && is_target(job, modules[i], name.text);
    }
    return adapts;
}

/* One of an adapter's two GEMMs, for each expert of the layer that it adapts. */
static sc_view low_rank(sc_builder *b, const sc_op *layer, sc_view x, int64_t width)
{
    const sc_view matrix = sc_build_parameter(b, layer->groups * width, x.cols);
    b->work->tensors[matrix.tensor].adapter = true;
    const sc_op op = {.kind = SC_OP_LINEAR,
                      .in = {x, matrix},
                      .groups = layer->groups,
                      .unfused = layer->unfused};
    return sc_build_op(b, op, sc_build_rows(b, x), width, b->dtype);
}

/* peft casts the input to its fp32 adapter and autocast casts it back, so each saves a copy. */
static sc_view adapter_input(sc_builder *b, const sc_op *layer, int n_adapters)
{
    sc_view x = layer->in[0];
    b->adapter_inputs += (double)n_adapters * (double)sc_build_rows(b, x) * (double)x.cols;
    if (layer->heads > 1)
        return sc_build_reshape(b, x, sc_build_rows(b, x), x.cols / layer->heads);
    if (!b->framework->fp32_adapters || b->dtype == SC_FP32)
        return x;
    sc_build_keep(b, sc_build_rows(b, x), (n_adapters - 1) * x.cols, b->dtype);
    return sc_build_cast(b, sc_build_cast(b, x, SC_FP32), b->dtype);
}

/* Reads the packed weight and writes it whole, before the forward pass and again before backward.
 */
static void quantize(sc_builder *b, const sc_op *layer)
{
    b->work->tensors[layer->in[1].tensor].quantized = true;
    const sc_tensor weight = b->work->tensors[layer->in[1].tensor];
    const int packing = sc_dtype_bytes(b->dtype) * (b->job->quantize == SC_QUANTIZE_INT8 ? 1 : 2);
    const sc_view packed =
        sc_build_tensor(b, (sc_tensor){.rows = weight.rows,
                                       .cols = (weight.cols + packing - 1) / packing,
                                       .dtype = b->dtype,
                                       .role = SC_STATE});
    const sc_op unpack = {.kind = SC_OP_COPY,
                          .in = {packed},
                          .heads = packing,
                          .kv_heads = 1,
                          .repeats = 2,
                          .no_grad = true};
    sc_build_op(b, unpack, weight.rows, packed.cols * packing, b->dtype);
}

/* Counts the adapters that the modules need beyond those that their input has, and gives the width
 * of all targets. */
static int64_t find_targets(sc_builder *b, const sc_module *modules, bool fuses, int *n_new)
{
    int64_t width = 0;
    for (const sc_module *m = modules; m->name; m++) {
        const word name = own_name(b->framework, b->family, m->name);
        if (m->width == 0 || name.text[0] == '-')
            continue;
        sc_notes_add(b->modules_seen, "%s", name.text);
        if (!is_target(b->job, m->name, name.text))
            continue;
        width += m->width;
        const bool is_renamed = strcmp(name.text, m->name) != 0;
        if (fuses && is_renamed && lists(b->adapted_names, name.text))
            continue;
        const size_t used = strlen(b->adapted_names);
        snprintf(b->adapted_names + used, sizeof b->adapted_names - used, ",%.40s", name.text);
        ++*n_new;
    }
    return width;
}

sc_view sc_build_adapt(sc_builder *b, const sc_module *modules)
{
    const sc_op layer = b->work->ops[b->work->n_ops - 1];
    const sc_view y = sc_work_whole(b->work, layer.out[0]);
    const int rank = b->job->lora;
    if (rank == 0)
        return y;
    const bool of_experts = b->work->tensors[layer.in[1].tensor].expert;
    if (b->job->quantize && !of_experts && !lists("lm_head,router", modules->name))
        quantize(b, &layer);
    if (b->adapted_input != layer.in[0].tensor)
        b->adapted_names[0] = '\0';
    b->adapted_input = layer.in[0].tensor;
    int n_new = 0;
    const int64_t width = find_targets(b, modules, !of_experts, &n_new);
    if (width == 0)
        return y;
    if (of_experts && b->framework->unfused) { /* peft adds their adapters to a copy of them. */
        const int64_t bytes =
            SC_MIN(sc_tensor_bytes(&b->work->tensors[layer.in[1].tensor]), SC_MAX_WORK_BYTES);
        b->work->extra_saved_bytes += bytes;
        b->work->extra_working_bytes += bytes / 2; /* one gradient at a time, as the copies go */
    }

    /* Several adapters run as one pair of GEMMs. The experts' gate and up are one of twice the
     * rank. */
    const int64_t rows = sc_build_rows(b, y);
    if (n_new > 0)
        b->adapted = low_rank(b, &layer, adapter_input(b, &layer, n_new), (int64_t)n_new * rank);
    if (n_new > 1 && !of_experts)
        b->adapted = sc_build_reshape(b, b->adapted, rows, rank);
    sc_view change = low_rank(b, &layer, b->adapted, width);
    if (b->framework->unfused)
        change = sc_build_affine(b, change, 1, 0); /* alpha / rank */
    if (width != y.cols)
        change = sc_build_reshape(b, change, rows, y.cols);
    return sc_build_pair(b, SC_OP_ADD, y, change);
}

sc_view sc_build_modules(sc_builder *b, sc_view x, const sc_module *modules, bool bias)
{
    int64_t width = 0;
    for (const sc_module *m = modules; m->name; m++)
        width += m->width;
    sc_build_linear(b, x, width, bias);
    return sc_build_adapt(b, modules);
}

sc_view sc_build_module(sc_builder *b, sc_view x, const char *name, int64_t width, bool bias)
{
    return sc_build_modules(b, x, SC_MODULES({name, width}), bias);
}

sc_view sc_build_small_module(sc_builder *b, sc_view x, const char *name, int64_t width, bool bias)
{
    sc_build_small_linear(b, x, width, bias);
    return sc_build_adapt(b, SC_MODULES({name, width}));
}

void sc_build_project_out(sc_builder *b, sc_view y, const char *name, bool bias)
{
    y = sc_build_module(b, y, name, b->x.cols, bias);
    b->x = sc_build_dropout(b, sc_build_leave_split(b, y));
}

void sc_freeze(sc_work *work)
{
    bool *has_gradient = sc_alloc(work->n_tensors, sizeof *has_gradient);
    for (int t = 1; t < work->n_tensors; t++) {
        sc_tensor *tensor = &work->tensors[t];
        tensor->frozen = tensor->role == SC_PARAMETER && !tensor->adapter;
        has_gradient[t] = tensor->adapter || tensor->role == SC_INPUT;
    }
    for (sc_op *op = work->ops; op < work->ops + work->n_ops; op++) {
        for (int i = 0; i < SC_MAX_INPUTS && !op->no_grad; i++)
            has_gradient[op->out[0]] |= has_gradient[op->in[i].tensor];
        op->no_grad = !has_gradient[op->out[0]];
    }
    free(has_gradient);
}

/* peft would not know the other frameworks' names, nor would one that has its own. */
static bool takes_groups(const sc_model *model, const sc_job *job)
{
    const sc_framework_traits *framework = sc_job_traits(job);
    return strcmp(model->family, "custom") == 0 ||
           !(framework->unfused || framework->holds_unfused || framework->module_names);
}

sc_status sc_adapters_check(const sc_model *model, const sc_job *job, const sc_notes *seen,
                            sc_error *err)
{
    char targets[SC_NAMES_BYTES], *rest = targets;
    memcpy(targets, job->lora_targets, sizeof targets);
    for (const char *target; (target = strsep(&rest, ",")) && target[0];) {
        bool known = false;
        for (int i = 0; i < seen->count; i++)
            known |= strcmp(seen->lines[i], target) == 0;
        for (int i = 0; i < SC_COUNT(groups) && takes_groups(model, job); i++)
            known |= strcmp(groups[i][0], target) == 0;
        if (known)
            continue;
        sc_text names = {0};
        for (int i = 0; i < seen->count; i++)
            sc_text_add(&names, "%s%s", i ? ", " : "", seen->lines[i]);
        char *all = sc_text_take(&names);
        sc_error_set(err, "%s has no module '%s'; choose --lora-targets from %s", model->name,
                     target, all);
        free(all);
        return SC_ERR_INPUT;
    }
    return SC_OK;
}
