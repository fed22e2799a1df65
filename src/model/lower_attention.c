/* Lowers an attention part: projections, rotary embedding, the core and the output projection. */
#include "base/arith.h"
#include "model/lower_parts.h"

#include <math.h>

/* One device's heads. */
typedef struct {
    sc_view q, k, v;
    int heads, kv_heads;
} operands;

static void project_across(sc_builder *b, const sc_part *part, operands *in)
{
    const int64_t kv_cols = (int64_t)in->kv_heads * part->head_dim;
    if (!b->memory.tensor)
        b->memory = sc_build_tensor(b, (sc_tensor){.rows = sc_build_rows(b, b->x),
                                                   .cols = b->x.cols,
                                                   .dtype = b->dtype,
                                                   .role = SC_INPUT});
    in->q = sc_build_linear(b, sc_build_enter_split(b, b->x), (int64_t)in->heads * part->head_dim,
                            part->bias);
    const sc_view kv =
        sc_build_linear(b, sc_build_enter_split(b, b->memory), 2 * kv_cols, part->bias);
    in->k = sc_build_columns(kv, 0, kv_cols);
    in->v = sc_build_columns(kv, kv_cols, kv_cols);
}

static void project(sc_builder *b, const sc_part *part, operands *in)
{
    const sc_view x = sc_build_enter_split(b, b->x);
    const int64_t q_cols = (int64_t)in->heads * part->head_dim;
    const int64_t kv_cols = (int64_t)in->kv_heads * part->head_dim;
    if (b->framework->unfused && !part->packed_qkv) {
        in->q = sc_build_linear(b, x, q_cols, part->bias);
        in->k = sc_build_linear(b, x, kv_cols, part->bias);
        in->v = sc_build_linear(b, x, kv_cols, part->bias);
        return;
    }
    const sc_view qkv = sc_build_linear(b, x, q_cols + 2 * kv_cols, part->bias);
    in->q = sc_build_columns(qkv, 0, q_cols);
    in->k = sc_build_columns(qkv, q_cols, kv_cols);
    in->v = sc_build_columns(qkv, q_cols + kv_cols, kv_cols);
}

static sc_view rotate(sc_builder *b, sc_view x, int heads, sc_view table)
{
    sc_op op = {.kind = SC_OP_ROPE, .in = {x, table}, .heads = heads, .a = 1, .b = 1};
    if (!b->framework->unfused)
        return sc_build_alike(b, op);

    /* x cos + rotate_half(x) sin, where rotate_half makes a copy. */
    op.b = 0;
    const sc_view straight = sc_build_alike(b, op);
    op.in[0] = sc_build_copy(b, x);
    op.a = 0;
    op.b = 1;
    return sc_build_pair(b, SC_OP_ADD, straight, sc_build_alike(b, op));
}

static sc_view rotary_table(sc_builder *b, const sc_part *part)
{
    return sc_build_tensor(b, (sc_tensor){.rows = b->tokens / b->shard.microbatch,
                                          .cols = 2 * (int64_t)part->rotary_dim,
                                          .dtype = b->dtype,
                                          .role = SC_TABLE});
}

static void make_plain(sc_builder *b, const sc_part *part, operands *in)
{
    (part->cross ? project_across : project)(b, part, in);
    if (part->qk_norm != SC_QK_PLAIN) {
        in->q = sc_build_rmsnorm(b, in->q, part->qk_norm == SC_QK_BY_HEAD ? in->heads : 1);
        in->k = sc_build_rmsnorm(b, in->k, part->qk_norm == SC_QK_BY_HEAD ? in->kv_heads : 1);
    }
    if (part->rotary_dim == 0)
        return;
    const sc_view table = rotary_table(b, part);
    in->q = rotate(b, in->q, in->heads, table);
    in->k = rotate(b, in->k, in->kv_heads, table);
    if (!b->framework->unfused) /* Or the saved v would pin the unrotated q and k too. */
        in->v = sc_build_copy(b, in->v);
}

/* DeepSeek-V2's: q, k and v expand from low-rank vectors, and all heads share k's rotary part. */
static void make_latent(sc_builder *b, const sc_part *part, operands *in)
{
    const sc_view table = rotary_table(b, part);
    sc_view q = b->x;
    if (part->q_rank > 0)
        q = sc_build_rmsnorm(b, sc_build_linear(b, q, part->q_rank, part->bias), 1);
    q = sc_build_linear(b, sc_build_enter_split(b, q), (int64_t)in->heads * part->head_dim, false);
    in->q = rotate(b, q, in->heads, table);

    const int64_t k_cols = (int64_t)in->heads * (part->head_dim - part->rotary_dim);
    const int64_t v_cols = (int64_t)in->heads * part->value_dim;
    const sc_view down = sc_build_linear(b, b->x, part->kv_rank + part->rotary_dim, part->bias);
    sc_view kv = sc_build_rmsnorm(b, sc_build_columns(down, 0, part->kv_rank), 1);
    kv = sc_build_linear(b, sc_build_enter_split(b, kv), k_cols + v_cols, false);
    sc_op join = {.kind = SC_OP_CONCAT, .heads = in->heads, .kv_heads = 1};
    join.in[0] = sc_build_columns(kv, 0, k_cols);
    join.in[1] = sc_build_enter_split(b, sc_build_columns(down, part->kv_rank, part->rotary_dim));
    join.in[1] = rotate(b, join.in[1], 1, table);
    in->k = sc_build_op(b, join, b->tokens, q.cols, b->dtype);
    in->v = sc_build_copy(b, sc_build_columns(kv, k_cols, v_cols));
    in->kv_heads = in->heads;
}

/* GPT-NeoX's module: v stays a view of the packed projection, while q and k are rotated copies. */
static bool pins_projection(const sc_builder *b, const sc_part *part)
{
    return b->framework->unfused && part->packed_qkv && part->rotary_dim > 0;
}

/* Context parallelism passes keys and values round a ring, and their gradients on the way back. */
static void add_ring(sc_builder *b, const operands *in, int steps)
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

/* Ring attention (Liu et al., 2023) gives each of cp ranks S / cp queries, and brings the keys by
 * in cp steps. Frameworks deal out the sequence in 2 cp pieces, one early and one late to each
 * rank, so that under a causal mask every step costs each rank the same: one local attention. A
 * window of w hides keys, and so saves steps. It leaves the share (w / S) (2 - w / S) of the causal
 * triangle, as if each query had `visible` keys to go through. */
static sc_view fused_core(sc_builder *b, const sc_part *part, const operands *in)
{
    const int local = b->job->seq_len / b->shard.cp;
    const int reach = part->window > 0 ? SC_MIN(part->window, b->job->seq_len) : b->job->seq_len;
    const double visible = reach * (2 - (double)reach / b->job->seq_len);
    const int steps = SC_MIN(b->shard.cp, (int)ceil(visible / local));
    const sc_tensor logsumexp = {.rows = sc_mul(b->tokens, in->heads), .cols = 1, .dtype = SC_FP32};
    const sc_op op = {.kind = SC_OP_ATTENTION,
                      .in = {in->q, in->k, in->v},
                      .out[1] = sc_work_add_tensor(b->work, logsumexp),
                      .batch = b->shard.microbatch,
                      .heads = in->heads,
                      .kv_heads = in->kv_heads,
                      .causal = part->causal,
                      .window = reach < local ? reach : 0,
                      .unfused = b->framework->unfused,
                      .repeats = steps};
    const int64_t cols = in->v.cols / in->kv_heads * in->heads;
    const sc_view y = sc_build_op(b, op, b->tokens, cols, b->dtype);
    if (b->shard.cp > 1)
        add_ring(b, in, steps);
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

static sc_view standard_core(sc_builder *b, const sc_part *part, const operands *in)
{
    const bool unfused = b->framework->unfused;
    const int seq_len = b->job->seq_len;
    const double scale = 1 / sqrt((double)in->q.cols / in->heads);
    sc_op op = {.kind = SC_OP_SCORES,
                .batch = b->shard.microbatch,
                .heads = in->heads,
                .a = unfused ? 1 : scale};
    op.in[0] = spread_heads(b, in->q, in->heads, in->heads);
    op.in[1] = spread_heads(b, in->k, in->kv_heads, in->heads);
    const bool v_is_view = pins_projection(b, part) && op.batch == 1 && in->kv_heads == in->heads;
    const sc_view v = v_is_view ? in->v : spread_heads(b, in->v, in->kv_heads, in->heads);
    sc_view p = sc_build_op(b, op, sc_mul(b->tokens, in->heads), seq_len, b->dtype);

    if (unfused) /* One pass scales, and another adds the mask. */
        p = sc_build_affine(b, sc_build_affine(b, p, scale, 0), 1, 0);
    p = sc_build_cast(b, p, unfused && part->fp32_softmax ? SC_FP32 : b->dtype);
    p = sc_build_alike(b, (sc_op){.kind = SC_OP_SOFTMAX,
                                  .in = {p},
                                  .causal = part->causal,
                                  .window = part->window < seq_len ? part->window : 0});
    p = sc_build_dropout(b, sc_build_cast(b, p, b->dtype));

    op = (sc_op){.kind = SC_OP_ATTENTION_V, .in = {p, v}, .batch = op.batch, .heads = op.heads};
    return spread_heads(b, sc_build_op(b, op, b->tokens, v.cols, b->dtype), op.heads, op.heads);
}

sc_status sc_lower_attention(sc_builder *b, const sc_part *part, sc_error *err)
{
    /* With more ranks than key heads, several ranks hold a copy of the same one. */
    operands in = {.kv_heads = 1};
    SC_TRY(sc_build_split(b, part->heads, "the attention heads", &in.heads, err));
    if (b->shard.tp % part->kv_heads != 0)
        SC_TRY(sc_build_split(b, part->kv_heads, "the key and value heads", &in.kv_heads, err));
    if (b->shard.cp > 1 && b->job->attention != SC_FLASH)
        return sc_fail(err, SC_ERR_INPUT, "context parallelism needs --attention flash");

    (part->kv_rank > 0 ? make_latent : make_plain)(b, part, &in);
    b->selective = true;
    const sc_view y =
        b->job->attention == SC_FLASH ? fused_core(b, part, &in) : standard_core(b, part, &in);
    b->selective = false;
    b->x = sc_build_leave_split(b, sc_build_linear(b, y, b->x.cols, part->out_bias));
    b->x = sc_build_dropout(b, b->x);
    return SC_OK;
}
