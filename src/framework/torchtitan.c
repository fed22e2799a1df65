/* torchtitan: FSDP2 and PyTorch's pipelines around its own models. */
#include "framework/record.h"
#include "framework/titan_models.h"

static bool short_enough(const sc_rule_facts *f, const sc_layout *l)
{
    (void)l;
    const sc_titan_model *flavor = sc_titan_model_of(f->model);
    return !flavor || f->job.seq_len <= flavor->max_seq_len;
}

/* clang-format off */
SC_CONDITION(untied, m.pp == 1 || !f->has_tied)
SC_CONDITION(sharded, l->zero == 3 || (m.ep == 1 && m.cp == 1 && (m.dp == 1 || m.tp * m.pp == 1)))
SC_CONDITION(experts_over_tp, f->experts == 0 || m.ep >= m.tp)
SC_CONDITION(even_length, f->job.seq_len % (2 * m.tp * m.cp) == 0)
/* clang-format on */

static const sc_rule model_length = {
    "model-length", "the framework's own model of these sizes is shorter; lower --seq-len",
    short_enough};

static const sc_rule *const rules[] = {
    &sc_rule_kv_heads,
    &sc_rule_window_ring,
    &(const sc_rule){"tied-embeddings", "tied embeddings need pp 1", untied},
    &sc_rule_filled,
    &(const sc_rule){"fsdp", "beside other parallelism, replicas must be sharded (ZeRO stage 3)",
                     sharded},
    &(const sc_rule){"experts-over-tp", "with experts, ep must be at least tp", experts_over_tp},
    &(const sc_rule){"sequence", "2 x tp x cp must divide the sequence length", even_length},
    NULL};

/* clang-format off */
#define EVERY_GENERATION                                                                           \
    .traits = {.name = "torchtitan", .sequence_parallel = true, .vocab_multiple = 1,               \
               .bf16_gradient_bytes = 4, .fp16_gradient_bytes = 4},                                \
    .runtime = {.overlaps_gradients = true, .overlaps_interleaved_sends = true,                    \
                .keeps_gathered = true},                                                           \
    .settings[SC_SETTING_precision].spellings = {[SC_FP32] = "float32", [SC_BF16] = "bfloat16"},   \
    .settings[SC_SETTING_optimizer].spellings = {[SC_ADAMW] = "AdamW"},                            \
    .schedules = SC_TORCH_SCHEDULES, .zero_stages = SC_BIT(0) | SC_BIT(3),                         \
    .recompute_kinds = SC_ALL_OR_NONE, .tp = true, .cp = true, .ep = true,                         \
    .job_rule = &model_length, .rules = rules, .title = "torchtitan"
/* clang-format on */

static const sc_framework v0_2 = {EVERY_GENERATION, .checked = "0.2.2", .since = SC_RELEASE(0, 2),
                                  .settings_name = "stagecut_plan.toml"};
static const sc_framework v0_3 = {EVERY_GENERATION, .checked = "0.3.0", .since = SC_RELEASE(0, 3),
                                  .settings_name = "stagecut_plan.py", .older = &v0_2};
const sc_framework sc_torchtitan = {EVERY_GENERATION, .checked = "0.4.0", .since = SC_RELEASE(0, 4),
                                    .settings_name = "stagecut_plan.py", .older = &v0_3};
