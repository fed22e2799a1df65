/* Traced in megatron-core 0.21 with `stagecut check`. Its weights and gradients lie in flat buffers
 * that last for the whole job, so only the temporaries differ from moment to moment. */
#include "framework/megatron_memory.h"

#include "base/arith.h"
#include "framework/framework.h"

#include <math.h>

/* To overlap tp's traffic, Transformer Engine keeps a whole input for each GEMM that gathers or
 * scatters: six and four in a block. All blocks share them. */
enum { USER_BUFFERS = 10 };

/* One GEMM makes q, k and v. Transformer Engine's norms and attention save copies of their parts of
 * it (get_qkv_layout), so the result itself is freed. The op list's norms save all of it. */
static void add_attention(const sc_part_use *use, sc_extra_bytes *extra)
{
    const sc_part *a = use->part;
    if (a->kv_rank == 0 && !a->cross && a->qk_norm != SC_QK_PLAIN)
        extra->saved -= use->tokens * use->value_bytes * a->head_dim *
                        sc_larger((double)a->kv_heads / use->shard.tp, 1);
}

/* MoELayer's locals keep each copy of the tokens until the experts' result is on its way back. With
 * all-to-alls those are the permuted rows, those that arrived, the result, and that sorted by rank
 * again; one is spared without ep, or with one expert on a rank. With all-gathers they are every
 * rank's tokens on the way in and out, and the result. Ranks sum results in the router's fp32. */
static double rows_for_each_token(const sc_part_use *use)
{
    const int ep = use->shard.ep, etp = SC_MAX(use->job->etp, 1), top_k = use->part->top_k;
    const double wide = 4 / use->value_bytes;
    const bool sorts = ep < use->part->experts;
    if (use->job->dispatcher == SC_DISPATCH_ALLGATHER)
        return sc_larger(etp * (2.0 * ep + top_k), etp * (1 + wide) * ep + wide);
    if (etp == 1)
        return top_k * (ep > 1 && sorts ? 4.0 : 3.0);
    return top_k * (1.0 + (ep > 1) + etp * (1.0 + sorts) + wide * (etp + 1));
}

/* The router's weights scale the activation's result, so the experts' output is not saved. */
static void add_experts(const sc_part_use *use, sc_extra_bytes *extra)
{
    const double width = use->part->latent_width ? use->part->latent_width : use->width;
    const double tokens_bytes = use->stream_tokens * width * use->value_bytes;
    extra->saved -= use->part->top_k * tokens_bytes;
    extra->least_working = rows_for_each_token(use) * tokens_bytes;
}

void sc_megatron_add_extra_bytes(const sc_part_use *use, sc_extra_bytes *extra)
{
    if (use->part->kind == SC_PART_HEAD && use->part->softcap) /* Its tanh saves the result. */
        extra->saved += use->tokens * use->part->vocab / use->shard.tp * use->value_bytes;
    if (use->part->kind == SC_PART_ATTENTION)
        add_attention(use, extra);
    if (use->part->kind == SC_PART_EXPERTS)
        add_experts(use, extra);
}

/* The optimizer that takes narrow moments keeps only the 16 bits that a bf16 weight lacks. */
static bool is_precision_aware(const sc_job *job)
{
    return sc_job_moment_bytes(job) < 4 || job->offload & SC_OFFLOAD_OPTIMIZER;
}

/* Attention saves a copy of v. Its checkpoint saves the view, and so q and k once more. */
static double checkpointed_views(const sc_holding *rank)
{
    const sc_layout *l = rank->layout;
    const sc_part *a = sc_model_find_part(rank->model, SC_PART_ATTENTION);
    const int modules = l->variant.recompute_modules;
    if (rank->job->attention != SC_FLASH || l->recompute.kind != SC_RECOMPUTE_SELECTIVE ||
        (modules && !(modules & SC_MODULE_CORE_ATTN)) || !a || a->kv_rank > 0 ||
        (a->qk_norm == SC_QK_PLAIN && a->rotary_dim == 0))
        return 0;
    const double tokens = (double)l->microbatch * rank->job->seq_len / l->mesh.cp;
    return tokens * a->head_dim * (a->heads + a->kv_heads) / l->mesh.tp *
           sc_dtype_bytes(sc_job_dtype(rank->job)) * rank->n_blocks * rank->in_flight / l->chunks;
}

/* A GEMM that adds its weight's gradient straight to the buffer still owes autograd a tensor of
 * that shape. Transformer Engine keeps one of each shape for the whole job (get_dummy_wgrad, since
 * 2.3), and the head borrows from it too. Unlike blocks count as the largest of them. */
static bool keeps_placeholders(const sc_holding *rank)
{
    return !rank->job->no_wgrad_fusion && rank->whole[SC_DENSE].gradients > 0;
}

static double block_placeholders(const sc_holding *rank)
{
    const sc_part *part = sc_model_find_part(rank->model, SC_PART_EXPERTS);
    const double *parameters = rank->block.parameters;
    return parameters[SC_DENSE] +
           (part ? parameters[SC_EXPERT] * rank->layout->mesh.ep / part->experts : 0);
}

static sc_memory moment(sc_memory memory, double activations, double working)
{
    memory.of[SC_MEMORY_ACTIVATIONS] = sc_larger(activations, 0);
    memory.of[SC_MEMORY_WORKING] = working;
    return memory;
}

void sc_megatron_hold(const sc_holding *rank, sc_memory *peak)
{
    const sc_job *job = rank->job;
    const sc_layout *layout = rank->layout;
    const sc_held_layer *embedding = &rank->embedding, *block = &rank->block, *head = &rank->head;
    const double value = sc_dtype_bytes(sc_job_dtype(job)),
                 shard = sc_held_shard(rank, rank->parameters);
    if (!rank->model)
        return;
    const double saved = peak->of[SC_MEMORY_ACTIVATIONS] + checkpointed_views(rank);

    sc_memory rest = *peak;
    if (is_precision_aware(job) && job->precision == SC_BF16 &&
        !(job->offload & SC_OFFLOAD_OPTIMIZER))
        rest.of[SC_MEMORY_OPTIMIZER] -= 2 * shard;
    /* Sequence parallelism gathers a GEMM's input into one buffer, which is never freed. */
    const double stream =
        sc_larger(head->input_bytes, sc_larger(block->input_bytes, embedding->output_bytes));
    const double whole_stream = stream * (job->no_sequence_parallel ? 1 : layout->mesh.tp);
    rest.of[SC_MEMORY_BUFFERS] +=
        whole_stream > stream && rank->n_blocks + head->logits > 0 ? whole_stream : 0;
    if (job->tp_overlap == SC_SWITCH_YES && layout->mesh.tp > 1)
        rest.of[SC_MEMORY_BUFFERS] += USER_BUFFERS * whole_stream;
    /* Where an interleaved ring closes, a round's messages arrive before their chunk's turn. */
    if (layout->chunks > 1 && (rank->rank == 0 || rank->rank == layout->mesh.pp - 1))
        rest.of[SC_MEMORY_BUFFERS] += (layout->mesh.pp - 2) * rank->message_bytes;
    /* Transformer Engine caches an fp8 copy of each block's weights, and its transpose. With
     * --fp8-weights those take the place of the bf16 ones. */
    if (job->precision >= SC_FP8 && job->fp8_weights != SC_SWITCH_YES) {
        const double ends =
            sc_held_parameters(embedding->parameters) + sc_held_parameters(head->parameters);
        const double each =
            job->precision == SC_FP8 ? 2 : 2 * (0.5 + 1.0 / 16); /* fp4 has a scale for 16. */
        rest.of[SC_MEMORY_WEIGHTS] +=
            each * sc_larger(sc_held_parameters(rank->parameters) - ends, 0);
    }

    const bool placeholders = keeps_placeholders(rank);
    const double head_matrix = value * head->largest_parameter;
    if (placeholders)
        rest.of[SC_MEMORY_BUFFERS] += value * block_placeholders(rank) + head_matrix;

    /* The step copies 16-bit gradients to fp32. */
    const bool widens = sc_job_gradient_dtype(job) != SC_FP32 && !is_precision_aware(job);
    *peak = moment(rest, 0, widens ? 4 * shard : 0);

    /* The loss saves fp32 probabilities, beside the logits and later their gradient. Then the head
     * makes its matrix's gradient. */
    const double head_gradient = placeholders ? 0 : head_matrix;
    if (head->logits > 0) {
        const double logits = value * head->logits;
        /* Before 0.21 the compiler copied them for an update in place (fused_cross_entropy.py). */
        const bool copies = job->framework_version && job->framework_version < SC_RELEASE(0, 21);
        const double copied = copies ? 4 * head->logits : 0;
        const sc_memory loss = moment(rest, saved, (value < 4 ? logits : 0) + copied),
                        gemm = moment(rest, saved - 4 * head->logits,
                                      logits + head_gradient + whole_stream + stream);
        sc_memory_keep_fuller(peak, &loss);
        sc_memory_keep_fuller(peak, &gemm);
    } else if (head->input_bytes > 0) {
        const sc_memory labels = moment(rest, saved, head->working_bytes);
        sc_memory_keep_fuller(peak, &labels);
    }

    /* A matrix that the rank uses twice has the head's gradient waiting for the embedding's. */
    const bool uses_twice = layout->mesh.pp == 1 && rank->tied_parameters > 0;
    const double waiting = uses_twice ? head_gradient : 0;
    /* A block's first GEMM has about half of its dense parameters, and the largest gradient. */
    const double matrix =
        placeholders ? 0 : value * fmin(block->largest_parameter, block->parameters[SC_DENSE] / 2);
    const double working = sc_larger(block->working_bytes, block->dropped_bytes + matrix);
    const sc_memory last_block = moment(rest, saved - head->saved_bytes, working + waiting);
    sc_memory_keep_fuller(peak, &last_block);
    if (embedding->output_bytes > 0) {
        /* Autograd adds the two in place, but never into a placeholder. */
        const double tables = value * embedding->largest_parameter + (uses_twice ? head_matrix : 0);
        const sc_memory lookup = moment(rest, saved - rank->microbatch_bytes / layout->chunks,
                                        sc_larger(tables, whole_stream) + whole_stream);
        sc_memory_keep_fuller(peak, &lookup);
    }
}
