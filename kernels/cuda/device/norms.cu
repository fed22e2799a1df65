/* Norms, fused and in the pieces that Hugging Face's RMSNorm is made of. */
#include "kernels/cuda/device/groups.cuh"

/* x, gain, [bias] -> y. Side: [mean], [rstd]. With neither statistic it only applies the gain.
 * The second sweep finds the segment in the L1 cache, so memory is read once. */
SC_KERNEL(norm)
{
    const segment s = my_segment(task);
    const matrix &means = task.side[0], &rstds = task.side[1];
    T *x = s.of<T>(task.in[0]), *y = s.of<T>(task.out[0]);
    float mean = 0, rstd = 1;
    if (rstds.rows) {
        /* Sums about the first element do not cancel, so one sweep gives both moments. */
        const float origin = means.rows ? static_cast<float>(x[0]) : 0;
        float2 sums = {0, 0};
        const auto add_up = [&](int, floats<N> values) {
            SC_EACH(k, N) {
                sums.x += values[k] - origin;
                sums.y += (values[k] - origin) * (values[k] - origin);
            }
        };
        sweep<N>(s.width, add_up, x);
        sums = group_sum(sums);
        const float count = static_cast<float>(task.width), shift = means.rows ? sums.x / count : 0;
        mean = origin + shift;
        rstd = rsqrtf(fmaxf(sums.y / count - shift * shift, 0) + SC_NORM_EPSILON);
    }
    if (s.leads()) {
        set(means, s.row, s.head, mean);
        set(rstds, s.row, s.head, rstd);
    }
    const auto visit = [&](int i, floats<N> values, floats<N> gain) {
        floats<N> bias = task.in[2].rows ? widen(fetch<N>(at<T>(task.in[2], 0), i)) : floats<N>{};
        SC_EACH(k, N)
            values[k] = (values[k] - mean) * rstd * gain[k] + bias[k];
        store(y, i, values);
    };
    sweep<N>(s.width, visit, x, at<T>(task.in[1], 0));
}
SC_EXPORT_TYPED(norm);

/* What one thread needs of one segment in the backward pass. */
template <class T, int N> struct saved {
    segment place;
    batch<pack<T, N>, SC_CUDA_NORM_PACKS> x, dy;
    pack<mixed, 1> mean, rstd;
};

template <class T, int N, bool Centred>
SC_INLINE saved<T, N> fetch_saved(const sc_cuda_task &task, int64_t index, int first)
{
    const segment s = segment_at(task, index);
    return {s, fetch_batch<N, SC_CUDA_NORM_PACKS>(s.of<T>(task.in[0]), first, s.width),
            fetch_batch<N, SC_CUDA_NORM_PACKS>(s.of<T>(task.in[1]), first, s.width),
            Centred ? fetch<1>(at<mixed>(task.side[0], s.row, s.head), 0) : pack<mixed, 1>{},
            fetch<1>(at<mixed>(task.side[1], s.row, s.head), 0)};
}

/* A thread's sums of dy for its u-th pack, in shared memory. They lie in pieces of 16 bytes, with
 * those of neighbouring threads side by side, so that a warp meets no bank twice. */
template <int N> struct bias_sums {
    static constexpr int piece = N < 4 ? N : 4;

    static __device__ __forceinline__ float *of(int u, int k)
    {
        __shared__ word<piece * sizeof(float)> sums[SC_CUDA_NORM_PACKS][N / piece]
                                                   [SC_CUDA_MAX_THREADS];
        return reinterpret_cast<float *>(&sums[u][k][threadIdx.y * blockDim.x + threadIdx.x]);
    }

    static __device__ __forceinline__ void take(int u, floats<N> dy, bool accumulate)
    {
        SC_EACH(k, N / piece) {
            floats<piece> part;
            memcpy(&part, &dy[k * piece], sizeof part);
            put(of(u, k), 0, part, accumulate);
        }
    }

    static __device__ __forceinline__ void write(int u, float *to)
    {
        SC_EACH(k, N / piece)
            store(to, k * piece, widen(fetch<piece>(of(u, k), 0)));
    }
};

/* x, dy, gain -> dx. Side: [mean], [rstd], partial dgain, [partial dbias].
 * Each thread group takes many segments, and sums its share of dgain and dbias; the partial sums
 * have a row for each thread group. A segment too wide for one block is sliced along gridDim.y. */
template <class T, int N, bool Centred> SC_INLINE void differentiate_norm(const sc_cuda_task &task)
{
    constexpr int held = SC_CUDA_NORM_PACKS;
    const int first = N * static_cast<int>(blockIdx.y * held * blockDim.x + threadIdx.x);
    const int64_t groups = static_cast<int64_t>(gridDim.x) * blockDim.y;
    const bool normalised = task.side[1].rows > 0;
    floats<N> dgain[held] = {};
    if constexpr (Centred)
        SC_EACH(u, held)
            bias_sums<N>::take(u, {}, false);

    /* Few blocks fit beside all these registers, so each fetches a segment ahead, and the bus stays
     * busy while it waits at a barrier. There is room for that only with dbias out of them. */
    auto next = fetch_saved<T, N, Centred>(task, my_group(), first);
    for (int64_t index = my_group(); index - threadIdx.y < task.rows * task.heads;
         index += groups) {
        const saved<T, N> now = next;
        const segment &s = now.place;
        T *dx = s.of<T>(task.out[0]);
        const auto olds = fetch_batch<N, held>(dx, first, task.out[0].accumulate ? s.width : 0);
        const auto gains = fetch_batch<N, held>(at<T>(task.in[2], 0), first, s.width);
        next = fetch_saved<T, N, Centred>(task, index + groups, first);
        const float mean = Centred ? widen(now.mean)[0] : 0;
        const float rstd = normalised ? widen(now.rstd)[0] : 1;

        float2 along = {0, 0}; /* dy gain, projected on the ones and on the normalised x */
        const auto project = [&](int, floats<N> x, floats<N> dy, floats<N> gain) {
            SC_EACH(k, N) {
                along.x += Centred ? dy[k] * gain[k] : 0;
                along.y += dy[k] * gain[k] * (x[k] - mean) * rstd;
            }
        };
        if (normalised) {
            if (gridDim.y == 1)
                visit_batches<N, held>(first, s.width, project, now.x, now.dy, gains);
            else
                SC_ROLLED for (int i = N * static_cast<int>(threadIdx.x); i < s.width;
                               i = place<N>(i, 1))
                    project(i, widen(fetch<N>(s.of<T>(task.in[0]), i)),
                            widen(fetch<N>(s.of<T>(task.in[1]), i)),
                            widen(fetch<N>(at<T>(task.in[2], 0), i)));
            along = group_sum(along);
        }
        const float share = 1 / static_cast<float>(task.width);
        SC_EACH(u, held) {
            if (place<N>(first, u) >= s.width)
                continue;
            floats<N> x = widen(now.x.packs[u]), dy = widen(now.dy.packs[u]);
            floats<N> gain = widen(gains.packs[u]), result = widen(olds.packs[u]);
            SC_EACH(k, N) {
                const float normal = (x[k] - mean) * rstd;
                result[k] += rstd * (dy[k] * gain[k] - (along.x + normal * along.y) * share);
                dgain[u][k] += dy[k] * normal;
            }
            if constexpr (Centred)
                bias_sums<N>::take(u, dy, true);
            store(dx, place<N>(first, u), result);
        }
    }
    SC_EACH(u, held) {
        if (place<N>(first, u) >= task.width)
            continue;
        store(at<float>(task.side[2], my_group()), place<N>(first, u), dgain[u]);
        if constexpr (Centred)
            if (task.side[3].rows)
                bias_sums<N>::write(u, at<float>(task.side[3], my_group(), place<N>(first, u)));
    }
}

SC_LARGE_KERNEL(layernorm_backward)
{
    differentiate_norm<T, N, true>(task);
}
SC_EXPORT_TYPED(layernorm_backward);

SC_LARGE_KERNEL(rmsnorm_backward)
{
    differentiate_norm<T, N, false>(task);
}
SC_EXPORT_TYPED(rmsnorm_backward);

/* x. Side: sums, whose row g gets the sum of the g-th equal share of the rows of x; [more sums, for
 * the columns beyond theirs]. A block is a warp wide and SC_CUDA_SUM_ROWS high, and blockIdx.y is
 * g. */
SC_KERNEL(column_sums)
{
    constexpr int depth = 4;
    const matrix &x = task.in[0], &sums = task.side[0];
    const int64_t left = static_cast<int64_t>(blockIdx.x) * SC_CUDA_WARP * N;
    const int64_t col = left + threadIdx.x * N, end = x.rows * (blockIdx.y + 1) / sums.rows;
    floats<N> sum = {};
    for (int64_t row = x.rows * blockIdx.y / sums.rows + threadIdx.y; row < end && col < x.cols;
         row += depth * SC_CUDA_SUM_ROWS) {
        pack<T, N> packs[depth] = {};
        SC_EACH(u, depth)
            if (row + u * SC_CUDA_SUM_ROWS < end)
                packs[u] = fetch<N>(at<T>(x, row + u * SC_CUDA_SUM_ROWS, col), 0);
        SC_EACH(u, depth) {
            floats<N> values = widen(packs[u]);
            SC_EACH(k, N)
                sum[k] += values[k];
        }
    }

    __shared__ float tile[SC_CUDA_SUM_ROWS][SC_CUDA_WARP * N];
    SC_EACH(k, N)
        tile[threadIdx.y][threadIdx.x * N + k] = sum[k];
    __syncthreads();
    const unsigned mine = threadIdx.y * SC_CUDA_WARP + threadIdx.x;
    if (mine >= SC_CUDA_WARP * N || left + mine >= x.cols)
        return;
    float total = 0;
    SC_EACH(row, SC_CUDA_SUM_ROWS)
        total += tile[row][mine];
    if (left + mine < sums.cols)
        set(sums, blockIdx.y, left + mine, total);
    else
        set(task.side[1], blockIdx.y, left + mine - sums.cols, total);
}
SC_EXPORT_TYPED(column_sums);

/* x. Side: r. */
SC_KERNEL(mean_rsqrt)
{
    const segment s = my_segment(task);
    float sum = 0;
    const auto visit = [&](int, floats<N> x) {
        SC_EACH(k, N)
            sum += x[k];
    };
    sweep<N>(s.width, visit, s.of<T>(task.in[0]));
    const float mean = group_sum(sum) / static_cast<float>(task.width);
    if (s.leads())
        set(task.side[0], s.row, s.head, rsqrtf(mean + SC_NORM_EPSILON));
}
SC_EXPORT_TYPED(mean_rsqrt);

/* -> dx. Side: r, dr. */
SC_KERNEL(mean_rsqrt_backward)
{
    const segment s = my_segment(task);
    const float r = get(task.side[0], s.row, s.head), dr = get(task.side[1], s.row, s.head);
    floats<N> slope;
    SC_EACH(k, N)
        slope[k] = -0.5F * r * r * r * dr / static_cast<float>(task.width);
    sweep<N>(s.width, [&](int i) { put(s.of<T>(task.out[0]), i, slope, task.out[0].accumulate); });
}
SC_EXPORT_TYPED(mean_rsqrt_backward);

/* x -> y. Side: r. */
SC_KERNEL(scale_rows)
{
    const segment s = my_segment(task);
    const float r = get(task.side[0], s.row, s.head);
    T *y = s.of<T>(task.out[0]);
    const auto visit = [&](int i, floats<N> x) {
        SC_EACH(k, N)
            x[k] *= r;
        store(y, i, x);
    };
    sweep<N>(s.width, visit, s.of<T>(task.in[0]));
}
SC_EXPORT_TYPED(scale_rows);

/* x, dy -> dx. Side: r, dr. */
SC_KERNEL(scale_rows_backward)
{
    const segment s = my_segment(task);
    const float r = get(task.side[0], s.row, s.head);
    T *dx = s.of<T>(task.out[0]);
    float dot = 0;
    const auto visit = [&](int i, floats<N> x, floats<N> dy) {
        SC_EACH(k, N) {
            dot += x[k] * dy[k];
            dy[k] *= r;
        }
        put(dx, i, dy, task.out[0].accumulate);
    };
    sweep<N>(s.width, visit, s.of<T>(task.in[0]), s.of<T>(task.in[1]));
    dot = group_sum(dot);
    if (s.leads())
        set(task.side[1], s.row, s.head, dot);
}
SC_EXPORT_TYPED(scale_rows_backward);
