/* DeepSpeed's ZeRO and its PipelineModule, around the user's own PyTorch layers. */
#include "base/arith.h"
#include "framework/record.h"

void sc_cut_uniformly(const sc_model *model, int n_cutpoints, int n_stages, int *cut)
{
    (void)model;
    for (int s = 0; s <= n_stages; s++)
        cut[s] = s * (n_cutpoints / n_stages) + SC_MIN(s, n_cutpoints % n_stages);
}

SC_CONDITION(whole_lamb, l->zero == 0 || f->job.optimizer != SC_LAMB)
SC_CONDITION(pipeline_zero, m.pp == 1 || l->zero < 2)

static const sc_rule *const rules[] = {
    &(const sc_rule){"sharded-lamb", "LAMB scales whole tensors, which ZeRO cuts up", whole_lamb},
    &(const sc_rule){"pipeline-zero", "a pipeline takes ZeRO stage 0 or 1", pipeline_zero}, NULL};

const sc_framework sc_deepspeed = {
    .traits = {.name = "deepspeed",
               .eager = true,
               .vocab_multiple = 1,
               .bf16_gradient_bytes = 4,
               .fp16_gradient_bytes = 2,
               .fp16_optimizer_extra_bytes = 4},
    .settings[SC_SETTING_precision]
        .spellings = {[SC_FP32] = "", [SC_FP16] = "fp16", [SC_BF16] = "bf16"},
    .settings[SC_SETTING_optimizer]
        .spellings = {[SC_ADAMW] = "AdamW", [SC_SGD] = "SGD", [SC_LAMB] = "Lamb"},
    .schedules = SC_BIT(SC_1F1B),
    .zero_stages = ~0U,
    .recompute_kinds = SC_ALL_OR_NONE,
    .rules = rules,
    .own_cut = sc_cut_uniformly,
    .title = "DeepSpeed",
    .checked = "0.20.3",
    .settings_name = "ds_config.json",
};
