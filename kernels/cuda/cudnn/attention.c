#include "kernels/cuda/cudnn/attention.h"

#include <math.h>

#define FORMULA(name, ...) ((sc_cudnn_formula){.mode = CUDNN_POINTWISE_##name, __VA_ARGS__})

typedef sc_cudnn_tensor tensor;

/* Our matrices have a row for each token, with the heads side by side. */
static sc_cudnn_shape by_head(const sc_op *op, sc_cuda_matrix m, int heads)
{
    const int64_t rows = m.rows / op->batch, depth = m.cols / heads;
    return (sc_cudnn_shape){{op->batch, heads, rows, depth}, {rows * m.stride, depth, m.stride, 1}};
}

static tensor stored(sc_cudnn_graph *g, const sc_op *op, sc_cuda_matrix m, int heads)
{
    return sc_cudnn_stored(g, by_head(op, m, heads), m);
}

static tensor stored_transposed(sc_cudnn_graph *g, const sc_op *op, sc_cuda_matrix m)
{
    return sc_cudnn_stored(g, sc_cudnn_transposed(by_head(op, m, op->kv_heads)), m);
}

/* Dense, with the batch, heads and rows of x. */
static sc_cudnn_shape with_cols(tensor x, int64_t cols)
{
    return sc_cudnn_dense(x.shape.dims[0], x.shape.dims[1], x.shape.dims[2], cols);
}

static tensor apply_as(sc_cudnn_graph *g, sc_cudnn_formula formula, cudnnDataType_t type)
{
    const sc_cudnn_shape shape = with_cols(formula.x, formula.x.shape.dims[3]);
    return sc_cudnn_pointwise(g, formula, sc_cudnn_virtual(g, shape, type));
}

static tensor apply(sc_cudnn_graph *g, sc_cudnn_formula formula)
{
    return apply_as(g, formula, CUDNN_DATA_FLOAT);
}

static tensor gemm(sc_cudnn_graph *g, tensor a, tensor b, cudnnDataType_t type)
{
    return sc_cudnn_gemm(g, a, b, sc_cudnn_virtual(g, with_cols(a, b.shape.dims[3]), type));
}

static tensor along_rows(sc_cudnn_graph *g, cudnnReduceTensorOp_t how, tensor x)
{
    return sc_cudnn_reduce(g, how, x, sc_cudnn_virtual(g, with_cols(x, 1), CUDNN_DATA_FLOAT));
}

static tensor transposed(sc_cudnn_graph *g, tensor x, cudnnDataType_t type)
{
    return sc_cudnn_reshape(g, x, sc_cudnn_virtual(g, sc_cudnn_transposed(x.shape), type));
}

static tensor keep_where(sc_cudnn_graph *g, tensor scores, sc_cudnn_formula comparison)
{
    comparison.math = CUDNN_DATA_BOOLEAN;
    const tensor seen = apply_as(g, comparison, CUDNN_DATA_BOOLEAN);
    const tensor hidden = sc_cudnn_real(g, -INFINITY);
    return apply(g, FORMULA(BINARY_SELECT, .x = scores, .b = hidden, .t = seen));
}

/* Keeps the keys with query + reach >= key. */
static tensor hide_later_keys(sc_cudnn_graph *g, tensor scores, int reach)
{
    const cudnnDataType_t whole = CUDNN_DATA_INT32;
    tensor query = apply_as(g, FORMULA(GEN_INDEX, .axis = 2, .x = scores), whole);
    const tensor key = apply_as(g, FORMULA(GEN_INDEX, .axis = 3, .x = scores), whole);
    if (reach > 0)
        query = apply_as(g, FORMULA(ADD, .math = whole, .x = query, .b = sc_cudnn_whole(g, reach)),
                         whole);
    return keep_where(g, scores, FORMULA(CMP_GE, .x = query, .b = key));
}

/* Keeps the keys with key + window > query. The engines expect this one in floats. */
static tensor hide_earlier_keys(sc_cudnn_graph *g, tensor scores, int window)
{
    const tensor query = apply(g, FORMULA(GEN_INDEX, .axis = 2, .x = scores));
    const tensor key = apply(g, FORMULA(GEN_INDEX, .axis = 3, .x = scores));
    const tensor reach = apply(g, FORMULA(ADD, .x = key, .b = sc_cudnn_real(g, (float)window)));
    return keep_where(g, scores, FORMULA(CMP_GT, .x = reach, .b = query));
}

static tensor masked(sc_cudnn_graph *g, const sc_op *op, tensor scores)
{
    if (op->causal || op->window > 0)
        scores = hide_later_keys(g, scores, op->causal ? 0 : op->window - 1);
    return op->window > 0 ? hide_earlier_keys(g, scores, op->window) : scores;
}

static tensor scale_for(sc_cudnn_graph *g, tensor q)
{
    return sc_cudnn_real(g, 1 / sqrtf((float)q.shape.dims[3]));
}

void sc_cudnn_attention(sc_cudnn_graph *g, const sc_cuda_operands *o)
{
    const sc_op *op = o->op;
    const tensor q = stored(g, op, o->x[0], op->heads), kt = stored_transposed(g, op, o->x[1]);
    const tensor v = stored(g, op, o->x[2], op->kv_heads), y = stored(g, op, o->y[0], op->heads);
    const tensor logsumexp = sc_cudnn_stored(g, with_cols(q, 1), o->y[1]), scale = scale_for(g, q);

    const tensor raw = gemm(g, q, kt, CUDNN_DATA_FLOAT);
    const tensor scores = masked(g, op, apply(g, FORMULA(MUL, .x = raw, .b = scale)));
    const tensor largest = along_rows(g, CUDNN_REDUCE_TENSOR_MAX, scores);
    const tensor shifted = apply(g, FORMULA(SUB, .x = scores, .b = largest));
    const tensor powers = apply(g, FORMULA(EXP, .x = shifted));
    const tensor sum = along_rows(g, CUDNN_REDUCE_TENSOR_ADD, powers);
    const tensor log_sum = apply(g, FORMULA(LOG, .x = sum));
    sc_cudnn_pointwise(g, FORMULA(ADD, .x = largest, .b = log_sum), logsumexp);
    const tensor p = apply_as(g, FORMULA(DIV, .x = powers, .b = sum), sc_cudnn_type(o->x[0].dtype));
    sc_cudnn_gemm(g, p, v, y);
}

/* gradient = left' right, summed over the heads of q that share a head of k and v. */
static void key_gradient(sc_cudnn_graph *g, const sc_op *op, tensor left, tensor right,
                         sc_cuda_matrix gradient)
{
    const cudnnDataType_t type = sc_cudnn_type(gradient.dtype);
    const tensor to = stored(g, op, gradient, op->kv_heads), turned = transposed(g, left, type);
    if (op->kv_heads == op->heads)
        sc_cudnn_gemm(g, turned, right, to);
    else
        sc_cudnn_reduce(g, CUDNN_REDUCE_TENSOR_ADD, gemm(g, turned, right, type), to);
}

void sc_cudnn_attention_backward(sc_cudnn_graph *g, const sc_cuda_operands *o,
                                 sc_cuda_matrix row_sums, sc_cuda_matrix exact_dq)
{
    const sc_op *op = o->op;
    const tensor q = stored(g, op, o->x[0], op->heads), kt = stored_transposed(g, op, o->x[1]);
    const tensor vt = stored_transposed(g, op, o->x[2]), y = stored(g, op, o->y[0], op->heads);
    const tensor dy = stored(g, op, o->dy, op->heads), dq = stored(g, op, o->dx[0], op->heads);
    const tensor logsumexp = sc_cudnn_stored(g, with_cols(q, 1), o->y[1]), scale = scale_for(g, q);

    /* The mean of dp under p is dy . y. The pattern wants it scaled by the share that dropout
     * keeps, even if that is all. */
    const tensor dot =
        along_rows(g, CUDNN_REDUCE_TENSOR_ADD, apply(g, FORMULA(MUL, .x = dy, .b = y)));
    const tensor mean = sc_cudnn_stored(g, with_cols(q, 1), row_sums);
    sc_cudnn_pointwise(g, FORMULA(MUL, .x = dot, .b = sc_cudnn_real(g, 1)), mean);

    const tensor raw = gemm(g, q, kt, CUDNN_DATA_FLOAT);
    const tensor scores = apply(g, FORMULA(MUL, .x = raw, .b = scale));
    const tensor log_p = masked(g, op, apply(g, FORMULA(SUB, .x = scores, .b = logsumexp)));
    const tensor p = apply(g, FORMULA(EXP, .x = log_p));
    key_gradient(g, op, p, dy, o->dx[2]);

    const tensor dp = gemm(g, dy, vt, CUDNN_DATA_FLOAT);
    const tensor centred = apply(g, FORMULA(SUB, .x = dp, .b = mean));
    const tensor unscaled = apply(g, FORMULA(MUL, .x = centred, .b = p));
    const tensor ds = apply(g, FORMULA(MUL, .x = unscaled, .b = scale));
    key_gradient(g, op, ds, q, o->dx[1]);

    const tensor k = transposed(g, kt, sc_cudnn_type(o->x[1].dtype));
    const tensor exact = sc_cudnn_stored(g, with_cols(q, q.shape.dims[3]), exact_dq);
    sc_cudnn_pointwise(g, FORMULA(IDENTITY, .x = sc_cudnn_gemm(g, ds, k, exact)), dq);
}
