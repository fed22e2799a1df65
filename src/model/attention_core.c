/* The core of attention: from queries, keys and values to the heads' results. */
#include "base/arith.h"
#include "model/attention.h"
#include "model/steps.h"

#include <limits.h>
#include <math.h>

/* GPT-NeoX's module: v stays a view of the packed projection, while q and k are rotated copies. */
static bool pins_projection(const sc_builder *b, const sc_part *part)
{
    return b->framework->unfused && part->packed_qkv && part->rotary_dim > 0;
}

/* Context parallelism passes keys and values round a ring, and their gradients on the way back. */
static void add_ring(sc_builder *b, const sc_operands *in, int steps)
{
    const int64_t values = sc_mul(b->tokens, in->k.cols + in->v.cols);
    sc_exchange ring = {.operation = SC_SEND,
                        .axis = SC_AXIS_CP,
                        .bytes = sc_mul(values, sc_dtype_bytes(b->dtype)),
                        .count = SC_MAX(steps - 1, 1),
                        .behind_op = b->work->n_ops - 1,
                        .behind_pass = SC_FORWARD};
    sc_work_add_exchange(b->work, ring);
    ring.backward = true;
    ring.bytes = sc_mul(ring.bytes, 2);
    ring.behind_pass = SC_INPUT_GRAD;
    sc_work_add_exchange(b->work, ring);
}

/* Or each rank gathers all keys and values before attention, and their gradients are
 * reduce-scattered in fp32 after it. Nothing hides either. */
static void add_key_gather(sc_builder *b, const sc_operands *in)
{
    const int64_t values = sc_mul(sc_mul(b->tokens, b->shard.cp), in->k.cols + in->v.cols);
    sc_exchange gather = {.operation = SC_ALL_GATHER,
                          .axis = SC_AXIS_CP,
                          .bytes = sc_mul(values, sc_dtype_bytes(b->dtype)),
                          .behind_op = -1};
    sc_work_add_exchange(b->work, gather);
    gather.operation = SC_REDUCE_SCATTER;
    gather.bytes = sc_mul(values, sc_dtype_bytes(SC_FP32));
    gather.backward = true;
    sc_work_add_exchange(b->work, gather);
}

/* The length of the pieces that attention stays inside: chunks, packed documents or the sequence.
 */
static int piece_of(const sc_builder *b, const sc_part *part)
{
    const int seq_len = b->job->seq_len, document = b->job->document_len;
    const int chunk = part->chunk > 0 ? SC_MIN(part->chunk, seq_len) : seq_len;
    return document > 0 ? SC_MIN(document, chunk) : chunk;
}

/* Pieces of c tokens count as the window w that shows as many keys: w S - w^2 / 2 is the sum of
 * their c^2 / 2. */
static int window_like(int piece, int seq_len)
{
    const double rest = seq_len % piece, all = seq_len;
    const double squares = (all - rest) * piece + rest * rest;
    return (int)SC_MAX(round(all - sqrt(all * all - squares)), 1);
}

static int window_of(const sc_builder *b, const sc_part *part)
{
    return part->window > 0 ? SC_MIN(part->window, b->job->seq_len) : b->job->seq_len;
}

/* Sets the op's batch, window and repeats.
 *
 * Ring attention (Liu et al., 2023) gives each of cp ranks S / cp queries, and brings the keys by
 * in cp steps. Frameworks deal out the sequence in 2 cp pieces, one early and one late to each
 * rank, so that under a causal mask every step costs each rank the same: one local attention. A
 * window of w hides keys, and so saves steps. It leaves the share (w / S) (2 - w / S) of the causal
 * triangle, as if each query had `visible` keys to go through. Documents and chunks save no steps,
 * as each is dealt out over all ranks. Equal ones run as so many short sequences. */
static void limit_reach(const sc_builder *b, const sc_part *part, sc_op *op)
{
    const int seq_len = b->job->seq_len, cp = b->shard.cp, local = seq_len / cp;
    const int piece = piece_of(b, part), window = window_of(b, part);
    op->batch = b->shard.microbatch;
    if (piece == seq_len || window < window_like(piece, seq_len)) {
        const double visible = window * (2 - (double)window / seq_len);
        op->repeats = SC_MIN(cp, (int)ceil(visible / local));
        op->window = window < local ? window : 0;
        if (op->window && op->repeats == 1) /* Only the sequence's first queries see fewer keys. */
            op->window = (int)ceil(local - sqrt(local * (local - visible)) - 1e-6);
        return;
    }
    const int64_t pieces = (int64_t)op->batch * (seq_len / piece);
    op->repeats = cp;
    if (seq_len % piece == 0 && piece % cp == 0 && window >= piece && pieces <= INT_MAX)
        op->batch = (int)pieces;
    else
        op->window = (int)sc_ceil_div(window_like(piece, seq_len), cp);
}

static sc_view fused_core(sc_builder *b, const sc_part *part, const sc_operands *in)
{
    const sc_tensor logsumexp = {.rows = sc_mul(b->tokens, in->heads), .cols = 1, .dtype = SC_FP32};
    sc_op op = {.kind = SC_OP_ATTENTION,
                .in = {in->q, in->k, in->v},
                .out[1] = sc_work_add_tensor(b->work, logsumexp),
                .heads = in->heads,
                .kv_heads = in->kv_heads,
                .causal = part->causal,
                .unfused = b->framework->unfused};
    limit_reach(b, part, &op);
    const int64_t cols = in->v.cols / in->kv_heads * in->heads;
    const sc_view y = sc_build_op(b, op, b->tokens, cols, b->dtype);
    /* A framework that always gathers keys has gathered latent attention's vectors instead. */
    const bool gathers = sc_job_resolved(b->job).cp_kind == SC_CP_ALLGATHER &&
                         !(b->framework->gathers_keys && part->kv_rank > 0);
    if (b->shard.cp > 1 && gathers)
        add_key_gather(b, in);
    else if (b->shard.cp > 1)
        add_ring(b, in, op.repeats);
    return pins_projection(b, part) ? sc_build_copy(b, y) : y;
}

/* A batched GEMM needs a head of k and v for each head of q; PyTorch's also copies to make its
 * operands contiguous. */
static sc_view spread_heads(sc_builder *b, sc_view x, int from, int to)
{
    if (from == to && !b->framework->unfused)
        return x;
    const sc_op op = {.kind = SC_OP_COPY, .in = {x}, .heads = to, .kv_heads = from};
    return sc_build_op(b, op, sc_build_rows(b, x), x.cols / from * to, b->dtype);
}

static sc_view standard_core(sc_builder *b, const sc_part *part, const sc_operands *in)
{
    const bool unfused = b->framework->unfused;
    const int64_t keys = sc_build_rows(b, in->k) / b->shard.microbatch;
    const int window = window_of(b, part);
    const double scale = 1 / sqrt((double)in->q.cols / in->heads);
    sc_op op = {.kind = SC_OP_SCORES,
                .batch = b->shard.microbatch,
                .heads = in->heads,
                .a = unfused ? 1 : scale};
    op.in[0] = spread_heads(b, in->q, in->heads, in->heads);
    op.in[1] = spread_heads(b, in->k, in->kv_heads, in->heads);
    const bool v_is_view = pins_projection(b, part) && op.batch == 1 && in->kv_heads == in->heads;
    const sc_view v = v_is_view ? in->v : spread_heads(b, in->v, in->kv_heads, in->heads);
    sc_view p = sc_build_op(b, op, sc_mul(b->tokens, in->heads), keys, b->dtype);

    if (unfused) /* One pass scales, and another adds the mask. */
        p = sc_build_affine(b, sc_build_affine(b, p, scale, 0), 1, 0);
    if (unfused && part->softcap) /* Its tanh saves the result. */
        sc_build_keep(b, sc_build_rows(b, p), keys, b->dtype);
    p = sc_build_cast(b, p, unfused && part->fp32_softmax ? SC_FP32 : b->dtype);
    p = sc_build_alike(b, (sc_op){.kind = SC_OP_SOFTMAX,
                                  .in = {p},
                                  .causal = part->causal,
                                  .window = window < b->job->seq_len ? window : 0});
    p = sc_build_dropout(b, sc_build_cast(b, p, b->dtype));

    op = (sc_op){.kind = SC_OP_ATTENTION_V, .in = {p, v}, .batch = op.batch, .heads = op.heads};
    return spread_heads(b, sc_build_op(b, op, b->tokens, v.cols, b->dtype), op.heads, op.heads);
}

bool sc_attention_trades_heads(const sc_builder *b)
{
    return b->shard.cp > 1 && b->job->cp_kind == SC_CP_ALLTOALL;
}

static sc_view trade(sc_builder *b, sc_view x, int64_t rows, int64_t cols)
{
    sc_build_exchange(b, SC_AXIS_CP, SC_ALL_TO_ALL, SC_ALL_TO_ALL, rows, cols);
    return sc_build_reshape(b, x, rows, cols);
}

/* Ulysses (Jacobs et al., 2023): each rank attends over whole sequences, with 1 / cp of the heads.
 */
static sc_view traded_core(sc_builder *b, const sc_part *part, const sc_operands *in)
{
    const int cp = b->shard.cp;
    sc_builder whole = *b;
    whole.shard.cp = 1;
    whole.tokens *= cp;
    sc_operands own = {.heads = in->heads / cp, .kv_heads = SC_MAX(in->kv_heads / cp, 1)};
    own.q = trade(b, in->q, whole.tokens, in->q.cols / cp);
    own.k = trade(b, in->k, whole.tokens, in->k.cols / in->kv_heads * own.kv_heads);
    own.v = trade(b, in->v, whole.tokens, in->v.cols / in->kv_heads * own.kv_heads);
    whole.selective = true;
    const sc_view y = fused_core(&whole, part, &own);
    return trade(b, y, b->tokens, y.cols * cp);
}

sc_view sc_attention_core(sc_builder *b, const sc_part *part, const sc_operands *in,
                          sc_attention kernel)
{
    if (sc_attention_trades_heads(b))
        return traded_core(b, part, in);
    b->selective = true;
    const sc_view y = kernel == SC_FLASH ? fused_core(b, part, in) : standard_core(b, part, in);
    b->selective = false;
    return y;
}
