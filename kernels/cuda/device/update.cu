/* Optimizer steps, whose formulas model/op.h gives, and the small kernels that timing needs.
 * In the steps, side[0] is a flag that is set if a gradient overflowed; it may be absent. */
#include "kernels/cuda/device/groups.cuh"

/* gradient. Side: the flag. */
SC_KERNEL(find_overflow)
{
    const segment s = my_segment(task);
    bool finite = true;
    const auto visit = [&](int, floats<N> g) {
        SC_EACH(k, N)
            finite &= isfinite(g[k]);
    };
    sweep<N>(s.width, visit, s.of<T>(task.in[0]));
    if (!finite)
        set(task.side[0], 0, 0, 1);
}
SC_EXPORT_TYPED(find_overflow);

/* w, [g], m, [v] -> [w], [m], [v], [w in 16 bits]. Side: the flag, [|w|^2 and |u|^2 for LAMB].
 * `a` undoes the loss scale. */
SC_KERNEL(update)
{
    if (get(task.side[0], 0) != 0)
        return;
    const segment s = my_segment(task);
    float rate = SC_UPDATE_RATE;
    if (task.mode == SC_CUDA_LAMB_STEP && get(task.side[1], 0, 1) > 0)
        rate *= sqrtf(get(task.side[1], 0, 0) / get(task.side[1], 0, 1));

    float2 squares = {0, 0};
    const auto visit = [&](int i, floats<N> w, floats<N> scaled, floats<N> m, floats<N> v) {
        SC_EACH(k, N) {
            const float g = scaled[k] * task.a;
            if (task.mode == SC_CUDA_SGD) {
                m[k] = SC_UPDATE_BETA1 * m[k] + g;
            } else if (task.mode != SC_CUDA_LAMB_STEP) {
                m[k] = SC_UPDATE_BETA1 * m[k] + (1 - SC_UPDATE_BETA1) * g;
                v[k] = SC_UPDATE_BETA2 * v[k] + (1 - SC_UPDATE_BETA2) * g * g;
            }
            const float u = task.mode == SC_CUDA_SGD
                                ? m[k]
                                : m[k] / (sqrtf(v[k]) + SC_UPDATE_EPSILON) + SC_UPDATE_DECAY * w[k];
            squares.x += w[k] * w[k];
            squares.y += u * u;
            w[k] -= rate * u;
        }
        store(s.of<T>(task.out[0]), i, w);
        store(s.of<T>(task.out[1]), i, m);
        store(s.of<T>(task.out[2]), i, v);
        store(s.of<T>(task.out[3]), i, w);
    };
    sweep<N>(s.width, visit, s.of<T>(task.in[0]), s.of<T>(task.in[1]), s.of<T>(task.in[2]),
             s.of<T>(task.in[3]));

    if (task.mode != SC_CUDA_LAMB_MOMENTS)
        return;
    squares = group_sum(squares);
    if (s.leads()) {
        atomicAdd(at<float>(task.side[1], 0, 0), squares.x);
        atomicAdd(at<float>(task.side[1], 0, 1), squares.y);
    }
}
SC_EXPORT_MIXED(update);

/* -> values drawn evenly from [a, b): SplitMix64 of each element's index. */
SC_KERNEL(fill)
{
    const segment s = my_segment(task);
    const int64_t first = s.row * task.cols + s.head * task.width;
    sweep<N>(s.width, [&](int i) {
        floats<N> values;
        SC_EACH(k, N) {
            uint64_t bits = task.seed + static_cast<uint64_t>(first + i + k) * 0x9e3779b97f4a7c15U;
            bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
            bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
            values[k] = task.a + (task.b - task.a) * static_cast<float>(bits >> 40) * 0x1p-24F;
        }
        store(s.of<T>(task.out[0]), i, values);
    });
}
SC_EXPORT_MIXED(fill);

/* Reads zeros, which push all else out of the L2 cache. Writing would leave dirty lines, for the
 * timed work to write back. The store is never reached; it keeps the loads alive. */
SC_KERNEL(evict)
{
    const segment s = my_segment(task);
    float *zeros = s.of<float>(task.in[0]), sum = 0;
    const auto visit = [&](int, floats<N> x) {
        SC_EACH(k, N)
            sum += x[k];
    };
    sweep<N>(s.width, visit, zeros);
    if (sum != 0)
        *zeros = 0;
}
SC_EXPORT_MIXED(evict);

/* Holds its stream for `a` cycles. With none it is the empty kernel. */
SC_KERNEL(delay)
{
    const long long end = clock64() + static_cast<long long>(task.a);
    while (threadIdx.x + threadIdx.y == 0 && clock64() < end) {
    }
}
SC_EXPORT_SCALAR(delay);
