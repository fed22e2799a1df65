/* Plain PyTorch: Hugging Face's modules under DDP and torch.distributed.pipelining. */
#include "framework/pytorch_modules.h"
#include "framework/record.h"
#include "framework/torch_pipeline.h"

#include <string.h>

/* What a block's linear layers and norms give, in units of its input. */
static double results_of_block(const sc_model *model)
{
    const sc_transformer *t = model ? model->transformer : NULL;
    if (!t)
        return 0;
    const sc_part *a = &t->attention, *e = &t->experts;
    const double heads = (a->heads + 2.0 * a->kv_heads) * a->head_dim;
    const double inner = e->experts ? e->top_k * e->width + e->shared_width : t->mlp.width;
    const int streams = 4 + e->top_k; /* two norms, two branches, and each chosen expert */
    return streams + (heads + (t->mlp.gated ? 2 : 1) * inner) / t->hidden;
}

/* Gradients last from step to step, in DDP's buckets. A PipelineStage keeps each output until its
 * backward pass. */
static void hold(const sc_holding *rank, sc_memory *peak)
{
    const sc_layout *l = rank->layout;
    const bool is_first = rank->rank == 0, is_last = rank->rank == l->mesh.pp - 1;
    const int sent = is_last && l->chunks == 1 ? 0 : rank->in_flight;
    const int saved = l->recompute.kind == SC_RECOMPUTE_FULL && !is_first ? rank->in_flight : 0;
    peak->of[SC_MEMORY_BUFFERS] =
        rank->message_bytes * (sc_torch_receive_buffers(rank) + sent - saved);
    if (l->mesh.pp == 1) /* It runs no schedule, but one microbatch after another. */
        peak->of[SC_MEMORY_ACTIVATIONS] -= (rank->in_flight - 1) * rank->microbatch_bytes;

    sc_backward_moment moments[SC_MAX_BACKWARD_MOMENTS];
    const int n_moments = sc_modules_backward(rank, peak, moments);
    peak->of[SC_MEMORY_WORKING] = 0;
    sc_memory moment = *peak;
    const double waiting =
        sc_torch_split_pass_bytes(rank, results_of_block(rank->model) * rank->block.input_bytes) +
        sc_torch_split_loss_bytes(rank);
    if (sc_schedule_traits_of(l->schedule).defers_weights && rank->n_blocks > 0) {
        /* The weights' pass makes each gradient anew, while it still has the one before. The
         * experts' second matrix is half their first. */
        const double matrices = rank->block.parameters[SC_EXPERT] > 0 ? 1.5 : 2;
        moment.of[SC_MEMORY_ACTIVATIONS] += waiting - rank->head.saved_bytes;
        moment.of[SC_MEMORY_WORKING] =
            matrices * sc_dtype_bytes(sc_job_dtype(rank->job)) * rank->block.largest_parameter;
        sc_memory_keep_fuller(peak, &moment);
    }
    for (int i = 0; i < n_moments; i++) {
        moment.of[SC_MEMORY_ACTIVATIONS] =
            moments[i].activations + (moments[i].place > SC_IN_HEAD ? waiting : 0);
        moment.of[SC_MEMORY_WORKING] = moments[i].working;
        sc_memory_keep_fuller(peak, &moment);
    }
}

/* Some blocks read more than the block before them gave: an earlier block's keys or picks, an
 * embedding of their own, or the streams of hyper-connections, which the model itself opens. */
static bool is_a_chain(const sc_model *model)
{
    const sc_transformer *t = model ? model->transformer : NULL;
    return !t ||
           !(t->streams || t->block_input_width || memchr(t->borrows, true, (size_t)t->layers));
}

SC_CONDITION(splits_a_chain, m.pp == 1 || is_a_chain(f->model))

static const sc_rule rule_chain = {
    "chain", "this model's blocks share more than a stage passes on; plan with --pp 1",
    splits_a_chain};

static void expresses(const sc_expression *e)
{
    sc_modules_express(e);
    if (e->job->precision == SC_FP8)
        sc_lacks_setting(e, "would leave the linear layers in bf16", "--precision bf16");
}

const sc_framework sc_pytorch = {
    .traits = {.name = "pytorch",
               .unfused = true,
               .vocab_multiple = 1,
               .add_extra_bytes = sc_modules_add_extra_bytes,
               .no_master_weights = true,
               .bf16_gradient_bytes = 2,
               .fp16_gradient_bytes = 2},
    .runtime.overlaps_gradients = true,
    /* An fp8 model is bf16 until the user's script converts its linear layers. */
    .settings[SC_SETTING_precision].spellings = {[SC_FP32] = "float32",
                                                 [SC_FP16] = "float16",
                                                 [SC_BF16] = "bfloat16",
                                                 [SC_FP8] = "bfloat16"},
    SC_SPELL(compile, [SC_SWITCH_NO] = "False", [SC_SWITCH_YES] = "True"),
    .settings[SC_SETTING_lora].spellings = {"LORA_RANK"},
    .settings[SC_SETTING_lora_targets].spellings = {"LORA_TARGETS"},
    .schedules = SC_TORCH_SCHEDULES | SC_V_SCHEDULES,
    .zero_stages = SC_BIT(0),
    .recompute_kinds = SC_ALL_OR_NONE,
    .rules =
        (const sc_rule *const[]){&sc_rule_filled, &sc_rule_whole_lora, &sc_rule_compiles_blocks,
                                 &sc_rule_split_passes, &rule_chain, NULL},
    .hold = hold,
    .expresses = expresses,
    .title = "PyTorch",
    .checked = "2.13.0",
    .since = SC_RELEASE(2, 4),
    .settings_name = "stagecut_plan.py",
};
