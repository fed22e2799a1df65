/* Softmax, and the losses that are built on it. */
#include "kernels/cpu/loops.h"

#include <math.h>
#include <string.h>

static inline float logsumexp_of(const float *x, int64_t n)
{
    float largest = x[0], sum = 0;
    for (int64_t i = 0; i < n; i++)
        largest = fmaxf(largest, x[i]);
    for (int64_t i = 0; i < n; i++)
        sum += expf(x[i] - largest);
    return largest + logf(sum);
}

SC_VECTORISED static void softmax_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const int64_t n = call->out[0].cols;
    for (int64_t r = 0; r < call->out[0].rows; r++) {
        const sc_keys seen = sc_cpu_keys_seen(&call->op, r % n, n);
        const int64_t count = seen.end - seen.first;
        const float *x = sc_row(&call->in[0], r) + seen.first;
        float *y = sc_row(call->out, r);
        if (count < n)
            memset(y, 0, (size_t)n * sizeof *y);
        y += seen.first;
        if (call->op.log) {
            const float logsumexp = logsumexp_of(x, count);
            for (int64_t i = 0; i < count; i++)
                y[i] = x[i] - logsumexp;
        } else {
            memcpy(y, x, (size_t)count * sizeof *y);
            sc_cpu_softmax_row(y, count);
        }
    }
}

SC_VECTORISED static void softmax_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const int64_t n = call->out[0].cols;
    const bool add = call->in[0].accumulate;
    for (int64_t r = 0; r < call->out[0].rows; r++) {
        const float *y = sc_row(call->out, r), *dy = sc_gradient_row(call->out, r);
        float *restrict dx = sc_gradient_row(&call->in[0], r);
        if (call->op.log) {
            float sum = 0;
            for (int64_t i = 0; i < n; i++)
                sum += dy[i];
            for (int64_t i = 0; i < n; i++)
                sc_put(&dx[i], dy[i] - sum * expf(y[i]), add);
        } else {
            const float mean = sc_cpu_dot(dy, y, n);
            for (int64_t i = 0; i < n; i++)
                sc_put(&dx[i], y[i] * (dy[i] - mean), add);
        }
    }
}

const sc_cpu_op sc_cpu_softmax = {{softmax_forward, softmax_backward}, NULL};

static int64_t label_of(const sc_call *call, int64_t row)
{
    return *sc_index_row(&call->in[1], row);
}

SC_VECTORISED static void cross_entropy_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    for (int64_t r = 0; r < call->in[0].rows; r++) {
        const float *x = sc_row(&call->in[0], r);
        const float logsumexp = logsumexp_of(x, call->in[0].cols);
        *sc_row(&call->out[0], r) = logsumexp - x[label_of(call, r)];
        *sc_row(&call->out[1], r) = logsumexp;
    }
}

SC_VECTORISED static void cross_entropy_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    const int64_t n = call->in[0].cols;
    const bool add = call->in[0].accumulate;
    for (int64_t r = 0; r < call->in[0].rows; r++) {
        const float *x = sc_row(&call->in[0], r);
        const float dy = *sc_gradient_row(call->out, r), logsumexp = *sc_row(&call->out[1], r);
        float *restrict dx = sc_gradient_row(&call->in[0], r);
        for (int64_t i = 0; i < n; i++)
            sc_put(&dx[i], dy * expf(x[i] - logsumexp), add);
        dx[label_of(call, r)] -= dy;
    }
}

const sc_cpu_op sc_cpu_cross_entropy = {{cross_entropy_forward, cross_entropy_backward}, NULL};

static void nll_forward(const sc_call *call, float *scratch)
{
    (void)scratch;
    for (int64_t r = 0; r < call->in[0].rows; r++)
        *sc_row(call->out, r) = -sc_row(&call->in[0], r)[label_of(call, r)];
    *sc_row(&call->out[1], 0) = (float)call->in[0].rows;
}

static void nll_backward(const sc_call *call, float *scratch)
{
    (void)scratch;
    sc_cpu_clear_gradient(&call->in[0]);
    for (int64_t r = 0; r < call->in[0].rows; r++)
        sc_gradient_row(&call->in[0], r)[label_of(call, r)] -= *sc_gradient_row(call->out, r);
}

const sc_cpu_op sc_cpu_nll = {{nll_forward, nll_backward}, NULL};
