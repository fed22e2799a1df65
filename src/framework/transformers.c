/* Hugging Face's Trainer under accelerate. ZeRO stage 0 is one GPU or DDP, 1 and 2 are DeepSpeed's,
 * and 3 is FSDP2. */
#include "framework/transformers.h"

#include "framework/deepspeed.h"
#include "framework/pytorch_modules.h"
#include "framework/record.h"

#include <string.h>

#define JOB sc_job_resolved(&f->job)
#define DEEPSPEED (l->zero == 1 || l->zero == 2)
#define STATE_OFFLOAD (f->job.offload & (SC_OFFLOAD_OPTIMIZER | SC_OFFLOAD_WEIGHTS))

/* Families that keep some parameters of a block in fp32, most of them the router's, as of
 * transformers 5.27. FSDP asks one type of all that a block trains. */
#define PARTLY_FP32_FAMILIES                                                                       \
    "deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 ernie4_5_moe glm4_moe glm4_moe_lite "        \
    "glm4v_moe_text glm_moe_dsa kimi_k2 kimi_linear nemotron_h olmo_hybrid"

static bool trains_one_type(const sc_rule_facts *f, const sc_layout *l)
{
    return l->zero < 3 || !f->model || f->job.lora || f->job.precision == SC_FP32 ||
           sc_job_has_master(&f->job) || !sc_family_among(f->model->family, PARTLY_FP32_FAMILIES);
}

/* clang-format off */
SC_CONDITION(one_stage, m.pp == 1)
SC_CONDITION(sharded_master, l->zero > 0 || f->job.lora || !sc_job_has_master(&f->job))
SC_CONDITION(lora_zero, !f->job.lora || !DEEPSPEED)
SC_CONDITION(sharded_quantized, l->zero == 0 || f->job.quantize <= SC_QUANTIZE_NF4)
SC_CONDITION(small_moments, l->zero == 0 || f->job.moment_precision != SC_STORE_INT8)
SC_CONDITION(own_gradients, f->job.lora || (DEEPSPEED && JOB.master_weights == SC_MASTER_FP32) ||
                            (JOB.grad_precision == SC_STORE_FP32) == (JOB.master_weights == SC_MASTER_FP32))
SC_CONDITION(offload_state, STATE_OFFLOAD == 0 || (STATE_OFFLOAD == SC_OFFLOAD_OPTIMIZER ? DEEPSPEED : l->zero == 3))
SC_CONDITION(scaled_loss, f->job.precision != SC_FP16 || f->job.lora || sc_job_has_master(&f->job))
SC_CONDITION(offload_weights, STATE_OFFLOAD != SC_OFFLOAD_WEIGHTS || f->job.lora)
SC_CONDITION(whole_logits, f->job.method != SC_METHOD_DPO || l->loss != SC_LOSS_FUSED)
/* clang-format on */

static const sc_rule *const rules[] = {
    &(const sc_rule){"no-pp", "the Trainer runs no pipeline", one_stage},
    &(const sc_rule){"sharded-master", "master weights need --zero 1, 2 or 3", sharded_master},
    &(const sc_rule){"one-type",
                     "this family keeps some weights in fp32, so FSDP needs --master-weights fp32",
                     trains_one_type},
    &(const sc_rule){"lora-zero",
                     "with --lora there is little to shard but the weights: use --zero 0 or 3",
                     lora_zero},
    &(const sc_rule){"sharded-quantized", "FSDP shards no quantised weights but nf4",
                     sharded_quantized},
    &(const sc_rule){"small-moments", "int8 moments need --zero 0", small_moments},
    &(const sc_rule){"own-gradients",
                     "gradients have the type of the stepped weights, except with master weights "
                     "at --zero 1 or 2",
                     own_gradients},
    &(const sc_rule){"offload-zero",
                     "--offload optimizer needs --zero 1 or 2, and weights need --zero 3",
                     offload_state},
    &(const sc_rule){
        "offload-weights",
        "FSDP offloads the optimizer with the weights: give --offload optimizer,weights",
        offload_weights},
    &(const sc_rule){"dpo-loss", "Liger's fused loss does not give what DPO needs", whole_logits},
    &sc_rule_offloads_checkpoints,
    &sc_rule_compiles_blocks,
    NULL};

static void hold(const sc_holding *rank, sc_memory *peak)
{
    if (rank->layout->zero == 1 || rank->layout->zero == 2)
        sc_deepspeed_hold(rank, peak);
    else
        sc_trainer_hold((sc_trainer_habits){0}, rank, peak);
}

/* clang-format off */
#define OFFERS                                                                                     \
    .settings[SC_SETTING_precision].spellings =                                                    \
        {[SC_FP32] = "float32", [SC_FP16] = "float16", [SC_BF16] = "bfloat16"},                    \
    .settings[SC_SETTING_optimizer].spellings = {[SC_ADAMW] = "adamw"},                            \
    .settings[SC_SETTING_grad_precision].spellings =                                               \
        {[SC_STORE_FP32] = "fp32", [SC_STORE_BF16] = "bf16"},                                      \
    .settings[SC_SETTING_moment_precision].spellings = {[SC_STORE_INT8] = "adamw_bnb_8bit"},       \
    .settings[SC_SETTING_master_weights].spellings = {[SC_MASTER_FP32] = "", [SC_MASTER_NONE] = ""},\
    .settings[SC_SETTING_lora].spellings = {"--lora_r"},                                           \
    .settings[SC_SETTING_lora_targets].spellings = {"--lora_target_modules"},                      \
    .settings[SC_SETTING_quantize].spellings = {"", "--load_in_4bit", "", "--load_in_8bit"},       \
    .settings[SC_SETTING_method].spellings = {"", "--beta"},                                       \
    .settings[SC_SETTING_offload].spellings = {"", "", "", "", "", "", "", ""},                    \
    .runtime.overlaps_gradients = true, .schedules = SC_BIT(SC_1F1B), .zero_stages = ~0U,          \
    .recompute_kinds = SC_ALL_OR_NONE

#define TRAITS .vocab_multiple = 1, .no_master_weights = true, .bf16_gradient_bytes = 2,           \
               .fp16_gradient_bytes = 2
/* clang-format on */

const sc_framework sc_transformers = {
    .traits = {.name = "transformers",
               TRAITS,
               .unfused = true,
               .fp32_adapters = true,
               .add_extra_bytes = sc_modules_add_extra_bytes},
    OFFERS,
    .settings[SC_SETTING_loss].spellings = {[SC_LOSS_FULL] = "", [SC_LOSS_FUSED] = "liger"},
    SC_SPELL(compile, [SC_SWITCH_NO] = "", [SC_SWITCH_YES] = "--torch_compile"),
    .zero_alone = true,
    .job_rule =
        &(const sc_rule){"scaled-loss", "fp16 needs --master-weights fp32, or --lora", scaled_loss},
    .rules = rules,
    .hold = hold,
    .expresses = sc_modules_express,
    .title = "transformers",
    .checked = "5.27.1",
    .since = SC_RELEASE(5, 0),
    .settings_name = "accelerate.yaml",
};

/* The rest serve tables of runs, and have no export. Published runs of the Trainer are of
 * transformers 4, with FlashAttention 2 and so without masks. */

/* They drop out the adapters' inputs, as peft's examples do, and that saves a mask. */
static void add_adapter_masks(const sc_part_use *use, sc_extra_bytes *extra)
{
    extra->saved += use->adapter_inputs;
}

/* The first FSDP frees blocks by recordStream, so that they wait for another stream. This is what
 * FSDP2 saves by not doing so, as the FSDP page of torchtitan's manual has it. */
#define FIRST_FSDP_SHARE 0.07

static void hold_release_4(const sc_holding *rank, sc_memory *peak)
{
    const sc_trainer_habits habits = {.steps_by_lists = true,
                                      .copies_logits = sc_job_traits(rank->job)->unfused,
                                      .overwrites_logits = !sc_job_traits(rank->job)->unfused,
                                      .has_first_fsdp = true};
    sc_trainer_hold(habits, rank, peak);
}

static void hold_torchtune(const sc_holding *rank, sc_memory *peak)
{
    sc_trainer_hold((sc_trainer_habits){0}, rank, peak);
}

static void hold_stepping_in_backward(const sc_holding *rank, sc_memory *peak)
{
    sc_trainer_hold((sc_trainer_habits){.steps_in_backward = true}, rank, peak);
}

/* clang-format off */
#define OF_RUNS(hold_function, unusable, ...)                                                            \
    {.traits = {TRAITS, __VA_ARGS__}, OFFERS, .hold = (hold_function), .unusable_share = (unusable),\
     .settings[SC_SETTING_loss].spellings = {NULL, "", "", ""},                                    \
     .settings[SC_SETTING_compile].spellings = {NULL, "", ""}}

#define TRAINER .name = "hf-trainer", .fp32_adapters = true, .add_extra_bytes = add_adapter_masks

/* Each with its stock modules, and with fused kernels. Those of the Trainer's runs leave a block's
 * tensors much as they were. */
static const sc_framework release_4[] = {
    OF_RUNS(hold_release_4, FIRST_FSDP_SHARE, TRAINER, .unfused = true),
    OF_RUNS(hold_release_4, FIRST_FSDP_SHARE, TRAINER, .holds_unfused = true)};
static const sc_framework torchtune[][2] = {
    {OF_RUNS(hold_torchtune, 0, .name = "torchtune", .unfused = true),
     OF_RUNS(hold_torchtune, 0, .name = "torchtune")},
    {OF_RUNS(hold_stepping_in_backward, 0, .name = "torchtune", .unfused = true),
     OF_RUNS(hold_stepping_in_backward, 0, .name = "torchtune")}};
/* clang-format on */

const sc_framework *sc_trainer_of_run(const char *name, bool fused_kernels, bool steps_in_backward)
{
    if (strstr(name, "torchtune"))
        return &torchtune[steps_in_backward][fused_kernels];
    return strstr(name, "hftrainer") ? &release_4[fused_kernels] : NULL;
}
