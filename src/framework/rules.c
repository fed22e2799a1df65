#include "framework/rules.h"

#include "base/alloc.h"
#include "framework/abilities.h"
#include "framework/titan_models.h"

sc_rule_facts sc_rule_facts_of(const sc_model *model, const sc_job *job, int n_cutpoints,
                               int global_batch)
{
    sc_rule_facts facts = {
        .model = model, .job = *job, .n_cutpoints = n_cutpoints, .global_batch = global_batch};
    for (int layer = 0; model && layer < model->n_layers; layer++)
        for (int i = 0; i < model->layers[layer].n_parts; i++) {
            const sc_part *part = &model->layers[layer].parts[i];
            facts.has_tied |= part->tied;
            if (part->kind == SC_PART_ATTENTION) {
                facts.kv_heads = part->kv_heads;
                facts.has_encoder |= part->cross;
                facts.windowed |= part->window > 0 && part->window < job->seq_len;
            }
            if (part->kind == SC_PART_EXPERTS)
                facts.experts = part->experts;
        }
    const sc_titan_model *flavor =
        job->framework == SC_FOR_TORCHTITAN ? sc_titan_model_of(model) : NULL;
    facts.max_seq_len = flavor ? flavor->max_seq_len : 0;
    return facts;
}

/* Each rule is a condition on the facts f, the layout l, its mesh m and the framework's abilities.
 */
#define RULE(name, condition)                                                                      \
    static bool name(const sc_rule_facts *f, const sc_layout *l)                                   \
    {                                                                                              \
        const sc_mesh m = l->mesh;                                                                 \
        (void)f, (void)m;                                                                          \
        return (condition);                                                                        \
    }
#define CAN (*sc_framework_abilities_of(f->job.framework))
#define SCHEDULE sc_schedule_traits_of(l->schedule)

/* clang-format off */
RULE(batch, (int64_t)l->microbatch * l->microbatches * m.dp == f->global_batch)
RULE(stages, (int64_t)m.pp * l->chunks <= f->n_cutpoints)
RULE(chunks, (l->chunks > 1) == (l->schedule == SC_INTERLEAVED) && (l->chunks == 1 || m.pp > 1))
RULE(groups, l->chunks == 1 || l->microbatches % m.pp == 0)
RULE(has_experts, m.ep == 1 || f->experts > 0)
RULE(expert_grid, m.dp * m.cp * m.tp % m.ep == 0)
RULE(varuna_recomputes, !SCHEDULE.reruns_stages || l->recompute.kind == SC_RECOMPUTE_FULL)
RULE(two_versions, !SCHEDULE.no_flush || l->microbatches >= m.pp)
RULE(whole_versions, !SCHEDULE.no_flush || l->zero < 2)
RULE(is_graph, false)
RULE(table_ops, f->model || l->recompute.kind != SC_RECOMPUTE_SELECTIVE)
RULE(offers_tp, m.tp == 1 || CAN.tp)
RULE(offers_cp, m.cp == 1 || CAN.cp)
RULE(offers_ep, m.ep == 1 || CAN.ep)
RULE(offers_schedule, CAN.schedules & SC_BIT(l->schedule))
RULE(offers_zero, CAN.zero_stages & SC_BIT(l->zero))
RULE(offers_recompute, CAN.recompute_kinds & SC_BIT(l->recompute.kind))
RULE(offers_precision, !(CAN.lacks_precisions & SC_BIT(f->job.precision)))
RULE(offers_optimizer, !(CAN.lacks_optimizers & SC_BIT(f->job.optimizer)))
RULE(shards_adam, l->zero == 0 || f->job.optimizer == SC_ADAMW)
RULE(whole_lamb, l->zero == 0 || f->job.optimizer != SC_LAMB)
RULE(one_stack, m.pp == 1 || !f->has_encoder)
RULE(kv_heads, f->kv_heads % m.tp == 0)
RULE(window_ring, m.cp == 1 || !f->windowed)
RULE(untied, m.pp == 1 || !f->has_tied)
RULE(filled, l->microbatches >= m.pp || m.pp == 1)
RULE(nearly_filled, l->schedule != SC_1F1B || l->microbatches >= m.pp - 1)
RULE(pipeline_zero, m.pp == 1 || l->zero < 2)
RULE(sharded, l->zero == 3 || (m.ep == 1 && m.cp == 1 && (m.dp == 1 || m.tp * m.pp == 1)))
RULE(titan_length, f->job.seq_len % (2 * m.tp * m.cp) == 0)
RULE(short_enough, f->max_seq_len == 0 || f->job.seq_len <= f->max_seq_len)
RULE(experts_over_tp, f->experts == 0 || m.ep >= m.tp)
/* clang-format on */

#define ALL (~0U)
#define FOR(framework) SC_BIT(SC_FOR_##framework)

/* The job's rules come first: no layout mends them. */
static const sc_rule rules[] = {
    {"graph", "PipeDream is planned from a graph.txt; for a model, use --for pipedream-2bw",
     FOR(PIPEDREAM), is_graph},
    {"precision", "the target cannot train in this precision; use another --precision", ALL,
     offers_precision},
    {"optimizer", "the target does not have this optimizer; use --optimizer adamw", ALL,
     offers_optimizer},
    {"model-length", "the target's own model of these sizes is shorter; lower --seq-len",
     FOR(TORCHTITAN), short_enough},
    {"batch", "dp x microbatch must divide the global batch", ALL, batch},
    {"stages", "pp x chunks cannot exceed the cutpoints", ALL, stages},
    {"chunks", "several chunks go with the interleaved schedule, and only with pp above 1", ALL,
     chunks},
    {"microbatch-groups", "interleaving needs a multiple of pp microbatches", ALL, groups},
    {"experts", "ep above 1 needs a model with experts", ALL, has_experts},
    {"expert-grid", "ep must divide dp x cp x tp", ALL, expert_grid},
    {"varuna-recomputes", "Varuna's schedule always recomputes in full", ALL, varuna_recomputes},
    {"two-versions", "two weight versions suffice only with at least pp microbatches", ALL,
     two_versions},
    {"whole-versions", "2BW takes ZeRO stage 0 or 1", ALL, whole_versions},
    {"layer-table", "a layer table has no ops to recompute selectively", ALL, table_ops},
    {"no-tp", "the target has no tensor parallelism of its own", ALL, offers_tp},
    {"no-cp", "the target has no context parallelism", ALL, offers_cp},
    {"no-ep", "the target has no expert parallelism of its own", ALL, offers_ep},
    {"schedule", "the target does not have this schedule", ALL, offers_schedule},
    {"zero", "the target does not have this ZeRO stage", ALL, offers_zero},
    {"recompute", "the target does not have this kind of recomputation", ALL, offers_recompute},
    {"sharded-optimizer", "only Adam's state can be sharded", FOR(MEGATRON), shards_adam},
    {"sharded-lamb", "LAMB scales whole tensors, which ZeRO cuts up", FOR(DEEPSPEED), whole_lamb},
    {"encoder-decoder", "a model with an encoder and a decoder needs pp 1", FOR(MEGATRON),
     one_stack},
    {"kv-heads", "tp must divide the key and value heads",
     FOR(MEGATRON) | FOR(TORCHTITAN) | FOR(NANOTRON), kv_heads},
    {"window-ring", "ring attention takes no sliding window", FOR(MEGATRON) | FOR(TORCHTITAN),
     window_ring},
    {"tied-embeddings", "tied embeddings need pp 1", FOR(TORCHTITAN), untied},
    {"few-microbatches", "a pipeline needs at least pp microbatches",
     FOR(TORCHTITAN) | FOR(PYTORCH), filled},
    {"few-microbatches", "1F1B needs at least pp - 1 microbatches", FOR(NANOTRON), nearly_filled},
    {"pipeline-zero", "a pipeline takes ZeRO stage 0 or 1", FOR(DEEPSPEED), pipeline_zero},
    {"fsdp", "beside other parallelism, replicas must be sharded (ZeRO stage 3)", FOR(TORCHTITAN),
     sharded},
    {"experts-over-tp", "with experts, ep must be at least tp", FOR(TORCHTITAN), experts_over_tp},
    {"sequence", "2 x tp x cp must divide the sequence length", FOR(TORCHTITAN), titan_length},
};

const sc_rule *sc_rule_broken(const sc_rule_facts *facts, const sc_layout *layout)
{
    for (const sc_rule *rule = rules; rule < rules + SC_COUNT(rules); rule++)
        if (rule->frameworks & SC_BIT(facts->job.framework) && !rule->holds(facts, layout))
            return rule;
    return NULL;
}

sc_status sc_rules_check(const sc_rule_facts *facts, const sc_layout *layout, sc_error *err)
{
    const sc_rule *rule = sc_rule_broken(facts, layout);
    if (!rule)
        return SC_OK;
    const sc_mesh m = layout->mesh;
    const bool targeted = facts->job.framework != SC_FOR_ANY;
    return sc_fail(err, SC_ERR_INPUT,
                   "the layout (dp %d, tp %d, pp %d, cp %d, ep %d, chunks %d, microbatch %d, ZeRO "
                   "%d, %s; global batch %d, %d cutpoints) "
                   "breaks the rule '%s'%s%s: %s; change the layout flags",
                   m.dp, m.tp, m.pp, m.cp, m.ep, layout->chunks, layout->microbatch, layout->zero,
                   sc_schedule_names[layout->schedule], facts->global_batch, facts->n_cutpoints,
                   rule->name, targeted ? " for " : "",
                   targeted ? sc_framework_names[facts->job.framework] : "", rule->reason);
}
