#include "model/traits.h"

#include "base/arith.h"

#include <stddef.h>

const char *const sc_function_names[] = {"gelu",    "gelu_tanh", "silu", "relu2",  "relu", "tanh",
                                         "sigmoid", "square",    "cube", "affine", NULL};
const char *const sc_pass_names[] = {"forward", "input_grad", "weight_grad", "update", NULL};

#define INPUTS (SC_OUT(0) - 1)

static int64_t rows_of(const sc_work *work, const sc_op *op, int input)
{
    return work->tensors[op->in[input].tensor].rows;
}

static double elements(const sc_work *work, const sc_op *op, int input)
{
    return (double)rows_of(work, op, input) * (double)op->in[input].cols;
}

static double nothing(const sc_work *work, const sc_op *op, sc_pass pass)
{
    (void)work, (void)op, (void)pass;
    return 0;
}

static sc_gemm linear_gemm(const sc_op *op, const sc_tensor *y)
{
    return (sc_gemm){y->rows / op->groups, y->cols / op->heads, op->in[0].cols / op->heads,
                     (int64_t)op->groups * op->heads};
}

static sc_gemm scores_gemm(const sc_op *op, const sc_tensor *y)
{
    const int64_t heads = (int64_t)op->batch * op->heads;
    return (sc_gemm){y->rows / heads, y->cols, op->in[0].cols / op->heads, heads};
}

static sc_gemm attention_v_gemm(const sc_op *op, const sc_tensor *y)
{
    return (sc_gemm){y->rows / op->batch, y->cols / op->heads, op->in[0].cols,
                     (int64_t)op->batch * op->heads};
}

/* Each of the three passes is one GEMM over the same m, n and k: y = x w', dx = dy w, dw = dy' x.
 */
static double linear_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    (void)pass;
    const sc_gemm g = sc_op_gemm(work, op);
    return 2 * (double)g.m * (double)g.n * (double)g.k * (double)g.count;
}

/* With no weight among the factors, the input pass gives both gradients. */
static double two_activations_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    return linear_flops(work, op, pass) * (pass == SC_INPUT_GRAD ? 2 : 1);
}

/* Each pair of a query and a key that it sees costs a dot product for the score and a row of V for
 * the result. Of the S x S pairs, causal attention with a window of w sees a band below the
 * diagonal, whose area is w S - w^2 / 2; without a window w = S, which gives the triangle S^2 / 2.
 * Attention that looks both ways sees the band above the diagonal too. */
static double attention_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const double queries = (double)rows_of(work, op, 0), batch = op->batch;
    const double keys = (double)rows_of(work, op, 1) / batch;
    const double band = op->window > 0 ? SC_MIN(op->window, keys) : keys;
    const double seen = (band - band * band / (2 * keys)) * (op->causal ? 1 : 2);
    return 2 * queries * seen * (double)(op->in[0].cols + work->tensors[op->out[0]].cols) *
           (pass == SC_INPUT_GRAD ? 2 : 1);
}

/* One head of a scan or a delta rule. A chunk is no longer than the sequence. */
typedef struct {
    double tokens, depth, value_depth, chunk;
} recurrence;

static recurrence recurrence_of(const sc_work *work, const sc_op *op)
{
    const double tokens = (double)rows_of(work, op, 0);
    return (recurrence){tokens, (double)op->in[0].cols / op->kv_heads,
                        (double)op->in[2].cols / op->heads, SC_MIN(op->chunk, tokens / op->batch)};
}

/* The chunked form (Dao and Gu, 2024). For each token: q k' against its chunk, once for the heads
 * that share them; that times v; its k v' for the state; and q times the state. Mamba-1 has no
 * GEMM. */
static double scan_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const recurrence r = recurrence_of(work, op);
    const double each =
        op->kv_heads * r.chunk * r.depth + op->heads * (r.chunk + 2 * r.depth) * r.value_depth;
    return sc_scan_is_elementwise(op) ? 0 : 2 * r.tokens * each * (pass == SC_INPUT_GRAD ? 2 : 1);
}

/* The chunked form (Yang et al., 2025). Against the chunk: k k', q k', the triangular inverse times
 * k and times v, and the scores times the new values. Against the state: two reads and a write. */
static double delta_rule_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const recurrence r = recurrence_of(work, op);
    const double each = r.chunk * (3 * r.depth + 2 * r.value_depth) + 3 * r.depth * r.value_depth;
    return 2 * r.tokens * op->heads * each * (pass == SC_INPUT_GRAD ? 2 : 1);
}

/* The mean of min(i, most) for i from 0 to `keys`: the band of attention_flops. */
static double mean_seen(double keys, double most)
{
    most = SC_MIN(most, keys);
    return most - most * most / (2 * keys);
}

/* Every key that a query sees is scored, but only the picks have gradients. */
static double indexer_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const double keys = (double)rows_of(work, op, 1) / op->batch;
    const double top = (double)work->tensors[op->out[0]].cols;
    return 2 * elements(work, op, 0) * (pass == SC_FORWARD ? keys / 2 : 2 * mean_seen(keys, top));
}

double sc_op_sparse_keys(const sc_work *work, const sc_op *op)
{
    const double keys = (double)rows_of(work, op, 1) / op->batch;
    const double top = op->in[2].tensor ? (double)op->in[2].cols : keys;
    return (op->in[1].tensor ? mean_seen(keys, top) : 0) +
           mean_seen((double)rows_of(work, op, 0) / op->batch, op->window);
}

static double sparse_attention_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    return 2 * (double)rows_of(work, op, 0) * sc_op_sparse_keys(work, op) *
           (double)(op->in[0].cols + work->tensors[op->out[0]].cols) *
           (pass == SC_INPUT_GRAD ? 2 : 1);
}

/* A pass touches each operand once. A lookup touches only a part of one input, so it says how many
 * elements of that input's value and of its gradient; any other op gives an input of -1. */
static double touched_bytes(const sc_work *work, const sc_op *op, sc_pass pass, int input,
                            double of_value, double of_gradient)
{
    const unsigned values = pass == SC_FORWARD ? sc_op_operands(op) : sc_op_reads(op, pass);
    const unsigned gradients = pass == SC_FORWARD ? 0 : sc_op_differentiates(work, op, pass);
    double bytes = pass == SC_FORWARD ? 0 : (double)sc_tensor_bytes(&work->tensors[op->out[0]]);
    for (int i = 0; i < SC_MAX_OUTPUTS; i++)
        if (values & SC_OUT(i))
            bytes += (double)sc_tensor_bytes(&work->tensors[op->out[i]]);
    for (unsigned left = (values | gradients) & INPUTS; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const unsigned own = left & -left;
        const sc_tensor *x = &work->tensors[op->in[i].tensor];
        if (values & own)
            bytes += (i == input ? of_value : elements(work, op, i)) * sc_dtype_bytes(x->dtype);
        /* A parameter's gradient is read and written; a temporary is written and read too. */
        if (gradients & own)
            bytes += (i == input ? of_gradient : elements(work, op, i)) *
                     (x->role != SC_PARAMETER
                          ? sc_dtype_bytes(x->dtype)
                          : sc_dtype_bytes(work->gradient_dtype) * (op->unfused ? 4 : 2));
    }
    return bytes;
}

static double operand_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    return touched_bytes(work, op, pass, -1, 0, 0);
}

/* mamba_ssm's kernels pass each chunk's state through memory. Forward it is written in fp32, read
 * and written to pass it on, and read for the result, and k and v are read twice. Backward does
 * that again, then the same for the states' gradients, and reads both for each of dq, dk and dv. */
static double scan_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    if (sc_scan_is_elementwise(op))
        return operand_bytes(work, op, pass);
    const recurrence r = recurrence_of(work, op);
    const double size = sc_dtype_bytes(work->tensors[op->out[0]].dtype);
    const double states = r.tokens / r.chunk * op->heads * r.depth * r.value_depth;
    const double forward = states * 2 * (sizeof(float) + size) +
                           (elements(work, op, 1) + elements(work, op, 2)) * size;
    return operand_bytes(work, op, pass) + forward * (pass == SC_FORWARD ? 1 : 3);
}

/* flash-linear-attention's kernels write, and then read, each chunk's state, the triangular matrix
 * in fp32, its products with k and v, and the new values; and they read k three more times.
 * Backward makes them again, and then their gradients, which two kernels read. */
static double delta_rule_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const recurrence r = recurrence_of(work, op);
    const double size = sc_dtype_bytes(work->tensors[op->out[0]].dtype);
    const double passed = r.depth * r.value_depth / r.chunk + r.depth + 2 * r.value_depth;
    const double each = (2 * passed + 3 * r.depth) * size + 2 * r.chunk * sizeof(float);
    return operand_bytes(work, op, pass) +
           r.tokens * op->heads * each * (pass == SC_FORWARD ? 1 : 3);
}

/* The scores of all keys that a query sees are written in fp32, and read to pick the best. */
static double indexer_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const double seen = (double)rows_of(work, op, 0) * (double)rows_of(work, op, 1) / op->batch / 2;
    return operand_bytes(work, op, pass) + (pass == SC_FORWARD ? 2 * seen * sizeof(float) : 0);
}

/* One row of the table for each token, but an unfused gradient is as large as the table. */
static double embedding_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const sc_tensor *y = &work->tensors[op->out[0]];
    const double rows = (double)y->rows * (double)y->cols;
    return touched_bytes(work, op, pass, 1, rows, op->unfused ? elements(work, op, 1) : rows);
}

/* One log-probability for each token, but a gradient for all. */
static double nll_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    return touched_bytes(work, op, pass, 0, (double)rows_of(work, op, 0), elements(work, op, 0));
}

static double update_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    (void)pass;
    /* With a loss scale, the gradient is read twice: first to see that it is finite. */
    double each = sc_dtype_bytes(work->gradient_dtype) * (op->a != 1 ? 2 : 1);
    for (int i = 0; i < SC_MAX_INPUTS; i++)
        if (op->in[i].tensor) /* Weights that have a master are written and never read. */
            each += sc_dtype_bytes(work->tensors[op->in[i].tensor].dtype) *
                    (i == 0 && op->in[1].tensor ? 1 : 2);
    /* LAMB needs its norms before it steps, so it touches 10 values where AdamW does 7. */
    const double passes = op->optimizer == SC_LAMB ? 10.0 / 7 : 1;
    return each * passes * (double)op->in[0].cols;
}

/* No cell has a default, so that a new kind cannot cost nothing by omission: a short row does not
 * compile, and tests/models/test_ops.c finds a missing one. */
typedef struct {
    const char *name; /* in a work's text, so never to be changed */
    sc_gemm (*gemm)(const sc_op *op, const sc_tensor *y); /* NULL if it is no plain GEMM */
    double (*flops)(const sc_work *work, const sc_op *op, sc_pass pass); /* of one repeat */
    double (*bytes)(const sc_work *work, const sc_op *op, sc_pass pass);
    /* What the input pass reads, which is so saved for it, and whose gradients it writes. */
    unsigned input_reads, input_writes;
    unsigned weight_reads, weight_writes; /* the same for the weight pass */
} op_row;

#define MEMORY_BOUND NULL, nothing, operand_bytes
#define FIRST_TWO (SC_IN(0) | SC_IN(1))
#define FIRST_THREE (FIRST_TWO | SC_IN(2))

static const op_row kinds[SC_N_OP_KINDS] = {
    [SC_OP_EMBEDDING] = {"embedding", NULL, nothing, embedding_bytes, 0, SC_IN(2), SC_IN(0),
                         SC_IN(1)},
    [SC_OP_LINEAR] = {"linear", linear_gemm, linear_flops, operand_bytes, SC_IN(1), SC_IN(0),
                      SC_IN(0), SC_IN(1) | SC_IN(2)},
    [SC_OP_LAYERNORM] = {"layernorm", MEMORY_BOUND, FIRST_TWO | SC_OUT(1) | SC_OUT(2), FIRST_THREE,
                         0, 0},
    [SC_OP_RMSNORM] = {"rmsnorm", MEMORY_BOUND, FIRST_TWO | SC_OUT(1), FIRST_TWO, 0, 0},
    [SC_OP_MEAN_RSQRT] = {"mean_rsqrt", MEMORY_BOUND, SC_OUT(0), SC_IN(0), 0, 0},
    [SC_OP_SCALE_ROWS] = {"scale_rows", MEMORY_BOUND, FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_GAIN] = {"gain", MEMORY_BOUND, FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_MAP] = {"map", MEMORY_BOUND, SC_IN(0), SC_IN(0), 0, 0},
    [SC_OP_GLU] = {"glu", MEMORY_BOUND, FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_ADD] = {"add", MEMORY_BOUND, 0, FIRST_TWO, 0, 0},
    [SC_OP_MUL] = {"mul", MEMORY_BOUND, FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_COPY] = {"copy", MEMORY_BOUND, 0, SC_IN(0), 0, 0},
    [SC_OP_CONCAT] = {"concat", MEMORY_BOUND, 0, FIRST_TWO, 0, 0},
    [SC_OP_ROPE] = {"rope", MEMORY_BOUND, SC_IN(1), SC_IN(0), 0, 0},
    [SC_OP_ATTENTION] = {"attention", NULL, attention_flops, operand_bytes,
                         FIRST_THREE | SC_OUT(0) | SC_OUT(1), FIRST_THREE, 0, 0},
    [SC_OP_SCORES] = {"scores", scores_gemm, two_activations_flops, operand_bytes, FIRST_TWO,
                      FIRST_TWO, 0, 0},
    [SC_OP_SOFTMAX] = {"softmax", MEMORY_BOUND, SC_OUT(0), SC_IN(0), 0, 0},
    [SC_OP_ATTENTION_V] = {"mix", attention_v_gemm, two_activations_flops, operand_bytes, FIRST_TWO,
                           FIRST_TWO, 0, 0},
    [SC_OP_DROPOUT] = {"dropout", MEMORY_BOUND, SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_CROSS_ENTROPY] = {"cross_entropy", MEMORY_BOUND, FIRST_TWO | SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_NLL] = {"nll", NULL, nothing, nll_bytes, FIRST_TWO | SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_TOP_K] = {"top_k", MEMORY_BOUND, SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_DISPATCH] = {"dispatch", MEMORY_BOUND, SC_IN(1), SC_IN(0), 0, 0},
    [SC_OP_COMBINE] = {"combine", MEMORY_BOUND, FIRST_THREE, SC_IN(0) | SC_IN(2), 0, 0},
    [SC_OP_REMOTE] = {"remote", NULL, nothing, nothing, 0, SC_IN(0), 0, 0},
    [SC_OP_UPDATE] = {"update", NULL, nothing, update_bytes, 0, 0, 0, 0},
    /* These save what flash-linear-attention, causal-conv1d and mamba_ssm do: their inputs, and no
     * states. */
    [SC_OP_L2NORM] = {"l2norm", MEMORY_BOUND, SC_OUT(0) | SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_CONV] = {"conv", MEMORY_BOUND, INPUTS, INPUTS, 0, 0},
    [SC_OP_SCAN] = {"scan", NULL, scan_flops, scan_bytes, INPUTS, INPUTS, 0, 0},
    [SC_OP_DELTA_RULE] = {"delta_rule", NULL, delta_rule_flops, delta_rule_bytes,
                          INPUTS | SC_OUT(1), INPUTS, 0, 0},
    [SC_OP_INDEXER] = {"indexer", NULL, indexer_flops, indexer_bytes, INPUTS | SC_OUT(1), INPUTS, 0,
                       0},
    [SC_OP_SPARSE_ATTENTION] = {"sparse_attention", NULL, sparse_attention_flops, operand_bytes,
                                INPUTS | SC_OUT(0) | SC_OUT(1), INPUTS & ~SC_IN(2), 0, 0},
    [SC_OP_POOL] = {"pool", MEMORY_BOUND, INPUTS, INPUTS, 0, 0},
    [SC_OP_STREAMS] = {"streams", MEMORY_BOUND, INPUTS, INPUTS, 0, 0},
};

const char *sc_op_name(sc_op_kind kind)
{
    return kinds[kind].name;
}

static unsigned map_reads(sc_function function)
{
    if (function == SC_FN_AFFINE)
        return 0;
    return sc_function_saves_result(function) ? SC_OUT(0) : SC_IN(0);
}

unsigned sc_op_reads(const sc_op *op, sc_pass pass)
{
    unsigned reads = pass == SC_INPUT_GRAD    ? kinds[op->kind].input_reads
                     : pass == SC_WEIGHT_GRAD ? kinds[op->kind].weight_reads
                                              : INPUTS;
    if (pass == SC_INPUT_GRAD && op->regather)
        reads = op->kind == SC_OP_REMOTE ? SC_IN(0) : ~0U;
    else if (pass == SC_INPUT_GRAD && op->kind == SC_OP_MAP)
        reads = map_reads(op->function);
    return reads & sc_op_operands(op);
}

/* Those that it would write, if all its inputs had gradients. */
static unsigned may_write(const sc_op *op, sc_pass pass)
{
    return op->no_grad              ? 0
           : pass == SC_INPUT_GRAD  ? kinds[op->kind].input_writes
           : pass == SC_WEIGHT_GRAD ? kinds[op->kind].weight_writes
                                    : 0;
}

static bool has_gradient(const sc_work *work, const sc_op *op, int input, sc_pass pass)
{
    const sc_tensor *x = &work->tensors[op->in[input].tensor]; /* An absent input is data. */
    return x->role != SC_DATA && x->role != SC_TABLE && !(x->frozen && pass == SC_WEIGHT_GRAD);
}

unsigned sc_op_differentiates(const sc_work *work, const sc_op *op, sc_pass pass)
{
    unsigned inputs = 0;
    for (unsigned left = may_write(op, pass); left; left &= left - 1)
        inputs |= has_gradient(work, op, __builtin_ctz(left), pass) ? left & -left : 0;
    return inputs;
}

bool sc_work_searches_scales(const sc_work *work)
{
    return work->narrow_dtype == SC_FP4 || work->recipe == SC_FP8_TENSORWISE ||
           work->recipe == SC_FP8_ROWWISE;
}

bool sc_op_runs(const sc_work *work, const sc_op *op, sc_pass pass)
{
    if (op->kind == SC_OP_REMOTE)
        return false;
    if (op->kind == SC_OP_UPDATE)
        return pass == SC_UPDATE;
    unsigned left = may_write(op, pass);
    while (left && !has_gradient(work, op, __builtin_ctz(left), pass))
        left &= left - 1;
    return pass == SC_FORWARD || left;
}

sc_gemm sc_op_gemm(const sc_work *work, const sc_op *op)
{
    const op_row *row = &kinds[op->kind];
    return row->gemm ? row->gemm(op, &work->tensors[op->out[0]]) : (sc_gemm){0};
}

double sc_op_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const op_row *row = &kinds[op->kind];
    return row->flops != nothing && sc_op_runs(work, op, pass)
               ? row->flops(work, op, pass) * op->repeats
               : 0;
}

double sc_work_flops(const sc_work *work, sc_pass pass)
{
    double flops = 0;
    for (int i = 0; i < work->n_ops; i++)
        flops += sc_op_flops(work, &work->ops[i], pass);
    return flops;
}

double sc_op_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    return sc_op_runs(work, op, pass) ? kinds[op->kind].bytes(work, op, pass) * op->repeats : 0;
}
