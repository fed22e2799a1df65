/* Casts to fp8 with one scale for each tensor. cuBLASLt wants the summed dimension of both
 * factors contiguous, so the cast also writes the transpose, for the GEMM that needs it. */
#include "kernels/cuda/device/groups.cuh"

#include <cuda_fp8.h>

/* x. Side: its largest magnitude, which starts as 0. Positive floats sort as their bits do. */
SC_KERNEL(find_largest)
{
    const segment s = my_segment(task);
    float largest = 0;
    const auto visit = [&](int, floats<N> x) {
        SC_EACH(k, N)
            largest = fmaxf(largest, fabsf(x[k]));
    };
    sweep<N>(s.width, visit, s.of<T>(task.in[0]));
    largest = group_max(largest);
    if (s.leads())
        atomicMax(at<int>(task.side[0], 0), __float_as_int(largest));
}
SC_EXPORT_MIXED(find_largest);

template <int N> SC_INLINE word<N> to_fp8(floats<N> x, float scale, bool e5m2)
{
    __nv_fp8x2_storage_t pairs[N / 2];
    SC_EACH(k, N / 2) {
        const float2 pair = {x[2 * k] * scale, x[2 * k + 1] * scale};
        pairs[k] = e5m2 ? __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E5M2)
                        : __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
    }
    word<N> result;
    memcpy(&result, pairs, N);
    return result;
}

/* x -> x in fp8, its transpose. Side: the largest magnitude, the scale that undoes the cast.
 * `mode` 1 is E5M2, for gradients. Both sides of x are multiples of 16, and a block has a tile. */
SC_KERNEL(quantize)
{
    constexpr int side = SC_CUDA_TILE, across = side / N, down = SC_CUDA_TILE_THREADS / across;
    __shared__ uint32_t tile[side][side / 4 + 1]; /* The spare word spreads a column over banks. */
    const matrix &x = task.in[0];
    const int64_t tiles = (x.cols + side - 1) / side;
    const int64_t top = blockIdx.x / tiles * side, left = blockIdx.x % tiles * side;
    const int row = static_cast<int>(threadIdx.x) / across;
    const int col = static_cast<int>(threadIdx.x) % across * N;
    const auto inside = [&](int u) { return top + row + u * down < x.rows && left + col < x.cols; };

    pack<T, N> packs[side / down] = {};
    SC_EACH(u, side / down)
        if (inside(u))
            packs[u] = fetch<N>(at<T>(x, top + row + u * down, left), col);
    const float largest = get(task.side[0], 0);
    const float scale = largest > 0 ? (task.mode ? 57344.0F : 448.0F) / largest : 1;
    if (blockIdx.x == 0 && threadIdx.x == 0)
        set(task.side[1], 0, 0, 1 / scale);
    SC_EACH(u, side / down) {
        const word<N> bytes = to_fp8(widen(packs[u]), scale, task.mode);
        uint32_t words[N / 4];
        memcpy(words, &bytes, N);
        SC_EACH(k, N / 4)
            tile[row + u * down][col / 4 + k] = words[k];
        if (inside(u))
            *reinterpret_cast<word<N> *>(
                at<uint8_t>(task.out[0], top + row + u * down, left + col)) = bytes;
    }
    __syncthreads();

    /* Each thread writes 16 bytes of a row of the transpose. */
    const int new_row = static_cast<int>(threadIdx.x) / (side / 16);
    const int new_col = static_cast<int>(threadIdx.x) % (side / 16) * 16;
    uint32_t words[4] = {};
    SC_EACH(k, 16)
        words[k / 4] |= (tile[new_col + k][new_row / 4] >> new_row % 4 * 8 & 0xffU) << k % 4 * 8;
    if (left + new_row < x.cols && top + new_col < x.rows)
        *reinterpret_cast<uint4 *>(at<uint8_t>(task.out[1], left + new_row, top + new_col)) = {
            words[0], words[1], words[2], words[3]};
}
/* An fp8 job keeps its tensors in bf16. */
SC_EXPORT(quantize, {}, {{}, {}, {nullptr, quantize<__nv_bfloat16, 8>, 8}});
