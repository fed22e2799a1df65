/* torchtitan: FSDP2 and PyTorch's pipelines around its own models. */
#include "framework/record.h"
#include "framework/titan_models.h"

#include <string.h>

static bool short_enough(const sc_rule_facts *f, const sc_layout *l)
{
    (void)l;
    const sc_titan_model *flavor = sc_titan_model_of(f->model);
    return !flavor || f->job.seq_len <= flavor->max_seq_len;
}

static bool in_package(const sc_rule_facts *f, const char *package)
{
    return strcmp(sc_titan_package_of(f->model), package) == 0;
}

/* clang-format off */
SC_CONDITION(pipelined_in_0_2, m.pp == 1 || !(in_package(f, "qwen3") || in_package(f, "gpt_oss")))
SC_CONDITION(ringed_in_0_2, m.cp == 1 || !in_package(f, "deepseek_v3"))
SC_CONDITION(untied, m.pp == 1 || !f->has_tied)
SC_CONDITION(sharded, l->zero == 3 || (m.ep == 1 && m.cp == 1 && (m.dp == 1 || m.tp * m.pp == 1)))
SC_CONDITION(experts_over_tp, f->experts == 0 || m.ep >= m.tp)
SC_CONDITION(even_length, f->job.seq_len % (2 * m.tp * m.cp) == 0)
/* clang-format on */

static const sc_rule model_length = {
    "model-length", "the framework's own model of these sizes is shorter; lower --seq-len",
    short_enough};

static const sc_rule tied = {"tied-embeddings", "tied embeddings need pp 1", untied},
                     fsdp = {"fsdp",
                             "beside other parallelism, replicas must be sharded (ZeRO stage 3)",
                             sharded},
                     experts = {"experts-over-tp", "with experts, ep must be at least tp",
                                experts_over_tp},
                     sequence = {"sequence", "2 x tp x cp must divide the sequence length",
                                 even_length};

#define RULES                                                                                      \
    &sc_rule_kv_heads, &sc_rule_window_ring, &tied, &sc_rule_filled, &fsdp, &experts, &sequence

static const sc_rule *const rules[] = {RULES, NULL};
static const sc_rule *const rules_0_2[] = {
    RULES,
    &(const sc_rule){"model-pipeline", "Qwen3 and gpt-oss have no pipeline; plan with --pp 1",
                     pipelined_in_0_2},
    &(const sc_rule){"model-context", "DeepSeek has no context parallelism; plan with --cp 1",
                     ringed_in_0_2},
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
    .job_rule = &model_length, .title = "torchtitan"
/* clang-format on */

static const sc_framework v0_2 = {EVERY_GENERATION, .rules = rules_0_2, .checked = "0.2.2",
                                  .since = SC_RELEASE(0, 2), .settings_name = "stagecut_plan.toml"};
static const sc_framework v0_3 = {EVERY_GENERATION,
                                  .rules = rules,
                                  .checked = "0.3.0",
                                  .since = SC_RELEASE(0, 3),
                                  .settings_name = "stagecut_plan.py",
                                  .older = &v0_2};
const sc_framework sc_torchtitan = {EVERY_GENERATION,
                                    .rules = rules,
                                    .checked = "0.4.0",
                                    .since = SC_RELEASE(0, 4),
                                    .settings_name = "stagecut_plan.py",
                                    .older = &v0_3};
