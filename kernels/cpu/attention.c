/* Fused attention, a tile of queries at a time. The backward pass computes the probabilities
 * again from the logsumexp, as FlashAttention does (Dao et al., 2022). */
#include "base/arith.h"
#include "kernels/cpu/loops.h"

#include <math.h>
#include <string.h>

enum { TILE = 64, PYTORCH_KEYS = 512 /* its CPU kernel skips only whole blocks of these */ };

typedef struct {
    int64_t first_query, queries; /* within the sequence */
    int64_t first_key, keys;      /* those that any of the queries sees */
    int64_t depth, value_depth;
    int64_t query_row, key_row, head, kv_head; /* where the tile lies in the operands */
    float *logsumexp;
    float scale;
} tile;

static void for_each_tile(const sc_call *call, float *scratch,
                          void (*visit)(const sc_call *, const tile *, float *))
{
    const sc_op *op = &call->op;
    const int64_t n_queries = call->in[0].rows / op->batch, n_keys = call->in[1].rows / op->batch;
    const int64_t block = op->unfused ? PYTORCH_KEYS : 1;
    tile t = {.depth = call->in[0].cols / op->heads, .value_depth = call->out[0].cols / op->heads};
    t.scale = 1 / sqrtf((float)t.depth);
    for (int64_t i = 0; i < (int64_t)op->batch * op->heads; i++)
        for (t.first_query = 0; t.first_query < n_queries; t.first_query += TILE) {
            t.queries = SC_MIN(TILE, n_queries - t.first_query);
            const int64_t end = sc_cpu_keys_seen(op, t.first_query + t.queries - 1, n_keys).end;
            t.first_key = sc_cpu_keys_seen(op, t.first_query, n_keys).first / block * block;
            t.keys = SC_MIN(sc_round_up(end, block), n_keys) - t.first_key;
            t.head = i % op->heads;
            t.kv_head = t.head / (op->heads / op->kv_heads);
            t.query_row = i / op->heads * n_queries + t.first_query;
            t.key_row = i / op->heads * n_keys + t.first_key;
            t.logsumexp = sc_row(&call->out[1], i * n_queries + t.first_query);
            visit(call, &t, scratch);
        }
}

static sc_matrix queries_of(const sc_call *call, const tile *t)
{
    return sc_block(&call->in[0], t->query_row, t->head * t->depth);
}

static sc_matrix keys_of(const sc_call *call, const tile *t)
{
    return sc_block(&call->in[1], t->key_row, t->kv_head * t->depth);
}

static sc_matrix values_of(const sc_call *call, const tile *t)
{
    return sc_block(&call->in[2], t->key_row, t->kv_head * t->value_depth);
}

static sc_matrix score(const sc_call *call, const tile *t, float *to)
{
    const sc_matrix scores = {to, t->keys, false};
    sc_cpu_gemm(t->queries, t->keys, t->depth, t->scale, queries_of(call, t),
                sc_transposed(keys_of(call, t)), scores, false);
    return scores;
}

/* Zeroes the hidden keys in row r of the tile, and gives the others, counted within the row. */
static sc_keys mask(const sc_call *call, const tile *t, int64_t r, float *row)
{
    sc_keys seen = sc_cpu_keys_seen(&call->op, t->first_query + r, t->first_key + t->keys);
    seen = (sc_keys){seen.first - t->first_key, seen.end - t->first_key};
    memset(row, 0, (size_t)seen.first * sizeof *row);
    memset(row + seen.end, 0, (size_t)(t->keys - seen.end) * sizeof *row);
    return seen;
}

static void forward_tile(const sc_call *call, const tile *t, float *scratch)
{
    const sc_matrix p = score(call, t, scratch);
    for (int64_t r = 0; r < t->queries; r++) {
        float *row = p.data + r * t->keys;
        const sc_keys seen = mask(call, t, r, row);
        t->logsumexp[r] = sc_cpu_softmax_row(row + seen.first, seen.end - seen.first);
    }
    sc_cpu_gemm(t->queries, t->value_depth, t->keys, 1, p, values_of(call, t),
                sc_block(call->out, t->query_row, t->head * t->value_depth), false);
}

SC_VECTORISED static void backward_tile(const sc_call *call, const tile *t, float *scratch)
{
    const sc_operand *q = &call->in[0], *k = &call->in[1], *v = &call->in[2];
    const sc_matrix y = sc_block(call->out, t->query_row, t->head * t->value_depth);
    const sc_matrix dy = sc_gradient_block(call->out, t->query_row, t->head * t->value_depth);
    const sc_matrix p = score(call, t, scratch), ds = {scratch + TILE * t->keys, t->keys, false};
    sc_cpu_gemm(t->queries, t->keys, t->value_depth, 1, dy, sc_transposed(values_of(call, t)), ds,
                false);
    for (int64_t r = 0; r < t->queries; r++) {
        float *restrict p_row = p.data + r * t->keys, *restrict ds_row = ds.data + r * t->keys;
        const float logsumexp = t->logsumexp[r];
        const float mean = sc_cpu_dot(dy.data + r * dy.stride, y.data + r * y.stride,
                                      t->value_depth); /* of dp, weighted by p */
        /* Whole rows vectorise best; the cap keeps hidden keys finite until they are masked. */
        for (int64_t j = 0; j < t->keys; j++)
            p_row[j] = expf(fminf(p_row[j] - logsumexp, 0));
        mask(call, t, r, p_row);
        for (int64_t j = 0; j < t->keys; j++)
            ds_row[j] = p_row[j] * (ds_row[j] - mean);
    }
    sc_cpu_gemm(t->keys, t->value_depth, t->queries, 1, sc_transposed(p), dy,
                sc_gradient_block(v, t->key_row, t->kv_head * t->value_depth), true);
    sc_cpu_gemm(t->queries, t->depth, t->keys, t->scale, ds, keys_of(call, t),
                sc_gradient_block(q, t->query_row, t->head * t->depth), q->accumulate);
    sc_cpu_gemm(t->keys, t->depth, t->queries, t->scale, sc_transposed(ds), queries_of(call, t),
                sc_gradient_block(k, t->key_row, t->kv_head * t->depth), true);
}

static void forward(const sc_call *call, float *scratch)
{
    for_each_tile(call, scratch, forward_tile);
}

static void backward(const sc_call *call, float *scratch)
{
    sc_cpu_clear_gradient(&call->in[1]);
    sc_cpu_clear_gradient(&call->in[2]);
    for_each_tile(call, scratch, backward_tile);
}

static int64_t scratch_floats(const sc_call *call)
{
    return call->in[1].rows / call->op.batch * 2 * TILE;
}

const sc_cpu_op sc_cpu_attention = {{forward, backward}, scratch_floats};
