#include "model/traits.h"

#include "base/arith.h"

#include <stddef.h>

const char *const sc_function_names[] = {"gelu",    "gelu_tanh", "silu", "relu",   "tanh",
                                         "sigmoid", "square",    "cube", "affine", NULL};
const char *const sc_pass_names[] = {"forward", "input_grad", "weight_grad", "update", NULL};

#define FIRST_TWO (SC_IN(0) | SC_IN(1))
#define FIRST_THREE (FIRST_TWO | SC_IN(2))

typedef struct {
    const char *name;
    unsigned input_reads, input_writes;   /* values read and gradients written by the input pass */
    unsigned weight_reads, weight_writes; /* the same for the weight pass */
} traits;

static const traits kinds[SC_N_OP_KINDS] = {
    [SC_OP_EMBEDDING] = {"embedding", 0, SC_IN(2), SC_IN(0), SC_IN(1)},
    [SC_OP_LINEAR] = {"linear", SC_IN(1), SC_IN(0), SC_IN(0), SC_IN(1) | SC_IN(2)},
    [SC_OP_LAYERNORM] = {"layernorm", FIRST_TWO | SC_OUT(1) | SC_OUT(2), FIRST_THREE, 0, 0},
    [SC_OP_RMSNORM] = {"rmsnorm", FIRST_TWO | SC_OUT(1), FIRST_TWO, 0, 0},
    [SC_OP_MEAN_RSQRT] = {"mean_rsqrt", SC_OUT(0), SC_IN(0), 0, 0},
    [SC_OP_SCALE_ROWS] = {"scale_rows", FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_GAIN] = {"gain", FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_MAP] = {"map", SC_IN(0), SC_IN(0), 0, 0},
    [SC_OP_GLU] = {"glu", FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_ADD] = {"add", 0, FIRST_TWO, 0, 0},
    [SC_OP_MUL] = {"mul", FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_COPY] = {"copy", 0, SC_IN(0), 0, 0},
    [SC_OP_CONCAT] = {"concat", 0, FIRST_TWO, 0, 0},
    [SC_OP_ROPE] = {"rope", SC_IN(1), SC_IN(0), 0, 0},
    [SC_OP_ATTENTION] = {"attention", FIRST_THREE | SC_OUT(0) | SC_OUT(1), FIRST_THREE, 0, 0},
    [SC_OP_SCORES] = {"scores", FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_SOFTMAX] = {"softmax", SC_OUT(0), SC_IN(0), 0, 0},
    [SC_OP_MIX] = {"mix", FIRST_TWO, FIRST_TWO, 0, 0},
    [SC_OP_DROPOUT] = {"dropout", SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_CROSS_ENTROPY] = {"cross_entropy", FIRST_TWO | SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_NLL] = {"nll", FIRST_TWO | SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_TOP_K] = {"top_k", SC_OUT(1), SC_IN(0), 0, 0},
    [SC_OP_DISPATCH] = {"dispatch", SC_IN(1), SC_IN(0), 0, 0},
    [SC_OP_COMBINE] = {"combine", FIRST_THREE, SC_IN(0) | SC_IN(2), 0, 0},
    [SC_OP_REMOTE] = {"remote", 0, SC_IN(0), 0, 0},
    [SC_OP_UPDATE] = {"update", 0, 0, 0, 0},
};

const char *sc_op_name(sc_op_kind kind)
{
    return kinds[kind].name;
}

static unsigned present(const sc_op *op)
{
    unsigned operands = 0;
    for (int i = 0; i < SC_MAX_INPUTS; i++)
        operands |= op->in[i].tensor ? SC_IN(i) : 0;
    for (int i = 0; i < SC_MAX_OUTPUTS; i++)
        operands |= op->out[i] ? SC_OUT(i) : 0;
    return operands;
}

static unsigned map_reads(sc_function function)
{
    if (function == SC_FN_AFFINE)
        return 0;
    return sc_function_saves_result(function) ? SC_OUT(0) : SC_IN(0);
}

unsigned sc_op_reads(const sc_op *op, sc_pass pass)
{
    if (pass == SC_FORWARD || pass == SC_UPDATE)
        return present(op) & (SC_OUT(0) - 1);
    if (pass == SC_WEIGHT_GRAD)
        return present(op) & kinds[op->kind].weight_reads;
    if (op->kind == SC_OP_MAP)
        return map_reads(op->function);
    return op->regather ? SC_IN(0) : present(op) & kinds[op->kind].input_reads;
}

unsigned sc_op_differentiates(const sc_work *work, const sc_op *op, sc_pass pass)
{
    unsigned inputs = pass == SC_INPUT_GRAD    ? kinds[op->kind].input_writes
                      : pass == SC_WEIGHT_GRAD ? kinds[op->kind].weight_writes
                                               : 0;
    for (int i = 0; i < SC_MAX_INPUTS; i++) {
        const sc_role role = work->tensors[op->in[i].tensor].role;
        if (role == SC_DATA || role == SC_TABLE) /* An absent input is data too. */
            inputs &= ~SC_IN(i);
    }
    return inputs;
}

bool sc_op_runs(const sc_work *work, const sc_op *op, sc_pass pass)
{
    if (op->kind == SC_OP_REMOTE)
        return false;
    if (op->kind == SC_OP_UPDATE)
        return pass == SC_UPDATE;
    return pass == SC_FORWARD || sc_op_differentiates(work, op, pass) != 0;
}

static int64_t rows_of(const sc_work *work, const sc_op *op, int input)
{
    return work->tensors[op->in[input].tensor].rows;
}

sc_product sc_op_product(const sc_work *work, const sc_op *op)
{
    const sc_tensor *y = &work->tensors[op->out[0]];
    const int64_t heads = (int64_t)op->batch * op->heads, depth = op->in[0].cols;
    switch (op->kind) {
    case SC_OP_LINEAR:
        return (sc_product){y->rows / op->groups, y->cols, depth, op->groups};
    case SC_OP_SCORES:
        return (sc_product){y->rows / heads, y->cols, depth / op->heads, heads};
    case SC_OP_MIX:
        return (sc_product){y->rows / op->batch, y->cols / op->heads, depth, heads};
    default:
        return (sc_product){0};
    }
}

static double attention_flops(const sc_work *work, const sc_op *op)
{
    const double queries = (double)rows_of(work, op, 0), batch = op->batch;
    const double keys = (double)rows_of(work, op, 1) / batch;
    /* The mean number of keys that a query sees: the area of a band along the diagonal. */
    const double band = op->window > 0 ? SC_MIN(op->window, keys) : keys;
    const double seen = (band - band * band / (2 * keys)) * (op->causal ? 1 : 2);
    return 2 * queries * seen * (double)(op->in[0].cols + work->tensors[op->out[0]].cols);
}

double sc_op_flops(const sc_work *work, const sc_op *op, sc_pass pass)
{
    if (!sc_op_runs(work, op, pass))
        return 0;
    const sc_product p = sc_op_product(work, op);
    const double forward = op->kind == SC_OP_ATTENTION
                               ? attention_flops(work, op)
                               : 2 * (double)p.m * (double)p.n * (double)p.k * (double)p.count;
    /* Both factors of an attention product are activations, so one pass gives both gradients. */
    return forward * op->repeats * (pass == SC_INPUT_GRAD && op->kind != SC_OP_LINEAR ? 2 : 1);
}

double sc_work_flops(const sc_work *work, sc_pass pass)
{
    double flops = 0;
    for (int i = 0; i < work->n_ops; i++)
        flops += sc_op_flops(work, &work->ops[i], pass);
    return flops;
}

static double update_bytes(const sc_work *work, const sc_op *op)
{
    double each = sc_dtype_bytes(work->gradient_dtype) * (op->a != 1 ? 2 : 1);
    for (int i = 0; i < SC_MAX_INPUTS; i++)
        if (op->in[i].tensor) /* Weights that have a master are written and never read. */
            each += sc_dtype_bytes(work->tensors[op->in[i].tensor].dtype) *
                    (i == 0 && op->in[1].tensor ? 1 : 2);
    /* LAMB needs its norms before it steps, so it touches 10 values where AdamW does 7. */
    const double passes = op->optimizer == SC_LAMB ? 10.0 / 7 : 1;
    return each * passes * (double)op->in[0].cols;
}

/* The elements of an input that a pass touches: lookups touch a part of theirs. */
static double touched(const sc_work *work, const sc_op *op, int input, bool gradient)
{
    const sc_tensor *y = &work->tensors[op->out[0]];
    const double all = (double)rows_of(work, op, input) * (double)op->in[input].cols;
    if (op->kind == SC_OP_EMBEDDING && input == 1 && !(gradient && op->unfused))
        return (double)y->rows * (double)y->cols;
    return op->kind == SC_OP_NLL && input == 0 && !gradient ? (double)y->rows : all;
}

double sc_op_bytes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    if (!sc_op_runs(work, op, pass))
        return 0;
    if (pass == SC_UPDATE)
        return update_bytes(work, op);

    const unsigned values = pass == SC_FORWARD ? present(op) : sc_op_reads(op, pass);
    const unsigned gradients = sc_op_differentiates(work, op, pass);
    double bytes = pass == SC_FORWARD ? 0 : (double)sc_tensor_bytes(&work->tensors[op->out[0]]);
    for (int i = 0; i < SC_MAX_OUTPUTS; i++)
        if (values & SC_OUT(i))
            bytes += (double)sc_tensor_bytes(&work->tensors[op->out[i]]);
    for (int i = 0; i < SC_MAX_INPUTS; i++) {
        const sc_tensor *x = &work->tensors[op->in[i].tensor];
        if (values & SC_IN(i))
            bytes += touched(work, op, i, false) * sc_dtype_bytes(x->dtype);
        /* A parameter's gradient is read and written; a temporary is written and read too. */
        if (gradients & SC_IN(i))
            bytes += touched(work, op, i, true) *
                     (x->role != SC_PARAMETER
                          ? sc_dtype_bytes(x->dtype)
                          : sc_dtype_bytes(work->gradient_dtype) * (op->unfused ? 4 : 2));
    }
    return bytes * op->repeats;
}
