/* What nvcc gives a kernel, for a C++ compiler: g++ -x c++ -include cuda_language.h FILE.cu.
 * The vector and 16-bit types are NVIDIA's own. */
#ifndef SC_TEST_CUDA_LANGUAGE_H
#define SC_TEST_CUDA_LANGUAGE_H
#include "tests/cuda/emulator/emulator.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <math.h>
#include <string.h>

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#undef __forceinline__
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__
#define __forceinline__ inline
#define __syncthreads() emulator_barrier(__LINE__)
#define __shfl_xor_sync emulator_shuffle

/* A fibre is never interrupted, so plain arithmetic is atomic. */
inline void atomicAdd(float *to, float value)
{
    emulator_atomics++;
    *to += value;
}

inline void atomicAdd(float4 *to, float4 value)
{
    emulator_atomics++;
    *to = {to->x + value.x, to->y + value.y, to->z + value.z, to->w + value.w};
}

inline int min(int a, int b)
{
    return a < b ? a : b;
}

inline int max(int a, int b)
{
    return a > b ? a : b;
}

inline void atomicMax(int *to, int value)
{
    *to = max(*to, value);
}

inline int __float_as_int(float x)
{
    int bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

#define rsqrtf(x) (1 / sqrtf(x))

inline long long clock64()
{
    static long long cycles;
    return cycles += 1000000;
}

#endif
