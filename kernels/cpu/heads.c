/* Ops that rearrange or rotate attention heads. */
#include "kernels/cpu/loops.h"

/* Copies input `i`, of `from_heads` heads, to column `offset` of each head of the output, or
 * takes its gradient from there. */
static void spread(const sc_call *call, int i, int from_heads, int64_t offset, bool backward)
{
    const sc_operand *x = &call->in[i], *y = call->out;
    const int heads = call->op.heads, copies = heads / from_heads;
    const int64_t width = x->cols / from_heads;
    for (int64_t r = 0; r < y->rows; r++)
        for (int h = 0; h < heads; h++) {
            const int64_t in_x = h / copies * width, in_y = h * (y->cols / heads) + offset;
            if (backward)
                sc_cpu_put_scaled(sc_gradient_row(x, r) + in_x, sc_gradient_row(y, r) + in_y, 1,
                                  width, x->accumulate || h % copies > 0);
            else
                sc_cpu_put_scaled(sc_row(y, r) + in_y, sc_row(x, r) + in_x, 1, width, false);
        }
}

static void copy_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    spread(call, 0, call->op.kv_heads, 0, false);
}

static void copy_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    spread(call, 0, call->op.kv_heads, 0, true);
}

const sc_cpu_op sc_cpu_copy = {{copy_forward, copy_backward}, NULL};

static void concat_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    spread(call, 0, call->op.heads, 0, false);
    spread(call, 1, call->op.kv_heads, call->in[0].cols / call->op.heads, false);
}

static void concat_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    spread(call, 0, call->op.heads, 0, true);
    spread(call, 1, call->op.kv_heads, call->in[0].cols / call->op.heads, true);
}

const sc_cpu_op sc_cpu_concat = {{concat_forward, concat_backward}, NULL};

/* The backward pass is the transpose: the two sines change places and signs. */
SC_VECTORISED static void rotate(const sc_call *call, bool backward)
{
    const sc_operand *x = &call->in[0], *table = &call->in[1], *y = call->out;
    const int64_t width = x->cols / call->op.heads, span = table->cols / 2, half = span / 2;
    const float a = (float)call->op.a, b = (float)(backward ? -call->op.b : call->op.b);
    const bool add = backward && x->accumulate;
    for (int64_t r = 0; r < x->rows; r++) {
        const float *cosines = sc_row(table, r % table->rows);
        const float *low_sines = cosines + span + (backward ? half : 0);
        const float *high_sines = cosines + span + (backward ? 0 : half);
        for (int64_t first = 0; first < x->cols; first += width) {
            const float *in = (backward ? sc_gradient_row(y, r) : sc_row(x, r)) + first;
            float *restrict out = (backward ? sc_gradient_row(x, r) : sc_row(y, r)) + first;
            for (int64_t i = 0; i < half; i++) {
                const float low = in[i], high = in[half + i];
                sc_put(&out[i], a * low * cosines[i] - b * high * low_sines[i], add);
                sc_put(&out[half + i], a * high * cosines[half + i] + b * low * high_sines[i], add);
            }
            for (int64_t i = 2 * half; i < width; i++)
                sc_put(&out[i], a * in[i], add);
        }
    }
}

static void rope_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    rotate(call, false);
}

static void rope_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    rotate(call, true);
}

const sc_cpu_op sc_cpu_rope = {{rope_forward, rope_backward}, NULL};
