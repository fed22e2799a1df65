/* Ops that pick rows or columns by index: embeddings, and the routing of tokens to experts. */
#include "kernels/cpu/loops.h"

#include <string.h>

static int64_t id_of(const sc_call *call, int64_t token)
{
    return *sc_index_row(&call->in[0], token % call->in[0].rows);
}

static void embedding_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const sc_operand *base = &call->in[2], *y = call->out;
    for (int64_t t = 0; t < y->rows; t++) {
        sc_cpu_put_scaled(sc_row(y, t), sc_row(&call->in[1], id_of(call, t)), 1, y->cols, false);
        if (base->rows)
            sc_cpu_put_scaled(sc_row(y, t), sc_row(base, t), 1, y->cols, true);
    }
}

static void embedding_input(const sc_call *call, float *scratch)
{
    (void)scratch;
    const sc_operand *base = &call->in[2];
    for (int64_t t = 0; t < base->rows; t++)
        sc_cpu_put_scaled(sc_gradient_row(base, t), sc_gradient_row(call->out, t), 1, base->cols,
                          base->accumulate);
}

static int64_t embedding_scratch(const sc_call *call)
{
    return call->op.unfused ? call->in[1].rows * call->in[1].cols : 0;
}

static void embedding_weight(const sc_call *call, float *scratch)
{
    const sc_operand *table = &call->in[1], *y = call->out;
    float *sums = call->op.unfused ? scratch : table->gradient;
    if (call->op.unfused)
        memset(scratch, 0, (size_t)embedding_scratch(call) * sizeof *scratch);
    for (int64_t t = 0; t < y->rows; t++)
        sc_cpu_put_scaled(sums + id_of(call, t) * y->cols, sc_gradient_row(y, t), 1, y->cols, true);
    if (call->op.unfused)
        sc_cpu_put_scaled(table->gradient, scratch, 1, embedding_scratch(call), true);
}

const sc_cpu_op sc_cpu_embedding = {{embedding_forward, embedding_input, embedding_weight},
                                    embedding_scratch};

/* Insertion into a short sorted list. Of equal values the first column wins. */
static void top_k_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const int64_t k = call->out[0].cols;
    for (int64_t r = 0; r < call->in[0].rows; r++) {
        const float *x = sc_row(&call->in[0], r);
        float *values = sc_row(call->out, r);
        int64_t *columns = sc_index_row(&call->out[1], r);
        for (int64_t c = 0; c < call->in[0].cols; c++) {
            int64_t at = c < k ? c : k;
            for (; at > 0 && values[at - 1] < x[c]; at--)
                if (at < k) {
                    values[at] = values[at - 1];
                    columns[at] = columns[at - 1];
                }
            if (at < k) {
                values[at] = x[c];
                columns[at] = c;
            }
        }
    }
}

static void top_k_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    sc_cpu_clear_gradient(&call->in[0]);
    for (int64_t r = 0; r < call->in[0].rows; r++)
        for (int64_t j = 0; j < call->out[0].cols; j++)
            sc_gradient_row(&call->in[0], r)[sc_index_row(&call->out[1], r)[j]] +=
                sc_gradient_row(call->out, r)[j];
}

const sc_cpu_op sc_cpu_top_k = {{top_k_forward, top_k_backward}, NULL};

static void dispatch_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const sc_operand *x = &call->in[0], *slots = &call->in[1];
    for (int64_t t = 0; t < x->rows; t++)
        for (int64_t j = 0; j < slots->cols; j++)
            sc_cpu_put_scaled(sc_row(call->out, sc_index_row(slots, t)[j]), sc_row(x, t), 1,
                              x->cols, false);
}

static void dispatch_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const sc_operand *x = &call->in[0], *slots = &call->in[1];
    for (int64_t t = 0; t < x->rows; t++)
        for (int64_t j = 0; j < slots->cols; j++)
            sc_cpu_put_scaled(sc_gradient_row(x, t),
                              sc_gradient_row(call->out, sc_index_row(slots, t)[j]), 1, x->cols,
                              x->accumulate || j > 0);
}

const sc_cpu_op sc_cpu_dispatch = {{dispatch_forward, dispatch_backward}, NULL};

static void combine_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const sc_operand *x = &call->in[0], *slots = &call->in[1], *weights = &call->in[2];
    for (int64_t t = 0; t < slots->rows; t++)
        for (int64_t j = 0; j < slots->cols; j++)
            sc_cpu_put_scaled(sc_row(call->out, t), sc_row(x, sc_index_row(slots, t)[j]),
                              sc_row(weights, t)[j], x->cols, j > 0);
}

static void combine_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const sc_operand *x = &call->in[0], *slots = &call->in[1], *weights = &call->in[2];
    for (int64_t t = 0; t < slots->rows; t++)
        for (int64_t j = 0; j < slots->cols; j++) {
            const int64_t slot = sc_index_row(slots, t)[j];
            const float *dy = sc_gradient_row(call->out, t);
            sc_cpu_put_scaled(sc_gradient_row(x, slot), dy, sc_row(weights, t)[j], x->cols,
                              x->accumulate);
            sc_put(&sc_gradient_row(weights, t)[j], sc_cpu_dot(dy, sc_row(x, slot), x->cols),
                   weights->accumulate);
        }
}

const sc_cpu_op sc_cpu_combine = {{combine_forward, combine_backward}, NULL};
